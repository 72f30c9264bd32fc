"""What a prediction may not do: `known`, `allowed` and `forbidden` as masks of minus infinity."""

from collections.abc import Callable, Collection, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from structsvm.arrays import Array, Floats, Label
from structsvm.core.batches import CellTable, Tables
from structsvm.core.examples import as_examples
from structsvm.weights.axes import Axis
from structsvm.weights.blocks import Block


class Restrictions(NamedTuple):
    """`known` and `allowed` are None, or have an item for each example. `forbidden` holds for all examples."""

    known: Any = None
    allowed: Any = None
    forbidden: Any = None

    @classmethod
    def of(cls, n_examples: int, known: Any = None, allowed: Any = None, forbidden: Any = None) -> Self:
        """Check the restrictions of a data set."""
        checked = {}
        for name, items in {"known": known, "allowed": allowed}.items():
            if items is not None:
                checked[name] = as_examples(items, name)
                if len(checked[name]) != n_examples:
                    raise ValueError(f"X has {n_examples} examples, but {name} has {len(checked[name])}")
        return cls(forbidden=forbidden, **checked)

    @classmethod
    def of_one(cls, known: Any = None, allowed: Any = None, forbidden: Any = None, required: Any = None) -> Self:
        """Return the restrictions of one example. A tree's known brackets may be called `required`."""
        if known is not None and required is not None:
            raise TypeError("give known or required, not both")
        known = required if known is None else known
        return cls(None if known is None else [known], None if allowed is None else [allowed], forbidden)

    @property
    def given(self) -> list[str]:
        return [name for name, value in self._asdict().items() if value is not None]

    def refuse(self, structure: object, *names: str) -> None:
        if refused := [name for name in self.given if name in names]:
            raise ValueError(f"{type(structure).__name__} cannot predict with {refused[0]}=...")

    @property
    def on_nodes(self) -> bool:
        return self.known is not None or self.allowed is not None

    def node_mask(
        self, numbers: Sequence[int], nodes: Sequence[Sequence[Any]], n_states: int, columns: Callable[[list], Any]
    ) -> Floats:
        """Return the (nodes, states) mask of some examples. `columns` turns a list of labels into states."""
        mask, start = np.zeros((sum(map(len, nodes)), n_states)), 0
        for example, names in zip(numbers, nodes):
            for name, given in (("known", self.known), ("allowed", self.allowed)):
                for node, item in per_node(None if given is None else given[example], names, name, example):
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

    def named_nodes(self, numbers: Sequence[int], nodes: Sequence[Sequence[Any]]) -> Array:
        """Say of each node of some examples whether `known` or `allowed` names it."""
        named, start = np.zeros(sum(map(len, nodes)), bool), 0
        for example, names in zip(numbers, nodes):
            for name, given in (("known", self.known), ("allowed", self.allowed)):
                for node, _ in per_node(None if given is None else given[example], names, name, example):
                    named[start + node] = True
            start += len(names)
        return named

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


def per_node(given: Any, nodes: Sequence[Any], name: str, example: int) -> list[tuple[int, Any]]:
    """Read one example's restrictions: None, a dict by node, or an item for each node, which may be None."""
    if given is None:
        return []
    if isinstance(given, Mapping):
        places = {node: index for index, node in enumerate(nodes)}
        if strays := given.keys() - places.keys():
            raise ValueError(f"example {example}: {name} names the node {strays.pop()!r}, which it does not have")
        return [(places[node], item) for node, item in given.items() if item is not None]
    if not isinstance(given, Collection) or len(given) != len(nodes):
        raise ValueError(f"example {example}: {name} needs a dict, or an item for each of its {len(nodes)} nodes")
    return [(index, item) for index, item in enumerate(given) if item is not None]


def columns_of(axis: Axis, labels: list[Label]) -> list[int]:
    """Return the columns that some labels stand for: by name if the columns have names, and else by number."""
    if axis.keys is None:
        return numbers_below(len(axis), "column", labels)
    keys = list(axis.keys)
    if strays := [label for label in labels if label not in keys]:
        raise ValueError(f"label {strays[0]!r} is not one of the model's labels")
    return list(map(keys.index, labels))
