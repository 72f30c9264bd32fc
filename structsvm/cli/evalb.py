"""`structsvm evalb`: score a file of parses against gold trees."""

import json

from structsvm.cli.flags import Flags
from structsvm.cli.report import results, table
from structsvm.errors import warn
from structsvm.io import read_parses, read_trees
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


def run(args: Flags) -> None:
    if args.gold == args.parsed == "-":
        raise ValueError("only one of GOLD and PARSED can be standard input")
    gold = read_trees(args.gold, encoding=args.encoding, lemmas=args.lemmas)
    parsed = read_parses(args.parsed, gold, encoding=args.encoding, lemmas=args.lemmas)
    scores = evalb(gold, parsed, count_failures=args.count_failures, gold_punctuation=args.gold_punctuation)
    show_scores(scores, as_json=args.json, sentences=args.sentences)


def show_scores(scores: BracketScores, *, as_json: bool = False, sentences: bool = False) -> None:
    """Print the scores as tables or JSON. Failed sentences come last, as a warning, where they will be seen."""
    if as_json:
        print(json.dumps(scores.as_dict(sentences=sentences) | {"f1_interval": scores.interval()}, indent=2))
    else:
        if sentences:
            _show_sentences(scores)
        _show_tables(scores)
    if scores.overall.n_valid < scores.overall.n_sentences:
        warn(_failures(scores))


def _show_tables(scores: BracketScores) -> None:
    console = results()
    labels = [[label or "(none)", *_cells(counts)] for label, counts in scores.by_label.items()]
    console.print(table(["Label", "Recall", "Prec.", "F1", "Match", "Gold", "Parsed"], labels))
    overall = scores.overall.as_dict()
    short = scores.up_to_40.as_dict()
    rows = [[title, format(overall[name], style), format(short[name], style)] for title, name, style in _SUMMARY_ROWS]
    console.print(table(["", "All", "Up to 40 words"], rows))
    low, high = scores.interval()
    console.print(f"F1 {scores.f1:.2f}, with a 95% bootstrap interval of [{low:.2f}, {high:.2f}].", soft_wrap=True)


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
