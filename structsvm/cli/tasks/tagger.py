"""The commands for a tagger."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from structsvm import Dependencies, Tagger
from structsvm.cli.flags import Flags
from structsvm.cli.models import TAGGER, InputSpec
from structsvm.cli.report import Json
from structsvm.cli.tasks import annotated, encoder, mistakes, nested, records, scores, tagged, training
from structsvm.cli.tasks.examples import COLUMN_FORMATS, FileExamples, Item, read_training_set
from structsvm.cli.tasks.inputs import Inputs
from structsvm.cli.tasks.labels import spelled, true_labels
from structsvm.cli.tasks.own_features import own_functions
from structsvm.cli.tasks.tagged import Forbidden
from structsvm.io.jsonl import JsonlReader
from structsvm.metrics import span_scores, tagging_mistakes, tagging_scores
from structsvm.structures.nested_spans import NestedSpans

_SETTLED_BY_FIRST_FIT = ("forbid", "forbid_pair", "segments", "transition_features", "encoder_layers")


def train(args: Flags) -> None:
    settings = training.solver_settings(args)
    written: list[Dependencies] = []
    if args.earlier is None:
        tagger, inputs, examples = _afresh(args, None if args.no_splitter else written)
        earlier_labels = None
    else:
        tagger, spec = training.earlier_model(args.earlier, TAGGER, args, fixed=_SETTLED_BY_FIRST_FIT)
        inputs = _reconnect(tagger, spec, args.earlier, args)
        examples = inputs.read_more(args)
        earlier_labels = tagger.labels_
        tagger.set_params(many_labels=args.many_labels)
    dev = inputs.read_dev(args)

    X = inputs.X(examples)
    Y = examples.labels(args.unknown, like=earlier_labels)
    labels = {label for y in Y for label in y} - {args.unknown}
    if inputs.spec.layout.get("layers"):
        args.refuse("segments", "class_weight", because=nested.NOT_FOR_SPANS)
        labels = {label for _, _, label in labels}
    n_tokens = sum(len(item.inputs) for item in examples.items)
    sizes = f"{len(Y):,} sequences, with {n_tokens:,} tokens and {len(labels):,} labels"
    training.announce(args, f"Training on {sizes}")
    if args.earlier is None:
        tagger.set_params(forbidden=_forbidden(args, labels))
    tagger.set_params(**settings, **training.class_weight(args, labels), **args.given("unknown"))

    def for_calibration(model: Tagger, dev: FileExamples) -> tuple[object, object]:
        return inputs.X(dev), dev.labels(args.unknown, like=model.labels_)

    job = training.Job(
        model=tagger,
        spec=inputs.spec,
        X=X,
        Y=Y,
        sample_weight=examples.weights(),
        content=examples.content(),
        shipment=lambda: examples.weighted(X, Y),
        dev=dev,
        score=lambda model, dev: _held_out_score(model, inputs, dev),
        for_calibration=for_calibration,
    )
    with examples.located():
        tagger = training.train(job, args)
    if written and inputs.spec.layout["input_columns"] == ["form"]:
        tagger.fit_splitter(written)
    training.save(tagger, inputs.spec, args)


def _afresh(args: Flags, written: list[Dependencies] | None) -> tuple[Tagger, Inputs, FileExamples]:
    with_encoder = encoder.for_training(args, convex=True)
    features, extra = own_functions(args)
    examples = read_training_set(args, flat=False, written=written)
    spec = InputSpec(TAGGER, examples.reader.format, examples.reader.layout)
    of_words = spec.format in COLUMN_FORMATS
    if not of_words:
        reason = f"is for CoNLL columns, and a {spec.format} file brings its own"
        args.refuse("features", "extra_features", "encoder", because=reason)
    tagger = Tagger(
        features or ("default" if of_words else "given"),
        extra_features=extra,
        fit_intercept=not args.no_intercept,
        transition_features=_transition_features(args.transition_features, numbered=spec.format == "svmlight"),
        **args.given("min_count", "n_buckets", "many_labels", "segments", "hidden_states"),
    )
    return tagger.set_params(**with_encoder), Inputs.for_training(spec, of_words), examples


def _transition_features(prefixes: list[str] | None, numbered: bool) -> list[str | int] | bool | None:
    if prefixes is None:
        return None
    if "all" in prefixes:
        return True
    return [int(each) if numbered and each.isdecimal() else each for each in prefixes]


def _held_out_score(tagger: Tagger, inputs: Inputs, dev: FileExamples) -> training.Score:
    if isinstance(tagger.structure_, NestedSpans):
        return training.Score("F1", span_scores(dev.labels(), nested.predicted(tagger, inputs, dev)).chunks.f1)
    predicted = _predicted_labels(tagger, inputs, dev)
    found = tagging_scores(true_labels(dev, tagger.labels_), predicted, unknown=tagger.unknown)
    return training.Score("F1", found.chunks.f1) if found.chunks else training.Score("accuracy", found.token_accuracy)


def predict(tagger: Tagger, spec: InputSpec, args: Flags) -> None:
    inputs = _reconnect(tagger, spec, args.model, args)
    forbidden = _forbidden(args, tagger.labels_)
    if args.jsonl:
        return annotated.predict_from_text(tagger, spec, args, forbidden=forbidden)
    reader = None if args.text else inputs.open_to_predict(args)
    if isinstance(reader, JsonlReader):
        return annotated.predict(tagger, reader, args, forbidden=forbidden)
    if isinstance(tagger.structure_, NestedSpans):
        return nested.predict(tagger, inputs, reader, args)
    args.refuse("layers", because="is for a tagger of nested spans")
    printer = tagged.Printer(tagger, forbidden, args)

    def texts(examples: FileExamples) -> Iterator[str]:
        sentences = [Dependencies(_words(item, inputs)) for item in examples.items]
        return printer.texts(sentences, inputs.X(examples))

    if reader is None:
        text = records.read_text(args)
        sentences = tagger.split_text(text, lines=args.lines)
        sys.stdout.writelines(
            printer.texts(sentences, [tagger.reading_.tokens_of(each.words) for each in sentences], text)
        )
    elif args.json or args.wants_probabilities:
        inputs.write_each(texts, reader)
    else:
        inputs.write_labelled(args, lambda examples: _predicted_labels(tagger, inputs, examples, forbidden), reader)


def answers(tagger: Tagger, spec: InputSpec, args: Flags) -> tuple[list[Any], list[Any]]:
    """Return the true outputs of some files, and the predicted ones."""
    return _answers(tagger, _reconnect(tagger, spec, args.model, args), args)[1:]


def _answers(tagger: Tagger, inputs: Inputs, args: Flags) -> tuple[list[Item] | None, list[Any], list[Any]]:
    """Also return the files' sentences, or None if the outputs are spans."""
    forbidden, is_nested = _forbidden(args, tagger.labels_), isinstance(tagger.structure_, NestedSpans)
    if not is_nested:
        args.refuse("layers", because="is for a tagger of nested spans")
    items, gold, predicted, are_spans = list[Item](), list[Any](), list[Any](), set[bool]()
    for path in args.files:
        reader = inputs.open(path, args, True)
        are_spans.add(is_nested or annotated.has_texts(reader))
        if len(are_spans) > 1:
            raise ValueError(f"{path} cannot be scored with the files before it, as some have texts and others words")
        if isinstance(reader, JsonlReader) and annotated.has_texts(reader):
            true, found = annotated.true_and_predicted(tagger, reader, args, forbidden=forbidden)
        elif is_nested:
            examples = inputs.examples_of(reader)
            true, found = examples.labels(), nested.predicted(tagger, inputs, examples)
        else:
            examples = inputs.examples_of(reader)
            true, found = true_labels(examples, tagger.labels_), _predicted_labels(tagger, inputs, examples, forbidden)
            items += examples.items
        gold += true
        predicted += found
    return None if True in are_spans else items, gold, predicted


