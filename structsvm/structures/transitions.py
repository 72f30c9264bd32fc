"""The transitions that a chain may not have, and the features that its transitions get."""

from collections.abc import Collection
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Floats, Ints, piece_at
from structsvm.core.batches import CellTable, Tables
from structsvm.errors import ExampleError
from structsvm.features.encoder import FeatureEncoder
from structsvm.features.numeric import place
from structsvm.structures.labels import LabelSet
from structsvm.structures.schemes import ill_formed, is_scheme


class Forbidden(NamedTuple):
    """Each entry is 0, or minus infinity for what is forbidden."""

    pairs: Floats  # (labels, labels)
    first: Floats  # (labels,)
    last: Floats

    @classmethod
    def of(cls, forbidden: Any, labels: LabelSet) -> "Forbidden":
        """`forbidden` is a scheme such as "BIO", or a list of those and of pairs. None is the start or the end."""
        table = np.zeros((len(labels) + 1, len(labels) + 1))
        if not is_scheme(forbidden) and (isinstance(forbidden, str) or not isinstance(forbidden, Collection)):
            raise ValueError(f"forbidden must be 'BIO', 'BIOES', 'IOE' or a list of pairs of labels, got {forbidden!r}")
        for rule in [forbidden] if isinstance(forbidden, str) else forbidden:
            if is_scheme(rule):
                table[ill_formed(rule, tuple(labels.labels))] = -np.inf
                continue
            if not isinstance(rule, list | tuple | np.ndarray) or len(rule) != 2:
                raise ValueError(f"a forbidden transition is a pair (label, next label), got {rule!r}")
            try:
                table[tuple(-1 if label is None else labels.encode([label])[0] for label in rule)] = -np.inf
            except ValueError as error:
                raise ValueError(f"forbidden transition {rule!r}: {error}") from None
        return cls(table[:-1, :-1].copy(), table[-1, :-1], table[:-1, -1])

    def masks(self, starts: Ints, n_hidden: int) -> Tables:
        """Return the masks of the nodes and edges of some chains."""
        is_end = np.zeros(starts[-1] + 1, np.int64)
        is_end[starts] = 1
        index = is_end[:-1] + 2 * is_end[1:]
        ends = np.array([np.zeros(len(self.first)), self.first, self.last, self.first + self.last])
        pairs = self.pairs
        if n_hidden > 1:
            ends, pairs = ends.repeat(n_hidden, axis=1), pairs.repeat(n_hidden, axis=0).repeat(n_hidden, axis=1)
        return [CellTable(ends, index), CellTable(pairs.reshape(1, -1))]

    def check(self, columns: Ints, starts: Ints, labels: LabelSet) -> None:
        """Refuse true outputs that no prediction could equal."""
        before, filled = np.roll(columns, 1), np.flatnonzero(np.diff(starts))
        faults, first, last = self.pairs[before, columns], starts[filled], starts[filled + 1] - 1
        faults[first] = self.first[columns[first]]
        faults[last] += self.last[columns[last]]
        if faults.any():
            token = int(np.flatnonzero(faults)[0])
            previous = labels.labels[before[token]]
            where = f"after {previous!r}" if piece_at(starts, token)[1] else "at the start"
            where = "at the end" if token in last and self.last[columns[token]] else where
            raise ExampleError(
                *place(starts, token, 0),
                f"the true label {labels.labels[columns[token]]!r} is forbidden {where}. "
                "Correct the labels, or forbid transitions only in predict",
            )


def selected_columns(wanted: Any, encoder: FeatureEncoder) -> Ints | None:
    """Return the columns of the tokens' features that `transition_features` stands for."""
    if wanted is None or isinstance(wanted, bool | np.bool_):
        return np.arange(encoder.n_inputs) if wanted else None
    items = [wanted] if isinstance(wanted, str) or not isinstance(wanted, Collection) else list(wanted)
    if encoder.names is not None and all(isinstance(item, str) for item in items):
        for prefix in items:
            if not any(name.startswith(prefix) for name in encoder.names):
                raise ValueError(f"transition_features: no feature's name starts with {prefix!r}")
        return np.flatnonzero([name.startswith(tuple(items)) for name in encoder.names])
    are_columns = all(isinstance(j, Integral) and not isinstance(j, bool) for j in items)
    if encoder.vocabulary is None and are_columns and all(0 <= int(j) < encoder.n_inputs for j in items):
        return np.unique(np.array(items, np.int64))
    raise ValueError(
        f"transition_features must be True, prefixes of named features that are not hashed, or numeric "
        f"columns below {encoder.n_inputs}; got {wanted!r}"
    )
