"""Opening a file of examples in any format, to read it as a stream and write predictions back."""

import inspect
from collections.abc import Mapping
from typing import Any

from structsvm.io.atomic import PathLike
from structsvm.io.conll import ConllReader
from structsvm.io.conllu import ConlluReader
from structsvm.io.crfsuite import CrfsuiteReader
from structsvm.io.detection import detect_format
from structsvm.io.jsonl import JsonlReader, is_json
from structsvm.io.messages import FormatError
from structsvm.io.reader import Line, Reader, peek
from structsvm.io.svmlight import SvmlightReader
from structsvm.io.table import TableReader
from structsvm.io.text import read_lines

READERS: dict[str, type[Reader]] = {
    "conll": ConllReader,
    "conllu": ConlluReader,
    "jsonl": JsonlReader,
    "crfsuite": CrfsuiteReader,
    "svmlight": SvmlightReader,
    "table": TableReader,
}


def open_data(
    path: PathLike,
    format: str | None = None,
    encoding: str | None = None,
    *,
    flat: bool | None = None,
    labelled: bool | None = True,
    layouts: Mapping[str, Mapping[str, Any]] | None = None,
    **options: Any,
) -> Reader:
    """Return the reader of a file, or of standard input for `-`. `Reader` explains `flat` and `labelled`.

    `options` are those of the format's reader. One that is None is as if not given, whatever the format.
    `layouts` has the formats to expect, each with defaults for its options. A file that looks like none of them is
    read as the first.
    """
    if format is not None and format not in READERS:
        raise ValueError(f"unknown format {format!r}; the formats are {', '.join(READERS)}")
    sample, lines = peek(read_lines(path, encoding))
    reader = READERS[format or _expected_format(path, sample, flat, list(layouts or ()))]
    options = {
        name: value
        for given in ((layouts or {}).get(reader.format, {}), options)
        for name, value in given.items()
        if value is not None
    }
    if strays := options.keys() - inspect.signature(reader).parameters.keys():
        raise FormatError(path, None, f"it is read as {reader.format}, to which {min(strays)} does not apply")
    return reader(path, lines, flat, labelled, **options)


def _expected_format(path: PathLike, sample: list[Line], flat: bool | None, expected: list[str]) -> str:
    if is_json(sample):
        return "jsonl"
    if len(expected) == 1 or (expected and not any(text.strip() for _, text in sample)):
        return expected[0]
    found = detect_format(path, sample, flat)
    return found if found in expected or not expected else expected[0]
