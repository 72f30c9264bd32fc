"""From sentences to the rows of features in each of a parse's blocks."""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from structsvm.arrays import Ints, offsets
from structsvm.features.named import index_rows
from structsvm.features.templates import FeatureTable, Tokens, code
from structsvm.features.vocabulary import Vocabulary
from structsvm.features.word_shapes import penn_spelling, shape
from structsvm.inference.cky import END, START, span_row
from structsvm.parsing.presets import Preset
from structsvm.parsing.sentences import Sentence
from structsvm.weights.axes import Axis, Names
from structsvm.weights.blocks import Rows

POSTS, ANCHORS, SPANS, LEAVES, OWN_SPANS, OWN_ANCHORS, CONSTANTS = range(7)

# For each block of templates: how often a feature must occur, and how many are kept at most.
_LIMITS = {POSTS: (2, 80_000), ANCHORS: (20, 1200), SPANS: (2, 100_000), LEAVES: (1, 100_000)}
_MARGIN_BINS = (0.1, 0.25, 0.5, 0.75, 1.0, 1.5)
_OF_WORDS = ("word", "shape", "kind", "last1", "last2", "last3", "last4", "first1", "first3")
_CHUNK = 64  # sentences whose keys are held at once


class Featuriser:
    def __init__(self, tables: list[FeatureTable], own_names: list[Vocabulary], own: list[Callable | None]) -> None:
        self.tables, self.own_names, self.own = tables, own_names, own

    @classmethod
    def summarise(
        cls, preset: Preset, own: list[Callable | None], sentences: Sequence[Sentence], derivations: Sequence[Ints]
    ) -> Any:
        """Count the features of some training sentences. Of spans, only those of the true trees count."""
        tokens, lengths = _tokens(sentences)
        gold = np.concatenate([nodes[:, [START, END]] + first for nodes, first in zip(derivations, tokens.first)]).T
        counts = [
            np.unique(
                tokens.keys(templates, *(gold if block == SPANS else _spans(block, tokens, lengths))),
                return_counts=True,
            )
            for block, templates in enumerate(preset)
        ]
        featuriser = cls([], [Vocabulary(), Vocabulary()], own)
        places = {OWN_SPANS: [nodes[:, [START, END]].tolist() for nodes in derivations], OWN_ANCHORS: None}
        for block, spans in places.items():
            featuriser.own_rows(block, sentences, 0, learn=True, places=spans)
        return counts, [each.names for each in featuriser.own_names]

    @classmethod
    def merged(cls, preset: Preset, own: list[Callable | None], summaries: Sequence[Any]) -> "Featuriser":
        (counts, names), tables = zip(*summaries), []
        for block, (templates, counted) in enumerate(zip(preset, zip(*counts))):
            keys, times = map(np.concatenate, zip(*counted))
            tables.append(FeatureTable.learn(templates, keys, *_LIMITS[block], times))
        return cls(tables, [Vocabulary(list(dict.fromkeys(chain(*each)))) for each in zip(*names)], own)

    def grown(self, other: "Featuriser") -> "Featuriser":
        """Return a featuriser that also has the features of another with the same templates."""
        names = [dict.fromkeys(a.names + b.names) for a, b in zip(self.own_names, other.own_names)]
        tables = [mine.grown(theirs.keys) for mine, theirs in zip(self.tables, other.tables)]
        return Featuriser(tables, [Vocabulary(list(each)) for each in names], self.own)

    @property
    def axes(self) -> list[Axis | int]:
        """The features of each block."""
        return [*self.tables, *(Names.of(each.names) for each in self.own_names), 1]

    @property
    def sizes(self) -> list[int]:
        """The number of features in each block."""
        return [*map(len, self.tables), *map(len, self.own_names), 1]

    def rows(self, sentences: Sequence[Sentence], first_sentence: int = 0) -> list[Rows]:
        lengths = np.array([len(sentence.words) for sentence in sentences], np.int64)
        pieces: list[list[Any]] = [[] for _ in range(CONSTANTS)]
        for first in range(0, len(sentences), _CHUNK):
            chunk = sentences[first : first + _CHUNK]
            tokens, sizes = _tokens(chunk)
            for block, table in enumerate(self.tables):
                pieces[block].append(table.rows(tokens, *_spans(block, tokens, sizes)))
            for block in (OWN_SPANS, OWN_ANCHORS):
                pieces[block].append(self.own_rows(block, chunk, first_sentence + first))
        counts = [_n_rows(block, lengths) * (size > 0) for block, size in enumerate(self.sizes)]
        # A block with no features gets no rows, and costs nothing.
        matrices = [
            sparse.vstack(each, format="csr") if size else sparse.csr_array((0, 0))
            for each, size in zip(pieces, self.sizes)
        ]
        return [Rows(matrix, offsets(count)) for matrix, count in zip([*matrices, None], counts)]

    def own_rows(
        self, block: int, sentences: Sequence[Sentence], first: int, learn: bool = False, places: Any = None
    ) -> Any:
        if (function := self.own[block - OWN_SPANS]) is None:
            return None
        named = []
        for index, sentence in enumerate(sentences):
            wanted = _own_places(block, len(sentence.words)) if places is None else places[index]
            named.append([function(sentence.words, sentence.tags, *place) for place in wanted])
        try:
            return index_rows(named, self.own_names[block - OWN_SPANS], learn, False, first).matrix
        except ValueError as error:
            raise ValueError(f"{'span' if block == OWN_SPANS else 'rule'}_features, {error}") from None

    def state(self) -> dict[str, Any]:
        tables = [{"templates": table.templates, "keys": table.keys} for table in self.tables]
        return {"tables": tables, "own": [each.names for each in self.own_names]}

    @classmethod
    def from_state(cls, state: dict[str, Any], own: list[Callable | None]) -> "Featuriser":
        if (len(state["tables"]), len(state["own"])) != (OWN_SPANS, len(own)):
            raise ValueError("the parser's features have the wrong number of blocks")
        names = [Vocabulary(each) for each in state["own"]]
        if any(len(each) and function is None for each, function in zip(names, own)):
            raise ValueError("the parser's own features have no function")
        tables, (tokens, _) = [FeatureTable(**table) for table in state["tables"]], _tokens([Sentence(["word"])])
        for table in tables:  # an unknown template must fail now, not at the first sentence
            tokens.keys(table.templates, tokens.first, tokens.first + 1)
        return cls(tables, names, own)


