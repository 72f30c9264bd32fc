"""Ten times the data: the time of a pass, and the peak of the memory that a fit allocates."""

import tracemalloc
import warnings

from sklearn.exceptions import ConvergenceWarning

from benchmarks.graph_data import snakes
from benchmarks.treebanks import wsj
from structsvm import StructuredSVM
from structsvm.datasets import load_ocr
from structsvm.structures import Chain, Graph, Parse


def run(bench):
    words, trees = load_ocr(), wsj("train")[:1000]
    tagged = [tree.pos() for tree in trees]
    cases = {
        "Chains": (StructuredSVM(Chain(), 0.1), words.X, words.Y),
        "Graphs": (StructuredSVM(Graph(directed=True), 0.1), *snakes("train")),
        "Parses": (StructuredSVM(Parse("tagged"), 0.02), tagged, trees),
        "Parses, unpruned": (StructuredSVM(Parse("tagged", prune=False), 0.02), tagged, trees),
    }
    for name, (model, X, Y) in cases.items():
        model.set_params(tol=0, max_iter=3 if Y is trees else 8)
        repeats, larger = 1 if Y is trees else bench.repeats, {"ten times the data": (X, Y)}
        if Y is trees:  # new trees also bring new rules, and longer sentences
            larger["the same trees ten times"] = X[::10] * 10, Y[::10] * 10
        tenth = measure(model, X[::10], Y[::10], bench.repeats)
        for case, data in larger.items():
            time, memory = (large / small for small, large in zip(tenth, measure(model, *data, repeats)))
            bench.row(f"{name}, {case}", f"{time:.1f} times the time, {memory:.1f} times the memory")


def measure(model, X, Y, repeats):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(X[:5], Y[:5])  # compile
        tracemalloc.start()
        model.fit(X, Y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return sorted(model.fit(X, Y).history_[-1]["seconds"] / model.n_iter_ for _ in range(repeats))[
            repeats // 2
        ], peak
