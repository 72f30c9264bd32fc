"""Writing a file so that a crash or a full disk leaves the old one whole."""

import contextlib
import glob
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Write to a file beside `path`, and move it into place only when it is complete."""
    with _draft_of(path) as (target, draft), _locked_draft(draft) as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        if sys.platform == "win32":
            file.close()
        os.replace(draft, target)


def check_writable(path: PathLike) -> None:
    """Raise now the error that `atomic_write` would raise after a long fit."""
    with _draft_of(path) as (_, draft):
        draft.touch(exist_ok=False)


@contextlib.contextmanager
def _draft_of(path: PathLike) -> Iterator[tuple[Path, Path]]:
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is a folder or a device, not a file")
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        _remove_stale(draft)
        yield target, draft
    except OSError as error:
        raise type(error)(error.errno, f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _locked_draft(draft: Path) -> BinaryIO:
    """Make a draft. Another save of the same file may take it for stale before it is locked, so look again then."""
    while True:
        file = open(draft, "xb")  # noqa: SIM115
        with contextlib.suppress(OSError):  # some file systems have no locks, and there no draft counts as stale
            _lock(file, waits=True)
        if draft.exists():
            return file
        file.close()


def _remove_stale(draft: Path) -> None:
    """Remove the drafts that killed writes of the same file left behind. One that is still being written is locked."""
    for other in draft.parent.glob(glob.escape(draft.name[:-12]) + "[0-9a-f]" * 8 + ".tmp"):
        with contextlib.suppress(OSError), open(other, "rb+") as file:
            _lock(file, waits=False)
            if sys.platform == "win32":
                file.close()
            other.unlink()


def _lock(file: BinaryIO, waits: bool) -> None:
    if sys.platform != "win32":  # there, a file that is open cannot be removed
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX if waits else fcntl.LOCK_EX | fcntl.LOCK_NB)
