"""Trees in the Penn Treebank's brackets.

Brackets alone cannot say where a damaged tree ends, so the lines are first grouped by their layout, and each
group is then parsed by itself. One missing bracket spoils one tree, and not the rest of the file.
"""

import copy
import gzip
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from nltk.tree import Tree

from structsvm.docstrings import documented
from structsvm.errors import warn
from structsvm.io.atomic import PathLike, atomic_write
from structsvm.io.cleaning import MAX_DEPTH, TOO_DEEP, TRACE, clean_tree, is_markup
from structsvm.io.collector import collector_paused
from structsvm.io.leaves import are_lemmas, has_bracketed_words, without_word_brackets
from structsvm.io.messages import FormatError, one_corpus, shown
from structsvm.io.text import read_lines
from structsvm.terms import FILES

# Only ASCII white space separates: a no-break or thin space belongs to its word.
_TOKEN = re.compile(r"(\))|\(\s*([^\s()]*)(?:\s+([^\s()]+)\s*\))?|([^\s()]+)", re.ASCII)
_OPENING = re.compile(r"\(\s*([^\s()]*)")
_WRITABLE = re.compile(r"[^\s\0]+", re.ASCII)
_WIDE_SPACE = re.compile(r"[^\S\x00-\x7f]")
_SAMPLE = 100  # trees, by which to judge how a file writes its words
_ROOTS = ("", "ROOT", "TOP")
_COMMENTS = ("#", ";", "%", "//", "*x*")
_TAGS = re.compile(r"(<[^<>]+>[^<>()]*)+")  # as in `<S ID=1>`, around the trees of the Chinese Treebank
_WORDLESS = re.compile(r"\([^\s()]*\)|\((?![A-Z])[^\s()]*\s+\)", re.ASCII)  # `(NP )` is an empty phrase
_NOT_TREEBANKS = re.compile(r"\.|(README|LICEN[CS]E|COPYING)(?![a-z])", re.IGNORECASE)


class Treebank(list[Tree]):
    """A list of trees. `skipped` holds the `FormatError` of each tree that was left out."""

    def __init__(self, trees: Iterable[Tree] = ()) -> None:
        super().__init__(trees)
        self.skipped: list[FormatError] = []


@documented(FILES)
def read_trees(
    source: PathLike | Iterable[PathLike],
    *,
    clean: bool | Callable[[Tree], Tree | None] = False,
    on_error: Literal["raise", "skip"] = "raise",
    encoding: str | None = None,
    lemmas: bool | None = None,
) -> Treebank:
    """Return the Penn-format trees of some files, as `nltk.Tree`.

    An unlabelled outer bracket is kept, with the label "". The result's `skipped` lists any trees that were left out.

    Parameters
    ----------
    source : str, path or list of them
        A file, which may be gzipped; a folder and all below it; or "-" for standard input.
    clean : bool or callable
        Apply `clean_tree`, or a function of your own, to each tree.
    """
    if on_error not in ("raise", "skip"):
        raise ValueError(f"on_error must be 'raise' or 'skip', found {on_error!r}")
    sources = [source] if isinstance(source, str | os.PathLike) else list(source)
    if not sources:
        raise ValueError("the list of treebank files is empty")
    trees = Treebank()
    with collector_paused(), one_corpus():
        for name in sources:
            n_before = len(trees) + len(trees.skipped)
            for path in _files(name):
                for number, tree in numbered_trees(path, read_lines(path, encoding), lemmas):
                    if clean and isinstance(tree, Tree):
                        if is_markup(tree):
                            continue
                        cleaned = clean(tree) if callable(clean) else clean_tree(tree)
                        tree = cleaned or FormatError(path, number, "the tree has no words, traces aside")
                    if isinstance(tree, Tree):
                        trees.append(tree)
                    elif on_error == "skip":
                        trees.skipped.append(tree)
                    else:
                        raise tree
            if len(trees) + len(trees.skipped) == n_before:
                raise FormatError(name, None, "it has no trees")
    if trees.skipped:
        n_found = len(trees) + len(trees.skipped)
        warn(f"skipped {len(trees.skipped):,} of {n_found:,} trees; the first: {trees.skipped[0]}")
    return trees


