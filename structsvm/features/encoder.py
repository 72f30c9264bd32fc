"""One front door for the features of nodes, whether they are dense, sparse or named."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress
from numbers import Integral
from typing import Any, NamedTuple, Self, cast

import numpy as np
from scipy import sparse

from structsvm.arrays import Array, Ints, Matrix, State
from structsvm.docstrings import documented
from structsvm.features.name_templates import Templated
from structsvm.features.named import from_pandas, index_rows, is_named
from structsvm.features.numeric import stack_matrices, with_constant
from structsvm.features.on_demand import OnDemand
from structsvm.features.vocabulary import Buckets, Vocabulary
from structsvm.pickling import public
from structsvm.terms import LABELLING
from structsvm.weights.axes import Axis, Tally
from structsvm.weights.blocks import Rows

MAX_BUCKETS = 1 << 26


@public()
@documented(LABELLING)
class Features(NamedTuple):
    """Features that are learnt from the training set, whether dense, sparse or named.

    Parameters
    ----------
    intercept : bool
        Append a constant feature 1.
    """

    intercept: bool = False
    min_count: int = 1
    n_buckets: int | None = None

    def check(self) -> None:
        """Raise `ValueError` unless the options go together."""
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
class FeatureEncoder(Axis):
    """The features of a block, which turn examples into `Rows`. An example is a matrix, or a sequence of named rows."""

    kind = "features"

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
        if options.min_count == 1:
            rows = index_rows(examples, vocabulary, learn=True, intercept=intercept)
            return cls(intercept, len(vocabulary), vocabulary), rows
        matrix, starts = index_rows(examples, vocabulary, learn=True, intercept=False)
        kept = _frequent(np.bincount(matrix.indices, minlength=len(vocabulary)), options.min_count)
        names, matrix = cast(list[str], vocabulary.names), matrix[:, kept]
        rows = Rows(with_constant(matrix) if intercept else matrix, starts)
        return cls(intercept, len(kept), Vocabulary([names[column] for column in kept.tolist()])), rows

    @classmethod
    def count(cls, examples: Sequence[Any], options: Features) -> Tally:
        """Count the features of a partition of a training set, or of more examples."""
        options.check()
        if _are_named(_without_pandas(examples)) is None:
            return Tally(None, partial(cls._total, options))
        encoder, rows = cls.learn(examples, Features(False, 1, options.n_buckets))
        counts = None if encoder.names is None else np.bincount(rows.matrix.indices, minlength=encoder.n_inputs)
        return Tally(encoder.state() | {"counts": counts}, partial(cls._total, options))

    @classmethod
    def _total(cls, options: Features, partitions: list[State | None], known: Self | None) -> "FeatureEncoder":
        counted = [each for each in partitions if each is not None]
        if known is not None and (not counted or known.names is None or counted[0]["names"] is None):
            return known
        if not counted:
            raise ValueError("every example is empty: there are no features to learn from")
        kinds = {each["n_inputs"] if each["names"] is None else "named" for each in counted}
        if len(kinds) > 1:
            raise ValueError(f"the partitions differ in their kind or number of features: {sorted(kinds, key=str)}")
        if counted[0]["names"] is None:
            if options.min_count > 1:
                raise ValueError("min_count is for named features, but these are numeric")
            return cls.from_state(counted[0] | {"intercept": options.intercept})
        every = Vocabulary()
        columns = np.concatenate([every.columns(each["names"], learn=True) for each in counted])
        counts = np.bincount(columns, np.concatenate([each["counts"] for each in counted]))
        if known is not None:
            names = [*(known.names or ()), *compress(every.names, counts >= options.min_count)]
            return known.with_names(list(dict.fromkeys(names)))
        names = [every.names[column] for column in _frequent(counts, options.min_count).tolist()]
        return cls(bool(options.intercept), len(names), Vocabulary(names))

    def __len__(self) -> int:
        """Return the number of features, with the constant one."""
        return self.n_inputs + self.intercept

    @property
    def names(self) -> list[str] | None:
        return None if self.vocabulary is None else self.vocabulary.names

    @property
    def keys(self) -> list[str | None] | None:
        """The names, and None for the constant feature."""
        return None if self.names is None else [*self.names, *[None] * self.intercept]

    @cached_property
    def words(self) -> frozenset[str]:
        """The values of the named feature `word`."""
        return frozenset(name.removeprefix("word=") for name in self.names or () if name.startswith("word="))

    def only(self, is_kept: Array) -> "FeatureEncoder":
        """Return an encoder of some of the named features."""
        return self.with_names(list(compress(self.names or (), is_kept)))

    def with_names(self, names: list[str]) -> "FeatureEncoder":
        return FeatureEncoder(self.intercept, len(names), Vocabulary(names))

    def encode(self, examples: Sequence[Any], first_example: int = 0) -> Rows:
        if isinstance(examples, Indexed):
            return examples.rows
        if isinstance(examples, Templated) and self.vocabulary is not None:
            return index_rows(examples, self.vocabulary, False, self.intercept)
        named, examples = self.vocabulary is not None, _without_pandas(examples)
        if _are_named(examples) is (not named):
            had, has = ("named", "numeric") if named else ("numeric", "named")
            raise ValueError(f"the model was trained on {had} features, but these examples have {has} ones")
        if self.vocabulary is not None:
            return index_rows(examples, self.vocabulary, False, self.intercept, first_example)
        return _stack(examples, self.n_inputs, self.intercept, first_example)

    def knows_none(self, matrix: Matrix) -> bool:
        """Say whether some encoded rows have no named feature at all."""
        return self.names is not None and matrix.shape[0] > 0 and not np.count_nonzero(matrix.indices < self.n_inputs)

    def state(self) -> State:
        hashed = {"hashed": True} if isinstance(self.vocabulary, Buckets) else {}
        return {"intercept": self.intercept, "n_inputs": self.n_inputs, "names": self.names} | hashed

    @classmethod
    def from_state(cls, state: State) -> Self:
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


class Indexed(Sequence[Matrix]):
    """Examples that an encoder has already turned into rows, so that several fits share that work."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows.starts) - 1

    def __getitem__(self, index: Any) -> Any:
        matrix, starts = self.rows
        if not isinstance(index, slice):
            return matrix[starts[index] : starts[index + 1]]
        first, last, _ = index.indices(len(self))
        return Indexed(Rows(matrix[starts[first] : starts[last]], starts[first : last + 1] - starts[first]))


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
    if isinstance(examples, Templated):
        return examples.has_tokens or None
    for x in examples:
        if sparse.issparse(x) or not isinstance(x, list | tuple | np.ndarray) or getattr(x, "ndim", 1) == 0:
            return False if hasattr(x, "shape") else None
        for row in x:
            if (named := is_named(row)) is not None:
                return named
    return None
