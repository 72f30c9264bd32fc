"""The predictions whose probabilities an estimator calibrates. Classes and chains are judged a batch at a time."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import starmap

import numpy as np
from scipy.special import softmax

from structsvm.arrays import Floats, Output
from structsvm.core.batches import Batch
from structsvm.core.calibration import Case, part_cases, trials
from structsvm.core.posterior import Posterior
from structsvm.core.structure import Structure, about_example
from structsvm.estimators.entities import Chunking
from structsvm.inference.chain import stretch_probabilities
from structsvm.structures.chain import Chain
from structsvm.structures.labelling import NODES, node_verdicts
from structsvm.structures.labels import verdicts
from structsvm.structures.multiclass import Multiclass


def label_cases(posterior: Posterior, Y: Sequence[Output]) -> Iterable[Case]:
    """Judge the parts of each prediction."""
    structure = posterior.decoder.structure
    if isinstance(structure, Multiclass):
        return _class_cases(posterior, Y)
    return (
        posterior.map(partial(_chain_case, posterior, Y, None))
        if _is_plain_chain(structure)
        else part_cases(posterior, Y)
    )


def entity_cases(posterior: Posterior, Y: Sequence[Output]) -> Iterable[Case]:
    """Where labels mark chunks, judge the entities, and not the tokens."""
    structure = posterior.decoder.structure
    if not (chunking := Chunking(structure)):
        return label_cases(posterior, Y)
    if _is_plain_chain(structure):
        return posterior.map(partial(_chain_case, posterior, Y, chunking))
    return starmap(chunking.case, trials(posterior, Y))


def _class_cases(posterior: Posterior, Y: Sequence[Output]) -> Iterator[Case]:
    """Judge the predicted classes of many examples at once."""
    structure: Multiclass = posterior.decoder.structure
    scores = np.concatenate(posterior.map(lambda batch: structure.state_scores(batch, batch.scores(posterior.scorer))))
    best = scores.argmax(axis=1) // structure.hidden_states
    found = verdicts(Y, structure.label_set_.array[best].tolist(), structure.unknown)
    known = np.flatnonzero([each is not None for each in found])

    def probabilities(temperature: float) -> Floats:
        of_states = structure.node_states.by_label(softmax(scores[known] / temperature, axis=1))
        return of_states[np.arange(len(known)), best[known]].sum(axis=1)

    yield np.array(found)[known].astype(bool), probabilities


def _is_plain_chain(structure: Structure) -> bool:
    return isinstance(structure, Chain) and structure.hidden_states == 1


def _chain_case(posterior: Posterior, Y: Sequence[Output], chunking: Chunking | None, batch: Batch) -> Case:
    """Judge each sequence's entities if they are known, or else its known tokens."""
    structure: Chain = posterior.decoder.structure
    scores, starts = batch.scores(posterior.scorer), batch.starts(NODES)
    nodes, transitions = structure.trellis(batch, scores)
    best = structure.node_states.of_cells(structure.decode_batch(batch, scores))
    tokens: dict[tuple[int, int], bool] = {}
    chunks: dict[tuple[int, int], bool] = {}
    for number, at, y_hat in zip(batch.numbers.tolist(), starts.tolist(), structure.label_set_.decode(best, starts)):
        y = Y[number - posterior.first]
        with about_example(number):
            found = node_verdicts(structure.labels_of(None, y), list(enumerate(y_hat, at)), structure.unknown)
        if chunking is None or (true := chunking.true_spans(y)) is None:
            tokens |= {(t, t + 1): is_right for (t, _), is_right in found.items()}
        else:
            chunks |= {(at + each.start, at + each.end): each in true for each in chunking.spans(y_hat)}
    kinds = [(tokens, np.zeros(transitions.shape[-2:], bool)), *([(chunks, chunking.joins)] if chunking else [])]

    def probabilities(temperature: float) -> Floats:
        tempered = nodes / temperature, transitions / temperature, starts, best
        return np.concatenate(
            [stretch_probabilities(*tempered, np.array(list(own)), joins) for own, joins in kinds if own]
        )

    return np.array([*tokens.values(), *chunks.values()], bool), probabilities
