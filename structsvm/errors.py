"""Errors that name an example, and warnings that name the user's line."""

import inspect
import warnings


class ExampleError(ValueError):
    """A fault in one example of a data set, which a caller that knows the example's file can locate.

    `position` is the example's token or row. `cause` follows a colon, unless it starts with a space.
    """

    def __init__(self, example: int, position: int | None, cause: str) -> None:
        super().__init__(example, position, cause)
        self.example, self.position, self.cause = int(example), position, cause

    def __str__(self) -> str:
        within = "" if self.position is None else f", position {self.position}"
        return f"example {self.example}{within}{'' if self.cause.startswith(' ') else ': '}{self.cause}"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into the library."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] in ("structsvm", "contextlib"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
