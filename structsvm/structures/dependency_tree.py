"""Dependency trees: a head for each word of a sentence."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any, Self

import numpy as np

from structsvm.arrays import Array, Floats, Input, Ints, Output, offsets, owners
from structsvm.compiled import compiled
from structsvm.core.batches import Batch, CellTable, Encoded, Tables, TrainingBatch, Traits, Truth
from structsvm.core.distribution import Distribution
from structsvm.core.encoding import places_of
from structsvm.core.parts import PartStructure
from structsvm.core.restrictions import Restrictions, numbers_below
from structsvm.docstrings import documented
from structsvm.errors import ExampleError, warn
from structsvm.features.arcs import TEMPLATES, ArcFeatures, tags_of
from structsvm.features.tokens import as_tuples
from structsvm.inference import arborescence
from structsvm.inference.eisner import best_projective
from structsvm.inference.eisner_marginals import ProjectiveChart
from structsvm.pickling import public
from structsvm.structures.heads import MAX_WORDS, check_lengths, checked_heads, first_arcs, nearest_projective, split
from structsvm.structures.labels import share_right
from structsvm.structures.partial import ranked
from structsvm.terms import STRUCTURE
from structsvm.weights.axes import Tally
from structsvm.weights.blocks import Block, Rows
from structsvm.weights.cells import CellVectors, cell_key, unpack
from structsvm.weights.scorers import Scorer

ARCS, SIBLINGS = range(2)


@public("structsvm.structures")
@documented(methods=STRUCTURE)
class DependencyTree(PartStructure):
    """A tree with one root over the words of a sentence. The loss counts wrong heads.

    `x` is a list of words, or of tuples such as `(word, tag)`. `y` has each word's head: a word's number from 1, or
    0 for the root, or None if unknown. Of n words, word d with head h is row `(d - 1) * (n + 1) + h` of block 0.

    Parameters
    ----------
    projective : bool
        Forbid crossing arcs. Training then uses the nearest projective trees, and warns if any had to change.
    siblings : bool
        Also score each two adjacent dependents of a head. This needs `projective`.
    templates : list of str, optional
        Features of an arc, such as `"word[h] tag[d+1] distance"`, in place of the built-in ones.
    extra_templates : list of str, optional
        More of those, beside the built-in ones.
    columns : list of str, optional
        The names by which templates read a token's columns. By default `word`, `tag`, `column3` and so on.
    n_candidates : int or None
        How many of each word's likeliest heads get features. The other arcs share one weight. None is all.
    """

    longest_input = MAX_WORDS
    #: None until it is learnt. Without siblings, a structure that a network scores needs none.
    features_: Any = None
    #: How many training trees had to be made projective.
    n_changed_ = 0

    def __init__(
        self,
        projective: bool = True,
        siblings: bool = False,
        *,
        templates: str | Sequence[str] | None = None,
        extra_templates: str | Sequence[str] | None = None,
        columns: Sequence[str] | None = None,
        n_candidates: int | None = 10,
    ) -> None:
        self.projective = projective
        self.siblings = siblings
        self.templates = templates
        self.extra_templates = extra_templates
        self.columns = columns
        self.n_candidates = n_candidates

    def count_axes(self, X: Sequence[Input], Y: Sequence[Output]) -> Iterator[dict[str, Tally]]:
        """Features are hashed, so more trees add none. The table's size and the candidates stay as they are."""
        if self.siblings and not self.projective:
            raise ValueError("siblings=True needs projective=True: with crossing arcs, exact decoding is NP-hard")
        if self.n_candidates is not None and not (isinstance(self.n_candidates, int) and self.n_candidates > 0):
            raise ValueError(f"n_candidates must be a positive integer or None, got {self.n_candidates!r}")
        columns = list(self.columns or _default_columns(X))
        sentences = _sentences(X, len(columns), 0)
        starts = offsets(list(map(len, sentences)))
        heads = checked_heads(Y, np.diff(starts))
        changed = (self._nearest(heads, starts) != heads) & (heads >= 0)
        changes = np.array([len(sentences), len(np.unique(owners(starts)[changed])), changed.sum()])
        tags = Counter(tags_of(sentences, columns))
        yield {"features_": Tally(tags, partial(self._blank_features, columns)), "n_changed_": Tally(changes, _warned)}
        yield {"features_": Tally(self.features_.count_arcs(sentences, heads), self._with_odds)}

    def blocks(self) -> Sequence[Block]:
        arcs = Block("arcs", self.features_ or 1, 1)
        return [arcs, Block("siblings", *self.features_.sibling_shape)] if self.siblings else [arcs]

    def cells(self, x: Input, y: Output) -> Iterable[Sequence[float]]:
        heads, starts = checked_heads([y], np.array([len(x)])), np.array([0, len(x)])
        return places_of(self._cells(self._nearest(heads, starts), starts, self._sibling_columns([x])).keys)

    def batch_features(self, X: Sequence[Input], first: int) -> Encoded:
        if self.features_ is None:  # only the length of each sentence counts
            check_lengths(X, first)
            lengths = np.array(list(map(len, X)), np.int64)
            return Encoded([Rows(None, offsets(lengths * (lengths + 1)))])
        pairs, columns = self.features_.pairs(_sentences(X, len(self.features_.columns), first))
        notes = {"columns": np.split(columns, pairs.lengths.cumsum())}
        return Encoded(self.features_.rows(pairs, self.siblings), notes)

    def batch_truth(self, batch: Batch, Y: Sequence[Output]) -> Truth:
        """A node is a word, and its label is its head."""
        starts = word_starts(batch)
        given, arcs = checked_heads(Y, np.diff(starts), batch.first), first_arcs(starts)
        heads, known = self._nearest(given, starts), given >= 0
        wrong = known.astype(np.int64).repeat(np.diff(arcs))
        wrong[(arcs[:-1] + heads)[known]] = 0
        return Truth(
            self._cells(heads, starts, self.sibling_columns(batch)),
            losses=[CellTable(np.array([[0.0], [1.0]]), wrong)],
            ruled_out=None if known.all() else [CellTable(np.array([[0.0], [-np.inf]]), wrong)],
            node_labels=lambda: [list(y) for y in Y],
        )

    def batch_masks(self, batch: Batch, restrictions: Restrictions) -> list[Tables]:
        """A node is a word's position from 0, and its labels are heads."""
        restrictions.refuse(self, "forbidden")
        if not restrictions.on_nodes:
            return []
        masks = [
            restrictions.node_mask([example], [range(n)], n + 1, partial(numbers_below, n + 1, "head"))
            for example, n in zip(batch.numbers.tolist(), np.diff(word_starts(batch)).tolist())
        ]
        is_forbidden = np.isinf(np.concatenate([[], *masks], None))
        return [[CellTable(np.array([[0.0], [-np.inf]]), is_forbidden.astype(np.int64))]]

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        signature = [np.array([self.projective]), *self._columns_by_example(batch)]
        return Traits(32, sweeps_per_pass=1, slow_decoder=True, has_marginals=True, least_loss=1.0, signature=signature)

    def decode_batch(self, batch: Batch, scores: list[Floats]) -> CellVectors:
        starts, columns = word_starts(batch), self.sibling_columns(batch)
        if self.projective:
            heads, best = best_projective(scores[ARCS], starts, scores[SIBLINGS] if self.siblings else None, columns)
        else:
            heads, best = arborescence.best_arborescences(scores[ARCS], starts)
        if not np.isfinite(best).all():
            kind, example = "projective tree" if self.projective else "tree", batch.numbers[np.isfinite(best).argmin()]
            raise ExampleError(example, None, f"no {kind} with one root has only heads that are allowed")
        return self._cells(heads, starts, columns)

    def predict_batch(self, batch: Batch, scorer: Scorer) -> list[list[int]]:
        return _heads_of(self.decode_batch(batch, batch.scores(scorer)).keys, word_starts(batch))

    def output_distribution(self, batch: Batch, scores: list[Floats]) -> "HeadDistribution":
        return (_ProjectiveTrees if self.projective else _Arborescences)(self, batch, scores)

    def prediction_score(
        self, X: Sequence[Input], Y: Sequence[Output], predicted: Sequence[Output], sample_weight: Floats
    ) -> float:
        """Return the share of right heads."""
        return share_right(Y, predicted, sample_weight)

    def sibling_columns(self, batch: Batch) -> Ints:
        """Return each word's column as the head of siblings."""
        if not self.siblings or not len(batch):
            return np.zeros(word_starts(batch)[-1], np.int64)
        columns = self._columns_by_example(batch)
        return np.concatenate([columns[example] for example in batch.examples])

    def _columns_by_example(self, batch: Batch) -> list[Ints]:
        return batch.note("columns", lambda: [self._sibling_columns([x]) for x in batch.X])

    def _blank_features(self, columns: list[str], counts: list[Counter[str]], known: ArcFeatures | None) -> ArcFeatures:
        tags = sum(counts[1:], counts[0])
        if known is None:
            templates = [*_listed(self.templates or TEMPLATES), *_listed(self.extra_templates or ())]
            return ArcFeatures.blank(columns, templates, tags, self.n_candidates)
        if ArcFeatures.bits_for(tags.total(), known.templates) > known.n_bits + 2:
            cause = (
                "the first fit had far fewer words than these, and it settled the room for features and the candidates"
            )
            warn(f"{cause}: a new fit on these trees is likely to be more accurate")
        return known

    def _with_odds(self, counts: list[Ints], known: ArcFeatures | None) -> ArcFeatures:
        return self.features_.with_odds(np.sum(counts, axis=0)) if known is None else known

    def _nearest(self, heads: Ints, starts: Ints) -> Ints:
        return nearest_projective(heads, starts) if self.projective else np.maximum(heads, 0)

    def _sibling_columns(self, X: Sequence[Input]) -> Ints:
        if not self.siblings:
            return np.zeros(sum(map(len, X)), np.int64)
        return self.features_.pairs(_sentences(X, len(self.features_.columns), 0))[1]

    def _cells(self, heads: Ints, starts: Ints, columns: Ints) -> CellVectors:
        """A tree has n arcs. Its paths of siblings have a step into each dependent, and two more for each head."""
        lengths = np.diff(starts)
        sizes = offsets(lengths + self.siblings * np.maximum(3 * lengths - 1, 0))
        _write_cells(heads, starts, columns, bool(self.siblings), keys := np.empty(sizes[-1], np.int64))
        return CellVectors(sizes, keys, np.ones(len(keys)))


