"""The heaviest weights of any model, by name."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from structsvm.cli.tasks.weight_table import Namer, WeightTable, feature_namer
from structsvm.core.parts import PartStructure
from structsvm.persistence.input_spec import InputSpec
from structsvm.structures.chain import Chain
from structsvm.structures.graph import Graph
from structsvm.structures.multi_label import MultiLabel
from structsvm.structures.multiclass import Multiclass
from structsvm.structures.output_code import OutputCode
from structsvm.structures.segments import ROLES, Segments
from structsvm.structures.subset import Subset
from structsvm.weights.kernels import Expansion
from structsvm.weights.space import split_weights


def tables_of(model: Any, spec: InputSpec | None) -> Iterator[WeightTable]:
    structure = model.structure_
    if getattr(model, "_network", None):  # its hidden units have no names
        return
    if type(structure).__name__ == "Parse":
        from structsvm.cli.tasks.parser_weights import parser_tables  # it loads NLTK

        yield from parser_tables(model)
        return
    if type(structure).__name__ == "DependencyTree":  # its features are hashed, and only the parser keeps some names
        named = getattr(model, "_heaviest", [])
        yield WeightTable("features", [weight for _, weight in named], {"feature": lambda j: named[j][0]})
        return
    assert isinstance(structure, PartStructure)
    feature = feature_namer(
        getattr(spec, "encoder", None) or structure.feature_encoders_[0], _column_names(model, spec)
    )
    coef = model._coef if hasattr(model._coef, "expansion") else np.asarray(model._coef)
    first = split_weights(structure.sized_blocks(), coef)[0]
    if isinstance(structure, Subset):
        if not isinstance(first, Expansion):
            first = getattr(model, "center_", first[:, 0])
        yield _features(first, feature, {})
    elif isinstance(structure, Segments):
        labels = ["outside", *(f"{label} {role}" for role in ROLES for label in structure.labels_)]
        yield _features(first, feature, {"label": labels.__getitem__})
        lengths = split_weights(structure.sized_blocks(), coef)[1].reshape(structure.max_length_, -1)
        yield WeightTable("lengths", lengths, {"length": lambda j: j + 1, "label": structure.labels_.__getitem__})
    elif isinstance(structure, OutputCode):
        yield _features(first, feature, {"task": lambda task: _task(structure, task)})
    elif isinstance(structure, MultiLabel):
        nodes, edges = structure.tables(coef)
        yield _features(nodes, feature, {"label": (lambda j: f"{j // 2}={j % 2}") if nodes is first else str})
        yield WeightTable(
            "edges", edges, {"labels": lambda j: tuple(map(int, structure.edges_[j])), "first": str, "second": str}
        )
    elif isinstance(structure, Multiclass | Chain | Graph):
        label = structure.states_.__getitem__
        yield _features(first, feature, {"label": label})
        if not isinstance(structure, Multiclass):
            yield _pairs(structure, structure.tables(coef)[1], feature, label)


def _column_names(model: Any, spec: InputSpec | None) -> Any:
    if spec is not None and spec.format == "table":
        return spec.layout.get("input_columns")
    return getattr(model, "feature_names_in_", None)


def _features(weights: Any, feature: Namer, columns: dict[str, Namer]) -> WeightTable:
    """Under a kernel, the weights are on training rows, which are counted from 1."""
    if not isinstance(weights, Expansion):
        return WeightTable("features", weights, {"feature": feature} | columns)
    rows: dict[str, Namer] = {"training_row": lambda j: weights.support.ids[j] + 1}
    return WeightTable("support_vectors", weights.coefs if columns else weights.coefs[:, 0], rows | columns)


def _pairs(structure: Any, weights: Any, feature: Namer, label: Namer) -> WeightTable:
    chain = isinstance(structure, Chain)
    axes = {"from": label, "to": label}
    if weights.ndim == 3 and chain:
        selected = structure.transition_columns_
        axes = {"feature": lambda j: feature(selected[j]) if j < len(selected) else "(constant)", **axes}
    elif weights.ndim == 3:
        axes = {"feature": feature_namer(structure.feature_encoders_[1]), **axes}
    return WeightTable("transitions" if chain else "edges", weights, axes)


def _task(structure: OutputCode, task: int) -> str:
    sides = [[str(y) for y, sign in zip(structure.labels_, structure.code_[:, task]) if sign == s] for s in (1, -1)]
    return (
        " against ".join(", ".join(side) if len(side) <= 3 else f"{len(side)} classes" for side in sides) + f" ({task})"
    )
