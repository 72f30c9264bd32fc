"""The rules of a grammar in Chomsky normal form, as productions that can be written down."""

import math
from collections import Counter

import numpy as np

from structsvm.parsing.cnf import CNF
from structsvm.parsing.converted import ConvertedCNF, unused_name
from structsvm.parsing.notation import Production

_MAX_LOG_WEIGHT = 700.0  # exp of this, and of its negative, is still a normal float


def cnf_productions(cnf: CNF) -> tuple[list[Production], str]:
    """Return a production for each derivation step over the words that the grammar lists, and the start symbol."""
    names = cnf.symbols
    rules: list[tuple[str, tuple[tuple[str, bool], ...], float]] = [
        (names[parent], ((names[left], False), (names[right], False)), weight)
        for (parent, left, right), weight in zip(cnf.binary.tolist(), cnf.binary_weights.tolist())
    ]
    for word in cnf.words():
        leaves, weights = cnf.leaves(word)
        rules += [(names[s], ((word, True),), w) for s, w in zip(cnf.lexical_symbols[leaves], weights.tolist())]
    roots = {names[root]: float(cnf.root_weights[root]) for root in np.flatnonzero(cnf.root_weights > -np.inf)}
    start = cnf.start
    if roots != {start: 0.0} or not start:  # the notation has one start symbol, so a new one takes the roots' rules
        children = {names[child] for child in np.unique(cnf.binary[:, 1:])}
        start = unused_name(start if start and start not in names else "ROOT", Counter(children))
        from_start = [(start, rhs, weight + roots[lhs]) for lhs, rhs, weight in rules if lhs in roots]
        rules = from_start + [rule for rule in rules if rule[0] in children]
    # Without weights, a repeated rule would be read back as one, and derivations lost.
    plain = isinstance(cnf, ConvertedCNF) and all(each.probability is None for each in cnf.productions)
    plain = plain and len(set(rules)) == len(rules)
    return [Production(lhs, rhs, None if plain else _probability(lhs, weight)) for lhs, rhs, weight in rules], start


def _probability(lhs: str, weight: float) -> float:
    if abs(weight) > _MAX_LOG_WEIGHT:
        raise ValueError(f"a rule for {lhs} has the weight exp({weight:.0f}), which is outside the range of a float")
    return float(f"{math.exp(weight):.14g}")  # so that 0.1 comes back from its logarithm as 0.1