class HeadDistribution(Distribution[DependencyTree]):
    """The trees over one sentence. A part is a word's position with its head."""

    def head_probabilities(self) -> Floats:
        """Return the (words, words + 1) probability of each head of each word."""
        return self._by_word(self.marginals())

    def parts(self, y: Output) -> list[tuple[int, int]]:
        return list(enumerate(y))

    def part_probabilities(self, parts: list[tuple[int, int]]) -> Floats:
        return self.head_probabilities()[tuple(np.transpose(parts))]

    def verdicts(self, y: Output, y_hat: Output) -> dict[tuple[int, int], bool]:
        true = checked_heads([y], np.array([len(self.x)])).tolist()
        return {(word, head): head == true[word] for word, head in enumerate(y_hat) if true[word] >= 0}

    def _by_word(self, tables: list[Floats]) -> Floats:
        n_words = word_starts(self.batch)[-1]
        return tables[ARCS].reshape(n_words, n_words + 1)

    def _check_feasible(self) -> None:
        self.structure.decode_batch(self.batch, self.scores)


class _ProjectiveTrees(HeadDistribution):
    """By inside-outside over Eisner's recurrence."""

    @cached_property
    def _sums(self) -> ProjectiveChart:
        return ProjectiveChart(self.scores, self.structure.sibling_columns(self.batch), is_max=False)

    def k_best(self, k: int) -> list[tuple[Output, float]]:
        allowed = self._by_word(self.scores) > -np.inf
        if len(allowed) and np.isneginf(self._by_word(self.max_marginals())).all():
            return []

        def best(allowed: Array) -> Ints:
            cells = self.structure.decode_batch(self.batch, self._only(allowed).scores)
            return np.array(_heads_of(cells.keys, word_starts(self.batch))[0], np.int64)

        ranking = ranked(allowed, best, lambda allowed: self._by_word(self._only(allowed).max_marginals()))
        return [(heads.tolist(), score) for heads, score in islice(ranking, k)]

    def marginals(self) -> list[Floats]:
        if self._sums.total == -np.inf:
            self._check_feasible()
        return self._sums.marginals()

    def max_marginals(self) -> list[Floats]:
        return ProjectiveChart(self.scores, self.structure.sibling_columns(self.batch), is_max=True).marginals()

    def log_partition(self) -> float:
        return self._sums.total

    def sample(self, n: int, rng: np.random.Generator) -> list[Output]:
        self._check_feasible()
        return self._sums.sample(n, rng)

    def _only(self, allowed: Array) -> Self:
        """Keep the trees within a (words, heads) table of what is allowed."""
        return self.with_scores([np.where(allowed.reshape(-1, 1), self.scores[ARCS], -np.inf), *self.scores[1:]])


