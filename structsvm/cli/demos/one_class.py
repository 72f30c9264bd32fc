"""`structsvm demo one-class`: a boundary round two crescents, as nu and the kernel's width change."""

import argparse
from itertools import product

import numpy as np
from sklearn.datasets import make_moons

from structsvm import OneClassSVM
from structsvm.arrays import Floats
from structsvm.cli import report
from structsvm.cli.demos import picture

_NOISE = 0.09


def run(args: argparse.Namespace) -> None:
    picture.check(args.plot)
    rng = np.random.default_rng(0)
    train = np.r_[make_moons(240, noise=_NOISE, random_state=0)[0], _scattered(10, rng)]
    usual, scattered = make_moons(2000, noise=_NOISE, random_state=1)[0], _scattered(2000, rng)
    models = [OneClassSVM(nu, gamma=gamma).fit(train) for nu, gamma in product(args.nu, args.gamma)]

    rows = []
    for model in models:
        outside = [np.mean(model.predict(points) < 0) for points in (train, usual, scattered)]
        shares = (outside[0], len(model.support_) / len(train), *outside[1:])
        rows.append([f"{model.nu:g}", f"{model.gamma:g}", *(f"{share:.1%}" for share in shares), f"{model.gap_:.3%}"])
    console = report.results()
    console.print("Generated points: 240 on two crescents and 10 scattered, with no labels.")
    console.print(report.table(["nu", "gamma", "outside", "support vectors", "false alarms", "caught", "gap"], rows, 0))
    console.print("In training, at most nu are outside, and at least nu are support vectors.")
    console.print("On new points: false alarms on the crescents, caught among the scattered.")

    if args.plot:
        from structsvm import plot

        figure = picture.figure(2.9 * len(args.gamma), 2.35 * len(args.nu))
        picture.save(plot.one_class_grid(train, args.nu, args.gamma, figure=figure), args.plot)


def _scattered(n_points: int, rng: np.random.Generator) -> Floats:
    return rng.uniform([-1.5, -1.1], [2.5, 1.6], (n_points, 2))
