"""What both parsers do with an `encoder`: a network scores their cells, in place of features and weights."""

import copy
import dataclasses
import math
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from structsvm.arrays import Array, Floats, Ints, offsets
from structsvm.core.confidence import Tempered
from structsvm.core.examples import sample_weights
from structsvm.core.parameters import equal
from structsvm.core.parts import PartStructure
from structsvm.errors import ExampleError
from structsvm.estimators.confidence import Confident
from structsvm.estimators.progress import note, note_fit
from structsvm.estimators.tagging import Tagger
from structsvm.neural.vectors import Vectors
from structsvm.persistence.input_spec import input_spec_of
from structsvm.persistence.loading import from_content
from structsvm.structures.dependency_tree import DependencyTree
from structsvm.weights.space import n_weights

if TYPE_CHECKING:
    from structsvm.neural.network import PairNetwork

NO_CERTIFICATE = "none, as the hidden layers make the fit non-convex"
_PAIRS_PER_BATCH = 1 << 16


class WithEncoder(Confident):
    """The structure's own weights are all 0. Its inputs are lists of tokens, or have `words`."""

    encoder: Any
    _holds_frequent_features = True
    #: The `vectors`, the network's `weights` and the names of its `relations`, as plain data; None without an encoder.
    _network: dict[str, Any] | None = None

    def _vector_record(self) -> Any:
        return self._network and self._network["vectors"]

    def _check_goes_with_encoder(self, *unwanted: str) -> None:
        defaults = {field.name: field.default for field in dataclasses.fields(self)}
        for name in (name for name in (*unwanted, "l1") if not equal(getattr(self, name), defaults[name])):
            raise ValueError(f"{name} does not go with an encoder, whose vectors take the place of features and rules")
        if idle := [name for name in ("C", "tol", "solver", "warm_start") if getattr(self, name) != defaults[name]]:
            warnings.warn(f"with an encoder, {' and '.join(idle)} will have no effect on a parser", stacklevel=4)

    def _check_can_learn_more(self) -> None:
        if self._network is not None or self.encoder is not None:
            raise ValueError("a parser with an encoder cannot learn from more trees alone: fit it on all of them")

    def _new_tagger(self, words: Sequence[Any], tags: Sequence[Any]) -> Tagger:
        settings = self._settings()
        tagger = Tagger("treebank", encoder=self.encoder, tol=0.1, many_labels=True, random_state=settings.seed)
        tagger.set_params(n_jobs=settings.n_jobs).fit(words, tags)
        if self.verbose:
            note_fit("tagger", tagger)
        return tagger

    def _fit_network(
        self,
        structure: PartStructure,
        X: Sequence[Any],
        Y: Sequence[Any],
        sample_weight: Any,
        vectors: Vectors,
        relations: Sequence[Sequence[Any]] = (),
    ) -> None:
        """A relation that is None is not learnt."""
        from structsvm.neural.network import PairNetwork
        from structsvm.neural.training import Examples, train

        names = sorted({name for each in relations for name in each if name is not None})
        numbers: dict[Any, int] = {None: -1} | {name: number for number, name in enumerate(names)}
        true: list[Ints] | None = (
            [np.array([numbers[name] for name in each], np.int64) for each in relations] if names else None
        )
        self._fitted, self._coef = structure, np.zeros(n_weights(structure.blocks()))
        self._network, self._temperature = {"vectors": vectors._asdict(), "relations": names}, None
        self.primal_ = self.dual_ = self.gap_ = math.nan
        self.certificate_, self.converged_, self.history_ = NO_CERTIFICATE, False, []

        def after_pass(network: PairNetwork, entry: dict[str, float]) -> Any:
            self._network = (self._network or {}) | {"weights": network.arrays()}
            self.n_iter_, self.history_ = int(entry["iteration"]), [*self.history_, entry]
            if self.verbose:
                note(f"pass {self.n_iter_:>3}  {entry['seconds']:6.1f} s  hinge per word {entry['loss']:.4f}")
            return self.callback is not None and self.callback(copy.copy(self))

        examples = Examples(X, Y, vectors.of(self.encoder, _words(X)), sample_weights(sample_weight, len(Y)), true)
        train(lambda: PairNetwork(*self._network_shape()), structure, examples, self._settings(), after_pass)

    def _network_shape(self) -> tuple[bool, int, int]:
        assert self._network is not None
        spans = not isinstance(self._fitted, DependencyTree)
        n_outputs = len(self._coef) - 1 if spans else 1 + len(self._network["relations"])
        return spans, len(self._network["vectors"]["mean"]), n_outputs

    def _network_and_vectors(self, X: Sequence[Any]) -> "tuple[PairNetwork, Sequence[Array]]":
        from structsvm.neural.network import PairNetwork

        assert self._network is not None
        vectors = Vectors.from_state(self._network["vectors"]).of(self.encoder, _words(X))
        return PairNetwork.from_arrays(*self._network_shape(), self._network["weights"]), vectors

    def _part_scores(self, x: Any, weights: Any) -> list[Floats]:
        if self._network is None:
            return super()._part_scores(x, weights)
        network, (vectors,) = self._network_and_vectors([x])
        table = network.scores(network([vectors]), network.pairs([len(vectors)])).double().numpy()
        return [table / (weights.temperature if isinstance(weights, Tempered) else 1.0)]

    def _ranked(self, x: Any, k: int, **restrictions: Any) -> list[tuple[Any, float]]:
        if self._network is None:
            return self._fitted.k_best(x, self._coef, k, **restrictions)
        given = self._fitted.batch_of_one(x, self._part_scores(x, self._coef), **restrictions)
        return self._fitted.decode_k_best(*given, k)

    def _decoded(self, X: Sequence[Any], **restrictions: Any) -> tuple[list[Any], list[list[str]]]:
        """Return the best outputs, and for heads the likeliest relation of each arc."""
        from structsvm.torch import decode

        outputs, relations, lengths = list[Any](), list[list[str]](), np.array(list(map(len, _words(X))), np.int64)
        cuts = [0, *(np.flatnonzero(np.diff(offsets(lengths**2)[:-1] // _PAIRS_PER_BATCH)) + 1).tolist(), len(X)]
        network, vectors = self._network_and_vectors(X)
        for first, last in zip(cuts, cuts[1:] if len(X) else ()):
            some, ends = X[first:last], network(list(vectors[first:last]))
            own = {name: items if items is None else items[first:last] for name, items in restrictions.items()}
            try:
                outputs += decode(
                    self._fitted, some, network.scores(ends, network.pairs(lengths[first:last].tolist())), **own
                )
            except ExampleError as error:
                raise ExampleError(first + error.example, error.position, error.cause) from None
            relations += [] if network.spans else self._relations(network, ends, outputs[first:])
        return outputs, relations

    def _relations(self, network: "PairNetwork", ends: Any, heads: Sequence[Any]) -> list[list[str]]:
        names, starts = (self._network or {})["relations"], offsets(list(map(len, heads))).tolist()
        best = [names[j] for j in network.relations(ends, heads).argmax(1).tolist()] if names else ["dep"] * starts[-1]
        return [best[first:last] for first, last in zip(starts, starts[1:])]

    def _relations_of(self, x: Any, heads: Sequence[int]) -> list[str]:
        network, vectors = self._network_and_vectors([x])
        return self._relations(network, network(list(vectors)), [heads])[0]

    def _check_is_linear(self, name: str, error: type[Exception] = ValueError) -> None:
        if self._network is not None:
            raise error(f"a parser with an encoder has no {name}: its scores come from hidden layers")

    def _locate_encoder(self, encoder: Any) -> Self:
        super()._locate_encoder(encoder)
        if self._network is not None:
            self.tagger_._locate_encoder(self.encoder)
        return self

    def _state(self) -> dict[str, Any]:
        return super()._state() | ({} if self._network is None else {"network": self._network})

    def _restore_network(self, state: dict[str, Any]) -> None:
        self._network = state["network"]
        self._vectors()
        if not all(
            each.dtype == np.float32 and np.isfinite(each).all() for each in state["network"]["weights"].values()
        ):
            raise ValueError("a weight of its network is NaN or infinite")


def restored_encoder_tagger(content: dict[str, Any]) -> Tagger:
    spec = input_spec_of("its tagger", content, model := from_content(content, {}))
    if spec is None or spec.vectors is None:
        raise ValueError("its tagger has no encoder")
    return Tagger._of(model, spec)


def _words(X: Sequence[Any]) -> list[Any]:
    return [getattr(x, "words", x) for x in X]
