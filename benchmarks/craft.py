"""The default parser on the biomedical trees of CRAFT: in a process of its own, and then on two Dask workers."""

import json
import logging
from functools import partial

from benchmarks.harness import data_path, peak_megabytes
from benchmarks.treebanks import f1, timed_fit
from structsvm import MaxMarginParser
from structsvm.io import read_trees


def craft(part):
    return list(read_trees(data_path(f"craft/{part}.ptb.gz"), clean=True))


def result(parser):
    return f"gap {parser.gap_:.1%} after {parser.n_iter_} passes; {f1(parser.evaluate(craft('dev')))}"


def run(bench):
    import dask.bag  # not at the top, where it would count towards the single process's memory
    from distributed import Client

    from structsvm.distributed import fit

    bag = dask.bag.from_sequence(craft("train"), npartitions=2)
    peak, printed = peak_megabytes("-m", __name__)
    seconds, alone = json.loads(printed)
    bench.row("CRAFT", f"{seconds:.0f} s, {peak:,.0f} MB, {alone}")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(**options, silence_logs=logging.CRITICAL) as client:
        (shared,) = bench.race(partial(fit, MaxMarginParser(verbose=True), bag, client), repeats=1)
    ours = f"{shared.seconds:.0f} s, {result(shared.result)}"
    bench.row("CRAFT on two workers", ours, f"one process {seconds:.0f} s", seconds / shared.seconds)


if __name__ == "__main__":
    print(json.dumps([timed_fit(parser := MaxMarginParser(verbose=True), craft("train")), result(parser)]))
