"""What a dependency parser does besides finding heads: tags and roles before, and relations after."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Self

import numpy as np

from structsvm.arrays import offsets
from structsvm.estimators.encoded import restored_encoder_tagger
from structsvm.estimators.jackknife import (
    restored_tagger,
    tagger_state,
    tagger_with_more,
    train_tagger,
    with_likely_tags,
)
from structsvm.estimators.stage import Items, Stage
from structsvm.estimators.tagging import Tagger
from structsvm.features.arcs import attributes_of
from structsvm.features.relations import RELATION_TEMPLATES, ROLE_TEMPLATES, coded, in_tree
from structsvm.io.dependencies import Dependencies
from structsvm.parsing.sentences import Sentence

#: The columns of a token. `rivals` is its tag with any close runner-up, and `role` its likely relation and side.
COLUMNS = ("word", "tag", "rivals", "role")
_CLOSE, _MOST_ROLES = 1.0, 32

Tokens = list[tuple[str, ...]]


@dataclass
class Stages:
    """`root` is the relation of the word whose head is 0, and no other word gets it."""

    tagger: Tagger
    roles: Stage
    relations: Stage | None
    root: str

    @classmethod
    def trained(cls, trees: Sequence[Dependencies], seed: int, n_jobs: int, verbose: bool) -> tuple[Self, list[Tokens]]:
        """Return the stages, and the trees' tokens as labelled by stages that did not train on them."""
        tagger, tagged = train_tagger([Sentence(each.words, each.tags) for each in trees], seed, n_jobs, verbose)
        params: dict[str, Any] = {"random_state": seed, "n_jobs": n_jobs, "verbose": verbose}
        roles, own = _true_roles(trees, ()), _attributes(tokens := _with_rivals(tagged))
        items = Items(list(map(len, trees)), own)
        of_roles = Stage.trained("roles", ROLE_TEMPLATES, items, roles, chain=True, C=0.03, tol=0.15, **params)
        own |= coded({"role": (roles := of_roles.jackknifed(items, roles))})
        root, learnt = relations_to_learn(trees)
        return cls(tagger, of_roles, _of_relations(None, own, trees, learnt, params), root), _with_roles(tokens, roles)

    def with_more(
        self, trees: Sequence[Dependencies], seed: int, n_jobs: int, verbose: bool
    ) -> tuple[Self, list[Tokens]]:
        """Like `trained`, but go on from these stages. The trees are new to them, so roles need no jackknife."""
        tagged = [Sentence(each.words, each.tags) for each in trees]
        tagger, tagged = tagger_with_more(self.tagger, tagged, seed, n_jobs, verbose)
        tokens, own = self._with_roles(_with_rivals(tagged))
        params: dict[str, Any] = {"random_state": seed, "n_jobs": n_jobs, "verbose": verbose}
        roles = _true_roles(trees, self.roles.model.structure_.labels_)
        of_roles = self.roles.with_more("roles", Items(list(map(len, trees)), own), roles, **params)
        of_relations = _of_relations(self.relations, own, trees, relations_to_learn(trees, self.root)[1], params)
        return type(self)(tagger, of_roles, of_relations, self.root), tokens

    def before(self, sentences: Sequence[Dependencies], keep_tags: bool) -> tuple[list[Tokens], dict[str, Any]]:
        """Return the sentences' tokens, and their attributes for `after`."""
        if keep_tags:
            tokens: list[Tokens] = [list(zip(each.words, each.tags or (), each.tags or ())) for each in sentences]
        else:
            tokens = _with_rivals(with_likely_tags(self.tagger, [each.words for each in sentences]))
        return self._with_roles(tokens)

    def _with_roles(self, tokens: list[Tokens]) -> tuple[list[Tokens], dict[str, Any]]:
        roles = self.roles.predict(Items(list(map(len, tokens)), own := _attributes(tokens)))
        return _with_roles(tokens, roles), own | coded({"role": roles})

    def after(self, attributes: dict[str, Any], heads: Sequence[Sequence[int]]) -> list[list[str]]:
        """Return the relation of each word to its head. That of the root means nothing."""
        n_words = sum(map(len, heads))
        labels = iter(
            ["dep"] * n_words if self.relations is None else self.relations.predict(_in_trees(attributes, heads))
        )
        return [list(islice(labels, len(each))) for each in heads]

    def state(self) -> dict[str, Any]:
        stages = {"roles": self.roles.state(), "relations": self.relations and self.relations.state()}
        return stages | {"tagger": tagger_state(self.tagger), "root": self.root}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        relations = state["relations"] and Stage.from_state(state["relations"])
        return cls(restored_tagger(state["tagger"]), Stage.from_state(state["roles"]), relations, str(state["root"]))


