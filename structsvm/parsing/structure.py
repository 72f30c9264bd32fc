"""Parsing with a grammar in Chomsky normal form (Taskar, Klein, Collins, Koller and Manning, EMNLP 2004)."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from nltk import Tree

from structsvm.arrays import Floats, Ints
from structsvm.core.batches import Encoded
from structsvm.core.restrictions import Restrictions
from structsvm.core.structure import CodeNeededError
from structsvm.inference.cky import END, Rules, best_derivation
from structsvm.inference.forest import k_best
from structsvm.parsing.brackets import BracketLoss, crossing, is_partial, met, warned_of_losses
from structsvm.parsing.candidates import CandidateFilter
from structsvm.parsing.cnf import CNF, Bracket, with_lexical_rules
from structsvm.parsing.evaluation import weighted_f1
from structsvm.parsing.featuriser import Featuriser
from structsvm.parsing.grammar import Grammar
from structsvm.parsing.induced import InducedCNF
from structsvm.parsing.loss import Loss, SpanLoss
from structsvm.parsing.presets import PRESETS
from structsvm.parsing.scoring import Scoring
from structsvm.parsing.search import ChartSearch
from structsvm.parsing.sentences import Sentence, as_sentence, as_sentences, cleaned, each_tree
from structsvm.pickling import public
from structsvm.weights.cells import unpack
from structsvm.weights.space import Block

FUNCTIONS = ("span_features", "rule_features", "span_loss")
_MAX_WEIGHTS = 1 << 28
_DIRECTION = "left"  # of binarising: it scores a little better than "right" in cross-validation


@public("structsvm.structures")
class Parse(ChartSearch):
    """A tree over a sentence, scored by its labelled spans and anchored rules, and decoded by CKY.

    `x` is a list of words or of (word, tag) pairs, and `y` is an `nltk.Tree` over those words. The loss is
    the number of labelled spans of the binarised output that the true tree lacks. Under a written grammar,
    the wrong unary chain below the right symbol costs 1 too.

    In training, `y` may be a list of the brackets that are known, each `(start, end)` or `(label, start, end)`. The
    loss then counts the spans that contradict them. The grammar comes from the whole trees.

    Parameters
    ----------
    features : {"lexical", "basic", "tagged"}
        "basic" has the rules and the lexicon. "lexical" adds the words at a span's edges and split, and
        its length and shape. "tagged" adds tags, which `x` must then have.
    grammar : Grammar, optional
        The rules to use; its weights are not. By default, the grammar of the training trees, with their
        traces and function tags removed.
    markov_order, parent_annotation
        How the training trees are binarised; see `structsvm.grammar.binarise`.
    prune : bool
        With "tagged" features, allow a phrase only between tags where it is not too rare. That is
        several times as fast, and costs a little accuracy.
    span_features : callable, optional
        `span_features(words, tags, start, end)` returns named features, which are paired with the label.
    rule_features : callable, optional
        `rule_features(words, tags, position)` returns named features of the place before word `position`.
        They are paired with the rules that start, split or end there.
    span_loss : callable, optional
        `span_loss(symbol, start, end, gold)` is the cost of a labelled span that the true tree lacks.
        `gold` maps the `(start, end)` of the true tree's spans to their symbols.
    """

    _has_grammar = False  # between the two summaries of a treebank in partitions

    def __init__(
        self,
        features: str = "lexical",
        *,
        grammar: Any = None,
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

    def k_best(
        self,
        x: Any,
        w: Floats,
        k: int,
        required: Iterable[Bracket] = (),
        forbidden: Iterable[Bracket] = (),
        **others: Any,
    ) -> list[tuple[Tree, float]]:
        """Return up to `k` trees with their scores, best first; none if the brackets cannot be met.

        A bracket is `(start, end)` or `(label, start, end)`, with `end` one past its last word.
        """
        Restrictions(**others).refuse(self, "known", "allowed")
        (sentence,), rules = self._checked([as_sentence(x)]), self._scoring.columns.rules
        given = self.batch_of_one(sentence, self.part_scores(sentence, w), required=required, forbidden=forbidden)
        for allowed, lexical in self._allowed_charts(*given):
            ranked = dict[Tree, tuple[Tree, float]]()
            for n_derivations in (k, 4 * k, 32 * k, 256 * k):  # several make one tree if they differ only in tags
                for nodes, score in (found := k_best(rules, allowed, n_derivations)):
                    if len(ranked) < k:
                        tree = self._tree(with_lexical_rules(nodes, lexical), sentence)
                        ranked.setdefault(tree.freeze(), (tree, score))
                if len(ranked) == k or len(found) < n_derivations:
                    break
            if ranked:
                return list(ranked.values())
        return []

    def blocks(self) -> Sequence[Block]:
        return self._scoring.blocks

    def part_features(self, x: Any) -> Sequence[Any]:
        rows = self._featuriser.rows(self._checked([as_sentence(x)]))
        return [np.ones((1, 1)) if matrix is None else matrix for matrix, _ in rows]

    def cells(self, x: Any, y: Any) -> Iterable[Sequence[float]]:
        return list(zip(*unpack(self._scoring.cells(self._derivation(y)))))

    def loss(self, y: Any, y_hat: Any) -> float:
        found = self._derivation(y_hat)
        return self._loss(y, found if is_partial(y) else self._derivation(y)).of_derivation(found)

    def _loss(self, y: Any, derivation: Ints) -> Loss | BracketLoss:
        if is_partial(y):
            return BracketLoss(self._cnf, y, int(derivation[0, END]))
        return Loss(self._scoring, derivation, self.span_loss)

    def loss_augmented_decode(self, x: Any, y: Any, scores: list[Floats]) -> Any:
        sentence, truth = as_sentence(x), self._derivation(y)
        found = self._most_violated(
            self._filter.of(sentence, truth), Loss(self._scoring, truth, self.span_loss), scores
        )
        return y if found is None else self._cnf.tree(found, sentence.words)

    def marginals(self, x: Any, w: Any, **restrictions: Any) -> dict[str, Floats]:
        """Return each cell's expected count under `p(y) ~ exp(w . phi(x, y))`, by the name of its block."""
        return self.training_marginals(super().marginals(x, w, **restrictions))

    def initialize(self, X: Sequence[Any], Y: Sequence[Any]) -> None:
        self._learn(as_sentences(X), Y)

    def encode_batch(self, X: Sequence[Any], Y: Any = None, *, learn: bool = False, first: int = 0) -> Encoded:
        sentences = as_sentences(X)
        if Y is None:
            return Encoded(
                self._featuriser.rows(self._checked(sentences, first), first), None, {"sentences": sentences}
            )
        derivations = self._learn(sentences, Y) if learn else self._derivations(self._checked(sentences), Y)
        notes = {
            "sentences": sentences,
            "derivations": derivations,
            "candidates": list(map(self._filter.of, sentences, derivations)),
            "losses": list(map(self._loss, self._attainable(sentences, Y, derivations), derivations)),
        }
        return Encoded(self._featuriser.rows(sentences), self._cells(derivations), notes)

    def prediction_score(self, X: Sequence[Any], Y: Sequence[Any], predicted: Any, sample_weight: Floats) -> float:
        """Return the bracket F1."""
        return weighted_f1(Y, predicted, sample_weight)

    def training_marginals(self, tables: list[Floats]) -> dict[str, Floats]:
        return {block.name: table for block, table in zip(self.blocks(), tables) if block.n_features}

    def _learn(self, sentences: list[Sentence], Y: Sequence[Any]) -> list[Ints]:
        """Find the grammar and the features. Return the true derivations."""
        self._check_parameters()
        trees = self._trees(self._checked(sentences), Y)
        if not (whole := [tree for tree in trees if not is_partial(tree)]) and not self.grammar:
            raise ValueError("every example is a list of brackets: the grammar needs some whole trees, or grammar=...")
        self._cnf = self.grammar._cnf if self.grammar else InducedCNF.from_trees(whole, **self._binarising())
        derivations = self._derived(sentences, trees)
        self._merge_parts([self._summarise_parts(sentences, derivations)])
        return derivations

    def learn_more(self, X: Sequence[Any], Y: Sequence[Any]) -> None:
        """Add the rules, words and features of more trees. A grammar that was given stays as it is."""
        sentences = self._checked(as_sentences(X))
        trees, own = self._trees(sentences, Y), [self.span_features, self.rule_features]
        if self.grammar is None and isinstance(self._cnf, InducedCNF):
            self._cnf = self._cnf.grown(tree for tree in trees if not is_partial(tree))
        derivations, preset = self._derived(sentences, trees), PRESETS[self.features]
        self._filter = self._filter.grown(self._cnf, sentences, derivations)
        more = Featuriser.merged(preset, own, [Featuriser.summarise(preset, own, sentences, derivations)])
        self._take_features(self._featuriser.grown(more))

    def weight_names(self) -> list[tuple[Any, Any]]:
        return list(zip(self._featuriser.names, self._scoring.column_names()))

    def summarise_partition(self, X: Sequence[Any], Y: Sequence[Any]) -> Any:
        """Return the counts of the grammar, and in a second round those of what depends on it."""
        self._check_parameters()
        sentences = self._checked(as_sentences(X))
        if self._has_grammar:
            return self._summarise_parts(sentences, self._derivations(sentences, Y))
        return None if self.grammar else InducedCNF.count(self._trees(sentences, Y), self._binarising())

    def initialize_from_summaries(self, summaries: Sequence[Any]) -> bool:
        if self._has_grammar:
            self._merge_parts(summaries)
        else:
            self._cnf = self.grammar._cnf if self.grammar else InducedCNF.from_counts(summaries, self._binarising())
        self._has_grammar = not self._has_grammar
        return self._has_grammar

    def _binarising(self) -> dict[str, Any]:
        return {
            "markov_order": int(self.markov_order),
            "parent_annotation": bool(self.parent_annotation),
            "direction": _DIRECTION,
        }

    def _summarise_parts(self, sentences: list[Sentence], derivations: list[Ints]) -> Any:
        prunes = self.prune and self.features == "tagged" and isinstance(self._cnf, InducedCNF)
        seen = CandidateFilter.summarise(self._cnf, sentences, derivations) if prunes else None
        return seen, Featuriser.summarise(
            PRESETS[self.features], [self.span_features, self.rule_features], sentences, derivations
        )

    def _merge_parts(self, summaries: Sequence[Any]) -> None:
        (seen, features), self._keeps_tags = zip(*summaries), True
        self._filter = CandidateFilter(self._cnf, None) if seen[0] is None else CandidateFilter.merged(self._cnf, seen)
        self._take_features(
            Featuriser.merged(PRESETS[self.features], [self.span_features, self.rule_features], features)
        )

    def _take_features(self, featuriser: Featuriser) -> None:
        self._featuriser, self._scoring = featuriser, Scoring(self._cnf, featuriser.sizes)
        for name, n_features, n_columns in self.blocks():
            if n_features * n_columns > _MAX_WEIGHTS:
                raise ValueError(
                    f"{name} needs {n_features:,} features by {n_columns:,} columns of weights, over the limit of "
                    f"{_MAX_WEIGHTS:,}: use fewer distinct features"
                )

    def saved_params(self) -> dict[str, Any]:
        """Return the parameters as plain data. Of a function, a file can say only that there was one."""
        params, grammar = self.get_params(deep=False), self.grammar and self.grammar._state()
        return params | {name: params[name] is not None for name in FUNCTIONS} | {"grammar": grammar}

    @classmethod
    def from_saved_params(cls, params: dict[str, Any], supplied: Any) -> "Parse":
        functions: dict[str, Any] = {
            name: getattr(supplied, name, None) if params[name] else None for name in FUNCTIONS
        }
        needed = [name for name in ("span_features", "rule_features") if params[name]]  # prediction needs no loss
        if any(functions[name] is None for name in needed):
            arguments = ", ".join(f"{name}=..." for name in needed)
            raise CodeNeededError(
                f"it was trained with your own {' and '.join(needed)}: call load(path, structure=Parse({arguments}))"
            )
        functions["grammar"] = params["grammar"] and Grammar._from_state(params["grammar"])
        return cls(**params | functions)

    def learned_state(self) -> dict[str, Any] | None:
        if self._has_grammar:
            return None
        cnf = self._cnf.state() if self.grammar is None else None
        return {
            "cnf": cnf,
            "seen": self._filter.seen,
            "pairs": self._filter.pairs and list(self._filter.pairs),
            "features": self._featuriser.state(),
            "keeps_tags": self._keeps_tags,
        }

    def restore_learned(self, state: dict[str, Any]) -> None:
        self._check_parameters()
        self._cnf = InducedCNF(**state["cnf"]) if self.grammar is None else self.grammar._cnf
        self._filter = CandidateFilter(self._cnf, state["seen"], state.get("pairs"))
        self._keeps_tags = bool(state.get("keeps_tags"))
        self._featuriser = Featuriser.from_state(state["features"], [self.span_features, self.rule_features])
        self._scoring = Scoring(self._cnf, self._featuriser.sizes)

    def weights_meaning(self) -> Any:
        return self._cnf.state(), self._featuriser.state()

    def _check_parameters(self) -> None:
        if not isinstance(self.features, str) or self.features not in PRESETS:
            raise ValueError(f"features must be one of {', '.join(map(repr, PRESETS))}; got {self.features!r}")
        if self.grammar is not None and not isinstance(getattr(self.grammar, "_cnf", None), CNF):
            raise ValueError(
                f"grammar must be a structsvm.grammar.Grammar or None, got {type(self.grammar).__name__}: "
                "make one with Grammar.from_file, from_string or from_nltk"
            )
        if not isinstance(self.markov_order, int | np.integer) or self.markov_order < 0:
            raise ValueError(f"markov_order must be an integer, at least 0, got {self.markov_order!r}")
        for name in ("parent_annotation", "prune"):
            if not isinstance(flag := getattr(self, name), bool | np.bool_):
                raise ValueError(f"{name} must be True or False, got {flag!r}")
        if self.grammar is not None and (self.markov_order or self.parent_annotation):
            raise ValueError("markov_order and parent_annotation shape a treebank's grammar: drop them, or grammar")
        for name in FUNCTIONS:
            if (function := getattr(self, name)) is not None and not callable(function):
                raise ValueError(f"{name} must be a function or None, got {function!r}")

    def _checked(self, sentences: list[Sentence], first: int = 0) -> list[Sentence]:
        for index, sentence in enumerate(sentences, first):
            if self.features == "tagged" and sentence.tags is None:
                raise ValueError(f"sentence {index}: 'tagged' features need (word, tag) pairs, or use MaxMarginParser")
        return sentences

    def _derivation(self, tree: Any) -> Ints:
        return self._cnf.derivation(self._prepared(tree))

    def _prepared(self, tree: Any) -> Tree:
        """The trees of a written grammar are taken as they are: its symbols may have hyphens."""
        as_written = self.grammar is not None and not isinstance(self.grammar._cnf, InducedCNF)
        return tree if as_written and isinstance(tree, Tree) else cleaned(tree)

    def _derivations(self, sentences: Sequence[Sentence], Y: Sequence[Any]) -> list[Ints]:
        return self._derived(sentences, self._trees(sentences, Y))

    def _attainable(self, sentences: Sequence[Sentence], Y: Sequence[Any], derivations: list[Ints]) -> list[Any]:
        """Leave out, with a warning, the known brackets that the grammar cannot make."""
        kept = [
            met(y, self._cnf.tree(nodes, x.words)) if is_partial(y) else y
            for x, y, nodes in zip(sentences, Y, derivations)
        ]
        return warned_of_losses(Y, kept)

    def _derived(self, sentences: Sequence[Sentence], trees: Sequence[Any]) -> list[Ints]:
        """Brackets are completed by the grammar's own weights, so that their spans get features and candidates."""
        cnf, rules = self._cnf, Rules.build(self._cnf.binary, len(self._cnf.symbols))

        def derive(pair: tuple[Sentence, Any]) -> Ints:
            if not is_partial(pair[1]):
                return cnf.derivation(pair[1])
            chart, lexical = cnf.full_chart(rules, pair[0].words)

            def best(brackets: list[Bracket]) -> Any:
                return best_derivation(rules, cnf.constrain(rules, chart, lexical, brackets, ()))

            if (found := best(brackets := list(pair[1]))) is None:
                if crossing(spans := [each[-2:] for each in brackets], spans).any():
                    raise ValueError("some of its brackets cross")
                kept = functools.reduce(
                    lambda some, each: [*some, each] if best([*some, each]) else some, brackets, list[Any]()
                )
                if (found := best(kept)) is None:
                    raise ValueError("its words have no parse under the grammar")
            return with_lexical_rules(found[0], lexical)

        return each_tree(derive, zip(sentences, trees))

    def _trees(self, sentences: Sequence[Sentence], Y: Sequence[Any]) -> list[Any]:
        trees = each_tree(lambda y: y if is_partial(y) else self._prepared(y), Y)
        for index, (sentence, tree) in enumerate(zip(sentences, trees)):
            if not is_partial(tree) and tree.leaves() != list(sentence.words):
                raise ValueError(f"tree {index}: its words are not those of its sentence; leave traces out of that")
        return trees
