"""`Transducer`: rewriting one string of symbols as another."""

import unicodedata
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache, partial
from itertools import chain
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from structsvm.arrays import Floats, Output
from structsvm.core.batches import Item
from structsvm.core.calibration import Case
from structsvm.core.confidence import Confidence
from structsvm.core.examples import as_examples, checked_each, paired_examples, sample_weights
from structsvm.core.posterior import Posterior
from structsvm.docstrings import documented
from structsvm.errors import ExampleError, warn
from structsvm.estimators import parameters
from structsvm.estimators.base import OF_INPUTS, Estimator
from structsvm.estimators.parameters import Solving
from structsvm.inference.alignment import Chunk, aligned
from structsvm.inference.trigrams import Trigrams
from structsvm.limits import MOST_SYMBOLS
from structsvm.metrics.strings import ErrorRates, error_rates
from structsvm.pickling import public
from structsvm.structures.lattice import Lattice
from structsvm.structures.rewriting import Rewriting
from structsvm.terms import CERTIFICATE, METHODS, SOLVER
from structsvm.training.data import Whole
from structsvm.training.examples import Examples

_OF_METHODS = """
X : list
    The inputs. Each is a string, or a list of symbols.
Y : list
    Their true outputs, in either form.
x : str or list
    One input.
"""


@public()
@documented(SOLVER, methods=_OF_METHODS + METHODS, attributes=CERTIFICATE)
@dataclass(eq=False, repr=False)
class Transducer(Solving, Estimator):
    """Learn to rewrite strings, such as words as their pronunciations, from pairs that have no alignment.

    An input or an output is a string, or a list of symbols that are strings or integers. The pairs are first aligned,
    so that each input symbol has some output symbols or none. A chain then learns those from the symbols around it,
    and a trigram model of the aligned pairs is added to its scores.
    The certificate is for the chain, on the aligned pairs.

    Attributes
    ----------
    reads_text_ : bool
        Whether all the training inputs were strings.
    writes_text_ : bool
        Whether all the training outputs were. Predictions are otherwise lists.
    copies_ : bool
        Whether most symbols stayed as they were in training. A new symbol is then copied. Otherwise it is read
        in its other case or without its accents, or failing that is left out.

    Examples
    --------
    >>> from structsvm import Transducer
    >>> Transducer(C=10).fit(["ax", "xa", "a"], ["aks", "ksa", "a"]).predict(["xax"])
    ['ksaks']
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
        best = chain.from_iterable(_on_lattices(Lattice.best, posterior))
        return [list(zip(x, self._with_copies(x, chunks))) for x, chunks in zip(inputs, best)]

    def k_best(self, x: Any, k: int, *, probabilities: bool = False) -> list[tuple[Any, float]]:
        """For one input, return up to `k` different outputs, best first.

        Each has the score of its best alignment, or with `probabilities` the sum of those of all its alignments.
        """
        parameters.check("k_best", k=k)
        (symbols,), posterior = self._posterior([x])
        (lattice,) = _on_lattices(lambda only: only, posterior)
        distinct: dict[Chunk, tuple[Sequence[Chunk], float]] = {}
        n_alignments = k
        while len(distinct) < k and n_alignments <= 64 * k:
            ranked = lattice.k_best(n_alignments)
            for chunks, score in ranked:
                distinct.setdefault(_joined(chunks), (chunks, score))
            if len(ranked) < n_alignments:
                break
            n_alignments *= 4
        best = list(distinct.values())[:k]
        if probabilities:
            tempered = lattice.tempered(posterior.honest_temperature)
            best = [(chunks, tempered.probability_of_joined(_joined(chunks))) for chunks, _ in best]
        return [(self._output(self._with_copies(symbols, chunks)), value) for chunks, value in best]

    def predict_confidence(self, X: Any) -> list[Confidence]:
        """Return each best output with its probability. A part is an input's position with the symbols it becomes."""
        inputs, posterior = self._posterior(X)
        temperature = posterior.honest_temperature

        def judged(lattices: Lattice) -> list[tuple[list[Chunk], float, list[float]]]:
            pairs = zip(lattices.best(), lattices.tempered(temperature).each())
            return [(y, own.probability_of_joined(_joined(y)), own.probabilities_of_best_chunks()) for y, own in pairs]

        found = []
        for x, (best, probability, of_chunks) in zip(inputs, chain.from_iterable(_on_lattices(judged, posterior))):
            chunks = self._with_copies(x, best)
            found.append(Confidence(self._output(chunks), probability, dict(zip(enumerate(chunks), of_chunks))))
        return found

    def sample(self, x: Any, n: int = 1, random_state: Any = 0) -> list[Any]:
        """For one input, return `n` outputs that are drawn by their probabilities."""
        symbols, lattice = self._tempered(x)
        drawn = lattice.sample(*parameters.sampling(n, random_state))
        return [self._output(self._with_copies(symbols, chunks)) for chunks in drawn]

    def entropy(self, x: Any) -> float:
        """For one input, return the entropy of the aligned outputs, in nats. It is high where the model is unsure."""
        return self._tempered(x)[1].entropy()

    def calibrate(self, X: Any, Y: Any) -> Self:
        """Fit the temperature of all probabilities on held-out pairs. Predictions stay as they are."""
        X, Y = paired_examples(_listed(X), _listed(Y))
        truths = [[y] for y in _outputs(Y)]
        self.model_ = self._model.calibrated(self._posterior(X)[1].X, truths, _whole_outputs, self._n_threads())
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

    def _tempered(self, x: Any) -> tuple[list[Hashable], Lattice]:
        (symbols,), posterior = self._posterior([x])
        return symbols, _on_lattices(lambda only: only.tempered(posterior.temperature or 1.0), posterior)[0]

    def _with_copies(self, x: Sequence[Hashable], chunks: Sequence[Chunk]) -> list[Chunk]:
        known = self.structure_.symbol_numbers
        return [(symbol,) if self.copies_ and symbol not in known else chunk for symbol, chunk in zip(x, chunks)]

    def _output(self, chunks: Iterable[Chunk]) -> Any:
        symbols = _joined(chunks)
        return unicodedata.normalize("NFC", "".join(map(str, symbols))) if self.writes_text_ else list(symbols)

    def _judge(self, posterior: Posterior, Y: Sequence[Output]) -> Iterable[Case]:
        """The weights of a rehearsal have not seen these training pairs, and so neither may the trigrams."""
        return _whole_outputs(posterior, Y, posterior.decoder.structure.trigrams_without(posterior.X, Y))


def _on_lattices(
    function: Callable[[Lattice], Item], posterior: Posterior, trigrams: Trigrams | None = None
) -> list[Item]:
    """Call a function on the lattice of each batch."""
    structure: Rewriting = posterior.decoder.structure
    return posterior.map(lambda batch: function(structure.lattice(batch, posterior.scorer, trigrams)))


def _whole_outputs(posterior: Posterior, Y: Sequence[Output], trigrams: Trigrams | None = None) -> Iterator[Case]:
    """Judge whole outputs, each by its best alignment, which has nearly all of its probability."""
    truths = iter(Y)
    for lattice in _on_lattices(lambda each: each, posterior, trigrams):
        is_right = [_joined(chunks) == _joined(y) for chunks, y in zip(lattice.best(), truths) if chunks]
        yield np.array(is_right, bool), partial(_probabilities_of_best, lattice)


def _probabilities_of_best(lattice: Lattice, temperature: float) -> Floats:
    return lattice.tempered(temperature).probabilities_of_best()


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
