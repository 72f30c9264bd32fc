"""`structsvm evalb`: score a file of parses against gold trees."""

import argparse
import json
import os
import warnings
from collections import Counter
from collections.abc import Sequence

from nltk.tree import Tree

from structsvm.cli.report import results, table
from structsvm.io.cleaning import clean_tree
from structsvm.io.messages import FormatError
from structsvm.io.text import read_lines
from structsvm.io.trees import numbered_trees, read_trees
from structsvm.metrics.brackets import BracketScores, Counts, evalb

_N_FAILURES_SHOWN = 5
_SUMMARY_ROWS = (
    ("Sentences", "n_sentences", ",d"),
    ("Error sentences", "n_errors", ",d"),
    ("Skipped sentences", "n_skipped", ",d"),
    ("Valid sentences", "n_valid", ",d"),
    ("Recall", "recall", ".2f"),
    ("Precision", "precision", ".2f"),
    ("F1", "f1", ".2f"),
    ("Complete match", "complete_match", ".2f"),
    ("Average crossing", "average_crossing", ".2f"),
    ("No crossing", "no_crossing", ".2f"),
    ("2 or fewer crossing", "two_or_fewer_crossing", ".2f"),
    ("Tagging accuracy", "tagging_accuracy", ".2f"),
)


def run(args: argparse.Namespace) -> None:
    if args.gold == args.parsed == "-":
        raise ValueError("only one of GOLD and PARSED can be standard input")
    gold = read_trees(args.gold, encoding=args.encoding)
    parsed = _read_parses(args.parsed, gold, args.encoding)
    scores = evalb(gold, parsed, count_failures=args.count_failures, gold_punctuation=args.gold_punctuation)
    show_scores(scores, as_json=args.json, sentences=args.sentences)


def _read_parses(path: str, gold: Sequence[Tree], encoding: str | None) -> Sequence[Tree | None]:
    """Return one parse for each gold tree. Blank lines are failed parses only if the count calls for them."""
    if path != "-" and os.path.isdir(path):
        return read_trees(path, encoding=encoding)
    lines = list(read_lines(path, encoding))
    trees = []
    for number, tree in numbered_trees(path, lines):
        if isinstance(tree, FormatError):
            raise tree
        trees.append((number, tree))
    if len(trees) == len(gold):
        return [tree for _, tree in trees]
    if slots := _slots(lines, trees):
        while len(slots) > len(gold) and slots[-1][1] is None:
            slots.pop()
        if len(slots) == len(gold):
            _check_alignment(path, slots, gold)
            return [tree for _, tree in slots]
    cause = f"the numbers of trees differ: {len(gold):,} gold and {len(trees):,} parsed"
    for line, n_trees in Counter(number for number, _ in trees).items() if len(trees) > len(gold) else ():
        if n_trees > 1:
            raise FormatError(path, line, f"{cause}; this line has {n_trees}, so if they are one parse, give it a root")
    if len(trees) < len(gold):
        cause += "; write (()) for each failed parse, or one tree a line with blank lines only for failures"
    raise FormatError(path, None, cause)


def _slots(lines: list[tuple[int, str]], trees: list[tuple[int, Tree]]) -> list[tuple[int, Tree | None]] | None:
    """Return each tree and blank line in order, or None if the file is not one tree a line."""
    starts = {number for number, _ in trees}
    if len(starts) < len(trees) or any(
        line.count("(") != line.count(")") for number, line in lines if number in starts
    ):
        return None
    blanks = [(number, None) for number, line in lines if not line.strip()]
    return sorted([*trees, *blanks], key=lambda slot: slot[0])


