"""The contract between structures and solvers. These are the types that a structure's batch methods use."""

from structsvm.core.batches import Batch, CellTable, Encoded, Outputs, TrainingBatch, Traits
from structsvm.core.polytopes import CappedSimplex, Simplices
from structsvm.weights.cells import CellVectors, pack, unpack
from structsvm.weights.space import Rows

__all__ = [
    "Batch",
    "CappedSimplex",
    "CellTable",
    "CellVectors",
    "Encoded",
    "Outputs",
    "Rows",
    "Simplices",
    "TrainingBatch",
    "Traits",
    "pack",
    "unpack",
]
