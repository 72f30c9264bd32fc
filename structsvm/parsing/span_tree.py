"""A constituency tree as labelled spans, with no grammar (Stern, Andreas and Klein 2017)."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from nltk import Tree

from structsvm.arrays import Array, Floats, Input, Ints, Output
from structsvm.core.batches import Batch, CellTable, Tables, Truth, by_rows
from structsvm.core.dynamic_program import Derivations, DynamicProgram
from structsvm.core.encoding import batch_cells
from structsvm.core.restrictions import Restrictions
from structsvm.core.truths import true_cells
from structsvm.docstrings import documented
from structsvm.inference.cky import span_row
from structsvm.inference.recurrence import Chart, choose
from structsvm.io.phrases import ROOT_LABELS, brackets_of, chains_of
from structsvm.metrics.brackets import weighted_f1
from structsvm.parsing.brackets import Phrase, bracket_restrictions, crossing, is_partial, judged, warned_of_losses
from structsvm.parsing.cnf import Bracket, checked_bracket
from structsvm.parsing.sentences import as_sentence, cleaned, each_tree
from structsvm.parsing.transforms import open_nodes
from structsvm.pickling import public
from structsvm.terms import STRUCTURE
from structsvm.weights.axes import Names, Tally
from structsvm.weights.blocks import Block


@public("structsvm.structures")
@documented(methods=STRUCTURE)
class SpanTree(DynamicProgram):
    """Any tree over a sentence, scored by its labelled spans. It has no features: a network supplies the scores.

    `x` and `y` are as for `Parse`. The rows are the spans, in the order of `spans`, and the columns are `labels_`: the
    chains of labels that training saw over one span. Column 0 is the empty chain, for the words and the prefixes of
    phrases that have no node. The loss counts the spans that are missing, wrongly labelled or added.
    """

    labels_: list[tuple[str, ...]]
    #: The label of the outer bracket that every output gets, if training had one.
    root_: str | None

    @staticmethod
    def spans(n_words: int) -> Ints:
        """Return the (rows, 2) start and end of each span."""
        ends = np.repeat(np.arange(n_words + 1), np.arange(n_words + 1))
        return np.column_stack([span_row(0, ends) - np.arange(len(ends)), ends])

    def count_axes(self, X: Sequence[Input], Y: Sequence[Output]) -> Iterator[dict[str, Tally]]:
        trees = list(filter(None, each_tree(lambda y: None if is_partial(y) else cleaned(y), Y)))
        chains = {chain for tree in trees for chain in chains_of(tree).values()}
        outer = Counter(tree.label() if tree.label() in ROOT_LABELS else None for tree in trees)
        yield {"labels_": Tally(chains, _all_chains), "root_": Tally(outer, _commonest)}

    def attainable(self, X: Sequence[Input], Y: Sequence[Output]) -> list[Any]:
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
        return [Block("spans", 1, Names.of(self.labels_))]

    def size(self, x: Input) -> int:
        return len(as_sentence(x).words)

    def part_features(self, x: Input) -> Sequence[Any]:
        return [np.ones((span_row(0, self.size(x)) + 1, 1))]

    def cells(self, x: Input, y: Output) -> Iterable[Sequence[float]]:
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

    def output(self, x: Input, cells: list[tuple[int, int, int]]) -> Tree:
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

    def batch_truth(self, batch: Batch, Y: Sequence[Output]) -> Truth:
        """A node is a span, and its label is the outermost that it has."""
        cells, starts = batch_cells(self, batch, Y), batch.starts(0).tolist()
        rows, columns = true_cells(batch, cells)
        kinds = np.zeros(starts[-1], np.int64)
        kinds[rows] = columns
        tops = [chain[0] if chain else None for chain in self.labels_]

        def node_labels() -> list[list[str | None]]:
            return [[tops[kind] for kind in kinds[first:last]] for first, last in pairwise(starts)]

        truth = Truth(cells, [CellTable(self._losses(), kinds)], node_labels=node_labels)
        if not any(map(is_partial, Y)):
            return truth
        losses, ruled_out = self._losses()[kinds], np.ones((len(kinds), len(self.labels_)), bool)
        ruled_out[rows, columns] = False
        for x, y, (first, last) in zip(batch.inputs(), Y, pairwise(starts)):
            if is_partial(y):
                losses[first:last] = ruled_out[first:last] = self._ruled_out(self.size(x), y, ())
        return truth._replace(losses=[by_rows(losses)], ruled_out=[by_rows(np.where(ruled_out, -np.inf, 0.0))])

    def batch_masks(self, batch: Batch, restrictions: Restrictions) -> list[Tables]:
        """`known` and `forbidden` are brackets, as for `Parse`."""
        restrictions.refuse(self, "allowed")
        if not restrictions.given or not len(batch):
            return []
        pairs = zip(batch.inputs(), batch.numbers.tolist())
        ruled_out = [
            self._ruled_out(self.size(x), *bracket_restrictions(restrictions, example)) for x, example in pairs
        ]
        return [[by_rows(np.where(np.concatenate(ruled_out), -np.inf, 0.0))]]

    def output_distribution(self, batch: Batch, scores: list[Floats]) -> "SpanTrees":
        return SpanTrees(self, batch, scores)

    def prediction_score(
        self, X: Sequence[Input], Y: Sequence[Output], predicted: Sequence[Output], sample_weight: Floats
    ) -> float:
        """Return the bracket F1."""
        return weighted_f1(Y, predicted, sample_weight)

    def _losses(self) -> Floats:
        """Return the losses of a span's columns, for each true one. A true label saves the 1 for its absence."""
        losses = -np.eye(len(self.labels_))
        losses[0] = np.arange(len(self.labels_)) > 0
        return losses

    def columns_with(self, label: str | None) -> Array:
        """Say of each chain whether it has a label, or with None any."""
        return np.array([bool(chain) if label is None else label in chain for chain in self.labels_])

    def _ruled_out(self, n_words: int, required: Iterable[Bracket], forbidden: Iterable[Bracket]) -> Array:
        """A binary tree has a span exactly when none of its spans crosses it."""
        wanted, unwanted = ([checked_bracket(each, n_words) for each in some] for some in (required, forbidden))
        ruled_out = crossing([each[1:] for each in wanted], self.spans(n_words))[:, None].repeat(len(self.labels_), 1)
        for has, brackets in ((True, wanted), (False, unwanted)):
            for label, start, end in brackets:
                is_outer = end - start == n_words and self.root_ is not None and label in (None, self.root_)
                ruled_out[span_row(start, end)] |= (self.columns_with(label) | is_outer) != has
        return ruled_out


