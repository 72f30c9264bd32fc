"""When memory is reclaimed: not while many tokens or trees are made, but between large fits."""

import contextlib
import ctypes
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Data has no cycles, and searching a million new objects for some takes longer than making them."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def release_freed_memory() -> None:
    """Hand back the freed arrays of a few megabytes that glibc keeps, and that larger ones cannot reuse."""
    with contextlib.suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
