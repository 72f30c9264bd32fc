"""`train dependency-parser`, and `predict` and `evaluate` for such a parser."""

import argparse
import contextlib
import json
import re
import sys
from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import Any

from structsvm.cli import report
from structsvm.cli.escaping import visible
from structsvm.cli.options import refuse
from structsvm.cli.tasks import confidence, encoder, mistakes, records, training
from structsvm.errors import ExampleError
from structsvm.estimators.dependency_parser import DependencyParser
from structsvm.estimators.splitting import split_text
from structsvm.io.conllu import is_conllu
from structsvm.io.dependencies import Dependencies, DependencyReader, read_dependencies
from structsvm.io.messages import ENCODINGS, FormatError
from structsvm.io.reader import peek
from structsvm.io.text import read_lines
from structsvm.metrics.dependencies import dependency_scores
from structsvm.parsing.sentence_files import sentences_in
from structsvm.persistence.input_spec import DEPENDENCY_PARSER, InputSpec
from structsvm.structures.heads import check_lengths

_BATCH = 2048
_OUR_COMMENT = re.compile(r"# (rank|confidence) = [\d.e-]+")
_NAMES = {"upos": "UPOS", "uas": "UAS", "las": "LAS"}


def train(args: argparse.Namespace) -> None:
    refuse(args, ("scheduler",), "is not for a dependency parser, which trains on one machine")
    parser = _model(args)
    trees, dev = (
        _read(args.files, args, args.partial),
        None if args.dev is None else _read([args.dev], args, args.partial),
    )
    first = zip(trees[0].words, trees[0].tags or (), trees[0].heads or (), trees[0].relations or ())
    sample = " | ".join(f"{word} -> {' '.join(map(str, labels))}" for word, *labels in islice(first, 5))
    names = ", ".join(sorted(set(ENCODINGS.values())))
    training.announce(args, visible(f"Read the files as CoNLL-U, in {names}. The first starts: {sample}"))
    training.announce(args, f"Training on {len(trees):,} trees, with {sum(map(len, trees)):,} words")
    job = training.Job(
        parser,
        InputSpec(DEPENDENCY_PARSER),
        (trees,),
        content=trees,
        score=None if dev is None else lambda model: ("LAS", model.evaluate(dev).las.f1),
        shipment=list,
        held_out=lambda _: (dev,),
    )
    with _located(trees):
        training.save(training.train(job, args), job.spec, args)


def _model(args: argparse.Namespace) -> DependencyParser:
    settings, model = training.solver_settings(args), DependencyParser(extra_templates=args.template)
    if args.earlier is not None:
        if args.projective is not None:
            raise ValueError(f"--{'' if args.projective else 'no-'}projective {training.SETTLED}")
        model = training.earlier_model(args, DEPENDENCY_PARSER, "template", "n_candidates", "encoder")[0]
    settings |= training.given(args, "projective", "n_candidates") | encoder.for_training(args, convex=False)
    return model.set_params(splitter=not args.no_splitter, **settings)


def predict(model: DependencyParser, args: argparse.Namespace) -> None:
    tail: list[str] = []
    sentences, numbers = _inputs(model, args, tail), count(1)
    while batch := list(islice(sentences, 1 if args.file == "-" and sys.stdin.isatty() else _BATCH)):
        with _located(batch):
            for ranked in _ranked(model, batch, args):
                sys.stdout.write(_as_json(ranked, args) if args.json else _as_conllu(ranked, next(numbers), args))
        sys.stdout.flush()
    sys.stdout.write("" if args.json else "".join(tail))


def _ranked(model: DependencyParser, batch: list[Dependencies], args: argparse.Namespace) -> list[list[Any]]:
    """Return each sentence's trees, each with its probability or None."""
    keep_tags = args.keep_tags or args.tagged
    if not confidence.wanted(args):
        return [[(tree, None)] for tree in model.predict(batch, keep_tags=keep_tags)]
    if not args.k_best:
        return [[best[:2]] for best in model.predict_confidence(batch, keep_tags=keep_tags)]
    return [model.k_best(each, args.k_best, keep_tags=keep_tags, probabilities=True) for each in batch]


