"""The search over a sentence's parses: the half of `Parse` that fills charts.

Anchored rules are too many to fill a table with, so it overrides the search and not just the decoder.
"""

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import numpy as np
from nltk import Tree

from structsvm.arrays import Floats, Ints
from structsvm.core.batches import Batch, Outputs, Tables, TrainingBatch, Traits, map_batches
from structsvm.core.confidence import ratio
from structsvm.core.parts import PartStructure
from structsvm.core.restrictions import Restrictions
from structsvm.features.word_shapes import penn_spelling
from structsvm.inference.cky import Chart, best_derivation
from structsvm.inference.forest import ChartMarginals, inside_outside, log_partition
from structsvm.parsing.brackets import BracketLoss, bracket_marginals, brackets_of, is_partial, judged, only
from structsvm.parsing.candidates import CandidateFilter, Candidates
from structsvm.parsing.cnf import CNF, with_lexical_rules
from structsvm.parsing.decoder import best_derivations, can_batch
from structsvm.parsing.induced import InducedCNF
from structsvm.parsing.loss import Loss, SpanLoss
from structsvm.parsing.scoring import AT_SPLIT, Scoring
from structsvm.parsing.sentences import Sentence, as_sentence, as_sentences
from structsvm.weights.cells import CellVectors
from structsvm.weights.kernels import KernelWeights
from structsvm.weights.space import Space
from structsvm.weights.sparse_space import SparseWeights


class FallbackWarning(UserWarning):
    """The grammar has no parse for some sentences."""


