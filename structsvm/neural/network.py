"""The small network that scores pairs of positions in a sentence: the ends of a span, or a head and its dependent."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from structsvm.arrays import Array, Ints, offsets
from structsvm.parsing.span_tree import SpanTree

_WORD_UNITS, _PAIR_UNITS, _PRODUCTS = 512, 256, 128
_DROPOUTS = 0.2, 0.1  # of the vectors, and of the words' units
_EXACT, _FURTHEST = 10, 19  # distances beyond the first share bins, up to the second
_PAIRS_AT_ONCE = 1024  # few enough to stay in the processor's cache


class Ends(NamedTuple):
    """What each position adds to a pair as its first, and as its second. A sentence's position 0 precedes its words."""

    first: Tensor
    second: Tensor


class PairNetwork(nn.Module):
    """A span's outputs are its labels but the empty one. An arc's are its score, and then those of its relations."""

    def __init__(self, spans: bool, n_dimensions: int, n_outputs: int) -> None:
        super().__init__()
        self.spans, self._shifts, n_products = spans, (0, -1) if spans else (1, 0, -1), 0 if spans else _PRODUCTS
        self.edge = nn.Parameter(torch.zeros(1, n_dimensions))
        self.word = nn.Linear(n_dimensions, _WORD_UNITS)
        self.ends = nn.Linear(_WORD_UNITS * len(self._shifts), 2 * (_PAIR_UNITS + n_products))
        self.distance = nn.Parameter(0.3 * torch.randn(2 * _FURTHEST + 2, _PAIR_UNITS))
        self.norm = nn.LayerNorm(_PAIR_UNITS)
        self.output = nn.Linear(_PAIR_UNITS + n_products, n_outputs)

    @classmethod
    def from_arrays(cls, spans: bool, n_dimensions: int, n_outputs: int, arrays: dict[str, Array]) -> Self:
        with torch.device("meta"):
            network = cls(spans, n_dimensions, n_outputs)
        try:
            network.load_state_dict({name: torch.tensor(each) for name, each in arrays.items()}, assign=True)
        except RuntimeError:
            raise ValueError("the network's weights do not match its encoder and its labels") from None
        return network.eval().requires_grad_(False)

    def arrays(self) -> dict[str, Array]:
        return {name: each.numpy().copy() for name, each in self.state_dict().items()}

    def forward(self, sentences: Sequence[Array]) -> Ends:
        """The sentences lie end to end, with a learnt vector at each of their edges."""
        vectors = torch.cat([*(part for each in sentences for part in (self.edge, torch.from_numpy(each))), self.edge])
        units = self._dropped(functional.gelu(self.word(self._dropped(vectors, _DROPOUTS[0]))), _DROPOUTS[1])
        return Ends(*self.ends(torch.cat([units.roll(shift, 0) for shift in self._shifts], 1)).float().chunk(2, 1))

    def pairs(self, lengths: Sequence[int]) -> Tensor:
        """Return the two positions and the binned distance of each of the structure's rows, for some sentences."""
        shifts = offsets(np.add(lengths, 1)).tolist()
        return torch.from_numpy(np.concatenate([_pairs(self.spans, n) + (at, at, 0) for n, at in zip(lengths, shifts)]))

    def outputs(self, ends: Ends, pairs: Tensor, n_outputs: int | None = None) -> Tensor:
        first, second = ends.first[pairs[:, 0]], ends.second[pairs[:, 1]]
        units = self.norm(
            first[:, :_PAIR_UNITS] + second[:, :_PAIR_UNITS] + functional.embedding(pairs[:, 2], self.distance)
        ).relu()
        units = units if self.spans else torch.cat([units, first[:, _PAIR_UNITS:] * second[:, _PAIR_UNITS:]], 1)
        return functional.linear(units, self.output.weight[:n_outputs], self.output.bias[:n_outputs]).float()

    def scores(self, ends: Ends, pairs: Tensor) -> Tensor:
        """Return the structure's table for some rows."""
        table = torch.cat([self.outputs(ends, some, None if self.spans else 1) for some in pairs.split(_PAIRS_AT_ONCE)])
        return functional.pad(table, (1, 0)) if self.spans else table

    def relations(self, ends: Ends, heads: Sequence[Any]) -> Tensor:
        """Return the (words, relations) scores of the arcs of some trees. An unknown head counts as the root."""
        shifts = offsets([len(each) + 1 for each in heads]).tolist()
        arcs = [
            _binned(np.array([head or 0 for head in each]), np.arange(len(each)) + 1, False) + (at, at, 0)
            for each, at in zip(heads, shifts)
        ]
        return self.outputs(ends, torch.from_numpy(np.concatenate(arcs)))[:, 1:]

    def _dropped(self, values: Tensor, share: float) -> Tensor:
        """This is several times as fast on a CPU as PyTorch's own dropout."""
        return (
            values * torch.rand(values.shape).gt_(share).div_(1 - share).to(values.dtype) if self.training else values
        )


@functools.lru_cache(maxsize=256)
def _pairs(spans: bool, n_words: int) -> Ints:
    dependents, heads = np.divmod(np.arange(n_words * (n_words + 1)), n_words + 1)
    first, second = SpanTree.spans(n_words).T if spans else (heads, dependents + 1)
    return _binned(first, second, spans)


def _binned(first: Ints, second: Ints, spans: bool) -> Ints:
    apart = np.abs(second - first)
    size = np.minimum(apart, _EXACT + (3 * np.log2(np.maximum(apart / _EXACT, 1))).astype(np.int64)).clip(0, _FURTHEST)
    return np.column_stack(
        [first, second, (_FURTHEST + 1 + np.sign(second - first) * size) * (spans | (first > 0))]
    ).astype(np.int64)
