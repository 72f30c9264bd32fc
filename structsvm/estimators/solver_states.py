"""A solver's dual state as plain data, and back. Compiled code checks no bounds, so all are checked here."""

from typing import Any

import numpy as np

from structsvm.arrays import Floats, Ints
from structsvm.core.polytopes import CappedSimplex, Simplices
from structsvm.core.problem import Constraints, Problem
from structsvm.solvers.cutting_plane import Planes
from structsvm.solvers.exponentiated_gradient import Gibbs, GibbsPoint
from structsvm.solvers.marginal_dual.local_polytope import PolytopePoint
from structsvm.solvers.marginal_dual.smo import CappedPoint
from structsvm.solvers.working_sets import DualPoint
from structsvm.weights.cells import CellVectors, unpack

_SLIP = 1e-6  # how far rounding may take a distribution's sum from 1


def saved_state(state: Any) -> dict[str, Any] | None:
    if isinstance(state, DualPoint):
        examples, vectors, losses, _ = state.constraints
        arrays = {"examples": examples, "losses": losses, "masses": state.masses, "costs": state.costs}
        return {"kind": "mixtures", **arrays, **vectors._asdict()}
    if isinstance(state, GibbsPoint):
        *vectors_by_field, rates = zip(*state.examples)
        arrays = dict(zip(Gibbs._fields, map(np.concatenate, vectors_by_field)))
        return {"kind": "gibbs", **arrays, "rates": np.array(rates, float), "pace": state.pace, "costs": state.costs}
    if isinstance(state, Planes):  # its solver goes on changing it
        arrays = {name: getattr(state, f"_{name}").copy() for name in ("support", "planes", "losses", "mass", "idle")}
        return {"kind": "planes", **arrays, "costs": state.costs}
    if isinstance(state, PolytopePoint | CappedPoint):
        return {"kind": "tied" if isinstance(state, PolytopePoint) else "capped", **state._asdict()}
    return None


def restored_state(saved: dict[str, Any] | None, problem: Problem) -> Any:
    if saved is None:
        return None
    readers = {"mixtures": _mixtures, "gibbs": _gibbs, "planes": _planes, "tied": _tied, "capped": _capped}
    return readers[saved["kind"]](saved, problem)


def checked(array: Any, shape: tuple[int, ...], least: float = -np.inf) -> Floats:
    _require(isinstance(array, np.ndarray) and (array.dtype, array.shape) == (np.float64, shape), "a wrong shape")
    _require(np.isfinite(array).all() and (array >= least).all(), "a value out of range")
    return np.ascontiguousarray(array)


def indices(array: Any, end: int) -> Ints:
    _require(isinstance(array, np.ndarray) and (array.dtype, array.ndim) == (np.int64, 1), "a wrong shape")
    _require(not len(array) or 0 <= array.min() <= int(array.max()) < end, "an index out of range")
    return array


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(f"an array has {fault}")


def _distributions(array: Any, shape: tuple[int, ...]) -> Floats:
    _require((np.abs(checked(array, shape, -_SLIP).sum(axis=-1) - 1) < _SLIP).all(), "mass that does not sum to 1")
    return np.ascontiguousarray(array)


def _costs(saved: dict[str, Any], problem: Problem) -> Floats:
    return checked(saved["costs"], (problem.space.n_examples,), 0.0)


def _mixtures(saved: dict[str, Any], problem: Problem) -> DualPoint:
    space, costs = problem.space, _costs(saved, problem)
    examples, keys = indices(saved["examples"], space.n_examples), indices(saved["keys"], 1 << 63)
    starts = indices(saved["starts"], len(keys) + 1)
    _require(len(starts) == len(examples) + 1 and (starts[0], starts[-1]) == (0, len(keys)), "a wrong shape")
    _require((np.diff(starts) >= 0).all() and (np.diff(examples) >= 0).all(), "indices out of order")
    _require(np.isin(np.flatnonzero(np.diff(keys) <= 0) + 1, starts).all(), "indices out of order")
    blocks, rows, columns = unpack(keys)
    indices(blocks, len(space.blocks))
    n_rows = np.diff(np.column_stack(space.starts), axis=0)[np.repeat(examples, np.diff(starts)), blocks]
    n_columns = np.array([block.n_columns for block in space.blocks])[blocks]
    _require((rows < n_rows).all() and (columns < n_columns).all() and costs[examples].all(), "an index out of range")
    vectors = CellVectors(starts, keys, checked(saved["coefs"], keys.shape))
    losses, masses = checked(saved["losses"], examples.shape), checked(saved["masses"], examples.shape, 0.0)
    return DualPoint(Constraints(examples, vectors, losses), masses, costs)


def _gibbs(saved: dict[str, Any], problem: Problem) -> GibbsPoint:
    space, pace = problem.space, float(saved["pace"])
    _require(0 < pace <= 1, "a value out of range")
    ends = np.cumsum([1 + sum(a * b for a, b in space.shapes(example)) for example in range(space.n_examples)])
    vectors = [np.split(checked(saved[name], (ends[-1],)), ends[:-1]) for name in ("potentials", "marginals", "lag")]
    rates = checked(saved["rates"], ends.shape, 0.0).tolist()
    return GibbsPoint(list(map(Gibbs, *vectors, rates)), pace, _costs(saved, problem))


def _planes(saved: dict[str, Any], problem: Problem) -> Planes:
    planes = Planes(_costs(saved, problem))
    planes._support, planes._idle = indices(saved["support"], len(problem.space.zeros())), indices(saved["idle"], 2**31)
    planes._planes = checked(saved["planes"], (len(planes._idle), len(planes._support)))
    planes._losses = checked(saved["losses"], planes._idle.shape)
    planes._mass = _distributions(saved["mass"], planes._idle.shape)
    planes._gram = planes._planes @ planes._planes.T
    return planes


def _tied(saved: dict[str, Any], problem: Problem) -> PolytopePoint:
    if not isinstance(shape := problem.marginal_shape, Simplices):
        raise ValueError("its state is another solver's")
    n_nodes, n_edges, n_states = len(shape.loss_weights), len(shape.ends), len(shape.losses)
    nodes = _distributions(saved["nodes"], (n_nodes, n_states))
    edges = _distributions(saved["edges"], (n_edges, n_states**2))
    return PolytopePoint(nodes, edges, checked(saved["messages"], (n_edges, 2, n_states)), _costs(saved, problem))


def _capped(saved: dict[str, Any], problem: Problem) -> CappedPoint:
    if not isinstance(shape := problem.marginal_shape, CappedSimplex):
        raise ValueError("its state is another solver's")
    mass = _distributions(saved["mass"], shape.caps.shape)
    _require((mass <= shape.caps * (1 + _SLIP)).all(), "a value out of range")
    return CappedPoint(mass)
