"""A sequence whose items are made when they are read."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any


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
