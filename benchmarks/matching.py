"""`examples/word_alignment.py` on the 447 English and French sentences of Och and Ney (2000)."""

import re
import runpy
from pathlib import Path

from benchmarks.harness import data_path
from structsvm.io.text import read_lines

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "word_alignment.py"))
N_TRAIN = 200


def read():
    """Return the pairs of sentences, their sure links, and their sure or possible ones."""
    texts, gold = (
        [text for _, text in read_lines(data_path(f"alignment/enfr.{part}.gz"))] for part in ("src-tgt", "gold")
    )
    links = (
        [{(int(i) - 1, int(j) - 1) for i, j in re.findall(rf"(\d+){mark}(\d+)", text)} for text in gold]
        for mark in ("-", "[-p]")
    )
    return [[side.split() for side in text.split("|||")] for text in texts], *links


def error_rate(found, sure, possible):
    n_right = sum(len(true.intersection(links)) for truths in (sure, possible) for links, true in zip(found, truths))
    return 100 * (1 - n_right / (sum(map(len, found)) + sum(map(len, sure))))


def run(bench):
    from nltk.translate import AlignedSent, IBMModel2

    pairs, sure, possible = read()
    features = EXAMPLE["LinkFeatures"](pairs)
    bitext = [AlignedSent(*([word.lower() for word in side] for side in pair)) for pair in pairs]
    ours, theirs = bench.race(
        lambda: EXAMPLE["train"](pairs[:N_TRAIN], sure[:N_TRAIN], features), lambda: IBMModel2(bitext, 5), repeats=1
    )
    found = ours.result.predict([features(*pair) for pair in pairs[N_TRAIN:]])
    by_peer = [[link for link in each.alignment if link[1] is not None] for each in bitext[N_TRAIN:]]
    errors = (f"AER {error_rate(each, sure[N_TRAIN:], possible[N_TRAIN:]):.1f}" for each in (found, by_peer))
    bench.versus("Word alignment", ours, "NLTK's IBM model 2, with no links,", theirs, *errors)
