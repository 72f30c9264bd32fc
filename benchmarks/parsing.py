"""The default parser on the Wall Street Journal sample. The Berkeley parser's figures were measured separately."""

import sys
import tempfile
from pathlib import Path

from benchmarks.harness import peak_megabytes
from benchmarks.treebanks import f1, timed_fit, wsj
from structsvm import MaxMarginParser, load


def run(bench):
    held_out, before = {part: wsj(part) for part in ("dev", "test")}, bench.reference_second()
    with tempfile.TemporaryDirectory() as folder:
        peak, seconds = peak_megabytes("-m", __name__, path := Path(folder) / "model")
        parser, size = load(path), path.stat().st_size / 2**20
    second = (before + bench.reference_second()) / 2
    training = float(seconds) / second
    bench.row(
        "Training",
        f"{training:.0f} ref. s, {peak:.0f} MB, gap {parser.gap_:.1%}; file {size:.0f} MB",
        "Berkeley 560 s",
        560 / training,
    )
    for (part, trees), theirs in zip(held_out.items(), (86.16, 85.85)):
        bench.row(f"WSJ {part}", f1(parser.evaluate(trees)), f"Berkeley {theirs}")
    sentences = [tree.leaves() for trees in held_out.values() for tree in trees]
    rate = len(sentences) * second / bench.race(lambda: parser.predict(sentences))[0].seconds
    bench.row("Parsing raw words", f"{rate:.0f} sentences a ref. s", "Berkeley 11", rate / 11)
    (more,) = bench.race(lambda: parser.partial_fit(held_out["dev"][:100]), repeats=1)
    bench.row(
        "WSJ test, after `partial_fit` on 100 dev trees",
        f"{f1(parser.evaluate(held_out['test']))}; {more.seconds:.1f} s",
    )


if __name__ == "__main__":
    print(timed_fit(model := MaxMarginParser(), wsj("train")))
    model.save(sys.argv[1])