class _Arborescences(HeadDistribution):
    """By the matrix-tree theorem."""

    def k_best(self, k: int) -> list[tuple[Output, float]]:
        return [(heads.tolist(), score) for heads, score in arborescence.k_best(self._by_word(self.scores), k)]

    def marginals(self) -> list[Floats]:
        self._check_feasible()
        return [arborescence.marginals(self._by_word(self.scores)).reshape(-1, 1)]

    def max_marginals(self) -> list[Floats]:
        return [arborescence.max_marginals(self._by_word(self.scores)).reshape(-1, 1)]

    def log_partition(self) -> float:
        return arborescence.log_partition(self._by_word(self.scores))

    def sample(self, n: int, rng: np.random.Generator) -> list[Output]:
        self._check_feasible()
        return arborescence.sample(self._by_word(self.scores), n, rng).tolist()


def _default_columns(X: Sequence[Input]) -> list[str]:
    tokens = chain.from_iterable(as_tuples(x, 0, example) for example, x in enumerate(X))
    width = len(next(tokens, "w"))
    return ["word", "tag", *(f"column{column + 1}" for column in range(2, width))][:width]


def _listed(templates: str | Sequence[str]) -> Sequence[str]:
    return [templates] if isinstance(templates, str) else templates


def _warned(counts: list[Ints], known: int | None) -> int:
    """Warn of the trees that had to be made projective, and return their number."""
    n_trees, n_changed, n_heads = np.sum(counts, axis=0).tolist()
    if n_changed:
        cause = f"{n_changed:,} of {n_trees:,} trees have crossing arcs"
        warn(f"{cause}, so the nearest projective ones are used, in which {n_heads:,} heads differ")
    return n_changed


