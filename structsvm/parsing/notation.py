"""NLTK's notation for grammars, weighted or not.

    %start S
    S -> NP VP [0.9] | 'yes' [0.1]    # a comment

Beyond what NLTK reads: a comment after a rule, exponents, weights above 1, and a backslash that lets a name
hold any mark, as treebank labels need.
"""

import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

_TOKEN = re.compile(
    r"""\s*(?:
        (?P<name>(?:[\w/]|\\\S)(?:[\w/^<>-]|\\\S)*) | (?P<word>"[^"]*"|'[^']*') | (?P<weight>\[[^\]]*\])
        | (?P<arrow>->) | (?P<bar>\|) | (?P<directive>%\s*\w*) | (?P<more>\\$) | (?P<comment>\#.*) | (?P<other>\S)
    )""",
    re.VERBOSE,
)
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_NEEDS_ESCAPE = re.compile(r"^[^\w/]|[^\w/^<>-]")


class Production(NamedTuple):
    lhs: str
    rhs: tuple[tuple[str, bool], ...]  # each is a text, and whether it is a word
    probability: float | None  # None if no weight was given

    def __str__(self) -> str:
        return " ".join([self.lhs, "->", *(repr(text) if is_word else text for text, is_word in self.rhs)])


class NotationError(ValueError):
    def __init__(self, line: int | None, cause: str) -> None:
        super().__init__(line, cause)
        self.line, self.cause = line, cause

    def __str__(self) -> str:
        return self.cause if self.line is None else f"line {self.line}: {self.cause}"


class _Token(NamedTuple):
    kind: str
    text: str
    line: int


def read_grammar(lines: Iterable[tuple[int, str]]) -> tuple[list[Production], str]:
    """Return the productions in numbered lines, and the start symbol."""
    productions: list[Production] = []
    start: _Token | None = None
    for tokens in _statements(lines):
        first = tokens[0]
        if first.kind != "directive":
            productions += _alternatives(tokens)
        elif first.text[1:].strip() != "start":
            raise NotationError(first.line, f"unknown directive {_shown(first.text)}: the only one is %start")
        elif [token.kind for token in tokens[1:]] != ["name"]:
            raise NotationError(first.line, "%start takes one nonterminal, without quotes")
        elif start is not None and _name(start) != _name(tokens[1]):
            raise NotationError(first.line, f"line {start.line} has already made {_name(start)} the start symbol")
        else:
            start = tokens[1]
    if not productions:
        raise NotationError(None, "the grammar has no rules")
    if start is not None and all(production.lhs != _name(start) for production in productions):
        raise NotationError(start.line, f"the start symbol {_name(start)} has no rule")
    return productions, productions[0].lhs if start is None else _name(start)


def write_grammar(productions: Iterable[Production], start: str) -> str:
    lines = [f"%start {_written_name(start)}"]
    for lhs, rhs, probability in productions:
        parts = [_written_name(lhs), "->", *(_written_word(t) if is_word else _written_name(t) for t, is_word in rhs)]
        if probability is not None:  # NLTK reads no exponent
            parts.append(f"[{np.format_float_positional(probability, trim='0')}]")
        lines.append(" ".join(parts))
    return "\n".join(lines) + "\n"


def _statements(lines: Iterable[tuple[int, str]]) -> Iterator[list[_Token]]:
    """Yield the tokens of each rule or directive, joining the lines that a backslash continues."""
    tokens: list[_Token] = []
    for number, line in lines:
        for match in _TOKEN.finditer(line.strip()):
            kind = str(match.lastgroup)
            if kind == "other":
                raise NotationError(number, _stray(match[kind]))
            if kind != "comment":
                tokens.append(_Token(kind, match[kind], number))
        if tokens and tokens[-1].kind == "more":
            tokens.pop()
        elif tokens:
            yield tokens
            tokens = []
    if tokens:
        raise NotationError(tokens[-1].line, "a backslash continues the rule, but the grammar ends there")


def _stray(mark: str) -> str:
    if mark in "'\"[":
        return f"a {mark} is not closed"
    if mark in "\u2018\u2019\u201c\u201d":
        return f"{mark} is a curly quote: put words between ' or \""
    return f"unexpected {mark!r}: a rule is written A -> B 'word' [0.5], and a mark in a name takes a backslash"


def _alternatives(tokens: list[_Token]) -> Iterator[Production]:
    first = tokens[0]
    if first.kind != "name":
        advice = "; to continue a rule, end the line before with a backslash" if first.kind == "bar" else ""
        raise NotationError(first.line, f"a rule starts with a nonterminal, not {_shown(first.text)}{advice}")
    if len(tokens) < 2 or tokens[1].kind != "arrow":
        advice = "; put a space before the arrow" if "->" in first.text else ""
        raise NotationError(first.line, f"expected -> after {_shown(first.text)}{advice}")
    rhs: list[tuple[str, bool]] = []
    probability = None
    for token in [*tokens[2:], _Token("bar", "|", 0)]:
        if token.kind == "bar":
            yield Production(_name(first), tuple(rhs), probability)
            rhs, probability = [], None
        elif token.kind in ("name", "word"):
            rhs.append((token.text[1:-1], True) if token.kind == "word" else (_name(token), False))
        elif token.kind != "weight":
            raise NotationError(token.line, f"unexpected {_shown(token.text)}: give each rule its own line")
        elif probability is not None:
            raise NotationError(token.line, f"{_shown(token.text)} is a second weight: put | between alternatives")
        else:
            probability = _probability(token)


def _probability(token: _Token) -> float:
    number = _NUMBER.fullmatch(token.text[1:-1].strip())
    if number is None:
        raise NotationError(token.line, f"a weight is a number such as [0.25], not below 0: got {_shown(token.text)}")
    value = float(number[0])
    if value == math.inf or (value == 0 and number[1].strip("0.")):
        raise NotationError(token.line, f"the weight {_shown(token.text)} is outside the range of a float")
    return value


def _name(token: _Token) -> str:
    return re.sub(r"\\(.)", r"\1", token.text) if "\\" in token.text else token.text


def _shown(text: str) -> str:
    return text if len(text) <= 60 else text[:60] + "..."


def _written_name(name: str) -> str:
    if name.split() != [name]:
        raise ValueError(f"the notation cannot hold the nonterminal {name!r}, which is empty or has a space")
    return _NEEDS_ESCAPE.sub(r"\\\g<0>", name)


def _written_word(word: str) -> str:
    if ("'" in word and '"' in word) or re.search("[\n\r\0]", word):
        raise ValueError(f"the notation cannot hold the word {word!r}, which has both quotes, a line break or a NUL")
    return f'"{word}"' if "'" in word else f"'{word}'"
