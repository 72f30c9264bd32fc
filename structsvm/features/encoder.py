"""One front door for the features of nodes, whether they are dense, sparse or named."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from structsvm.arrays import Ints
from structsvm.features.named import from_pandas, index_rows, is_named
from structsvm.features.numeric import stack_matrices, with_constant
from structsvm.features.vocabulary import Buckets, Vocabulary
from structsvm.pickling import public
from structsvm.weights.space import Rows

MAX_BUCKETS = 1 << 26


@public()
class Features(NamedTuple):
    """Features that are learnt from the training set, whether dense, sparse or named.

    `intercept` appends a constant 1. `min_count` drops the named features that occur less often, and `n_buckets`
    hashes them instead of keeping a vocabulary.
    """

    intercept: bool = False
    min_count: int = 1
    n_buckets: int | None = None

    def check(self) -> None:
        if not isinstance(self.intercept, bool | np.bool_):
            raise ValueError(f"fit_intercept must be True or False, got {self.intercept!r}")
        if not isinstance(self.min_count, Integral) or self.min_count < 1:
            raise ValueError(f"min_count must be an integer, at least 1, got {self.min_count!r}")
        if self.n_buckets is not None:
            whole = isinstance(self.n_buckets, Integral) and not isinstance(self.n_buckets, bool)
            if not whole or not 1 <= self.n_buckets <= MAX_BUCKETS:
                raise ValueError(
                    f"n_buckets must be None or from 1 to the limit of {MAX_BUCKETS:,}, got {self.n_buckets!r}"
                )
            if self.min_count > 1:
                raise ValueError("min_count needs a vocabulary, and n_buckets keeps none: use one or the other")


@dataclass
class FeatureEncoder:
    """Turns examples into `Rows`. Each example is a matrix, or a sequence of named rows."""

    intercept: bool
    n_inputs: int
    vocabulary: Vocabulary | Buckets | None = None

    @classmethod
    def learn(cls, examples: Sequence[Any], options: Features) -> tuple["FeatureEncoder", Rows]:
        """Discover the features of the training examples, and encode those."""
        options.check()
        examples, intercept = _without_pandas(examples), bool(options.intercept)
        if not _are_named(examples):
            if options.min_count > 1 or options.n_buckets is not None:
                raise ValueError("min_count and n_buckets are for named features, but these are numeric")
            rows = _stack(examples, None, intercept, 0)
            return cls(intercept, rows.matrix.shape[1] - intercept), rows
        vocabulary = Vocabulary() if options.n_buckets is None else Buckets(int(options.n_buckets))
        matrix, starts = index_rows(examples, vocabulary, learn=True, intercept=False)
        if options.min_count > 1 and vocabulary.names is not None:
            kept = _frequent(np.bincount(matrix.indices, minlength=len(vocabulary)), options.min_count)
            vocabulary, matrix = Vocabulary([vocabulary.names[column] for column in kept.tolist()]), matrix[:, kept]
        return cls(intercept, len(vocabulary), vocabulary), Rows(with_constant(matrix) if intercept else matrix, starts)

    @classmethod
    def summarise(cls, examples: Sequence[Any], options: Features) -> tuple[dict[str, Any], Ints]:
        """Return what `merged` needs to know of one partition of a training set, and the offsets of its rows."""
        options.check()
        encoder, rows = cls.learn(examples, Features(False, 1, options.n_buckets))
        counts = None if encoder.names is None else np.bincount(rows.matrix.indices, minlength=encoder.n_inputs)
        return encoder.state() | {"counts": counts}, rows.starts

    @classmethod
    def merged(cls, summaries: Sequence[dict[str, Any]], options: Features) -> "FeatureEncoder":
        if len(kinds := {"named" if each["names"] is not None else each["n_inputs"] for each in summaries}) > 1:
            raise ValueError(f"the partitions differ in their kind or number of features: {sorted(kinds, key=str)}")
        if summaries[0]["names"] is None:
            if options.min_count > 1:
                raise ValueError("min_count is for named features, but these are numeric")
            return cls.from_state(summaries[0] | {"intercept": options.intercept})
        every = Vocabulary()
        columns = np.concatenate([every.columns(each["names"], learn=True) for each in summaries])
        kept = _frequent(
            np.bincount(columns, np.concatenate([each["counts"] for each in summaries])), options.min_count
        )
        return cls(bool(options.intercept), len(kept), Vocabulary([every.names[column] for column in kept.tolist()]))

    @property
    def n_features(self) -> int:
        """The number of features, with the constant one."""
        return self.n_inputs + self.intercept

    @property
    def names(self) -> list[str] | None:
        return None if self.vocabulary is None else self.vocabulary.names

    @property
    def all_names(self) -> list[Any] | None:
        """The names, and None for the constant feature."""
        return None if self.names is None else self.names + [None] * self.intercept

    def grown(self, examples: Sequence[Any], options: Features) -> "FeatureEncoder":
        """Return an encoder that also knows the named features of more examples."""
        if self.names is None or not _are_named(_without_pandas(examples)):
            return self
        new, rows = FeatureEncoder.learn(examples, Features())
        frequent = np.bincount(rows.matrix.indices, minlength=new.n_inputs) >= options.min_count
        return self.with_names(list(dict.fromkeys([*self.names, *compress(new.names or (), frequent)])))

    def with_names(self, names: list[str]) -> "FeatureEncoder":
        return FeatureEncoder(self.intercept, len(names), Vocabulary(names))

    def encode(self, examples: Sequence[Any], first_example: int = 0) -> Rows:
        named, examples = self.vocabulary is not None, _without_pandas(examples)
        if _are_named(examples) is (not named):
            had, has = ("named", "numeric") if named else ("numeric", "named")
            raise ValueError(f"the model was trained on {had} features, but these examples have {has} ones")
        if self.vocabulary is not None:
            return index_rows(examples, self.vocabulary, False, self.intercept, first_example)
        return _stack(examples, self.n_inputs, self.intercept, first_example)

    def warn_if_unknown(self, matrix: Any) -> None:
        """Unseen names are ignored, so inputs of the wrong kind would get outputs like any other."""
        if self.names is not None and matrix.shape[0] and not (matrix.indices < self.n_inputs).any():
            warnings.warn(
                "the model knows no feature of these inputs, so its outputs ignore them; are the format and the "
                "features right? To tag words with a tagger from the command line, open it with Tagger.load",
                stacklevel=2,
            )

    def state(self) -> dict[str, Any]:
        hashed = {"hashed": True} if isinstance(self.vocabulary, Buckets) else {}
        return {"intercept": self.intercept, "n_inputs": self.n_inputs, "names": self.names} | hashed

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "FeatureEncoder":
        names, size = state["names"], int(state["n_inputs"])
        if size < 0 or (names is not None and len(names) != size):
            raise ValueError("the feature names do not match the number of features")
        if state.get("hashed"):
            Features(n_buckets=size).check()
            return cls(bool(state["intercept"]), size, Buckets(size))
        return cls(bool(state["intercept"]), size, None if names is None else Vocabulary(names))


def _frequent(counts: Ints, min_count: int) -> Ints:
    if not len(kept := np.flatnonzero(counts >= min_count)):
        raise ValueError(f"no feature occurs min_count={min_count} times; the most is {counts.max(initial=0)}")
    return kept


class OnDemand(Sequence[Any]):
    """`function(item)` for each item, worked out whenever it is read: feature strings take much memory."""

    def __init__(self, function: Callable[[Any], Any], items: Sequence[Any]) -> None:
        self._function, self._items = function, items

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: Any) -> Any:
        items = self._items[index]
        return OnDemand(self._function, items) if isinstance(index, slice) else self._function(items)

    def __iter__(self) -> Iterator[Any]:
        return map(self._function, self._items)


class RowPerExample(list[Any]):
    """A list of one matrix, whose rows are separate examples."""


def _without_pandas(examples: Sequence[Any]) -> Sequence[Any]:
    if isinstance(examples, OnDemand) or not any(hasattr(kind, "to_numpy") for kind in set(map(type, examples))):
        return examples
    return [from_pandas(x) for x in examples]


def _stack(examples: Sequence[Any], n_inputs: int | None, intercept: bool, first_example: int) -> Rows:
    return stack_matrices(examples, n_inputs, intercept, first_example, isinstance(examples, RowPerExample))


def _are_named(examples: Sequence[Any]) -> bool | None:
    """Judge by the first row that has a feature; None if no row has."""
    for x in examples:
        if sparse.issparse(x) or not isinstance(x, list | tuple | np.ndarray) or getattr(x, "ndim", 1) == 0:
            return False if hasattr(x, "shape") else None
        for row in x:
            if (named := is_named(row)) is not None:
                return named
    return None
