"""The format of SVM-light, SVM-multiclass and SVM-hmm: `target [qid:n] [cost:c] index:value ... [# comment]`.

Consecutive lines with one `qid` are a sequence. Index j is column j in every file, whether or not 0 is used.
In LIBSVM's multi-label files, a target is a list of labels such as `0,2`.
"""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from structsvm.arrays import Matrix, offsets, owners
from structsvm.docstrings import documented
from structsvm.io.atomic import PathLike
from structsvm.io.collector import collector_paused
from structsvm.io.messages import FormatError, shown
from structsvm.io.numerals import NUMBER
from structsvm.io.reader import Example, Reader
from structsvm.io.text import read_lines
from structsvm.terms import FILES

# Weights are dense, so one stray index would otherwise claim gigabytes for each label.
MAX_INDEX = (1 << 25) - 1
MAX_LABEL = (1 << 16) - 1
NO_LABELS = ","  # the target of a multi-label line that has none

_LABELS = re.compile(r"(?:[0-9]{1,9},)+(?:[0-9]{1,9})?")
_COST = re.compile(r"(?<!\S)cost:(\S*)")
_HEAD = re.compile(rf"\s*+(?:({NUMBER.pattern}|{_LABELS.pattern})(?!\S))?\s*+(?:qid:([0-9]{{1,100}})(?!\S))?")
_PAIR = re.compile(rf"[0-9]{{1,100}}+:{NUMBER.pattern}")
_PAIRS = re.compile(rf"(?:\s*+{_PAIR.pattern}(?!\S))*+\s*+")
_WHOLE = re.compile(r"([-+]?[0-9]{1,100})(?:\.0*)?")


class SparseRow(NamedTuple):
    indices: tuple[int, ...]
    values: tuple[float, ...]


@documented(FILES)
def read_svmlight(
    path: PathLike,
    *,
    n_features: int | None = None,
    flat: bool = False,
    labels: bool = True,
    weights: bool | None = None,
    n_labels: int | None = None,
    zero_is_label: bool | None = None,
    encoding: str | None = None,
) -> tuple[Any, ...]:
    """Return a CSR matrix and an array of targets; or, if the lines have a `qid`, a list of each, by sequence.

    Parameters
    ----------
    flat : bool
        Ignore `qid`, so that each line is an example.
    labels : bool
        If False, the targets are ignored and may be missing, and None stands for them.
    weights : bool or None
        Whether to return each example's `cost` too. A file that has costs needs this.
    n_labels : int or None
        The width of the rows of 0 and 1 that multi-label targets become.
    zero_is_label : bool or None
        Whether 0, beside the targets 1 and -1, is a class. If not, it marks a line to leave out. Such a file
        needs this.
    """
    options: dict[str, Any] = {"n_features": n_features, "n_labels": n_labels}
    reader = SvmlightReader(path, read_lines(path, encoding), flat or None, labels, **options)
    with collector_paused():
        examples = [replace(example, source=None) for example in reader]
    if not examples:
        raise FormatError(path, None, "it has no examples")
    examples = reader.without_unlabelled(examples, zero_is_label) if labels else examples
    costs = np.array([example.weight for example in examples])
    if weights is None and labels and (costs != 1).any():
        advice = "pass weights=True and give them to fit as sample_weight, or weights=False to ignore them"
        raise FormatError(path, examples[(costs != 1).argmax()].line, f"the line has a cost; {advice}")
    X = reader.stack([row for example in examples for row in example.inputs])
    Y = reader.targets([label for example in examples for label in example.labels or ()]) if labels else None
    if not reader.flat:
        starts = offsets([len(example.inputs) for example in examples])
        X, Y = [X[start:end] for start, end in pairwise(starts)], Y if Y is None else np.split(Y, starts[1:-1])
    return (X, Y, costs) if weights else (X, Y)


