"""The coordinator of a fit on a cluster, which runs the solver's rounds."""

import contextlib
import dataclasses
import math
import uuid
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain, zip_longest
from operator import attrgetter
from typing import Any, Protocol

import numpy as np

from structsvm.arrays import Array, Floats, Input, Ints, Output
from structsvm.core.decoders import Decoder, decoder_of
from structsvm.core.problem import Problem
from structsvm.core.structure import Structure
from structsvm.distributed.cluster import Cluster
from structsvm.distributed.packed_weights import Met, Packed, pack, unpack
from structsvm.distributed.worker import Facts, PartitionHandle, release
from structsvm.features.on_demand import OnDemand
from structsvm.solvers.latent import alternate
from structsvm.solvers.partitions import PartitionedRun, RemoteProblem, Report
from structsvm.solvers.run import Run, Settings, Start
from structsvm.training.examples import Examples
from structsvm.training.local import OnOneMachine
from structsvm.training.loss_weights import class_weights
from structsvm.training.objective import Objective
from structsvm.training.rehearsal import FOLDS, Rehearsal, folds, without
from structsvm.training.train import Fit, Solution, Trainable, Watch, train
from structsvm.training.warm_start import warm_start
from structsvm.weights.blocks import n_weights
from structsvm.weights.penalty import Penalty
from structsvm.weights.scorers import DenseWeights, Scorer
from structsvm.weights.space import OpenSpace

_SAMPLE = 2000  # examples from which the first completions of partial labels are learnt
_SAMPLE_TOL = 0.05


class Held(Protocol):
    """The examples of each partition, on a cluster."""

    @property
    def cluster(self) -> Cluster: ...
    @property
    def held(self) -> list[Any]: ...


