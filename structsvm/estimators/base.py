"""What every estimator is: its parameters, one `Model`, and a way to fit, save and pickle that."""

import contextlib
import copy
import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, Self, cast

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from structsvm.arrays import Ints, Output, State
from structsvm.core.calibration import Case
from structsvm.core.model import Model
from structsvm.core.posterior import Posterior
from structsvm.core.structure import Structure
from structsvm.docstrings import documented
from structsvm.estimators import parameters
from structsvm.estimators.judging import label_cases
from structsvm.estimators.parameters import Stopping, WithKernel
from structsvm.io.atomic import PathLike
from structsvm.neural.vectors import EncoderLike
from structsvm.persistence.loading import save
from structsvm.pickling import upgraded, versioned
from structsvm.solvers import DualMarginals
from structsvm.solvers.run import Settings
from structsvm.terms import METHODS
from structsvm.training.data import Data
from structsvm.training.examples import Examples
from structsvm.training.kernel_choice import KernelChoice
from structsvm.training.local import OnOneMachine, objective_value
from structsvm.training.objective import Objective
from structsvm.training.train import Fit, Memory, Trainable, train
from structsvm.weights.blocks import Block
from structsvm.weights.scorers import KernelWeights

OF_A_FIT: dict[str, Any] = {"model_": Model, "memory_": Memory}
OF_INPUTS: tuple[str, ...] = ("n_features_in_", "feature_names_in_", "command_line_")