def _check_alignment(path: str, slots: list[tuple[int, Tree | None]], gold: Sequence[Tree]) -> None:
    """A stray blank line and a missing one can cancel in the count. The words show when they have."""
    sentences = [_words(tree) for tree in gold]
    positions = {words: position for position, words in enumerate(sentences, 1) if words}
    for position, (number, tree) in enumerate(slots, 1):
        if tree is not None and (words := _words(tree)) != sentences[position - 1] and words in positions:
            cause = (
                f"with blank lines as failed parses this is parse {position}, but its words are those of gold tree "
                f"{positions[words]}; write (()) for each failed parse"
            )
            raise FormatError(path, number, cause)


def _words(tree: Tree) -> tuple[str, ...]:
    cleaned = clean_tree(tree)
    return tuple(cleaned.leaves()) if cleaned else ()


def show_scores(scores: BracketScores, *, as_json: bool = False, sentences: bool = False) -> None:
    """Print the scores as tables or JSON. Failed sentences come last, as a warning, where they will be seen."""
    low, high = scores.interval()
    if as_json:
        print(json.dumps(scores.as_dict(sentences=sentences) | {"f1_interval": [low, high]}, indent=2))
    else:
        console = results()
        headings = ["Recall", "Prec.", "F1", "Match", "Gold", "Parsed"]
        if sentences:
            _show_sentences(scores)
        labels = [[label or "(none)", *_cells(counts)] for label, counts in scores.by_label.items()]
        console.print(table(["Label", *headings], labels))
        rows = [
            [title, *(format(getattr(summary, name), style) for summary in (scores.overall, scores.up_to_40))]
            for title, name, style in _SUMMARY_ROWS
        ]
        console.print(table(["", "All", "Up to 40 words"], rows))
        console.print(f"F1 {scores.f1:.2f}, with a 95% bootstrap interval of [{low:.2f}, {high:.2f}].", soft_wrap=True)
    if scores.overall.n_valid < scores.overall.n_sentences:
        warnings.warn(_failures(scores), stacklevel=2)


def _cells(counts: Counts) -> list[str]:
    rates = [f"{rate:.2f}" for rate in (counts.recall, counts.precision, counts.f1)]
    return rates + [f"{count:,}" for count in (counts.n_matched, counts.n_gold, counts.n_parsed)]


def _show_sentences(scores: BracketScores) -> None:
    """Plain lines in EVALB's order of columns, as there may be thousands and they are often piped."""
    layout = "{:>5} {:>4} {:<7} {:>6} {:>6} {:>5} {:>4} {:>6} {:>5} {:>5} {:>4} {:>7}".format
    print(
        layout(
            "ID", "Len.", "Status", "Recall", "Prec.", "Match", "Gold", "Parsed", "Cross", "Words", "Tags", "Tagging"
        )
    )
    for number, row in enumerate(scores.sentences, 1):
        rates = f"{row.recall:.2f}", f"{row.precision:.2f}"
        counts = row.n_matched, row.n_gold, row.n_parsed, row.n_crossing, row.n_words, row.n_correct_tags
        print(layout(number, row.length, row.status, *rates, *counts, f"{row.tagging_accuracy:.2f}"))


def _failures(scores: BracketScores) -> str:
    failed = [(number, row) for number, row in enumerate(scores.sentences, 1) if row.status != "valid"]
    effect = (
        "they count against recall"
        if scores.count_failures
        else "the scores leave them out, as EVALB does; --count-failures counts them against recall"
    )
    lines = [
        f"{len(failed):,} of {len(scores.sentences):,} sentences failed "
        f"({scores.overall.n_skipped:,} skipped, {scores.overall.n_errors:,} in error); {effect}"
    ]
    lines += [f"  sentence {number} ({row.status}): {row.cause}" for number, row in failed[:_N_FAILURES_SHOWN]]
    if len(failed) > _N_FAILURES_SHOWN:
        lines.append(f"  and {len(failed) - _N_FAILURES_SHOWN:,} more")
    if any("punctuation" in str(row.cause) for _, row in failed):
        lines.append("  --gold-punctuation keeps the sentences whose punctuation is tagged differently")
    return "\n".join(lines)
