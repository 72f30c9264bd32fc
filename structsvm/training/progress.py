"""Progress on standard error: a live line on a terminal, and plain lines elsewhere."""

import contextlib
import math
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TextIO

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from structsvm.core.model import Certificate


def note(text: str, stream: TextIO | None = None) -> None:
    """Print a line, by default to standard error. If nobody reads the stream any more, the work still goes on."""
    stream = stream or sys.stderr
    try:
        print(text, file=stream, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def describe(entry: Mapping[str, float]) -> str:
    when, dual = f"pass {entry['iteration']:>3}  {entry['seconds']:6.1f} s", f"dual {entry['dual']:<10.6g}"
    if entry["primal"] == math.inf:
        return f"{when}  primal {'-':<10} {dual}".rstrip()
    return f"{when}  primal {entry['primal']:<10.6g} {dual} gap {entry['gap']:.2%}"


@contextlib.contextmanager
def progress(tol: float) -> Iterator[Callable[[Mapping[str, float]], None]]:
    """Yield a function that shows one entry of the history. The bar measures the gap on a log scale."""
    console = Console(stderr=True, highlight=False)
    if not console.is_terminal:
        yield lambda entry: note(describe(entry))
        return
    with Progress(SpinnerColumn(), BarColumn(12), TextColumn("{task.description}"), console=console) as bar:
        task = bar.add_task("starting (the first run also compiles)", total=1.0)

        def show(entry: Mapping[str, float]) -> None:
            done = math.log(max(min(entry["gap"], 1.0), 1e-15)) / math.log(min(max(tol, 1e-15), 0.99))
            bar.update(task, description=describe(entry), completed=0.0 if math.isnan(done) else done)

        yield show


def note_fit(name: str, certificate: Certificate) -> None:
    """Report a fit that is one step of a longer training."""
    note(f"{name}: {certificate.history[-1]['seconds']:.1f} s, gap {certificate.gap:.2%}")
