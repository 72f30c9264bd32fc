"""The marginals of the parts at the dual solution."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from structsvm.arrays import Floats
from structsvm.core.polytopes import Simplices
from structsvm.core.problem import Problem
from structsvm.interface.backend import Backend
from structsvm.solvers.exponentiated_gradient import GibbsPoint, as_tables
from structsvm.solvers.marginal_dual.local_polytope import PolytopePoint
from structsvm.solvers.marginal_dual.smo import CappedPoint
from structsvm.solvers.working_sets import DualPoint
from structsvm.weights.cells import unpack


def training_marginals(backend: Backend, problem: Problem, state: Any) -> Sequence[Any] | None:
    """Return one item per training example, if the solver's state has them."""
    if isinstance(state, DualPoint):
        return _OfMixtures(backend, problem, state)
    if isinstance(state, GibbsPoint):
        return _OfGibbs(backend, problem, state)
    if isinstance(state, PolytopePoint):
        return _OfSimplices(backend, problem, state)
    return [state.mass] if isinstance(state, CappedPoint) else None


class _Lazy(Sequence[Any]):
    """An item is filled in when it is asked for."""

    def __init__(self, backend: Backend, problem: Problem) -> None:
        self._backend, self._length = backend, problem.space.n_examples

    @abstractmethod
    def _tables(self, example: int) -> list[Floats]: ...

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        example: Any = range(len(self))[index]
        if isinstance(example, range):
            return [self[each] for each in example]
        return self._backend.marginals(self._tables(example))

    def __repr__(self) -> str:
        return f"<marginals of {len(self)} training examples>"


class _OfGibbs(_Lazy):
    def __init__(self, backend: Backend, problem: Problem, point: GibbsPoint) -> None:
        super().__init__(backend, problem)
        self._point, self._shapes = point, [problem.space.shapes(example) for example in range(len(self))]

    def _tables(self, example: int) -> list[Floats]:
        return as_tables(self._point.average(example), self._shapes[example])


class _OfSimplices(_Lazy):
    def __init__(self, backend: Backend, problem: Problem, point: PolytopePoint) -> None:
        super().__init__(backend, problem)
        assert isinstance(problem.marginal_shape, Simplices)
        self._masses, self._owners = point[:2], np.split(problem.marginal_shape.examples, [len(point.nodes)])

    def _tables(self, example: int) -> list[Floats]:
        ranges = [slice(*np.searchsorted(owners, [example, example + 1])) for owners in self._owners]
        return [mass[mine].copy() for mass, mine in zip(self._masses, ranges)]


class _OfMixtures(_Lazy):
    def __init__(self, backend: Backend, problem: Problem, point: DualPoint) -> None:
        super().__init__(backend, problem)
        self._truth, self._point = problem.truth, point
        self._n_rows = np.diff(problem.space.pool.first_row, axis=0)
        self._n_columns = [block.n_columns for block in problem.space.blocks]

    def _tables(self, example: int) -> list[Floats]:
        constraints, masses, costs = self._point
        mine = np.arange(*np.searchsorted(constraints.examples, [example, example + 1]))
        tables = [np.zeros(shape) for shape in zip(self._n_rows[example], self._n_columns)]
        # A constraint is an output less the truth, so the mixture is the truth plus the weighted constraints.
        away = constraints.vectors.take(mine).scaled(masses[mine] / costs[example])
        for _, keys, coefs in (self._truth.take(np.array([example])), away):
            blocks, rows, columns = unpack(keys)
            for block, table in enumerate(tables):
                np.add.at(table, (rows[blocks == block], columns[blocks == block]), coefs[blocks == block])
        for table in tables:
            table[np.abs(table) < 1e-14] = 0.0
        return tables
