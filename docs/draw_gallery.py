"""Run each example, and draw its picture for the gallery from the variables that it leaves."""

import contextlib
import runpy
import sys
import tempfile
from pathlib import Path
from textwrap import shorten
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
from sklearn.metrics import f1_score

from structsvm import plot

ROOT = Path(__file__).resolve().parent.parent
ARGUMENTS = {"wsj": ["--trees", "1000"], "ocr_2003": ["--folds", "1"]}


def bars(values, label):
    _, ax = plt.subplots(figsize=(6, 0.9 + 0.35 * len(values)), layout="constrained")
    ax.bar_label(ax.barh(list(values), list(values.values())), fmt="%.3g", padding=3)
    ax.set(xlabel=label, xlim=(0, 1.12 * max(values.values())))
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def table(values, rows, columns, title):
    _, ax = plt.subplots(figsize=(4.6, 3.8), layout="constrained")
    ax.figure.colorbar(ax.imshow(values, cmap="RdBu", norm=plt.matplotlib.colors.CenteredNorm()))
    ax.set_xticks(range(len(columns)), columns)
    ax.set_yticks(range(len(rows)), rows)
    ax.set_title(title, fontsize="medium")
    return ax


def ocr(v):
    return plot.words(X := v.test.X[::1200], v.test.Y[::1200], {"chain": v.model.predict(X)})


def second_order(v):
    return plot.words(X := v.test.X[::1200], v.test.Y[::1200], {"triples": v.model.predict(X)})


def ocr_2003(v):
    errors = {f"{name}, {kernel}": each[0] for name, row in v.errors.items() for kernel, each in row.items()}
    return bars(errors, "wrong letters in %, trained on the first fold")


def taxonomy(v):
    groups, found = list(v.shapes), v.model.predict(v.X_test[::10])
    counts = np.zeros((len(groups), len(groups)))
    for letter, path in zip(v.y_test[::10], found):
        counts[groups.index(v.path_of[letter][:-2]), groups.index(path[:-2])] += 1
    return bars(dict(zip(groups, 100 * counts.diagonal() / counts.sum(axis=1))), "letters put in their own group, in %")


def segmentation(v):
    return v.figure


def linked_pages(v):
    return plot.graph(v.pages, v.model.predict([v.pages])[0], v.topics)


def multi_label(v):
    values = np.zeros((len(v.TAGS), len(v.TAGS)))
    values[*v.model.structure_.edges_.T] = v.attraction
    return table(values + values.T, v.TAGS, v.TAGS, "How much two tags attract each other")


def output_codes(v):
    return plot.code_matrix(v.models["segments"])


def one_class(v):
    order = np.argsort(-v.model.score_samples(v.X_test))[np.linspace(0, 400, 16).astype(int)]
    _, ax = plt.subplots(figsize=(8, 1.1), layout="constrained")
    ax.imshow(np.hstack(v.X_test[order].reshape(-1, 8, 8)), cmap="gray_r")
    ax.set_title("Digits, from the most like a 3 to ever less so", fontsize="medium")
    ax.set_axis_off()
    return ax


def _tree(tree):
    from nltk.tree import TreePrettyPrinter

    figure = plt.figure(figsize=(7, 3))
    figure.text(0, 0, TreePrettyPrinter(tree).text(unicodelines=True).rstrip(), family="monospace", linespacing=1)
    return figure


def wsj(v):
    return _tree(v.parser.predict_text("Investors expect the company to sell its shares.")[0].tree)


def span_feature(v):
    return _tree(v.extended.predict([v.test[1].leaves()])[0])


def active_learning(v):
    order = sorted(v.rest, key=lambda i: -v.tagger.entropy(v.X[i]))
    return bars(
        {shorten(" ".join(v.X[i]), 44): v.tagger.entropy(v.X[i]) for i in order[:: len(order) // 5]}, "entropy in nats"
    )


def word_alignment(v):
    return plot.alignment(v.english, v.french, v.model.predict([v.features(v.english, v.french)])[0])


def alignment(v):
    (moves,) = v.model.predict([v.pair])
    places = np.cumsum([v.MOVES[move] for move in moves], axis=0) - 1
    return plot.alignment(*v.pair, [tuple(place) for place, move in zip(places, moves) if move == "="])


def assignment(v):
    (found,) = v.model.predict(v.X_test[:1])
    return plot.alignment("abcdefgh", "ABCDEFGH", enumerate(found), enumerate(v.Y_test[0]))


def rna(v):
    return plot.fold(bases := "AGCGGAAAACCGCA", v.model.predict([bases])[0])


def f1(v):
    found = {"trained for accuracy": v.for_errors, "trained for F1": v.for_f1}
    return bars({name: f1_score(v.y_test, y) for name, y in found.items()}, "F1 of the rare class on the test set")


if __name__ == "__main__":
    for name in sys.argv[1:] or [path.stem for path in (ROOT / "examples").glob("*.py")]:
        sys.argv = [name, *ARGUMENTS.get(name, [])]
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            variables = runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
        figure = globals()[name](SimpleNamespace(**variables)).figure
        figure.savefig(ROOT / "docs" / "images" / "gallery" / f"{name}.png", dpi=90, bbox_inches="tight")
        plt.close("all")
