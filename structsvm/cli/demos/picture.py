"""The demos' `--plot FILE`."""

from pathlib import Path
from typing import TYPE_CHECKING

from structsvm.io.atomic import atomic_write, check_writable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMATS = (".png", ".svg", ".pdf")


def check(path: str | None) -> None:
    """Refuse before training what would fail after it."""
    if path is None:
        return
    from structsvm.plot.canvas import require_matplotlib

    try:
        require_matplotlib()
    except ImportError as error:
        raise ValueError(f"--plot: {error}") from None
    check_writable(path)
    if Path(path).suffix.lower() not in _FORMATS:
        raise ValueError(f"--plot: cannot tell the format of {path}: its name must end in one of {', '.join(_FORMATS)}")


def figure(width: float, height: float) -> "Figure":
    """Not through pyplot, which might look for a display."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def save(drawn: "Figure", path: str) -> None:
    with atomic_write(path) as file:
        drawn.savefig(file, format=Path(path).suffix[1:].lower(), dpi=110, bbox_inches="tight")
    print(f"Saved {path}")