@dataclass
class EncodedStages:
    """With an encoder, only the tags come before the heads, and the parser's network gives the relations."""

    tagger: Tagger
    root: str

    def before(self, sentences: Sequence[Dependencies], keep_tags: bool) -> tuple[list[Tokens], dict[str, Any]]:
        words = [each.words for each in sentences]
        tags = [each.tags or () for each in sentences] if keep_tags else self.tagger.predict(words)
        return [list(zip(*pair)) for pair in zip(words, tags)], {}

    def state(self) -> dict[str, Any]:
        return {"encoded_tagger": self.tagger._to_content(), "root": self.root}


def restored_stages(state: dict[str, Any]) -> Stages | EncodedStages:
    if "encoded_tagger" not in state:
        return Stages.from_state(state)
    return EncodedStages(restored_encoder_tagger(state["encoded_tagger"]), str(state["root"]))


def relations_to_learn(trees: Sequence[Dependencies], root: str = "") -> tuple[str, list[list[str | None]]]:
    """Return the root's relation, unless it is given, and those of the other words whose heads are known."""
    arcs = [list(zip(each.heads or (), each.relations or ())) for each in trees]
    of_roots = Counter(name for own in arcs for h, name in own if h == 0 and name)
    root = root or max(of_roots, key=of_roots.__getitem__, default="root")
    return root, [[name if h and name != root else None for h, name in own] for own in arcs]


def _true_roles(trees: Sequence[Dependencies], known: Sequence[str]) -> list[str]:
    """Return each word's relation and side; or `_` if that is unknown, or too rare to be added to the known roles."""
    arcs = [arc for each in trees for arc in zip(range(1, len(each) + 1), each.heads or (), each.relations or ())]
    roles = ["_" if None in (h, name) else f"{name.split(':')[0]} {'<>'[h > d]}" for d, h, name in arcs]
    new = Counter(role for role in roles if role not in known).most_common(max(_MOST_ROLES - len(known), 0))
    kept = {*known, *dict(new)}
    return [role if role in kept else "_" for role in roles]


def _of_relations(
    earlier: Stage | None,
    attributes: dict[str, Any],
    trees: Sequence[Dependencies],
    learnt: Any,
    params: dict[str, Any],
) -> Stage | None:
    if not any(labels := list(chain.from_iterable(learnt))):
        return earlier
    items = _in_trees(attributes, [[h or 0 for h in each.heads or ()] for each in trees])
    if earlier is not None:
        return earlier.with_more("relations", items, labels, **params)
    return Stage.trained("relations", RELATION_TEMPLATES, items, labels, chain=False, C=0.06, tol=0.1, **params)


def _with_rivals(tagged: Sequence[Sentence]) -> list[Tokens]:
    return [
        [
            (word, tag, f"{tag} {likely[1][0]}" if likely[1:] and likely[1][1] < _CLOSE else tag)
            for word, tag, likely in zip(words, tags or (), choices or ())
        ]
        for words, tags, choices in tagged
    ]


def _with_roles(sentences: Sequence[Tokens], roles: Sequence[str]) -> list[Tokens]:
    rest = iter(roles)
    return [[(*token, role) for token, role in zip(tokens, islice(rest, len(tokens)))] for tokens in sentences]


def _attributes(sentences: Sequence[Tokens]) -> dict[str, Any]:
    return coded(attributes_of(sentences, COLUMNS[:3]))


def _in_trees(attributes: dict[str, Any], heads: Sequence[Sequence[int]]) -> Items:
    lengths = list(map(len, heads))
    return Items(lengths, in_tree(attributes, np.fromiter(chain.from_iterable(heads), np.int64), offsets(lengths)))
