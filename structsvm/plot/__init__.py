"""Pictures of models and their outputs. They need matplotlib, the `plot` extra.

A picture of one panel draws on `ax`, or on a new figure, and returns its axes.
"""

from structsvm.plot.fits import code_matrix, convergence, reliability, transitions
from structsvm.plot.links import alignment, fold
from structsvm.plot.outputs import graph, words
from structsvm.plot.plane import one_class, one_class_grid, regions
from structsvm.plot.trees import dependencies

__all__ = [
    "alignment",
    "code_matrix",
    "convergence",
    "dependencies",
    "fold",
    "graph",
    "one_class",
    "one_class_grid",
    "regions",
    "reliability",
    "transitions",
    "words",
]
