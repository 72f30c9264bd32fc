"""Fits on several threads at once, after a fork, and with `n_jobs`."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest
from oracles import random_chains

from structsvm import MaxMarginParser, StructuredSVM
from structsvm.datasets import load_toy_treebank
from structsvm.structures import Chain


def weights(seed):
    X, Y = random_chains(seed, lengths=[5] * 600)
    return StructuredSVM(Chain(), 0.1, n_jobs=2).fit(X, Y).coef_.tolist()


def test_fits_on_two_threads_at_once():
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(weights, range(4))) == list(map(weights, range(4)))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
def test_a_fit_after_a_fork():
    expected, context = weights(0), multiprocessing.get_context("fork")
    results = context.Queue()
    (child := context.Process(target=lambda: results.put(weights(0)), daemon=True)).start()
    assert results.get(timeout=60) == expected
    child.join()


def test_the_parser_does_not_depend_on_n_jobs_or_on_batches():
    trees = load_toy_treebank()
    one, two = (MaxMarginParser(n_jobs=n_jobs).fit(trees[:70]) for n_jobs in (1, 2))
    assert (one.coef_ == two.coef_).all()
    sentences = [tree.leaves() for tree in trees[70:110]]
    sentences.append([word for words in sentences[:12] for word in words])  # too long for a batch
    alone = [one.predict([words])[0] for words in sentences]
    assert one.predict(sentences) == two.predict(sentences) == alone
