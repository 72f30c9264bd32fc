"""A problem whose examples are all on this machine."""

import copy
import math
from collections.abc import Iterator
from functools import partial
from typing import Any, cast

import numpy as np

from structsvm.arrays import Floats
from structsvm.core.decoders import Decoder, decoder_of
from structsvm.core.model import Model
from structsvm.core.polytopes import Simplices
from structsvm.core.problem import Problem
from structsvm.core.structure import Structure
from structsvm.io.collector import release_freed_memory
from structsvm.persistence.checkpoint import Checkpoint
from structsvm.solvers import SOLVERS, has_marginals, marginals_layout, saved_state
from structsvm.solvers.hard_margin import HardMarginRun
from structsvm.solvers.latent import alternate
from structsvm.solvers.run import Run, Settings, Start, total_slack
from structsvm.training.examples import Examples
from structsvm.training.loss_weights import class_weights, label_counts, weigh
from structsvm.training.objective import Objective
from structsvm.training.rehearsal import Rehearsal, folds, without
from structsvm.training.train import Fit, Memory, Solution, Trainable, Watch
from structsvm.training.warm_start import feature_totals, renumbering_from, warm_start
from structsvm.weights.blocks import MANY_WEIGHTS
from structsvm.weights.kernel_space import KernelSpace
from structsvm.weights.penalty import Penalty
from structsvm.weights.renumbering import Renumbering
from structsvm.weights.scorers import KernelWeights, LinearWeights, Scorer, SparseWeights, scorer_of
from structsvm.weights.space import PerWeight, Space
from structsvm.weights.sparse_space import SparseSpace, large_blocks

_ROUGH_GAP, _TINY_COST = 1e-3, 1e-10


