"""Tokenised text: one sentence a line."""

import re
import warnings
from collections.abc import Iterator
from typing import Any

from structsvm.io.atomic import PathLike
from structsvm.io.messages import FormatError
from structsvm.io.text import read_lines
from structsvm.parsing.cnf import check_length

# Only spaces and tabs part words: a non-breaking space is within one.
_TOKEN = re.compile(r"[^ \t]+")


def read_sentences(path: PathLike, tagged: bool, encoding: str | None) -> Iterator[tuple[int, list[Any]]]:
    """Yield each line's number and its words, or with `tagged` its `word/TAG` tokens as pairs."""
    for number, line in read_lines(path, encoding):
        tokens = _TOKEN.findall(line.strip())
        if len(tokens) == 1 and len(tokens[0].split()) > 2:
            cause = "it has only no-break spaces, so it is read as one word; part words by ordinary spaces"
            warnings.warn(str(FormatError(path, number, cause)), stacklevel=2)
        try:
            if tokens:
                check_length(len(tokens))
            sentence = list(map(_pair, tokens)) if tagged else tokens
        except ValueError as error:
            raise FormatError(path, number, str(error)) from None
        yield number, sentence


def _pair(token: str) -> tuple[str, str]:
    word, _, tag = token.rpartition("/")
    if not word or not tag:
        raise ValueError(f"expected word/TAG, found {token!r}")
    return word, tag
