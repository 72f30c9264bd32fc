"""The contract between structures and solvers. These are the types that a structure's batch methods use."""

from structsvm.core.batches import Batch, CellTable, Encoded, Outputs, Remark, TrainingBatch, Traits, Truth
from structsvm.core.distribution import Distribution
from structsvm.core.parameters import cached_unsaved
from structsvm.core.polytopes import CappedSimplex, Simplices
from structsvm.core.posterior import Posterior
from structsvm.core.restrictions import Restrictions
from structsvm.core.structure import derived
from structsvm.weights.axes import Axis, Names, Tally
from structsvm.weights.blocks import Rows
from structsvm.weights.cells import CellVectors, pack, unpack
from structsvm.weights.scorers import Scorer

__all__ = [
    "Axis",
    "Batch",
    "CappedSimplex",
    "CellTable",
    "CellVectors",
    "Distribution",
    "Encoded",
    "Names",
    "Outputs",
    "Posterior",
    "Remark",
    "Restrictions",
    "Rows",
    "Scorer",
    "Simplices",
    "Tally",
    "TrainingBatch",
    "Traits",
    "Truth",
    "cached_unsaved",
    "derived",
    "pack",
    "unpack",
]