@documented(FILES)
def read_ranking(path: PathLike, *, n_features: int | None = None, encoding: str | None = None) -> tuple[Any, ...]:
    """Return the CSR matrix, the grades and the `qid` of each line of an SVM-rank file, as `RankSVM` takes them.

    The lines of a query may lie anywhere. If no line has a `qid`, None stands for them.
    """
    reader = SvmlightReader(path, read_lines(path, encoding), True, True, n_features=n_features)
    with collector_paused():
        examples = [replace(example, source=None) for example in reader]
    for example in examples:
        if (example.qid is None) != (examples[0].qid is None):
            raise FormatError(
                path, example.line, "some lines have a qid and some have none; give one to all or to none"
            )
        if example.weight != 1:
            raise FormatError(path, example.line, "the line has a cost, which would be lost: use sample_weight")
        if "," in (example.labels or [""])[0]:
            raise FormatError(path, example.line, "a grade is one number, with a point for any decimals")
    grades = reader.targets([label for example in examples for label in example.labels or ()])
    qid = None if examples[0].qid is None else np.array([example.qid for example in examples])
    return reader.stack([example.inputs[0] for example in examples]), grades, qid


class SvmlightReader(Reader):
    """Inputs are `SparseRow`s. Labels are targets in one spelling, so that `+1`, `1` and `1.0` are all "1"."""

    format = "svmlight"

    def __init__(self, *source: Any, n_features: int | None = None, n_labels: int | None = None) -> None:
        super().__init__(*source)
        self.multi_label = bool(n_labels) or any(_LABELS.match(text) for _, text in self.sample)
        self.n_labels = n_labels
        if n_features is not None and not 0 < n_features <= MAX_INDEX + 1:
            raise ValueError(f"n_features must be from 1 to the limit of {MAX_INDEX + 1:,}, found {n_features!r}")
        self._fixed, self.largest_ignored = n_features is not None, 0
        self.n_features = n_features or 1  # unless fixed, it grows as the file is read

    @property
    def layout(self) -> dict[str, Any]:
        return {"n_features": self.n_features, "n_labels": self.n_labels}

    def targets(self, labels: list[str]) -> Any:
        """Return the labels as an array of numbers, or for a multi-label file as rows of 0 and 1."""
        if not self.multi_label:
            kind = int if all(label.lstrip("-").isdigit() for label in set(labels)) else float
            return np.array(list(map(kind, labels)))
        lists, limit = [list(filter(None, label.split(","))) for label in labels], self.n_labels or MAX_LABEL + 1
        for label in set(chain.from_iterable(lists)):
            if not label.isdigit() or int(label) >= limit:
                raise self._error(None, f"in a multi-label file, a label is from 0 to {limit - 1:,}; found {label}")
        columns = np.array(list(chain.from_iterable(lists)), np.int64)
        self.n_labels = self.n_labels or int(columns.max(initial=0)) + 1
        table = np.zeros((len(lists), self.n_labels), np.int8)
        table[owners(offsets(list(map(len, lists)))), columns] = 1
        return table

    def without_unlabelled(
        self, examples: list[Any], zero_is_label: bool | None, known: Iterable[str] = ()
    ) -> list[Any]:
        """In SVM-light's binary files the target 0 marks an unlabelled example, but in LIBSVM's it is a class.

        `known` has the targets of a model's earlier examples.
        """
        if zero_is_label or not self.flat or {*known, *(each.labels[0] for each in examples)} != {"-1", "0", "1"}:
            return examples
        if zero_is_label is None:
            line = next(example.line for example in examples if example.labels == ["0"])
            raise self._error(
                line,
                "beside the targets 1 and -1, 0 may be a third class or mark an unlabelled line; to say which, give "
                "--zero-is-label or --no-zero-is-label, or zero_is_label=True or False",
            )
        return [example for example in examples if example.labels != ["0"]]

    def stack(self, inputs: list[SparseRow]) -> Matrix:
        starts = offsets([len(row.indices) for row in inputs])
        indices = np.fromiter(chain.from_iterable(row.indices for row in inputs), np.int32, starts[-1])
        values = np.fromiter(chain.from_iterable(row.values for row in inputs), np.float64, starts[-1])
        narrow = starts.astype(np.int32) if starts[-1] < 2**31 else starts
        matrix = sparse.csr_array((values, indices, narrow), shape=(len(inputs), self.n_features))
        matrix.sort_indices()
        return matrix

    def _examples(self) -> Iterator[Example]:
        example, comments, asked_flat = None, "", self.flat
        for number, text in self._lines:
            if not (data := text.partition("#")[0]).strip():
                comments += text + "\n" if text.strip() else ""
                continue
            try:
                data, cost = _without_cost(data) if "cost:" in data else (data, 1.0)
                target, qid, row = self._item(data)
            except ValueError as error:
                raise self._error(number, str(error)) from None
            if self.flat is None:
                self.flat = qid is None
            if qid is None and not self.flat:
                raise self._error(number, "the line has no qid; in a file of sequences, every line needs one")
            if qid is not None and self.flat and not asked_flat:
                raise self._error(number, "the line has a qid, but those above have none; give one to all or to none")
            if example is not None and qid != example.qid:
                yield self._finished(example)
                example = None
            example = example or Example(number, [], None, [], qid=qid, weight=cost)
            if cost not in (1.0, example.weight):
                raise self._error(number, "a sequence has one cost, which is on its first line")
            example.inputs.append(row)
            example.source.append((number, comments, target, text))
            comments = ""
            if self.flat:
                yield self._finished(example)
                example = None
        if example is not None:
            yield self._finished(example)
        self.tail = comments

    def _finished(self, example: Example) -> Example:
        numbers, _, targets, _ = zip(*example.source)
        self.multi_label = self.multi_label or "," in targets[0]
        labels = [target or NO_LABELS * self.multi_label for target in targets]
        example.labels = self._complete(labels, numbers, "the target at the start of the line is missing")
        return example

    def _item(self, data: str) -> tuple[str, int | None, SparseRow]:
        head: Any = _HEAD.match(data)
        if not _PAIRS.fullmatch(pairs := data[head.end() :]):
            raise ValueError(_fault(pairs, is_first=not head[0].strip()))
        numbers = pairs.replace(":", " ").split()
        indices, values = tuple(map(int, numbers[::2])), tuple(map(float, numbers[1::2]))
        if len(set(indices)) < len(indices):
            ordered = sorted(indices)
            raise ValueError(f"the index {next(a for a, b in pairwise(ordered) if a == b)} comes twice")
        if any(map(math.isinf, values)):
            raise ValueError("a value is outside the range of a float")
        if (largest := max(indices, default=0)) >= self.n_features:
            if self._fixed:
                self.largest_ignored = max(self.largest_ignored, largest)
                values = tuple([value for index, value in zip(indices, values) if index < self.n_features])
                indices = tuple([index for index in indices if index < self.n_features])
            elif largest > MAX_INDEX:
                raise ValueError(f"the index {largest} is over the limit of {MAX_INDEX:,}; number the features from 1")
            else:
                self.n_features = largest + 1
        return _spelling(head[1]) if head[1] else "", head[2] and int(head[2]), SparseRow(indices, values)

    def _rendered(self, example: Example, labels: list[str]) -> Iterator[str]:
        if strays := [label for label in labels if not (NUMBER.fullmatch(label) or self.multi_label)]:
            raise ValueError(f"the label {strays[0]!r} cannot be written as svmlight, whose targets are numbers")
        for (_, comments, target, text), label in zip(example.source, labels):
            text = text.strip()
            yield comments + label.strip(NO_LABELS) + (re.sub(r"^[^\s#]*", "", text) if target else f" {text}")


def _without_cost(data: str) -> tuple[str, float]:
    costs = _COST.findall(data) or ["1"]
    if len(costs) > 1 or not NUMBER.fullmatch(costs[0]) or not 0 <= float(costs[0]) < math.inf:
        raise ValueError(f"a line has one cost, which is a number from 0; found {shown(costs[-1])}")
    return _COST.sub("", data), float(costs[0])


def _fault(pairs: str, is_first: bool) -> str:
    fields = pairs.split()
    stray = next(field for field in fields if not _PAIR.fullmatch(field))
    if is_first and stray == fields[0] and ":" not in stray:
        return f"the target must be one number, found {shown(stray)}; a comment starts with '#'"
    if stray.startswith("qid:"):
        return f"a qid is a whole number of up to 100 digits and comes just after the target, found {shown(stray)}"
    return f"expected index:value, as in 3:0.5, found {shown(stray)}"


def _spelling(target: str) -> str:
    if "," in target:
        return target
    if whole := _WHOLE.fullmatch(target):
        return str(int(whole[1]))
    if math.isinf(value := float(target)):
        raise ValueError(f"the target {shown(target)} is outside the range of a float")
    return str(int(value)) if value.is_integer() else repr(value)
