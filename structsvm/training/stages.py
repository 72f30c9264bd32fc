"""The stages of a pipeline, and the jackknife that lets a later stage learn from an earlier one's mistakes."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain
from typing import Any, Self, TypeVar

import numpy as np

from structsvm.arrays import Ints, State
from structsvm.core.batches import map_batches
from structsvm.core.model import Model
from structsvm.core.structure import Structure
from structsvm.solvers.run import Settings
from structsvm.training.data import Data
from structsvm.training.examples import Examples
from structsvm.training.objective import Objective
from structsvm.training.progress import note_fit
from structsvm.training.train import Fit, Trainable, train, without_unused_features

_FOLDS = 5
Result = TypeVar("Result")


@dataclass(frozen=True)
class Stage:
    """How one model of a pipeline is trained. Of the pipeline's settings, it takes the seed, threads and `verbose`."""

    name: str
    C: float
    tol: float

    def fit(self, data: Data[Examples], structure: Structure, settings: Settings, earlier: Model | None = None) -> Fit:
        """With an `earlier` model, go on from that as `partial_fit` does."""
        objective = Objective(self.C, earlier=earlier, holds_frequent_features=True)
        problem = data.bind(structure if earlier is None else earlier.structure, objective)
        return self._train(self.name, problem, settings)

    def model(
        self, data: Data[Examples], structure: Structure, settings: Settings, earlier: Model | None = None
    ) -> Model:
        """Like `fit`, but return only what prediction needs."""
        return without_unused_features(self.fit(data, structure, settings, earlier).model)

    def jackknifed(
        self, data: Data[Examples], whole: Fit, settings: Settings, label: Callable[[Model, Any], list[Result]]
    ) -> Data[list[Result]]:
        """Return `label(model, inputs)` for the training set, with each fold's from a model that did not train on it.

        All the fits share the features of the `whole` one, and start from its dual solution for the other folds.
        """
        n_folds = min(_FOLDS, max(data.gather(len)))
        alone = dataclasses.replace(settings, n_jobs=1)
        start = None if whole.memory is None else whole  # weights alone would bring what they know of the fold

        def hold_out(fold: int, _: int) -> Data[list[Result]]:
            model = whole.model
            if n_folds > 1:
                problem = data.map(_without_fold, fold).bind(model.structure, Objective(self.C), learnt=True)
                model = self._train(f"{self.name} without fold {fold + 1}", problem, alone, start).model
            return data.map(_label_fold, fold, model, label)

        first, *others = map_batches(hold_out, n_folds, 1, settings.n_jobs)
        return first.map(_joined, *others)

    def _train(self, name: str, problem: Trainable, settings: Settings, start: Fit | None = None) -> Fit:
        own = Settings(self.tol, n_jobs=settings.n_jobs, seed=seed_of(settings.seed))
        fit = train(problem, own, start)
        if settings.verbose:
            note_fit(name, fit.model.certificate)
        return fit


@lru_cache(maxsize=16)  # seeding takes as long as a small fit
def seed_of(random_state: int) -> int:
    """Return the seed of a fit whose `random_state` is a number."""
    return int(np.random.RandomState(random_state).randint(2**31))


def _folds(n_examples: int) -> Ints:
    """Neighbouring sentences share their rare words, so a fold is a run of them from every partition."""
    return np.arange(n_examples) * min(_FOLDS, n_examples) // max(n_examples, 1)


def _without_fold(examples: Examples, fold: int) -> Examples:
    return dataclasses.replace(examples, weights=examples.weights * (_folds(len(examples)) != fold))


def _label_fold(
    examples: Examples, fold: int, model: Model, label: Callable[[Model, Any], list[Result]]
) -> list[Result]:
    first, last = np.searchsorted(_folds(len(examples)), [fold, fold + 1]).tolist()
    return label(model, examples.X[first:last]) if first < last else []


def _joined(*folds: list[Result]) -> list[Result]:
    return list(chain.from_iterable(folds))


@dataclass(frozen=True)
class Jackknifed:
    """What the earlier stages said of a training set, for a warm start and for `objective`. It holds no words.

    `inputs` is a hash of the words, and `truths` one of all that the stages learnt from; None if they know more.
    """

    inputs: str
    truths: str | None
    labels: list[Any]

    def state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(**state)


@contextlib.contextmanager
def meanwhile(jobs: Sequence[Callable[[], Any]], n_jobs: int) -> Iterator[list[Callable[[], Any]]]:
    """Give a function for each job that returns its result. Any spare thread starts on them at once."""
    if n_jobs == 1:
        yield list(map(cache, jobs))
        return
    pool = ThreadPoolExecutor(n_jobs - 1)
    try:
        yield [pool.submit(job).result for job in jobs]
    finally:
        pool.shutdown(cancel_futures=True)
