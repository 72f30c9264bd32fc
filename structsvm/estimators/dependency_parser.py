"""`DependencyParser`: from a CoNLL-U treebank to a parser of words or raw text."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, astuple, dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from structsvm.arrays import offsets
from structsvm.core.batches import map_batches
from structsvm.core.confidence import Confidence
from structsvm.core.examples import as_examples, paired_examples, sample_weights
from structsvm.core.restrictions import Restrictions
from structsvm.encoders import remembered
from structsvm.errors import ExampleError
from structsvm.estimators import parameters
from structsvm.estimators.base import Solving
from structsvm.estimators.dependency_stages import (
    COLUMNS,
    EncodedStages,
    Stages,
    Tokens,
    relations_to_learn,
    restored_stages,
)
from structsvm.estimators.encoded import WithEncoder
from structsvm.estimators.progress import note
from structsvm.estimators.splitting import Splitter, split_text
from structsvm.estimators.tagging import Tagger
from structsvm.features.arcs import DERIVED, ROLE_TEMPLATES, TEMPLATES
from structsvm.features.pairs import parse_template
from structsvm.features.tokens import as_tuples
from structsvm.io.collector import collector_paused
from structsvm.io.dependencies import Dependencies
from structsvm.io.raw_text import warn_if_untokenised
from structsvm.metrics.dependencies import DependencyScores, dependency_scores
from structsvm.neural.vectors import Vectors
from structsvm.pickling import public
from structsvm.structures.dependency_tree import DependencyTree
from structsvm.structures.heads import check_lengths, checked_heads, nearest_projective
from structsvm.weights.space import split_weights

_MOST_CROSSING = 0.03  # of heads: if a projective model would lose more, that outweighs what siblings gain
_BATCH, _N_NAMED, _SAMPLE = 256, 200, 2000


class _WithStages(WithEncoder):
    """The parser's fitted state besides its weights."""

    _stages: Stages | EncodedStages
    _splitter: Splitter | None = None
    _heaviest: list[Any]
    # The training trees, and their tokens as labelled by stages that did not train on them.
    _jackknifed: tuple[list[Dependencies], list[Tokens]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | (self._parts() if self.__sklearn_is_fitted__() else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_stages" in state:
            self._restore_parts(state)
            if self._network is not None:
                self._stages.tagger.set_params(encoder=self.encoder)

    def _parts(self) -> dict[str, Any]:
        splitter = self._splitter and self._splitter.state()
        return {"_stages": self._stages.state(), "_splitter": splitter, "_heaviest": self._heaviest}

    def _restore_parts(self, state: dict[str, Any]) -> None:
        self._stages, self._splitter = restored_stages(state["_stages"]), Splitter.from_state(state["_splitter"])
        self._heaviest = [(str(name), float(weight)) for name, weight in state["_heaviest"]]

    def _state(self) -> dict[str, Any]:
        return super()._state() | self._parts()

    def _restore(self, state: dict[str, Any], supplied: dict[str, Any]) -> None:
        self._restore_weights(state, {}, DependencyTree)
        self._restore_parts(state)
        if "network" in state:
            self._restore_network(state)


@public()
@dataclass(eq=False, repr=False)
class DependencyParser(Solving, _WithStages):
    """Tags, heads and relations for any language: `DependencyTree`, with a tagger before it and a classifier after.

    Parameters
    ----------
    projective : "auto" or bool
        A projective parser also scores adjacent siblings. "auto" is projective unless over 3% of heads would change.
    encoder : str, path or Encoder, optional
        A pretrained model. Arcs and relations are then scored from its vectors by a small network. That is far more
        accurate, but the fit is not convex and has no certificate.
    extra_templates : list of str, optional
        More features of an arc, such as `"lemma[h] feats[d] direction"`. They may read the `columns` of sentences.
    n_candidates : int or None
        As for `DependencyTree`.
    splitter : bool
        Learn to split raw text, if the sentences have theirs. Otherwise `predict_text` uses NLTK's rules.

    The other parameters, and the attributes of the certificate, which is for the heads, are those of `StructuredSVM`.
    """

    projective: str | bool = "auto"
    _: KW_ONLY
    encoder: Any = None
    C: float = 0.04
    tol: float = 0.1
    l1: float = 0.0
    extra_templates: Any = None
    n_candidates: int | None = 10
    splitter: bool = True

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on a list of `Dependencies`: `fit(trees)`, or `fit(sentences, trees)`. Weights apply to the heads."""
        trees, settings = _treebank(X, y), self._settings()
        self._costs(sample_weight, len(trees))
        structure = self._structure(trees)
        with self._all_or_nothing():
            afresh = not self.warm_start or self._jackknifed is None or self._jackknifed[0] != trees
            afresh |= self._centre is not None  # the stages of `partial_fit` know other trees too
            if self.encoder is None:
                self._fit_with_features(structure, trees, sample_weight, afresh)
            else:
                self._fit_with_encoder(DependencyTree(structure.projective), trees, sample_weight)
            if afresh:
                options: dict[str, Any] = {"random_state": settings.seed, "n_jobs": settings.n_jobs}
                self._splitter = Splitter.trained(trees, verbose=self.verbose, **options) if self.splitter else None
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more trees, which may have new words, tags and relations, without the old ones.

        Each step's penalty is on the distance from its present weights, and the certificate is for that problem.
        """
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight)
        self._check_can_learn_more()
        assert isinstance(self._stages, Stages)
        trees, settings = _treebank(X, y), self._settings()
        now: dict[str, Any] = {"n_candidates": self.n_candidates, "extra_templates": self._extra_templates()}
        now |= {} if self.projective == "auto" else {"projective": self.projective}
        extra = self._fitted.templates[len(TEMPLATES) + len(ROLE_TEMPLATES) :]
        parameters.check_unchanged(now, self._fitted.get_params() | {"extra_templates": extra})
        with self._all_or_nothing():
            stages, tokens = self._stages.with_more(trees, settings.seed, settings.n_jobs, self.verbose)
            self._stages, self._jackknifed = Stages.from_state(stages.state()), (trees, tokens)
            self._fit_heads(self._fitted, trees, tokens, sample_weight, more=True)
            if self.splitter and self._splitter is not None:
                options: dict[str, Any] = {"random_state": settings.seed, "n_jobs": settings.n_jobs}
                self._splitter = Splitter.trained(trees, self._splitter, verbose=self.verbose, **options)
        return self

    def _fit_with_features(
        self, structure: DependencyTree, trees: list[Dependencies], sample_weight: Any, afresh: bool
    ) -> None:
        settings = self._settings()
        if afresh or self._jackknifed is None:
            stages, tokens = Stages.trained(trees, settings.seed, settings.n_jobs, self.verbose)
            self._stages, self._jackknifed = Stages.from_state(stages.state()), (trees, tokens)
            del stages  # they hold their solvers' memory
        self._fit_heads(structure, trees, self._jackknifed[1], sample_weight)

    def _fit_heads(
        self,
        structure: DependencyTree,
        trees: list[Dependencies],
        tokens: list[Tokens],
        weight: Any,
        more: bool = False,
    ) -> None:
        inputs, heads = _with_columns(tokens, trees, structure.columns), [each.heads for each in trees]
        self._heaviest, self._network = [], None
        self._fit(structure, inputs, heads, weight, more=more)
        sample, weights = inputs[:_SAMPLE], split_weights(self._fitted.blocks(), self._coef)[0]
        true = checked_heads(heads[:_SAMPLE], np.array(list(map(len, sample))))
        self._heaviest = self._fitted.features_.heaviest(sample, true, np.asarray(weights)[:, 0], _N_NAMED)

    @remembered()
    def _fit_with_encoder(self, structure: DependencyTree, trees: list[Dependencies], sample_weight: Any) -> None:
        self._check_goes_with_encoder("extra_templates", "n_candidates")
        words, (root, relations) = [each.words for each in trees], relations_to_learn(trees)
        vectors = Vectors.learn(self.encoder, words, self.verbose)
        self._stages = EncodedStages(self._new_tagger(words, [each.tags for each in trees]), root)
        self._heaviest, self._jackknifed = [], None
        self._fit_network(structure, words, [each.heads for each in trees], sample_weight, vectors, relations)

    @property
    def coef_(self) -> Any:
        self._check_is_linear("coef_", AttributeError)
        return self._linear_coef()

    @property
    def tagger_(self) -> Tagger:
        check_is_fitted(self)
        return self._stages.tagger

    @remembered()
    def predict(self, X: Any, *, keep_tags: bool = False, known: Any = None, allowed: Any = None) -> list[Dependencies]:
        """Parse lists of words, or `Dependencies`, whose tags count only with `keep_tags`.

        The tags of `(word, tag)` pairs are always kept. `known` and `allowed` restrict heads, as for `StructuredSVM`.
        """
        check_is_fitted(self)
        sentences, paired = _sentences(X := as_examples(X, "X"), keep_tags)
        for name, items in {"known": known, "allowed": allowed}.items():
            if items is not None and len(items) != len(sentences):
                raise ValueError(f"X has {len(sentences)} examples, but {name} has {len(items)}")
        typed = [each.words for each in sentences if each.tokens is None]
        warn_if_untokenised(typed, lambda: self.tagger_.vocabulary_)
        if isinstance(stages := self._stages, EncodedStages):
            tokens = stages.before(sentences, keep_tags or paired)[0]
            heads, relations = self._decoded(tokens, known=known, allowed=allowed)
            return list(map(self._parsed, sentences, tokens, heads, relations))

        def parse(first: int, last: int) -> list[Dependencies]:
            tokens, attributes = stages.before(some := sentences[first:last], keep_tags or paired)
            inputs = _with_columns(tokens, some, self._fitted.columns, first)
            heads = self._fitted.predict_batch(
                self._fitted.batch_of(inputs, first, Restrictions(known, allowed)), self._coef
            )
            return list(map(self._parsed, some, tokens, heads, stages.after(attributes, heads)))

        with collector_paused():
            return [each for batch in map_batches(parse, len(sentences), _BATCH, self._n_threads()) for each in batch]

    def predict_text(self, text: str, **options: Any) -> list[Dependencies]:
        """Split raw text into sentences and parse them. Their `tokens` and `offsets` count the text's characters."""
        check_is_fitted(self)
        return self.predict(split_text(text, self._splitter), **options)

    @remembered()
    def k_best(
        self, sentence: Any, k: int, *, keep_tags: bool = False, probabilities: bool = False, **restrictions: Any
    ) -> list[tuple[Dependencies, float]]:
        """Return up to `k` trees of one sentence with their scores or `probabilities`, best first.

        They all have the same tags. With `probabilities`, each also has the `confidence` of its heads.
        """
        parameters.check("k_best", k=k)
        check_is_fitted(self)
        some, paired = _sentences([sentence], keep_tags)
        tokens, attributes = self._stages.before(some, keep_tags or paired)
        found, trees = self._ranked(x := _with_columns(tokens, some, self._fitted.columns)[0], k, **restrictions), []
        for y, _ in found:
            named = (
                self._stages.after(attributes, [y])[0] if isinstance(self._stages, Stages) else self._relations_of(x, y)
            )
            trees.append(self._parsed(some[0], tokens[0], y, named))
        for tree in trees if probabilities else ():
            tree.confidence = self._part_probabilities(x, tree.heads, **restrictions).tolist()
        found = self._with_probabilities(x, found, **restrictions) if probabilities else found
        return [(tree, value) for tree, (_, value) in zip(trees, found)]

    @remembered()
    def calibrate(self, X: Any, y: Any = None) -> Self:
        """Fit the temperature of all probabilities on held-out trees. Predictions stay as they are."""
        parsed = self.predict(trees := _treebank(X, y))
        return self._calibrate(self._tokens(trees, False), *([each.heads for each in some] for some in (trees, parsed)))

    @remembered()
    def predict_confidence(self, X: Any, *, keep_tags: bool = False, **restrictions: Any) -> list[Confidence]:
        """Return each best tree with the probability of all its heads. The tree's `confidence` has that of each."""
        parsed = self.predict(X := as_examples(X, "X"), keep_tags=keep_tags, **restrictions)
        found = self._confidences(self._tokens(X, keep_tags), [each.heads for each in parsed], **restrictions)
        return [
            each._replace(output=dataclasses.replace(tree, confidence=list(each.parts.values())))
            for tree, each in zip(parsed, found)
        ]

    def _parsed(self, sentence: Dependencies, tokens: Tokens, heads: list[int], relations: list[str]) -> Dependencies:
        tags, relations = (
            [token[1] for token in tokens],
            [name if head else self._stages.root for head, name in zip(heads, relations)],
        )
        return dataclasses.replace(sentence, tags=tags, heads=heads, relations=relations, confidence=None)

    def _tokens(self, X: Any, keep_tags: bool) -> list[Tokens]:
        sentences, paired = _sentences(X, keep_tags)
        return _with_columns(self._stages.before(sentences, keep_tags or paired)[0], sentences, self._fitted.columns)

    def evaluate(self, X: Any, y: Any = None, *, keep_tags: bool = False, from_text: bool = False) -> DependencyScores:
        """Return the scores of the CoNLL 2018 shared task. `from_text` starts from the trees' raw text."""
        trees = _treebank(X, y)
        for example, tree in enumerate(trees if from_text else ()):
            if not tree.text:
                raise ExampleError(example, None, "the sentence has no `# text` line")
            if "".join(tree.text.split()) != "".join("".join(token.form for token in tree.surface()).split()):
                raise ExampleError(example, None, "its `# text` line does not spell its words")
        parsed = (
            self.predict_text(" ".join(each.text or "" for each in trees))
            if from_text
            else self.predict(trees, keep_tags=keep_tags)
        )
        return dependency_scores(trees, parsed)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the labelled attachment score, from 0 to 1."""
        parsed = self.predict(trees := _treebank(X, y))
        counts = [astuple(dependency_scores([tree], [guess]).las)[:2] for tree, guess in zip(trees, parsed)]
        right, total = sample_weights(sample_weight, len(trees)) @ np.array(counts)
        return float(right / total)

    def objective(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the primal objective on some trees. The training set keeps its jackknifed tags, until saved."""
        self._check_is_linear("objective")
        check_is_fitted(self)
        trees, kept = _treebank(X, y), self._jackknifed
        tokens = kept[1] if kept is not None and kept[0] == trees else self._stages.before(trees, False)[0]
        return self._objective(
            _with_columns(tokens, trees, self._fitted.columns), [each.heads for each in trees], sample_weight
        )

    def _extra_templates(self) -> list[str]:
        return [self.extra_templates] if isinstance(self.extra_templates, str) else list(self.extra_templates or ())

    def _structure(self, trees: list[Dependencies]) -> DependencyTree:
        """Refuse any mistake before the stages are trained."""
        parameters.check_choice(type(self).__name__, "projective", self.projective, ["auto"], "boolean")
        parameters.check(self, "splitter", "n_candidates", "l1")
        for template in (extra := self._extra_templates()):
            parse_template(template, [*COLUMNS, *DERIVED, *trees[0].columns])
        read = set(re.findall(r"(\w+)\[", " ".join(extra))) - {*COLUMNS, *DERIVED}
        lengths, projective = np.array(list(map(len, trees))), self.projective
        heads = checked_heads([each.heads for each in trees], lengths)
        if projective == "auto":
            share = np.mean((nearest_projective(heads, offsets(lengths)) != heads) & (heads >= 0))
            projective = share <= _MOST_CROSSING
            if self.verbose:
                note(f"{share:.1%} of heads make arcs cross, so the parser is {'' if projective else 'not '}projective")
        options: dict[str, Any] = {"columns": [*COLUMNS, *sorted(read)], "n_candidates": self.n_candidates}
        return DependencyTree(
            bool(projective), bool(projective), templates=[*TEMPLATES, *ROLE_TEMPLATES, *extra], **options
        )


def _treebank(X: Any, y: Any) -> list[Dependencies]:
    if isinstance(X, Dependencies | str):
        raise TypeError("expected a list of Dependencies: use [tree] for one, or read_dependencies(path) for a file")
    if not (trees := list(as_examples(X, "X") if y is None else paired_examples(X, y)[1])):
        raise ValueError("the treebank is empty")
    for example, tree in enumerate(trees):
        if not isinstance(tree, Dependencies) or not (tree.tags and tree.heads and tree.relations):
            raise ExampleError(example, None, f"expected Dependencies with tags, heads and relations, got {tree!r:.80}")
    check_lengths(trees, 0)
    return trees


def _sentences(X: Sequence[Any], keep_tags: bool) -> tuple[list[Dependencies], bool]:
    """Return the sentences, and whether they came as pairs of a word and a tag."""
    sentences, width = [], 0
    for example, x in enumerate(X):
        if not isinstance(x, Dependencies):
            columns = list(map(list, zip(*as_tuples(x, width, example))))
            if (width := len(columns) or width) > 2:
                raise ExampleError(
                    example, None, "a token is a word or a (word, tag) pair; give other columns in Dependencies"
                )
            x = Dependencies(columns[0] if columns else [], columns[1] if columns[1:] else None)
        sentences.append(x)
    for example, each in enumerate(sentences if keep_tags or width == 2 else ()):
        if each.words and each.tags is None:
            raise ExampleError(example, None, "its tags are to be kept, but not every word has one")
    check_lengths(sentences, 0)
    return sentences, width == 2


def _with_columns(
    tokens: list[Tokens], sentences: Sequence[Dependencies], names: list[str] | None, first: int = 0
) -> list[Tokens]:
    """Add the columns that the user's templates read."""
    if not (names := (names or [])[len(COLUMNS) :]):
        return tokens
    for example, sentence in enumerate(sentences, first):
        for name in (name for name in names if name not in sentence.columns and sentence.words):
            raise ExampleError(
                example, None, f"the model's templates read the column {name}, which this sentence lacks"
            )
    return [
        [(*token, *(each.columns[name][t] for name in names)) for t, token in enumerate(own)]
        for own, each in zip(tokens, sentences)
    ]
