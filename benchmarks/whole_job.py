"""Tagging from tokens to labels, against CRFsuite's fastest trainer. Each side makes its own features."""

from benchmarks import conll
from benchmarks.harness import data_path
from benchmarks.peers import PASSIVE_AGGRESSIVE, CRFsuite
from benchmarks.tagging import f1
from structsvm import Tagger
from structsvm.features.words import default_templates
from structsvm.io import read_conll


def run(bench):
    job(bench, "Chunking", "conll2000/train.txt", "conll2000/test.txt", conll.chunk_features)
    job(bench, "Spanish entities", "conll2002/esp.train", "conll2002/esp.testb", conll.entity_features)


def afresh(work):
    """Have the tagger forget the words that it has met, as in a new process."""

    def timed():
        default_templates.cache_clear()
        return work()

    return timed


def job(bench, name, train, test, features):
    (X, Y), (test, gold) = (read_conll(data_path(f"nltk_data/corpora/{part}")) for part in (train, test))
    Tagger().fit(X[:2000], Y[:2000]).predict(test[:1])  # compile
    ours, rough, theirs = bench.race(
        afresh(lambda: Tagger().fit(X, Y)),
        afresh(lambda: Tagger(tol=0.1).fit(X, Y)),
        lambda: CRFsuite(map(features, X), Y, *PASSIVE_AGGRESSIVE).train(),
    )
    tagger, peer = ours.result, theirs.result
    at_once, one_by_one, by_peer = bench.race(
        afresh(lambda: tagger.predict(test)),
        afresh(lambda: [tagger.predict([x]) for x in test]),
        lambda: [peer.tag(features(x)) for x in test],
    )
    for case, timing in (("training", ours), ("training with `tol=0.1`", rough)):
        scores = (f"F1 {f1(gold, found):.2f}" for found in (timing.result.predict(test), by_peer.result))
        bench.versus(f"{name}, {case}", timing, "CRFsuite `pa`", theirs, *scores)
    for case, timing in (("in one call", at_once), ("one sentence a call", one_by_one)):
        own, other = (f"{sum(map(len, gold)) / each.seconds:,.0f} tokens/s" for each in (timing, by_peer))
        bench.row(f"{name}, tagging {case}", own, f"CRFsuite {other}", by_peer.seconds / timing.seconds)
