"""Whether one model is better than another on the same test set."""

import operator
from collections.abc import Sequence
from itertools import chain
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from structsvm.arrays import Array
from structsvm.core.examples import as_examples, checked_each
from structsvm.docstrings import documented
from structsvm.metrics.dependencies import attachments_by_sentence
from structsvm.metrics.tagging import tagging_scores
from structsvm.structures.chunks import chunk_tags, find_chunks
from structsvm.structures.labels import composed
from structsvm.structures.layers import checked_spans, is_span

_AT_ONCE = 1 << 21  # examples in all the resamples of a batch


class Comparison(NamedTuple):
    """Two scores in percent, and what is known of their difference.

    Attributes
    ----------
    measure : str
        "LAS", "F1" or "accuracy".
    first, second : float
        The two scores.
    difference : float
        The first less the second.
    low, high : float
        The ends of its bootstrap interval.
    p_value : float
        The chance of so large a difference either way, if the two models were equally good.
    n_examples : int
        The number of sentences or texts.
    """

    measure: str
    first: float
    second: float
    difference: float
    low: float
    high: float
    p_value: float
    n_examples: int


@documented()
def compare(
    gold: Any, first: Any, second: Any, *, level: float = 0.95, n_resamples: int = 9999, random_state: int | None = 0
) -> Comparison:
    """Return the difference between two models' scores, with a paired bootstrap interval and a p-value.

    The interval resamples whole examples. The p-value is from a permutation test, which swaps the two outputs of
    examples at random.

    Parameters
    ----------
    gold : list
        The true outputs. `Dependencies` are scored by LAS, and trees, spans and chunk tags by F1. Other labels, or
        sequences of them, are scored by accuracy.
    first, second : list
        The outputs of the two models. Dependency parses may come from raw text, with sentences of their own.
    level : float, default=0.95
        How much the interval covers.
    n_resamples : int, default=9999
        The number of resamples, and of permutations.
    random_state : int or None, default=0
        Seeds both.
    """
    if not isinstance(level, Real) or not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95; found {level!r}")
    if not isinstance(n_resamples, Integral) or n_resamples < 2:
        raise ValueError(f"n_resamples must be an integer from 2, found {n_resamples!r}")
    gold, first, second = (list(as_examples(each, "each list of outputs")) for each in (gold, first, second))
    if len(gold) < 2:
        raise ValueError(f"a comparison needs at least two examples, found {len(gold)}")
    measure, counts = _counts(gold, first, second)
    right, total = np.concatenate(counts).T.astype(np.float64)

    def score(rows: Array, axis: int = -1) -> Any:
        return 100 * right[rows].sum(axis) / np.maximum(total[rows].sum(axis), 1)

    def difference(ones: Array, others: Array, axis: int = -1) -> Any:
        return score(ones, axis) - score(others, axis)

    rows, rng = tuple(np.arange(len(right)).reshape(2, -1)), np.random.default_rng(random_state)
    options = {"n_resamples": n_resamples, "vectorized": True, "batch": 1 + _AT_ONCE // len(gold), "rng": rng}
    interval = stats.bootstrap(rows, difference, paired=True, confidence_level=level, method="percentile", **options)
    test = stats.permutation_test(rows, difference, permutation_type="samples", **options)
    (one, other), (low, high) = map(float, map(score, rows)), map(float, interval.confidence_interval)
    return Comparison(measure, one, other, one - other, low, high, float(test.pvalue), len(gold))


def _counts(gold: list[Any], *models: list[Any]) -> tuple[str, list[Any]]:
    """Name the measure. For each model and example, return its numerator and its denominator."""
    if hasattr(gold[0], "heads"):
        return "LAS", [attachments_by_sentence(gold, outputs) for outputs in models]
    for name, outputs in zip(("first", "second"), models):
        if len(outputs) != len(gold):
            raise ValueError(f"there are {len(gold):,} true outputs, but the {name} model has {len(outputs):,}")
    if hasattr(gold[0], "leaves"):
        from structsvm.metrics.brackets import bracket_scores  # NLTK is slow to import

        rows = (bracket_scores(gold, outputs).sentences for outputs in models)
        return "F1", [[(2 * row.n_matched, row.n_gold + row.n_parsed) for row in own] for own in rows]
    if isinstance(gold[0], str) or not hasattr(gold[0], "__len__"):
        return "accuracy", [[(composed(a) == composed(b), 1) for a, b in zip(gold, outputs)] for outputs in models]
    if is_span(next(chain.from_iterable(chain(gold, *models)), (0, 0, ""))):
        return _of_spans([checked_each(checked_spans, range(len(gold)), each) for each in (gold, *models)])
    for outputs in models:
        tagging_scores(gold, outputs)  # refuses sequences of other lengths
    return _of_labels([[list(map(composed, y)) for y in each] for each in (gold, *models)])


def _of_labels(sides: list[list[list[Any]]]) -> tuple[str, list[Any]]:
    tags = chunk_tags({label for y in chain.from_iterable(sides) for label in y})

    def chunks(y: list[Any]) -> list[Any]:
        return list(find_chunks([tags[label] for label in y], "conlleval"))

    if tags:
        return _of_spans([list(map(chunks, side)) for side in sides])
    gold, *models = sides
    return "accuracy", [[(sum(map(operator.eq, a, b)), len(a)) for a, b in zip(gold, outputs)] for outputs in models]


def _of_spans(sides: Sequence[Sequence[list[Any]]]) -> tuple[str, list[Any]]:
    gold, *models = sides
    return "F1", [[(2 * len(set(a) & set(b)), len(a) + len(b)) for a, b in zip(gold, outputs)] for outputs in models]
