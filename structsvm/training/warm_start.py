"""What a fit takes over from an earlier one: its weights, and the dual solution of the examples that remain."""

from collections import defaultdict, deque
from typing import Any

import numpy as np

from structsvm.arrays import Floats, Ints, State, owners
from structsvm.core.decoders import Decoder
from structsvm.core.model import Model
from structsvm.core.polytopes import Simplices
from structsvm.core.problem import Constraints, Problem
from structsvm.errors import warn
from structsvm.solvers import has_place_for, restored_state
from structsvm.solvers.marginal_dual.local_polytope import PolytopePoint
from structsvm.solvers.run import Start
from structsvm.solvers.working_sets import DualPoint
from structsvm.training.train import Fit
from structsvm.weights.cells import CellVectors
from structsvm.weights.renumbering import Renumbering
from structsvm.weights.scorers import KernelWeights, LinearWeights


def renumbering_from(model: Model, decoder: Decoder) -> Renumbering | None:
    """Return where a model's weights go in another structure; None if they do not line up."""
    before, now = model.joint_features, decoder.joint_features
    if before is not None and before.columns is not None and now is not None and now.length is None:
        now.add(list(before.columns))
    return Renumbering.between(model.blocks, decoder.blocks())


def warm_start(earlier: Fit, decoder: Decoder, problem: Problem, rescaling: str) -> Start | None:
    """Return a start for the solver. Warn if there can be none."""
    (model, memory), space = earlier, problem.space
    if memory is not None and (memory.rescaling != rescaling or not has_place_for(memory.dual, problem)):
        memory = None
    renumbering = renumbering_from(model, decoder)
    is_same = memory is not None and problem.matches(memory.fingerprint)
    point = restored_state(memory.dual, problem) if memory is not None and is_same else None
    if not isinstance(model.scorer, LinearWeights) or not space.linear:
        if isinstance(model.scorer, KernelWeights) and not space.linear and point is not None:
            return Start(model.scorer.start_in(space), point)
        return _afresh("the kernel, or the data that it needs, has")
    if renumbering is None:
        return _afresh("the labels or features have")
    if point is None and memory is not None and memory.dual is not None and memory.layout is not None:
        point = _carried_state(memory.dual, memory.layout, renumbering, problem)
    return Start(renumbering.weights(model.scorer).start_in(space), point)


def _afresh(what: str) -> Start | None:
    warn(f"warm_start: {what} changed, so the fit starts afresh")
    return None


def feature_totals(problem: Problem) -> Floats | None:
    """Return a mark of each example's features that does not depend on their numbering.

    It is None unless an example's rows and masks settle its outputs, as in a sequence or a flat problem. Only then is
    a dual point sure to stay feasible.
    """
    shape = problem.polytope
    flat = isinstance(shape, Simplices) and len(shape.examples) == problem.space.n_examples and not len(shape.ends)
    return problem.space.totals() if problem.space.linear and (flat or problem.markov_order is not None) else None


def _carried_state(saved: State, layout: State, renumbering: Renumbering, problem: Problem) -> Any:
    """Return the part of a saved dual point that belongs to this problem's examples, or None."""
    totals = feature_totals(problem)
    if totals is None or layout.get("totals") is None or not renumbering.keeps_columns:
        return None
    waiting = defaultdict[Any, deque[int]](deque)
    for example, mark in enumerate(_marks(problem.truth, problem.space.pool.first_row, totals)):
        waiting[mark].append(example)
    marks = _marks(renumbering.cells(CellVectors(**layout["truth"])), layout["first_row"], layout["totals"])
    now = np.array([waiting[mark].popleft() if waiting[mark] else -1 for mark in marks], np.int64)
    costs = np.zeros(len(totals))
    costs[now[now >= 0]] = saved["costs"][now >= 0]
    if saved["kind"] == "tied" and problem.markov_order is None and not len(saved["edges"]):
        n_states = problem.space.blocks[0].n_columns
        nodes = np.zeros((len(costs), n_states))
        nodes[np.ix_(now[now >= 0], renumbering.columns[0])] = saved["nodes"][now >= 0]
        return PolytopePoint(nodes, np.empty((0, n_states**2)), np.empty((0, 2, n_states)), costs)
    if saved["kind"] != "mixtures" or problem.markov_order is None:
        return None
    kept = np.flatnonzero(now[saved["examples"]] >= 0)
    kept = kept[np.argsort(now[saved["examples"][kept]], kind="stable")]
    examples = now[saved["examples"][kept]]
    vectors = renumbering.cells(CellVectors(saved["starts"], saved["keys"], saved["coefs"]).take(kept))
    order = np.lexsort((vectors.keys, owners(vectors.starts)))
    vectors = CellVectors(vectors.starts, vectors.keys[order], vectors.coefs[order])
    losses = problem.losses_of(examples, vectors)
    feasible = np.flatnonzero(np.isfinite(losses))
    return DualPoint(Constraints(examples, vectors, losses).take(feasible), saved["masses"][kept][feasible], costs)


def _marks(truth: CellVectors, first_row: Ints, totals: Floats) -> list[Any]:
    cells = (np.sort(keys).tobytes() for keys in np.split(truth.keys, truth.starts[1:-1]))
    return list(zip(cells, map(bytes, np.diff(first_row, axis=0)), totals.astype(np.float32).tolist()))
