"""What a tagger finds out about its training set before the fit, and the slips that it mends."""

import contextlib
import dataclasses
from collections.abc import Collection, Sequence
from operator import itemgetter
from typing import NamedTuple, Self

from structsvm.arrays import Label
from structsvm.core.structure import Structure
from structsvm.errors import warn
from structsvm.features.tokens import Survey, survey
from structsvm.structures.chain import Chain
from structsvm.structures.chunks import parse_tag
from structsvm.structures.schemes import LabelPairs, count_pairs, hashable_labels, repaired
from structsvm.training.data import Data
from structsvm.training.examples import Examples

_FEW_LABELS = 100
_ADVICE = (
    "so the label's column or the format is probably wrong; if they are right, give --many-labels or many_labels=True"
)


class Findings(NamedTuple):
    """The tokens of a training set, its labels, and which chunk tags follow which."""

    tokens: Survey
    labels: set[Label]
    pairs: LabelPairs

    @classmethod
    def of(cls, examples: Examples, of_words: bool, unknown: Label) -> Self:
        labels, pairs = set[Label](), LabelPairs()
        with contextlib.suppress(TypeError):  # the structure says which labels are at fault
            given = set().union(*map(hashable_labels, examples.Y)) - {unknown}
            labels = {member for label in given for member in (label if type(label) is frozenset else [label])}
            if all(map(parse_tag, labels)):
                pairs = count_pairs(examples.Y, unknown)
        return cls(survey(examples.X, of_words), labels, pairs)

    @classmethod
    def merged(cls, parts: Sequence[Self]) -> Self:
        tokens, labels, pairs = zip(*parts)
        return cls(Survey.merged(tokens), set().union(*labels), sum(pairs, LabelPairs()))

    def check_columns(self, known: Collection[Label]) -> None:
        """Refuse words and labels that have changed places. `known` has the labels of an earlier fit."""
        tokens, n_labels = self.tokens, len(self.labels.difference(known))
        if n_labels > max(_FEW_LABELS, tokens.n_distinct / 2, tokens.n_tokens / 100):
            raise ValueError(f"there are {n_labels:,} labels for {tokens.n_distinct:,} distinct tokens, {_ADVICE}")
        if 2 * len(tokens.words.intersection(known)) > len(tokens.words) and 2 * n_labels > len(self.labels):
            raise ValueError(f"most of the words are the model's labels, and most of the labels are new, {_ADVICE}")


def with_repairs(data: Data[Examples], structure: Structure) -> Data[Examples]:
    """Return a training set in which no chunk breaks the structure's scheme, with a warning if any did."""
    mended = data.map(repaired_examples, structure)
    if n_repaired := sum(mended.gather(itemgetter(1))):
        cause = f"{n_repaired:,} of the training labels broke the scheme {structure.get_params()['forbidden']}"
        warn(f"{cause}, and were repaired so that they mark the same chunks")
    return mended.map(itemgetter(0))


def repaired_examples(examples: Examples, structure: Structure) -> tuple[Examples, int]:
    if isinstance(structure, Chain) and isinstance(structure.forbidden, str):
        with contextlib.suppress(TypeError):
            Y, n_repaired = repaired(examples.Y, structure.forbidden, structure.unknown)
            return dataclasses.replace(examples, Y=Y), n_repaired
    return examples, 0
