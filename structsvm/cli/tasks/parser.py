"""`train parser`, and `predict` and `evaluate` for a parser."""

import argparse
import json
import sys
import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, count, islice
from typing import Any

from nltk import Tree

from structsvm.cli.escaping import visible
from structsvm.cli.evalb import show_scores
from structsvm.cli.options import refuse
from structsvm.cli.tasks import confidence, encoder, mistakes, records, training
from structsvm.encoders import remembered
from structsvm.estimators.parser import MaxMarginParser
from structsvm.estimators.splitting import split_text
from structsvm.io.cleaning import clean_tree
from structsvm.io.dependencies import Dependencies
from structsvm.io.messages import ENCODINGS, FormatError
from structsvm.io.raw_text import penn_words
from structsvm.io.text import read_lines
from structsvm.io.trees import format_tree, read_trees
from structsvm.parsing.brackets import brackets_of
from structsvm.parsing.cnf import MAX_WORDS, check_length
from structsvm.parsing.converted import ConvertedCNF
from structsvm.parsing.evaluation import bracket_scores
from structsvm.parsing.grammar import Grammar
from structsvm.parsing.search import FallbackWarning
from structsvm.parsing.sentence_files import sentences_in
from structsvm.parsing.sentences import cleaned, sentences_of
from structsvm.persistence.input_spec import PARSER, InputSpec

_BATCH = 128


def train(args: argparse.Namespace) -> None:
    grammar = (model := _model(args)).grammar
    trees = _read(args.files, args, grammar, clean=grammar is None)  # cleaning here names an empty tree, or skips it
    dev = None if args.dev is None else _read([args.dev], args, grammar, clean=False)
    names, sample = ", ".join(sorted(set(ENCODINGS.values()))), sentences_of(trees[:1])[0]
    tokens = " | ".join(f"{word} -> {tag}" for word, tag in islice(zip(sample.words, sample.tags or ()), 5))
    training.announce(args, visible(f"Read the files as bracketed trees, in {names}. The first starts: {tokens}"))
    training.announce(args, f"Training on {len(trees):,} trees")
    job = training.Job(
        model,
        InputSpec(PARSER),
        (trees,),
        content=chain([model.features, grammar and grammar._cnf.state()], trees),
        score=None if dev is None else partial(_held_out_score, dev),
        shipment=lambda: list(trees),
        held_out=lambda _: (dev,),
    )
    training.save(training.train(job, args), job.spec, args)


def _model(args: argparse.Namespace) -> MaxMarginParser:
    settings = training.solver_settings(args)
    if args.earlier is not None:
        fixed = "features", "grammar", "markov_order", "parent_annotation", "no_prune", "encoder"
        return training.earlier_model(args, PARSER, *fixed)[0].set_params(
            **settings | encoder.for_training(args, False)
        )
    settings |= training.given(args, "features", "markov_order") | encoder.for_training(args, convex=False)
    grammar = Grammar.from_file(args.grammar) if args.grammar else None
    return MaxMarginParser(
        grammar=grammar, parent_annotation=args.parent_annotation, prune=not args.no_prune, **settings
    )


def predict(model: MaxMarginParser, args: argparse.Namespace) -> None:
    """A blank line stays blank, so that the output lines up with the input."""
    lines, fallbacks = _inputs(args), []
    typed = args.file == "-" and sys.stdin.isatty()
    while batch := list(islice(lines, 1 if typed else _BATCH)):
        trees = _parse(model, [sentence for _, sentence, _ in batch if sentence])
        for number, sentence, written in batch:
            tree = next(trees) if sentence else None
            fallbacks += [number] if tree is not None and tree.fallback else []
            try:
                line = "" if tree is None else format_tree(tree)
            except ValueError as error:
                raise FormatError(args.file, number, str(error)) from None
            more = _confidence(model, sentence, args) if sentence and confidence.wanted(args) else {}
            if tree is not None and args.json:
                line = records.as_json(written, {"tag": [tag for _, tag in tree.pos()]}, tree=line, **more).rstrip("\n")
            elif more:
                ranked = more.get("k_best") or [{"tree": line} | more]
                line = "\n".join(f"{each['confidence']:.4g}\t{each['tree']}" for each in ranked) + "\n" * bool(
                    args.k_best
                )
            print(line)
        sys.stdout.flush()
    if fallbacks:
        shown = ", ".join(map(str, fallbacks[:20])) + (", ..." if len(fallbacks) > 20 else "")
        warnings.warn(f"{len(fallbacks)} sentences have no parse and got a flat tree; lines {shown}", stacklevel=1)


