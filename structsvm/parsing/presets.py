"""The built-in features of a parse, as templates (see `features.templates`)."""

from typing import NamedTuple


class Preset(NamedTuple):
    posts: list[str]  # at a span's start, split and end, paired with its label
    anchors: list[str]  # at the same places, paired with the class of its rule
    spans: list[str]  # of the whole span, paired with its label
    leaves: list[str]  # of one word, paired with its tag


def _each(templates: str) -> list[str]:
    return [template.strip() for template in templates.split(",")]


BASIC = Preset([], [], [], _each("word[s], shape[s], last1[s], last2[s], last3[s], shape[s] last2[s]"))

LEXICAL = Preset(
    _each("word[s-1], word[s], word[s-2], word[s+1], last2[s-1], last2[s], last3[s-1], last3[s], shape[s-1], shape[s]"),
    _each("word[s-1], word[s]"),
    _each("length, outline, word[s] length, word[e-1] length, kind[s-1] kind[s] kind[e-1] kind[e], word[s-1] word[e]"),
    BASIC.leaves + _each("word[s-1], word[s+1], last1[s-1], last1[s+1], first1[s], first3[s], last4[s]"),
)

TAGGED = Preset(
    _each(
        "word[s-1], word[s], word[s-2], word[s+1], last2[s-1], last2[s], shape[s-1] shape[s],"
        "tag[s-1], tag[s], tag[s-2] tag[s-1], tag[s-1] tag[s], tag[s] tag[s+1],"
        "tag[s-2] tag[s-1] tag[s], tag[s-1] tag[s] tag[s+1], word[s-1] tag[s], tag[s-1] word[s],"
        "word[s-1] word[s], tag[s-2], tag[s+1], tag[s] tag[s+1] tag[s+2], tag[s-3] tag[s-2] tag[s-1],"
        "rival[s], rival[s-1], last3[s], last3[s-1]"
    ),
    _each("word[s-1], word[s], tag[s-1], tag[s], tag[s-1] tag[s], tag[s+1], tag[s-2]"),
    _each(
        "length, outline, tags, tag[s] tag[e-1], tag[s-1] tag[e], tag[s] tag[e], tag[s-1] tag[e-1],"
        "tag[s] length, tag[e] length, tag[s-1] tag[s] tag[e], tag[s] tag[e-1] tag[e], word[s] tag[e], word[s-1] tag[e]"
    ),
    _each("word[s], tag[s], tag[s] rival[s], rival[s]"),
)

PRESETS = {"basic": BASIC, "lexical": LEXICAL, "tagged": TAGGED}
