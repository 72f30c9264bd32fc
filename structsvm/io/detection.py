"""Telling the formats of examples apart by their first lines. The most distinctive is tried first."""

import os
import re

from structsvm.io.atomic import PathLike
from structsvm.io.blocks import blocks, split_at_spaces, split_at_tabs
from structsvm.io.conllu import COLUMNS, DECLARATION, ID, split_row
from structsvm.io.delimited import sample_rows, table_delimiter
from structsvm.io.headers import count_titles
from structsvm.io.messages import FormatError
from structsvm.io.numerals import is_numeral
from structsvm.io.reader import Line

_SUFFIXES = {".conll": "conll", ".crfsuite": "crfsuite", ".svmlight": "svmlight", ".svm": "svmlight", ".csv": "table"}
_SPARSE = re.compile(
    r"\s*+(?:[-+.,0-9eE]++\s++)?(?:(?:qid|cost):\S++\s*+|[0-9]++:[-+.\w]++(?:,[0-9]++)?\s*+)++(?:#.*)?"
)
_TARGET = re.compile(r"\s*+[-+.,0-9]++\s*+(?:#.*)?")
_ATTRIBUTE = re.compile(r"[^|]+[=:].|.*\[-?[0-9]+\]")
_BRAT = re.compile(r"T[0-9]+\t\S+ [0-9]+ [0-9; ]+\t")
_UNMARKED = frozenset(["bias", "BOS", "EOS", "__BOS__", "__EOS__"])


def detect_format(path: PathLike, sample: list[Line], flat: bool | None = None) -> str:
    """Name the format. Plain columns are a table if `flat` is true, and CoNLL if it is false."""
    filled = [line for line in sample if line[1].strip()]
    if not filled:
        raise FormatError(path, None, "it has no examples")
    if _BRAT.match(filled[0][1]):
        cause = "this is brat's standoff format, which is not read: convert it to JSON lines with `text` and `entities`"
        raise FormatError(path, filled[0][0], cause)
    lines = [line for line in filled if not line[1].lstrip().startswith("#")] or filled
    first, texts = lines[0][0], [text for _, text in lines]
    suffix = os.path.splitext(os.fspath(path).lower().removesuffix(".gz"))[1]
    declared = any(DECLARATION.match(text) for _, text in filled)
    if declared or suffix in (".conllu", ".conllup", ".cupt") or (suffix != ".csv" and _is_conllu(texts)):
        return "conllu"
    if suffix in _SUFFIXES:
        return "conll" if suffix == ".csv" and flat is False else _SUFFIXES[suffix]

    tabbed = _most(["\t" in text.rstrip() for text in texts])
    has_breaks = len(list(blocks(line for line in sample if line[0] >= first))) > 1
    if _is_svmlight(texts):
        if tabbed and has_breaks and not flat and not any("qid:" in text for text in texts):
            raise _ambiguity(path, first, "numbered features, tabs and empty lines", "svmlight", "crfsuite")
        return "svmlight"
    if table_delimiter(sample):
        return "conll" if flat is False else "table"
    if _is_crfsuite(texts, tabbed):
        return "crfsuite"
    if flat is not None:
        return "table" if flat else "conll"
    if _names_numbers(sample, "\t" if tabbed else " "):
        return "table"
    if has_breaks or not tabbed:
        return "conll"
    if suffix == ".tsv":
        return "table"
    raise _ambiguity(path, first, "columns of text with no empty line", "conll", "table")


def _ambiguity(path: PathLike, line: int, signs: str, one: str, other: str) -> FormatError:
    return FormatError(path, line, f"{signs} could be {one} or {other}; give the format")


def _most(votes: list[bool]) -> bool:
    """A few faulty lines must not change the format, as its own reader explains them best."""
    return 2 * sum(votes) > len(votes)


def _is_conllu(texts: list[str]) -> bool:
    rows = map(split_row, texts)
    return _most([len(row) == len(COLUMNS) and bool(ID.fullmatch(row[0])) and "_" in row for row in rows])


def _is_svmlight(texts: list[str]) -> bool:
    return _most([bool(_SPARSE.fullmatch(text)) for text in texts if not _TARGET.fullmatch(text)])


def _is_crfsuite(texts: list[str], tabbed: bool) -> bool:
    """Say whether most fields after the label look like `w=the`, `w[0]` or `length:3`, and the label like none."""
    split = split_at_tabs if tabbed else split_at_spaces
    rows = [[""] * text.startswith("\t") + split(text) for text in texts]
    n_distinct = [len(set(column)) for column in zip(*rows)]
    if len(set(map(len, rows))) == 1 and len(n_distinct) > 1 and n_distinct[0] > max(n_distinct[1:]):
        return False  # these are words, with tags such as `Case=Nom|Number=Sing`
    return _most([bool(_ATTRIBUTE.match(field)) for row in rows for field in row[1:] if field not in _UNMARKED])


def _names_numbers(sample: list[Line], delimiter: str) -> bool:
    """Say whether some column is a name above nothing but numbers."""
    rows = sample_rows(sample, delimiter)
    columns = zip(*(cells for _, cells in rows[count_titles(rows) :]))
    return any(len(column) > 1 and not is_numeral(column[0]) and all(map(is_numeral, column[1:])) for column in columns)
