"""What a reader tells its user: errors that give the place, and one warning for each quirk of a corpus."""

import contextlib
import contextvars
from collections.abc import Iterator

from structsvm.errors import warn
from structsvm.io.atomic import PathLike

#: The encoding in which each file was last read, for the commands to report.
ENCODINGS: dict[str, str] = {}
_WARNED: contextvars.ContextVar[set[str]] = contextvars.ContextVar("warned")


class FormatError(ValueError):
    """A file cannot be read. The message gives the file, the line and the cause."""

    def __init__(self, path: PathLike, line: int | None, cause: str) -> None:
        super().__init__(path, line, cause)
        self.path, self.line, self.cause = path, line, cause

    def __str__(self) -> str:
        name = "standard input" if str(self.path) == "-" else self.path
        return f"{name}: {self.cause}" if self.line is None else f"{name}, line {self.line}: {self.cause}"


@contextlib.contextmanager
def one_corpus() -> Iterator[None]:
    """Warn of each quirk only in the first file that has it."""
    if _WARNED.get(None) is None:
        ENCODINGS.clear()
    token = _WARNED.set(_WARNED.get(set()))
    try:
        yield
    finally:
        _WARNED.reset(token)


def warn_at(quirk: str, path: PathLike, line: int | None, cause: str) -> None:
    if quirk not in (warned := _WARNED.get(set())):
        warned.add(quirk)
        warn(str(FormatError(path, line, cause)))


def shown(text: str) -> str:
    """Quote a piece of a file for a message."""
    return repr(text if len(text) <= 40 else text[:40] + "...")
