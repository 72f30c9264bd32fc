"""The search over a sentence's parses: filling its charts, and reading trees and probabilities from them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, cast

import numpy as np
from nltk import Tree

from structsvm.arrays import Floats, Ints, Output
from structsvm.core.distribution import Distribution, Enumerable, ratio
from structsvm.errors import warn
from structsvm.features.word_shapes import penn_spelling
from structsvm.inference.cky import Rules, ScoredSpans, best_derivation
from structsvm.inference.forest import ChartMarginals, inside_outside, k_best, log_partition, sample
from structsvm.io.phrases import brackets_of
from structsvm.parsing.brackets import (
    BracketLoss,
    Phrase,
    bracket_marginals,
    bracket_max_marginals,
    is_partial,
    judged,
    only,
)
from structsvm.parsing.candidates import CandidateFilter, Candidates
from structsvm.parsing.cnf import CNF, Bracket, with_lexical_rules
from structsvm.parsing.decoder import best_derivations, can_batch
from structsvm.parsing.induced import InducedCNF
from structsvm.parsing.loss import Loss
from structsvm.parsing.scoring import AT_SPLIT, Scoring
from structsvm.parsing.sentences import Sentence, as_sentence
from structsvm.weights.cells import CellVectors
from structsvm.weights.space import Space

#: The brackets that a tree must have, and those that it must not.
Brackets = tuple[Sequence[Bracket], Sequence[Bracket]]
NO_BRACKETS: Brackets = (), ()


class FallbackWarning(UserWarning):
    """The grammar has no parse for some sentences."""


@dataclass(frozen=True)
class ChartSearch:
    """A grammar, the spans that it may use, and the way from cells' scores to a chart.

    A parse may use a tagger's second choice to fit a rule, but its first is right more often. With `keeps_tags`, the
    tree shows that.
    """

    cnf: CNF
    filter: CandidateFilter
    scoring: Scoring
    keeps_tags: bool

    @property
    def rules(self) -> Rules:
        return self.scoring.columns.rules

    def charts(
        self, sentence: Sentence, scores: list[Floats], brackets: Brackets
    ) -> Iterator[tuple[ScoredSpans, Ints]]:
        """Yield ever wider charts, each with its items' lexical rules: pruning must not cost a sentence its parse."""
        yield self.chart(self.filter.of(sentence), scores, brackets)
        if self.filter.seen is not None:
            yield self.chart(self.filter.of(sentence, pruned=False), scores, brackets)
        if sentence.tags is not None:
            yield self.chart(self.filter.of(Sentence(sentence.words), pruned=False), scores, brackets)

    def chart(
        self, candidates: Candidates, scores: list[Floats], brackets: Brackets = NO_BRACKETS
    ) -> tuple[ScoredSpans, Ints]:
        chart, lexical = self.scoring.chart(candidates, scores)
        if any(brackets):
            chart = self.cnf.constrain(self.rules, chart, lexical, *brackets)
        return chart, lexical

    def best(self, chart: ScoredSpans, lexical: Ints) -> Ints | None:
        """Return a chart's best derivation, if it has any."""
        found = best_derivation(self.rules, chart)
        return None if found is None else with_lexical_rules(found[0], lexical)

    def most_violated(self, candidates: Candidates, loss: Loss | BracketLoss, scores: list[Floats]) -> Ints | None:
        chart, lexical = self.chart(candidates, scores)
        loss.add_to(chart, lexical)
        return self.best(chart, lexical)

    def best_of_short(
        self, space: Space, weights: Floats, candidates: Mapping[int, Candidates], truths: Sequence[Ints] | None = None
    ) -> dict[int, Ints]:
        """Decode, in one compiled call, those examples that are short enough for it. With `truths`, add the loss."""
        short = [example for example, each in candidates.items() if can_batch(self.scoring, each)]
        allowed = [candidates[example] for example in short]
        true = [] if truths is None else [truths[example] for example in short]
        found = best_derivations(self.scoring, space, weights, np.array(short, np.int64), allowed, true)
        return {example: nodes for example, nodes in zip(short, found) if nodes is not None}

    def parse(self, sentence: Sentence, scores: list[Floats], brackets: Brackets) -> Tree | None:
        for chart, lexical in self.charts(sentence, scores, brackets):
            if (derivation := self.best(chart, lexical)) is not None:
                return self.tree(derivation, sentence)
        return None

    def cells(self, derivations: Sequence[Ints]) -> CellVectors:
        return CellVectors.stack([(keys, np.ones(len(keys))) for keys in map(self.scoring.cells, derivations)])

    def tree(self, derivation: Ints, sentence: Sentence) -> Tree:
        if isinstance(self.cnf, InducedCNF) and (self.keeps_tags or sentence.choices is None):
            tree = self.cnf.tree(derivation, sentence.words, sentence.tags)
        else:
            tree = self.cnf.tree(derivation, sentence.words)
        tree.fallback = False
        return tree

    def flat_tree(self, sentence: Sentence) -> Tree:
        tags = sentence.tags or [_likely_tag(self.cnf, word) or "X" for word in sentence.words]
        tree = Tree(self.cnf.start, [Tree(tag, [word]) for word, tag in zip(sentence.words, tags)])
        tree.fallback = True
        return tree


def _likely_tag(cnf: CNF, word: str) -> str | None:
    if isinstance(cnf, InducedCNF):
        return cnf.tags[cnf.tag_probabilities(word if word in cnf.lexicon else penn_spelling(word)).argmax()]
    rules, weights = cnf.leaves(word)
    labels = cnf.lexical_labels(rules[weights.argmax()]) if len(rules) else ()
    return labels[-1] if labels else None


