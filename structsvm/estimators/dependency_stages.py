"""What a dependency parser does besides finding heads: tags, morphology and roles before, and relations after."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, Self, cast

import numpy as np

from structsvm.arrays import Array, Floats, State, offsets
from structsvm.core.model import Model
from structsvm.estimators.likely_tags import train_encoder_tagger, train_tagger, train_tagger_further, with_likely_tags
from structsvm.estimators.morphology import Morphology, with_kept
from structsvm.estimators.roots import Roots
from structsvm.estimators.tagging import Tagger
from structsvm.features.arcs import attributes_of
from structsvm.features.relations import RELATION_TEMPLATES, RELATIONS_BY_FEATS, ROLE_TEMPLATES, ROLES_BY_FEATS, in_tree
from structsvm.features.spelling import plain_words
from structsvm.features.templates import Items, codes
from structsvm.io.dependencies import Dependencies
from structsvm.io.reader import listed
from structsvm.neural.vectors import EncoderLike
from structsvm.parsing.sentences import Sentence
from structsvm.solvers.run import Settings
from structsvm.structures.chain import Chain
from structsvm.structures.multiclass import Multiclass
from structsvm.training.data import Data, Whole
from structsvm.training.examples import Examples
from structsvm.training.stages import Stage
from structsvm.training.train import without_unused_features

#: The columns of a token. `rivals` is its tag with any close runner-up, and `role` its likely relation and side.
COLUMNS = ("word", "tag", "rivals", "role")
_CLOSE, _MOST_ROLES = 1.0, 32
_ROLES, _RELATIONS = Stage("roles", C=0.03, tol=0.15), Stage("relations", C=0.06, tol=0.1)
#: A token has those columns, and then its XPOS and its FEATS.
TokenRow = list[tuple[str, ...]]


class Described(NamedTuple):
    """Some sentences' tokens, and the codes of their attributes, end to end."""

    tokens: list[TokenRow]
    attributes: dict[str, Array]

    @classmethod
    def of(cls, tokens: list[TokenRow]) -> Self:
        return cls(tokens, attributes_of(tokens, COLUMNS[:3]))

    @classmethod
    def of_tagged(cls, sentences: Sequence[Sentence]) -> Self:
        return cls.of([list(map(_with_rivals, each.words, each.tags or (), each.choices or ())) for each in sentences])

    def with_bundles(
        self, morphology: Morphology, sentences: Sequence[Dependencies] = (), kept: Collection[str] = ()
    ) -> "Described":
        """Add each word's XPOS and FEATS, which are predicted unless they are `kept` from the sentences."""
        bundles = with_kept(morphology.bundles(self), sentences, kept) if kept else morphology.bundles(self)
        feats = {"feats": codes([feats for _, _, feats in bundles])} if "feats" in morphology.names else {}
        rest = iter(bundles)
        tokens = [[token + bundle[1:] for token, bundle in zip(own, rest)] for own in self.tokens]
        return Described(tokens, self.attributes | feats)

    def for_roles(self) -> Items:
        templates = ROLE_TEMPLATES + ROLES_BY_FEATS * ("feats" in self.attributes)
        return Items.of(templates, list(map(len, self.tokens)), self.attributes)

    def with_roles(self, roles: Sequence[Sequence[str]]) -> "Described":
        tokens = [[(*token[:3], role, *token[3:]) for token, role in zip(*pair)] for pair in zip(self.tokens, roles)]
        return Described(tokens, self.attributes | {"role": codes(list(chain.from_iterable(roles)))})

    def for_relations(self, heads: Sequence[Sequence[int]]) -> Items:
        lengths, flat = list(map(len, heads)), np.fromiter(chain.from_iterable(heads), np.int64)
        templates = RELATION_TEMPLATES + RELATIONS_BY_FEATS * ("feats" in self.attributes)
        return Items.of(templates, lengths, in_tree(self.attributes, flat, offsets(lengths)))


