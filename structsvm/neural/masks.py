"""Which positions of a padded batch are tokens: by a mask, by lengths, or by PyTorch's label -100."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from structsvm.arrays import Array, Input, Ints, Output, len_of, offsets
from structsvm.core.examples import inputs_of
from structsvm.core.parts import PartStructure
from structsvm.errors import ExampleError

IGNORED = -100
#: For each example, whether each of its positions is a token.
Kept = list[Array]


def kept_tokens(
    structure: PartStructure, X: Sequence[Input], Y: Sequence[Output] | None, mask: Any, lengths: Any
) -> tuple[Sequence[Input], Sequence[Output] | None, Kept | None]:
    """Return the inputs and outputs with only their tokens, and where those were; None if nothing says so."""
    if mask is not None and lengths is not None:
        raise ValueError("give mask or lengths, not both")
    given = mask if lengths is None else lengths
    if given is not None and len(given) != len_of(X):
        raise ValueError(
            f"there are {len_of(X)} examples, but {'mask' if lengths is None else 'lengths'} has {len(given)}"
        )
    is_a_mark = IGNORED not in [structure.get_params(deep=False).get("unknown")]
    labelled = [None] * len_of(X) if Y is None or not is_a_mark else list(map(_labelled, Y))
    if given is None and all(each is None or each.all() for each in labelled):
        return X, Y, None
    kept, inputs, outputs = [], [], []
    for example, (x, has_label) in enumerate(zip(inputs_of(X), labelled)):
        own = has_label if given is None else _listed(given[example], example, lengths is not None)
        if own is None:
            raise ExampleError(example, None, f"the label {IGNORED} is for sequences with a label at each position")
        is_prefix = lengths is not None
        x = _tokens(x, own, is_prefix, example, "input")
        if Y is not None:
            y = Y[example]
            if (isinstance(y, str) or _labelled(y) is not None) and len(y) >= len(own):  # else it is no padded list
                y = _tokens(y, own, is_prefix, example, "output")
            if is_a_mark and (counts := _labelled(y)) is not None and not counts.all():
                x, y = (_tokens(each, counts, False, example, "input") for each in (x, y))
                own = own.copy()
                own[own] = counts
            outputs.append(y)
        kept.append(own)
        inputs.append(x)
    return inputs, None if Y is None else outputs, kept


def picked_rows(kept: Kept, shape: Sequence[int], n_columns: int) -> Ints | None:
    """Return the tokens' rows in a tensor that has a row for every position; None if it has not."""
    widths = list(map(len, kept))
    if len(shape) == 3 and (shape[0], shape[2]) == (len(kept), n_columns) and shape[1] >= max(widths):
        starts = shape[1] * np.arange(len(kept))
    elif tuple(shape) == (sum(widths), n_columns):
        starts = offsets(widths)[:-1]
    else:
        return None
    return np.concatenate([start + np.flatnonzero(own) for start, own in zip(starts, kept)])


def _labelled(y: Output) -> Array | None:
    """Say of each position whether it has a label; None if the output is no list of labels."""
    if type(y) not in (list, tuple, np.ndarray) or not np.iterable(y):
        return None
    return np.array([not (isinstance(label, Integral) and label == IGNORED) for label in y], bool)


def _listed(given: Any, example: int, is_length: bool) -> Array:
    values = np.asarray(given.tolist() if hasattr(given, "tolist") else given)
    if is_length and values.ndim == 0 and values.dtype.kind in "iu" and values >= 0:
        return np.ones(values, bool)
    if not is_length and values.ndim == 1 and np.isin(values, (0, 1)).all():
        return values.astype(bool)
    needed = "its length must be an integer from 0" if is_length else "its mask needs True or False for each position"
    raise ExampleError(example, None, f"{needed}, got {given!r:.60}")


def _tokens(sequence: Any, kept: Array, is_prefix: bool, example: int, noun: str) -> Any:
    """Return a sequence that has an item for each token, given that or one with an item for each position."""
    n_items, n_tokens = len_of(sequence), int(kept.sum())
    if n_items == n_tokens:
        return sequence
    if n_items != len(kept) and not (is_prefix and n_items > n_tokens):
        cause = f"its {noun} has {n_items} items, but it has {n_tokens} tokens at {len(kept)} positions"
        raise ExampleError(example, None, cause)
    places = np.flatnonzero(kept).tolist()
    return sequence[places] if hasattr(sequence, "shape") else [sequence[at] for at in places]
