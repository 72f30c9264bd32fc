"""The words of multiword tokens, such as French `au`, which is `à le`, and `des`, which is `de les` or itself."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, pairwise
from typing import Self

import numpy as np

from structsvm.arrays import State
from structsvm.core.model import Model
from structsvm.features.arcs import attributes_of
from structsvm.features.spelling import plain, plain_words
from structsvm.features.templates import Items, codes
from structsvm.io.dependencies import Dependencies, Token
from structsvm.solvers.run import Settings
from structsvm.structures.multiclass import Multiclass
from structsvm.training.data import Data
from structsvm.training.examples import Examples
from structsvm.training.stages import Stage

Words = tuple[str, ...]
_CONTEXTS = """
    word[s]; lower[s-1]; suffix[s-1]; last_two[s-1]; ending[s-1]; shape[s-1]; stem[s-1]; lower[s-2]
    lower[s-2] ending[s-1]; lower[s-2] last_two[s-1]; last_two[s-2] last_two[s-1]; lower[s-3]
    lower[s+1]; suffix[s+1]; shape[s+1]; lower[s+2]
"""
_ALONE = [each.strip() for line in _CONTEXTS.strip().splitlines() for each in line.split(";")]
_TEMPLATES = [*_ALONE, *(f"lower[s] {each}" for each in _ALONE), "lower[s]"]
_STAGE = Stage("multiword tokens", C=0.1, tol=0.05)


@dataclass(frozen=True)
class Multiwords:
    #: The commonest words of each multiword token, by its plain spelling.
    expansions: dict[str, list[str]]
    #: Those that are also single words, in lower case. None in a file of format version 2, which has only the tokens
    #: that do not spell their words, and that are mostly expanded.
    ambiguous: list[str] | None
    #: Says by its context whether such a token is expanded.
    model: Model | None = None

    @classmethod
    def trained(cls, treebank: Data[Examples], settings: Settings, earlier: Self | None = None) -> Self:
        counts = sum(treebank.gather(_readings), Counter[tuple[str, Words]]())
        expansions: dict[str, list[str]] = {}
        for (form, words), _ in counts.most_common():
            if len(words) > 1:
                expansions.setdefault(form, list(words))
        if earlier is not None:
            expansions = earlier.expansions | expansions
            if earlier.ambiguous is None:
                return cls({form: words for form, words in expansions.items() if "".join(words) != form}, None)
        single = {form.lower() for form, words in counts if len(words) == 1}
        ambiguous = single.intersection(map(str.lower, expansions)).union((earlier and earlier.ambiguous) or ())
        found = cls(expansions, sorted(ambiguous), earlier.model if earlier else None)
        examples = treebank.map(_examples, ambiguous)
        if not any(examples.gather(len)):
            return found
        model = _STAGE.model(examples, Multiclass([0, 1], fit_intercept=False), settings, found.model)
        return dataclasses.replace(found, model=model)

    def in_text(self, sentences: list[list[Token]]) -> list[list[Token]]:
        """Expand the tokens of raw text that do not spell their words. The splitter has cut those that do."""
        return self._expanded(sentences, self._unspelled)

    def in_sentences(self, sentences: list[Dependencies], by_context: bool) -> list[Dependencies]:
        """Expand the sentences that are only given tokens. Without `by_context`, any that could be a word is one."""
        forms = set(self._by_lower) if by_context else self._unambiguous
        if self.ambiguous is None or not forms:
            return sentences

        def may_change(each: Dependencies) -> bool:
            is_bare = not (each.tokens or each.tags or each.heads or each.columns)
            return is_bare and not forms.isdisjoint(map(str.lower, plain_words(each.words)))

        places, found = [at for at, each in enumerate(sentences) if may_change(each)], list(sentences)
        for at, tokens in zip(places, self._expanded([sentences[at].surface() for at in places], forms)):
            found[at] = Dependencies([word for token in tokens for word in token.words], tokens=tokens)
        return found

    def state(self) -> State:
        return {"expansions": self.expansions, "ambiguous": self.ambiguous, "model": self.model and self.model.state()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(state["expansions"], state["ambiguous"], state["model"] and Model.from_state(state["model"]))

    @cached_property
    def _by_lower(self) -> dict[str, list[str]]:
        lower = {form.lower(): [word.lower() for word in words] for form, words in self.expansions.items()}
        return lower | {form: words for form, words in self.expansions.items() if form.islower()}

    @cached_property
    def _unspelled(self) -> set[str]:
        return {form for form, words in self._by_lower.items() if "".join(words) != form}

    @cached_property
    def _ambiguous(self) -> set[str]:
        return set(self.ambiguous or ())

    @cached_property
    def _unambiguous(self) -> set[str]:
        return self._by_lower.keys() - self._ambiguous

    def _expanded(self, sentences: list[list[Token]], forms: Collection[str]) -> list[list[Token]]:
        tokens = list(chain.from_iterable(sentences))
        lower = [plain(token.form).lower() for token in tokens] if forms else []
        chosen = [at for at, form in enumerate(lower) if form in forms]
        if self.model is not None and (unsure := [at for at in chosen if lower[at] in self._ambiguous]):
            verdicts = dict(zip(unsure, self.model.posterior(_items(sentences, unsure)).best()))
            chosen = [at for at in chosen if verdicts.get(at, 1)]
        for at in chosen:
            tokens[at] = tokens[at]._replace(words=self._words_of(tokens[at]))
        return [tokens[first:last] for first, last in pairwise(accumulate(map(len, sentences), initial=0))]

    def _words_of(self, token: Token) -> Words:
        form = plain(token.form)
        if self.ambiguous is None:
            return tuple(self.expansions.get(token.form, token.words))
        words = self.expansions.get(form) or _in_case_of(form, self._by_lower[form.lower()])
        if "".join(words).lower() == form.lower() and len(form) == len(token.form) == sum(map(len, words)):
            return tuple(token.form[first:last] for first, last in pairwise(accumulate(map(len, words), initial=0)))
        return tuple(words)


def _in_case_of(form: str, words: list[str]) -> list[str]:
    if form.isupper() and len(form) > 1:
        return [word.upper() for word in words]
    return [words[0].capitalize() if form[0].isupper() else words[0], *words[1:]]


def _sentences(treebank: Examples) -> list[list[Token]]:
    return [tree.tokens for tree in treebank.Y if tree.tokens]


def _readings(treebank: Examples) -> Counter[tuple[str, Words]]:
    counts = Counter[tuple[str, Words]]()
    for (form, words), count in Counter(token[::3] for token in chain.from_iterable(_sentences(treebank))).items():
        counts[plain(form), tuple(map(plain, words))] += count
    return counts


def _examples(treebank: Examples, ambiguous: set[str]) -> Examples:
    def is_ambiguous(token: Token) -> bool:
        return plain(token.form).lower() in ambiguous

    sentences = [tokens for tokens in _sentences(treebank) if ambiguous and any(map(is_ambiguous, tokens))]
    tokens = list(chain.from_iterable(sentences))
    chosen = [at for at, token in enumerate(tokens) if is_ambiguous(token)]
    labels = [int(len(tokens[at].words) > 1) for at in chosen]
    return Examples.unweighted(_items(sentences, chosen), labels, treebank.first)


def _items(sentences: Sequence[Sequence[Token]], chosen: list[int]) -> Items:
    forms = [[(plain(token.form),) for token in tokens] for tokens in sentences]
    attributes = attributes_of(forms, ["word"])
    attributes["last_two"] = codes([form[-2:].lower() for (form,) in chain.from_iterable(forms)])
    return Items.of(_TEMPLATES, list(map(len, forms)), attributes).only(np.array(chosen, np.int64))
