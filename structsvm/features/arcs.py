"""The features of dependency arcs and of adjacent siblings, which assume nothing about the language.

Only the few likeliest heads of each word get features. Every other arc has one feature, which they all share, so
that no tree is ruled out. Saved models hold their templates, but depend on the attributes and on the hashing.
"""

import dataclasses
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, repeat
from operator import itemgetter
from typing import Any, Self

import numpy as np

from structsvm.arrays import Array, Floats, Ints, State, offsets
from structsvm.compiled import compiled
from structsvm.features.pairs import N_CLASSES, Pairs, Request, parse_template
from structsvm.features.templates import code, codes
from structsvm.features.word_shapes import shape
from structsvm.weights.axes import Axis
from structsvm.weights.blocks import Rows

_SPELLINGS = ("lower", "stem", "suffix", "ending", "shape")
#: What a template may read besides a token's columns. See `attributes_of`.
DERIVED = (*_SPELLINGS, "marker", "post")
_DIRECTED = """
    lower[h] tag[h]; lower[d] tag[d]; lower[h] lower[d]; lower[h] tag[d]; tag[h] lower[d]; stem[h] stem[d]
    lower[h] tag[h] tag[d]; tag[h] lower[d] tag[d]; suffix[h] tag[h] tag[d]; tag[h] suffix[d] tag[d]
    ending[h] tag[h] ending[d] tag[d]; suffix[h] suffix[d]; shape[h] tag[h] shape[d] tag[d]; stem[h] ending[d] tag[d]
    tag[h] tag[h+1] tag[d-1] tag[d]; tag[h-1] tag[h] tag[d-1] tag[d]
    tag[h] tag[h+1] tag[d] tag[d+1]; tag[h-1] tag[h] tag[d] tag[d+1]
    tag[h] tag[d-2] tag[d-1] tag[d]; tag[h] tag[d] tag[d+1] tag[d+2]
    tag[h-2] tag[h-1] tag[h] tag[d]; tag[h] tag[h+1] tag[h+2] tag[d]
    lower[h-1] tag[h] tag[d]; lower[h+1] tag[h] tag[d]; tag[h] lower[d-1] tag[d]; tag[h] lower[d+1] tag[d]
    tag[h] marker[d] tag[d]; stem[h] marker[d]; marker[h] tag[h] marker[d] tag[d]; tag[h] marker[d] lower[d]
    marker[h] tag[h] lower[d]; suffix[h] tag[h] marker[d] tag[d]; tag[h] post[d] tag[d]; post[h] tag[h] tag[d]
    tag[h] tag[d] like_head like_dependent; tag[h] marker[d] like_head; tag[h] lower[d] like_head; tag[h] tag[d] between
"""
_AT_A_DISTANCE = """
    tag[h]; tag[d]; tag[h] tag[d]; lower[h] tag[d]; tag[h] lower[d]; tag[h] marker[d] tag[d]; marker[h] tag[h] tag[d]
    tag[h] tag[h+1] tag[d]; tag[h-1] tag[h] tag[d]; tag[h] tag[d-1] tag[d]; tag[h] tag[d] tag[d+1]
"""


def _listed(text: str, term: str) -> list[str]:
    return [f"{template.strip()} {term}" for line in text.strip().splitlines() for template in line.split(";")]