@documented(methods=METHODS)
class Estimator(Stopping, BaseEstimator):
    """Prediction reads only the fitted values, so no change of a parameter can alter it."""

    # An estimator that lacks one of these parameters has it at its default.
    C: Any = 1.0
    l1: Any = 0.0
    signs: Any = None
    class_weight: Any = None
    kernel: Any = "linear"
    solver: Any = "marginal_dual"
    rescaling: Any = "margin"
    warm_start: Any = False
    callback: Any = None

    model_: Model
    #: What a warm start and `marginals_` need. A pickle keeps it, and a model file does not.
    memory_: Memory | None = None
    #: For a model from `structsvm train`: how the commands read its files.
    command_line_: State | None = None

    #: Whether `structsvm.distributed.fit` can train it.
    trains_on_partitions: ClassVar[bool] = False
    #: The fitted attributes that have `state` and `from_state`, with their classes; and those that are plain data.
    _stateful_attributes: ClassVar[dict[str, Any]] = OF_A_FIT
    _plain_attributes: ClassVar[tuple[str, ...]] = OF_INPUTS
    _not_in_files: ClassVar[tuple[str, ...]] = ("callback", "memory_")
    _structure_types: ClassVar[tuple[type, ...]] = (Structure,)
    _holds_frequent_features: ClassVar[bool] = False  # more firmly than others, in `partial_fit`

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    @property
    def structure_(self) -> Any:
        """The fit's own copy of the structure, initialised from the training set."""
        return self._model.structure

    @property
    def primal_(self) -> float:
        """An upper bound on the optimum, and on the objective of the weights."""
        return self._model.certificate.primal

    @property
    def dual_(self) -> float:
        """A lower bound on the optimum."""
        return self._model.certificate.dual

    @property
    def gap_(self) -> float:
        return self._model.certificate.gap

    @property
    def certificate_(self) -> str:
        """The set of outputs that the bounds refer to."""
        return self._model.certificate.outputs

    @property
    def converged_(self) -> bool:
        return self._model.certificate.converged

    @property
    def n_iter_(self) -> int:
        return self._model.certificate.n_iter

    @property
    def history_(self) -> list[dict[str, float]]:
        return [dict(entry) for entry in self._model.certificate.history]

    @property
    def temperature_(self) -> float | None:
        """What the scores are divided by to give probabilities; None if the model is not calibrated."""
        return self.model_.temperature if self.__sklearn_is_fitted__() else None

    @property
    def marginals_(self) -> Sequence[Any]:
        """For each training example, the marginals of its parts at the dual solution."""
        model, memory = self._model, self.memory_
        if memory is None or memory.dual is None or memory.layout is None:
            raise AttributeError(
                "marginals_ comes from a fit with margin rescaling by a solver other than 'cutting_plane', "
                "and is not kept in a model file"
            )
        return DualMarginals(memory.dual, memory.layout, model.decoder.training_marginals)

    @property
    def support_(self) -> Ints:
        """Under a kernel: the training rows, counted over all examples, that the model keeps."""
        scorer = self._model.scorer
        if not isinstance(scorer, KernelWeights):
            raise AttributeError("support_ needs a kernel: a linear model keeps only its weights")
        return scorer.expansion.support.ids

    # Fitting.

    def fit_data(self, data: Data[Examples]) -> Self:
        """Fit on examples that may be in partitions."""
        with self._fitting():
            self._fit(data)
        return self

    def solver_settings(self) -> Settings:
        """Return the checked parameters of the solver."""
        if self.callback is not None and not callable(self.callback):
            raise ValueError(f"callback must be a function of the model, or None; got {self.callback!r}")
        parameters.check(self, "solver", "tol", "max_iter", "max_time", "rescaling", "warm_start", "random_state")
        return Settings(
            tol=float(self.tol),
            max_iter=int(self.max_iter),
            max_time=float(self.max_time or math.inf),
            rescaling=self.rescaling,
            n_jobs=self._n_threads(),
            seed=parameters.seed(self.random_state),
            solver=self.solver,
            verbose=bool(self.verbose),
        )

    def _fit(self, data: Data[Examples]) -> None:
        """A subclass prepares the inputs and the structure here, and then calls `_train_on`."""
        raise NotImplementedError

    def _train_on(self, data: Data[Examples], structure: Structure, learnt: bool = False) -> None:
        """Fit a structure afresh, or from the last fit if the start is to be warm. Its features may be `learnt`."""
        settings, objective = self.solver_settings(), self._objective()
        start = Fit(self.model_, self.memory_) if self.warm_start and self.__sklearn_is_fitted__() else None
        self._train(data.bind(structure, objective, learnt), settings, start)

    def _train_further(self, examples: Examples, structure: Structure) -> None:
        """For `partial_fit`: the fitted structure grows, and the penalty is centred on the present weights."""
        settings, holds = self.solver_settings(), self._holds_frequent_features
        objective = dataclasses.replace(self._objective(), earlier=self.model_, holds_frequent_features=holds)
        self._train(OnOneMachine(structure, examples, objective), settings)

    def _train(self, trainable: Trainable, settings: Settings, start: Fit | None = None) -> None:
        """Call `train`, and keep its model."""

        def show_callback(model: Model) -> object:
            so_far = copy.copy(self)
            so_far.model_, so_far.memory_ = model, None
            return self.callback(so_far)

        callback = None if self.callback is None else show_callback
        self.model_, self.memory_ = train(trainable, settings, start, callback, judge=self._judge)

    def _judge(self, posterior: Posterior, Y: Sequence[Output]) -> Iterable[Case]:
        """Yield the predictions whose probabilities are to be calibrated."""
        return label_cases(posterior, Y)

    def _objective(self) -> Objective:
        parameters.check(self, "C", "l1")
        return Objective(float(self.C), float(self.l1), self._signs(), self.class_weight, self._kernel_choice())

    def _objective_on(self, examples: Examples) -> float:
        return objective_value(self._model, examples, self._objective(), self.solver_settings(), self.memory_)

    def _signs(self) -> Callable[[Sequence[Block]], ArrayLike] | None:
        signs = self.signs
        return None if signs is None else lambda blocks: signs

    def _kernel_choice(self) -> KernelChoice | None:
        parameters.check(self, "kernel")
        if self.kernel == "linear":
            return None
        own = cast(WithKernel, self)
        parameters.check(own, "gamma", "degree", "coef0", "cache_size")
        return KernelChoice(own.kernel, own.gamma, int(own.degree), float(own.coef0), 2.0**20 * own.cache_size)

    @contextlib.contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """A fit that fails or is interrupted leaves the estimator as it was."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    @contextlib.contextmanager
    def _fitting(self) -> Iterator[None]:
        """A new fit also forgets what the last one knew of its inputs."""
        with self._all_or_nothing():
            for name in self._plain_attributes:
                self.__dict__.pop(name, None)
            yield

    # Prediction.

    @property
    def _model(self) -> Model:
        if not self.__sklearn_is_fitted__():  # scikit-learn's check is slow
            check_is_fitted(self)
        return self.model_

    def _n_threads(self) -> int:
        if self.n_jobs is not None:
            parameters.check(self, "n_jobs")
        return parameters.n_threads(self.n_jobs)

    # Files, pickles and copies.

    def save(self, path: PathLike) -> None:
        """Write the model to one file, atomically. `structsvm.load` reads it back."""
        check_is_fitted(self)
        kind = next(each for each in type(self).__mro__ if each.__module__ == "structsvm")
        names = {
            *(field.name for field in dataclasses.fields(kind)),
            *self._stateful_attributes,
            *self._plain_attributes,
        }
        light = self.for_prediction()
        save(path, kind.__name__, {name: value for name, value in light.state().items() if name in names})

    def for_prediction(self) -> Self:
        """Return a copy without the callback, and without what only a warm start needs."""
        light = copy.copy(self)
        for name in self._not_in_files:
            light.__dict__.pop(name, None)
        return light

    def state(self) -> State:
        """Return the parameters, and the fitted values as plain data. A model file and a pickle both hold this."""
        state = dict(vars(self))
        return state | {name: state[name].state() for name in self._stateful_attributes if state.get(name) is not None}

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Undo `state`."""
        self = cls.__new__(cls)
        self._take_state(state)
        return self

    def check_loaded(self) -> None:
        """Raise `ValueError` unless the fitted values go together. Those from a file may not."""
        if not isinstance(self.model_.structure, self._structure_types):
            raise ValueError(f"its structure is not {self._structure_types[0].__name__}")

    def reconnect(self, encoder: EncoderLike | None = None, **functions: Any) -> Self:
        """Find the encoder, perhaps at another place, and check it and any functions against those of training."""
        if encoder is not None:
            raise ValueError("the model was trained with no encoder, so it takes none")
        return self

    def _take_state(self, state: State) -> None:
        self.__dict__.update(state)
        for name, kind in self._stateful_attributes.items():
            if state.get(name) is not None:
                self.__dict__[name] = kind.from_state(state[name])

    def __getstate__(self) -> State:
        return versioned(self.state())

    def __setstate__(self, state: State) -> None:
        self._take_state(upgraded(type(self), state))

    def __copy__(self) -> Self:
        """The fitted values never change, so a copy shares them."""
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin
