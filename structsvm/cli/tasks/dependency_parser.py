"""The commands for a dependency parser."""

import contextlib
import json
import re
import sys
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from structsvm import Dependencies, DependencyParser
from structsvm.cli import report
from structsvm.cli.flags import Flags
from structsvm.cli.models import DEPENDENCY_PARSER, InputSpec
from structsvm.cli.report import Json
from structsvm.cli.tasks import confidence, encoder, mistakes, records, scores, training
from structsvm.errors import ExampleError
from structsvm.estimators.dependency_inputs import raw_text_of
from structsvm.io.conllu import is_conllu
from structsvm.io.dependencies import DependencyReader, read_dependencies
from structsvm.io.messages import FormatError
from structsvm.io.reader import Line, peek
from structsvm.io.text import read_lines
from structsvm.metrics import dependency_mistakes, dependency_scores
from structsvm.metrics.mistakes import DependencyMistake
from structsvm.parsing.sentence_files import sentences_in
from structsvm.structures.heads import check_lengths

#: A sentence's best trees, each with its probability if that was asked for.
Ranked = Sequence[tuple[Dependencies, float | None]]

_BATCH = 2048
_OUR_COMMENT = re.compile(r"# (rank|confidence) = [\d.e-]+")
_SETTLED_BY_FIRST_FIT = ("template", "n_candidates", "encoder")
_COLUMN_OF = {"xpos": "xpos", "ufeats": "feats", "alltags": "feats", "lemmas": "lemma"}
_OF_SPLITTING = {"tokens": "Tokens", "sentences": "Sentences", "words": "Words"}
_OF_PARSING = {
    "upos": "UPOS",
    "xpos": "XPOS",
    "ufeats": "UFeats",
    "alltags": "AllTags",
    "lemmas": "Lemmas",
    "uas": "UAS",
    "las": "LAS",
}


def train(args: Flags) -> None:
    parser = _model(args)
    trees = _read(args.files, args, args.partial)
    dev = None if args.dev is None else _read([args.dev], args, args.partial)
    for tree in trees:
        tree.source = tree.source and (*tree.source[:3], [])  # its place is needed, and its lines are large
    first = trees[0]
    tokens = zip(first.words, first.tags or (), first.heads or (), first.relations or ())
    training.announce_treebank(args, "CoNLL-U", tokens)
    training.announce(args, f"Training on {len(trees):,} trees, with {sum(map(len, trees)):,} words")
    job = training.Job(
        model=parser,
        spec=InputSpec(DEPENDENCY_PARSER),
        X=trees,
        content=trees,
        shipment=lambda: trees,
        dev=dev,
        score=lambda model, dev: training.Score("LAS", model.evaluate(dev).las.f1),
        uses_C=args.encoder is None,
    )
    with _located(trees):
        training.save(training.train(job, args), job.spec, args)


def _model(args: Flags) -> DependencyParser:
    settings = training.solver_settings(args)
    if args.earlier is None:
        parser = DependencyParser(extra_templates=args.template)
    elif args.projective is not None:
        raise ValueError(f"{'--projective' if args.projective else '--no-projective'} {training.SETTLED}")
    else:
        parser, _ = training.earlier_model(args.earlier, DEPENDENCY_PARSER, args, fixed=_SETTLED_BY_FIRST_FIT)
    settings |= args.given("projective", "n_candidates") | encoder.for_training(args, convex=False)
    return parser.set_params(splitter=not args.no_splitter, **settings)


def predict(parser: DependencyParser, spec: InputSpec, args: Flags) -> None:
    """Parse raw text, CoNLL-U, or a tokenised sentence on each line."""
    if args.text:
        args.refuse("keep_tags", "keep_columns", "tagged", because="does not go with --text, as raw text has no tags")
        _write_parsed(parser, iter(parser.split_text(records.read_text(args), lines=args.lines)), args)
        return
    readers: list[DependencyReader] = []

    def read() -> Iterator[Dependencies]:
        sample, lines = peek(read_lines(args.file, args.encoding))
        if not is_conllu(sample):
            return _tokenised_sentences(lines, args)
        lines = _without_confidence(lines)
        readers.append(DependencyReader(args.file, lines, trees=False, partial=False, skip_bad=args.skip_bad))
        return readers[-1].sentences()

    _write_parsed(parser, records.checked_first(read, args), args)
    if readers and not args.json:
        sys.stdout.write(readers[-1].tail)


def _tokenised_sentences(lines: Iterator[Line], args: Flags) -> Iterator[Dependencies]:
    for _, tokens in sentences_in(args.file, lines, _keeps_tags(args), _check_length, args.skip_bad):
        if tokens and _keeps_tags(args):
            words, tags = zip(*tokens)
            yield Dependencies(list(words), list(tags))
        elif tokens:
            yield Dependencies(tokens)


def _without_confidence(lines: Iterator[Line]) -> Iterator[Line]:
    """What an earlier `predict` was sure of does not hold for the new tree."""
    for number, text in lines:
        if not _OUR_COMMENT.fullmatch(text):
            text = re.sub(r"\tConfidence=[\d.]+$", "\t_", text)
            yield number, re.sub(r"\|Confidence=[\d.]+$", "", text)