class ChartSearch(PartStructure):
    """A batch's notes hold its `sentences`, and in training their true `derivations`, `candidates` and `losses`."""

    span_loss: SpanLoss | None
    prediction_batch_size = 64
    # A parse may use a tagger's second choice to fit a rule, but its first is right more often, so the tree shows that.
    # The first release's models show the parse's choice.
    _keeps_tags = False
    _cnf: CNF
    _filter: CandidateFilter
    _scoring: Scoring

    def decode(self, x: Any, scores: list[Floats]) -> Any:
        sentence = as_sentence(x)
        for chart, lexical in self._charts(sentence, scores):
            if found := best_derivation(self._scoring.columns.rules, chart):
                return self._tree(with_lexical_rules(found[0], lexical), sentence)
        return self._flat_tree(sentence)

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        signature = [array for each in batch.notes["candidates"] for array in each]
        if self.span_loss is not None:
            pairs = zip(batch.notes["losses"], batch.notes["candidates"])
            signature += [loss.of_items(*each.items(self._cnf.lexical_symbols)[:2]) for loss, each in pairs]
        certificate = "pruned" if any(map(self._filter.prunes, batch.notes["sentences"])) else "exact"
        return Traits(32, 1, slow_decoder=True, certificate=certificate, has_marginals=True, signature=signature)

    def search_batch(self, batch: TrainingBatch, weights: Floats, rescaling: str) -> Outputs:
        candidates, truths, losses = (batch.notes[name] for name in ("candidates", "derivations", "losses"))
        plain_loss = self.span_loss is None and self._scoring.columns.chain_of_class is None
        whole = [i for i in batch.examples.tolist() if plain_loss and isinstance(losses[i], Loss)]
        short = [i for i in whole if can_batch(self._scoring, candidates[i])]
        given = np.array(short, np.int64), [candidates[i] for i in short], [truths[i] for i in short]
        found, derivations = dict(zip(short, best_derivations(self._scoring, batch.space, weights, *given))), []
        for i in batch.examples.tolist():
            if (nodes := found.get(i)) is None:
                nodes = self._most_violated(candidates[i], losses[i], batch.space.cell_scores(weights, i))
            if nodes is None:
                raise ValueError(f"sentence {i}: the scores overflow; scale the features or lower C")
            derivations.append(nodes)
        of_each = [losses[i].of_derivation(nodes) for i, nodes in zip(batch.examples, derivations)]
        return Outputs(self._cells(derivations), np.array(of_each))

    def search_marginals(
        self, batch: TrainingBatch, scores: list[Floats], loss_scale: float
    ) -> tuple[list[Floats], float]:
        (example,) = batch.examples
        chart, lexical = self._scoring.chart(batch.notes["candidates"][example], scores)
        losses = chart._replace(scores=np.zeros_like(chart.scores), at_split=np.zeros_like(chart.at_split))
        batch.notes["losses"][example].add_to(losses, lexical)
        chart.scores[:] += loss_scale * losses.scores
        chart.at_split[:] += loss_scale * losses.at_split
        if (found := inside_outside(self._scoring.columns.rules, chart)) is None:
            raise ValueError(f"sentence {example}: the scores overflow; scale the features or lower C")
        loss = found.items @ losses.scores + np.vdot(found.anchored[:, AT_SPLIT], losses.at_split.T)
        return self._scoring.expected_cells(chart, lexical, found), float(loss)

    def batch_completions(self, batch: TrainingBatch) -> Tables | None:
        return [] if any(isinstance(loss, BracketLoss) for loss in batch.notes["losses"]) else None

    def complete_batch(self, batch: TrainingBatch, weights: Floats) -> CellVectors:
        derivations, rules = [batch.notes["derivations"][i] for i in batch.examples], self._scoring.columns.rules
        for j, i in enumerate(batch.examples.tolist()):
            if isinstance(loss := batch.notes["losses"][i], BracketLoss):
                chart, lexical = self._scoring.chart(batch.notes["candidates"][i], batch.space.cell_scores(weights, i))
                if found := best_derivation(rules, self._cnf.constrain(rules, chart, lexical, loss.brackets, ())):
                    derivations[j] = with_lexical_rules(found[0], lexical)
        return self._cells(derivations)

    def batch_of_one(
        self, x: Any, scores: list[Floats], *, required: Any = (), forbidden: Any = (), **others: Any
    ) -> tuple[Batch, list[Floats]]:
        """Here the restrictions are brackets, as for `k_best`."""
        batch, scores = super().batch_of_one(x, scores, **others)
        batch.notes["brackets"] = list(required or ()), list(forbidden or ())
        return batch, scores

    def decode_marginals(self, batch: Batch, scores: list[Floats]) -> list[Floats]:
        chart, lexical, _ = self._feasible_chart(batch, scores)
        return self._scoring.expected_cells(
            chart, lexical, cast(ChartMarginals, inside_outside(self._scoring.columns.rules, chart))
        )

    def output_parts(self, x: Any, y: Any) -> list[Any]:
        return list(dict.fromkeys(brackets_of(y)))

    def judged_parts(self, x: Any, y: Any, y_hat: Any) -> dict[Any, bool]:
        return {} if y_hat.fallback else judged(y if is_partial(y) else self._prepared(y), self.output_parts(x, y_hat))

    def part_probabilities(self, batch: Batch, scores: list[Floats], parts: list[Any]) -> Floats:
        rules = self._scoring.columns.rules
        each = (bracket_marginals(self._cnf, rules, *pair) for pair in self._allowed_charts(batch, scores))
        found: dict[Any, float] = next(filter(None, each), {})
        return np.array([found.get(part, 0.0) for part in parts])

    def output_probability(self, batch: Batch, scores: list[Floats], y: Any) -> float:
        """Tags that were given, or came from a tagger, are not in question."""
        if getattr(y, "fallback", False):
            return 0.0
        (chart, lexical, total), rules = self._feasible_chart(batch, scores), self._scoring.columns.rules
        own_tags = not isinstance(self._cnf, InducedCNF) or as_sentence(batch.X[0]).tags is None
        return ratio(log_partition(rules, only(self._cnf, rules, chart, lexical, y, own_tags)), total)

    def _allowed_charts(self, batch: Batch, scores: list[Floats]) -> Iterable[tuple[Chart, Ints]]:
        brackets = batch.notes.get("brackets", ((), ()))
        for chart, lexical in self._charts(as_sentence(batch.X[0]), scores):
            yield self._cnf.constrain(self._scoring.columns.rules, chart, lexical, *brackets), lexical

    def _feasible_chart(self, batch: Batch, scores: list[Floats]) -> tuple[Chart, Ints, float]:
        """Return the narrowest chart that has a parse, its lexical rules, and its log partition function."""
        for chart, lexical in self._allowed_charts(batch, scores):
            if (total := log_partition(self._scoring.columns.rules, chart)) > -np.inf:
                return chart, lexical, total
        raise ValueError("the sentence has no parse under the grammar")

    def _prepared(self, tree: Any) -> Tree:
        raise NotImplementedError

    def batch_restrictions(self, batch: Batch, restrictions: Restrictions) -> Any:
        raise ValueError(f"Parse cannot predict with {restrictions.given[0]}=...: k_best takes brackets")

    def predict_batch(self, batch: Batch, w: Any) -> list[Tree]:
        sentences = batch.notes["sentences"]
        if isinstance(w, KernelWeights):
            return list(map(self.decode, sentences, batch.each(batch.scores(w))))
        if isinstance(w, SparseWeights):
            space, weights = w.space_of(batch.rows)
        else:
            space, weights = Space(batch.blocks, batch.rows), np.require(w, np.float64, ["C", "W"])
        candidates = list(map(self._filter.of, sentences))
        short = [index for index, each in enumerate(candidates) if can_batch(self._scoring, each)]
        given = np.array(short), [candidates[index] for index in short]
        found = dict(zip(short, best_derivations(self._scoring, space, weights, *given)))
        return [
            self.decode(x, space.cell_scores(weights, i)) if (nodes := found.get(i)) is None else self._tree(nodes, x)
            for i, x in enumerate(sentences)
        ]

    def predict_all(
        self, X: Sequence[Any], w: Any, n_jobs: int, restrictions: Restrictions, tag: Callable[[Any], Any] = list
    ) -> list[Tree]:
        """Return a tree for each sentence. `tag` supplies the tags of a batch, on the thread that parses it."""
        if unseen := self._filter.unseen_tags(sentences := as_sentences(X)):
            shown = ", ".join(map(repr, unseen[:10])) + (", ..." if len(unseen) > 10 else "")
            warnings.warn(f"training never saw the given tags {shown}: they are kept, but do not help", stacklevel=3)

        def predict(first: int, last: int) -> list[Tree]:
            return self.predict_batch(self.batch_of(tag(sentences[first:last]), first, restrictions), w)

        size = min(self.prediction_batch_size, 1 + len(sentences) // (8 * n_jobs if n_jobs > 1 else 1))
        trees = [tree for batch in map_batches(predict, len(sentences), size, n_jobs) for tree in batch]
        if failed := [index for index, tree in enumerate(trees) if tree.fallback]:
            warnings.warn(
                f"{len(failed)} of {len(trees)} sentences have no parse under the grammar and got a flat tree, "
                f"with tree.fallback set; the first is sentence {failed[0]}",
                FallbackWarning,
                stacklevel=3,
            )
        return trees

    def _most_violated(self, candidates: Candidates, loss: Loss | BracketLoss, scores: list[Floats]) -> Ints | None:
        chart, lexical = self._scoring.chart(candidates, scores)
        loss.add_to(chart, lexical)
        found = best_derivation(self._scoring.columns.rules, chart)
        return None if found is None else with_lexical_rules(found[0], lexical)

    def _cells(self, derivations: Sequence[Ints]) -> CellVectors:
        return CellVectors.stack([(keys, np.ones(len(keys))) for keys in map(self._scoring.cells, derivations)])

    def _charts(self, sentence: Sentence, scores: list[Floats]) -> Iterable[tuple[Chart, Ints]]:
        """Yield ever wider charts: pruning must not cost a sentence its parse."""
        yield self._scoring.chart(self._filter.of(sentence), scores)
        if self._filter.seen is not None:
            yield self._scoring.chart(self._filter.of(sentence, pruned=False), scores)
        if sentence.tags is not None:
            yield self._scoring.chart(self._filter.of(Sentence(sentence.words), pruned=False), scores)

    def _tree(self, derivation: Ints, sentence: Sentence) -> Tree:
        if isinstance(self._cnf, InducedCNF) and (self._keeps_tags or sentence.choices is None):
            tree = self._cnf.tree(derivation, sentence.words, sentence.tags)
        else:
            tree = self._cnf.tree(derivation, sentence.words)
        tree.fallback = False
        return tree

    def _flat_tree(self, sentence: Sentence) -> Tree:
        tags = sentence.tags or [_likely_tag(self._cnf, word) or "X" for word in sentence.words]
        tree = Tree(self._cnf.start, [Tree(tag, [word]) for word, tag in zip(sentence.words, tags)])
        tree.fallback = True
        return tree


def _likely_tag(cnf: CNF, word: str) -> str | None:
    if isinstance(cnf, InducedCNF):
        return cnf.tags[cnf.tag_probabilities(word if word in cnf.lexicon else penn_spelling(word)).argmax()]
    rules, weights = cnf.leaves(word)
    labels = cnf.lexical_labels(rules[weights.argmax()]) if len(rules) else ()
    return labels[-1] if labels else None
