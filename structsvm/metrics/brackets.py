"""Labelled-bracket scores, as Sekine and Collins's EVALB gives them with `COLLINS.prm`.

A bracket is (label, start, end), counted after each tree's punctuation and traces are deleted by its own tags.
Brackets match as a multiset. As in EVALB, every rate is a percentage, and is 0 if there is nothing to divide by.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np
from nltk.tree import Tree

from structsvm.arrays import Floats
from structsvm.docstrings import documented
from structsvm.io.cleaning import MAX_DEPTH, TOO_DEEP, TRACE, clean_tree, is_preterminal
from structsvm.io.phrases import ROOT_LABELS
from structsvm.io.trees import with_escaped_brackets
from structsvm.metrics.rates import percent
from structsvm.terms import SCORING

# COLLINS.prm has one list of deleted labels and one of equal labels, and each applies to tags and phrases alike.
_DELETED = frozenset(["TOP", TRACE, ",", ":", "``", "''", "."])
_EQUAL = {"PRT": "ADVP"}
_CUTOFF = 40
_SUFFIX = re.compile(r"[-=].*")

_Bracket = tuple[str, int, int]


@dataclass(frozen=True)
class Counts:
    """Numbers of brackets, and the rates that follow from them."""

    n_matched: int
    n_gold: int
    n_parsed: int

    @property
    def recall(self) -> float:
        return percent(self.n_matched, self.n_gold)

    @property
    def precision(self) -> float:
        return percent(self.n_matched, self.n_parsed)

    @property
    def f1(self) -> float:
        return percent(2 * self.n_matched, self.n_gold + self.n_parsed)

    def as_dict(self) -> dict[str, Any]:
        return {"recall": self.recall, "precision": self.precision, "f1": self.f1, **asdict(self)}


@dataclass(frozen=True)
class Sentence(Counts):
    """One row of EVALB's table. `length` counts punctuation and `n_words` does not; `cause` explains a failure."""

    length: int
    status: Literal["valid", "error", "skipped"] = "valid"
    n_crossing: int = 0
    n_words: int = 0
    n_correct_tags: int = 0
    cause: str | None = None

    @property
    def tagging_accuracy(self) -> float:
        return percent(self.n_correct_tags, self.n_words)


@dataclass(frozen=True)
class Summary(Counts):
    """One of EVALB's summaries. The last five figures are always over the valid sentences."""

    n_sentences: int
    n_errors: int
    n_skipped: int
    n_valid: int
    complete_match: float
    average_crossing: float
    no_crossing: float
    two_or_fewer_crossing: float
    tagging_accuracy: float


@dataclass(frozen=True)
class BracketScores:
    """What `evalb` returns. `by_label` starts with the label that is commonest in the gold trees."""

    overall: Summary
    up_to_40: Summary
    by_label: dict[str, Counts] = field(repr=False)
    sentences: tuple[Sentence, ...] = field(repr=False)
    count_failures: bool

    @property
    def f1(self) -> float:
        return self.overall.f1

    def interval(
        self, level: float = 0.95, n_resamples: int = 1000, random_state: int | None = 0
    ) -> tuple[float, float]:
        """Return a percentile bootstrap interval of the overall F1, from resampling whole sentences."""
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, such as 0.95; found {level!r}")
        if n_resamples < 1:
            raise ValueError(f"n_resamples must be at least 1, found {n_resamples!r}")
        counts = np.array([(row.n_matched, row.n_gold, row.n_parsed) for row in self.sentences])
        rng = np.random.default_rng(random_state)
        f1s = [Counts(*rng.choice(counts, len(counts)).sum(axis=0)).f1 for _ in range(n_resamples)]
        low, high = np.quantile(f1s, [(1 - level) / 2, (1 + level) / 2])
        return float(low), float(high)

    def as_dict(self, *, sentences: bool = False) -> dict[str, Any]:
        """Return plain values for JSON, with each sentence's record if asked."""
        result = {
            "count_failures": self.count_failures,
            "overall": self.overall.as_dict(),
            "up_to_40": self.up_to_40.as_dict(),
            "by_label": {label: counts.as_dict() for label, counts in self.by_label.items()},
        }
        return result | {"sentences": [row.as_dict() for row in self.sentences]} if sentences else result