def _check_length(n_words: int) -> None:
    try:
        check_lengths([range(n_words)], 0)
    except ExampleError as error:
        raise ValueError(error.cause) from None


def _write_parsed(parser: DependencyParser, sentences: Iterator[Dependencies], args: Flags) -> None:
    numbers = count(1)
    for batch in records.in_batches(sentences, _BATCH, args):
        with _located(batch):
            for ranked in _ranked(parser, batch, args):
                sys.stdout.write(
                    _as_json(ranked, parser.columns_, args) if args.json else _as_conllu(ranked, next(numbers), args)
                )
        sys.stdout.flush()


def _ranked(parser: DependencyParser, batch: list[Dependencies], args: Flags) -> Sequence[Ranked]:
    options = _options(args)
    if args.k_best:
        return [parser.k_best(each, args.k_best, probabilities=True, **options) for each in batch]
    if args.confidence:
        return [[(best.output, best.probability)] for best in parser.predict_confidence(batch, **options)]
    return [[(tree, None)] for tree in parser.predict(batch, **options)]


def _as_json(ranked: Ranked, predicted: list[str], args: Flags) -> str:
    tree, probability = ranked[0]
    more: Json = {} if probability is None else {"confidence": probability}
    if args.k_best:
        more["k_best"] = [{"heads": each.heads, "relations": each.relations, "confidence": p} for each, p in ranked]
    columns = {"tag": tree.tags, "head": tree.heads, "relation": tree.relations, "confidence": tree.confidence}
    return records.as_json(tree, columns | {name: tree.columns[name] for name in predicted}, **more) + "\n"


def _as_conllu(ranked: Ranked, number: int, args: Flags) -> str:
    """Our comments go after the sentence's own, just above its first word."""
    texts = []
    for rank, (tree, probability) in enumerate(ranked, 1):
        comments = "" if probability is None else confidence.comments(rank if args.k_best else None, probability)
        texts.append(re.sub(r"^(?=\d)", comments, tree.conllu(number), count=1, flags=re.MULTILINE))
    return "".join(texts)


def answers(parser: DependencyParser, spec: InputSpec, args: Flags) -> tuple[list[Dependencies], list[Dependencies]]:
    """Return the true trees of some files, and the predicted ones."""
    gold = _read(args.files, args)
    with _located(gold):
        if not args.text:
            return gold, parser.predict(gold, **_options(args))
        cause = "needs the true words, so it does not go with --text"
        args.refuse("keep_tags", "keep_columns", "tagged", "errors", because=cause)
        return gold, parser.predict_text(raw_text_of(gold))


def evaluate(parser: DependencyParser, spec: InputSpec, args: Flags) -> None:
    gold, parsed = answers(parser, spec, args)
    result = dependency_scores(gold, parsed).as_dict(relations=True)
    if args.errors:
        result |= mistakes.first(list(map(_described, dependency_mistakes(gold, parsed))), args.errors)
    if args.json:
        print(json.dumps(result, indent=2))
        return
    mistakes.show(result)
    scores.show_tables("Relation", result["by_relation"], result["confusions"])
    measures = _OF_SPLITTING | _OF_PARSING if args.text else _OF_PARSING
    filled = {name for tree in gold for name, values in tree.columns.items() if set(values) != {"_"}}
    rows = [
        [title, *_rates(result[name])]
        for name, title in measures.items()
        if name not in _COLUMN_OF or _COLUMN_OF[name] in filled
    ]
    report.results().print(report.table(["Measure", "Precision", "Recall", "F1"], rows))
    print(f"Scored {len(gold):,} sentences with {sum(map(len, gold)):,} words, punctuation included.")


def _rates(matches: Json) -> list[str]:
    return [f"{matches[rate]:.2f}" for rate in ("precision", "recall", "f1")]


def _described(mistake: DependencyMistake) -> Json:
    place = dict(zip(("file", "line"), mistake.gold.source or ()))
    return place | {"words": mistake.gold.words, "gold": _arcs(mistake.gold), "predicted": _arcs(mistake.predicted)}


def _arcs(tree: Dependencies) -> list[str]:
    return [f"{head}:{relation.split(':')[0]}" for head, relation in zip(tree.heads or (), tree.relations or ())]


def _options(args: Flags) -> dict[str, Any]:
    return {"keep_tags": _keeps_tags(args), "keep_columns": args.keep_columns or False}


def _keeps_tags(args: Flags) -> bool:
    return args.keep_tags or args.tagged


def _read(paths: list[str], args: Flags, partial: bool = False) -> list[Dependencies]:
    on_error = "skip" if args.skip_bad else "raise"
    return read_dependencies(paths, partial=partial, on_error=on_error, encoding=args.encoding)


@contextlib.contextmanager
def _located(sentences: Sequence[Dependencies]) -> Iterator[None]:
    """An estimator numbers the sentences, but the user knows them by file and line."""
    try:
        yield
    except ExampleError as error:
        source = sentences[error.example].source
        if source is None:
            raise
        path, line, *_ = source
        raise FormatError(path, line, error.cause) from None
