"""Timing rivals in alternation, so that a drift in the machine's speed falls on all alike."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.peers import OCR_LBFGS, CRFsuite, pixel_names
from structsvm.datasets import load_ocr


class MissingDataError(Exception):
    pass


class Timing(NamedTuple):
    seconds: float
    result: Any


def data_path(name):
    path = Path(os.environ.get("STRUCTSVM_DATA", "")) / name
    if not path.exists():
        raise MissingDataError(f"{name} is not in the folder that STRUCTSVM_DATA names")
    return path


class Bench:
    def __init__(self, repeats, folder):
        self.repeats, self.folder, self.lines = repeats, folder, []

    def print(self, line):
        print(line, flush=True)
        self.lines.append(line)
        (self.folder / "results.md").write_text("\n".join(self.lines) + "\n", encoding="utf-8")

    def reference_second(self):
        """Return the seconds that stand for one on a machine where CRFsuite trains on OCR small in 2.5 s."""
        train = load_ocr().split("small")[0]
        return self.race(CRFsuite(pixel_names(train), train.Y, OCR_LBFGS).train)[0].seconds / 2.5

    def race(self, *rivals, repeats=None):
        """Run each rival in turn, several times over. Return each one's median time and last result."""
        seconds, results = [[] for _ in rivals], [None] * len(rivals)
        for _ in range(repeats or self.repeats):
            for index, rival in enumerate(rivals):
                began = time.perf_counter()
                results[index] = rival()
                seconds[index].append(time.perf_counter() - began)
        return [Timing(statistics.median(times), result) for times, result in zip(seconds, results)]

    def row(self, case, ours, peer="", ratio=None):
        self.print(f"| {case} | {ours} | {peer} | {'' if ratio is None else f'{ratio:.3g}x'} |")

    def versus(self, case, ours, peer_name, peer, our_note="", peer_note=""):
        """Print two timings, and how many times faster ours is."""
        self.row(
            case,
            f"{ours.seconds:.3g} s{our_note and ', '}{our_note}",
            f"{peer_name} {peer.seconds:.3g} s{peer_note and ', '}{peer_note}",
            peer.seconds / ours.seconds,
        )


def bracket(model):
    return f"[{model.dual_:.6g}, {model.primal_:.6g}]"


def peak_megabytes(*arguments, **environment):
    """Run Python in a new process. Return its peak memory and what it printed."""
    # A child starts with the peak of the process that forked it, so a small one must come between.
    parent = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    one_thread = os.environ | dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1") | environment
    command = [sys.executable, "-c", parent, sys.executable, *map(str, arguments)]
    *lines, peak = subprocess.check_output(command, text=True, env=one_thread).splitlines()
    return int(peak) / (2**20 if sys.platform == "darwin" else 2**10), "\n".join(lines)
