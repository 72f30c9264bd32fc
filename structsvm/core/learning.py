"""How a structure learns its axes: from one training set, from partitions of one, or from more examples later.

It learns in steps. First come those of its `count_axes`, such as the labels. Then come the features of the blocks that
leave them to be learnt. Each step is a tally on each partition, and then a total.
"""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from structsvm.arrays import Input, Output
from structsvm.core.batches import Batch, Encoded
from structsvm.core.encoding import Parts, about_block, batch_of, learnt_features, stated_features
from structsvm.core.parameters import attributes_of, forget_cached
from structsvm.core.structure import implements
from structsvm.features.inputs import count_features, learn_features
from structsvm.weights.axes import Axis, Tally
from structsvm.weights.blocks import Rows

Tallies = Mapping[Any, Tally]


def count_alone(structure: Parts, X: Sequence[Input], Y: Sequence[Output], grow: bool = False) -> None:
    """Set, or grow, the axes of `count_axes` from a data set that is all here."""
    for tallies in structure.count_axes(X, Y):
        settle_axes(structure, [tallies], grow)


def settle_axes(structure: Parts, partitions: Sequence[Tallies], grow: bool = False) -> None:
    """Set an attribute for each tally of one step."""
    known = attributes_of(structure) if grow else {}
    for name, axis in _totals(partitions, known).items():
        setattr(structure, name, axis)
    forget_cached(structure)


def forget_features(structure: Parts) -> None:
    """A structure that was fitted before starts afresh."""
    if structure.feature_encoders_:
        structure.feature_encoders_ = {}
        forget_cached(structure)


def learn_and_encode(structure: Parts, X: Sequence[Input], stated: Encoded | None = None) -> Batch:
    """Learn the blocks' features from a training set, and return it as a batch. Each feature is indexed only once."""
    forget_features(structure)
    learnt = learnt_features(structure.blocks())

    def learn(block: int, examples: Sequence[Any]) -> Rows:
        encoder, rows = learn_features(examples, learnt[block])
        take_features(structure, {block: encoder})
        return rows

    return batch_of(structure, X, encode=learn, stated=stated)


def tally_features(structure: Parts, X: Sequence[Input]) -> dict[int, Tally]:
    """Count the features of each block that learns them. Those that are known and have no names cannot grow."""
    blocks, known = structure.blocks(), structure.feature_encoders_
    learnt = {b: each for b, each in learnt_features(blocks).items() if b not in known or known[b].keys is not None}
    if not learnt:
        return {}
    features, tallies = stated_features(structure, X).features, {}
    for block, options in learnt.items():
        with about_block(block, blocks[block], implements(structure, "part_features")):
            tallies[block] = count_features(cast(Sequence[Any], features[block]), options)
    return tallies


def settle_features(structure: Parts, partitions: Sequence[Tallies]) -> None:
    take_features(structure, _totals(partitions, structure.feature_encoders_))


def take_features(structure: Parts, encoders: Mapping[int, Axis]) -> None:
    if encoders:
        structure.feature_encoders_ = {**structure.feature_encoders_, **encoders}
        forget_cached(structure)


def grow(structure: Parts, X: Sequence[Input], Y: Sequence[Output]) -> None:
    """Add the labels and features of more examples to those that a structure knows."""
    count_alone(structure, X, Y, grow=True)
    settle_features(structure, [tally_features(structure, X)])


def _totals(partitions: Sequence[Tallies], known: Mapping[Any, Any]) -> dict[Any, Any]:
    return {
        name: tally.total([each[name].counts for each in partitions], known.get(name))
        for name, tally in partitions[0].items()
    }
