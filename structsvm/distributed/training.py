"""The coordinator of a fit: it initialises the structure, and then runs the solver's rounds."""

import contextlib
import copy
import functools
import math
import uuid
from itertools import compress
from typing import Any, cast

from structsvm.arrays import Floats
from structsvm.core.adapters import WholeVectors, adapted, joint_features
from structsvm.core.encoding import learnt_features
from structsvm.core.parameters import attributes_of, digest, equal
from structsvm.core.parts import PartStructure
from structsvm.core.structure import Structure, StructureError, depth, overrides
from structsvm.distributed.cluster import Cluster
from structsvm.distributed.packed_weights import Packed, pack, unpack
from structsvm.distributed.worker import (
    PartitionHandle,
    has_positions,
    initialised,
    release,
    summarise,
    summarise_features,
)
from structsvm.estimators import parameters
from structsvm.estimators.base import StructureEstimator, _warn_if_short
from structsvm.estimators.progress import progress
from structsvm.features.encoder import FeatureEncoder
from structsvm.solvers.partitions import PartitionedRun, RemoteProblem, Report
from structsvm.solvers.run import Run, Settings
from structsvm.structures.chain import Chain
from structsvm.weights.space import OpenSpace, n_weights


def check_distributable(model: StructureEstimator) -> None:
    settings = model._settings()
    parameters.check(model, "C")
    if model.kernel != "linear" or math.inf == model.C:
        raise ValueError("training on a cluster needs the linear kernel and a finite C")
    if model.solver not in ("marginal_dual", "cutting_plane"):
        raise ValueError(f"on a cluster, solver must be 'marginal_dual' or 'cutting_plane'; got {model.solver!r}")
    if settings.rescaling == "slack" and model.solver != "cutting_plane":
        raise ValueError("on a cluster, rescaling='slack' needs solver='cutting_plane'")
    structure = getattr(model, "structure", model)
    plain: dict[str, Any] = {"l1": 0, "signs": None, "class_weight": None, "unknown": None, "hidden_states": 1}
    for name, default in (plain | {"associative": False, "encoder": None}).items():
        if not equal(getattr(model if hasattr(model, name) else structure, name, default), default):
            raise ValueError(f"{name} cannot be used on a cluster: train on one machine")


def train(model: StructureEstimator, structure: Structure, cluster: Cluster, examples: list[Any]) -> None:
    """Make `model` the fit of a structure to the `Examples` of each partition."""
    adapted(structure)  # refuses what is no structure
    structure, settings, fit = _initialised(structure, cluster, examples), model._settings(), uuid.uuid4().hex
    shared = cluster.put(structure), model.C, cluster.put(settings), fit
    try:
        _solve(model, adapted(structure), settings, cluster, cluster.map(PartitionHandle, examples, *shared))
    finally:
        with contextlib.suppress(Exception):  # the cluster may be gone, and its memory with it
            cluster.client.run(release, fit, on_error="ignore")


def _solve(
    model: StructureEstimator, own: PartStructure, settings: Settings, cluster: Cluster, handles: list[Any]
) -> None:
    facts, features = cluster.gather(PartitionHandle.describe, handles), joint_features(own)
    if not any(each["weight"] for each in facts):
        raise ValueError("the weight is zero for every example")
    for each in facts:
        unpack(each["form"], features)
    problem = RemoteProblem(
        OpenSpace(range(n_weights(own.sized_blocks())) if features is None else features, 1),
        max((each["certificate"] for each in facts), key=lambda certificate: certificate != "exact"),
        *(all(each[name] for each in facts) for name in ("exact", "rescales_slack")),
    )
    exchange, start = _Exchange(cluster, handles, features), model._start(own, problem)

    def after_pass(show: Any, run: Run) -> Any:
        run.history[-1] |= exchange.traffic
        return model._after_pass(own, show, run)

    with progress(settings.tol) if model.verbose else contextlib.nullcontext() as show:
        run = PartitionedRun(problem, settings, exchange, functools.partial(after_pass, show))
        run.show_early = show
        getattr(run, model.solver)(start)
    run.history[-1] |= exchange.traffic
    model._take_result(own, run)
    _warn_if_short(run)


def _initialised(structure: Any, cluster: Cluster, examples: list[Any]) -> Structure:
    structure = copy.deepcopy(structure)
    if _has_summaries(structure):
        if isinstance(structure, Chain):  # a partition of empty sequences has nothing to teach
            examples = list(compress(examples, cluster.gather(has_positions, examples))) or examples
        while structure.initialize_from_summaries(cluster.gather(summarise, examples, cluster.put(structure))):
            pass
        return structure
    first, *others = cluster.gather(initialised, examples, cluster.put(structure))
    if overrides(first, Structure, "merge"):
        first.merge(others)
    elif overrides(first, Structure, "initialize"):
        for name in {name for each in (first, *others) for name in attributes_of(each)}:
            if len({digest(attributes_of(each).get(name)) for each in (first, *others)}) > 1:
                raise StructureError(
                    f"{type(first).__name__}.initialize gives {name!r} different values on different partitions: "
                    "define merge(others), or pass that value to the constructor"
                )
    if not isinstance(adapted(first), WholeVectors) and (learnt := learnt_features(first.blocks())):
        summaries = cluster.gather(summarise_features, examples, cluster.put(first))
        first.feature_encoders_ = {
            block: FeatureEncoder.merged([each[block] for each in summaries], learnt[block]) for block in learnt
        }
    return first


def _has_summaries(structure: Structure) -> bool:
    """Say whether `summarise_partition` stands for the structure's `initialize`."""
    own = isinstance(structure, PartStructure) and overrides(structure, PartStructure, "summarise_partition")
    return own and depth(structure, "summarise_partition") <= depth(structure, "initialize")


class _Exchange:
    def __init__(self, cluster: Cluster, handles: list[Any], features: Any) -> None:
        self._cluster, self._handles, self._features = cluster, handles, features
        self.n_partitions = len(handles)
        self.traffic: dict[str, float] = {"rounds": 0, "bytes": 0}

    def __call__(self, method: str, *arguments: Floats | float) -> list[Report]:
        packed = [each if isinstance(each, float) else pack(each, self._features) for each in arguments]
        sent = [each for each in packed if isinstance(each, Packed)]
        reports = self._cluster.gather(PartitionHandle.call, self._handles, method, self._cluster.put(packed))
        self.traffic["rounds"] += 1
        self.traffic["bytes"] += sum(
            each.n_bytes for report in reports for each in [*sent, *cast(list[Packed], report.vectors)]
        )
        return [
            report._replace(vectors=[unpack(each, self._features) for each in report.vectors]) for report in reports
        ]
