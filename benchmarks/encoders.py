"""Taggers and parsers over pretrained encoders, which are downloaded by name; and decoding against pytorch-crf."""

import time

import numpy as np
import torch
from torchcrf import CRF

from benchmarks import tagging, treebanks
from benchmarks.harness import data_path
from structsvm import DependencyParser, MaxMarginParser, Tagger
from structsvm.datasets import load_ocr, load_toy_treebank
from structsvm.encoders import Encoder, keeping_vectors
from structsvm.io import read_conll, read_dependencies
from structsvm.structures import Chain
from structsvm.torch import decode

ENGLISH, MULTILINGUAL = "FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base"


def run(bench):
    torch.set_num_threads(1)
    for case in (chains, constituents, entities, dependencies):
        case(bench)


def timed(fit, *data):
    began = time.perf_counter()
    return fit(*data), time.perf_counter() - began


def chains(bench):
    torch.manual_seed(0)
    chain, peer, words = Chain(labels=range(26)), CRF(26, batch_first=True), load_ocr().X
    peer.start_transitions.data.zero_(), peer.end_transitions.data.zero_()
    for case, lengths in (("32 OCR words", [len(x) for x in words[::200][:32]]), ("64 chains of 50", [50] * 64)):
        scores, X = torch.randn(len(lengths), max(lengths), 26), [range(n) for n in lengths]
        mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
        with torch.no_grad():
            ours, theirs = bench.race(
                lambda X=X, scores=scores: decode(chain, X, [scores, peer.transitions]),
                lambda scores=scores, mask=mask: peer.decode(scores, mask),
                repeats=101,
            )
        assert all(map(np.array_equal, ours.result, theirs.result))
        times = [f"{1000 * each.seconds:.3g} ms" for each in (ours, theirs)]
        bench.row(f"Decoding {case}, 26 labels", times[0], f"pytorch-crf {times[1]}", theirs.seconds / ours.seconds)


def constituents(bench):
    train, dev, test = map(treebanks.wsj, ("train", "dev", "test"))
    MaxMarginParser(encoder=ENGLISH, max_iter=1).fit(toy := load_toy_treebank()[:20]).evaluate(toy)  # load and compile
    parser, seconds = timed(MaxMarginParser(encoder=ENGLISH).fit, train)
    bench.row("WSJ sample, training", f"{seconds:.0f} s, of which the network {parser.history_[-1]['seconds']:.0f} s")
    for name, trees in (("dev", dev), ("test", test)):
        bench.row(f"WSJ {name}", treebanks.f1(parser.evaluate(trees)))
    words = [tree.leaves() for tree in dev + test]
    both, alone = bench.race(lambda: parser.predict(words), lambda: Encoder(ENGLISH).transform(words))
    note = f"{len(words) / both.seconds:.0f} sentences/s, {both.seconds / alone.seconds - 1:.0%} more"
    bench.row("Parsing", f"{both.seconds:.3g} s, {note}", f"the encoder alone {alone.seconds:.3g} s")


@keeping_vectors()
def entities(bench):
    parts = ("train", "testa", "testb")
    train, dev, test = (read_conll(data_path(f"nltk_data/corpora/conll2002/esp.{part}")) for part in parts)
    bench.row("Spanish entities, encoding", f"{timed(Encoder(MULTILINGUAL).transform, train[0])[1]:.0f} s")
    fits = [timed(Tagger(encoder=MULTILINGUAL, C=C, forbidden="BIO").fit, *train) for C in (0.1, 0.05, 0.025, 0.0125)]
    for tagger, seconds in (fits[0], max(fits, key=lambda fit: tagging.f1(dev[1], fit[0].predict(dev[0])))):
        scores = [tagging.f1(Y, tagger.predict(X)) for X, Y in (dev, test)]
        note = f"testa {scores[0]:.2f}, testb {scores[1]:.2f}; {seconds:.0f} s to a {tagger.gap_:.1%} gap"
        bench.row(f"Spanish entities, C={tagger.C:g}", note)


def dependencies(bench):
    train, *others = (
        read_dependencies(data_path(f"ud/en_ewt-ud-{part}.conllu.gz")) for part in ("train", "dev", "test")
    )
    parser, seconds = timed(DependencyParser(encoder=ENGLISH).fit, train)
    bench.row("EWT, training", f"{seconds:.0f} s, of which the network {parser.history_[-1]['seconds']:.0f} s")
    for name, trees in zip(("dev", "test"), others):
        scores = parser.evaluate(trees)
        bench.row(f"EWT {name}", f"UPOS {scores.upos.f1:.2f}, UAS {scores.uas.f1:.2f}, LAS {scores.las.f1:.2f}")