@remembered()
def _confidence(model: MaxMarginParser, sentence: list[Any], args: argparse.Namespace) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore", category=FallbackWarning):
        (best,) = model.predict_confidence([sentence])
    found: dict[str, Any] = {"confidence": best.probability}
    if args.confidence:
        names = ("label", "start", "end", "confidence")
        found["brackets"] = [dict(zip(names, (*bracket, round(p, 4)))) for bracket, p in best.parts.items()]
    if args.k_best:
        ranked = model.k_best(sentence, args.k_best, probabilities=True)
        found["k_best"] = [{"tree": format_tree(tree), "confidence": p} for tree, p in ranked]
    return found


def _inputs(args: argparse.Namespace) -> Iterator[tuple[int, list[Any], Dependencies]]:
    """Yield each sentence's line, its tokens, and its words as they were written."""
    if args.text:
        refuse(args, ("tagged",), "does not go with --text, as raw text has no tags")
        text, line, at = records.read_text(args), 1, 0
        for sentence in split_text(text, None, MAX_WORDS):
            line += text.count("\n", at, at := sentence.surface()[0].start)
            yield line, penn_words(sentence.words), sentence
        return
    for number, tokens in sentences_in(
        args.file, read_lines(args.file, args.encoding), args.tagged, check_length, args.skip_bad
    ):
        yield number, tokens, Dependencies([token[0] if args.tagged else token for token in tokens])


def evaluate(model: MaxMarginParser, args: argparse.Namespace) -> None:
    gold = _read(args.files, args, model.grammar, clean=False)
    sentences = sentences_of(gold)
    parsed = list(_parse(model, [each._replace(tags=each.tags if args.tagged else None) for each in sentences]))
    scores = bracket_scores(gold, parsed, args.count_failures, args.gold_punctuation)
    words, tags = [each.words for each in sentences], [[tag for _, tag in tree.pos()] for tree in parsed]
    known = None if args.tagged else model._vocabulary()
    more: dict[str, Any] = {"n_fallbacks": sum(tree.fallback for tree in parsed)}
    more["unknown_words"] = mistakes.on_unknown_words(words, [each.tags or () for each in sentences], tags, known)
    if args.errors:
        places, brackets = (
            ({"tree": n} for n in count(1)),
            (map(brackets_of, map(cleaned, trees)) for trees in (gold, parsed)),
        )
        more |= mistakes.first_of(map(mistakes.of_brackets, places, words, *brackets), args.errors)
    if args.json:
        print(json.dumps(scores.as_dict() | more, indent=2))
    else:
        mistakes.show(more)
        show_scores(scores)
        mistakes.show_unknown_words(more)
        print(f"Flat fallback trees: {more['n_fallbacks']} of {len(parsed):,}.")


def _held_out_score(gold: list[Tree], model: MaxMarginParser) -> tuple[str, float]:
    parsed = list(_parse(model, [each._replace(tags=None) for each in sentences_of(gold)]))
    return "F1", bracket_scores(gold, parsed, True).f1


def _parse(model: MaxMarginParser, sentences: Sequence[Any]) -> Iterator[Tree]:
    with warnings.catch_warnings(action="ignore", category=FallbackWarning):  # the commands count them
        return iter(model.predict(sentences))


def _read(paths: list[str], args: argparse.Namespace, grammar: Grammar | None, clean: bool) -> list[Tree]:
    """In the trees of a written grammar, two words under one node are two words, not a word and its lemma."""
    written = grammar is not None and isinstance(grammar._cnf, ConvertedCNF)
    dropped: dict[str, Any] = {"drop_labels": args.drop_label or (), "drop_words": args.drop_word or ()}
    cleaning = partial(clean_tree, **dropped) if any(dropped.values()) else clean
    options = {"clean": cleaning, "lemmas": not written, "encoding": args.encoding}
    trees = read_trees(paths, on_error="skip" if args.skip_bad else "raise", **options)
    if grammar is not None and written:
        _restore_brackets(trees, set(grammar._cnf.words()))
    return trees


def _restore_brackets(trees: list[Tree], words: set[str]) -> None:
    """A file of trees must write the word "(" as -LRB-, but a grammar has it as it is."""
    spelled = {word.replace("(", "-LRB-").replace(")", "-RRB-"): word for word in words}
    for tree in trees:
        for node in tree.subtrees():
            node[:] = [
                child if isinstance(child, Tree) or child in words else spelled.get(child, child) for child in node
            ]
