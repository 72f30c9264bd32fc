"""The coordinator of a fit: it settles the structure, and then runs the solver's rounds."""

import contextlib
import copy
import functools
import math
import uuid
from itertools import compress
from typing import Any, cast

from structsvm.arrays import Floats
from structsvm.core.structure import Structure, StructureError, overrides
from structsvm.distributed.cluster import Cluster
from structsvm.distributed.packed_weights import Packed, pack, unpack
from structsvm.distributed.worker import Shard, has_positions, release, survey, surveys
from structsvm.estimators import parameters
from structsvm.estimators.base import StructureEstimator, _warn_if_short
from structsvm.estimators.progress import progress
from structsvm.interface.backend import Backend, attributes_of, digest
from structsvm.interface.built_in import backend_for
from structsvm.solvers.partitions import PartitionedRun, RemoteProblem, Report
from structsvm.solvers.run import Run, Settings
from structsvm.structures.chain import Chain
from structsvm.weights.space import OpenSpace


def check_distributable(model: StructureEstimator) -> None:
    settings = model._settings()
    if model.kernel != "linear" or parameters.positive("C", model.C, allow_inf=True) == math.inf:
        raise ValueError("training on a cluster needs the linear kernel and a finite C")
    if model.solver not in ("marginal_dual", "cutting_plane"):
        raise ValueError(f"on a cluster, solver must be 'marginal_dual' or 'cutting_plane'; got {model.solver!r}")
    if settings.rescaling == "slack" and model.solver != "cutting_plane":
        raise ValueError("on a cluster, rescaling='slack' needs solver='cutting_plane'")


def train(model: StructureEstimator, structure: Structure, cluster: Cluster, examples: list[Any]) -> None:
    """Make `model` the fit of a structure to the `Examples` of each share."""
    backend_for(structure)
    settings, backend, fit = (
        model._settings(),
        backend_for(_initialised(structure, cluster, examples)),
        uuid.uuid4().hex,
    )
    shared = cluster.put(backend.structure), model.C, cluster.put(settings), fit
    try:
        _solve(model, backend, settings, cluster, cluster.map(Shard, examples, *shared))
    finally:
        with contextlib.suppress(OSError, RuntimeError):  # the cluster may be gone, and its memory with it
            cluster.client.run(release, fit, on_error="ignore")


def _solve(
    model: StructureEstimator, backend: Backend, settings: Settings, cluster: Cluster, shards: list[Any]
) -> None:
    facts, features = cluster.gather(Shard.describe, shards), getattr(backend, "features", None)
    if not any(each["weight"] for each in facts):
        raise ValueError("the weight is zero for every example")
    for each in facts:
        unpack(each["form"], features)
    problem = RemoteProblem(
        OpenSpace(range(backend.n_weights()) if features is None else features, 1),
        max((each["certificate"] for each in facts), key=lambda certificate: certificate != "exact"),
        *(all(each[name] for each in facts) for name in ("exact", "rescales_slack")),
    )
    exchange, start = _Exchange(cluster, shards, features), model._start(backend, problem)

    def after_pass(show: Any, run: Run) -> Any:
        run.history[-1] |= exchange.traffic
        return model._after_pass(backend, show, run)

    with progress(settings.tol) if model.verbose else contextlib.nullcontext() as show:
        run = PartitionedRun(problem, settings, exchange, functools.partial(after_pass, show))
        run.show_early = show
        getattr(run, model.solver)(start)
    run.history[-1] |= exchange.traffic
    model._adopt(backend, run)
    _warn_if_short(run)


def _initialised(structure: Any, cluster: Cluster, examples: list[Any]) -> Structure:
    structure = copy.deepcopy(structure)
    if surveys(structure):
        if isinstance(structure, Chain):  # a share of empty sequences has nothing to teach, and its survey would fail
            examples = list(compress(examples, cluster.gather(has_positions, examples))) or examples
        while structure._settle(cluster.gather(survey, examples, cluster.put(structure))):
            pass
        return structure
    first, *others = cluster.gather(survey, examples, cluster.put(structure))
    if overrides(first, Structure, "merge"):
        first.merge(others)
    elif overrides(first, Structure, "initialize"):
        for name in {name for each in (first, *others) for name in attributes_of(each)}:
            if len({digest(attributes_of(each).get(name)) for each in (first, *others)}) > 1:
                raise StructureError(
                    f"{type(first).__name__}.initialize gives {name!r} different values on different partitions: "
                    "define merge(others), or pass that value to the constructor"
                )
    return first


class _Exchange:
    def __init__(self, cluster: Cluster, shards: list[Any], features: Any) -> None:
        self._cluster, self._shards, self._features = cluster, shards, features
        self.n_partitions = len(shards)
        self.traffic: dict[str, float] = {"rounds": 0, "bytes": 0}

    def __call__(self, method: str, *arguments: Floats | float) -> list[Report]:
        packed = [each if isinstance(each, float) else pack(each, self._features) for each in arguments]
        sent = [each for each in packed if isinstance(each, Packed)]
        reports = self._cluster.gather(Shard.call, self._shards, method, self._cluster.put(packed))
        self.traffic["rounds"] += 1
        self.traffic["bytes"] += sum(
            each.n_bytes for report in reports for each in [*sent, *cast(list[Packed], report.vectors)]
        )
        return [
            report._replace(vectors=[unpack(each, self._features) for each in report.vectors]) for report in reports
        ]
