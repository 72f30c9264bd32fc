"""Files with a token a line and an empty line between sequences. Only spaces and tabs separate anything."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise

from structsvm.io.atomic import PathLike
from structsvm.io.messages import FormatError
from structsvm.io.reader import Line

_BREAKS = re.compile("[\t\r\n\0]")


def blocks(lines: Iterable[Line], blank: str | None = None) -> Iterator[list[Line]]:
    """Yield each run of lines that have something besides the `blank` characters, which are by default any spaces."""
    return (list(run) for filled, run in groupby(lines, lambda line: bool(line[1].strip(blank))) if filled)


def split_at_spaces(line: str) -> list[str]:
    return list(filter(None, line.replace("\t", " ").split(" ")))


def split_at_tabs(line: str) -> list[str]:
    """Split at runs of tabs, and trim the spaces around the fields."""
    return [trimmed for field in line.split("\t") if (trimmed := field.strip(" "))]


def check_spacing(path: PathLike, sample: list[Line]) -> None:
    """Refuse a double-spaced file, in which every token would pass for a sequence."""
    numbers = [number for number, line in sample if line.strip()]
    gaps = [below - above for above, below in pairwise(numbers)]
    if len(gaps) > 3 and 1 < min(gaps) < max(gaps):
        cause = "an empty line follows every token, so it is unclear where sequences end; keep only those between them"
        raise FormatError(path, numbers[0] + 1, cause)


def as_field(value: object) -> str:
    """Return a value as a field between tabs, unless it would not read back."""
    text = str(value)
    if not text or _BREAKS.search(text):
        raise ValueError(f"{text!r:.80} cannot be written between tabs, as it is empty or has a tab or a line break")
    return text
