"""The `structsvm` command.

Results go to standard output and progress to standard error. A command imports what it needs only when it
runs, so that `--help` answers at once.
"""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from structsvm.cli.arguments import parse_arguments
from structsvm.escaping import visible

_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status: 2 for a user's mistake, and 130 after Ctrl-C."""
    args = parse_arguments(sys.argv[1:] if argv is None else argv)
    if argv is None:  # the process is ours, and searching for cycles takes a fifth of the time to import and to compile
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    module, function = args.run.split(":")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label that a terminal cannot show is no failure
    try:
        from structsvm.io.messages import one_corpus

        with warnings.catch_warnings(), one_corpus():
            warnings.showwarning = _show_warning
            getattr(import_module(f"{__name__}.{module}"), function)(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("structsvm: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (OSError, ValueError, ImportError) as error:
        print(f"structsvm: error: {visible(_message(error), newlines=True)}", file=sys.stderr)
        return 2
    except MemoryError as error:
        print(f"structsvm: error: out of memory. {error}".rstrip(), file=sys.stderr)
        return 1
    return 0


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    from structsvm.training.progress import note

    note(f"structsvm: warning: {visible(message, newlines=True)}")
