"""The marginal dual: several algorithms under one name, chosen by the shape of a problem's marginals.

`local_polytope` steps on the marginals of nodes and edges, `smo` on one capped simplex, and `mixtures` on
mixtures of the outputs that any decoder finds. `newton` and `newton_sets` take over where those are slow.
"""

from typing import Any

from structsvm.core.polytopes import CappedSimplex, Simplices
from structsvm.solvers.marginal_dual import local_polytope, mixtures, smo
from structsvm.solvers.run import Run, Start


def solve(run: Run, start: Start | None) -> Any:
    if run.settings.rescaling != "margin":
        raise ValueError("rescaling='slack' needs solver='cutting_plane' or solver='n_slack'")
    if isinstance(run.problem.polytope, Simplices):
        return local_polytope.solve(run, start)
    if isinstance(run.problem.polytope, CappedSimplex):
        return smo.solve(run, start)
    return mixtures.solve(run, start)