class Parser(Enumerable, Protocol):
    """What `Parses` uses of `Parse`."""

    @property
    def search(self) -> ChartSearch: ...
    def prepared(self, tree: Tree) -> Tree: ...


class Parses(Distribution[Parser]):
    """The parses of one sentence, by inside-outside. A part is a bracket, `(label, start, end)`."""

    @cached_property
    def _sentence(self) -> Sentence:
        return as_sentence(self.x)

    def k_best(self, k: int) -> list[tuple[Tree, float]]:
        """There are none if the brackets cannot be met."""
        for chart, lexical in self._charts():
            if ranked := self._ranked(chart, lexical, k):
                return ranked
        return []

    def marginals(self) -> list[Floats]:
        search, (chart, lexical, _) = self.structure.search, self._feasible_chart()
        return search.scoring.expected_cells(chart, lexical, cast(ChartMarginals, inside_outside(search.rules, chart)))

    def max_marginals(self) -> dict[Phrase, float]:
        """Return the score of the best parse that has each bracket. One that no parse has is left out."""
        return self._of_brackets(bracket_max_marginals)

    def bracket_probabilities(self) -> dict[Phrase, float]:
        return self._of_brackets(bracket_marginals)

    def log_partition(self) -> float:
        return self._feasible_chart()[2]

    def sample(self, n: int, rng: np.random.Generator) -> list[Tree]:
        search, (chart, lexical, _) = self.structure.search, self._feasible_chart()
        derivations = sample(search.rules, chart, n, rng)
        return [search.tree(with_lexical_rules(nodes, lexical), self._sentence) for nodes in derivations]

    def probability(self, y: Tree) -> float:
        """Tags that were given, or came from a tagger, are not in question."""
        if vars(y).get("fallback"):
            return 0.0
        search, (chart, lexical, total) = self.structure.search, self._feasible_chart()
        own_tags = not isinstance(search.cnf, InducedCNF) or self._sentence.tags is None
        return ratio(log_partition(search.rules, only(search.cnf, search.rules, chart, lexical, y, own_tags)), total)

    def parts(self, y: Tree) -> list[Phrase]:
        return list(dict.fromkeys(brackets_of(y)))

    def part_probabilities(self, parts: list[Phrase]) -> Floats:
        found = self.bracket_probabilities()
        return np.array([found.get(part, 0.0) for part in parts])

    def verdicts(self, y: Output, y_hat: Tree) -> dict[Phrase, bool]:
        if y_hat.fallback:
            return {}
        return judged(y if is_partial(y) else self.structure.prepared(y), self.parts(y_hat))

    def under_loss(self, loss_scale: float) -> tuple[list[Floats], float]:
        search, notes, (example,) = self.structure.search, self.batch.notes, self.batch.examples
        chart, lexical = search.chart(notes["candidates"][example], self.scores)
        losses = chart._replace(scores=np.zeros_like(chart.scores), at_split=np.zeros_like(chart.at_split))
        notes["losses"][example].add_to(losses, lexical)
        chart.scores[:] += loss_scale * losses.scores
        chart.at_split[:] += loss_scale * losses.at_split
        if (found := inside_outside(search.rules, chart)) is None:
            raise ValueError(f"sentence {example}: the scores overflow; scale the features or lower C")
        loss = found.items @ losses.scores + np.vdot(found.anchored[:, AT_SPLIT], losses.at_split.T)
        return search.scoring.expected_cells(chart, lexical, found), float(loss)

    def _charts(self) -> Iterator[tuple[ScoredSpans, Ints]]:
        (brackets,) = self.batch.notes["brackets"]
        return self.structure.search.charts(self._sentence, self.scores, brackets)

    def _feasible_chart(self) -> tuple[ScoredSpans, Ints, float]:
        """Return the narrowest chart that has a parse, its lexical rules, and its log partition function."""
        for chart, lexical in self._charts():
            if (total := log_partition(self.structure.search.rules, chart)) > -np.inf:
                return chart, lexical, total
        raise ValueError("the sentence has no parse under the grammar")

    def _of_brackets(
        self, find: Callable[[CNF, Rules, ScoredSpans, Ints], dict[Phrase, float] | None]
    ) -> dict[Phrase, float]:
        search = self.structure.search
        for chart, lexical in self._charts():
            if found := find(search.cnf, search.rules, chart, lexical):
                return found
        return {}

    def _ranked(self, chart: ScoredSpans, lexical: Ints, k: int) -> list[tuple[Tree, float]]:
        """Several derivations make one tree if they differ only in tags."""
        search, ranked = self.structure.search, dict[Tree, tuple[Tree, float]]()
        for n_derivations in (k, 4 * k, 32 * k, 256 * k):
            found = k_best(search.rules, chart, n_derivations)
            for nodes, score in found:
                if len(ranked) < k:
                    tree = search.tree(with_lexical_rules(nodes, lexical), self._sentence)
                    ranked.setdefault(tree.freeze(), (tree, score))
            if len(ranked) == k or len(found) < n_derivations:
                break
        return list(ranked.values())


def warn_of_fallbacks(examples: list[int], n_examples: int) -> None:
    warn(
        f"{len(examples)} of {n_examples} sentences have no parse under the grammar and got a flat tree, "
        f"with tree.fallback set; the first is sentence {examples[0]}",
        FallbackWarning,
    )


def warn_of_unseen_tags(tags: list[str], n_examples: int) -> None:
    unseen = sorted(set(tags))
    shown = ", ".join(map(repr, unseen[:10])) + (", ..." if len(unseen) > 10 else "")
    warn(f"training never saw the given tags {shown}: they are kept, but do not help")