def evaluate(tagger: Tagger, spec: InputSpec, args: Flags) -> None:
    inputs = _reconnect(tagger, spec, args.model, args)
    if isinstance(tagger.structure_, NestedSpans):
        args.refuse("forbid", "forbid_pair", because=nested.NOT_FOR_SPANS)
    items, gold, predicted = _answers(tagger, inputs, args)
    if items is None:
        args.refuse("strict", "errors", because="is for tags, and not for nested spans or entities in texts")
        return scores.write(span_scores(gold, predicted).as_dict(), args)
    words = [_words(item, inputs) for item in items]

    def described(example: int) -> Json:
        place = {"file": items[example].path, "line": items[example].line}
        return place | {"words": words[example], "gold": gold[example], "predicted": predicted[example]}

    result = tagging_scores(gold, predicted, strict=args.strict, unknown=tagger.unknown).as_dict()
    result |= mistakes.on_unknown_words(words, gold, predicted, tagger.vocabulary_, tagger.unknown)
    if args.errors:
        wrong = tagging_mistakes(gold, predicted, unknown=tagger.unknown)
        result |= mistakes.first([described(each.example) for each in wrong], args.errors)
    scores.write(result, args)


def _reconnect(tagger: Tagger, spec: InputSpec, path: str, args: Flags) -> Inputs:
    """Give a loaded tagger the user's functions and its encoder, and return the way to read its files."""
    trained = tagger.reading_.featuriser
    if trained.features in ("default", "treebank"):
        args.refuse("features", because=f"does not apply: {path} has the built-in features")
    features, extra = own_functions(args)
    if extra and not trained.extra:
        raise ValueError(f"--extra-features does not apply: {path} was trained with none")
    if (callable(trained.features) and features is None) or len(extra) != len(trained.extra):
        needed = ["--features FILE.py:FUNCTION"] if callable(trained.features) else []
        needed += ["--extra-features FILE.py:FUNCTION"] * len(trained.extra)
        raise ValueError(
            f"{path} was trained with your own features, and a model file holds no code: "
            f"give the same {' '.join(needed)} again"
        )
    tagger.reconnect(encoder.for_model(tagger, args), features=features, extra_features=extra)
    return Inputs.for_model(tagger, spec, of_words=tagger.features != "given")


def _forbidden(args: Flags, labels: Iterable[object]) -> Forbidden:
    if not args.forbid_pair:
        return args.forbid
    known = {spelled(label): label for label in labels}
    return [(known.get(label, label), known.get(following, following)) for label, following in args.forbid_pair]


def _predicted_labels(
    tagger: Tagger, inputs: Inputs, examples: FileExamples, forbidden: Forbidden = None
) -> list[list[str]]:
    with examples.located():
        return [list(map(spelled, labels)) for labels in tagger.predict(inputs.X(examples), forbidden=forbidden)]


def _words(item: Item, inputs: Inputs) -> list[str]:
    """Tokens that are only features are named by their numbers."""
    if inputs.of_words:
        return [columns[0] for columns in item.inputs]
    return [str(number) for number in range(1, len(item.inputs) + 1)]
