"""`structsvm demo codes`: ten digits, told apart by binary tasks under each code."""

import argparse
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from structsvm import MulticlassSVM, OutputCodeSVM
from structsvm.cli import report
from structsvm.cli.demos import picture
from structsvm.structures.codes import NAMES
from structsvm.training.progress import note

_DECODINGS = ("vote", "margin", "hinge")


def run(args: argparse.Namespace) -> None:
    picture.check(args.plot)
    pixels, digits = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(pixels / 16, digits, test_size=0.5, random_state=0)
    console = report.results()
    console.print(f"scikit-learn's handwritten digits: {len(y)} to train on, {len(y_test)} to test on.")

    models, rows = {}, []
    for code in NAMES:
        note(f"Training the {code} code")
        models[code] = model = OutputCodeSVM(code, C=args.C).fit(X, y)
        mistakes = np.sum(model.predict(X) != y)
        errors = [1 - model.set_params(decoding=decoding).score(X_test, y_test) for decoding in _DECODINGS]
        sizes = str(model.code_.shape[1]), f"{model.min_distance_:g}"
        rows.append([code, *sizes, *(f"{error:.1%}" for error in errors), f"{mistakes} <= {model.error_bound_:.0f}"])
    console.print(report.table(["code", "tasks", "distance", *_DECODINGS, "training errors"], rows))
    console.print("The percentages are test errors, under three decodings of the same tasks.")
    console.print("The training errors, and the bound on them, are for hinge decoding.")
    console.print(f"MulticlassSVM, with no code, has {1 - MulticlassSVM(args.C).fit(X, y).score(X_test, y_test):.1%}.")

    if args.plot:
        from structsvm import plot

        figure = picture.figure(9, 4.6)
        layout: list[Any] = [["one_vs_all", "all_pairs", "all_pairs"], ["minimal", "random", "random_sparse"]]
        for code, ax in figure.subplot_mosaic(layout, width_ratios=[16, 34, 50]).items():
            plot.code_matrix(models[code], ax=ax).set_title(code)
        picture.save(figure, args.plot)
