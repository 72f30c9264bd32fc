"""A constituency tree as labelled spans, with no grammar (Stern, Andreas and Klein 2017)."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from nltk import Tree

from structsvm.arrays import Array, Floats, Ints
from structsvm.core.batches import Batch, CellTable, Tables, TrainingBatch
from structsvm.core.dynamic_program import DynamicProgram
from structsvm.core.restrictions import Restrictions
from structsvm.inference.cky import span_row
from structsvm.inference.recurrence import Chart, choose
from structsvm.io.phrases import ROOT_LABELS, brackets_of, chains_of
from structsvm.parsing.brackets import crossing, is_partial, judged, warned_of_losses
from structsvm.parsing.cnf import Bracket, checked_bracket
from structsvm.parsing.evaluation import weighted_f1
from structsvm.parsing.sentences import as_sentence, cleaned, each_tree
from structsvm.parsing.transforms import open_nodes
from structsvm.pickling import public
from structsvm.weights.cells import unpack
from structsvm.weights.space import Block


@public("structsvm.structures")
class SpanTree(DynamicProgram):
    """Any tree over a sentence, scored by its labelled spans. It has no features: a network supplies the scores.

    `x` and `y` are as for `Parse`. The rows are the spans, in the order of `spans`, and the columns are `labels_`: the
    chains of labels that training saw over one span. Column 0 is the empty chain, for the words and the prefixes of
    phrases that have no node. The loss counts the spans that are missing, wrongly labelled or added.
    """

    @staticmethod
    def spans(n_words: int) -> Ints:
        """Return the (rows, 2) start and end of each span."""
        ends = np.repeat(np.arange(n_words + 1), np.arange(n_words + 1))
        return np.column_stack([span_row(0, ends) - np.arange(len(ends)), ends])

    def initialize(self, X: Sequence[Any], Y: Sequence[Any]) -> None:
        trees = list(filter(None, each_tree(lambda y: None if is_partial(y) else cleaned(y), Y)))
        self.labels_ = sorted({(), *(chain for tree in trees for chain in chains_of(tree).values())})
        if len(self.labels_) == 1:
            raise ValueError("no whole tree has a phrase: there are no labels to learn from")
        outer = Counter(tree.label() if tree.label() in ROOT_LABELS else None for tree in trees)
        #: The label of the outer bracket that every output gets, if training had one.
        self.root_: str | None = outer.most_common(1)[0][0]

    def attainable(self, X: Sequence[Any], Y: Sequence[Any]) -> list[Any]:
        """Leave out, with a warning, the known brackets whose labels no tree can have."""

        def kept(pair: tuple[Any, Any]) -> Any:
            (x, y), some = pair, list[Bracket]()
            if not is_partial(y):
                return y
            if crossing(spans := [checked_bracket(each, self.size(x))[1:] for each in y], spans).any():
                raise ValueError("some of its brackets cross")
            for bracket in y:
                ruled_out = self._ruled_out(self.size(x), [*some, bracket], ())
                some += [] if ruled_out[span_row(*bracket[-2:])].all() else [bracket]
            return some

        return warned_of_losses(Y, each_tree(kept, zip(X, Y)))

    def blocks(self) -> Sequence[Block]:
        return [Block("spans", 1, len(self.labels_))]

    def size(self, x: Any) -> int:
        return len(as_sentence(x).words)

    def part_features(self, x: Any) -> Sequence[Any]:
        return [np.ones((span_row(0, self.size(x)) + 1, 1))]

    def cells(self, x: Any, y: Any) -> Iterable[Sequence[float]]:
        if is_partial(y):
            return []
        if (tree := cleaned(y)).leaves() != list(words := as_sentence(x).words):
            raise ValueError("the tree's words are not those of its sentence; leave traces out of that")
        columns, chains = {chain: column for column, chain in enumerate(self.labels_)}, chains_of(tree)
        if strays := set(chains.values()) - columns.keys():
            raise ValueError(f"training never saw the labels {' '.join(min(strays))} over one span")
        spans = dict.fromkeys([*((t, t + 1) for t in range(len(words))), (0, len(words))], 0)
        spans |= {span: columns[chain] for span, chain in chains.items()}
        open_spans: list[tuple[int, int]] = []
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            while open_spans and open_spans[-1][1] <= start:
                open_spans.pop()
            if open_spans:  # a child ends a prefix of its parent
                spans.setdefault((open_spans[-1][0], end), 0)
            open_spans.append((start, end))
        return [(0, span_row(*span), column) for span, column in spans.items()]

    def output(self, x: Any, cells: list[tuple[int, int, int]]) -> Tree:
        (words, tags, *_), top = as_sentence(x), list[Any]()
        pending, spans = [top], self.spans(len(words))[[row for _, row, _ in cells]].tolist()
        for (start, end), (_, _, column) in sorted(zip(spans, cells), key=lambda pair: (pair[0][0], -pair[0][1])):
            children = open_nodes(self.labels_[column], pending.pop())
            if end - start == 1:
                children.append(Tree(tags[start] if tags else "X", [words[start]]))
            else:
                pending += [children, children]
        tree = top[0] if self.root_ is None and len(top) == 1 else Tree(self.root_ or "", top)
        tree.fallback = False
        return tree

    def recurrence(self, size: Any, scores: list[Any]) -> Any:
        """The children of a phrase are joined from the left, so a tree has one derivation."""
        n, (table,) = size, scores
        child, prefix = Chart((n + 1, n + 1)), Chart((n + 1, n + 1))
        at = np.arange(n)
        child[at, at + 1] = prefix[at, at + 1] = choose(table[span_row(at, at + 1)], axis=1)
        for width in range(2, n + 1):
            at = np.arange(n - width + 1)
            rows, splits = table[span_row(at, at + width)], at[:, None] + np.arange(1, width)
            below = choose(prefix[at[:, None], splits] + child[splits, at[:, None] + width], axis=1)
            child[at, at + width] = below + choose(rows[:, 1:], axis=1)
            prefix[at, at + width] = choose([child[at, at + width], below + rows[:, 0]])
        return (child if self.root_ is None else prefix)[0, n]

    def cell_losses(self, x: Any, y: Any) -> Sequence[Any]:
        if is_partial(y):
            return [self._ruled_out(self.size(x), y, ()) * 1.0]
        kinds = np.zeros(span_row(0, self.size(x)) + 1, np.int64)
        for _, row, column in self.cells(x, y):
            kinds[int(row)] = column
        return [self._losses()[kinds]]

    def batch_losses(self, batch: TrainingBatch) -> Tables:
        (_, rows, columns), kinds = unpack(batch.truth.keys), np.zeros(batch.starts(0)[-1], np.int64)
        kinds[rows + batch.starts(0)[:-1].repeat(np.diff(batch.truth.starts))] = columns
        if batch.completions is None:
            return [CellTable(self._losses(), kinds)]
        return [
            CellTable(
                np.concatenate([self.cell_losses(*each)[0] for each in zip(batch.X, batch.Y)]), np.arange(len(kinds))
            )
        ]

    def batch_completions(self, batch: TrainingBatch) -> Tables | None:
        if not any(map(is_partial, batch.Y)):
            return None
        masks = [np.full(self.part_shapes(x)[0], -np.inf) for x in batch.X]
        for mask, x, y in zip(masks, batch.X, batch.Y):
            allowed = (
                ~self._ruled_out(self.size(x), y, ())
                if is_partial(y)
                else tuple(np.transpose(list(self.cells(x, y)))[1:])
            )
            mask[allowed] = 0.0
        return [CellTable(np.concatenate(masks), np.arange(batch.starts(0)[-1]))]

    def batch_of_one(
        self, x: Any, scores: list[Floats], *, required: Any = (), forbidden: Any = (), **others: Any
    ) -> tuple[Batch, list[Floats]]:
        """The restrictions are brackets, as for `Parse.k_best`."""
        Restrictions(**others).refuse(self, "known", "allowed")
        batch, scores = super().batch_of_one(x, scores)
        if required or forbidden:
            scores[0][self._ruled_out(self.size(x), required or (), forbidden or ())] = -np.inf
        return batch, scores

    def output_parts(self, x: Any, y: Any) -> list[Any]:
        return list(dict.fromkeys(brackets_of(y)))

    def judged_parts(self, x: Any, y: Any, y_hat: Any) -> dict[Any, bool]:
        return judged(y if is_partial(y) else cleaned(y), self.output_parts(x, y_hat))

    def part_probabilities(self, batch: Batch, scores: list[Floats], parts: list[Any]) -> Floats:
        (marginals,) = self.decode_marginals(batch, scores)
        return np.array([marginals[span_row(start, end)] @ self._with(label) for label, start, end in parts])

    def prediction_score(self, X: Sequence[Any], Y: Sequence[Any], predicted: Any, sample_weight: Floats) -> float:
        """Return the bracket F1."""
        return weighted_f1(Y, predicted, sample_weight)

    def learned_state(self) -> dict[str, Any]:
        return {"labels": list(map(list, self.labels_)), "root": self.root_}

    def restore_learned(self, state: dict[str, Any]) -> None:
        self.labels_, self.root_ = list(map(tuple, state["labels"])), state["root"]

    def _losses(self) -> Floats:
        """Return the losses of a span's columns, for each true one. A true label saves the 1 for its absence."""
        losses = -np.eye(len(self.labels_))
        losses[0] = np.arange(len(self.labels_)) > 0
        return losses

    def _with(self, label: str | None) -> Array:
        return np.array([bool(chain) if label is None else label in chain for chain in self.labels_])

    def _ruled_out(self, n_words: int, required: Iterable[Bracket], forbidden: Iterable[Bracket]) -> Array:
        """A binary tree has a span exactly when none of its spans crosses it."""
        wanted, unwanted = ([checked_bracket(each, n_words) for each in some] for some in (required, forbidden))
        ruled_out = crossing([each[1:] for each in wanted], self.spans(n_words))[:, None].repeat(len(self.labels_), 1)
        for has, brackets in ((True, wanted), (False, unwanted)):
            for label, start, end in brackets:
                is_outer = end - start == n_words and self.root_ is not None and label in (None, self.root_)
                ruled_out[span_row(start, end)] |= (self._with(label) | is_outer) != has
        return ruled_out
