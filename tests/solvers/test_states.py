"""Every solver's state goes through plain data into a warm start."""

import copy
import pickle

import pytest
from oracles import random_chains
from toys import Named, random_classes

from structsvm import StructuredSVM
from structsvm.persistence.model_file import is_saveable
from structsvm.solvers import SOLVERS
from structsvm.structures import Chain, Multiclass, Subset

X, Y = random_classes(0, 30)
CASES = {
    "chain": (Chain(), *random_chains(0)),
    "classes": (Multiclass(), X, Y),
    "named": (Named(), X, Y % 2),
    "subset": (Subset(), [X + 3], [None]),
}
FITS = [
    (case, solver, kernel)
    for case in CASES
    for solver in SOLVERS
    for kernel in ("linear", "rbf")
    if not (kernel == "rbf" and (solver == "cutting_plane" or case == "named"))
    and not (solver == "exponentiated_gradient" and case in ("named", "subset"))
]


@pytest.mark.parametrize("case, solver, kernel", FITS)
def test_a_warm_start_resumes_and_leaves_the_saved_state_alone(case, solver, kernel):
    structure, *data = CASES[case]
    first = StructuredSVM(structure, 1.0, solver=solver, kernel=kernel, warm_start=True, random_state=0).fit(*data)
    saved = first.memory_.dual
    before = pickle.dumps(saved)
    assert is_saveable(saved) and hasattr(first, "marginals_") == (solver != "cutting_plane")
    second = copy.copy(first).set_params(tol=1e-3).fit(*data)
    assert pickle.dumps(saved) == before
    assert second.dual_ <= first.primal_ + 1e-9 and first.dual_ <= second.primal_ + 1e-9
    if case != "named":  # its state is kept only if the names come back in the same order
        assert second.history_[0]["dual"] >= first.dual_ - 1e-9
