"""A network that scores a parser's cells from an encoder's vectors, in place of features and weights."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from structsvm.arrays import Array, Floats, Input, State
from structsvm.core.decoders import decoder_of
from structsvm.core.model import Certificate
from structsvm.core.parts import PartStructure
from structsvm.core.posterior import LEAST_TO_CALIBRATE
from structsvm.neural.vectors import Vectors
from structsvm.parsing.sentences import Sentence
from structsvm.solvers.run import Settings
from structsvm.training.examples import Examples
from structsvm.training.progress import note
from structsvm.training.rehearsal import Rehearsal, folds, without
from structsvm.training.train import Fit, Solution, Trainable, Watch
from structsvm.weights.blocks import Block, Rows
from structsvm.weights.scorers import Scorer

if TYPE_CHECKING:
    from structsvm.neural.network import PairNetwork

_SHARE_OF_FOLD = 0.15
NO_CERTIFICATE = "none, as the hidden layers make the fit non-convex"


@dataclass(frozen=True, eq=False)
class NetworkScorer(Scorer):
    """Scores spans for `SpanTree`, or arcs for `DependencyTree`. An input is a list of tokens, or has `words`."""

    kind = "network"

    vectors: Vectors
    #: The number of labels of a span; None for arcs.
    n_labels: int | None
    #: The names of the relations that an arc may have.
    relations: list[str]
    weights: dict[str, Array]

    def scores(self, rows: Sequence[Rows], X: Sequence[Input]) -> list[Floats]:
        if not len(X):
            return [np.empty((0, self.n_labels or 1))]
        vectors, network = list(self.vectors.of(words_of(X))), self._network
        return [network.scores(network(vectors), network.pairs(list(map(len, vectors)))).double().numpy()]

    def relation_scores(self, X: Sequence[Input], heads: Sequence[Sequence[int]]) -> Floats:
        """Return the score of each relation between each word and its head."""
        if not self.relations or not any(map(len, heads)):
            return np.zeros((sum(map(len, heads)), len(self.relations)))
        return self._network.relations(self._network(list(self.vectors.of(words_of(X)))), heads).double().numpy()

    def coef(self) -> Floats:
        raise AttributeError("a parser with an encoder has no coef_: its scores come from hidden layers")

    @property
    def squared_norm(self) -> float:
        raise ValueError("a parser with an encoder has no objective: its scores come from hidden layers")

    @property
    def shape(self) -> tuple[bool, int, int]:
        """The arguments of its `PairNetwork`."""
        n_outputs = 1 + len(self.relations) if self.n_labels is None else self.n_labels - 1
        return self.n_labels is not None, len(self.vectors.mean), n_outputs

    def state(self) -> State:
        is_of_spans = self.n_labels is not None
        return {
            "vectors": self.vectors.state(),
            "spans": is_of_spans,
            "relations": self.relations,
            "weights": self.weights,
        }

    @classmethod
    def from_state(cls, state: State, blocks: Sequence[Block]) -> Self:
        if not all(each.dtype == np.float32 and np.isfinite(each).all() for each in state["weights"].values()):
            raise ValueError("a weight of its network is NaN or infinite")
        n_labels = blocks[0].n_columns if state["spans"] else None
        return cls(Vectors.from_state(state["vectors"]), n_labels, state["relations"], state["weights"])

    @cached_property
    def _network(self) -> "PairNetwork":
        from structsvm.neural.network import PairNetwork

        return PairNetwork.from_arrays(*self.shape, self.weights)


class NetworkProblem(Trainable):
    """A network for an initialised structure. With `relations`, it also learns those that are not None."""

    has_passes = False

    def __init__(
        self,
        structure: PartStructure,
        examples: Examples,
        vectors: Vectors,
        relations: Sequence[Sequence[str | None]] | None = None,
    ) -> None:
        self.decoder = decoder_of(structure)
        self._examples, self.n_counted = examples, int(np.count_nonzero(examples.weights))
        names = sorted({name for each in relations or () for name in each if name is not None})
        n_labels = structure.blocks()[0].n_columns if relations is None else None
        self._untrained = NetworkScorer(vectors, n_labels, names, {})
        numbers = {None: -1} | {name: number for number, name in enumerate(names)}
        self._relations = None
        if relations is not None and names:
            self._relations = [np.array([numbers[name] for name in each], np.int64) for each in relations]

    def solve(self, settings: Settings, start: Fit | None, watch: Watch) -> Solution:
        from structsvm.neural.network import PairNetwork
        from structsvm.neural.training import Lessons, descend

        history: list[dict[str, float]] = []

        def solution(network: PairNetwork) -> Solution:
            certificate = Certificate(math.nan, math.nan, math.nan, NO_CERTIFICATE, False, len(history), tuple(history))
            return Solution(dataclasses.replace(self._untrained, weights=network.arrays()), certificate)

        def after_pass(network: PairNetwork, entry: dict[str, float]) -> bool:
            history.append(entry)
            if settings.verbose:
                note(f"pass {len(history):>3}  {entry['seconds']:6.1f} s  hinge per word {entry['loss']:.4f}")
            return watch.after_pass(entry, partial(solution, network))

        X, Y, vectors = self._examples.X, self._examples.Y, self._untrained.vectors
        lessons = Lessons(X, Y, vectors.of(words_of(X)), self._examples.weights, self._relations)
        make = partial(PairNetwork, *self._untrained.shape)
        fold = folds(lessons.weights, settings.seed, _SHARE_OF_FOLD)[0] if self.n_counted >= LEAST_TO_CALIBRATE else []
        held_out = without(lessons.weights, fold) != lessons.weights
        network, weights = descend(make, self.decoder.structure, lessons, held_out, settings, after_pass)
        self._rehearsal = Rehearsal(
            dataclasses.replace(self._untrained, weights=weights), list(map(self._examples.run, fold))
        )
        return solution(network)

    def rehearsals(self, settings: Settings) -> Iterator[Rehearsal]:
        """Another training would take too long, so there is only the fold that joined late."""
        yield self._rehearsal


def words_of(X: Sequence[Input]) -> list[Sequence[Any]]:
    return [x.words if isinstance(x, Sentence) else x for x in X]