def _n_rows(block: int, lengths: Ints) -> Ints:
    if block in (SPANS, OWN_SPANS):
        return lengths * (lengths + 1) // 2
    return {LEAVES: lengths, CONSTANTS: np.ones_like(lengths)}.get(block, lengths + 1)


def _own_places(block: int, n_words: int) -> Iterator[tuple[int, ...]]:
    if block == OWN_ANCHORS:
        return ((position,) for position in range(n_words + 1))
    return ((start, end) for end in range(1, n_words + 1) for start in range(end - 1, -1, -1))


def _spans(block: int, tokens: Tokens, lengths: Ints) -> tuple[Ints, Ints]:
    """Return the start and end of each of a block's rows, among the tokens."""
    counts = _n_rows(block, lengths)
    row = np.arange(counts.sum()) - np.repeat(offsets(counts)[:-1], counts)
    first = np.repeat(tokens.first, counts)
    if block != SPANS:
        return first + row, first + row + (block == LEAVES)
    end = np.repeat(np.arange(lengths.max() + 1), np.arange(lengths.max() + 1))[row]
    return first + span_row(0, end) - row, first + end


def _tokens(sentences: Sequence[Sentence]) -> tuple[Tokens, Ints]:
    lengths = np.array([len(sentence.words) for sentence in sentences], np.int64)
    spellings = b"".join([_spelling(word) for sentence in sentences for word in sentence.words])
    attributes: dict[str, Any] = dict(zip(_OF_WORDS, np.frombuffer(spellings, np.uint64).reshape(-1, len(_OF_WORDS)).T))
    attributes["tag"] = [tag for sentence in sentences for tag in sentence.tags or [""] * len(sentence.words)]
    attributes["rival"] = [_rival(each) for s in sentences for each in s.choices or [()] * len(s.words)]
    return Tokens(lengths, attributes), lengths


@lru_cache(maxsize=1 << 16)
def _spelling(word: str) -> bytes:
    """Return the codes of a word's attributes, in the order of `_OF_WORDS`."""
    lower, outline = penn_spelling(word).lower(), shape(penn_spelling(word))
    values = lower, outline, outline[:1], lower[-1:], lower[-2:], lower[-3:], lower[-4:], lower[:1], lower[:3]
    return array("Q", map(code, values)).tobytes()


def _rival(choices: Sequence[tuple[str, float]]) -> str:
    """Name the tagger's second choice, and about how far it trails."""
    return "" if len(choices) < 2 else f"{choices[1][0]} {bisect_left(_MARGIN_BINS, choices[1][1])}"
