"""Sentences with dependency trees, and reading and writing them as CoNLL-U."""

import dataclasses
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from sys import intern
from typing import Any, NamedTuple, Self

from structsvm.docstrings import documented
from structsvm.io.atomic import PathLike
from structsvm.io.blocks import as_field, blocks
from structsvm.io.collector import collector_paused
from structsvm.io.conllu import COLUMNS, RANGE, ConlluReader, split_row
from structsvm.io.messages import FormatError, one_corpus, warn_at
from structsvm.io.reader import Line
from structsvm.io.text import read_lines
from structsvm.pickling import public
from structsvm.structures.heads import MAX_WORDS, first_fault
from structsvm.terms import FILES

#: The columns of CoNLL-U that a parser predicts besides the tag, the head and the relation.
OTHER_COLUMNS = ("lemma", "xpos", "feats")
_TEXT = re.compile(r"#\s*text\s*=\s*(.*?)\s*$")
_NEW_PARAGRAPH = re.compile(r"#\s*new(par|doc)\b")
_ESCAPES = {" ": r"\s", "\t": r"\t", "\r": r"\r", "\n": r"\n"}
_EMPTY_NODE = re.compile(r"[0-9]+\.[0-9]+\s")


@public()
@documented()
class Token(NamedTuple):
    """A token of raw text. A multiword token has several words.

    Parameters
    ----------
    form : str
        The token as it was written.
    start : int
        The offset of its first character.
    end : int
        The offset after its last.
    words : tuple of str
        Its words.
    """

    form: str
    start: int
    end: int
    words: tuple[str, ...]


