"""`examples/rna.py` beside ViennaRNA, on TrainSetA and TestSetA of Rivas, Lang and Eddy (2012)."""

import gzip
import json
import runpy
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from benchmarks.harness import data_path, peak_megabytes
from structsvm import StructuredSVM, load

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "rna.py"))
Zuker, C = EXAMPLE["Zuker"], 0.5


class Unpadded(Zuker):
    def size(self, x):
        return len(x)


def pairs_of(brackets):
    """Letters mark pseudoknots, which are left out."""
    pairs, opened = [], []
    for j, mark in enumerate(brackets):
        if mark in "(<[{":
            opened.append(j)
        elif mark in ")>]}":
            pairs.append((opened.pop(), j))
    return sorted(pairs)


def read(part):
    X, Y = [], []
    for record in gzip.decompress(data_path(f"rna/{part}.sto.gz").read_bytes()).decode().split("//")[:-1]:
        lines = [line.split() for line in record.splitlines() if line.strip()]
        X.append("".join(line[-1] for line in lines if line[0][0] != "#").upper().replace("T", "U"))
        Y.append(pairs_of("".join(line[-1] for line in lines if line[0] == "#=GR")))
    return X, Y


def derivable(X, Y):
    """Drop the pairs that the recurrence cannot have, and then any fold that has too long a loop."""
    for x, y in zip(X, Y):
        _, i, j = EXAMPLE["pairable"](x)
        kept = sorted(set(y).intersection(zip(i.tolist(), j.tolist())))
        try:
            list(Zuker().cells(x, kept))
        except ValueError:
            continue
        yield x, kept


def mean_f1(Y, found):
    return np.mean([2 * len(set(y) & set(own)) / (len(y) + len(own)) if y or own else 1 for y, own in zip(Y, found)])


def run(bench):
    import RNA

    train, (test, gold) = list(derivable(*read("train"))), read("test")
    short = [(x, y) for x, y in train if len(x) <= 200]
    (fit,) = bench.race(lambda: StructuredSVM(Zuker(), C, tol=0.05).fit(*zip(*short)), repeats=1)
    bench.row(f"Training on {len(short):,} sequences of up to 200 bases", f"{fit.seconds:.0f} s")
    (peer,) = bench.race(lambda: [pairs_of(RNA.fold(x)[0]) for x in test], repeats=1)
    theirs = f"ViennaRNA {peer.seconds:.1f} s, F1 {mean_f1(gold, peer.result):.3f}"
    with tempfile.TemporaryDirectory() as folder:
        fit.result.save(path := Path(folder) / "model")
        for case, name in ("Folding, with padded sizes", "Zuker"), ("With a size for each length", "Unpadded"):
            peak, printed = peak_megabytes("-m", __name__, path, name)
            seconds, f1 = json.loads(printed)
            bench.row(case, f"{seconds:.1f} s, {peak:,.0f} MB, F1 {f1:.3f}", theirs, peer.seconds / seconds)
    long = [(x, y) for x, y in train if 300 <= len(x) <= 500]
    few, more = (a_pass(long[:size]) for size in (40, 120))
    bench.row("A pass on 120 sequences of 300 to 500 bases", f"{more:.1f} s", f"on 40, {few:.1f} s", few / more)


def a_pass(examples):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = StructuredSVM(Unpadded(), C, max_iter=1).fit(*zip(*examples))
    return model.history_[-1]["seconds"] / 2  # a fit ends with a pass that certifies it


if __name__ == "__main__":
    model, (test, gold) = load(sys.argv[1], structure=globals()[sys.argv[2]]()), read("test")
    began = time.perf_counter()
    found = model.predict(test)
    print(json.dumps([time.perf_counter() - began, mean_f1(gold, found)]))
