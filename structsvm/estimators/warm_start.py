"""Keeping the dual solution of the examples that a new training set shares with the last one."""

from collections import defaultdict, deque
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Ints, owners
from structsvm.core.growth import Renumbering
from structsvm.core.polytopes import Simplices
from structsvm.core.problem import Constraints, Problem
from structsvm.solvers.marginal_dual.local_polytope import PolytopePoint
from structsvm.solvers.working_sets import DualPoint
from structsvm.weights.cells import CellVectors


def feature_totals(problem: Problem) -> Floats | None:
    """Return a mark of each example's features that does not depend on their numbering.

    It is None unless an example's rows and masks settle its outputs, as in a sequence or a flat problem. Only then is
    a dual point sure to stay feasible.
    """
    shape = problem.marginal_shape
    flat = isinstance(shape, Simplices) and len(shape.examples) == problem.space.n_examples and not len(shape.ends)
    return problem.space.totals() if problem.space.linear and (flat or problem.markov_order is not None) else None


def carried_state(saved: dict[str, Any], layout: dict[str, Any], renumbering: Renumbering, problem: Problem) -> Any:
    """Return the part of a saved dual point that belongs to this problem's examples, or None."""
    totals = feature_totals(problem)
    if totals is None or layout.get("totals") is None or min(map(np.min, renumbering.columns)) < 0:
        return None
    waiting = defaultdict[Any, deque[int]](deque)
    for example, mark in enumerate(_marks(problem.truth, problem.space.pool.first_row, totals)):
        waiting[mark].append(example)
    marks = _marks(renumbering.cells(CellVectors(**layout["truth"])), layout["first_row"], layout["totals"])
    now = np.array([waiting[mark].popleft() if waiting[mark] else -1 for mark in marks], np.int64)
    (costs := np.zeros(len(totals)))[now[now >= 0]] = saved["costs"][now >= 0]
    if saved["kind"] == "tied" and problem.markov_order is None and not len(saved["edges"]):
        n_states = problem.space.blocks[0].n_columns
        nodes = np.zeros((len(costs), n_states))
        nodes[np.ix_(now[now >= 0], renumbering.columns[0])] = saved["nodes"][now >= 0]
        return PolytopePoint(nodes, np.empty((0, n_states**2)), np.empty((0, 2, n_states)), costs)
    if saved["kind"] != "mixtures" or problem.markov_order is None:
        return None
    kept = np.flatnonzero(now[saved["examples"]] >= 0)
    kept = kept[np.argsort(now[saved["examples"][kept]], kind="stable")]
    vectors = renumbering.cells(CellVectors(saved["starts"], saved["keys"], saved["coefs"]).take(kept))
    order = np.lexsort((vectors.keys, owners(vectors.starts)))
    vectors, examples = (
        CellVectors(vectors.starts, vectors.keys[order], vectors.coefs[order]),
        now[saved["examples"][kept]],
    )
    feasible = np.flatnonzero(np.isfinite(losses := problem.losses_of(examples, vectors)))
    return DualPoint(Constraints(examples, vectors, losses).take(feasible), saved["masses"][kept][feasible], costs)


def _marks(truth: CellVectors, first_row: Ints, totals: Floats) -> list[Any]:
    cells = (np.sort(keys).tobytes() for keys in np.split(truth.keys, truth.starts[1:-1]))
    return list(zip(cells, map(bytes, np.diff(first_row, axis=0)), totals.astype(np.float32).tolist()))
