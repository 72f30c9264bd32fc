"""`Transducer` on the French and Dutch pronunciations of SIGMORPHON 2021, beside Phonetisaurus."""

import logging
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import data_path
from structsvm import Transducer
from structsvm.io import read_lexicon
from structsvm.metrics import error_rates


def run(bench):
    import phonetisaurus

    logging.getLogger("phonetisaurus").setLevel(logging.ERROR)
    second = bench.reference_second()
    for name, code in {"French": "fre", "Dutch": "dut"}.items():
        (X, Y), (test, gold) = (read_lexicon(data_path(f"g2p/{code}_{part}.tsv.gz")) for part in ("train", "test"))
        Transducer().fit(X[:300], Y[:300])  # compile
        with tempfile.TemporaryDirectory() as folder:
            train = partial(phonetisaurus.train, {x: [y] for x, y in zip(X, Y)}, path := Path(folder) / "model.fst")
            ours, theirs = bench.race(partial(Transducer().fit, X, Y), train, repeats=1)
            by_peer = dict(phonetisaurus.predict(test, path))
        rates = ours.result.evaluate(test, gold), error_rates(gold, [by_peer.get(x, []) for x in test])
        own, other = (f"word error {each.word_error:.1f}, symbol error {each.symbol_error:.2f}" for each in rates)
        bench.versus(name, ours, "Phonetisaurus", theirs, f"{ours.seconds / second:.1f} ref. s, {own}", other)
