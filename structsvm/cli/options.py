"""Options that several commands share, and the types of their values."""

import argparse
import math
import re
from argparse import _ActionsContainer, _SubParsersAction
from typing import TypeAlias

# argparse has no public names for these types.
Commands: TypeAlias = "_SubParsersAction[argparse.ArgumentParser]"
Group: TypeAlias = _ActionsContainer

FORMATS = ("conll", "conllu", "jsonl", "crfsuite", "svmlight", "table")
#: The options that go to the readers under their own names.
READING = ("format", "label_column", "input_columns", "text_columns", "header", "delimiter", "decimal", "layers")


def add_command(commands: Commands, name: str, summary: str, run: str | None = None) -> argparse.ArgumentParser:
    """Declare a command. `run` names the function that carries it out, as `module:function` within this package."""
    parser = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
    if run is not None:
        parser.set_defaults(run=run)
    return parser


def add_common(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoding", metavar="NAME", help="by default, it is detected")
    parser.add_argument("-j", "--n-jobs", type=int, metavar="N", help="threads; -1 is one per core")


def add_reading(parser: argparse.ArgumentParser, label_default: str, tables: bool = True) -> None:
    group = parser.add_argument_group("reading examples")
    group.add_argument("--format", choices=FORMATS, help="by default, it is detected")
    group.add_argument(
        "--label-column", type=column, metavar="COLUMN", help=f"a name, or a number from 1; {label_default}"
    )
    group.add_argument("--input-columns", type=names, metavar="COLUMN,...", help="names, or numbers from 1")
    group.add_argument("--header", action=argparse.BooleanOptionalAction, help="whether a row names the columns")
    group.add_argument("--delimiter", type=delimiter, metavar="CHARACTER", help="between columns; 'tab' is a tab")
    if tables:
        group.add_argument("--text-columns", type=names, metavar="NAME,...", help="columns whose numbers are names")
        group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="of a table: . or ,")
        group.add_argument(
            "--zero-is-label",
            action=argparse.BooleanOptionalAction,
            help="in SVM-light files of 1 and -1: whether 0 is a class, and no mark of an unlabelled line",
        )


def add_layers(group: Group) -> None:
    group.add_argument("--layers", type=count, metavar="N", help="the last N columns have the tags of nested spans")


def add_lines(group: Group) -> None:
    group.add_argument("--lines", action="store_true", help="each line of raw text is one sentence")


def add_forbidden(group: Group) -> None:
    either = group.add_mutually_exclusive_group()
    either.add_argument(
        "--forbid",
        type=str.upper,
        metavar="SCHEME",
        help="rule out the chunks that break BIO, BIOES (BILOU, BMES) or IOE, and repair them in training",
    )
    either.add_argument(
        "--forbid-pair", nargs=2, action="append", metavar=("LABEL", "NEXT"), help="rule out a transition; repeatable"
    )


def add_tree_reading(group: Group) -> None:
    group.add_argument("--skip-bad", action="store_true", help="skip and count the trees that are ill formed")
    group.add_argument("--drop-label", action="append", metavar="LABEL", help="remove such nodes; repeatable")
    group.add_argument("--drop-word", action="append", metavar="WORD", help="remove such words; repeatable")
    add_lemmas(group)


def add_lemmas(group: Group) -> None:
    summary = "whether (NNS dogs dog) is a word and its lemma; by default, the file decides"
    group.add_argument("--lemmas", action=argparse.BooleanOptionalAction, help=summary)


def add_gold_punctuation(group: Group) -> None:
    group.add_argument("--gold-punctuation", action="store_true", help="the gold tags say what is punctuation")


def add_encoder(parser: argparse.ArgumentParser, training: bool) -> None:
    group = parser.add_argument_group("a pretrained encoder")
    summary = "a model on the Hugging Face Hub, or a folder" if training else "another place for the model's encoder"
    group.add_argument("--encoder", metavar="NAME", help=summary)
    if training:
        group.add_argument("--encoder-layers", type=count, metavar="N", help="how many to run (default: two thirds)")
    group.add_argument("--encoder-cache", metavar="FOLDER", help="keep each sentence's vectors here, for later runs")
    group.add_argument("--device", metavar="NAME", help="for the encoder, such as cuda (default: cpu)")


def add_extra_features(group: Group) -> None:
    group.add_argument("--extra-features", action="append", metavar="FILE.py:FUNCTION", help="add these; repeatable")


def column(text: str) -> str | int:
    """People count columns from 1, and the readers from 0. Both count back from -1."""
    if not re.fullmatch(r"-?[0-9]{1,9}", text):
        return text
    number = int(text)
    if number == 0:
        raise argparse.ArgumentTypeError("columns count from 1")
    return number - 1 if number > 0 else number


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def delimiter(text: str) -> str:
    return "\t" if text in ("tab", "\\t") else text


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1, got {text!r}")
    return int(text)


def seconds(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"expected 0 or more seconds, got {text!r}")
    return float(text)


def numbers(text: str) -> list[float]:
    try:
        return [float(each) for each in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a number, or a list such as 0.01,0.1,1; got {text!r}") from None


def gamma(text: str) -> str | float:
    return text if text in ("scale", "auto") else float(text)
