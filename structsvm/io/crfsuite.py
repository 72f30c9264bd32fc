r"""CRFsuite's format: a label, then attributes `name` or `name:value`, separated by tabs.

An empty line ends a sequence. `\:` and `\\` are the only escapes.
"""

import math
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from structsvm.docstrings import documented
from structsvm.io.atomic import PathLike
from structsvm.io.blocks import blocks, check_spacing, split_at_spaces
from structsvm.io.messages import shown
from structsvm.io.numerals import NUMBER
from structsvm.io.reader import Example, Reader
from structsvm.io.text import read_lines
from structsvm.terms import FILES

Attributes: TypeAlias = list[str] | dict[str, float]

_NAME = re.compile(r"(?:[^\\:]++|\\[\\:]?+)*+")
_ESCAPE = re.compile(r"\\([\\:])")
_LABEL = re.compile(r"\s*\S+")
_MAX_SHARED_NAMES = 1 << 20


@documented(FILES)
def read_crfsuite(
    path: PathLike, *, labels: bool = True, encoding: str | None = None
) -> tuple[list[list[Attributes]], list[list[str]] | None]:
    """Return the sequences of a CRFsuite file, and their labels.

    A token is a list of names, or a dict from names to values if any of its attributes has a value.

    Parameters
    ----------
    labels : bool
        If False, the first field is ignored and may be empty.
    """
    X, Y = CrfsuiteReader(path, read_lines(path, encoding), False, labels).collect()
    return X, Y if labels else None


class CrfsuiteReader(Reader):
    """Inputs are named features."""

    format = "crfsuite"

    def __init__(self, *source: Any) -> None:
        super().__init__(*source)
        self.flat = bool(self.flat)
        if not self.flat:
            check_spacing(self.path, self.sample)
        # Most names repeat, and one copy of each takes a fraction of the memory.
        self._names: dict[str, str] = {}
        self._tabbed = any("\t" in text.rstrip() for _, text in self.sample)

    def _examples(self) -> Iterator[Example]:
        for block in ([line] for line in self._lines if line[1].strip()) if self.flat else blocks(self._lines):
            if len(self._names) > _MAX_SHARED_NAMES:  # a stream may be endless
                self._names.clear()
            inputs, found = [], []
            for number, text in block:
                try:
                    label, attributes = self._item(text)
                except ValueError as error:
                    raise self._error(number, str(error)) from None
                found.append(label)
                inputs.append(attributes)
            labels = self._complete(found, (number for number, _ in block), "the label before the first tab is missing")
            yield Example(block[0][0], inputs, labels, block)

    def _item(self, text: str) -> tuple[str, Attributes]:
        if "\t" not in text.rstrip(" \t"):
            label, *fields = split_at_spaces(text.lstrip())
            if fields and self._tabbed:
                raise ValueError(
                    "the line has spaces where the others have tabs; separate its fields by tabs, or remove it"
                )
        else:
            label, *fields = text.split("\t")
            if " " in text or "" in fields or not text.isascii():
                label, fields = label.strip(), list(filter(None, map(_trimmed, fields)))
        share = self._names.setdefault
        if ":" not in text and "\\" not in text:
            return share(label, label), list(map(share, fields, fields))
        if label.startswith("@weight:"):
            raise ValueError("weights of sequences are not read; remove the line, and pass sample_weight to fit")
        pairs = [_attribute(field) if ":" in field or "\\" in field else (field, None) for field in fields]
        label = _ESCAPE.sub(r"\1", label)
        if all(value is None for _, value in pairs):
            return share(label, label), [share(name, name) for name, _ in pairs]
        values: dict[str, float] = {}
        for name, value in pairs:
            values[share(name, name)] = total = values.get(name, 0.0) + (1.0 if value is None else value)
            if math.isinf(total):
                raise ValueError(f"the value of {shown(name)} is outside the range of a float")
        return share(label, label), values

    def _rendered(self, example: Example, labels: list[str]) -> Iterator[str]:
        self._check_writable(labels, "\t" if self._tabbed else "\t ")
        for (_, text), label in zip(example.source, labels):
            _, tab, rest = text.rstrip("\t").partition("\t")
            yield label.replace("\\", "\\\\").replace(":", "\\:") + (tab + rest if tab else _LABEL.sub("", text, 1))
        if not self.flat:
            yield ""


def _trimmed(field: str) -> str:
    """Spaces around an attribute are a slip, unless they are its whole value, as in `w= `."""
    return field.lstrip(" ") if field.rstrip(" ").endswith(("=", "|")) else field.strip(" ")


def _attribute(field: str) -> tuple[str, float | None]:
    end = _NAME.match(field).end()  # type: ignore[union-attr]
    name, value = field[:end], field[end + 1 :]
    name = _ESCAPE.sub(r"\1", name) if "\\" in name else name
    if not value:
        return name, None
    if not NUMBER.fullmatch(value):
        raise ValueError(f"in {shown(field)}, a number such as 0.5 must follow ':'; in a name, write it as '\\:'")
    return name, float(value)