def numbered_trees(
    path: PathLike, lines: Iterable[tuple[int, str]], lemmas: bool | None = None
) -> list[tuple[int, Tree | FormatError]]:
    """Return each tree of one file, or its fault, with the line on which it starts."""
    texts = list(_joined(_groups(lines)))
    if has_bracketed_words([text for _, text in texts[:_SAMPLE]]):
        texts = [(number, without_word_brackets(text)) for number, text in texts]
    found: list[tuple[int, Tree | FormatError]] = []
    pairs: list[tuple[int, Tree]] = []
    n_single = 0
    for number, text in texts:
        try:
            trees, own_pairs, n_own = _parse(text)
        except ValueError as error:
            found.append((number, FormatError(path, number, str(error))))
            continue
        found += [(number, tree) for tree in trees]
        pairs += [(number, node) for node in own_pairs]
        n_single += n_own
    if pairs and (are_lemmas(path, pairs, n_single) if lemmas is None else lemmas):
        for _, node in pairs:
            node.pop()
    return found


def _files(source: PathLike, above: tuple[Path, ...] = ()) -> Iterator[PathLike]:
    if str(source) == "-" or not os.path.isdir(source):
        yield source
    elif (folder := Path(source).resolve()) not in above:  # a link may lead back up
        for name in sorted(os.listdir(source)):
            if not _NOT_TREEBANKS.match(name):
                yield from _files(os.path.join(source, name), (*above, folder))


@dataclass(slots=True)
class _Group:
    """A line and those indented under it. `label` is its first bracket's, and `n_open` counts unclosed ones."""

    number: int
    margin: int
    label: str | None
    lines: list[str]
    n_open: int = 0


def _groups(lines: Iterable[tuple[int, str]]) -> list[_Group]:
    groups: list[_Group] = []
    in_comment = False
    for number, line in lines:
        if not (text := line.lstrip()) or in_comment or line.startswith(("/*", "/~*")):  # as CorpusSearch writes them
            in_comment = (in_comment or bool(text)) and not text.rstrip().endswith(("*/", "*~/"))
            continue
        last = groups[-1] if groups else None
        margin = len(line) - len(text)
        inside, indented = (last.n_open > 0, margin > last.margin) if last else (False, False)
        # Within a tree, `#` and `%` can be words that were wrapped on to a new line.
        if (text.startswith(_COMMENTS) or _TAGS.fullmatch(text)) and not (inside and (indented or text[1:2] == ")")):
            continue
        label = opening[1] if (opening := _OPENING.match(text)) else None
        if label is None:
            continues = inside or indented or text[0] == ")"
        else:
            continues = indented and not (last and label in _ROOTS and last.label in (label, None))
        if last is None or not continues:
            groups.append(last := _Group(number, margin, label, []))
        last.lines.append(text)
        last.n_open += text.count("(") - text.count(")")
    return groups


def _joined(groups: list[_Group]) -> Iterator[tuple[int, str]]:
    """Join the groups of a tree that is spread over lines with no indentation."""
    start = 0
    while start < len(groups):
        first, end = groups[start], start + 1
        n_open = first.n_open
        for index in range(end, len(groups)):
            group = groups[index]
            if not 0 < n_open <= MAX_DEPTH or group.label == first.label:
                break
            n_open += group.n_open
            # Under a root label, a group that closes more than it opens is part of the tree even if that is damaged.
            if n_open == 0 or (group.n_open < 0 and first.label in _ROOTS):
                end = index + 1
        yield first.number, "\n".join(line for group in groups[start:end] for line in group.lines)
        start = end


def _parse(text: str) -> tuple[list[Tree], list[Tree], int]:
    """Return the trees, the nodes that have just two words, and how many words have a tag to themselves."""
    if not text.startswith(("(", ")")):
        raise ValueError(f"expected '(' to start a tree, found {text[:40]!r}; a comment starts with '#'")
    if excess := text.count("(") - text.count(")"):
        fault = "missing" if excess > 0 else "too many"
        raise ValueError(f"the tree that starts here is unbalanced: {abs(excess)} ')' {fault}")
    trees: list[Tree] = []
    pairs: list[Tree] = []
    stack: list[Any] = []
    node: Any = trees
    n_single, has_empty = 0, False
    for closing, label, word, bare in _TOKEN.findall(text):
        if closing:
            if not stack:
                raise ValueError("the tree that starts here is unbalanced: a ')' comes before its '('")
            if len(node) == 2 and isinstance(node[0], str) and isinstance(node[1], str):
                pairs.append(node)
            has_empty = has_empty or not node
            node = stack.pop()
        elif bare:
            if bare.isspace():
                continue
            if not stack:
                raise ValueError(f"{bare[:40]!r} is outside the brackets of the tree that starts here")
            node.append(bare)
        elif len(stack) == MAX_DEPTH:
            raise ValueError(TOO_DEEP)
        elif not label.isascii() and _WIDE_SPACE.search(label):
            raise ValueError(f"the label {label[:40]!r} has a special space in it; use an ordinary one")
        elif word:
            node.append(Tree(sys.intern(label), (word,)))
            n_single += label != TRACE
        else:
            stack.append(node)
            node = Tree(sys.intern(label), ())
            stack[-1].append(node)
    # An unescaped pair, as in (X () ... (Y )), is balanced, and shows only as an empty bracket among words.
    if has_empty and (empty := _WORDLESS.search(text)) and any(tree.leaves() for tree in trees):
        raise ValueError(
            f"the tree has an empty {shown(empty[0])}; a word needs a tag, as in (. .), and a bracket in a word or "
            "in a label, such as CCG's, is written -LRB- or -RRB-"
        )
    return trees, pairs, n_single