class SpanTrees(Derivations[SpanTree]):
    """The trees over one sentence. A part is a bracket, `(label, start, end)`."""

    def parts(self, y: Tree) -> list[Phrase]:
        return list(dict.fromkeys(brackets_of(y)))

    def part_probabilities(self, parts: list[Phrase]) -> Floats:
        (marginals,) = self.marginals()
        return np.array(
            [marginals[span_row(start, end)] @ self.structure.columns_with(label) for label, start, end in parts]
        )

    def verdicts(self, y: Output, y_hat: Tree) -> dict[Phrase, bool]:
        return judged(y if is_partial(y) else cleaned(y), self.parts(y_hat))

    def bracket_probabilities(self) -> dict[Phrase, float]:
        (marginals,), found = self.marginals(), {}
        spans = self.structure.spans(self.structure.size(self.x)).tolist()
        for label in sorted({label for chain in self.structure.labels_ for label in chain}):
            for (start, end), probability in zip(spans, (marginals @ self.structure.columns_with(label)).tolist()):
                if probability:
                    found[label, start, end] = probability
        return found


def _all_chains(counts: list[set[tuple[str, ...]]], known: list[tuple[str, ...]] | None) -> list[tuple[str, ...]]:
    chains = sorted({(), *(known or ())}.union(*counts))
    if len(chains) == 1:
        raise ValueError("no whole tree has a phrase: there are no labels to learn from")
    return chains


def _commonest(counts: list[Counter[str | None]], known: str | None) -> str | None:
    outer = sum(counts[1:], counts[0])
    return known or max(outer, key=outer.__getitem__, default=None)
