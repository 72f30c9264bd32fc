"""The dependency parser from raw text in French, Turkish and Chinese, beside the published scores of UDPipe 1."""

import warnings
from functools import partial

from benchmarks.harness import data_path
from structsvm import DependencyParser
from structsvm.io import read_dependencies

MEASURES = ("words", "sentences", "upos", "ufeats", "lemmas", "uas", "las")
CASES = {
    "French Sequoia": ("fr_sequoia", "train", (99.1, 87.5, 96.1, 95.0, 96.9, 84.8, 82.1)),
    "Turkish IMST": ("tr_imst", "train", (98.3, 97.0, 91.6, 88.5, 90.0, 62.2, 55.1)),
    "Chinese GSDSimp, trained on its 500 dev sentences": ("zh_gsdsimp", "dev", ()),
}


def listed(figures):
    return ", ".join(f"{name} {figure:.1f}" for name, figure in zip(MEASURES, figures))


def run(bench):
    for case, (name, part, published) in CASES.items():
        train, test = (read_dependencies(data_path(f"ud/{name}-ud-{each}.conllu.gz")) for each in (part, "test"))
        with warnings.catch_warnings(action="ignore"):  # some arcs cross
            (fit,) = bench.race(partial(DependencyParser().fit, train), repeats=1)
        scores = fit.result.evaluate(test, from_text=True)
        bench.row(
            case, f"{fit.seconds:.0f} s, {listed(getattr(scores, each).f1 for each in MEASURES)}", listed(published)
        )