def _as_json(ranked: list[Any], args: argparse.Namespace) -> str:
    (tree, probability), more = ranked[0], dict[str, Any]()
    if args.k_best:
        more["k_best"] = [{"heads": each.heads, "relations": each.relations, "confidence": p} for each, p in ranked]
    labels = {"tag": tree.tags, "head": tree.heads, "relation": tree.relations, "confidence": tree.confidence}
    return records.as_json(tree, labels, **({} if probability is None else {"confidence": probability}), **more)


def _as_conllu(ranked: list[Any], number: int, args: argparse.Namespace) -> str:
    texts = []
    for rank, (tree, probability) in enumerate(ranked, 1):
        comments = "" if probability is None else confidence.comments(rank if args.k_best else None, probability)
        texts.append(re.sub(r"^(?=\d)", comments, tree.conllu(number), count=1, flags=re.MULTILINE))
    return "".join(texts)


def evaluate(model: DependencyParser, args: argparse.Namespace) -> None:
    gold = _read(args.files, args)
    with _located(gold):
        if args.text:
            refuse(args, ("keep_tags", "tagged", "errors"), "needs the true words, so it does not go with --text")
            result = model.evaluate(gold, from_text=True).as_dict()
        else:
            parsed = model.predict(gold, keep_tags=args.keep_tags or args.tagged)
            result = dependency_scores(gold, parsed).as_dict()
    more = mistakes.first_of(map(_described, gold, parsed), args.errors) if args.errors else {}
    if args.json:
        print(json.dumps(result | more, indent=2))
        return
    mistakes.show(more)
    rows = [
        [_NAMES.get(name, name.capitalize()), *(f"{each[rate]:.2f}" for rate in ("precision", "recall", "f1"))]
        for name, each in result.items()
    ]
    report.results().print(report.table(["Measure", "Precision", "Recall", "F1"], rows[0 if args.text else 3 :]))
    print(f"Scored {len(gold):,} sentences with {sum(map(len, gold)):,} words, punctuation included.")


def _described(gold: Dependencies, parsed: Dependencies) -> Any:
    arcs = (
        [f"{head}:{name.split(':')[0]}" for head, name in zip(each.heads or (), each.relations or ())]
        for each in (gold, parsed)
    )
    return mistakes.of_labels(dict(zip(("file", "line"), gold.source or ())), gold.words, *arcs)


def _read(paths: list[str], args: argparse.Namespace, partial: bool = False) -> list[Dependencies]:
    return read_dependencies(
        paths, partial=partial, on_error="skip" if args.skip_bad else "raise", encoding=args.encoding
    )


def _inputs(model: DependencyParser, args: argparse.Namespace, tail: list[str]) -> Iterator[Dependencies]:
    """Read raw text, CoNLL-U, or a tokenised sentence on each line. `tail` gets any comments at the end."""
    if args.text:
        refuse(args, ("keep_tags", "tagged"), "does not go with --text, as raw text has no tags")
        yield from split_text(records.read_text(args), model._splitter)
        return
    sample, lines = peek(read_lines(args.file, args.encoding))
    if is_conllu(sample):
        lines = ((number, _without_confidence(text)) for number, text in lines if not _OUR_COMMENT.fullmatch(text))
        yield from (reader := DependencyReader(args.file, lines, False, False, args.skip_bad)).sentences()
        tail.append(reader.tail)
        return
    for _, tokens in sentences_in(args.file, lines, args.tagged or args.keep_tags, _check_length, args.skip_bad):
        if tokens:
            yield Dependencies(*map(list, zip(*tokens))) if args.tagged or args.keep_tags else Dependencies(tokens)  # type: ignore[arg-type]


def _without_confidence(line: str) -> str:
    """What an earlier `predict` was sure of does not hold for the new tree."""
    return re.sub(r"\|Confidence=[\d.]+$", "", re.sub(r"\tConfidence=[\d.]+$", "\t_", line))


def _check_length(n_words: int) -> None:
    try:
        check_lengths([range(n_words)], 0)
    except ExampleError as error:
        raise ValueError(error.cause) from None


@contextlib.contextmanager
def _located(sentences: Sequence[Dependencies]) -> Iterator[None]:
    try:
        yield
    except ExampleError as error:
        if (source := sentences[error.example].source) is None:
            raise
        raise FormatError(source[0], source[1], error.cause) from None
