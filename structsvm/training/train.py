"""`train`, through which every fit goes."""

import contextlib
import copy
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self, cast

from sklearn.exceptions import ConvergenceWarning

from structsvm.arrays import Label, State
from structsvm.core.calibration import Judge
from structsvm.core.decoders import Decoder, decoder_of
from structsvm.core.learning import take_features
from structsvm.core.model import Certificate, Model
from structsvm.core.posterior import LEAST_TO_CALIBRATE
from structsvm.core.problem import Fingerprint
from structsvm.errors import warn
from structsvm.features.encoder import FeatureEncoder
from structsvm.features.templates import FeatureTable
from structsvm.solvers.run import Settings
from structsvm.training.progress import progress
from structsvm.training.rehearsal import Rehearsal, rehearsed_temperature, rough
from structsvm.weights.axes import Names
from structsvm.weights.renumbering import Renumbering
from structsvm.weights.scorers import LinearWeights, Scorer
from structsvm.weights.sparse_space import weights_per_feature

Entry = Mapping[str, float]
_LEAST_PASSES = 12


@dataclass(frozen=True)
class Memory:
    """What a fit leaves beside its model, for `marginals_`, a warm start and `objective`. It holds no inputs."""

    #: The solver's last state, and the problem and the rescaling that it belongs to.
    dual: State | None
    fingerprint: Fingerprint
    rescaling: str
    #: What `DualMarginals` needs of the problem; None if the state has no marginals.
    layout: State | None = None
    #: After `partial_fit`: the squared distance and the l1 distance from the weights that it started from.
    distances: tuple[float, float] | None = None

    def state(self) -> State:
        return vars(self) | {"fingerprint": tuple(self.fingerprint)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return dataclasses.replace(cls(**state), fingerprint=Fingerprint(*state["fingerprint"]))


class Fit(NamedTuple):
    model: Model
    memory: Memory | None = None


class Solution(NamedTuple):
    scorer: Scorer
    certificate: Certificate
    memory: Memory | None = None
    #: Why the gap is still above `tol`, if that is worth a warning.
    shortfall: str | None = None


class Watch(NamedTuple):
    """The progress display and the user's callback. Each may be None."""

    show: Callable[[Entry], None] | None
    #: Gets the solution so far, and returns a true value to stop.
    callback: Callable[[Solution], object] | None

    def after_pass(self, entry: Entry, solution: Callable[[], Solution]) -> bool:
        """Report a pass, and say whether to stop."""
        if self.show is not None:
            self.show(entry)
        return self.callback is not None and bool(self.callback(solution()))


class Trainable(ABC):
    """A structure that is bound to a training set and an objective, wherever those are and however it is solved."""

    decoder: Decoder
    #: How many examples have a weight. It is known once the problem is solved.
    n_counted: int
    #: What `class_weight="balanced"` came to.
    class_weights: Mapping[Label, float] | None = None
    #: Whether `rehearsals` will be asked for, so that `solve` may prepare the first.
    will_rehearse = False
    #: The model that `partial_fit` goes on from.
    earlier: Model | None = None
    #: Whether to drop the features whose weights are all 0, as after a fit with `l1`.
    is_sparse = False
    #: Whether each pass has a gap to show.
    has_passes = True

    @abstractmethod
    def solve(self, settings: Settings, start: Fit | None, watch: Watch) -> Solution:
        """Find the weights. `start` is an earlier fit, which may only save time."""

    @abstractmethod
    def rehearsals(self, settings: Settings) -> Iterator[Rehearsal]:
        """After `solve`, yield rough solutions that each lack a fold of the examples."""

    def can_hold_back(self, settings: Settings) -> bool:
        """Say whether the fit itself can be the first rehearsal, and still have time for the fold that joins late."""
        is_wanted = self.will_rehearse and self.n_counted >= LEAST_TO_CALIBRATE
        return is_wanted and settings.solver == "marginal_dual" and settings.max_iter >= _LEAST_PASSES


def train(
    trainable: Trainable,
    settings: Settings,
    start: Fit | None = None,
    callback: Callable[[Model], object] | None = None,
    warns: bool = True,
    judge: Judge | None = None,
) -> Fit:
    """Solve a problem. `callback` gets the model after each certified pass, and returns a true value to stop.

    With a `judge`, the model is also calibrated, if it has probabilities and there are enough examples.
    """

    def model_of(solution: Solution) -> Model:
        decoder = trainable.decoder
        temperature = None if trainable.earlier is None else trainable.earlier.temperature
        joint_features = copy.deepcopy(decoder.joint_features)  # the solver may go on to meet more names
        scorer, certificate = solution.scorer, solution.certificate
        return Model(decoder.structure, scorer, certificate, joint_features, trainable.class_weights, temperature)

    trainable.will_rehearse = judge is not None and trainable.decoder.has_probabilities
    report = None if callback is None else lambda solution: callback(model_of(solution))
    with progress(settings.tol) if settings.verbose and trainable.has_passes else contextlib.nullcontext() as show:
        solution = trainable.solve(settings, start, Watch(show, report))
    if warns and solution.shortfall is not None:
        warn(solution.shortfall, ConvergenceWarning)
    model = without_unused_features(model_of(solution)) if trainable.is_sparse else model_of(solution)
    fit = Fit(model, solution.memory)
    return fit if judge is None else _calibrated(fit, trainable, settings, judge)


def _calibrated(fit: Fit, trainable: Trainable, settings: Settings, judge: Judge) -> Fit:
    if trainable.n_counted < LEAST_TO_CALIBRATE or not trainable.will_rehearse:
        return fit
    rehearsals = trainable.rehearsals(rough(settings, fit.model.certificate.n_iter))
    temperature = rehearsed_temperature(trainable.decoder, rehearsals, judge)
    return fit if temperature is None else fit._replace(model=fit.model.at_temperature(temperature))


def without_unused_features(model: Model) -> Model:
    """Forget the named or templated features of block 0 whose weights are all 0, so that the model is small."""
    blocks, scorer = model.blocks, model.scorer
    features = blocks[0].features
    is_named = isinstance(features, FeatureEncoder) and bool(features.names)
    is_templated = isinstance(features, FeatureTable) and 0 in model.structure.feature_encoders_
    if not (is_named or is_templated) or not isinstance(scorer, LinearWeights):
        return model
    if any(isinstance(block.features, Names) for block in blocks):  # its features are some of those of block 0
        return model
    is_kept = weights_per_feature(blocks, 0, scorer.nonzero()[0]) > 0
    if isinstance(features, FeatureEncoder) and features.intercept:
        is_kept[-1] = True
    smaller = copy.copy(model.structure)
    take_features(smaller, {0: cast(FeatureEncoder | FeatureTable, features).only(is_kept)})
    renumbering = Renumbering.keeping(is_kept, decoder_of(smaller).blocks())
    return dataclasses.replace(model, structure=smaller, scorer=renumbering.weights(scorer))
