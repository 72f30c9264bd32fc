"""Linear chains on the handwritten words, against CRFsuite and dlib."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from benchmarks.harness import bracket
from benchmarks.peers import OCR_LBFGS, CRFsuite, dlib_fit, pixel_names
from structsvm import Structure, StructuredSVM
from structsvm.datasets import load_ocr
from structsvm.inference.chain import max_product
from structsvm.structures import Chain

C = 0.1
SMALL_OPTIMUM = 230.38


class WholeChain(Structure):
    """The chain as whole vectors, with the compiled decoder: what both we and dlib can be given."""

    def joint_feature(self, x, y):
        transitions = np.bincount(y[:-1] * 26 + y[1:], minlength=26 * 26)
        return np.concatenate([(x.T @ np.eye(26)[y]).ravel(), transitions])

    def loss(self, y, y_hat):
        return float((y != y_hat).sum())

    def argmax(self, x, w, bonus=0.0):
        nodes = x @ w[: -26 * 26].reshape(-1, 26) + bonus
        return max_product(nodes, w[-26 * 26 :].reshape(26, 26), np.array([0, len(x)]))[0]

    def loss_augmented_argmax(self, x, y, w):
        return self.argmax(x, w, np.arange(26) != y[:, None])


def numbered(words):
    """Return the pixels with a constant feature, and the letters as numbers."""
    return [np.c_[x, np.ones(len(x))] for x in words.X], [np.array([ord(c) - ord("a") for c in y]) for y in words.Y]


def error(words, readings):
    return f"{np.mean(np.concatenate(words.Y) != np.concatenate(readings)):.1%} error"


def run(bench):
    words = load_ocr()
    for solver in ("marginal_dual", "cutting_plane"):  # compile
        StructuredSVM(Chain(), solver=solver, tol=0.5).fit(words.X[:20], words.Y[:20]).predict(words.X[:1])
    against_crfsuite(bench, "large", *words.split("large"))
    crfsuite = against_crfsuite(bench, "small", *words.split("small"))
    joined(bench, words.split("large")[0])
    train = words.split("small")[0]
    models, dlib = against_dlib(bench, train)
    for solver, tol in (("n_slack", 1e-3), ("exponentiated_gradient", 1e-2)):
        (timing,) = bench.race(
            partial(StructuredSVM(Chain(), C, tol=tol, solver=solver).fit, train.X, train.Y), repeats=1
        )
        bench.row(
            f"OCR small, to a {100 * tol:g}% gap, `{solver}`", f"{timing.seconds:.3g} s, {bracket(timing.result)}"
        )
        models[solver] = timing.result
    draw_gaps(models, {"CRFsuite ends": crfsuite, "dlib reaches 0.1%": dlib}, bench.folder / "gap.png")
    against_the_arithmetic(bench, train, models["marginal_dual"])


def draw_gaps(models, peers, path):
    axes = Figure(figsize=(7, 3.8), layout="constrained").subplots()
    for name, model in models.items():
        axes.loglog(*np.array([(entry["seconds"], entry["gap"]) for entry in model.history_]).T, label=name)
    for name, seconds in peers.items():
        axes.axvline(seconds, color="grey", linestyle=":")
        axes.text(
            seconds,
            0.98,
            name,
            rotation=90,
            ha="right",
            va="top",
            color="dimgrey",
            transform=axes.get_xaxis_transform(),
        )
    axes.set(xlabel="seconds", ylabel="certified gap", title="A chain on OCR small, C = 0.1")
    axes.legend(loc="lower left", frameon=False, fontsize="small")
    axes.figure.savefig(path, dpi=100)


def against_the_arithmetic(bench, train, model):
    """A pass must score 129 x 26 weights and 26 x 26 transitions for each letter, at two operations each."""
    square, n_letters = np.ones((1000, 1000)), sum(map(len, train.Y))
    limit = 2 * (129 + 26) * 26 * bench.race(lambda: square @ square.copy())[0].seconds / 2e9
    per_pass = model.history_[-1]["seconds"] / model.n_iter_ / n_letters
    bench.row(
        "A pass with its sweeps, per letter",
        f"{per_pass * 1e6:.2f} us",
        f"decoding at BLAS's peak {limit * 1e6:.2f} us",
        limit / per_pass,
    )


def against_crfsuite(bench, split, train, test):
    peer = CRFsuite(pixel_names(train), train.Y, OCR_LBFGS | {"max_iterations": 100 if split == "large" else 1000})
    ours, theirs = bench.race(lambda: StructuredSVM(Chain(), C).fit(train.X, train.Y), peer.train)
    names = pixel_names(test)
    read, tagged = bench.race(lambda: ours.result.predict(test.X), lambda: [theirs.result.tag(x) for x in names])
    note = f"{error(test, read.result)}, {bracket(ours.result)}"
    bench.versus(f"OCR {split}, to a 1% gap", ours, "CRFsuite", theirs, note, error(test, tagged.result))
    if split == "small":
        n_letters = sum(map(len, test.Y))
        rates = [f"{n_letters / timing.seconds:,.0f} letters/s" for timing in (read, tagged)]
        bench.row("OCR prediction", rates[0], f"CRFsuite {rates[1]}", tagged.seconds / read.seconds)
    return theirs.seconds


def joined(bench, words, n_words=1300):
    """About two folds."""
    X, Y = words.X[:n_words], words.Y[:n_words]
    model, as_one = StructuredSVM(Chain(), C), ([np.concatenate(X)], [np.concatenate(Y)])
    one, apart = bench.race(lambda: model.fit(*as_one), lambda: model.fit(X, Y))
    bench.versus(f"{n_words:,} words joined into one sequence", one, "the same words apart", apart)


def against_dlib(bench, train):
    X, Y = numbered(train)
    models = {
        "`marginal_dual`": StructuredSVM(Chain(fit_intercept=False), C, tol=1e-3),
        "`cutting_plane`": StructuredSVM(Chain(fit_intercept=False), C, tol=1e-3, solver="cutting_plane"),
        "`cutting_plane`, dlib's Python callbacks": StructuredSVM(WholeChain(), C, tol=1e-3, solver="cutting_plane"),
    }
    fits = [partial(model.fit, X, Y) for model in models.values()]
    theirs, *ours = bench.race(lambda: dlib_fit(WholeChain(), X, Y, C, 1e-3 * SMALL_OPTIMUM), *fits, repeats=1)
    (w, copying), chain = theirs.result, WholeChain()
    theirs = theirs._replace(seconds=theirs.seconds - copying)
    found = [chain.loss_augmented_argmax(x, y, w) for x, y in zip(X, Y)]
    slack = sum(
        chain.loss(y, z) + w @ (chain.joint_feature(x, z) - chain.joint_feature(x, y)) for x, y, z in zip(X, Y, found)
    )
    primal = f"primal {w @ w / 2 + C * slack:.6g}"
    for name, timing in zip(models, ours):
        bench.versus(f"OCR small, to a 0.1% gap, {name}", timing, "dlib", theirs, bracket(timing.result), primal)
    return {"marginal_dual": ours[0].result, "cutting_plane": ours[1].result}, theirs.seconds