class OnOneMachine(Trainable):
    """A structure, bound to a training set. It works on its own copy of the structure.

    That learns its labels and features from the examples, unless they are `learnt`. For `partial_fit`, they grow.
    """

    def __init__(self, structure: Structure, examples: Examples, objective: Objective, learnt: bool = False) -> None:
        self._objective, self.earlier = objective, objective.earlier
        self.is_sparse = objective.l1 > 0 and self.earlier is None
        if self.earlier is not None:
            self.decoder = _grown(structure, self.earlier, examples)
            batch = self.decoder.batch(examples.X)
        elif learnt:
            self.decoder = decoder_of(structure)
            batch = self.decoder.batch(examples.X)
        else:
            self.decoder = decoder_of(own_copy(structure))
            batch = self.decoder.learn(examples.X, examples.Y)
        costs = objective.costs(examples.weights)
        with_kernel = None if objective.kernel is None else partial(objective.kernel.space, self.decoder, costs)
        self._problem = Problem(self.decoder, batch, examples.Y, with_kernel)
        by_label = None
        if objective.class_weight is not None:
            by_label = class_weights(objective.class_weight, label_counts(self._problem), self.earlier)
        if isinstance(objective.class_weight, str):
            self.class_weights = by_label
        self._costs = weigh(self._problem, costs, by_label, examples.loss_weight)
        self._first_rehearsal: Scorer | None = None
        self._examples, self.n_counted = examples, int(np.count_nonzero(self._costs))

    def solve(self, settings: Settings, start: Fit | None, watch: Watch) -> Solution:
        problem = self._problem
        if not self.n_counted:
            raise ValueError("the weight is zero for every example, once class_weight is applied")
        if problem.latent and math.isinf(self._objective.C):
            raise ValueError("C=inf cannot train with partial labels or hidden states: use a finite C")
        self._penalise(settings.solver)
        if problem.space.size >= MANY_WEIGHTS:  # what indexing the features and any earlier fit have left behind
            release_freed_memory()
        is_flat = isinstance(problem.polytope, Simplices) and not len(problem.polytope.ends)
        if self._can_be_rough(settings) and (problem.polytope is None or is_flat) and type(problem.space) is Space:
            problem.use_space(problem.space.in_single_precision())
        first = None if start is None else warm_start(start, self.decoder, problem, settings.rescaling)
        solve = partial(self._solve_convex, watch)
        if problem.latent:
            run, state = alternate(problem, self._costs, settings, first, solve)
        else:
            run, state = solve(settings, first)
        self._weights, self._costs = run.weights, run.costs  # the hard margin has found a C that binds nothing
        if run.before_joining is not None:
            self._first_rehearsal = scorer_of(self.decoder.blocks(), run.space, run.space.padded(run.before_joining))
        return self._solution(run)._replace(memory=self._memory(run, state), shortfall=run.shortfall())

    def rehearsals(self, settings: Settings) -> Iterator[Rehearsal]:
        for number, fold in enumerate(folds(self._costs, settings.seed)):
            scorer = self._first_rehearsal if number == 0 else None
            yield Rehearsal(scorer or self._rehearsed(fold, settings), list(map(self._examples.run, fold)))

    def _rehearsed(self, fold: list[slice], settings: Settings) -> Scorer:
        """After `solve`, return a rough solution without some examples."""
        run = Run(self._problem, without(self._costs, fold), settings)
        run.drive(SOLVERS[settings.solver], None)
        return self._solution(run).scorer

    def training_scores(self) -> Floats:
        """After `solve`, return the scores of all the rows of block 0. Under a kernel, the solver has them at hand."""
        space = self._problem.space
        return space.row_scores(self._weights, 0, np.arange(space.n_examples))[0]

    def _solve_convex(self, watch: Watch, settings: Settings, start: Start | None) -> tuple[Run, Any]:
        """Run the solver. Return the run and the solver's state."""
        checkpoint = Checkpoint.current

        def after_pass(run: Run) -> bool:
            if checkpoint is not None:
                checkpoint.after_pass(key, run)
            return watch.after_pass(run.history[-1], partial(self._solution, run))

        kind = HardMarginRun if math.isinf(self._objective.C) else Run
        run = kind(self._problem, self._costs, settings, after_pass)
        if checkpoint is not None:
            key = checkpoint.key(run)
            start = checkpoint.resume(key, run) or start
        if start is not None:  # earlier weights may have had other signs
            start = start._replace(weights=Penalty(signs=self._problem.penalty.signs).shrunk(start.weights))
        is_convex_and_soft = not self._problem.latent and math.isfinite(self._objective.C)
        if start is None and is_convex_and_soft and self.can_hold_back(settings):
            run.waiting = without(self._costs, folds(self._costs, settings.seed)[0]) != self._costs
        run.show_early, run.rounds = watch.show, self._can_be_rough(settings)
        state = run.drive(SOLVERS[settings.solver], start)
        if checkpoint is not None:
            checkpoint.keep(key, run, state)
        run.snapshot = lambda: None  # it holds the solver's working memory
        return run, state

    def _can_be_rough(self, settings: Settings) -> bool:
        """Say whether the weights are many, and the gap that is asked for leaves room to round them."""
        problem, space, most_cost = self._problem, self._problem.space, self._costs.max()
        is_plain = (
            settings.solver == "marginal_dual" and problem.penalty.is_plain and problem.exact and not problem.latent
        )
        is_large = space.linear and space.has_only_indicators and space.size >= MANY_WEIGHTS
        has_room = settings.tol >= _ROUGH_GAP * max(1.0, most_cost / 10) and most_cost > _TINY_COST
        return is_plain and is_large and has_room

    def _solution(self, run: Run) -> Solution:
        return Solution(scorer_of(self.decoder.blocks(), run.space, run.weights), run.certificate())

    def _memory(self, run: Run, state: Any) -> Memory:
        problem, dual, rescaling = self._problem, saved_state(state), run.settings.rescaling
        layout = None
        if has_marginals(dual) and rescaling == "margin":
            layout = marginals_layout(problem) | {"totals": feature_totals(problem)}
        distances = None if self.earlier is None else problem.penalty.distances(run.space, run.weights)
        return Memory(dual, problem.fingerprint(), rescaling, layout, distances)

    def _penalise(self, solver: str) -> None:
        """Give the problem its penalty, and slots for the weights of any large table if the solver can use them."""
        problem, objective = self._problem, self._objective
        signs = objective.checked_signs(self.decoder, solver)
        penalty, centre, renumbering = Penalty(objective.l1), None, None
        if self.earlier is not None:
            renumbering = renumbering_from(self.earlier, self.decoder)
            if renumbering is None:
                raise ValueError(
                    "partial_fit cannot match the old weights with these features and labels; a block's side can "
                    "grow only if it has names, as Names.of(labels) gives it"
                )
            centre = renumbering.weights(cast(LinearWeights, self.earlier.scorer))
        is_plain = not objective.l1 and not len(signs) and centre is None
        if problem.offset and not is_plain:
            raise ValueError(f"{self.decoder.name} cannot train with l1, signs or partial_fit")
        keeps_working_sets = solver in ("marginal_dual", "n_slack") and (problem.polytope is None or not is_plain)
        if keeps_working_sets and math.isfinite(objective.C) and not len(signs):
            _list_large_blocks(problem, centre)
        space = problem.space
        if len(signs):
            penalty = penalty._replace(signs=space.from_coef(signs).astype(np.int8))
        if centre is not None:
            penalty = penalty._replace(centre=centre.start_in(space))
        if renumbering is not None and objective.holds_frequent_features:
            penalty = penalty._replace(stiffness=space.spread(_stiffness(space, renumbering)))
        problem.penalise(penalty)


