"""The columns LEMMA, XPOS and FEATS, which a dependency parser predicts once it has tagged a sentence."""

from array import array
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from typing import Any, Self

import numpy as np

from structsvm.arrays import Array, State
from structsvm.core.model import Model
from structsvm.estimators.lemmas import Entry, Lemmatiser
from structsvm.features.spelling import plain_words
from structsvm.features.templates import Items, code, codes
from structsvm.io.dependencies import OTHER_COLUMNS, Dependencies
from structsvm.solvers.run import Settings
from structsvm.structures.bundles import Bundle, Bundles
from structsvm.training.data import Data
from structsvm.training.examples import Examples
from structsvm.training.stages import Stage

#: Some sentences' tokens, each of which starts with its word and its tag, and the codes of their attributes.
Tagged = tuple[Sequence[Sequence[tuple[str, ...]]], Mapping[str, Array]]

_CUTS = {"end2": (-2, None), "end4": (-4, None), "end5": (-5, None), "start2": (0, 2), "start3": (0, 3)}
_CUTS |= {"inner1": (-3, -1), "inner2": (-4, -2), "inner3": (-5, -2), "inner4": (-6, -3), "inner5": (-7, -4)}
_WITH_TAG = """
    lower[s]; ending[s]; end2[s]; suffix[s]; end4[s]; end5[s]; start2[s]; start3[s]; stem[s]; shape[s]
    inner1[s]; inner2[s]; inner3[s]; inner4[s]; inner5[s]; lower[s-1]; lower[s-2]; lower[s-3]; lower[s+1]
    end2[s-1] tag[s-1]; end2[s+1] tag[s+1]; end2[s-2] tag[s-2]; end2[s+2] tag[s+2]; tag[s-2] tag[s-1]; marker[s]
    ending[s] tag[s+1] tag[s+2]; end2[s] lower[s-1]; lower[s] tag[s+1]; lower[s] tag[s-1]; lower[s] end2[s+1]
"""
_TEMPLATES = [f"own_tag[s] {each.strip()}" for line in _WITH_TAG.strip().splitlines() for each in line.split(";")]
_TEMPLATES += ["own_tag[s]", "lower[s]", "end2[s]", "suffix[s]", "end4[s]", "lower[s-1]", "lower[s+1]"]
_STAGE = Stage("morphology", C=0.1, tol=0.15)
_ENOUGH, _ENOUGH_IF_AMBIGUOUS = 4, 400  # examples of one word with one tag


@dataclass(frozen=True)
class Morphology:
    #: The columns that the treebank filled.
    names: list[str]
    model: Model | None
    lemmatiser: Lemmatiser

    @classmethod
    def trained(
        cls, treebank: Data[Examples], tagged: Data[Any], settings: Settings, earlier: Self | None = None
    ) -> Self:
        """Given the right tag, a bundle is seldom wrong, so the later steps gain nothing from a jackknife here."""
        filled = set(earlier.names) if earlier else set().union(*treebank.gather(_filled))
        counts, model = Counter(dict(earlier.lemmatiser.counts if earlier else ())), earlier.model if earlier else None
        if "lemma" in filled:
            counts = sum(treebank.gather(_entries), counts)
        if filled - {"lemma"} and any((examples := treebank.map(_examples, tagged)).gather(len)):
            model = _STAGE.model(examples, Bundles(), settings, model)
        return cls([name for name in OTHER_COLUMNS if name in filled], model, Lemmatiser(counts.items()))

    def bundles(self, tagged: Tagged) -> list[Bundle]:
        """Return one for each word, end to end."""
        if self.model is None:
            return [(token[1], "_", "_") for token in chain.from_iterable(tagged[0])]
        return self.model.posterior(_items(tagged, tagged[1]["tag"]).apart()).best()

    def columns(
        self, tokens: Sequence[tuple[str, ...]], sentence: Dependencies, kept: Collection[str] = ()
    ) -> dict[str, list[str]]:
        """Return all the columns of a sentence, given its tokens, which end in their XPOS and their FEATS."""
        if not self.names or not tokens:
            return sentence.columns
        words, tags, *_, xpos, feats = zip(*tokens)
        found = {"xpos": list(xpos), "feats": list(feats)}
        if "lemma" in self.names:
            found["lemma"] = list(map(self.lemmatiser, plain_words(words), tags, feats))
        if "lemma" in kept and "lemma" in sentence.columns and "lemma" in found:
            found["lemma"] = [
                own if own != "_" else guess for own, guess in zip(sentence.columns["lemma"], found["lemma"])
            ]
        return sentence.columns | {name: found[name] for name in self.names}

    def state(self) -> State:
        """The lexicon is by columns, which a file packs far better."""
        lexicon = [list(column) for column in zip(*((*entry, count) for entry, count in self.lemmatiser.counts))]
        return {"names": self.names, "model": self.model and self.model.state(), "lexicon": lexicon}

    @classmethod
    def from_state(cls, state: State | None) -> Self:
        if state is None:
            return cls([], None, Lemmatiser(()))
        counts = (((word, tag, feats, lemma), count) for word, tag, feats, lemma, count in zip(*state["lexicon"]))
        return cls(state["names"], state["model"] and Model.from_state(state["model"]), Lemmatiser(counts))


def with_kept(bundles: Sequence[Bundle], sentences: Sequence[Dependencies], kept: Collection[str]) -> list[Bundle]:
    """Put in what the user has filled. A FEATS of `_` is filled too, if some word of its sentence has features."""
    found, rest = [], iter(bundles)
    for sentence in sentences:
        own, (xpos, feats) = islice(rest, len(sentence)), (_column(sentence, name, kept) for name in ("xpos", "feats"))
        has_feats = any(each != "_" for each in feats)
        for (tag, *guess), *given in zip(own, xpos, feats):
            found.append((tag, guess[0] if given[0] == "_" else given[0], given[1] if has_feats else guess[1]))
    return found


def _column(sentence: Dependencies, name: str, among: Collection[str] = OTHER_COLUMNS) -> list[str]:
    return (name in among and sentence.columns.get(name)) or ["_"] * len(sentence)


def _has(tree: Dependencies, name: str) -> bool:
    return any(value != "_" for value in tree.columns.get(name, ()))


def _filled(trees: Examples) -> set[str]:
    return {name for name in OTHER_COLUMNS if any(_has(tree, name) for tree in trees.Y)}


def _entries(trees: Examples) -> Counter[Entry]:
    rows = (zip(plain_words(tree.words), tree.tags, _column(tree, "feats"), _column(tree, "lemma")) for tree in trees.Y)
    return Counter(entry for entry in chain.from_iterable(rows) if entry[3] != "_" or entry[0] == "_")


def _chosen(trees: Examples) -> list[tuple[int, Bundle]]:
    """Return the words to learn from, by their places, with their bundles. Most words would only repeat others."""
    labelled, first = list[tuple[int, str, Bundle]](), 0
    for tree in trees.Y:
        if _has(tree, "xpos") or _has(tree, "feats"):
            bundles = zip(tree.tags, _column(tree, "xpos"), _column(tree, "feats"))
            labelled += zip(range(first, first + len(tree)), map(str.lower, tree.words), bundles)
        first += len(tree)
    counts = Counter((word, bundle) for _, word, bundle in labelled)
    totals, n_analyses = Counter[tuple[str, str]](), Counter((word, bundle[0]) for word, bundle in counts)
    for (word, bundle), count in counts.items():
        totals[word, bundle[0]] += count
    seen, chosen = Counter[tuple[str, Bundle]](), []
    for place, word, bundle in labelled:
        enough = _ENOUGH if n_analyses[word, bundle[0]] == 1 else _ENOUGH_IF_AMBIGUOUS
        if seen[word, bundle] % -(-totals[word, bundle[0]] // enough) == 0:
            chosen.append((place, bundle))
        seen[word, bundle] += 1
    return chosen


def _examples(trees: Examples, tagged: Tagged) -> Examples:
    """A word has its true tag, and its neighbours have the tagger's."""
    chosen = _chosen(trees)
    items = _items(tagged, codes([tag for tree in trees.Y for tag in tree.tags]))
    places = np.array([place for place, _ in chosen], np.int64)
    return Examples.unweighted(items.only(places), [bundle for _, bundle in chosen], trees.first)


def _items(tagged: Tagged, own_tags: Array) -> Items:
    tokens, attributes = tagged
    cuts = np.frombuffer(b"".join([_coded_cuts(token[0]) for token in chain.from_iterable(tokens)]), np.uint64)
    more = dict(zip(_CUTS, cuts.reshape(-1, len(_CUTS)).T), own_tag=own_tags)
    return Items.of(_TEMPLATES, list(map(len, tokens)), {**attributes, **more})


@lru_cache(maxsize=1 << 16)
def _coded_cuts(word: str) -> bytes:
    lower = word.lower()
    return array("Q", [code(lower[first:last]) for first, last in _CUTS.values()]).tobytes()
