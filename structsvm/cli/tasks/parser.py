"""The commands for a constituency parser."""

import json
import sys
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from nltk import Tree

from structsvm import Dependencies, MaxMarginParser
from structsvm.cli.evalb import show_scores
from structsvm.cli.flags import Flags
from structsvm.cli.models import PARSER, InputSpec
from structsvm.cli.report import Json
from structsvm.cli.tasks import encoder, mistakes, records, training
from structsvm.encoders import keeping_vectors
from structsvm.errors import warn
from structsvm.io.cleaning import clean_tree
from structsvm.io.messages import FormatError
from structsvm.io.text import read_lines
from structsvm.io.trees import check_writable_words, escape_brackets, format_tree, read_trees
from structsvm.metrics import bracket_mistakes
from structsvm.metrics.brackets import bracket_scores
from structsvm.parsing.cnf import check_length
from structsvm.parsing.converted import ConvertedCNF
from structsvm.parsing.grammar import Grammar
from structsvm.parsing.search import FallbackWarning
from structsvm.parsing.sentence_files import sentences_in
from structsvm.parsing.sentences import Sentence, sentences_of

Tokens = list[str] | list[tuple[str, str]]

_BATCH = 128
_N_FALLBACKS_SHOWN = 20
_SETTLED_BY_FIRST_FIT = ("features", "grammar", "markov_order", "parent_annotation", "no_prune", "encoder")


class _Line(NamedTuple):
    """A sentence to parse. A blank line has no tokens."""

    number: int
    tokens: Tokens
    as_written: Dependencies


def train(args: Flags) -> None:
    parser = _model(args)
    grammar = parser.grammar
    trees = _read(args.files, args, grammar, clean=grammar is None)  # cleaning here names an empty tree, or skips it
    dev = None if args.dev is None else _read([args.dev], args, grammar, clean=False)
    (first,) = sentences_of(trees[:1])
    training.announce_treebank(args, "bracketed trees", zip(first.words, first.tags or ()))
    training.announce(args, f"Training on {len(trees):,} trees")
    job = training.Job(
        model=parser,
        spec=InputSpec(PARSER),
        X=trees,
        content=[parser.features, grammar and grammar.cnf.state(), *trees],
        shipment=lambda: list(trees),
        dev=dev,
        score=_held_out_score,
        uses_C=args.encoder is None,
    )
    training.save(training.train(job, args), job.spec, args)


def _model(args: Flags) -> MaxMarginParser:
    settings = training.solver_settings(args)
    if args.earlier is not None:
        parser, _ = training.earlier_model(args.earlier, PARSER, args, fixed=_SETTLED_BY_FIRST_FIT)
        return parser.set_params(**settings, **encoder.for_training(args, convex=False))
    settings |= args.given("features", "markov_order") | encoder.for_training(args, convex=False)
    return MaxMarginParser(
        grammar=Grammar.from_file(args.grammar) if args.grammar else None,
        parent_annotation=args.parent_annotation,
        prune=not args.no_prune,
        **settings,
    )


def _held_out_score(parser: MaxMarginParser, gold: list[Tree]) -> training.Score:
    parsed = _parse(parser, [Sentence(each.words) for each in sentences_of(gold)])
    return training.Score("F1", bracket_scores(gold, parsed).f1)


def predict(parser: MaxMarginParser, spec: InputSpec, args: Flags) -> None:
    """A blank line stays blank, so that the output lines up with the input."""
    lines = _split_lines(parser, args) if args.text else records.checked_first(partial(_tokenised_lines, args), args)
    fallbacks = []
    for batch in records.in_batches(lines, _BATCH, args):
        trees = iter(_parse(parser, [line.tokens for line in batch if line.tokens]))
        for line in batch:
            if not line.tokens:
                print()
                continue
            tree = next(trees)
            if tree.fallback:
                fallbacks.append(line.number)
            print(_text(parser, line, tree, args))
        sys.stdout.flush()
    if fallbacks:
        shown = ", ".join(map(str, fallbacks[:_N_FALLBACKS_SHOWN]))
        if len(fallbacks) > _N_FALLBACKS_SHOWN:
            shown += ", ..."
        warn(f"{len(fallbacks)} sentences have no parse and got a flat tree; lines {shown}")


def _split_lines(parser: MaxMarginParser, args: Flags) -> Iterator[_Line]:
    args.refuse("tagged", because="does not go with --text, as raw text has no tags")
    text = records.read_text(args)
    number = 1
    counted_to = 0
    for sentence in parser.split_text(text, lines=args.lines):
        start = sentence.surface()[0].start
        number += text.count("\n", counted_to, start)
        counted_to = start
        yield _Line(number, parser.treebank_words(sentence), sentence)


