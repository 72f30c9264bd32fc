"""Dependency trees: a head for each word of a sentence."""

import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Ints, offsets, owners
from structsvm.compiled import compiled
from structsvm.core.batches import Batch, CellTable, Encoded, Tables, TrainingBatch, Traits
from structsvm.core.parts import PartStructure, is_bypassed
from structsvm.core.restrictions import Restrictions, numbers_below
from structsvm.errors import ExampleError
from structsvm.features.arcs import TEMPLATES, ArcFeatures
from structsvm.features.tokens import as_tuples
from structsvm.inference import arborescence, hypergraph
from structsvm.inference.eisner import best_projective, projective_graph
from structsvm.pickling import public
from structsvm.structures.heads import check_lengths, checked_heads, first_arcs, nearest_projective, split
from structsvm.structures.labels import share_right
from structsvm.weights.cells import CellVectors, cell_key, unpack
from structsvm.weights.space import Block, Rows

ARCS, SIBLINGS = range(2)


@public("structsvm.structures")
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
    templates, extra_templates : list of str, optional
        Features of an arc, such as `"word[h] tag[d+1] distance"`: in place of the built-in ones, and beside them.
    columns : list of str, optional
        The names by which templates read a token's columns. By default `word`, `tag`, `column3` and so on.
    n_candidates : int or None
        How many of each word's likeliest heads get features. The other arcs share one weight. None is all.
    """

    def __init__(
        self,
        projective: bool = True,
        siblings: bool = False,
        *,
        templates: Any = None,
        extra_templates: Any = None,
        columns: Any = None,
        n_candidates: int | None = 10,
    ) -> None:
        self.projective, self.siblings, self.n_candidates = projective, siblings, n_candidates
        self.templates, self.extra_templates, self.columns = templates, extra_templates, columns

    def initialize(self, X: Sequence[Any], Y: Sequence[Any]) -> None:
        if self.siblings and not self.projective:
            raise ValueError("siblings=True needs projective=True: with crossing arcs, exact decoding is NP-hard")
        if self.n_candidates is not None and not (isinstance(self.n_candidates, int) and self.n_candidates > 0):
            raise ValueError(f"n_candidates must be a positive integer or None, got {self.n_candidates!r}")
        width = len(next((tokens[0] for i, x in enumerate(X) if (tokens := as_tuples(x, 0, i))), "w"))
        columns = list(self.columns or ["word", "tag", *(f"column{c + 1}" for c in range(2, width))][:width])
        sentences, given = _sentences(X, len(columns), 0), (self.templates or TEMPLATES, self.extra_templates or ())
        templates = [each for some in given for each in ([some] if isinstance(some, str) else some)]
        heads = checked_heads(Y, np.array(list(map(len, sentences))))
        self.features_ = ArcFeatures.learn(sentences, heads, columns, templates, self.n_candidates)

    def learn_more(self, X: Sequence[Any], Y: Sequence[Any]) -> None:
        """Features are hashed, so there is nothing to add. The table's size and the candidates stay as they are."""
        given = checked_heads(Y, lengths := np.array(list(map(len, X)), np.int64))
        if ArcFeatures.bits_for(len(given), self.features_.templates) > self.features_.n_bits + 2:
            cause = (
                "the first fit had far fewer words than these, and it settled the room for features and the candidates"
            )
            warnings.warn(f"{cause}: a new fit on these trees is likely to be more accurate", stacklevel=2)
        self._count_changes(given, self._nearest(given, offsets(lengths)), offsets(lengths))

    def blocks(self) -> Sequence[Block]:
        arcs = Block("arcs", 1 << self.features_.n_bits if hasattr(self, "features_") else 1, 1)
        return [arcs, Block("siblings", *self.features_.sibling_shape)] if self.siblings else [arcs]

    def part_features(self, x: Any) -> Sequence[Any]:
        return [rows.matrix for rows in self.encode_batch([x]).rows]

    def cells(self, x: Any, y: Any) -> Iterable[Sequence[float]]:
        heads, starts = checked_heads([y], np.array([len(x)])), np.array([0, len(x)])
        return list(zip(*unpack(self._cells(self._nearest(heads, starts), starts, self._columns([x])).keys)))

    def cell_losses(self, x: Any, y: Any) -> Sequence[Any]:
        heads = self._nearest(given := checked_heads([y], np.array([len(x)])), np.array([0, len(x)]))
        wrong = (heads[:, None] != np.arange(len(x) + 1)) & (given >= 0)[:, None]
        return [wrong.reshape(-1, 1), *[None] * self.siblings]

    def encode_batch(self, X: Sequence[Any], Y: Any = None, *, learn: bool = False, first: int = 0) -> Encoded:
        if learn:
            self.initialize(X, Y)
        pairs, columns = self.features_.pairs(_sentences(X, len(self.features_.columns), first))
        rows, notes = self.features_.rows(pairs, self.siblings), {"columns": np.split(columns, pairs.lengths.cumsum())}
        return self._with_truth(Encoded(rows, None, notes), Y, pairs.lengths, columns, learn, first)

    def encode_shapes(self, X: Sequence[Any], Y: Any = None) -> Encoded:
        """Without siblings, only the length of each `x` counts."""
        if self.siblings or is_bypassed(self):
            return super().encode_shapes(X, Y)
        check_lengths(X, 0)
        lengths = np.array(list(map(len, X)), np.int64)
        encoded = Encoded([Rows(None, offsets(lengths * (lengths + 1)))], None, {})
        return self._with_truth(encoded, Y, lengths, np.zeros(lengths.sum(), np.int64), False, 0)

    def _with_truth(self, encoded: Encoded, Y: Any, lengths: Ints, columns: Ints, learn: bool, first: int) -> Encoded:
        if Y is None:
            return encoded
        given, starts = checked_heads(Y, lengths, first), offsets(lengths)
        cells = self._cells(heads := self._nearest(given, starts), starts, columns)
        if learn:
            self._count_changes(given, heads, starts)
        return Encoded(encoded.rows, cells, (encoded.notes or {}) | {"heads": np.where(given < 0, given, heads)})

    def _count_changes(self, given: Ints, nearest: Ints, starts: Ints) -> None:
        changed = (nearest != given) & (given >= 0)
        self.n_changed_ = len(np.unique(owners(starts)[changed]))
        if self.n_changed_:
            cause = f"{self.n_changed_:,} of {len(starts) - 1:,} trees have crossing arcs"
            remedy = f"the nearest projective ones are used, in which {changed.sum():,} heads differ"
            warnings.warn(f"{cause}, so {remedy}", stacklevel=2)

    def batch_losses(self, batch: TrainingBatch) -> Tables:
        arcs, heads = first_arcs(_word_starts(batch)), batch.notes["heads"]
        wrong = (heads >= 0).astype(np.int64).repeat(np.diff(arcs))
        wrong[(arcs[:-1] + heads)[heads >= 0]] = 0
        return [CellTable(np.array([[0.0], [1.0]]), wrong)]

    def batch_completions(self, batch: TrainingBatch) -> Tables | None:
        if (batch.notes["heads"] >= 0).all():
            return None
        return [
            table and table._replace(values=np.array([[0.0], [-np.inf]]))
            for table in DependencyTree.batch_losses(self, batch)
        ]

    def batch_restrictions(self, batch: Batch, restrictions: Restrictions) -> list[Tables]:
        """A node is a word's position from 0, and its labels are heads."""
        restrictions.refuse(self, "forbidden")
        masks = [
            restrictions.node_mask([i], [range(n)], n + 1, lambda heads, n=n: numbers_below(n + 1, "head", heads))  # type: ignore[misc]
            for i, n in zip(batch.numbers.tolist(), np.diff(_word_starts(batch)).tolist())
        ]
        return [
            [CellTable(np.array([[0.0], [-np.inf]]), np.isinf(np.concatenate([[], *masks], None)).astype(np.int64))]
        ]

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        signature = [np.array([self.projective]), *batch.notes["columns"]]
        return Traits(32, sweeps_per_pass=4, slow_decoder=True, has_marginals=True, least_loss=1.0, signature=signature)

    def decode_batch(self, batch: Batch, scores: list[Floats]) -> CellVectors:
        starts, columns = _word_starts(batch), self._columns_of(batch)
        if self.projective:
            heads, best = best_projective(scores[ARCS], starts, scores[SIBLINGS] if self.siblings else None, columns)
        else:
            heads, best = arborescence.best_arborescences(scores[ARCS], starts)
        for j in np.flatnonzero(~np.isfinite(best)).tolist():
            kind = "projective tree" if self.projective else "tree"
            raise ExampleError(batch.numbers[j], None, f"no {kind} with one root has only heads that are allowed")
        return self._cells(heads, starts, columns)

    def batch_outputs(self, batch: Batch, cells: CellVectors) -> list[list[int]]:
        (blocks, rows, _), starts = unpack(cells.keys), _word_starts(batch)
        return split(rows[blocks == ARCS] % (np.diff(starts)[owners(starts)] + 1), starts)

    def decode_k_best(self, batch: Batch, scores: list[Floats], k: int) -> list[tuple[Any, float]]:
        if not self.projective:
            return [(heads.tolist(), score) for heads, score in arborescence.k_best(_by_word(batch, scores), k)]
        found = ((np.sort(keys), score) for keys, score in hypergraph.k_best(self._graph(batch), scores, k))
        return [
            (self.batch_outputs(batch, CellVectors.stack([(keys, np.ones(len(keys)))]))[0], score)
            for keys, score in found
        ]

    def decode_marginals(self, batch: Batch, scores: list[Floats]) -> list[Floats]:
        self.decode_batch(batch, scores)  # this refuses a sentence with no tree
        if self.projective:
            return hypergraph.marginals(self._graph(batch), scores)[0]
        return [arborescence.marginals(_by_word(batch, scores)).reshape(-1, 1)]

    def decode_max_marginals(self, batch: Batch, scores: list[Floats]) -> list[Floats]:
        if self.projective:
            return hypergraph.max_marginals(self._graph(batch), scores)
        return [arborescence.max_marginals(_by_word(batch, scores)).reshape(-1, 1)]

    def decode_log_partition(self, batch: Batch, scores: list[Floats]) -> float:
        if self.projective:
            return hypergraph.marginals(self._graph(batch), scores)[1]
        return arborescence.log_partition(_by_word(batch, scores))

    def output_parts(self, x: Any, y: Any) -> list[Any]:
        return list(enumerate(y))

    def judged_parts(self, x: Any, y: Any, y_hat: Any) -> dict[Any, bool]:
        true = checked_heads([y], np.array([len(x)])).tolist()
        return {(word, head): head == true[word] for word, head in enumerate(y_hat) if true[word] >= 0}

    def part_probabilities(self, batch: Batch, scores: list[Floats], parts: list[Any]) -> Floats:
        return _by_word(batch, self.decode_marginals(batch, scores))[tuple(np.transpose(parts))]

    def n_nodes(self, n_rows: int) -> int:
        return math.isqrt(n_rows)

    def prediction_score(self, X: Sequence[Any], Y: Sequence[Any], predicted: Any, sample_weight: Floats) -> float:
        """Return the share of right heads."""
        return share_right(Y, predicted, sample_weight)

    def weights_meaning(self) -> Any:
        return self.features_.state()

    def learned_state(self) -> dict[str, Any] | None:
        if not hasattr(self, "features_"):
            return None
        return {"features": self.features_.state(), "n_changed": getattr(self, "n_changed_", 0)}

    def restore_learned(self, state: dict[str, Any]) -> None:
        self.features_, self.n_changed_ = ArcFeatures(**state["features"]), state["n_changed"]

    def _nearest(self, heads: Ints, starts: Ints) -> Ints:
        return nearest_projective(heads, starts) if self.projective else np.maximum(heads, 0)

    def _columns(self, X: Sequence[Any]) -> Ints:
        if not self.siblings:
            return np.zeros(sum(map(len, X)), np.int64)
        return self.features_.pairs(_sentences(X, len(self.features_.columns), 0))[1]

    def _columns_of(self, batch: Batch) -> Ints:
        if not self.siblings or not len(batch):
            return np.zeros(_word_starts(batch)[-1], np.int64)
        columns = batch.note("columns", lambda: [self._columns([x]) for x in batch.X])
        return np.concatenate([columns[example] for example in batch.examples])

    def _graph(self, batch: Batch) -> hypergraph.Hypergraph:
        columns = self._columns_of(batch)
        return projective_graph(len(columns), columns if self.siblings else None, batch.blocks[-1].n_columns)

    def _cells(self, heads: Ints, starts: Ints, columns: Ints) -> CellVectors:
        """A tree has n arcs. Its paths of siblings have a step into each dependent, and two more for each head."""
        lengths = np.diff(starts)
        sizes = offsets(lengths + self.siblings * np.maximum(3 * lengths - 1, 0))
        _write_cells(heads, starts, columns, bool(self.siblings), keys := np.empty(sizes[-1], np.int64))
        return CellVectors(sizes, keys, np.ones(len(keys)))


def _sentences(X: Sequence[Any], n_columns: int, first: int) -> list[list[tuple[str, ...]]]:
    sentences = [as_tuples(x, n_columns, example) for example, x in enumerate(X, first)]
    check_lengths(sentences, first)
    return sentences


def _word_starts(batch: Batch) -> Ints:
    return offsets(np.sqrt(np.diff(batch.starts(ARCS))).astype(np.int64))


def _by_word(batch: Batch, scores: list[Floats]) -> Floats:
    return scores[ARCS].reshape(n := _word_starts(batch)[-1], n + 1)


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