TEMPLATES = (*_listed(_DIRECTED, "direction"), *_listed(_AT_A_DISTANCE, "distance"))
#: More, for tokens that also have the columns `rivals` and `role`.
ROLE_TEMPLATES = (
    *_listed("rivals[h] tag[d]; tag[h] rivals[d]; role[h] role[d]; tag[h] role[d]; role[h] tag[d]", "distance"),
    *_listed(
        """
        rivals[h] rivals[d]; role[h] tag[h] role[d] tag[d] like_head; lower[h] role[d]; role[h] lower[d]
        role[h] marker[d] role[d]; role[h] role[h+1] role[d]; role[h-1] role[h] role[d]
        role[h] role[d-1] role[d]; role[h] role[d] role[d+1]
        """,
        "direction",
    ),
)
#: More, for tokens that also have the column `feats`.
FEATS_TEMPLATES = _listed(
    "feats[h] tag[h] tag[d]; tag[h] feats[d] tag[d]; feats[h] feats[d]; stem[h] feats[d]", "direction"
)
# For siblings, `h` is the one nearer to their head, whose tag is the column.
_OF_SIBLINGS = _listed(
    """
    tag[h] tag[d]; lower[h] tag[d]; tag[h] lower[d]; marker[h] tag[h] marker[d] tag[d]
    ending[h] tag[h] ending[d] tag[d]; tag[h] tag[d] distance; role[h] role[d]
    """,
    "direction",
)
_COARSE = [
    *_listed("tag[h] tag[d]; tag[h] lower[d]", "distance"),
    *_listed(
        "tag[h-1] tag[h] tag[h+1] tag[d]; tag[h] tag[d-1] tag[d] tag[d+1]; marker[h] tag[h] marker[d] tag[d]",
        "direction like_head",
    ),
]
_WITH_ROLES, _REACH = [*_COARSE, "role[h] role[d] distance"], 28.0
_CANDIDATE_BITS, _MOST_BITS, _MOST_COLUMNS = 20, 22, 12
# The universal tags of the words that introduce or follow a phrase, and of those at which the search for one ends.
_MARKERS = codes(["ADP", "SCONJ", "CCONJ", "PART", "PUNCT"])
_BARRIER, _NO_MARKER = codes(["VERB", ""])

Sentence = Sequence[tuple[str, ...]]


def attributes_of(sentences: Sequence[Sentence], columns: Sequence[str]) -> dict[str, Array]:
    """Return the code of each attribute of every word.

    `stem` is a word's first five letters, `suffix` its last three and `ending` its last. `marker` is the nearest
    adposition, conjunction, particle or punctuation before the word, unless a verb intervenes, and `post` the same
    after it. Without such columns, a word's `tag` is its suffix, and its `role` is its tag.
    """
    tokens = list(chain.from_iterable(sentences))
    found = {name: codes(list(map(itemgetter(c), tokens))) for c, name in enumerate(columns)}
    spellings = np.frombuffer(b"".join(map(_coded_spellings, map(itemgetter(0), tokens))), np.uint64)
    found |= zip(_SPELLINGS, spellings.reshape(-1, len(_SPELLINGS)).T)
    found.setdefault("word", found[columns[0]])
    tags = found.setdefault("tag", found["suffix"])
    found.setdefault("role", tags)
    found["marker"], found["post"] = marks = np.empty((2, len(tokens)), np.uint64)
    lengths = np.fromiter(map(len, sentences), np.int64, len(sentences))
    _find_markers(lengths, tags.copy(), found["lower"].copy(), _MARKERS, _BARRIER, _NO_MARKER, marks)
    return found


def tags_of(sentences: Sequence[Sentence], columns: Sequence[str]) -> list[str]:
    """Return each word's attribute `tag`."""
    tokens = chain.from_iterable(sentences)
    if "tag" in columns:
        return list(map(itemgetter(columns.index("tag")), tokens))
    return [_spellings(token[0])[_SPELLINGS.index("suffix")] for token in tokens]


def _spellings(word: str) -> tuple[str, ...]:
    return (lower := word.lower()), lower[:5], lower[-3:], lower[-1:], shape(word)


@lru_cache(maxsize=1 << 16)
def _coded_spellings(word: str) -> bytes:
    return array("Q", map(code, _spellings(word))).tobytes()


