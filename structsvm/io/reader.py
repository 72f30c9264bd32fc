"""What the readers of examples share. One yields examples as they arrive, and renders each with its predictions."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar, TypeAlias

from structsvm.io.atomic import PathLike
from structsvm.io.collector import collector_paused
from structsvm.io.messages import FormatError

Line: TypeAlias = tuple[int, str]

SAMPLE_LINES = 200
_SAMPLE_CHARS = 1 << 22


@dataclass(slots=True)
class Example:
    """A sequence, with an input and perhaps a label at each position. A flat example has one position.

    `source` is what its reader needs to write it again, and `lead` is the text kept from above it.
    """

    line: int
    inputs: list[Any]
    labels: list[str] | None
    source: Any
    lead: str = ""
    qid: int | None = None
    weight: float = 1.0


class Reader(ABC):
    """One pass over the examples of a file.

    `flat` asks for single items (True) or sequences (False); None takes what the file has. `labelled` says that
    labels are required (True), absent or unwanted (False), or to be read if they are there (None).
    """

    format: ClassVar[str]

    def __init__(self, path: PathLike, lines: Iterable[Line], flat: bool | None, labelled: bool | None) -> None:
        self.path, self.flat, self.labelled = path, flat, labelled
        self.sample, self._lines = peek(lines)
        self.tail = ""  # the text kept from below the last example, once that has been read

    @property
    def layout(self) -> dict[str, Any]:
        """The options, fit for JSON, that give a later file the same inputs as this one, once it has been read."""
        return {}

    def roles(self) -> tuple[list[str], str | None]:
        """Return the names of the columns of the inputs, and that of the label. Not every format has columns."""
        return [], None

    @abstractmethod
    def _examples(self) -> Iterator[Example]: ...

    @abstractmethod
    def _rendered(self, example: Example, labels: list[str]) -> Iterable[str]: ...

    def __iter__(self) -> Iterator[Example]:
        example = None
        for example in self._examples():
            yield example
        if example is None and self.labelled:
            raise self._error(None, "it has no examples")

    def collect(self) -> tuple[list[list[Any]], list[Any]]:
        """Return the inputs and the labels of every example, without the text that they came from."""
        X, Y = [], []
        with collector_paused():
            for example in self:
                X.append(example.inputs)
                Y.append(example.labels)
        if not X:
            raise self._error(None, "it has no examples")
        return X, Y

    def stack(self, inputs: list[Any]) -> Any:
        """Return the inputs of a sequence, or of many flat examples, in the form that an estimator takes."""
        return inputs

    def render(self, example: Example, predicted: Sequence[Any]) -> str:
        """Return the example as text in the file's format, with one predicted label for each position."""
        if len(predicted) != len(example.inputs):
            raise ValueError(
                f"the example on line {example.line} needs {len(example.inputs)} labels, found {len(predicted)}"
            )
        return example.lead + "\n".join(self._rendered(example, list(map(str, predicted)))) + "\n"

    def _error(self, line: int | None, cause: str) -> FormatError:
        return FormatError(self.path, line, cause)

    def _complete(self, labels: list[str], numbers: Iterable[int], cause: str) -> list[str] | None:
        """Return the labels if they are wanted and all there. A missing one is the empty string."""
        if self.labelled is False:
            return None
        if all(labels):
            return labels
        if self.labelled:
            raise self._error(next(number for number, label in zip(numbers, labels) if not label), cause)
        return None

    def _check_writable(self, labels: list[str], separators: str) -> None:
        for label in set(labels):
            if not label.strip() or any(mark in label for mark in separators + "\r\n"):
                raise ValueError(f"the label {label!r} cannot be written as {self.format}: it is empty or would split")


def peek(lines: Iterable[Line]) -> tuple[list[Line], Iterator[Line]]:
    """Return the first lines, and all the lines. Standard input cannot be opened twice."""
    rest, sample, n_chars, n_filled = iter(lines), [], 0, 0
    for line in rest:
        sample.append(line)
        n_chars += len(line[1]) + 1
        n_filled += bool(line[1].strip())
        if n_filled == SAMPLE_LINES or n_chars > _SAMPLE_CHARS:
            break
    return sample, chain(sample, rest)


def listed(names: Any) -> list[Any]:
    """Take one column as a list of one."""
    return [names] if isinstance(names, str | int) else list(names)
