"""The structured hinge as a loss for PyTorch, and decoding from tensors. This needs the `encoders` extra.

`scores` has a tensor for each of a structure's blocks, or is just the tensor if there is one block. A tensor is

- `(examples, most rows, columns)`, padded at the end with anything, or with the rows that a `mask` picks;
- `(examples, most words, most others, columns)`, padded on both axes, if each word has as many rows, as arcs do;
- `(all rows, columns)`, with the examples' rows end to end; or
- one row that all share, in any shape, such as the `(labels, labels)` transitions of a chain.

Or `scores` has, for each example, a list with its own `(rows, columns)` tensor for each block.
"""

import math
from collections.abc import Sequence, Sized
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Ints, len_of, owners
from structsvm.core.batches import Batch
from structsvm.core.examples import inputs_of
from structsvm.core.given_scores import ScoredBatch
from structsvm.core.parts import PartStructure
from structsvm.core.restrictions import Restrictions
from structsvm.docstrings import documented
from structsvm.errors import ExampleError
from structsvm.neural.masks import Kept, kept_tokens, picked_rows
from structsvm.neural.pretrained import require
from structsvm.weights.cells import unpack

__all__ = ["decode", "hinge_loss"]


_OF_TENSORS = """
structure : PartStructure
    The structure, which must already know its labels.
X : sequence
    The inputs, which give the number of rows in each block.
scores : tensor or list
    A tensor of scores for each block, or just the tensor if there is one block.
mask : tensor or None
    For each example, True at each position that is a token.
lengths : sequence or None
    For each example, how many of its first positions are tokens.
"""


@documented(_OF_TENSORS)
def hinge_loss(
    structure: PartStructure,
    X: Sequence[Any],
    Y: Sequence[Any],
    scores: Any,
    reduction: str = "sum",
    *,
    mask: Any = None,
    lengths: Any = None,
) -> Any:
    """Return the structured hinge loss, `max_y [loss(y_i, y) + score(y) - score(y_i)]`.

    Its gradient is the cells of the most violated output less those of the truth. A partly known truth is completed.

    Parameters
    ----------
    Y : sequence
        The true outputs. A label of -100 marks a position to leave out.
    reduction : {"sum", "mean", "none"}
        How to combine the losses of the examples.
    """
    require("torch")
    import torch

    if reduction not in ("sum", "mean", "none"):
        raise ValueError(f"reduction must be 'sum', 'mean' or 'none', got {reduction!r}")
    if len_of(X) != len(Y) or not len(Y):
        raise ValueError(f"X has {len_of(X)} examples and Y has {len(Y)}; they need as many, and at least one")
    Y = [y.tolist() if isinstance(y, torch.Tensor) else y for y in Y]
    inputs, outputs, kept = kept_tokens(structure, X, Y, mask, lengths)
    given = ScoredBatch(structure, inputs, outputs)
    tables = _tables(given.batch, scores, kept)
    (starts, keys, coefs), losses = given.violations(_arrays(given.batch, tables))
    (blocks, rows, columns), examples, first = unpack(keys), owners(starts), tables[0][0]
    hinges = torch.as_tensor(losses).to(torch.promote_types(first.dtype, torch.float32)).to(first.device)
    for block, (table, places) in enumerate(tables):
        own = np.flatnonzero(blocks == block)
        at = np.zeros_like(own) if places is None else places[given.batch.starts(block)[examples[own]] + rows[own]]
        cells = torch.as_tensor(at * table.shape[1] + columns[own], device=table.device)
        scale = torch.as_tensor(coefs[own]).to(hinges.dtype).to(table.device)  # not every device has float64
        terms = (table.reshape(-1)[cells] * scale).to(hinges.dtype)
        hinges = hinges.index_add(0, torch.as_tensor(examples[own], device=table.device), terms)
    hinges = hinges if structure.exact else hinges.relu()
    return hinges if reduction == "none" else getattr(hinges, reduction)()


@documented(_OF_TENSORS)
def decode(
    structure: PartStructure,
    X: Sequence[Any],
    scores: Any,
    *,
    known: Any = None,
    allowed: Any = None,
    forbidden: Any = None,
    mask: Any = None,
    lengths: Any = None,
) -> list[Any]:
    """Return each example's best output. It has only the positions that are tokens.

    Parameters
    ----------
    known, allowed, forbidden : list or None
        Restrictions on the outputs, as for `StructuredSVM.predict`.
    """
    require("torch")
    restrictions = Restrictions.of(len_of(X), known, allowed, forbidden)
    if not len_of(X):
        return []
    X, _, kept = kept_tokens(structure, X, None, mask, lengths)
    given = ScoredBatch(structure, X, None, restrictions)
    return list(given.best(_arrays(given.batch, _tables(given.batch, scores, kept))))


