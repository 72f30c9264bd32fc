"""`structsvm demo ocr`: handwritten words, read letter by letter and by a chain."""

import argparse
from typing import Any

import numpy as np
from rich.text import Text

from structsvm import MulticlassSVM, StructuredSVM
from structsvm.arrays import Array, Floats, offsets
from structsvm.cli import report
from structsvm.cli.demos import picture
from structsvm.datasets import Words, load_ocr
from structsvm.structures import Chain
from structsvm.training.progress import note

_WORDS_SHOWN, _WORDS_DRAWN = 3, 9
_MOST_LETTERS = 7  # so that a word fits 80 columns
_KERNELS: dict[str | None, dict[str, Any]] = {
    None: {},
    "quadratic": {"kernel": "poly", "degree": 2, "gamma": 1 / 32, "coef0": 1.0},
    "cubic": {"kernel": "poly", "degree": 3, "gamma": 1 / 32, "coef0": 1.0},
    "rbf": {"kernel": "rbf", "gamma": 1 / 32},
}


def run(args: argparse.Namespace) -> None:
    picture.check(args.plot)
    size, C = ("small", 1.0) if args.kernel else ("large", 0.1)
    train, test = load_ocr(args.data).split(args.train or size, args.fold)
    settings: dict[str, Any] = {"C": C if args.C is None else args.C, "tol": args.tol, "solver": args.solver}
    settings |= {"verbose": True, **_KERNELS[args.kernel]}
    console = report.results()
    console.print(f"Handwritten words: {len(train):,} to train on, {len(test):,} to test on.")
    if args.kernel:
        console.print(f"Both models have the {args.kernel} kernel on the pixels.")

    note("Training on independent letters")
    letters = MulticlassSVM(**settings).fit(*train.letters())
    note("Training the chain")
    chain = StructuredSVM(Chain(), **settings).fit(train.X, train.Y)

    by_letter = np.split(letters.predict(test.letters()[0]), offsets([len(y) for y in test.Y])[1:-1])
    by_chain = chain.predict(test.X)
    telling = _telling_words(test, by_letter, by_chain)
    for index in telling[:_WORDS_SHOWN]:
        console.print()
        console.print(_drawing(test.X[index], console.options.ascii_only), soft_wrap=True)
        for name, reading in (("truth", test.Y[index]), ("letters", by_letter[index]), ("chain", by_chain[index])):
            console.print(_reading(name, reading, test.Y[index]), soft_wrap=True)

    headings = ["model", "letter error", "word error", "dual", "primal", "gap", "passes", "time"]
    rows = [_row("letters", letters, by_letter, test), _row("chain", chain, by_chain, test)]
    console.print(report.table(headings, rows))
    console.print(report.certificate(chain), soft_wrap=True)

    if args.plot:
        from structsvm import plot

        drawn = telling[:_WORDS_DRAWN] or range(min(len(test), _WORDS_SHOWN))
        X = [test.X[index] for index in drawn]
        Y = [test.Y[index] for index in drawn]
        readings = {"letters": [by_letter[index] for index in drawn], "chain": [by_chain[index] for index in drawn]}
        figure = picture.figure(11.5, 4.3)
        left, right = figure.subplots(1, 2, width_ratios=[1.7, 1])
        plot.words(X, Y, readings, ax=left).set_title("Read letter by letter, and by the chain")
        plot.transitions(chain, ax=right).set_title("The chain's transitions")
        picture.save(figure, args.plot)


def _row(name: str, model: MulticlassSVM | StructuredSVM, readings: list[Array], test: Words) -> list[str]:
    wrong = [reading != truth for reading, truth in zip(readings, test.Y)]
    return [
        name,
        f"{np.concatenate(wrong).mean():.1%}",
        f"{np.mean([word.any() for word in wrong]):.1%}",
        f"{model.dual_:.2f}",
        f"{model.primal_:.2f}",
        f"{model.gap_:.2%}",
        str(model.n_iter_),
        f"{model.history_[-1]['seconds']:.1f} s",
    ]


def _telling_words(test: Words, by_letter: list[Array], by_chain: list[Array]) -> list[int]:
    """Pick at random among short words that the two models read differently, whichever is right."""
    different: dict[str, int] = {}
    for index in np.random.default_rng(0).permutation(len(test)).tolist():
        if 4 <= len(test.Y[index]) <= _MOST_LETTERS and (by_letter[index] != by_chain[index]).any():
            different.setdefault("".join(test.Y[index]), index)
    return list(different.values())


def _drawing(pixels: Floats, ascii_only: bool) -> str:
    """Draw two rows of pixels to a line of text."""
    images = pixels.reshape(-1, 8, 2, 8).astype(int)  # letter, line, half, column
    glyphs = np.array(list(" '.#" if ascii_only else " ▀▄█"))[images[:, :, 0] + 2 * images[:, :, 1]]
    return "\n".join((" " * 9 + "  ".join(map("".join, glyphs[:, line]))).rstrip() for line in range(8))


def _reading(name: str, reading: Array, truth: Array) -> Text:
    text = Text(f"{name:<9}")
    for letter, right in zip(reading, truth):
        text.append(f"   {letter}      " if letter == right else f"  [{letter}]     ", "" if letter == right else "red")
    text.rstrip()
    return text
