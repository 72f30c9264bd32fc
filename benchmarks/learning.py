"""Small models, partial labels, hidden states, confidence, more data later, and associative networks."""

import copy
import tempfile
from itertools import chain
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score

from benchmarks import conll
from benchmarks.awkward_data import images
from benchmarks.harness import data_path
from benchmarks.tagging import f1, read
from structsvm import MulticlassSVM, StructuredSVM, Tagger, spans
from structsvm.datasets import Words, load_ocr
from structsvm.io import read_conll
from structsvm.metrics import reliability
from structsvm.structures import Chain, Graph

L1 = {"C": 1.0, "l1": 1.0}  # chosen on the last tenth of the training set


def run(bench):
    for case in (small_model, hidden_labels, parity, letters_confidence, spanish, associative):
        case(bench)


def small_model(bench):
    train, (test, gold) = (read(f"conll2000/{part}.txt", conll.chunk_features) for part in ("train", "test"))
    for name, params in (("Chunking", {"C": 0.1}), (f"Chunking, `l1={L1['l1']}`", L1)):
        model = StructuredSVM(Chain(fit_intercept=False), **params).fit(*train)
        with tempfile.TemporaryDirectory() as folder:
            model.save(path := Path(folder, "model"))
            size = f"{np.count_nonzero(model.coef_):,} weights, {path.stat().st_size / 1e6:.2f} MB"
        bench.row(name, f"F1 {f1(gold, model.predict(test)):.2f}, {size}")


def hidden_labels(bench):
    words, rng = load_ocr(), np.random.default_rng(0)
    parts = (np.flatnonzero((words.folds < 3) == wanted) for wanted in (True, False))
    train, test = (Words([words.X[i] for i in part], [words.Y[i] for i in part], words.folds[part]) for part in parts)
    half = [np.where(rng.random(len(y)) < 0.5, "?", y) for y in train.Y]
    partial, whole = (StructuredSVM(Chain(unknown="?"), 0.1).fit(train.X, Y) for Y in (half, train.Y))
    errors = [f"{1 - model.score(test.X, test.Y):.2%} error" for model in (partial, whole)]
    ends = ", ".join(
        f"{value:.1f}" for value in {entry["round"]: entry["primal"] for entry in partial.history_}.values()
    )
    bench.row(
        "OCR, three folds, half of the labels hidden", f"{errors[0]}; rounds end at {ends}", f"all labels: {errors[1]}"
    )


def parity(bench):
    X, y = load_digits(return_X_y=True)
    scores = [cross_val_score(MulticlassSVM(hidden_states=n), X / 16, y % 2).mean() for n in (5, 1)]
    bench.row("Parity of digits, five folds, `hidden_states=5`", f"{scores[0]:.1%}", f"without: {scores[1]:.1%}")


def letters_confidence(bench):
    train, test = load_ocr().split("small")
    model, order = StructuredSVM(Chain(), 0.1).fit(train.X, train.Y), np.random.default_rng(0).permutation(len(test))
    (dev_X, dev_Y), (X, Y) = (([test.X[i] for i in some], [test.Y[i] for i in some]) for some in np.split(order, [600]))
    errors = []
    for each in (copy.copy(model).calibrate(dev_X, dev_Y), model):
        parts = [
            (p, y[t] == label) for best, y in zip(each.predict_confidence(X), Y) for (t, label), p in best.parts.items()
        ]
        errors.append(reliability(*zip(*parts)).error)
    bench.row("Calibration error, OCR letters", f"{errors[1]:.1%}", f"after `calibrate`: {errors[0]:.1%}")


def spanish(bench, scored="testb"):
    parts = ("train", "testa", scored)
    train, dev, (X, Y) = (read_conll(data_path(f"nltk_data/corpora/conll2002/esp.{part}")) for part in parts)
    tagger, errors = Tagger().fit(*train), []
    for each in (copy.copy(tagger).calibrate(*dev), tagger):
        found = zip(each.entities(X, confidence=True), map(spans, Y))
        errors.append(
            reliability(*zip(*((p, entity[:3] in true) for pairs, true in found for entity, p in pairs))).error
        )
    bench.row("Calibration error, Spanish entities", f"{errors[1]:.1%}", f"after `calibrate`: {errors[0]:.1%}")
    found = zip(tagger.predict_confidence(X), Y)
    parts = [(p, y[t] == label) for best, y in found for (t, label), p in best.parts.items()]
    bench.row("Calibration error, Spanish labels", f"{reliability(*zip(*parts)).error:.1%}", "")

    more, before = dev[0][:100], f1(Y, tagger.predict(X))
    tagger.partial_fit(more, list(map(with_months, more, dev[1])))
    true, predicted = list(map(with_months, X, Y)), tagger.predict(X)
    after = f1(Y, [["O" if label == "B-MONTH" else label for label in y] for y in predicted])
    months = [guess == label for label, guess in zip(chain(*true), chain(*predicted)) if label == "B-MONTH"]
    note = f"F1 {after:.2f}; it finds {sum(months)} of {len(months)} months"
    bench.row("`partial_fit` on 100 sentences that also label months", note, f"before: F1 {before:.2f}")


def with_months(sentence, labels):
    months = "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre".split()  # noqa: SIM905
    return ["B-MONTH" if label == "O" and token[0] in months else label for token, label in zip(sentence, labels)]


def associative(bench):
    reference = bench.reference_second()
    for n_labels in (2, 4):
        X, Y = images(n_labels, 1.0)
        model = StructuredSVM(Graph(associative=True), 0.1)
        model.fit(*images(n_labels, 1.0, 2, 10))  # compile
        ((seconds, _),) = bench.race(lambda m=model, X=X, Y=Y: m.fit(X[:8], Y[:8]), repeats=1)
        note = f"{seconds / reference:.3g} reference s, {model.certificate_}, gap {model.gap_:.1%}"
        bench.row(f"Eight images, {n_labels} labels, associative", f"{note}, {model.score(X[8:], Y[8:]):.1%} right")
