"""Chunking and named entities from feature strings, against CRFsuite."""

import copy
import tempfile

from benchmarks import conll
from benchmarks.harness import bracket, data_path, peak_megabytes
from benchmarks.peers import CRFsuite
from structsvm import StructuredSVM
from structsvm.io import read_conll
from structsvm.metrics import tagging_scores
from structsvm.structures import Chain, Segments


def read(name, features):
    X, Y = read_conll(data_path(f"nltk_data/corpora/{name}"))
    return list(map(features, X)), Y


def f1(gold, predicted):
    return tagging_scores(gold, predicted).chunks.f1


def run(bench):
    chunking(bench)
    entities(bench)


def chunking(bench):
    (X, Y), (test, gold) = (read(f"conll2000/{part}.txt", conll.chunk_features) for part in ("train", "test"))
    model, peer = StructuredSVM(Chain(fit_intercept=False), 0.1), CRFsuite(X, Y, {"c2": 1.0, "max_iterations": 120})
    model.fit(X[:20], Y[:20]).predict(test[:1])  # compile
    ours, theirs = bench.race(lambda: model.fit(X, Y), peer.train)
    read_by, tagged = bench.race(lambda: model.predict(test), lambda: [theirs.result.tag(x) for x in test])
    notes = f"F1 {f1(gold, read_by.result):.2f}, {bracket(model)}", f"F1 {f1(gold, tagged.result):.2f}"
    bench.versus("Chunking, to a 1% gap", ours, "CRFsuite", theirs, *notes)
    rates = [f"{sum(map(len, gold)) / timing.seconds:,.0f} tokens/s" for timing in (read_by, tagged)]
    bench.row("Chunking, prediction", rates[0], f"CRFsuite {rates[1]}", tagged.seconds / read_by.seconds)
    with tempfile.TemporaryDirectory() as folder:
        options = ["-o", f"{folder}/model", "-q", "-C", 0.1, "--features", f"{conll.__file__}:chunk_features"]
        peak, _ = peak_megabytes(
            "-m", "structsvm", "train", "tagger", data_path("nltk_data/corpora/conll2000/train.txt"), *options
        )
    bench.row("Chunking, peak memory of the command", f"{peak:.0f} MB")


def entities(bench):
    train, dev, test = (read(f"conll2002/esp.{part}", conll.entity_features) for part in ("train", "testa", "testb"))
    model = StructuredSVM(Chain(fit_intercept=False), warm_start=True)
    path = [copy.copy(model.set_params(C=C).fit(*train)) for C in (0.05, 0.1, 0.2, 0.5, 1.0)]
    best = max(path, key=lambda each: f1(dev[1], each.predict(dev[0])))
    peer = CRFsuite(*train, {"c1": 0.1, "c2": 0.1, "max_iterations": 100, "feature.possible_transitions": True})
    ours, theirs = bench.race(lambda: StructuredSVM(model.structure, best.C).fit(*train), peer.train, repeats=1)
    scores = f1(test[1], ours.result.predict(test[0])), f1(test[1], [theirs.result.tag(x) for x in test[0]])
    bench.versus(
        f"Spanish entities, C={best.C:g} from `testa`", ours, "CRFsuite", theirs, *(f"F1 {each:.2f}" for each in scores)
    )
    model = StructuredSVM(Segments(fit_intercept=False), warm_start=True)
    path = [copy.copy(model.set_params(C=C).fit(*train)) for C in (0.05, 0.1, 0.15, 0.2, 0.3)]
    C = max(path, key=lambda each: f1(dev[1], each.predict(dev[0]))).C
    chain, segments = bench.race(
        lambda: StructuredSVM(best.structure, best.C).fit(*train), lambda: StructuredSVM(model.structure, C).fit(*train)
    )
    notes = (f"F1 {f1(test[1], each.result.predict(test[0])):.2f}" for each in (segments, chain))
    bench.versus(f"The same with `Segments`, C={C:g} from `testa`", segments, "`Chain`", chain, *notes)
