"""Raw text in, and JSON lines out."""

import json
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TypeVar

from structsvm.cli.flags import Flags
from structsvm.cli.options import READING
from structsvm.io.conllu import COLUMNS, is_conllu
from structsvm.io.dependencies import Dependencies
from structsvm.io.jsonl import is_json
from structsvm.io.messages import FormatError
from structsvm.io.text import read_lines

Sentence = TypeVar("Sentence")


def read_text(args: Flags) -> str:
    """Every line ending counts as one character, as in Python's text mode."""
    args.refuse(*READING, because="does not go with --text")
    lines = list(read_lines(args.file, args.encoding))
    if is_conllu(lines, len(COLUMNS)):
        raise FormatError(args.file, None, "it is CoNLL-U and not raw text, so leave out --text")
    if is_json(lines):
        raise FormatError(args.file, None, "it is JSON and not raw text; a tagger reads JSON lines without --text")
    return "".join(line + "\n" for _, line in lines)


def checked_first(read: Callable[[], Iterator[Sentence]], args: Flags) -> Iterator[Sentence]:
    """Go through a file once before parsing it, so that a bad sentence is refused before the work starts."""
    if os.path.isfile(args.file) and not args.skip_bad:
        deque(read(), maxlen=0)
    return read()


def in_batches(sentences: Iterator[Sentence], size: int, args: Flags) -> Iterator[list[Sentence]]:
    """Someone who types at a terminal gets an answer to each sentence."""
    is_typed = args.file == "-" and sys.stdin.isatty()
    while batch := list(islice(sentences, 1 if is_typed else size)):
        yield batch


def as_json(sentence: Dependencies, columns: Mapping[str, Sequence[object] | None], **more: object) -> str:
    """Return a sentence as one line of JSON. Each column has a value for each word, or is None and left out."""
    tokens = [
        {"text": word, "start": start, "end": end} for word, (start, end) in zip(sentence.words, sentence.offsets)
    ]
    for name, values in columns.items():
        for token, value in zip(tokens, values or ()):
            token[name] = value
    whole = {"text": sentence.text or " ".join(sentence.words), "start": tokens[0]["start"], "end": tokens[-1]["end"]}
    return json.dumps({**whole, "tokens": tokens, **more}, ensure_ascii=False)
