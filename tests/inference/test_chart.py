"""CKY, k-best and inside-outside, against a list of every derivation."""

import functools
import math

import numpy as np
import pytest

from structsvm.inference.cky import Rules, ScoredSpans, best_derivation
from structsvm.inference.forest import inside_outside, k_best, log_partition, span_marginals

SEEDS = range(150)


class Case:
    """A random grammar and chart, with repeated rules and leaves, missing items and forbidden parts."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        wide = seed % 10 == 0  # more rules than one word of a bit set holds
        self.n = n = int(rng.integers(1, 4 if wide else 6))
        n_symbols = 5 if wide else int(rng.integers(1, 4))
        triples = rng.integers(n_symbols, size=(140 if wide else rng.integers(3 * n_symbols + 1), 3))
        self.triples = np.concatenate([triples, triples[:1]])
        self.columns = rng.integers(3, size=len(self.triples))

        def scores(*shape):
            values = rng.integers(2, size=shape) if seed % 7 == 0 else rng.normal(size=shape) * (1, 300)[seed % 3 == 0]
            return np.where(rng.random(shape) < (0, 0.08)[seed % 2], -np.inf, values)

        self.spans = [(start, end) for end in range(1, n + 1) for start in reversed(range(end))]
        cells = [
            rng.integers(n_symbols, size=rng.integers(1, 4 if n < 5 else 3))
            if end - start == 1
            else rng.permutation(n_symbols)[: n_symbols - (rng.random() < 0.2)]
            for start, end in self.spans
        ]
        self.items = [(*span, symbol) for span, cell in zip(self.spans, cells) for symbol in cell.tolist()]
        self.anchored, self.rules = scores(n + 1, 3, 3), Rules.build(self.triples, n_symbols, self.columns)
        starts = np.cumsum([0, *map(len, cells)])
        parts = scores(len(self.items)), scores(n_symbols), scores(len(self.triples)), self.anchored
        chart = ScoredSpans.build(self.rules, starts, np.concatenate(cells), *parts)
        self.allowed = rng.random((2, len(self.triples))) < [[1], [0.7]]
        masks = np.array([self.rules.mask(row) for row in self.allowed])
        self.chart = chart._replace(masks=masks, mask_of=(rng.random(len(self.spans)) < 0.2).astype(np.int64))
        self.subtrees = functools.cache(self.subtrees)
        rooted = [(nodes, s + chart.roots[a]) for a in range(n_symbols) for nodes, s in self.subtrees(0, n, a)]
        self.derivations = {nodes: score for nodes, score in rooted if score > -np.inf}

    def subtrees(self, start, end, symbol):
        found = []
        for item in [index for index, each in enumerate(self.items) if each == (start, end, symbol)]:
            if end - start == 1:
                found.append((((start, start, end, symbol, item),), self.chart.scores[item]))
            for rule, (parent, left, right) in enumerate(self.triples.tolist()):
                usable = parent == symbol and self.allowed[self.chart.mask_of[self.spans.index((start, end))], rule]
                for split in range(start + 1, end) if usable else ():
                    own = self.chart.scores[item] + self.chart.rules[rule]
                    own += self.anchored[[start, split, end], [0, 1, 2], self.columns[rule]].sum()
                    found += [
                        (((start, split, end, symbol, rule), *first, *second), own + a + b)
                        for first, a in self.subtrees(start, split, left)
                        for second, b in self.subtrees(split, end, right)
                    ]
        return found


case_of = functools.cache(Case)


def rows(nodes):
    return tuple(map(tuple, nodes.tolist()))


def test_the_cases_are_varied():
    counts = [len(case_of(seed).derivations) for seed in SEEDS]
    assert counts.count(0) > 5 and sum(count > 20 for count in counts) > 20


@pytest.mark.parametrize("seed", SEEDS)
def test_best_and_k_best(seed):
    case = case_of(seed)
    ranked = sorted(case.derivations.values(), reverse=True)
    best = best_derivation(case.rules, case.chart)
    if ranked:
        assert [best[1], case.derivations[rows(best[0])]] == pytest.approx([ranked[0]] * 2)
    else:
        assert best is None
    for k in (1, 3, 60):
        found = k_best(case.rules, case.chart, k)
        assert [score for _, score in found] == pytest.approx(ranked[:k])
        assert [case.derivations[rows(nodes)] for nodes, _ in found] == pytest.approx(ranked[:k])
        assert len({rows(nodes) for nodes, _ in found}) == len(found)


@pytest.mark.parametrize("seed", SEEDS)
def test_inside_outside(seed):
    case = case_of(seed)
    chart, total = case.chart, np.logaddexp.reduce([-np.inf, *case.derivations.values()])
    marginals, by_span = inside_outside(case.rules, chart), span_marginals(case.rules, chart, case.columns)
    assert log_partition(case.rules, chart) == pytest.approx(total)
    if not case.derivations:
        assert marginals is None and by_span is None
        return
    shapes = chart.scores, chart.roots, chart.rules, case.anchored, by_span[1]
    items, roots, rules, anchored, by_group = map(np.zeros_like, shapes)
    for nodes, score in case.derivations.items():
        share = math.exp(score - total)
        roots[nodes[0][3]] += share
        for start, split, end, symbol, rule in nodes:
            items[rule if end - start == 1 else case.items.index((start, end, symbol))] += share
            if end - start > 1:
                rules[rule] += share
                anchored[[start, split, end], [0, 1, 2], case.columns[rule]] += share
                by_group[case.spans.index((start, end)), case.columns[rule]] += share
    for got, expected in zip([*marginals, *by_span], [items, roots, rules, anchored, total, items, by_group]):
        np.testing.assert_allclose(got, expected, atol=1e-9)


def test_a_sentence_long_enough_to_take_several_calls():
    n, rules = 90, Rules.build(np.zeros((1, 3), np.int64), 1)
    spans = n * (n + 1) // 2
    items = np.arange(spans + 1), np.zeros(spans, np.int64), np.zeros(spans)
    chart = ScoredSpans.build(rules, *items, np.zeros(1), np.ones(1), np.zeros((n + 1, 3, 1)))
    marginals = inside_outside(rules, chart)
    assert marginals.log_partition == pytest.approx(n - 1 + math.log(math.comb(2 * n - 2, n - 1) // n))
    assert marginals.rules[0] == pytest.approx(n - 1)
    assert [best_derivation(rules, chart)[1]] * 2 == [score for _, score in k_best(rules, chart, 2)] == [n - 1] * 2


@pytest.mark.parametrize("k", [0, -1, 2.5, None, 10**12])
def test_bad_k(k):
    with pytest.raises(ValueError, match="k must be"):
        k_best(case_of(1).rules, case_of(1).chart, k)