def _tables(batch: Batch, scores: Any, kept: Kept | None) -> list[tuple[Any, Ints | None]]:
    """Return each block's scores as a matrix, with the place in it of each row, or None if all share one."""
    import torch

    scores, n_blocks = [scores] if isinstance(scores, torch.Tensor) else list(scores), len(batch.blocks)
    if n_blocks == 1 < len(scores) and isinstance(scores[0], torch.Tensor):
        scores = [[each] for each in scores]
    if by_example := bool(scores) and isinstance(scores[0], list | tuple):
        if len(scores) != len(batch) or any(len(each) != n_blocks for each in scores):
            raise ValueError(f"scores needs a list of {n_blocks} tensors for each of the {len(batch)} examples")
        scores = list(zip(*scores))
    if len(scores) != n_blocks:
        raise ValueError(f"scores needs a tensor for each of the blocks {[block.name for block in batch.blocks]}")
    found: list[tuple[Any, Ints | None]] = []
    for index, (block, table) in enumerate(zip(batch.blocks, scores)):
        if not all(isinstance(each, torch.Tensor) for each in (table if by_example else [table])):
            raise TypeError(f"the scores of block {block.name!r} must be tensors")
        sizes = batch.lengths(index)
        is_of_tokens = kept is not None and index == 0 and sizes.tolist() == [each.sum() for each in kept]
        if by_example:
            if kept is not None and is_of_tokens:
                table = [each[np.flatnonzero(own)] if len(each) == len(own) else each for each, own in zip(table, kept)]
            table = _joined(table, sizes.tolist(), block.name, block.n_columns)
        places = picked_rows(kept, table.shape, block.n_columns) if kept is not None and is_of_tokens else None
        if places is None:
            places = _places(batch, index, tuple(table.shape), kept)
        found.append((table.reshape(-1, block.n_columns), places))
    return found


def _places(batch: Batch, index: int, shape: tuple[int, ...], kept: Kept | None) -> Ints | None:
    """Return the place of each of a block's rows in a tensor, or None if all share one."""
    (name, _, width), sizes, starts = batch.blocks[index], batch.lengths(index), batch.starts(index)
    n_rows = int(starts[-1])
    if shape == (n_rows, width) or (width == 1 and shape == (n_rows,)):
        return np.arange(n_rows)
    if math.prod(shape) == width:
        return None if index else np.zeros(n_rows, np.int64)
    places: Ints | None
    if len(shape) == 3 and (shape[0], shape[2]) == (len(batch), width) and shape[1] >= sizes.max():
        places, n_needed = (
            np.arange(n_rows) + (shape[1] * np.arange(len(batch)) - starts[:-1]).repeat(sizes),
            sizes.max(),
        )
    elif (places := _in_grids(batch, sizes, width, shape)) is not None:
        n_needed = max(map(len, inputs_of(batch.X)))
    else:
        shapes = f"{n_rows, width}, or padded {len(batch), int(sizes.max()), width}, or {width} that all rows share"
        shapes += " (for pairs of words, give each word an axis, and pad both)" * bool(sizes.max() > 1 and width == 1)
        raise ValueError(f"block {name!r} needs scores of shape {shapes}; got {shape}")
    if kept is None and shape[1] > n_needed:
        raise ValueError(
            f"block {name!r} has scores for {shape[1]} positions, but no example has over {n_needed}: pass mask= to "
            "pick the tokens' rows, as with subwords, or lengths= if the rest is padding"
        )
    if kept is not None and not all(own[: own.sum()].all() for own in kept):
        raise ValueError(
            f"a mask with gaps picks only the rows of tokens: give block {name!r} just the rows that count"
        )
    return places


def _in_grids(batch: Batch, sizes: Ints, width: int, shape: tuple[int, ...]) -> Ints | None:
    """Return the place of each row in a padded (examples, words, others[, columns]) tensor, if it can be that."""
    if len(shape) < 3 or shape[3:] not in [(width,), *[()] * (width == 1)] or shape[0] != len(batch):
        return None
    lengths = np.array([len(x) if isinstance(x, Sized) else 0 for x in inputs_of(batch.X)])
    others = sizes // np.maximum(lengths, 1)
    if (lengths * others != sizes).any() or lengths.max() > shape[1] or others.max() > shape[2]:
        return None
    words, rest = np.arange(shape[1])[:, None], np.arange(shape[2])
    return np.flatnonzero((words < lengths[:, None, None]) & (rest < others[:, None, None]))


def _joined(tables: Sequence[Any], sizes: list[int], name: str, width: int) -> Any:
    import torch

    for example, (each, size) in enumerate(zip(tables, sizes)):
        if each.numel() != width and (each.numel() != size * width or (each.shape[:1] != (size,) and width > 1)):
            cause = f"block {name!r} needs scores of shape {size, width}, got {tuple(each.shape)}"
            raise ExampleError(example, None, cause)
    return torch.cat([each.reshape(-1, width).expand(size, width) for each, size in zip(tables, sizes)])


def _arrays(batch: Batch, tables: list[tuple[Any, Ints | None]]) -> list[Floats]:
    arrays = [table.detach().cpu().double().numpy() for table, _ in tables]
    arrays = [
        each if places is None or len(places) == len(each) else each[places]
        for each, (_, places) in zip(arrays, tables)
    ]
    for block, array in zip(batch.blocks, arrays):
        if array.size and not array.max() < np.inf:
            raise ValueError(f"the scores of block {block.name!r} have NaN or plus infinity")
    return arrays
