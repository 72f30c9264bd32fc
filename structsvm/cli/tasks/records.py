"""Raw text in, and JSON lines out."""

import argparse
import json
from collections.abc import Mapping
from typing import Any

from structsvm.cli.options import READING, refuse
from structsvm.io.conllu import COLUMNS, is_conllu
from structsvm.io.dependencies import Dependencies
from structsvm.io.messages import FormatError
from structsvm.io.text import read_lines


def read_text(args: argparse.Namespace) -> str:
    """Every line ending counts as one character, as in Python's text mode."""
    refuse(args, READING, "does not go with --text")
    if is_conllu(lines := list(read_lines(args.file, args.encoding)), len(COLUMNS)):
        raise FormatError(args.file, None, "it is CoNLL-U and not raw text, so leave out --text")
    return "\n".join(line for _, line in lines)


def as_json(sentence: Dependencies, labels: Mapping[str, Any], **more: Any) -> str:
    """Return a line for a sentence. Each of `labels` is None, or has a value for each word."""
    tokens = [
        {"text": word, "start": start, "end": end}
        | {name: each[t] for name, each in labels.items() if each is not None}
        for t, (word, (start, end)) in enumerate(zip(sentence.words, sentence.offsets))
    ]
    whole = {"text": sentence.text or " ".join(sentence.words), "start": tokens[0]["start"], "end": tokens[-1]["end"]}
    return json.dumps(whole | {"tokens": tokens} | more, ensure_ascii=False) + "\n"
