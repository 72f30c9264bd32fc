"""The commands for a transducer."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from structsvm import Transducer
from structsvm.cli.flags import Flags
from structsvm.cli.models import TRANSDUCER, InputSpec
from structsvm.cli.tasks import records, training
from structsvm.errors import ExampleError
from structsvm.escaping import visible
from structsvm.io.lexicon import outputs_of, read_entries
from structsvm.io.messages import FormatError
from structsvm.io.text import read_lines

_BATCH = 4096  # words


class _Lexicon(NamedTuple):
    X: list[Any]
    Y: list[Any]
    places: list[tuple[str, int]]


def train(args: Flags) -> None:
    args.refuse("scheduler", because="cannot train a transducer")
    model = Transducer(**training.solver_settings(args))
    X, Y, places = _read(args.files, args, None)
    training.announce(args, visible(f"Training on {len(X):,} pairs. Line {places[0][1]} has {X[0]!r} -> {Y[0]!r}"))
    job = training.Job(
        model=model,
        spec=InputSpec(TRANSDUCER),
        X=X,
        Y=Y,
        content=zip(X, Y),
        dev=None if args.dev is None else _read([args.dev], args, isinstance(Y[0], str)),
        score=lambda model, dev: training.Score("accuracy", 100 * model.score(dev.X, dev.Y)),
        for_calibration=lambda _, dev: (dev.X, dev.Y),
    )
    try:
        model = training.train(job, args)
    except ExampleError as error:
        raise FormatError(*places[error.example], error.cause) from None
    training.save(model, job.spec, args)


def predict(model: Transducer, spec: InputSpec, args: Flags) -> None:
    """Print a lexicon. An input is a line, or what comes before its tab."""
    for words in records.in_batches(_words(model, args), _BATCH, args):
        X = _inputs(model, words)
        if args.k_best:
            found: Any = [model.k_best(x, args.k_best, probabilities=True) for x in X]
        elif args.confidence:
            found = [[best[:2]] for best in model.predict_confidence(X)]
        else:
            found = [[(y,)] for y in model.predict(X)]
        for word, outputs in zip(words, found):
            for y, *chance in outputs:
                spelled = y if isinstance(y, str) else " ".join(map(str, y))
                print(word, spelled, *(f"{each:.4g}" for each in chance), sep="\t")


def evaluate(model: Transducer, spec: InputSpec, args: Flags) -> None:
    X, Y, _ = _read(args.files, args, model.writes_text_)
    rates = model.evaluate(_inputs(model, X), Y)
    if args.json:
        print(json.dumps(rates._asdict(), indent=2))
    else:
        of_words = f"Word error {rates.word_error:.2f}% on {rates.n_words:,} words"
        print(f"{of_words}, and symbol error {rates.symbol_error:.2f}% on {rates.n_symbols:,} symbols.")


def _read(paths: list[str], args: Flags, as_text: bool | None) -> _Lexicon:
    files = [read_entries(path, args.encoding) for path in paths]
    entries = [entry for own in files for entry in own]
    places = [(path, entry.line) for path, own in zip(paths, files) for entry in own]
    return _Lexicon([entry.word for entry in entries], outputs_of(entries, as_text), places)


def _words(model: Transducer, args: Flags) -> Iterator[str]:
    may_have_spaces = " " in model.structure_.symbol_numbers or not model.reads_text_
    for number, text in read_lines(args.file, args.encoding):
        word = text.partition("\t")[0].strip()
        if " " in word and not may_have_spaces and not model.copies_:
            cause = "no training input had a space: give one word a line, with a tab before anything else"
            raise FormatError(args.file, number, cause)
        if word:
            yield word


def _inputs(model: Transducer, words: list[str]) -> list[Any]:
    """A model from Python may take lists of symbols, which spaces then part."""
    return words if model.reads_text_ else [word.split() for word in words]