@public()
@documented()
@dataclass
class Dependencies:
    """A sentence with its analysis. Each list has an item for each word, and is None if it is not known.

    Parameters
    ----------
    words : list of str
        The words.
    tags : list of str, or None
        Their universal parts of speech.
    heads : list of int, or None
        The number of each word's head, from 1. The root has 0, and a head that is not known is None.
    relations : list of str, or None
        The relation of each word to its head.
    columns : dict of lists
        Any of "lemma", "xpos" and "feats", which a parser learns, or columns of your own for its templates.
    text : str or None
        The sentence as it was written.
    tokens : list of Token, or None
        Its tokens. Their offsets count in the whole of any text that was split.
    confidence : list of float, or None
        The probability of each word's head, if that was asked for.
    source : tuple or None
        The file, the line of the first word, the names of the columns, and the sentence's lines.
    number : int
        Its number among the sentences that were parsed together, for a `sent_id`.
    spaces : list of str, or None
        What came before the first token of raw text, and after each. The last is None if the text ends there.
    starts_paragraph : bool
        Whether it is the first sentence of a paragraph.
    """

    words: list[str]
    tags: list[str] | None = None
    heads: list[Any] | None = None
    relations: list[Any] | None = None
    columns: dict[str, list[str]] = field(default_factory=dict, repr=False)
    text: str | None = field(default=None, repr=False)
    tokens: list[Token] | None = field(default=None, repr=False)
    confidence: list[float] | None = field(default=None, repr=False)
    source: tuple[str, int, tuple[str, ...], list[str]] | None = field(default=None, repr=False, compare=False)
    number: int = field(default=1, repr=False, compare=False)
    spaces: list[str | None] | None = field(default=None, repr=False, compare=False)
    starts_paragraph: bool = field(default=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        for name, values in {
            "tags": self.tags,
            "heads": self.heads,
            "relations": self.relations,
            **self.columns,
        }.items():
            if values is not None and len(values) != len(self.words):
                raise ValueError(f"there are {len(self.words)} words, but {len(values)} {name}")
        if self.tokens is not None and sum(len(token.words) for token in self.tokens) != len(self.words):
            raise ValueError("the tokens do not hold the words")

    def __len__(self) -> int:
        return len(self.words)

    @property
    def offsets(self) -> list[tuple[int, int]]:
        """Each word's start and end in the text. Words that do not spell their token have the token's."""
        found = []
        for form, start, end, words in self.surface():
            for word in words:
                found.append((start, start := start + len(word)) if "".join(words) == form else (start, end))
        return found

    def surface(self) -> list[Token]:
        """Return the tokens. If there are none, these are the words, with a space between each two."""
        return self.tokens or _located([(word, (word,), True) for word in self.words], None)

    def with_tree(
        self, tags: list[str], heads: list[int], relations: list[str], columns: dict[str, list[str]], number: int
    ) -> Self:
        """Return the sentence with another tree. Its source loses the enhanced graph, which went with the old one.

        Parameters
        ----------
        tags, heads, relations : list
            The new values for each word.
        columns : dict of lists
            The new values of the other columns.
        number : int
            The new number.
        """
        source = self.source
        if source is not None and "deps" in source[2]:
            path, line, names, lines = source
            source = (
                path,
                line,
                names,
                [_without_deps(each, names.index("deps")) for each in lines if not _EMPTY_NODE.match(each)],
            )
        return dataclasses.replace(
            self,
            tags=tags,
            heads=heads,
            relations=relations,
            columns=columns,
            confidence=None,
            source=source,
            number=number,
        )

    def conllu(self, sent_id: Any = None) -> str:
        """Return the sentence as CoNLL-U. One from a file keeps every other line and column.

        Parameters
        ----------
        sent_id : object
            The ID of a sentence that is from no file. With None, one is made up.
        """
        names, lines = (COLUMNS, self._new_lines(sent_id)) if self.source is None else self.source[2:]
        given: dict[str, Any] = {name: self.columns.get(name) for name in OTHER_COLUMNS}
        given |= {"upos": self.tags, "head": self.heads, "deprel": self.relations}
        written = [(names.index(name), values) for name, values in given.items() if values and name in names]
        result, word = [], 0
        for line in lines:
            if line.strip() and (row := split_row(line))[0] == str(word + 1):
                for column, values in written:
                    row[column] = "_" if values[word] is None else as_field(values[word])
                if self.confidence and "misc" in names:
                    pairs = row[at := names.index("misc")].split("|")
                    kept = [each for each in pairs if each != "_" and not each.startswith("Confidence=")]
                    row[at] = "|".join([*kept, f"Confidence={self.confidence[word]:.4f}"])
                line, word = "\t".join(row), word + 1
            result.append(line)
        return "\n".join(result) + "\n\n"

    def _new_lines(self, sent_id: Any) -> list[str]:
        tokens, word = self.surface(), 0
        if any(not each.strip() or re.search("[\t\r\n\0]", each) for each in self.words):
            raise ValueError(
                f"CoNLL-U cannot hold a word that is empty or has a tab, a line break or a NUL: {self.words!r:.80}"
            )
        if not tokens:
            raise ValueError("CoNLL-U cannot hold a sentence with no words")
        between = ["" if before.end == after.start else " " for before, after in pairwise(tokens)]
        text = "".join(token.form + space for token, space in zip(tokens, [*between, ""]))
        if sent_id is None:  # it must differ between the results of separate calls too
            sent_id = f"{self.number}-{zlib.crc32(ascii(tokens).encode()):08x}"
        lines = ["# newpar"] * self.starts_paragraph + [f"# sent_id = {as_field(sent_id)}", f"# text = {text.strip()}"]
        for token, misc in zip(tokens, _spacing(self.spaces or ["", *between, None])):
            if len(token.words) > 1:
                lines.append(_row(f"{word + 1}-{word + len(token.words)}", as_field(token.form), misc))
            for form in token.words:
                word += 1
                lines.append(_row(str(word), form, "_" if token.words[1:] else misc))
        return lines


def _row(number: str, form: str, misc: str) -> str:
    return "\t".join([number, form, *"_______", misc])


def _spacing(spaces: Sequence[str | None]) -> list[str]:
    """Return the MISC column of each token, with the keys and escapes that Universal Dependencies has for spacing."""

    def escaped(space: str) -> str:
        return "".join(_ESCAPES.get(character) or f"\\u{ord(character):04X}" for character in space)

    before, *after = spaces
    keys = [
        [] if space in (None, " ") else [f"SpacesAfter={escaped(space)}" if space else "SpaceAfter=No"]
        for space in after
    ]
    if before:
        keys[0].append(f"SpacesBefore={escaped(before)}")
    return ["|".join(own) or "_" for own in keys]


def _without_deps(line: str, column: int) -> str:
    if not line[:1].isdigit():
        return line
    row = split_row(line)
    row[column] = "_"
    return "\t".join(row)


@documented(FILES)
def read_dependencies(
    paths: PathLike | Iterable[PathLike],
    *,
    trees: bool = True,
    partial: bool = False,
    on_error: str = "raise",
    encoding: str | None = None,
) -> list[Dependencies]:
    """Return the sentences of CoNLL-U files, as `Dependencies`.

    Parameters
    ----------
    paths : str, path or list of them
        The files, which may be gzipped, or "-" for standard input.
    trees : bool
        Read the heads and the relations.
    partial : bool
        Let a head or a relation be `_`, which becomes None.
    """
    if on_error not in ("raise", "skip"):
        raise ValueError(f"on_error must be 'raise' or 'skip', got {on_error!r}")
    found: list[Dependencies] = []
    with one_corpus(), collector_paused():
        for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
            reader = DependencyReader(path, read_lines(path, encoding), trees, partial, on_error == "skip")
            if not (sentences := list(reader.sentences())):
                raise FormatError(path, None, "it has no sentences")
            found += sentences
    return found


class DependencyReader(ConlluReader):
    def __init__(self, path: PathLike, lines: Iterable[Line], trees: bool, partial: bool, skip_bad: bool) -> None:
        super().__init__(path, lines, False, False)
        self._trees, self._partial, self._skip_bad = trees, partial, skip_bad
        if self._names[0] != "id" or not {"upos", "head", "deprel"} <= set(self._names):
            raise self._error(None, "dependencies need the column ID first, and the columns UPOS, HEAD and DEPREL")

    def sentences(self) -> Iterator[Dependencies]:
        lead, faults = list[str](), list[FormatError]()
        for block in blocks(self._lines):
            try:
                if words := self._words(block):
                    yield sentence_of(self.path, self._names, block, words, lead, self._tree(words))
                lead = [] if words else [*lead, *(text for _, text in block), ""]
            except FormatError as error:
                if not self._skip_bad:
                    raise
                faults.append(error)
        if faults:
            lines = ", ".join(str(each.line) for each in faults[:10]) + ", ..." * (len(faults) > 10)
            cause = f"skipped {len(faults):,} bad sentences, at lines {lines}; in the first, {faults[0].cause}"
            warn_at(f"skipped {self.path}", self.path, None, cause)
        self.tail = "".join(text + "\n" for text in lead[:-1])

    def _tree(self, words: dict[int, list[str]]) -> dict[str, Any]:
        lines = list(words)
        if len(words) > MAX_WORDS:
            raise self._error(lines[0], f"the sentence has {len(words):,} words, over the limit of {MAX_WORDS}")
        if not self._trees:
            return {}
        tags, heads, relations = (
            [row[at] for row in words.values()] for at in map(self._names.index, ("upos", "head", "deprel"))
        )
        advice = ", or to train without it give --partial or partial=True"
        for name, values in (("HEAD", heads), ("DEPREL", relations), ("UPOS", tags))[2 * self._partial :]:
            if "_" in values:
                raise self._error(
                    lines[values.index("_")], f"the word has no {name}; fill it in{advice * (name != 'UPOS')}"
                )
        numbers: list[Any] = [
            int(each) if each.isascii() and each.isdecimal() else None if each == "_" else each for each in heads
        ]
        if fault := first_fault(numbers):
            raise self._error(lines[fault[0]], fault[1])
        return {"heads": numbers, "relations": [None if each == "_" else intern(each) for each in relations]}


def sentence_of(
    path: PathLike,
    names: tuple[str, ...],
    block: Sequence[Line],
    words: dict[int, list[str]],
    lead: Sequence[str] = (),
    tree: dict[str, Any] | None = None,
) -> Dependencies:
    """Return the sentence of some checked lines of CoNLL-U, given the columns of each word by its line."""
    columns = dict(zip(names, zip(*words.values())))
    forms, tags = (list(map(intern, columns.get(name, "_" * len(words)))) for name in ("form", "upos"))
    text, pieces, n_covered, n_seen = None, list[tuple[str, tuple[str, ...], bool]](), 0, 0
    for number, line in block:
        if row := words.get(number, []):
            if (n_seen := n_seen + 1) > n_covered:
                pieces.append((forms[n_covered], (forms[n_covered],), "SpaceAfter=No" not in row[-1]))
                n_covered += 1
        elif match := _TEXT.match(line):
            text = match[1]
        elif "form" in names and (match := RANGE.fullmatch((row := split_row(line))[0])):
            if not n_covered + 1 == n_seen + 1 == int(match[1]) <= int(match[2]) <= len(words):
                raise FormatError(path, number, f"the range {row[0]} is not that of the words which follow it")
            pieces.append(
                (row[names.index("form")], tuple(forms[n_covered : int(match[2])]), "SpaceAfter=No" not in row[-1])
            )
            n_covered = int(match[2])
    others = {name: list(map(intern, columns[name])) for name in OTHER_COLUMNS if name in columns}
    source = str(path), next(iter(words)), names, [*lead, *(line for _, line in block)]
    sentence = Dependencies(forms, None if "_" in tags else tags, columns=others, text=text, source=source)
    comments = takewhile(lambda line: not line[:1].isdigit(), source[3])
    sentence.starts_paragraph = any(map(_NEW_PARAGRAPH.match, comments))
    return dataclasses.replace(sentence, tokens=_located(pieces, text), **tree or {})


def _located(pieces: list[tuple[str, tuple[str, ...], bool]], text: str | None) -> list[Token]:
    """Place each form in the text. If the text does not spell them, a form's own word on the space after it holds."""
    tokens, at = [], 0
    for form, words, spaced in pieces:
        if text is not None:
            while text[at : at + 1].isspace():
                at += 1
            if not text.startswith(form, at):
                return _located(pieces, None)
        tokens.append(Token(form, at, at + len(form), words))
        at += len(form) + (spaced and text is None)
    return tokens
