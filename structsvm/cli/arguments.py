"""The commands and their options."""

import argparse
from collections.abc import Sequence

from structsvm import __version__
from structsvm.cli import options
from structsvm.cli.demos import add_demos
from structsvm.cli.flags import Flags
from structsvm.cli.options import Commands, Group, add_command
from structsvm.cli.train import add_train


def argument_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="structsvm", description="Max-margin structured prediction, with a certificate of optimality."
    )
    parser.add_argument("--version", action="version", version=f"structsvm {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    add_demos(commands)
    add_train(commands)
    _add_predict(commands)
    _add_evaluate(commands)
    _add_compare(commands)
    _add_inspect(commands)
    _add_evalb(commands)
    return parser


def parse_arguments(argv: Sequence[str]) -> Flags:
    parser = argument_parser()
    words = _with_defaults(list(argv))
    args, rest = parser.parse_known_args(words, Flags())
    if args.file == "-" and len(rest) == 1 and not _is_flag(rest[0]):
        args.file = rest.pop()  # before Python 3.13, argparse misses an optional file that follows a flag
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return args


def _with_defaults(words: list[str]) -> list[str]:
    """No command means `--help`, and no demo means the one of OCR."""
    match words:
        case []:
            return ["--help"]
        case ["demo"]:
            return ["demo", "ocr"]
        case ["demo", first, *rest] if first.startswith("-") and first not in ("-h", "--help"):
            return ["demo", "ocr", first, *rest]
    return words


def _is_flag(word: str) -> bool:
    return word.startswith("-") and word != "-"


def _add_predict(commands: Commands) -> None:
    parser = add_command(commands, "predict", "apply a model to a file, and print it with labels", "apply:predict")
    parser.add_argument("model", metavar="MODEL", help="a model file")
    parser.add_argument("file", nargs="?", default="-", metavar="FILE", help="by default, standard input")
    parser.add_argument("--text", action="store_true", help="the file is raw text, to split into sentences and words")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each sentence, with offsets")
    parser.add_argument("--confidence", action="store_true", help="print probabilities too")
    summary = "print the K best outputs, with probabilities"
    parser.add_argument("--k-best", type=options.count, metavar="K", help=summary)
    tagger, trees, _ = _add_use(parser)
    summary = "with --text, print JSON lines for an annotation tool, one for each paragraph"
    tagger.add_argument("--jsonl", action="store_true", help=summary)
    trees.add_argument("--tagged", action="store_true", help="tokens are word/TAG")
    trees.add_argument("--skip-bad", action="store_true", help="skip and report the sentences that cannot be read")


def _add_evaluate(commands: Commands) -> None:
    parser = add_command(commands, "evaluate", "score a model on files with the right answers", "apply:evaluate")
    parser.add_argument("model", metavar="MODEL", help="a model file")
    tagger, trees = _add_test_set(parser)
    summary = "show the first N wrong sentences of a tagger or a parser (default: 20)"
    parser.add_argument("--errors", nargs="?", type=options.count, const=20, metavar="N", help=summary)
    tagger.add_argument("--strict", action="store_true", help="an ill-formed chunk is no chunk")
    summary = "find punctuation as EVALB does, and count its errors against recall"
    trees.add_argument("--count-failures", action="store_true", help=summary)
    options.add_gold_punctuation(trees)
    parser.add_argument_group("for a one-class model").add_argument(
        "--inliers", type=options.names, metavar="LABEL,...", help="the normal labels; by default 1, against -1"
    )


def _add_compare(commands: Commands) -> None:
    summary = "give the difference between two taggers or parsers, with an interval and a p-value"
    parser = add_command(commands, "compare", summary, "apply:compare")
    parser.add_argument("first", metavar="MODEL", help="the first model")
    parser.add_argument("second", metavar="MODEL", help="the second model")
    _add_test_set(parser)
    parser.add_argument(
        "--resamples", type=options.count, default=9999, metavar="N", help="how often to resample (default: 9999)"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="of the resampling (default: 0)")


def _add_test_set(parser: argparse.ArgumentParser) -> tuple[Group, Group]:
    parser.add_argument("files", nargs="+", metavar="FILE", help="examples with the right answers")
    parser.add_argument("--json", action="store_true", help="print JSON in place of tables")
    tagger, trees, dependencies = _add_use(parser)
    trees.add_argument("--tagged", action="store_true", help="give it the true tags")
    options.add_tree_reading(trees)
    dependencies.add_argument("--text", action="store_true", help="start from the raw text of the sentences")
    return tagger, trees


def _add_use(parser: argparse.ArgumentParser) -> tuple[Group, Group, Group]:
    """Add the options of any use of a model. Return the groups for taggers, parsers and dependency parsers."""
    options.add_common(parser)
    options.add_lines(parser)
    options.add_reading(parser, "by default, as in training")
    options.add_encoder(parser, training=False)
    tagger, trees, dependencies = map(
        parser.add_argument_group, ("for a tagger", "for a parser", "for a dependency parser")
    )
    tagger.add_argument("--features", metavar="FILE.py:FUNCTION", help="your own features, as in training")
    options.add_extra_features(tagger)
    options.add_forbidden(tagger)
    options.add_layers(tagger)
    dependencies.add_argument("--keep-tags", action="store_true", help="use the file's UPOS in place of the tagger's")
    summary = "keep what the file has in some of lemma, xpos and feats"
    dependencies.add_argument("--keep-columns", type=options.names, metavar="NAME,...", help=summary)
    return tagger, trees, dependencies


def _add_inspect(commands: Commands) -> None:
    inspect = add_command(commands, "inspect", "show a model's settings, certificate and weights", "inspect:run")
    inspect.add_argument("model", metavar="MODEL", help="a model file")
    inspect.add_argument(
        "--top", type=options.count, default=15, metavar="N", help="the weights of each kind to show (default: 15)"
    )
    inspect.add_argument("--json", action="store_true", help="print JSON in place of tables")


def _add_evalb(commands: Commands) -> None:
    evalb = add_command(commands, "evalb", "score parses against gold trees, as EVALB does", "evalb:run")
    evalb.add_argument("gold", metavar="GOLD", help="the correct trees: a file, a folder, or - for standard input")
    evalb.add_argument("parsed", metavar="PARSED", help="the parses, in order; (()) or a blank line is a failed one")
    evalb.add_argument("--json", action="store_true", help="print JSON in place of tables")
    evalb.add_argument("--count-failures", action="store_true", help="count skipped and error sentences against recall")
    options.add_gold_punctuation(evalb)
    options.add_lemmas(evalb)
    evalb.add_argument("--encoding", metavar="NAME", help="by default, it is detected")
    evalb.add_argument("--sentences", action="store_true", help="also give each sentence's figures")
