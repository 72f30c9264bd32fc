"""`Transducer`: rewriting one string of symbols as another."""

import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache, partial
from itertools import chain, pairwise
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from structsvm.arrays import Floats, Output
from structsvm.core.batches import Batch
from structsvm.core.calibration import Case
from structsvm.core.confidence import Confidence
from structsvm.core.examples import as_examples, checked_each, paired_examples, sample_weights
from structsvm.core.posterior import Posterior
from structsvm.errors import ExampleError, warn
from structsvm.estimators import parameters
from structsvm.estimators.base import OF_INPUTS, Estimator
from structsvm.estimators.parameters import Solving
from structsvm.inference.alignment import Chunk, aligned
from structsvm.inference.chain import stretch_probabilities
from structsvm.limits import MOST_SYMBOLS
from structsvm.metrics.strings import ErrorRates, error_rates
from structsvm.pickling import public
from structsvm.structures.rewriting import Rewriting
from structsvm.training.data import Whole
from structsvm.training.examples import Examples


@public()
@dataclass(eq=False, repr=False)
class Transducer(Solving, Estimator):
    """Learn to rewrite strings, such as words as their pronunciations, from pairs that have no alignment.

    An input or an output is a string, or a list of symbols that are strings or integers. The pairs are first aligned,
    so that each input symbol has some output symbols or none. A chain then learns those from the symbols around it.

    The parameters, and the attributes of the certificate, are those of `StructuredSVM`. The certificate is for the
    aligned pairs.

    Attributes
    ----------
    reads_text_, writes_text_ : bool
        Whether all the training inputs were strings, and whether all the outputs were. Outputs are otherwise lists.
    copies_ : bool
        Whether most symbols stayed as they were in training. A new symbol is then copied. Otherwise it is read in
        its other case or without its accents, or failing that is left out.
    """

    C: float = 0.1
    _: KW_ONLY
    tol: float = 0.05
    l1: float = 0.0

    _structure_types = (Rewriting,)
    _plain_attributes = (*OF_INPUTS, "reads_text_", "writes_text_", "copies_")

    def fit(self, X: Any, Y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Train on inputs and their outputs. An input may occur several times, with different outputs."""
        X, Y = paired_examples(_listed(X), _listed(Y))
        inputs, outputs, weights = _inputs(X), _outputs(Y), sample_weights(sample_weight, len(Y))
        for example, (x, y) in enumerate(zip(inputs, outputs)):
            if not x:
                raise ExampleError(example, None, "its input is empty, so no symbol can stand for its output")
            if (size := max(len(x), len(y))) > MOST_SYMBOLS:
                raise ExampleError(example, None, f"it has {size:,} symbols, over the limit of {MOST_SYMBOLS:,}")
        counted = np.flatnonzero(weights).tolist()
        inputs = [inputs[example] for example in counted]
        chunks = aligned(inputs, [outputs[example] for example in counted])
        with self._fitting():
            self.reads_text_ = all(isinstance(x, str) for x in X)
            self.writes_text_ = all(isinstance(y, str) for y in Y)
            is_copy = [chunk == (symbol,) for x, own in zip(inputs, chunks) for symbol, chunk in zip(x, own)]
            self.copies_ = bool(np.mean(is_copy) > 0.5 and self.reads_text_ == self.writes_text_)
            self._train_on(Whole(Examples(inputs, chunks, weights[counted])), Rewriting.of(inputs, chunks))
        return self

    def predict(self, X: Any) -> list[Any]:
        """Return the best output for each input."""
        return [self._output(chunk for _, chunk in pairs) for pairs in self.align(X)]

    def align(self, X: Any) -> list[list[tuple[Hashable, Chunk]]]:
        """Return each symbol of each input, with the tuple of the symbols that it becomes in the best output."""
        inputs, posterior = self._posterior(X)
        return [list(zip(x, self._with_copies(x, chunks))) for x, chunks in zip(inputs, posterior.best())]

    def k_best(self, x: Any, k: int, *, probabilities: bool = False) -> list[tuple[Any, float]]:
        """For one input, return up to `k` different outputs, best first.

        Each has the score of its best alignment, or with `probabilities` the sum of those of all its alignments.
        """
        parameters.check("k_best", k=k)
        (symbols,), posterior = self._posterior([x])
        scored, distinct = posterior.scored(0), dict[Chunk, tuple[Sequence[Chunk], float]]()
        n_alignments = k
        while len(distinct) < k and n_alignments <= 64 * k:
            ranked = scored.k_best(n_alignments)
            for chunks, score in ranked:
                distinct.setdefault(_joined(chunks), (chunks, score))
            if len(ranked) < n_alignments:
                break
            n_alignments *= 4
        best = list(distinct.values())[:k]
        if probabilities:
            tempered: Any = scored.tempered(posterior.honest_temperature)
            best = [(chunks, tempered.probability_of_joined(_joined(chunks))) for chunks, _ in best]
        return [(self._output(self._with_copies(symbols, chunks)), value) for chunks, value in best]

    def predict_confidence(self, X: Any) -> list[Confidence]:
        """Return each best output with its probability. A part is an input's position with the symbols it becomes."""
        inputs, posterior = self._posterior(X)
        found = []
        for example, (x, best) in enumerate(zip(inputs, posterior.confidences())):
            distribution: Any = posterior.distribution(example)
            chunks = self._with_copies(x, best.output)
            parts = dict(zip(enumerate(chunks), best.parts.values()))
            found.append(
                Confidence(self._output(chunks), distribution.probability_of_joined(_joined(best.output)), parts)
            )
        return found

    def sample(self, x: Any, n: int = 1, random_state: Any = 0) -> list[Any]:
        """For one input, return `n` outputs that are drawn by their probabilities."""
        (symbols,), posterior = self._posterior([x])
        (drawn,) = posterior.samples(*parameters.sampling(n, random_state))
        return [self._output(self._with_copies(symbols, chunks)) for chunks in drawn]

    def entropy(self, x: Any) -> float:
        """For one input, return the entropy of the aligned outputs, in nats. It is high where the model is unsure."""
        return self._posterior([x])[1].entropies()[0]

    def calibrate(self, X: Any, Y: Any) -> Self:
        """Fit the temperature of all probabilities on held-out pairs. Predictions stay as they are."""
        X, Y = paired_examples(_listed(X), _listed(Y))
        truths = [[y] for y in _outputs(Y)]
        self.model_ = self._model.calibrated(self._posterior(X)[1].X, truths, self._judge, self._n_threads())
        return self

    def evaluate(self, X: Any, Y: Any) -> ErrorRates:
        """Return the word and symbol error rates. An input that has several outputs counts once, by the nearest."""
        X, Y = paired_examples(_listed(X), _listed(Y))
        return error_rates(_outputs(Y), _outputs(self.predict(X)), _inputs(X))

    def score(self, X: Any, Y: Any) -> float:
        """Return the share of the inputs whose outputs are right."""
        return 1 - self.evaluate(X, Y).word_error / 100

    def _posterior(self, X: Any) -> tuple[list[list[Hashable]], Posterior]:
        """Return the inputs' symbols, and what the model believes of the nearest that it knows."""
        model, given = self._model, _inputs(as_examples(_listed(X), "X"))
        known = model.structure.symbol_numbers
        inputs = [
            x if self.copies_ or known.keys() >= set(x) else [_nearest(symbol, known) for symbol in x] for x in given
        ]
        if unseen := dict.fromkeys(symbol for x in inputs for symbol in x if symbol not in known):
            fate = "copied" if self.copies_ else "left out"
            warn(f"training had none of the symbols {list(unseen)[:10]}, so they are {fate}")
        return inputs, model.posterior(inputs, n_jobs=self._n_threads())

    def _with_copies(self, x: Sequence[Hashable], chunks: Sequence[Chunk]) -> list[Chunk]:
        known = self.structure_.symbol_numbers
        return [(symbol,) if self.copies_ and symbol not in known else chunk for symbol, chunk in zip(x, chunks)]

    def _output(self, chunks: Iterable[Chunk]) -> Any:
        symbols = _joined(chunks)
        return unicodedata.normalize("NFC", "".join(map(str, symbols))) if self.writes_text_ else list(symbols)

    def _judge(self, posterior: Posterior, Y: Sequence[Output]) -> Iterable[Case]:
        return posterior.map(partial(_whole_outputs, posterior, Y))


def _whole_outputs(posterior: Posterior, Y: Sequence[Output], batch: Batch) -> Case:
    """Judge whole outputs, each by its best alignment, which has nearly all of its probability."""
    structure: Rewriting = posterior.decoder.structure
    scores, starts = batch.scores(posterior.scorer), batch.starts(0)
    nodes, transitions = structure.trellis(batch, scores)
    best = structure.node_states.of_cells(structure.decode_batch(batch, scores))
    pairs = zip(structure.label_set_.decode(best, starts), batch.numbers - posterior.first)
    is_right = np.array([_joined(chunks) == _joined(Y[example]) for chunks, example in pairs], bool)
    words = np.array(list(pairwise(starts)))[batch.lengths(0) > 0]

    def probabilities(temperature: float) -> Floats:
        tempered = nodes / temperature, transitions / temperature
        return stretch_probabilities(*tempered, starts, best, words, np.zeros(transitions.shape, bool))

    return is_right[batch.lengths(0) > 0], probabilities


def _joined(chunks: Iterable[Chunk]) -> Chunk:
    return tuple(chain.from_iterable(chunks))


def _listed(strings: Any) -> Any:
    if isinstance(strings, str):
        raise TypeError(f"expected a list of strings: for one, use [{strings!r:.40}]")
    return strings


def _inputs(X: Sequence[Any]) -> list[list[Hashable]]:
    return checked_each(_symbols, range(len(X)), X)


def _outputs(Y: Sequence[Any]) -> list[Chunk]:
    return list(map(tuple, _inputs(Y)))


def _symbols(string: Any) -> list[Hashable]:
    if isinstance(string, str):
        return list(string if string.isascii() else "".join(map(_letters, unicodedata.normalize("NFC", string))))
    if not isinstance(string, list | tuple | np.ndarray) or not all(
        isinstance(each, str | Integral) for each in string
    ):
        raise ValueError(f"expected a string, or a list of symbols that are strings or integers; got {string!r:.60}")
    return [unicodedata.normalize("NFC", str(each)) if isinstance(each, str) else int(each) for each in string]


@lru_cache(maxsize=1 << 16)
def _letters(character: str) -> str:
    """A character that is made of whole letters, as a Korean syllable is, counts as those."""
    pieces = unicodedata.normalize("NFD", character)
    return pieces if all(map(str.isalpha, pieces)) else character


def _nearest(symbol: Hashable, known: dict[Hashable, int]) -> Hashable:
    """A symbol that training never had is read in its other case, or without its accents, if training had that."""
    if not isinstance(symbol, str):
        return symbol
    bare = "".join(piece for piece in unicodedata.normalize("NFD", symbol) if not unicodedata.combining(piece))
    return next((each for each in (symbol, symbol.swapcase(), bare, bare.swapcase()) if each in known), symbol)
