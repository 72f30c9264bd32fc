"""Two threads against one."""

from functools import partial

from benchmarks.harness import data_path
from benchmarks.treebanks import timed_fit, wsj
from structsvm import MaxMarginParser, OutputCodeSVM, StructuredSVM, Tagger
from structsvm.datasets import load_ocr
from structsvm.io import read_conll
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
    (X, Y), taggers = read_conll(data_path("nltk_data/corpora/conll2000/train.txt")), [Tagger(n_jobs=2), Tagger()]
    compare("Chunking, training", taggers, "fit", X, Y)
    compare("Chunking, prediction", taggers, "predict", X)
    trees, parsers = wsj("train"), [MaxMarginParser(n_jobs=n_jobs) for n_jobs in (2, 1)]
    timed_fit(parsers[1], trees[:5])
    compare("Parser, training", parsers, "fit", trees, repeats=1)
    compare("Parsing", parsers, "predict", [tree.leaves() for tree in trees])
