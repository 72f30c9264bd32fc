"""One network as a linear or an integer programme, for HiGHS.

maximise  scores . marginals    subject to  marginals >= 0,  each node's sum to 1,  each edge's sum to its ends'
"""

import numpy as np
from scipy import optimize, sparse

from structsvm.arrays import Floats, Ints, Matrix
from structsvm.inference.network import Network

MAX_EXACT_NODES = 256  # on or between cycles
MAX_EXACT_PAIRS = 100_000  # edges x labels x labels
MAX_EXACT_SECONDS = 60


def relaxed_marginals(network: Network) -> tuple[Floats, Floats]:
    """Return a best vertex of the local polytope: (nodes, K) and (edges, K * K) marginals."""
    costs, ties, totals = _programme(network)
    tolerances = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    found = optimize.linprog(costs, A_eq=ties, b_eq=totals, method="highs-ds", options=tolerances)
    if not found.success:
        raise ValueError(f"HiGHS could not solve the linear programme: {found.message}")
    nodes, edges = np.split(found.x.clip(0, 1).round(14), [network.nodes.size])
    return nodes.reshape(network.nodes.shape), edges.reshape(-1, network.nodes.shape[1] ** 2)


def exact_labels(network: Network) -> Ints:
    costs, ties, totals = _programme(network)
    whole, options = np.arange(len(costs)) < network.nodes.size, {"mip_rel_gap": 0, "time_limit": MAX_EXACT_SECONDS}
    constraints = optimize.LinearConstraint(ties, totals, totals)
    found = optimize.milp(1e4 * costs, constraints=constraints, integrality=whole, options=options)  # its gap is 1e-6
    if not found.success:
        fault = f"did not end within {MAX_EXACT_SECONDS} s" if found.status == 1 else f"failed ({found.message})"
        raise ValueError(f"the exact search {fault}: use inference='trws' or 'lp'")
    return found.x[: network.nodes.size].reshape(network.nodes.shape).argmax(axis=1)


def _programme(network: Network) -> tuple[Floats, Matrix, Floats]:
    (n_nodes, n_labels), ends = network.nodes.shape, network.topology.ends.ravel()
    each, every = sparse.eye_array(n_labels), np.ones((1, n_labels))
    to_ends = sparse.vstack([sparse.kron(each, every), sparse.kron(every, each)])
    at_ends = sparse.csr_array((np.ones(len(ends)), (np.arange(len(ends)), ends)), shape=(len(ends), n_nodes))
    ties = sparse.block_array(
        [
            [sparse.kron(sparse.eye_array(n_nodes), every), None],
            [-sparse.kron(at_ends, each), sparse.kron(sparse.eye_array(len(ends) // 2), to_ends)],
        ],
        format="csr",
    )
    ties.eliminate_zeros()
    scores = np.concatenate([network.nodes.ravel(), network.tables[network.table_of].ravel()])
    return -scores / (np.abs(scores).max() or 1.0), ties, (np.arange(ties.shape[0]) < n_nodes).astype(np.float64)
