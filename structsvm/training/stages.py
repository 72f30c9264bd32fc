"""The stages of a pipeline, and the jackknife that lets a later stage learn from an earlier one's mistakes."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Self, TypeVar

import numpy as np

from structsvm.arrays import Ints, State
from structsvm.core.model import Certificate, Model
from structsvm.core.structure import Structure
from structsvm.solvers.run import Settings
from structsvm.training.data import Data
from structsvm.training.examples import Examples
from structsvm.training.objective import Objective
from structsvm.training.progress import note_fit
from structsvm.training.train import Fit, train, without_unused_features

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
        structure, own = structure if earlier is None else earlier.structure, self._settings(settings)
        fit = data.run(lambda here: train(here.bind(structure, objective), own))
        if settings.verbose:
            note_fit(self.name, fit.model.certificate)
        return fit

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
        alone = dataclasses.replace(self._settings(settings), n_jobs=1)
        start = None if whole.memory is None else whole  # weights alone would bring what they know of the fold

        def hold_out(here: Data[Examples], fold: int) -> tuple[Certificate, list[list[Result]]]:
            model = whole.model
            if n_folds > 1:
                problem = here.map(_without_fold, fold).bind(model.structure, Objective(self.C), learnt=True)
                model = train(problem, alone, start).model
            return model.certificate, here.gather(_label_fold, fold, model, label)

        certificates, by_fold = zip(*data.side_by_side(hold_out, n_folds, settings.n_jobs))
        if settings.verbose and n_folds > 1:
            for fold, certificate in enumerate(certificates, 1):
                note_fit(f"{self.name} without fold {fold}", certificate)
        return data.dealt([item for partition in zip(*by_fold) for fold in partition for item in fold])

    def _settings(self, of_pipeline: Settings) -> Settings:
        return Settings(self.tol, n_jobs=of_pipeline.n_jobs, seed=seed_of(of_pipeline.seed))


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
