"""Writing a file so that a crash or a full disk leaves the old one whole."""

import contextlib
import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Write to a file beside `path`, and move it into place only when it is complete."""
    with _draft_of(path) as (target, draft):
        with open(draft, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)


def check_writable(path: PathLike) -> None:
    """Raise now the error that `atomic_write` would raise after a long fit, and clear up after a killed write."""
    with _draft_of(path) as (_, draft):
        for stale in draft.parent.glob(glob.escape(draft.name[:-12]) + "[0-9a-f]" * 8 + ".tmp"):
            stale.unlink(missing_ok=True)
        draft.touch(exist_ok=False)


@contextlib.contextmanager
def _draft_of(path: PathLike) -> Iterator[tuple[Path, Path]]:
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is a folder or a device, not a file")
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        yield target, draft
    except OSError as error:
        raise type(error)(error.errno, f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