class OnCluster(Trainable):
    """A structure that knows its labels and features, bound to partitions of a training set."""

    def __init__(self, data: Held, structure: Structure, objective: Objective) -> None:
        if objective.kernel is not None or math.isinf(objective.C):
            raise ValueError("training on a cluster needs the linear kernel and a finite C")
        self.decoder = decoder_of(structure)
        self.is_sparse = objective.l1 > 0
        self._cluster, self._examples = data.cluster, data.held
        self._objective = objective
        self._first_rehearsal: DenseWeights | None = None

    def solve(self, settings: Settings, start: Fit | None, watch: Watch) -> Solution:
        check_solver(settings)
        self.n_counted = sum(self._cluster.gather(_n_counted, self._examples))
        if not self.n_counted:
            raise ValueError("the weight is zero for every example")
        with self._handles(self._examples, settings) as handles:
            return self._solve(handles, settings, start, watch, start is None and self.can_hold_back(settings))

    def rehearsals(self, settings: Settings) -> Iterator[Rehearsal]:
        cluster, n_counted = self._cluster, self.n_counted
        settings = dataclasses.replace(
            settings, solver="marginal_dual" if settings.rescaling == "margin" else "cutting_plane"
        )
        for fold in range(FOLDS):
            scorer = (self._first_rehearsal if fold == 0 else None) or self._rehearsed(fold, settings)
            held_out = cluster.gather(_fold, self._examples, fold, settings.seed, n_counted)
            yield Rehearsal(scorer, [run for runs in zip_longest(*held_out) for run in runs if run is not None])

    def _rehearsed(self, fold: int, settings: Settings) -> Scorer:
        others = self._cluster.map(_without_fold, self._examples, fold, settings.seed, self.n_counted)
        with self._handles(others, settings) as handles:
            return self._solve(handles, settings, None, Watch(None, None)).scorer

    @contextlib.contextmanager
    def _handles(self, examples: list[Any], settings: Settings) -> Iterator[list[Any]]:
        """Yield a handle on a solver for each partition, and then free the solvers."""
        cluster, fit = self._cluster, uuid.uuid4().hex
        numbers = list(range(len(examples)))
        shared = cluster.put(self.decoder.structure), self._objective.C, cluster.put(settings), fit, numbers
        try:
            yield cluster.map(PartitionHandle, examples, *shared)
        finally:
            with contextlib.suppress(Exception):  # the cluster may be gone, and its memory with it
                cluster.client.run(release, fit, on_error="ignore")

    def _solve(
        self, handles: list[Any], settings: Settings, start: Fit | None, watch: Watch, holds_back: bool = False
    ) -> Solution:
        cluster, class_weight = self._cluster, self._objective.class_weight
        facts: list[Facts] = cluster.gather(PartitionHandle.facts, handles, class_weight is not None)
        for each in facts:  # whole joint features learn their columns here
            unpack(each.zeros, self.decoder.joint_features)
        if class_weight is not None:
            by_label = class_weights(class_weight, sum((each.labels for each in facts), Counter()), None)
            handles = cluster.map(PartitionHandle.with_class_weights, handles, cluster.put(by_label))
            self.class_weights = by_label if isinstance(class_weight, str) else None
        penalty = Penalty(self._objective.l1, self._objective.checked_signs(self.decoder, settings.solver))
        is_latent = any(each.latent for each in facts)
        is_from_nothing = start is None and not is_latent and not len(penalty.signs)
        problem = _Partitioned(cluster, handles, self.decoder, facts, is_from_nothing)
        problem.penalty = penalty
        if holds_back and not is_latent:
            problem.hold_back(cluster.gather(_in_first_fold, self._examples, settings.seed, self.n_counted))
        first = None if start is None else warm_start(Fit(start.model), self.decoder, problem, settings.rescaling)
        solve = partial(self._solve_convex, problem, watch)
        if is_latent:
            run, _ = alternate(problem, np.ones(1), settings, first or self._first_weights(problem, settings), solve)
        else:
            run, _ = solve(settings, first)
        if run.before_joining is not None:
            self._first_rehearsal = DenseWeights(self.decoder.blocks(), problem.coef_of(run.before_joining))
        return self._solution(problem, run)._replace(shortfall=run.shortfall())

    def _solve_convex(
        self, problem: "_Partitioned", watch: Watch, settings: Settings, start: Start | None
    ) -> tuple[Run, None]:
        def after_pass(run: Run) -> bool:
            run.history[-1] |= problem.traffic
            return watch.after_pass(run.history[-1], partial(self._solution, problem, run))

        if start is not None:  # earlier weights may have had other signs
            start = start._replace(weights=Penalty(signs=problem.penalty.signs).shrunk(start.weights))
        run = PartitionedRun(problem, settings, problem, after_pass)
        run.show_early = watch.show
        (run.marginal_dual if settings.solver == "marginal_dual" else run.cutting_plane)(start)
        run.history[-1] |= problem.traffic
        return run, None

    def _solution(self, problem: "_Partitioned", run: Run) -> Solution:
        return Solution(DenseWeights(self.decoder.blocks(), problem.coef_of(run.weights)), run.certificate())

    def _first_weights(self, problem: Problem, settings: Settings) -> Start:
        """Fit a sample here. Partitions that each guessed alone would number their hidden states in their own ways."""
        share = _SAMPLE / sum(self._cluster.gather(len, self._examples))
        samples = self._cluster.gather(_sample, self._examples, share)
        X, Y, weights = (list(chain.from_iterable(each)) for each in zip(*samples))
        objective = dataclasses.replace(self._objective, class_weight=None, l1=0.0)
        sample = OnOneMachine(self.decoder.structure, Examples(X, Y, np.array(weights)), objective, learnt=True)
        own = Settings(max(settings.tol, _SAMPLE_TOL), settings.max_iter, seed=settings.seed)
        return Start(train(sample, own, warns=False).model.scorer.coef())


def check_solver(settings: Settings) -> None:
    if settings.solver not in ("marginal_dual", "cutting_plane"):
        raise ValueError(f"on a cluster, solver must be 'marginal_dual' or 'cutting_plane'; got {settings.solver!r}")
    if settings.rescaling == "slack" and settings.solver != "cutting_plane":
        raise ValueError("on a cluster, rescaling='slack' needs solver='cutting_plane'")


