"""Parsing with a grammar in Chomsky normal form (Taskar, Klein, Collins, Koller and Manning, EMNLP 2004)."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from nltk import Tree

from structsvm.arrays import Floats, Input, Ints, Output, State
from structsvm.core.batches import Batch, Encoded, Outputs, Remark, Tables, TrainingBatch, Traits, Truth
from structsvm.core.encoding import places_of
from structsvm.core.parameters import cached_unsaved
from structsvm.core.parts import PartStructure
from structsvm.core.restrictions import Restrictions
from structsvm.core.structure import refuse_override
from structsvm.docstrings import documented
from structsvm.errors import ExampleError
from structsvm.inference.cky import END
from structsvm.metrics.brackets import weighted_f1
from structsvm.parsing.brackets import BracketLoss, bracket_restrictions, is_partial, top_labels
from structsvm.parsing.candidates import CandidateFilter
from structsvm.parsing.cnf import CNF, MAX_WORDS
from structsvm.parsing.derivations import attainable, derivations_of
from structsvm.parsing.featuriser import Featuriser
from structsvm.parsing.grammar import Grammar
from structsvm.parsing.induced import InducedCNF
from structsvm.parsing.loss import Loss, SpanLoss
from structsvm.parsing.presets import PRESETS
from structsvm.parsing.scoring import Scoring
from structsvm.parsing.search import ChartSearch, Parses, warn_of_fallbacks, warn_of_unseen_tags
from structsvm.parsing.sentences import Sentence, as_sentence, as_sentences, cleaned, each_tree
from structsvm.pickling import public
from structsvm.terms import PARSING, STRUCTURE
from structsvm.weights.axes import Names, Tally
from structsvm.weights.blocks import Block
from structsvm.weights.cells import CellVectors
from structsvm.weights.scorers import Scorer

_MAX_WEIGHTS = 1 << 28
_DIRECTION = "left"  # of binarising: it scores a little better than "right" in cross-validation


@public("structsvm.structures")
@documented(PARSING, methods=STRUCTURE)
class Parse(PartStructure):
    """A tree over a sentence, scored by its labelled spans and anchored rules, and decoded by CKY.

    `x` is a list of words or of (word, tag) pairs, and `y` is an `nltk.Tree` over those words. The loss is
    the number of labelled spans of the binarised output that the true tree lacks. Under a written grammar,
    the wrong unary chain below the right symbol costs 1 too.

    In training, `y` may be a list of the brackets that are known, each `(start, end)` or `(label, start, end)`. The
    loss then counts the spans that contradict them. The grammar comes from the whole trees.

    Parameters
    ----------
    features : {"lexical", "basic", "tagged"}
        "basic" has the rules and the lexicon. "lexical" adds the words at a span's edges and split, and its
        length and shape. "tagged" adds tags, which `x` must then have.
    """

    prediction_batch_size = 64
    longest_input = MAX_WORDS
    cnf_: CNF
    filter_: CandidateFilter
    featuriser_: Featuriser
    keeps_tags_ = True

    def __init__(
        self,
        features: str = "lexical",
        *,
        grammar: Grammar | None = None,
        markov_order: int = 0,
        parent_annotation: bool = False,
        prune: bool = True,
        span_features: Callable[..., Any] | None = None,
        rule_features: Callable[..., Any] | None = None,
        span_loss: SpanLoss | None = None,
    ) -> None:
        self.features = features
        self.grammar = grammar
        self.markov_order = markov_order
        self.parent_annotation = parent_annotation
        self.prune = prune
        self.span_features = span_features
        self.rule_features = rule_features
        self.span_loss = span_loss

    @cached_unsaved
    def search(self) -> ChartSearch:
        return ChartSearch(self.cnf_, self.filter_, Scoring(self.cnf_, self.featuriser_.sizes), self.keeps_tags_)

    def count_axes(self, X: Sequence[Input], Y: Sequence[Output]) -> Iterator[dict[str, Tally]]:
        """First comes the grammar, and then what depends on it. A grammar that was given stays as it is."""
        self.check_parameters()
        sentences = self._checked(as_sentences(X))
        trees = self.checked_trees(sentences, Y)
        whole = [] if self.grammar else [tree for tree in trees if not is_partial(tree)]
        yield {"cnf_": Tally(InducedCNF.count(whole, self._binarising()), self._grammar)}
        derivations = derivations_of(self.cnf_, sentences, trees)
        prunes = self.prune and self.features == "tagged" and isinstance(self.cnf_, InducedCNF)
        spans = CandidateFilter.summarise(self.cnf_, sentences, derivations) if prunes else None
        features = Featuriser.summarise(PRESETS[self.features], self._own_features(), sentences, derivations)
        yield {"filter_": Tally(spans, self._filter), "featuriser_": Tally(features, self._featuriser)}

    def blocks(self) -> Sequence[Block]:
        return self._blocks

    def cells(self, x: Input, y: Tree) -> Iterable[Sequence[float]]:
        return places_of(self.search.scoring.cells(self._derivation(y)))

    def loss(self, y: Output, y_hat: Tree) -> float:
        found = self._derivation(y_hat)
        return self._loss(y, found if is_partial(y) else self._derivation(y)).of_derivation(found)

    def loss_augmented_decode(self, x: Input, y: Tree, scores: list[Floats]) -> Tree:
        sentence, truth = as_sentence(x), self._derivation(y)
        found = self.search.most_violated(self.filter_.of(sentence, truth), self._loss(y, truth), scores)
        return y if found is None else self.cnf_.tree(found, sentence.words)

    def batch_features(self, X: Sequence[Input], first: int) -> Encoded:
        sentences = self._checked(as_sentences(X), first)
        return Encoded(self.featuriser_.rows(sentences, first), {"sentences": sentences})

    def batch_truth(self, batch: Batch, Y: Sequence[Output]) -> Truth:
        """A node is a span of the binarised tree. The notes get the `derivations`, `candidates` and `losses`."""
        refuse_override(self, "cell_losses", "a parse's loss is in no table, so give span_loss")
        sentences = _sentences(batch)
        derivations = derivations_of(self.cnf_, sentences, self.checked_trees(sentences, Y))
        losses = list(map(self._loss, attainable(self.cnf_, sentences, Y, derivations), derivations))
        candidates = list(map(self.filter_.of, sentences, derivations))
        batch.notes |= {"derivations": derivations, "candidates": candidates, "losses": losses}
        is_latent = any(isinstance(loss, BracketLoss) for loss in losses)
        return Truth(
            self.search.cells(derivations),
            ruled_out=[] if is_latent else None,
            node_labels=partial(top_labels, self.cnf_, derivations),
            weigh=partial(self._weigh, losses),
        )

    def batch_masks(self, batch: Batch, restrictions: Restrictions) -> list[Tables]:
        """`known` and `forbidden` are brackets. No table of cells can say those, so they go in the batch's notes."""
        restrictions.refuse(self, "allowed")
        refuse_override(self, "forbidden_cells", "forbid brackets when you predict, or give a grammar")
        batch.notes["brackets"] = [bracket_restrictions(restrictions, example) for example in batch.numbers.tolist()]
        return []

    def batch_traits(self, batch: TrainingBatch) -> Traits:
        candidates = batch.notes["candidates"]
        signature = [array for each in candidates for array in each]
        if self.span_loss is not None:
            for loss, each in zip(batch.notes["losses"], candidates):
                signature.append(loss.of_items(*each.items(self.cnf_.lexical_symbols)[:2]))
        certificate = "pruned" if any(map(self.filter_.prunes, _sentences(batch))) else "exact"
        return Traits(32, 1, slow_decoder=True, certificate=certificate, has_marginals=True, signature=signature)

    def search_batch(self, batch: TrainingBatch, weights: Floats, rescaling: str) -> Outputs:
        """Anchored rules are too many to fill a table with, so this searches for itself."""
        candidates, losses, examples = batch.notes["candidates"], batch.notes["losses"], batch.examples.tolist()
        plain = {i: candidates[i] for i in examples if isinstance(losses[i], Loss) and losses[i].counts_spans}
        found = self.search.best_of_short(batch.space, weights, plain, batch.notes["derivations"])
        for i in examples:
            if i not in found:
                nodes = self.search.most_violated(candidates[i], losses[i], batch.space.cell_scores(weights, i))
                if nodes is None:
                    raise ValueError(f"sentence {i}: the scores overflow; scale the features or lower C")
                found[i] = nodes
        of_each = [losses[i].of_derivation(found[i]) for i in examples]
        return Outputs(self.search.cells([found[i] for i in examples]), np.array(of_each))

    def complete_batch(self, batch: TrainingBatch, weights: Floats) -> CellVectors:
        derivations = []
        for i in batch.examples.tolist():
            loss, found = batch.notes["losses"][i], None
            if isinstance(loss, BracketLoss):
                scores = batch.space.cell_scores(weights, i)
                found = self.search.best(*self.search.chart(batch.notes["candidates"][i], scores, (loss.brackets, ())))
            derivations.append(batch.notes["derivations"][i] if found is None else found)
        return self.search.cells(derivations)

    def predict_batch(self, batch: Batch, scorer: Scorer) -> list[Tree]:
        sentences, brackets = _sentences(batch), batch.notes["brackets"]
        scores: Callable[[int], list[Floats]]
        if (laid_out := scorer.over(batch.rows)) is None:
            found, scores = {}, list(batch.each(batch.scores(scorer))).__getitem__
        else:
            free = {i: self.filter_.of(sentence) for i, sentence in enumerate(sentences) if not any(brackets[i])}
            found, scores = self.search.best_of_short(*laid_out, free), partial(laid_out[0].cell_scores, laid_out[1])
        trees = []
        for i, sentence in enumerate(sentences):
            if i in found:
                tree: Tree | None = self.search.tree(found[i], sentence)
            else:
                tree = self.search.parse(sentence, scores(i), brackets[i])
            if tree is None and any(brackets[i]):
                raise ExampleError(batch.first + i, None, "no parse has the known brackets and none of the forbidden")
            trees.append(self.search.flat_tree(sentence) if tree is None else tree)
        batch.remarks.append(Remark(warn_of_unseen_tags, self.filter_.unseen_tags(sentences)))
        flat = [number for number, tree in enumerate(trees, batch.first) if tree.fallback]
        batch.remarks.append(Remark(warn_of_fallbacks, flat))
        return trees

    def output_distribution(self, batch: Batch, scores: list[Floats]) -> Parses:
        return Parses(self, batch, scores)

    def training_marginals(self, tables: list[Floats]) -> dict[str, Floats]:
        return {block.name: table for block, table in zip(self.blocks(), tables) if block.n_features}

    def prediction_score(
        self, X: Sequence[Input], Y: Sequence[Output], predicted: Sequence[Output], sample_weight: Floats
    ) -> float:
        """Return the bracket F1."""
        return weighted_f1(Y, predicted, sample_weight)

    def check_parameters(self) -> None:
        if not isinstance(self.features, str) or self.features not in PRESETS:
            raise ValueError(f"features must be one of {', '.join(map(repr, PRESETS))}; got {self.features!r}")
        if not isinstance(self.grammar, Grammar | None):
            raise ValueError(
                f"grammar must be a structsvm.grammar.Grammar or None, got {type(self.grammar).__name__}: "
                "make one with Grammar.from_file, from_string or from_nltk"
            )
        if not isinstance(self.markov_order, int | np.integer) or self.markov_order < 0:
            raise ValueError(f"markov_order must be an integer, at least 0, got {self.markov_order!r}")
        for name, flag in {"parent_annotation": self.parent_annotation, "prune": self.prune}.items():
            if not isinstance(flag, bool | np.bool_):
                raise ValueError(f"{name} must be True or False, got {flag!r}")
        if self.grammar is not None and (self.markov_order or self.parent_annotation):
            raise ValueError("markov_order and parent_annotation shape a treebank's grammar: drop them, or grammar")
        for name in ("span_features", "rule_features", "span_loss"):
            function = getattr(self, name)
            if function is not None and not callable(function):
                raise ValueError(f"{name} must be a function or None, got {function!r}")

    def prepared(self, tree: Tree) -> Tree:
        """The trees of a written grammar are taken as they are: its symbols may have hyphens."""
        as_written = self.grammar is not None and not isinstance(self.grammar.cnf, InducedCNF)
        return tree if as_written and isinstance(tree, Tree) else cleaned(tree)

    def checked_trees(self, sentences: Sequence[Sentence], Y: Sequence[Output]) -> list[Any]:
        trees = each_tree(lambda y: y if is_partial(y) else self.prepared(y), Y)
        for index, (sentence, tree) in enumerate(zip(sentences, trees)):
            if not is_partial(tree) and tree.leaves() != list(sentence.words):
                raise ValueError(f"tree {index}: its words are not those of its sentence; leave traces out of that")
        return trees

    def __getstate__(self) -> State:
        state = super().__getstate__()
        for name in ("grammar", "cnf_", "filter_", "featuriser_"):
            if isinstance(state.get(name), Grammar | InducedCNF | CandidateFilter | Featuriser):
                state[name] = state[name].state()
        if self.grammar is not None and "cnf_" in state:
            state["cnf_"] = None  # it is the grammar's
        return state

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        state = vars(self)
        if isinstance(state["grammar"], dict):
            self.grammar = Grammar.from_state(state["grammar"])
        if "cnf_" in state:
            self.check_parameters()
            self.cnf_ = InducedCNF(**state["cnf_"]) if self.grammar is None else self.grammar.cnf
        if "filter_" in state:
            self.filter_ = CandidateFilter(self.cnf_, **state["filter_"])
            self.featuriser_ = Featuriser.from_state(state["featuriser_"], self._own_features())

    @cached_unsaved
    def _blocks(self) -> list[Block]:
        scoring, blocks = self.search.scoring, []
        for block, features, names in zip(scoring.blocks, self.featuriser_.axes, scoring.column_names()):
            if block.size > _MAX_WEIGHTS:
                raise ValueError(
                    f"{block.name} needs {block.n_features:,} features by {block.n_columns:,} columns of weights, over "
                    f"the limit of {_MAX_WEIGHTS:,}: use fewer distinct features"
                )
            blocks.append(Block(block.name, features, block.n_columns if names is None else Names.of(names)))
        return blocks

    def _binarising(self) -> State:
        return {
            "markov_order": int(self.markov_order),
            "parent_annotation": bool(self.parent_annotation),
            "direction": _DIRECTION,
        }

    def _own_features(self) -> list[Callable[..., Any] | None]:
        return [self.span_features, self.rule_features]

    def _weigh(self, losses: Sequence[Loss | BracketLoss], weights: Sequence[Floats]) -> None:
        refusal = f"{type(self).__name__} cannot take class_weight or loss_weight"
        if self.span_loss is not None:
            raise ValueError(f"{refusal} with span_loss: put the weights in that function")
        for example, (loss, own) in enumerate(zip(losses, weights)):
            if isinstance(loss, BracketLoss):
                raise ValueError(f"{refusal} unless every tree is whole, and example {example} has only brackets")
            loss.weights = own

    def _grammar(self, counts: list[Any], known: InducedCNF | None) -> CNF:
        if self.grammar is not None:
            return self.grammar.cnf
        if known is not None:
            return known.grown(counts)
        if not any(rules for rules, *_ in counts):
            raise ValueError("every example is a list of brackets: the grammar needs some whole trees, or grammar=...")
        return InducedCNF.from_counts(counts, self._binarising())

    def _filter(self, counts: list[Any], known: CandidateFilter | None) -> CandidateFilter:
        if counts[0] is None:
            return CandidateFilter(self.cnf_, None)
        return CandidateFilter.merged(self.cnf_, counts) if known is None else known.grown(self.cnf_, counts)

    def _featuriser(self, counts: list[Any], known: Featuriser | None) -> Featuriser:
        found = Featuriser.merged(PRESETS[self.features], self._own_features(), counts)
        return found if known is None else known.grown(found)

    def _checked(self, sentences: list[Sentence], first: int = 0) -> list[Sentence]:
        for index, sentence in enumerate(sentences, first):
            if self.features == "tagged" and sentence.tags is None:
                raise ValueError(f"sentence {index}: 'tagged' features need (word, tag) pairs, or use MaxMarginParser")
        return sentences

    def _derivation(self, tree: Tree) -> Ints:
        return self.cnf_.derivation(self.prepared(tree))

    def _loss(self, y: Output, derivation: Ints) -> Loss | BracketLoss:
        if is_partial(y):
            return BracketLoss(self.cnf_, y, int(derivation[0, END]))
        return Loss(self.search.scoring, derivation, self.span_loss)


def _sentences(batch: Batch) -> list[Sentence]:
    return batch.note("sentences", lambda: as_sentences(batch.X))
