"""Two threads against one."""

from functools import partial

from benchmarks.conll import chunk_features
from benchmarks.tagging import read
from benchmarks.treebanks import timed_fit, wsj
from structsvm import MaxMarginParser, OutputCodeSVM, StructuredSVM
from structsvm.datasets import load_ocr
from structsvm.structures import Chain


def run(bench):
    def compare(case, models, method, *data, repeats=None):
        two, one = bench.race(*(partial(getattr(model, method), *data) for model in models), repeats=repeats)
        bench.versus(f"{case}, `n_jobs=2`", two, "one thread", one)

    words = load_ocr()
    train = words.split("large")[0]
    chains = [StructuredSVM(Chain(), 0.1, n_jobs=n_jobs) for n_jobs in (2, 1)]
    compare("OCR large, training", chains, "fit", train.X, train.Y)
    compare("OCR, prediction", chains, "predict", words.X)
    compare(
        "One-versus-all, OCR large",
        [OutputCodeSVM(C=0.1, n_jobs=n_jobs) for n_jobs in (2, 1)],
        "fit",
        *train.letters(),
        repeats=1,
    )
    chunks = read("conll2000/train.txt", chunk_features)
    compare("Chunking, training", chains, "fit", *chunks, repeats=1)
    trees, parsers = wsj("train"), [MaxMarginParser(n_jobs=n_jobs) for n_jobs in (2, 1)]
    timed_fit(parsers[1], trees[:5])
    compare("Parser, training", parsers, "fit", trees, repeats=1)
    compare("Parsing", parsers, "predict", [tree.leaves() for tree in wsj("dev") + wsj("test")])
