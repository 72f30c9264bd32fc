"""A structure learns its labels and features from partitions, each of which is counted where it is."""

import itertools
from collections.abc import Sequence
from itertools import islice

from structsvm.core.decoders import decoder_of, has_cells
from structsvm.core.learning import Tallies, forget_features, settle_axes, settle_features, tally_features
from structsvm.core.parameters import attributes_of, digest
from structsvm.core.parts import PartStructure
from structsvm.core.structure import Structure, StructureError, implements
from structsvm.training.data import Data
from structsvm.training.examples import Examples
from structsvm.training.local import own_copy


def initialised(structure: Structure, data: Data[Examples]) -> Structure:
    """Return a copy of the structure that has learnt from all the partitions."""
    decoder_of(structure)  # this refuses what is no structure
    own, *others = (
        data.gather(_initialised, structure) if implements(structure, "initialize") else [own_copy(structure)]
    )
    counted = set[str]()
    if isinstance(own, PartStructure):
        for step in itertools.count():
            tallies = data.gather(_count_step, own, step)
            if not tallies[0]:
                break
            settle_axes(own, tallies)
            counted.update(tallies[0])
    if implements(structure, "merge") and implements(structure, "initialize"):
        own.merge(others)
    else:
        _check_alike(own, others, {*counted, "feature_encoders_"})
    if has_cells(own):
        assert isinstance(own, PartStructure)
        forget_features(own)
        settle_features(own, data.gather(_count_features, own))
    return own


def _check_alike(own: Structure, others: Sequence[Structure], counted: set[str]) -> None:
    attributes = list(map(attributes_of, (own, *others)))
    for name in sorted(set().union(*attributes) - counted) if others else ():
        if len({digest(each.get(name)) for each in attributes}) > 1:
            raise StructureError(
                f"{type(own).__name__}.initialize gives {name!r} different values on different partitions: "
                "define merge(others), or pass that value to the constructor"
            )


def _initialised(examples: Examples, structure: Structure) -> Structure:
    own = own_copy(structure)
    own.initialize(examples.X, examples.Y)
    return own


def _count_step(examples: Examples, structure: PartStructure, step: int) -> Tallies:
    """The structure has the totals of the earlier steps."""
    return next(islice(structure.count_axes(examples.X, examples.Y), step, None), {})


def _count_features(examples: Examples, structure: PartStructure) -> Tallies:
    return tally_features(structure, examples.X)
