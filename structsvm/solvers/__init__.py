"""The solvers. They see a `Problem`, and know nothing of labels, words or trees.

Each is `solve(run, start)`: it drives the `Run` to its end, and returns its state for a warm start. A state's class
has `saved`, `restored` and, if the state holds each example's marginals, `marginal_tables`.
"""

from collections.abc import Callable, Sequence
from typing import Any

from structsvm.arrays import State
from structsvm.core.polytopes import Simplices
from structsvm.core.problem import Problem
from structsvm.solvers import cutting_plane, exponentiated_gradient, marginal_dual, n_slack, working_sets
from structsvm.solvers.marginal_dual import local_polytope, smo
from structsvm.solvers.run import Run, Start

SOLVERS: dict[str, Callable[[Run, Start | None], Any]] = {
    "marginal_dual": marginal_dual.solve,
    "cutting_plane": cutting_plane.solve,
    "n_slack": n_slack.solve,
    "exponentiated_gradient": exponentiated_gradient.solve,
}
# Released checkpoints hold these names, and the keys that each class saves.
_STATES: dict[str, Any] = {
    "mixtures": working_sets.DualPoint,
    "gibbs": exponentiated_gradient.GibbsState,
    "planes": cutting_plane.Planes,
    "tied": local_polytope.PolytopePoint,
    "capped": smo.CappedPoint,
}


def saved_state(state: Any) -> State | None:
    """Return a solver's state as plain data. The arrays are the state's own, not copies."""
    return None if state is None else state.saved()


def restored_state(saved: State | None, problem: Problem) -> Any:
    """Return the state that was saved, checked against the problem. Its named features must have their columns."""
    return None if saved is None else _STATES[saved["kind"]].restored(saved, problem)


def has_place_for(saved: State | None, problem: Problem) -> bool:
    """Say whether a problem can take a state. One with another penalty has no polytope for a point to be in."""
    return saved is not None and (saved["kind"] not in ("tied", "capped") or problem.polytope is not None)


def has_marginals(saved: State | None) -> bool:
    """Say whether a state holds each example's marginals. They are meaningful only under margin rescaling."""
    return saved is not None and _STATES[saved["kind"]] is not cutting_plane.Planes


def marginals_layout(problem: Problem) -> State:
    """Return, as plain data, what `DualMarginals` needs of a problem. Call it after the fit, which can add columns."""
    return {
        "truth": problem.truth._asdict(),
        "first_row": problem.space.pool.first_row,  # (examples + 1, blocks)
        "n_columns": [int(block.n_columns) for block in problem.space.blocks],
        "owners": problem.polytope.examples if isinstance(problem.polytope, Simplices) else None,
    }


class DualMarginals(Sequence[Any]):
    """Each example's marginals at a saved dual point: `convert` of a table per block, worked out on demand."""

    def __init__(self, saved: State, layout: State, convert: Callable[[Any], Any] = list) -> None:
        self._saved, self._layout, self._convert = saved, layout, convert

    def __len__(self) -> int:
        return len(self._layout["first_row"]) - 1

    def __getitem__(self, index: Any) -> Any:
        example: Any = range(len(self))[index]
        if isinstance(example, range):
            return [self[each] for each in example]
        return self._convert(_STATES[self._saved["kind"]].marginal_tables(self._saved, self._layout, example))

    def __reduce__(self) -> tuple[type, tuple[list[Any]]]:
        return list, (list(self),)

    def __repr__(self) -> str:
        return f"<marginals of {len(self)} training examples>"
