"""The cutting-plane method with one slack variable per example.

    minimise  1/2 |w|^2 + C sum_i s_i slack_i    subject to  slack_i >= loss_j + w . vector_j

for the constraints j found so far (Tsochantaridis, Joachims, Hofmann and Altun, JMLR 2005).

Step: add every example's most violated constraint, then solve the QP over all of them again, in the dual
and from the last solution. Idle constraints are dropped.

Stop: when the gap between the best weights seen and the QP's dual value is within `tol`.
"""

from structsvm.solvers.run import Run, Start
from structsvm.solvers.working_sets import DualPoint, WorkingSets

_PATIENCE = 50  # sweeps for which a constraint with no mass is kept
_ACCURACY = 0.2  # the QP is solved to this share of the whole gap
_MAX_SWEEPS = 100


def solve(run: Run, start: Start | None) -> DualPoint:
    sets = WorkingSets(run.space, run.costs, _PATIENCE, penalty=run.problem.penalty)
    run.snapshot = sets.point
    if start is not None and isinstance(start.state, DualPoint):
        sets.restore(start.state)
    weights = sets.weights.copy() if start is None else start.weights
    while True:
        run.certify(weights, sets.insert)
        for _ in range(_MAX_SWEEPS):
            sets.ascend(run.rng.permutation(run.examples))
            if sets.gaps.sum() <= _ACCURACY * (run.estimate - sets.dual()) or run.out_of_time():
                break
        weights = sets.weights.copy()
        if run.report(sets.dual()):
            break
    point = sets.refresh()
    run.finish(weights, sets.dual())
    return point
