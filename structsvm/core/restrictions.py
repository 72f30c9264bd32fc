"""What a prediction may not do: `known`, `allowed` and `forbidden` as masks of minus infinity."""

from collections.abc import Callable, Collection, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from structsvm.arrays import Floats
from structsvm.core.batches import CellTable, Tables
from structsvm.weights.space import Block


class Restrictions(NamedTuple):
    """`known` and `allowed` are None, or have an item for each example. `forbidden` holds for all examples."""

    known: Any = None
    allowed: Any = None
    forbidden: Any = None

    @property
    def given(self) -> list[str]:
        return [name for name, value in self._asdict().items() if value is not None]

    def refuse(self, structure: Any, *names: str) -> None:
        for name in (name for name in self.given if name in names):
            raise ValueError(f"{type(structure).__name__} cannot predict with {name}=...")

    def node_mask(
        self, numbers: Sequence[int], nodes: Sequence[Sequence[Any]], n_states: int, columns: Callable[[list], Any]
    ) -> Floats:
        """Return the (nodes, states) mask of some examples. `columns` turns a list of labels into states."""
        mask, start = np.zeros((sum(map(len, nodes)), n_states)), 0
        for example, names in zip(numbers, nodes):
            for name, given in (("known", self.known), ("allowed", self.allowed)):
                for node, item in _per_node(None if given is None else given[example], names, name, example):
                    try:
                        if name == "allowed" and (isinstance(item, str) or not isinstance(item, Collection)):
                            raise ValueError(f"expected a list or a set of labels, got {item!r}")
                        kept = columns([item] if name == "known" else list(item))
                    except ValueError as error:
                        raise ValueError(f"example {example}, {name} at {names[node]!r}: {error}") from None
                    row = mask[start + node]
                    before, row[:] = row[kept], -np.inf
                    row[kept] = before
            start += len(names)
        return mask

    def column_masks(self, blocks: Sequence[Block]) -> Tables:
        """Read `forbidden` as pairs of a block and a column."""
        masks = [np.zeros((1, block.n_columns)) for block in blocks]
        for pair in self.forbidden if isinstance(self.forbidden, Collection) else [self.forbidden]:
            if not isinstance(pair, Collection) or len(pair) != 2:
                raise ValueError(f"forbidden must be a list of (block, column) pairs, but holds {pair!r}")
            block, column = pair
            (block,) = numbers_below(len(blocks), "block", [block])
            masks[block][0, numbers_below(blocks[block].n_columns, "column", [column])] = -np.inf
        return [CellTable(mask) if mask.any() else None for mask in masks]


def numbers_below(end: int, kind: str, items: list[Any]) -> list[int]:
    for item in items:
        if not isinstance(item, Integral) or not 0 <= int(item) < end:
            raise ValueError(f"{item!r} is not the number of a {kind}, from 0 to {end - 1}")
    return list(map(int, items))


def _per_node(given: Any, nodes: Sequence[Any], name: str, example: int) -> list[tuple[int, Any]]:
    """Read one example's restrictions: None, a dict by node, or an item for each node, which may be None."""
    if given is None:
        return []
    if isinstance(given, Mapping):
        places = {node: index for index, node in enumerate(nodes)}
        for node in given.keys() - places.keys():
            raise ValueError(f"example {example}: {name} names the node {node!r}, which it does not have")
        return [(places[node], item) for node, item in given.items() if item is not None]
    if not hasattr(given, "__len__") or len(given) != len(nodes):
        raise ValueError(f"example {example}: {name} needs a dict, or an item for each of its {len(nodes)} nodes")
    return [(index, item) for index, item in enumerate(given) if item is not None]