@dataclass
class ArcFeatures(Axis):
    """The hashed features of arcs.

    `odds` has the log-odds, as counted in training, that an arc with each of a few features is true.
    """

    kind = "arcs"

    columns: list[str]
    templates: list[str]
    tags: list[str]  # commonest first
    n_bits: int
    n_candidates: int | None
    odds: Array
    coarse_templates: list[str] = dataclasses.field(default_factory=_COARSE.copy)
    #: A head is no candidate if its summed odds trail the best by this much.
    reach: float | None = None

    def __post_init__(self) -> None:
        for template in (*self.templates, *self.coarse_templates):
            parse_template(template, list(dict.fromkeys([*self.columns, "word", "tag", "role", *DERIVED])))
        if not 8 <= self.n_bits <= _MOST_BITS or self.odds.shape != (1 << min(self.n_bits, _CANDIDATE_BITS),):
            raise ValueError("the tables of the arcs' features have the wrong size")

    @classmethod
    def blank(cls, columns: list[str], templates: list[str], tags: Counter[str], n_candidates: int | None) -> Self:
        """Return features with room for a treebank that has these tags, and with no odds yet."""
        n_bits = cls.bits_for(tags.total(), templates)
        commonest = [tag for tag, _ in tags.most_common(N_CLASSES - 1)]
        odds = np.zeros(1 << min(n_bits, _CANDIDATE_BITS), np.float32)
        features = cls(columns, templates, commonest, n_bits, n_candidates, odds)
        if "role" not in columns or n_candidates is None:
            return features
        return dataclasses.replace(features, coarse_templates=_WITH_ROLES, reach=_REACH)  # roles make the odds surer

    def count_arcs(self, sentences: Sequence[Sentence], heads: Ints) -> Ints:
        """Count how many arcs have each coarse feature, and then how many true arcs. An unknown head is -1."""
        pairs, known = self.pairs(sentences)[0], heads >= 0
        true_arcs = (pairs.first[pairs.sentence_of] + heads)[known], pairs.words[known]
        counts = np.zeros((2, len(self.odds)), np.int64)
        for row, ends in zip(counts, (pairs.arcs(), true_arcs)):
            for features in self._coarse(pairs, *ends).T:
                row += np.bincount(features, minlength=len(row))
        return counts

    def with_odds(self, counts: Ints) -> Self:
        every, true = counts
        rate = (1 + true.sum()) / (2 + every.sum())
        odds = np.log((true + 0.5) / (every - true + 0.5 / rate) / rate)
        return dataclasses.replace(self, odds=odds.astype(np.float32))

    def __len__(self) -> int:
        return 1 << self.n_bits

    @staticmethod
    def bits_for(n_words: int, templates: Sequence[str]) -> int:
        return int(np.clip(np.log2(1 + 2 * n_words * len(templates)), 12, _MOST_BITS))

    @property
    def sibling_shape(self) -> tuple[int, int]:
        """The features and the columns of the siblings' weights. Rare tags share the last column."""
        return 1 << self.n_bits - 5, min(len(self.tags) + 1, _MOST_COLUMNS)

    def pairs(self, sentences: Sequence[Sentence]) -> tuple[Pairs, Ints]:
        """Return the sentences as templates read them, and each word's column as the head of siblings."""
        attributes, numbers = attributes_of(sentences, self.columns), {tag: c for c, tag in enumerate(self.tags)}
        classes = np.fromiter(map(numbers.get, tags_of(sentences, self.columns), repeat(len(numbers))), np.int64)
        lengths = np.fromiter(map(len, sentences), np.int64, len(sentences))
        return Pairs(lengths, attributes, classes), np.minimum(classes, self.sibling_shape[1] - 1)

    def rows(self, pairs: Pairs, siblings: bool) -> list[Rows]:
        """Return the rows of the arcs, and of the siblings, in the order of `structsvm.inference.eisner`."""
        lengths, arcs = pairs.lengths, pairs.arcs()
        kept, starts = self._candidates(pairs, *arcs), [offsets(lengths * (lengths + 1)), offsets((lengths + 2) ** 2)]
        requests = [Request(self.templates, self.n_bits, *arcs, kept)]
        if siblings:
            ends, likely = np.empty((2, starts[1][-1]), np.int32), np.zeros(starts[1][-1], bool)
            _list_siblings(lengths, kept, ends, likely)
            requests.append(Request(_OF_SIBLINGS, self.n_bits - 5, ends[0], ends[1], likely))
        return list(map(Rows, pairs.rows(*requests), starts))

    def heaviest(self, sentences: Sequence[Sentence], heads: Ints, weights: Floats, n: int) -> list[tuple[str, float]]:
        """Name the `n` heaviest features of some true arcs. Hashing keeps no names, so they come from examples."""
        pairs, templates = self.pairs(sentences)[0], [each for each in self.templates if "between" not in each.split()]
        words = np.flatnonzero(heads >= 0)
        arcs = (pairs.first[pairs.sentence_of] + heads)[words], pairs.words[words]
        buckets, places = np.unique(pairs.rows(Request(templates, self.n_bits, *arcs))[0].indices, return_index=True)
        tokens = set(chain.from_iterable(sentences))
        texts = {code(text): text for token in tokens for text in ("", *token, *_spellings(token[0]))}
        found = []
        for k in np.argsort(-np.abs(weights[buckets]), kind="stable")[:n]:
            arc, template = divmod(places[k], len(templates))
            name = pairs.name(templates[template], int(arcs[0][arc]), int(arcs[1][arc]), texts)
            found.append((name, float(weights[buckets[k]])))
        return found

    def state(self) -> State:
        return dict(vars(self))

    def _coarse(self, pairs: Pairs, heads: Array, dependents: Array) -> Array:
        """Return the (arcs, templates) features by which candidates are chosen."""
        (matrix,) = pairs.rows(Request(self.coarse_templates, min(self.n_bits, _CANDIDATE_BITS), heads, dependents))
        return matrix.indices.reshape(-1, len(self.coarse_templates))

    def _candidates(self, pairs: Pairs, heads: Array, dependents: Array) -> Array:
        """Say of each arc whether its head is among the likeliest for its dependent."""
        kept, longest = np.zeros(len(heads), bool), int(pairs.lengths.max(initial=0))
        features = self._coarse(pairs, heads, dependents)
        most, reach = int(self.n_candidates or longest), float(self.reach or np.inf)
        _keep_best(pairs.lengths, features, self.odds, most, reach, np.empty(longest + 1), kept)
        return kept


