"""Runs `Parse` over data sets."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from nltk import Tree

from structsvm.arrays import Floats, Ints
from structsvm.core.problem import Outputs, Problem
from structsvm.inference.cky import best_derivation
from structsvm.inference.forest import inside_outside
from structsvm.interface.built_in import BuiltInBackend, map_batches
from structsvm.metrics.brackets import BracketScores, evalb
from structsvm.parsing.cnf import with_lexical_rules
from structsvm.parsing.decoder import best_derivations, can_batch
from structsvm.parsing.induced import ROOT_LABELS
from structsvm.parsing.loss import Loss
from structsvm.parsing.scoring import AT_SPLIT
from structsvm.parsing.sentences import Sentence, as_sentences
from structsvm.weights.cells import CellVectors
from structsvm.weights.space import Space

_BATCH = 64


class FallbackWarning(UserWarning):
    """The grammar has no parse for some sentences."""


class ParseProblem(Problem):
    concurrent = slow_decoder = has_marginals = True
    batch_size = 32
    sweeps_per_pass = 2

    def __init__(self, parse: Any, sentences: Sequence[Sentence], derivations: Sequence[Ints]) -> None:
        self._scoring = parse._scoring
        self.space = Space(parse.blocks(), parse._featuriser.rows(sentences))
        self.truth = self._cells(derivations)
        self.certificate = "pruned" if any(map(parse._filter.prunes, sentences)) else "exact"
        self._candidates = [parse._filter.of(*pair) for pair in zip(sentences, derivations)]
        self._losses = [Loss(self._scoring, truth, parse.span_loss) for truth in derivations]
        self._own_loss = parse.span_loss is not None
        plain_loss, self._truths = not self._own_loss and self._scoring.columns.chain_of_class is None, derivations
        self._batched = [plain_loss and can_batch(self._scoring, each) for each in self._candidates]

    def search(self, examples: Ints, weights: Floats, rescaling: str) -> Outputs:
        batch = np.array([example for example in examples.tolist() if self._batched[example]], np.int64)
        given = [self._candidates[example] for example in batch], [self._truths[example] for example in batch]
        found = dict(zip(batch.tolist(), best_derivations(self._scoring, self.space, weights, batch, *given)))
        derivations = [
            self._search_one(i, weights) if (nodes := found.get(i)) is None else nodes for i in examples.tolist()
        ]
        losses = [self._losses[example].of_derivation(each) for example, each in zip(examples, derivations)]
        return Outputs(self._cells(derivations), np.array(losses))

    def _search_one(self, example: int, weights: Floats) -> Ints:
        chart, lexical = self._scoring.chart(self._candidates[example], self.space.cell_scores(weights, example))
        self._losses[example].add_to(chart, lexical)
        if (found := best_derivation(self._scoring.columns.rules, chart)) is None:
            raise ValueError(f"sentence {example}: the scores overflow; scale the features or lower C")
        return with_lexical_rules(found[0], lexical)

    def gibbs(self, example: int, scores: list[Floats], loss_scale: float) -> tuple[list[Floats], float]:
        chart, lexical = self._scoring.chart(self._candidates[example], scores)
        losses = chart._replace(scores=np.zeros_like(chart.scores), at_split=np.zeros_like(chart.at_split))
        self._losses[example].add_to(losses, lexical)
        chart.scores[:] += loss_scale * losses.scores
        chart.at_split[:] += loss_scale * losses.at_split
        if (found := inside_outside(self._scoring.columns.rules, chart)) is None:
            raise ValueError(f"sentence {example}: the scores overflow; scale the features or lower C")
        loss = found.items @ losses.scores + np.vdot(found.anchored[:, AT_SPLIT], losses.at_split.T)
        return self._scoring.expected_cells(chart, lexical, found), float(loss)

    def fingerprint(self) -> str | None:
        return None if self._own_loss else self.checksum(*(array for each in self._candidates for array in each))

    def _cells(self, derivations: Sequence[Ints]) -> CellVectors:
        return CellVectors.stack([(keys, np.ones(len(keys))) for keys in map(self._scoring.cells, derivations)])


class ParseBackend(BuiltInBackend):
    def bind(self, X: Sequence[Any], Y: Sequence[Any], learn: bool = False) -> Problem:
        parse, sentences = self.structure, as_sentences(X)
        derivations = parse._learn(sentences, Y) if learn else parse._derivations(parse._checked(sentences), Y)
        return ParseProblem(parse, sentences, derivations)

    def predict(
        self, X: Sequence[Any], coef: Floats, n_jobs: int, tag: Callable[[list[Sentence]], list[Sentence]] | None = None
    ) -> list[Tree]:
        """`tag` supplies the tags of a batch, on the thread that parses it."""
        parse = self.structure
        sentences = as_sentences(X) if tag else parse._checked(as_sentences(X))
        if unseen := parse._filter.unseen_tags(sentences):
            shown = ", ".join(map(repr, unseen[:10])) + (", ..." if len(unseen) > 10 else "")
            warnings.warn(f"training never saw the given tags {shown}: they are kept, but do not help", stacklevel=3)

        weights = np.require(coef, np.float64, ["C", "W"])

        def decode(first: int, last: int) -> list[Tree]:
            batch = tag(sentences[first:last]) if tag else sentences[first:last]
            space = Space(parse.blocks(), parse._featuriser.rows(batch, first))
            candidates = list(map(parse._filter.of, batch))
            short = [index for index, each in enumerate(candidates) if can_batch(parse._scoring, each)]
            found = dict(
                zip(
                    short,
                    best_derivations(parse._scoring, space, weights, np.array(short), [candidates[i] for i in short]),
                )
            )
            return [
                parse.decode(x, space.cell_scores(weights, i))
                if (nodes := found.get(i)) is None
                else parse._tree(nodes, x)
                for i, x in enumerate(batch)
            ]

        size = min(_BATCH, 1 + len(sentences) // (8 * n_jobs)) if n_jobs > 1 else _BATCH
        trees = [tree for batch in map_batches(decode, len(sentences), size, n_jobs) for tree in batch]
        if failed := [index for index, tree in enumerate(trees) if tree.fallback]:
            warnings.warn(
                f"{len(failed)} of {len(trees)} sentences have no parse under the grammar and got a flat tree, "
                f"with tree.fallback set; the first is sentence {failed[0]}",
                FallbackWarning,
                stacklevel=3,
            )
        return trees

    def score(self, X: Sequence[Any], Y: Sequence[Any], predicted: Any, sample_weight: Floats) -> float:
        rows = bracket_scores(Y, predicted, count_failures=True).sentences
        matched, total = sample_weight @ np.array([(2 * row.n_matched, row.n_gold + row.n_parsed) for row in rows])
        return float(matched / total) if total else 0.0

    def marginals(self, tables: list[Floats]) -> Any:
        return {block.name: table for block, table in zip(self.structure.blocks(), tables) if block.n_features}


def bracket_scores(gold: Sequence[Tree], parsed: Sequence[Tree | None], count_failures: bool) -> BracketScores:
    """EVALB counts an outer bracket unless it is TOP, and a parser gets that one for nothing."""

    def under_top(tree: Any) -> Any:
        return Tree("TOP", list(tree)) if isinstance(tree, Tree) and tree.label() in ROOT_LABELS else tree

    return evalb(map(under_top, gold), map(under_top, parsed), count_failures=count_failures)