def format_tree(tree: Tree) -> str:
    """Return the tree on one line. Brackets in words and labels become -LRB- and -RRB-; spaces are refused."""
    if not isinstance(tree, Tree):
        raise TypeError(f"expected an nltk.Tree, found {type(tree).__name__}")
    pieces = []
    stack = [iter([tree])]
    while stack:
        for child in stack[-1]:
            if not isinstance(child, Tree):
                pieces.append(" " + _escaped(child, "word"))
                continue
            if len(stack) > MAX_DEPTH:
                raise ValueError(TOO_DEEP)
            label = str(child.label())
            if not label and child and not isinstance(child[0], Tree):
                raise ValueError(f"the word {child[0]!r} would read back as a label, as its bracket has none")
            pieces.append(" (" + (label and _escaped(label, "label")))
            stack.append(iter(child))
            break
        else:
            stack.pop()
            # NLTK reads `\)` as a word's own bracket, and `(NP)` would be a word with no tag.
            is_empty_phrase = pieces[-1].startswith(" (") and pieces[-1] != " ("
            pieces.append(" )" if is_empty_phrase or pieces[-1].endswith("\\") else ")")
    return "".join(pieces)[1:-1]


def _escaped(text: Any, kind: str) -> str:
    if not isinstance(text, str):
        raise ValueError(f"the {kind} {text!r} is not a string")
    if not _WRITABLE.fullmatch(text) or text.isspace() or (kind == "label" and _WIDE_SPACE.search(text)):
        raise ValueError(f"the {kind} {text!r} would not read back: it is empty or has white space; use '_' for that")
    return escape_brackets(text)


def with_escaped_brackets(tree: Tree) -> Tree:
    """Return a tree that reads back when printed: a copy with -LRB- and -RRB-, if any word or tag has a bracket."""
    if not _has_brackets(tree):
        return tree
    escaped = copy.deepcopy(tree)
    vars(escaped).update(vars(tree))
    for node in escaped.subtrees():
        node.set_label(escape_brackets(node.label()))
        node[:] = [escape_brackets(child) if isinstance(child, str) else child for child in node]
    return escaped


def _has_brackets(tree: Tree) -> bool:
    nodes = [tree]
    texts: list[str] = []
    for node in nodes:
        for child in node:
            if isinstance(child, Tree):
                nodes.append(child)
            else:
                texts += str(child), str(node.label())
    text = "".join(texts)
    return "(" in text or ")" in text


def escape_brackets(text: str) -> str:
    return text.replace("(", "-LRB-").replace(")", "-RRB-")


def check_writable_words(words: Iterable[str]) -> None:
    for word in words:
        if not word.isalnum():
            _escaped(word, "word")


@documented()
def write_trees(trees: Iterable[Tree], path: PathLike) -> None:
    """Write one tree on each line, in UTF-8. The file is replaced only once it is complete.

    Parameters
    ----------
    trees : iterable of Tree
        The trees.
    path : str or path
        The file. A name that ends in `.gz` is gzipped, and "-" is standard output.
    """
    if isinstance(trees, Tree):
        raise TypeError("expected a list of trees, found one tree; pass [tree]")
    lines = []
    for number, tree in enumerate(trees, 1):
        try:
            lines.append(format_tree(tree) + "\n")
        except (TypeError, ValueError) as error:
            raise type(error)(f"cannot write tree {number}: {error}") from None
    text = "".join(lines)
    if str(path) != "-":
        with atomic_write(path) as file:
            zipped = os.fspath(path).lower().endswith(".gz")
            file.write(gzip.compress(text.encode(), compresslevel=6, mtime=0) if zipped else text.encode())
    elif hasattr(sys.stdout, "buffer"):  # bytes, so that the locale cannot change the encoding
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode())
    else:
        sys.stdout.write(text)
