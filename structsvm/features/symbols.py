"""The features of a symbol in a string: the n-grams around it, and its neighbours' pattern of vowels.

They assume no script. Which symbols are vowels is found from the training strings.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import partial
from itertools import chain, pairwise

import numpy as np

from structsvm.features.name_templates import NameTemplates, Token

_MOST_CLASSIFIED = 2000  # symbols, the commonest


def _window(name: str, attributes: Iterable[str], first: int) -> str:
    fields = " ".join(f"{{{attribute}[{shift}]}}" for shift, attribute in enumerate(attributes, first))
    return f"{name}[{first}]={fields}"


def _templates() -> list[str]:
    grams = [(first, size) for size in range(1, 7) for first in range(-4, 6 - size)]
    patterns = [(first, last) for first in (-3, -2, -1, 0) for last in (0, 1, 2, 3) if last - first > 1]
    return [
        *(_window(f"{size}-gram", ["symbol"] * size, first) for first, size in grams),
        *(_window("pattern", ["kind"] * -first + ["symbol"] + ["kind"] * last, first) for first, last in patterns),
    ]


def symbol_templates(vowels: Collection[str]) -> NameTemplates:
    """The tokens are symbols as `spelled` gives them."""
    edges = ("^", "^"), ("$", "$")
    return NameTemplates(_templates(), ("symbol", "kind"), partial(_described, frozenset(vowels)), edges, 1)


def _described(vowels: Collection[str], token: Token) -> tuple[str, str]:
    return token[0], "V" if token[0] in vowels else "C"


def spelled(symbol: Hashable) -> str:
    """Return a name that no other symbol has, nor any run of them, nor the ends of a string."""
    if not isinstance(symbol, str):
        return f"#{symbol}"
    return symbol if symbol.isalnum() else repr(symbol)


def vowels_of(strings: Sequence[Sequence[str]]) -> list[str]:
    """Return the symbols that tend to stand between the others, by Sukhotin's algorithm (1962)."""
    symbols = [symbol for symbol, _ in Counter(chain.from_iterable(strings)).most_common(_MOST_CLASSIFIED)]
    numbers, meetings = dict(zip(symbols, range(len(symbols)))), np.zeros((len(symbols), len(symbols)))
    for (a, b), count in Counter(chain.from_iterable(map(pairwise, strings))).items():
        if a != b and a in numbers and b in numbers:
            meetings[numbers[a], numbers[b]] = count
    meetings += meetings.T
    vowels, leads = [], meetings.sum(axis=1)  # how much more often each meets a consonant than a vowel
    while leads.max(initial=0) > 0:
        vowels.append(symbols[vowel := int(leads.argmax())])
        leads -= 2 * meetings[vowel]
        leads[vowel] = -np.inf
    return vowels