@documented(SCORING)
def evalb(
    gold: Iterable[Tree], parsed: Iterable[Tree | None], *, count_failures: bool = False, gold_punctuation: bool = False
) -> BracketScores:
    """Score each parse against the gold tree in the same position, as EVALB does.

    A sentence is skipped if its parse is None or has no words, and is an error if the two trees' words differ.

    Parameters
    ----------
    count_failures : bool
        Count the gold brackets of those sentences as missed. EVALB leaves them out, so that a failure costs
        nothing.
    gold_punctuation : bool
        Let the gold tags say which words of both trees are punctuation, so that a wrong tag is no error.
    """
    if isinstance(gold, Tree | str) or isinstance(parsed, Tree | str):
        raise TypeError("gold and parsed must be lists of trees; use [tree] for one, or read_trees(path) for a file")
    gold, parsed = list(gold), list(parsed)
    if len(gold) != len(parsed):
        raise ValueError(
            f"the numbers of trees differ: {len(gold):,} gold and {len(parsed):,} parsed; "
            "a failed parse keeps its place, as None or (())"
        )
    if not gold:
        raise ValueError("there are no trees to score")
    sentences = []
    matched_labels, gold_labels, parsed_labels = Counter[str](), Counter[str](), Counter[str]()
    for number, (gold_tree, parse) in enumerate(zip(gold, parsed), 1):
        truth = _reduced(gold_tree, f"gold tree {number}")
        guess = _Reduced() if parse is None else _reduced(parse, f"parse {number}", truth.kept * gold_punctuation)
        if cause := _failure(truth.words, guess.words):
            missed = truth.brackets if count_failures else []
            status: Literal["error", "skipped"] = "error" if guess.words else "skipped"
            sentences.append(Sentence(0, len(missed), 0, truth.length, status, cause=cause))
            gold_labels.update(label for label, _, _ in missed)
            continue
        matched = list((Counter(truth.brackets) & Counter(guess.brackets)).elements())
        sentences.append(_compared(truth, guess, len(matched)))
        matched_labels.update(label for label, _, _ in matched)
        gold_labels.update(label for label, _, _ in truth.brackets)
        parsed_labels.update(label for label, _, _ in guess.brackets)
    labels = sorted(gold_labels | parsed_labels, key=lambda label: (-gold_labels[label], label))
    return BracketScores(
        overall=_summary(sentences),
        up_to_40=_summary([row for row in sentences if row.length <= _CUTOFF]),
        by_label={label: Counts(matched_labels[label], gold_labels[label], parsed_labels[label]) for label in labels},
        sentences=tuple(sentences),
        count_failures=count_failures,
    )


@dataclass
class _Reduced:
    """What EVALB sees of a tree. A bare word, which EVALB cannot read, has the tag None."""

    length: int = 0
    words: list[Any] = field(default_factory=list)
    tags: list[str | None] = field(default_factory=list)
    brackets: list[_Bracket] = field(default_factory=list)
    kept: list[bool] = field(default_factory=list)  # of each word but the traces: whether it is no punctuation

    def add(self, word: Any, tag: str | None) -> None:
        if tag == TRACE:
            return
        if self.length == len(self.kept):
            self.kept.append(tag not in _DELETED)
        if self.kept[self.length]:
            self.words.append(word)
            self.tags.append(tag and _EQUAL.get(tag, tag))
        self.length += 1


