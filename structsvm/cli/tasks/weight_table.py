"""A table of weights whose axes have names, for `inspect`."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

Namer = Callable[[int], Any]


class WeightTable(NamedTuple):
    """Each axis of the weights has a heading, and a function that names its indices."""

    title: str
    weights: Any
    axes: dict[str, Namer]

    def heaviest(self, n: int) -> list[dict[str, Any]]:
        flat = np.ravel(self.weights)
        used = np.flatnonzero(flat)
        if len(used) > n:
            used = np.sort(used[np.argpartition(-np.abs(flat[used]), n)[:n]])
        rows = []
        for index in used[np.argsort(-np.abs(flat[used]), kind="stable")]:
            place = np.unravel_index(index, np.shape(self.weights))
            names = {heading: str(name(int(at))) for (heading, name), at in zip(self.axes.items(), place)}
            rows.append(names | {"weight": float(flat[index])})
        return rows


def feature_namer(encoder: Any, columns: Sequence[str] | None = None) -> Namer:
    names = encoder.names or (columns if columns is not None and len(columns) == encoder.n_inputs else None)
    unnamed = "feature" if encoder.vocabulary is None else "bucket"
    return lambda j: "(constant)" if j >= encoder.n_inputs else f"{unnamed} {j}" if names is None else names[j]