@dataclass(frozen=True)
class Stages:
    """With an encoder there are no roles, and the parser's network gives the relations."""

    tagger: Tagger
    morphology: Morphology
    roles: Model | None
    relations: Model | None
    roots: Roots

    @classmethod
    def trained(cls, treebank: Data[Examples], settings: Settings) -> tuple[Self, Data[Described]]:
        """Return the stages before the heads, and the trees' tokens as labelled by some that did not train on them."""
        tagger, tagged = train_tagger(treebank.map(true_tags), settings)
        described = tagged.map(Described.of_tagged)
        morphology = Morphology.trained(treebank, described, settings)
        described = described.map(Described.with_bundles, morphology)
        examples = treebank.map(_role_examples, described, _kept_roles(treebank, ()))
        roles = _ROLES.fit(examples, Chain(fit_intercept=False), settings)
        described = described.map(Described.with_roles, _ROLES.jackknifed(examples, roles, settings, _best))
        return cls(tagger, morphology, without_unused_features(roles.model), None, Roots.of(treebank)), described

    @classmethod
    def trained_with(cls, encoder: EncoderLike, treebank: Whole[Examples], settings: Settings) -> Self:
        sentences = true_tags(treebank.value)
        described = Described.of([list(zip(each.words, each.tags or (), each.tags or ())) for each in sentences])
        tagger = train_encoder_tagger(sentences, encoder, settings)
        return cls(tagger, Morphology.trained(treebank, Whole(described), settings), None, None, Roots.of(treebank))

    def with_relations(self, treebank: Data[Examples], described: Data[Described], settings: Settings) -> Self:
        """Train the stage after the heads, going on from any that there is. It learns from the true heads."""
        examples = treebank.map(_relation_examples, described)
        if not any(examples.gather(len)):
            return self
        relations = _RELATIONS.model(examples, Multiclass(fit_intercept=False), settings, self.relations)
        return dataclasses.replace(self, relations=relations)

    def trained_further(self, trees: Examples, settings: Settings) -> tuple["Stages", Described]:
        """Like `trained`, but go on from these stages. The trees are new to them, so roles need no jackknife."""
        assert self.roles is not None
        tagger, tagged = train_tagger_further(self.tagger, true_tags(trees, self.respells), settings)
        treebank, described = Whole(trees), Described.of_tagged(tagged)
        morphology = Morphology.trained(treebank, Whole(described), settings, self.morphology)
        described = self._with_roles(described.with_bundles(morphology))
        examples = treebank.map(_role_examples, described, _kept_roles(treebank, self.roles.structure.labels_))
        roles = _ROLES.model(examples, self.roles.structure, settings, self.roles)
        stages = Stages(tagger, morphology, roles, self.relations, Roots.of(treebank, self.roots))
        return stages.with_relations(treebank, Whole(described), settings), described

    def before(self, sentences: Sequence[Dependencies], keep_tags: bool, kept: Collection[str] = ()) -> Described:
        """Return the sentences' tokens, as the later steps take them. `kept` names columns that the user has filled."""
        words = [plain_words(each.words) if self.respells else each.words for each in sentences]
        if keep_tags or self.roles is None:
            tags = [each.tags or () for each in sentences] if keep_tags else self.tagger.predict(words)
            described = Described.of([list(zip(own, theirs, theirs)) for own, theirs in zip(words, tags)])
        else:
            described = Described.of_tagged(with_likely_tags(self.tagger, words))
        described = described.with_bundles(self.morphology, sentences, kept)
        return described if self.roles is None else self._with_roles(described)

    def relation_scores(self, described: Described, heads: Sequence[Sequence[int]]) -> tuple[list[str], Floats]:
        """Return the relations, and the score of each between each word and its head."""
        if self.relations is None:
            return [], np.zeros((sum(map(len, heads)), 0))
        return self.relations.structure.labels_, self.relations.posterior(
            described.for_relations(heads).apart()
        ).scores()

    def state(self) -> State:
        models = {"roles": self.roles and self.roles.state(), "relations": self.relations and self.relations.state()}
        models["morphology"] = self.morphology.state()
        return models | {"tagger": self.tagger.state(), "root": self.roots.relations, "shared": self.roots.shared}

    @classmethod
    def from_state(cls, state: State) -> Self:
        roles, relations = (state[name] and Model.from_state(state[name]) for name in ("roles", "relations"))
        roots = Roots(listed(state["root"]), state.get("shared", []))
        return cls(
            Tagger.from_state(state["tagger"]), Morphology.from_state(state.get("morphology")), roles, relations, roots
        )

    @property
    def respells(self) -> bool:
        return self.tagger.reading_.featuriser.respells

    def _with_roles(self, described: Described) -> Described:
        return described.with_roles(_best(cast(Model, self.roles), described.for_roles()))


def true_tags(trees: Examples, respells: bool = True) -> list[Sentence]:
    return [Sentence(plain_words(each.words) if respells else each.words, each.tags) for each in trees.Y]


def relations_to_learn(trees: Examples) -> list[list[str | None]]:
    """Return the relation of each word whose head is known, and None for the others."""
    return [[None if head is None else name for head, name in zip(each.heads, each.relations)] for each in trees.Y]


def _best(model: Model, items: Items) -> Any:
    return model.posterior(items).best()


def _with_rivals(word: str, tag: str, likely: Sequence[tuple[str, float]]) -> tuple[str, ...]:
    is_close = len(likely) > 1 and likely[1][1] < _CLOSE
    return word, tag, f"{tag} {likely[1][0]}" if is_close else tag


def _roles_of(tree: Dependencies) -> list[str]:
    """Return each word's relation and side, or `_` if that is unknown."""
    roles = []
    for word, (head, name) in enumerate(zip(tree.heads or (), tree.relations or ()), 1):
        roles.append("_" if head is None or name is None else f"{name.split(':')[0]} {'>' if head > word else '<'}")
    return roles


def _count_roles(trees: Examples) -> Counter[str]:
    return Counter(chain.from_iterable(map(_roles_of, trees.Y)))


def _kept_roles(treebank: Data[Examples], known: Sequence[str]) -> set[str]:
    """Return the known roles, and as many of the commonest others as there is room for."""
    counts = sum(treebank.gather(_count_roles), Counter[str]())
    others = [role for role, _ in counts.most_common() if role not in known]
    return {*known, *others[: max(_MOST_ROLES - len(known), 0)]}


def _role_examples(trees: Examples, described: Described, kept: set[str]) -> Examples:
    roles = [[role if role in kept else "_" for role in _roles_of(tree)] for tree in trees.Y]
    return Examples.unweighted(described.for_roles(), roles, trees.first)


def _relation_examples(trees: Examples, described: Described) -> Examples:
    names = list(chain.from_iterable(relations_to_learn(trees)))
    known = np.flatnonzero([name is not None for name in names])
    items = described.for_relations([[head or 0 for head in tree.heads] for tree in trees.Y])
    return Examples.unweighted(items.apart(known), [names[word] for word in known.tolist()], trees.first)