def _sample(examples: Examples, share: float) -> tuple[list[Input], list[Output], list[float]]:
    """Return a share of the examples that count, weighted to stand for them all."""
    counted = np.flatnonzero(examples.weights)
    chosen = np.random.default_rng(examples.first).permutation(counted)[: math.ceil(share * len(counted))].tolist()
    weights = examples.weights[chosen] / min(share, 1.0)
    return [examples.X[i] for i in chosen], [examples.Y[i] for i in chosen], weights.tolist()


def _runs(examples: Examples, fold: int, seed: int, n_counted: int) -> list[slice]:
    return folds(examples.weights, seed, np.count_nonzero(examples.weights) / n_counted)[fold]


def _n_counted(examples: Examples) -> int:
    return int(np.count_nonzero(examples.weights))


def _in_first_fold(examples: Examples, seed: int, n_counted: int) -> Array:
    return _without_fold(examples, 0, seed, n_counted).weights != examples.weights


def _without_fold(examples: Examples, fold: int, seed: int, n_counted: int) -> Examples:
    return dataclasses.replace(examples, weights=without(examples.weights, _runs(examples, fold, seed, n_counted)))


def _fold(examples: Examples, fold: int, seed: int, n_counted: int) -> list[Examples]:
    runs = map(examples.run, _runs(examples, fold, seed, n_counted))
    return [run.with_inputs(list(run.X)) if isinstance(run.X, OnDemand) else run for run in runs]


class _Partitioned(RemoteProblem):
    """The problem as the coordinator knows it. It is also the `Exchange` with the partitions."""

    def __init__(
        self, cluster: Cluster, handles: list[Any], decoder: Decoder, facts: list[Facts], is_from_nothing: bool
    ) -> None:
        """A fit from nothing holds here only the weights that it has met."""
        self._cluster, self._handles, self._features = cluster, handles, decoder.joint_features
        size = n_weights(decoder.blocks())
        self._met = Met(size) if self._features is None and is_from_nothing else None
        columns = next(each for each in (self._features, self._met, range(size)) if each is not None)
        super().__init__(
            OpenSpace(columns, 1),
            certificate=max((each.certificate for each in facts), key=len),
            exact=all(each.exact for each in facts),
            rescales_slack=all(each.rescales_slack for each in facts),
        )
        self.n_partitions = len(handles)
        self.traffic: dict[str, float] = {"rounds": 0, "bytes": 0}
        self.holds_back = False
        self._waiting: list[Array] = []

    def hold_back(self, waiting: list[Array]) -> None:
        """`waiting` marks some examples of each partition."""
        self.holds_back, self._waiting = True, waiting

    def coef_of(self, weights: Floats) -> Floats:
        return self.space.to_coef(weights) if self._met is None else unpack(self._met.pack(weights), None)

    def __call__(self, method: str, *arguments: Floats | float) -> list[Report]:
        packed = [each if isinstance(each, float) else self._pack(each) for each in arguments]
        waiting = self._waiting if self.holds_back else None
        reports = self._cluster.gather(PartitionHandle.call, self._handles, method, self._cluster.put(packed), waiting)
        sent = sum(each.n_bytes for each in packed if isinstance(each, Packed))
        received = sum(vector.n_bytes for report in reports for vector in report.vectors)
        self.traffic["rounds"] += 1
        self.traffic["bytes"] += self.n_partitions * sent + received
        return [report._replace(vectors=list(map(self._unpack, report.vectors))) for report in reports]

    def complete(self, weights: Floats) -> Ints:
        """Return as many numbers as truths have changed. Each partition's dual starts again."""
        sent = self._cluster.put(pack(weights, None))
        self._handles = self._cluster.map(PartitionHandle.completed, self._handles, sent)
        return np.arange(sum(self._cluster.gather(attrgetter("n_changed"), self._handles)))

    def _pack(self, vector: Floats) -> Packed:
        return pack(vector, self._features) if self._met is None else self._met.pack(vector)

    def _unpack(self, packed: Packed) -> Floats:
        return unpack(packed, self._features) if self._met is None else self._met.unpack(packed)