def _reduced(tree: Tree, name: str, kept: Sequence[bool] = ()) -> _Reduced:
    if not isinstance(tree, Tree):
        raise TypeError(f"{name}: expected an nltk.Tree, found {type(tree).__name__}")
    result = _Reduced(kept=list(kept))
    stack: list[tuple[str, int, Iterator[Any]]] = [("TOP", 0, iter([tree]))]
    while stack:
        for child in stack[-1][2]:
            if not isinstance(child, Tree):
                result.add(child, None)
            elif len(stack) > MAX_DEPTH:
                raise ValueError(f"{name}: {TOO_DEEP}")
            elif is_preterminal(child):
                result.add(child[0], str(child.label()))
            else:
                stack.append((_SUFFIX.sub("", str(child.label())), len(result.words), iter(child)))
                break
        else:
            label, start, _ = stack.pop()
            if start < len(result.words) and label not in _DELETED:
                result.brackets.append((_EQUAL.get(label, label), start, len(result.words)))
    return result


def _failure(gold: list[Any], parsed: list[Any]) -> str | None:
    if not parsed:
        return "the parse has no words to score"
    if len(gold) != len(parsed):
        return f"the gold tree has {len(gold)} words and the parse {len(parsed)}, without those tagged as punctuation"
    for expected, found in zip(gold, parsed):
        if expected != found:
            return f"the gold tree has the word {expected!r} where the parse has {found!r}"
    return None


def _compared(truth: _Reduced, guess: _Reduced, n_matched: int) -> Sentence:
    spans = {(start, end) for _, start, end in truth.brackets}
    n_crossing = sum(
        any(left < start < right < end or start < left < end < right for left, right in spans)
        for _, start, end in guess.brackets
        if (start, end) not in spans
    )
    return Sentence(
        n_matched=n_matched,
        n_gold=len(truth.brackets),
        n_parsed=len(guess.brackets),
        length=truth.length,
        n_crossing=n_crossing,
        n_words=len(truth.words),
        n_correct_tags=sum(expected == found for expected, found in zip(truth.tags, guess.tags)),
    )


def _summary(rows: Sequence[Sentence]) -> Summary:
    valid = [row for row in rows if row.status == "valid"]
    return Summary(
        n_matched=sum(row.n_matched for row in rows),
        n_gold=sum(row.n_gold for row in rows),
        n_parsed=sum(row.n_parsed for row in rows),
        n_sentences=len(rows),
        n_errors=sum(row.status == "error" for row in rows),
        n_skipped=sum(row.status == "skipped" for row in rows),
        n_valid=len(valid),
        complete_match=percent(sum(row.n_matched == row.n_gold == row.n_parsed for row in valid), len(valid)),
        average_crossing=sum(row.n_crossing for row in valid) / max(len(valid), 1),
        no_crossing=percent(sum(row.n_crossing == 0 for row in valid), len(valid)),
        two_or_fewer_crossing=percent(sum(row.n_crossing <= 2 for row in valid), len(valid)),
        tagging_accuracy=percent(sum(row.n_correct_tags for row in valid), sum(row.n_words for row in valid)),
    )


def bracket_scores(
    gold: Sequence[Tree], parsed: Sequence[Tree | None], count_failures: bool = False, gold_punctuation: bool = False
) -> BracketScores:
    """Score every sentence. A mark that a parser mistags would make EVALB leave its sentence out.

    So the gold tags say what is punctuation. With `count_failures` alone, each tree's own do, and such a sentence
    counts against recall. The outer bracket never counts, as a parser gets that one for nothing.
    """

    def under_top(tree: Any) -> Any:
        if not isinstance(tree, Tree):
            return tree
        tree = with_escaped_brackets(tree)
        return Tree("TOP", list(tree)) if tree.label() in ROOT_LABELS else tree

    # EVALB knows only the Penn Treebank's empty elements.
    gold = [(isinstance(tree, Tree) and clean_tree(tree, function_tags=False)) or tree for tree in gold]
    options = {"count_failures": True, "gold_punctuation": gold_punctuation or not count_failures}
    return evalb(map(under_top, gold), map(under_top, parsed), **options)


def weighted_f1(gold: Sequence[Any], parsed: Sequence[Any], sample_weight: Floats) -> float:
    """Return the bracket F1, from 0 to 1."""
    rows = bracket_scores(gold, parsed).sentences
    matched, total = sample_weight @ np.array([(2 * row.n_matched, row.n_gold + row.n_parsed) for row in rows])
    return float(matched / total) if total else 0.0
