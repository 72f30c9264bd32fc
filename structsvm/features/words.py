"""The tagger's built-in features, which assume nothing about the language.

Saved models depend on every name here, so any change needs a new `VERSION`, with this one kept beside it.
"""

from functools import cache, partial

from structsvm.features.name_templates import Attributes, NameTemplates, Token
from structsvm.features.spelling import plain
from structsvm.features.word_shapes import affixes, shape

VERSION = 2  # version 1 has the same names, but reads words as they are typed, and not in their plain spelling

_LONGEST_AFFIX = 4
_SIZES = range(1, _LONGEST_AFFIX + 1)
_ATTRIBUTES = ["word", "lower", "shape", "ending", "prefix", "suffix"]
_OF_WORDS = [
    "word={word}",
    "lower={lower}",
    "shape={shape}",
    *(f"prefix={{prefix:{size}}}" for size in _SIZES),
    *(f"suffix={{suffix:-{size}}}" for size in _SIZES),
    "lower[-2]={lower[-2]}",
    "lower[-1]={lower[-1]}",
    "lower[1]={lower[1]}",
    "lower[2]={lower[2]}",
    "lower[-1,0]={lower[-1]} {lower}",
    "lower[0,1]={lower} {lower[1]}",
    "suffix[-1]={ending[-1]}",
    "suffix[1]={ending[1]}",
    "shape[-1]={shape[-1]}",
    "shape[1]={shape[1]}",
    "shape[-1,0,1]={shape[-1]} {shape} {shape[1]}",
]
_OF_COLUMNS = [
    "column[-2]={column[-2]}",
    "column[-1]={column[-1]}",
    "column={column}",
    "column[1]={column[1]}",
    "column[2]={column[2]}",
    "column[-2,-1]={column[-2]} {column[-1]}",
    "column[-1,0]={column[-1]} {column}",
    "column[0,1]={column} {column[1]}",
    "column[1,2]={column[1]} {column[2]}",
    "column[-2,-1,0]={column[-2]} {column[-1]} {column}",
    "column[-1,0,1]={column[-1]} {column} {column[1]}",
    "column[0,1,2]={column} {column[1]} {column[2]}",
    "column,lower={column} {lower}",
]


@cache
def default_templates(n_columns: int, respells: bool = True) -> NameTemplates:
    """The first column is the word. Each of the others, such as a part of speech, is taken as a tag."""
    columns = [f"column{number}" for number in range(2, n_columns + 1)]
    of_columns = [template.replace("column", name) for name in columns for template in _OF_COLUMNS]
    edges = _edge("<s>", len(columns)), _edge("</s>", len(columns))
    return NameTemplates(
        _OF_WORDS + of_columns, _ATTRIBUTES + columns, partial(_attributes, respells), edges, n_columns
    )


def _attributes(respells: bool, token: Token) -> Attributes:
    word, *others = token
    word = plain(word) if respells else word
    lower = word.lower()
    return word, lower, shape(word), lower[-3:], *affixes(lower, min(len(word) - 1, _LONGEST_AFFIX)), *others


def _edge(mark: str, n_others: int) -> Attributes:
    return mark, mark, mark, mark[-3:], "", "", *[mark] * n_others
