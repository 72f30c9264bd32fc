"""Raw text in, and JSON lines out."""

import argparse
import json
from collections.abc import Mapping
from typing import Any

from structsvm.cli.options import READING, refuse
from structsvm.io.dependencies import Dependencies
from structsvm.io.text import read_lines


def read_text(args: argparse.Namespace) -> str:
    """Every line ending counts as one character, as in Python's text mode."""
    refuse(args, READING, "does not go with --text")
    return "\n".join(line for _, line in read_lines(args.file, args.encoding))


def as_json(sentence: Dependencies, labels: Mapping[str, Any], **more: Any) -> str:
    """Return a line for a sentence. Each of `labels` is None, or has a value for each word."""
    tokens = [
        {"text": word, "start": start, "end": end}
        | {name: each[t] for name, each in labels.items() if each is not None}
        for t, (word, (start, end)) in enumerate(zip(sentence.words, sentence.offsets))
    ]
    whole = {"text": sentence.text or " ".join(sentence.words), "start": tokens[0]["start"], "end": tokens[-1]["end"]}
    return json.dumps(whole | {"tokens": tokens} | more, ensure_ascii=False) + "\n"