def objective_value(
    model: Model, examples: Examples, objective: Objective, settings: Settings, memory: Memory | None
) -> float:
    """Return the primal objective of a model's weights on some examples."""
    scorer, norm = model.scorer, model.scorer.squared_norm
    decoder = decoder_of(model.structure, copy.deepcopy(model.joint_features))  # a new name gets a column, and weighs 0
    with_kernel = None
    if isinstance(scorer, KernelWeights):
        with_kernel = partial(KernelSpace, kernel=scorer.expansion.kernel, cache_bytes=0)
    problem = Problem(decoder, decoder.batch(examples.X), examples.Y, with_kernel)
    by_label = None
    if objective.class_weight is not None:
        by_label = class_weights(objective.class_weight, label_counts(problem), model)
    costs = weigh(problem, objective.costs(examples.weights), by_label, examples.loss_weight)
    if isinstance(scorer, KernelWeights):
        weights, l1_norm = cast(KernelSpace, problem.space).scored_by(scorer.expansion, scorer.rest), 0.0
    else:
        assert isinstance(scorer, LinearWeights)
        if isinstance(scorer, SparseWeights):
            _list_large_blocks(problem, scorer)
        weights, l1_norm = scorer.start_in(problem.space), float(np.abs(scorer.nonzero()[1]).sum())
    if problem.latent:
        problem.complete(weights)
    if memory is not None and memory.distances is not None:
        norm, l1_norm = memory.distances
    return objective.value(norm, l1_norm, total_slack(problem, costs, weights, settings.rescaling, settings.n_jobs))


def own_copy(structure: Structure) -> Structure:
    try:
        return copy.deepcopy(structure)
    except TypeError as error:
        cause = "a fit copies it, so its attributes must be copyable, as lists are"
        raise TypeError(f"structure: {cause} ({error})") from None


def _grown(structure: Structure, earlier: Model, examples: Examples) -> Decoder:
    if not isinstance(earlier.scorer, LinearWeights):
        raise ValueError("a model that was fitted with a kernel cannot train with partial_fit: use the linear kernel")
    decoder = decoder_of(own_copy(structure), copy.deepcopy(earlier.joint_features))
    decoder.grow(examples.X, examples.Y)
    return decoder


def _list_large_blocks(problem: Problem, known: LinearWeights | None) -> None:
    """Hold only the touched weights of any large table."""
    if problem.exact and (listed := large_blocks(problem.space)):
        taken = np.empty(0, np.int64) if known is None else known.nonzero()[0]
        problem.use_space(SparseSpace.for_training(problem.space, listed, taken))


def _stiffness(space: Space, renumbering: Renumbering) -> PerWeight:
    """Hold an old weight more firmly if its feature is frequent, as many of the old examples will have settled it."""
    of_features, is_old_column = [], []
    for index, block in enumerate(space.blocks):
        is_old = np.isin(np.arange(block.n_features), renumbering.features[index])
        of_features.append(np.where(is_old, 2 * np.sqrt(np.maximum(space.feature_counts(index), 1.0)), 1.0))
        is_old_column.append(np.isin(np.arange(block.n_columns), renumbering.columns[index]))
    return lambda block, features, columns: np.where(is_old_column[block][columns], of_features[block][features], 1.0)
