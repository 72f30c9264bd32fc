"""Word and symbol error rates, for outputs that are strings of symbols."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from structsvm.docstrings import documented
from structsvm.metrics.rates import percent
from structsvm.terms import SCORING

Symbols = Sequence[Hashable]


class ErrorRates(NamedTuple):
    #: The percentage of outputs that are wrong anywhere.
    word_error: float
    #: The insertions, deletions and substitutions, as a percentage of the true symbols.
    symbol_error: float
    n_words: int
    n_symbols: int


@documented(SCORING)
def error_rates(
    gold: Iterable[Symbols], predicted: Iterable[Symbols], inputs: Iterable[Symbols] | None = None
) -> ErrorRates:
    """Score each output against the true one. A string is its characters.

    Parameters
    ----------
    inputs : list or None
        The input of each example. Those of one input are variants, which count once, and its output is scored
        by the nearest.
    """
    truths, guesses = list(map(tuple, gold)), list(map(tuple, predicted))
    keys: Sequence[Hashable] = range(len(truths)) if inputs is None else list(map(tuple, inputs))
    if not len(truths) == len(guesses) == len(keys) > 0:
        raise ValueError(
            f"there must be an output for each truth, and at least one; got {len(guesses)} and {len(truths)}"
        )
    variants = defaultdict[Hashable, list[tuple[int, int]]](list)
    for key, truth, guess in zip(keys, truths, guesses):
        variants[key].append((edit_distance(truth, guess), len(truth)))
    edits, lengths = zip(*map(min, variants.values()))
    n_wrong = sum(map(bool, edits))
    return ErrorRates(percent(n_wrong, len(edits)), percent(sum(edits), sum(lengths)), len(edits), sum(lengths))


def edit_distance(first: Symbols, second: Symbols) -> int:
    if first == second:
        return 0
    row = list(range(len(second) + 1))
    for i, a in enumerate(first, 1):
        above, row = row, [i]
        for j, b in enumerate(second):
            row.append(min(above[j] + (a != b), above[j + 1] + 1, row[j] + 1))
    return row[-1]
