"""Tokenised text: one sentence a line."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from structsvm.errors import warn
from structsvm.io.atomic import PathLike
from structsvm.io.messages import FormatError

# Only spaces and tabs part words: a non-breaking space is within one.
_TOKEN = re.compile(r"[^ \t]+")


def sentences_in(
    path: PathLike, lines: Iterable[tuple[int, str]], tagged: bool, check: Callable[[int], None], skip_bad: bool
) -> Iterator[tuple[int, list[Any]]]:
    """Yield each line's number and its words, or with `tagged` its `word/TAG` tokens as pairs.

    `check` refuses a number of words that is too large.
    """
    for number, line in lines:
        tokens = _TOKEN.findall(line.strip())
        if len(tokens) == 1 and len(tokens[0].split()) > 2:  # a sentence that has only no-break spaces
            tokens = tokens[0].split()
        try:
            if tokens:
                check(len(tokens))
            sentence = list(map(_pair, tokens)) if tagged else tokens
        except ValueError as error:
            if not skip_bad:
                raise FormatError(path, number, str(error)) from None
            warn(str(FormatError(path, number, f"skipped, as {error}")))
            sentence = []
        yield number, sentence


def _pair(token: str) -> tuple[str, str]:
    word, _, tag = token.rpartition("/")
    if not word or not tag:
        raise ValueError(f"expected word/TAG, found {token!r}")
    return word, tag