def _tokenised_lines(args: Flags) -> Iterator[_Line]:
    lines = read_lines(args.file, args.encoding)
    for number, tokens in sentences_in(args.file, lines, args.tagged, check_length, args.skip_bad):
        words = [word for word, _ in tokens] if args.tagged else tokens
        try:
            check_writable_words(words)
        except ValueError as error:
            raise FormatError(args.file, number, str(error)) from None
        yield _Line(number, tokens, Dependencies(words))


def _text(parser: MaxMarginParser, line: _Line, tree: Tree, args: Flags) -> str:
    brackets = format_tree(tree)
    more = _probabilities(parser, line.tokens, args) if args.wants_probabilities else {}
    if args.json:
        return records.as_json(line.as_written, {"tag": _tags(tree)}, tree=brackets, **more)
    if not more:
        return brackets
    ranked = more.get("k_best") or [{"tree": brackets, "confidence": more["confidence"]}]
    text = "\n".join(f"{each['confidence']:.4g}\t{each['tree']}" for each in ranked)
    return text + "\n" if args.k_best else text


@keeping_vectors()
def _probabilities(parser: MaxMarginParser, tokens: Tokens, args: Flags) -> Json:
    with warnings.catch_warnings(action="ignore", category=FallbackWarning):
        (best,) = parser.predict_confidence([tokens])
    found: Json = {"confidence": best.probability}
    if args.confidence:
        found["brackets"] = [
            {"label": label, "start": start, "end": end, "confidence": round(chance, 4)}
            for (label, start, end), chance in best.parts.items()
        ]
    if args.k_best:
        ranked = parser.k_best(tokens, args.k_best, probabilities=True)
        found["k_best"] = [{"tree": format_tree(tree), "confidence": chance} for tree, chance in ranked]
    return found


def answers(parser: MaxMarginParser, spec: InputSpec, args: Flags) -> tuple[list[Tree], list[Tree]]:
    """Return the true trees of some files, and the predicted ones."""
    gold = _read(args.files, args, parser.grammar, clean=False)
    return gold, _parse(parser, [each if args.tagged else Sentence(each.words) for each in sentences_of(gold)])


def evaluate(parser: MaxMarginParser, spec: InputSpec, args: Flags) -> None:
    gold, parsed = answers(parser, spec, args)
    sentences = sentences_of(gold)
    words = [each.words for each in sentences]
    scores = bracket_scores(gold, parsed, args.count_failures, args.gold_punctuation)

    more: Json = {"n_fallbacks": sum(tree.fallback for tree in parsed)}
    true_tags = [each.tags or () for each in sentences]
    vocabulary = None if args.tagged else parser.vocabulary_
    more |= mistakes.on_unknown_words(words, true_tags, list(map(_tags, parsed)), vocabulary)
    if args.errors:
        wrong = [
            {"tree": each.example + 1, "words": each.words, "missed": each.missed, "extra": each.extra}
            for each in bracket_mistakes(gold, parsed)
        ]
        more |= mistakes.first(wrong, args.errors)

    if args.json:
        print(json.dumps(scores.as_dict() | more, indent=2))
        return
    mistakes.show(more)
    show_scores(scores)
    mistakes.show_unknown_words(more)
    print(f"Flat fallback trees: {more['n_fallbacks']} of {len(parsed):,}.")


def _parse(parser: MaxMarginParser, sentences: Sequence[Sentence | Tokens]) -> list[Tree]:
    with warnings.catch_warnings(action="ignore", category=FallbackWarning):  # the commands count them
        return parser.predict(sentences)


def _tags(tree: Tree) -> list[str]:
    return [tag for _, tag in tree.pos()]


def _read(paths: list[str], args: Flags, grammar: Grammar | None, clean: bool) -> list[Tree]:
    """In the trees of a written grammar, two words under one node are two words, not a word and its lemma."""
    written = set(grammar.cnf.words()) if grammar is not None and isinstance(grammar.cnf, ConvertedCNF) else None
    dropping = partial(clean_tree, drop_labels=args.drop_label or (), drop_words=args.drop_word or ())
    trees = read_trees(
        paths,
        clean=dropping if args.drop_label or args.drop_word else clean,
        on_error="skip" if args.skip_bad else "raise",
        encoding=args.encoding,
        lemmas=args.lemmas if written is None else False,
    )
    if written is not None:
        _restore_brackets(trees, written)
    return trees


def _restore_brackets(trees: list[Tree], words: set[str]) -> None:
    """A file of trees must write the word "(" as -LRB-, but a grammar has it as it is."""
    spelled = {escape_brackets(word): word for word in words}
    for tree in trees:
        for place in tree.treepositions("leaves"):
            if tree[place] not in words:
                tree[place] = spelled.get(tree[place], tree[place])
