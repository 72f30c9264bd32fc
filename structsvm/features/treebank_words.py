"""The features of the parser's tagger. Saved parsers depend on their names."""

from functools import cache, partial

from structsvm.features.name_templates import Attributes, NameTemplates, Token
from structsvm.features.spelling import plain
from structsvm.features.word_shapes import affixes, penn_spelling, shape

_LONGEST_AFFIX = 5
_SIZES = range(1, _LONGEST_AFFIX + 1)
_ATTRIBUTES = ["word", "lower", "last_part", "shape", "last2", "last3", "hyphen", "prefix", "suffix"]
_TEMPLATES = [
    "word={word}",
    "lower={lower}",
    "after hyphen={last_part}",
    "shape={shape}",
    "shape,ends={shape} {last2}",
    *(f"ends={{suffix:-{size}}}" for size in _SIZES),
    *(f"begins={{prefix:{size}}}" for size in _SIZES),
    "{hyphen:6}",
    "-1={lower[-1]}",
    "-1 ends={last2[-1]}",
    "-1 ends 3={last3[-1]}",
    "+1={lower[1]}",
    "+1 ends={last2[1]}",
    "+1 ends 3={last3[1]}",
    "-2={lower[-2]}",
    "+2={lower[2]}",
    "-1,0={lower[-1]} {lower}",
    "0,+1={lower} {lower[1]}",
    "-1,+1={lower[-1]} {lower[1]}",
    "-1,ends={lower[-1]} {last2}",
    "+1,ends={lower[1]} {last2}",
    "-1,0 shapes={shape[-1]} {shape}",
    "0,+1 shapes={shape} {shape[1]}",
]


def _described(word: str, outline: str) -> Attributes:
    lower, hyphen = word.lower(), "hyphen" if "-" in word else ""
    parts = affixes(lower, min(len(lower) - 1, _LONGEST_AFFIX))
    return word, lower, lower.rpartition("-")[2], outline, lower[-2:], lower[-3:], hyphen, *parts


def _attributes(respells: bool, token: Token) -> Attributes:
    word = penn_spelling(plain(token[0]) if respells else token[0])
    return _described(word, shape(word))


@cache
def treebank_templates(n_columns: int, respells: bool = True) -> NameTemplates:
    """Each word's spelling, and the words, endings and shapes around it. Any other columns are not read."""
    edges = _described("<s>", "<s>"), _described("</s>", "</s>")
    return NameTemplates(_TEMPLATES, _ATTRIBUTES, partial(_attributes, respells), edges, n_columns)
