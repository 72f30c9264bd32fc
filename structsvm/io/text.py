"""Text files as people save them: gzipped or not, in any usual encoding, with any line ending."""

import codecs
import contextlib
import gzip
import io
import sys
import zlib
from collections.abc import Iterator
from typing import Any

import chardet

from structsvm.io.atomic import PathLike
from structsvm.io.messages import ENCODINGS, FormatError

MAX_LINE_CHARS = 1 << 24

_SAMPLE_BYTES = 1 << 25  # of a file, from which its encoding is judged
_ADVICE = "name the right one with --encoding or encoding="


def read_lines(path: PathLike, encoding: str | None = None) -> Iterator[tuple[int, str]]:
    """Yield each line with its number and without its ending. The path `-` is standard input.

    Without `encoding`, it is the one that `chardet` finds.
    """
    try:
        codecs.lookup(encoding or "utf-8")
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}") from None
    number, ending, piped = 0, "", str(path) == "-"
    with contextlib.ExitStack() as stack:
        stream: Any = sys.stdin.buffer if piped else stack.enter_context(open(path, "rb", _SAMPLE_BYTES))
        stream = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
        try:
            if stream.peek(2)[:2] == b"\x1f\x8b":
                stream = stack.enter_context(io.BufferedReader(gzip.GzipFile(fileobj=stream), _SAMPLE_BYTES))
            name = ENCODINGS[str(path)] = encoding or _encoding_of(stream.peek())
            text = io.TextIOWrapper(stream, name, newline="")
            stack.callback(text.detach)
            while line := text.readline(MAX_LINE_CHARS + 1):
                previous, ending = ending, line[-1]
                if previous == "\r" and line == "\r\n":  # CRLF that was converted twice ends one line, not two
                    continue
                number += 1
                if len(line) > MAX_LINE_CHARS:
                    raise FormatError(path, number, f"the line is over the limit of {MAX_LINE_CHARS:,} characters")
                if "\0" in line:
                    raise FormatError(path, number, "this is not a text file: it has a zero byte")
                # Files that were joined end to end have a byte-order mark at the start of each part.
                yield number, line.lstrip("\ufeff").rstrip("\r\n")
        except UnicodeError as error:
            number += 1 + getattr(error, "object", b"")[: getattr(error, "start", 0)].count(b"\n")
            raise FormatError(path, number, f"the text is not valid in the encoding {name}; {_ADVICE}") from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise FormatError(path, number + 1, f"the gzip data is damaged or cut short ({error})") from None


def _encoding_of(sample: bytes) -> str:
    name = chardet.detect(sample, max_bytes=_SAMPLE_BYTES)["encoding"]
    return "utf-8" if name in (None, "ascii") else str(name).lower()