def _sentences(X: Sequence[Input], n_columns: int, first: int) -> list[list[tuple[str, ...]]]:
    sentences = [as_tuples(x, n_columns, example) for example, x in enumerate(X, first)]
    check_lengths(sentences, first)
    return sentences


def word_starts(batch: Batch) -> Ints:
    return offsets(np.sqrt(np.diff(batch.starts(ARCS))).astype(np.int64))


def _heads_of(keys: Ints, starts: Ints) -> list[list[int]]:
    """The arcs must be in the order of their dependents."""
    blocks, rows, _ = unpack(keys)
    return split(rows[blocks == ARCS] % (np.diff(starts)[owners(starts)] + 1), starts)


@compiled
def _write_cells(heads: Ints, starts: Ints, columns: Ints, siblings: bool, keys: Ints) -> None:
    end = 0
    for j in range(len(starts) - 1):
        before, n = starts[j] - 1, starts[j + 1] - starts[j]
        for d in range(1, n + 1):
            keys[end] = cell_key(ARCS, (d - 1) * (n + 1) + heads[before + d], 0)
            end += 1
        for h in range(1, n + 1 if siblings else 0):
            for way in (1, -1):
                latest, last = (0, n + 1) if way == 1 else (n + 1, 0)
                for d in range(h + way, last + way, way):
                    if d == last or heads[before + d] == h:
                        keys[end] = cell_key(SIBLINGS, latest * (n + 2) + d, columns[before + h])
                        end, latest = end + 1, d