@compiled
def _find_markers(
    lengths: Ints, tags: Array, lower: Array, markers: Array, barrier: Any, nothing: Any, found: Array
) -> None:
    """Set `found[0]` to the marker before each word, and `found[1]` to the one after it."""
    first = 0
    for n in lengths:
        for side in range(2):
            nearest = nothing
            for step in range(n):
                word = first + (n - 1 - step if side else step)
                found[side, word] = nearest
                nearest = nothing if tags[word] == barrier else nearest
                for marker in markers:
                    nearest = lower[word] if tags[word] == marker else nearest
        first += n


@compiled
def _keep_best(
    lengths: Ints, features: Array, odds: Array, most: int, reach: float, scores: Floats, kept: Array
) -> None:
    arc = 0
    for n in lengths:
        for d in range(1, n + 1):
            for h in range(n + 1):
                total, own = 0.0, features[arc + h]
                for k in range(len(own)):
                    total += odds[np.uint32(own[k])]
                scores[h] = total if h != d else -np.inf
            floor = -np.inf
            for _ in range(min(most, n)):
                best, top = 0, scores[0]
                for h in range(n + 1):
                    best, top = (h, scores[h]) if scores[h] > top else (best, top)
                if top < floor:
                    break
                floor = max(floor, top - reach)
                kept[arc + best], scores[best] = True, -np.inf
            arc += n + 1


@compiled
def _list_siblings(lengths: Ints, kept: Array, ends: Array, likely: Array) -> None:
    """Two words are likely siblings if they share a candidate on the side that their order implies."""
    pair = first = arc = 0
    for n in lengths:
        for s in range(n + 2):
            for d in range(n + 2):
                ends[0, pair], ends[1, pair] = first + s, first + d
                if s != d and (min(s, d) == 0 or max(s, d) == n + 1):
                    likely[pair] = True
                elif s != d:
                    for h in range(1, s) if s < d else range(s + 1, n + 1):
                        if kept[arc + (s - 1) * (n + 1) + h] and kept[arc + (d - 1) * (n + 1) + h]:
                            likely[pair] = True
                            break
                pair += 1
        first, arc = first + n + 2, arc + n * (n + 1)
