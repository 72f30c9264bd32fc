"""The entities that a tagger's labels mark, and their probabilities."""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress

import numpy as np

from structsvm.arrays import Array, Floats, Label, Output
from structsvm.core.calibration import Case, part_case
from structsvm.core.distribution import Distribution, ratio
from structsvm.inference.chain import stretch_probabilities
from structsvm.structures.chain import Chain
from structsvm.structures.chunks import Span, chunk_tags, continues, find_chunks
from structsvm.structures.nested_spans import NestedSpans
from structsvm.structures.segments import Segments


def labels_of(structure: Chain | Segments | NestedSpans) -> list[Label]:
    return sorted(set(structure.tags_ or ())) if isinstance(structure, Segments) else structure.labels_


class Chunking:
    """A tagger's labels as chunk tags. It is false if they mark no chunks."""

    def __init__(self, structure: Chain | Segments) -> None:
        self._structure = structure
        self.labels = labels_of(structure)
        self._tags = chunk_tags(self.labels)

    def __bool__(self) -> bool:
        return bool(self._tags)

    def spans(self, labels: Sequence[Label]) -> list[Span]:
        if not self:
            raise ValueError(
                f"the labels mark no entities, as they are not O and tags such as B-LOC: {self.labels!r:.80}"
            )
        return list(find_chunks([self._tags[label] for label in labels], "conlleval"))

    def true_spans(self, y: Output) -> set[Span] | None:
        """Return the chunks of a truth, which may have other types than the model; None if it is not wholly known."""
        if not self or not all(isinstance(label, str) and label != self._structure.unknown for label in y):
            return None
        tags = self._tags if self._tags.keys() >= set(y) else chunk_tags({*self.labels, *y})
        return set(find_chunks([tags[label] for label in y], "conlleval")) if tags else None

    def probabilities(self, labels: Sequence[Label], chunks: list[Span], distribution: Distribution) -> Floats:
        """Return the probability that each chunk of a prediction is just that chunk."""
        structure = self._structure
        if isinstance(structure, Chain) and structure.hidden_states == 1:
            trellis = structure.trellis(distribution.batch, distribution.scores)
            stretches = np.array([chunk[:2] for chunk in chunks])
            return stretch_probabilities(
                *trellis, np.array([0, len(labels)]), structure.label_set_.encode(list(labels)), stretches, self.joins
            )
        whole = distribution.log_partition()
        given = (distribution.given(allowed=self._marking(labels, chunk)) for chunk in chunks)
        return np.array([ratio(each.log_partition(), whole) for each in given])

    def case(self, scored: Distribution, y: Output, y_hat: Output) -> Case:
        """Judge a prediction's entities, or its tokens if the truth is not wholly known."""
        if len(y) != len(y_hat) or (true := self.true_spans(y)) is None:
            return part_case(scored, y, y_hat)
        chunks = self.spans(y_hat)
        right = np.array([chunk in true for chunk in chunks], bool)
        return right, lambda temperature: self.probabilities(y_hat, chunks, scored.tempered(temperature))

    @cached_property
    def joins(self) -> Array:
        """Whether each label goes on with the chunk of each other: `[label, next label]`."""
        return np.array([[continues(before, after) for after in self._tags.values()] for before in self._tags.values()])

    def _marking(self, labels: Sequence[Label], chunk: Span) -> dict[int, list[Label]]:
        """Return the labels that a chunk's tokens and its two neighbours may have, if it is to stay just that chunk."""
        allowed = {t: [labels[t]] for t in range(chunk.start, chunk.end)}
        if chunk.start:
            allowed[chunk.start - 1] = list(
                compress(self.labels, ~self.joins[:, self.labels.index(labels[chunk.start])])
            )
        if chunk.end < len(labels):
            allowed[chunk.end] = list(compress(self.labels, ~self.joins[self.labels.index(labels[chunk.end - 1])]))
        return allowed


class Nesting:
    """In place of a `Chunking`, for a tagger whose outputs are already spans."""

    def spans(self, output: Sequence[Span]) -> list[Span]:
        return list(output)

    def probabilities(self, output: Sequence[Span], chunks: list[Span], distribution: Distribution) -> Floats:
        return distribution.part_probabilities(chunks)


def chunking_of(structure: Chain | Segments | NestedSpans) -> Chunking | Nesting:
    return Nesting() if isinstance(structure, NestedSpans) else Chunking(structure)
