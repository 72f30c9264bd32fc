"""`heaviest_weights`, and the tables that each kind of structure has."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from structsvm.arrays import Floats
from structsvm.docstrings import documented
from structsvm.estimators.base import Estimator
from structsvm.estimators.one_class import EnclosingBall
from structsvm.features.encoder import FeatureEncoder
from structsvm.inspection.tables import CONSTANT, Names, Weight, WeightTable, input_names, numbered, with_constant
from structsvm.structures.chain import Chain
from structsvm.structures.dependency_tree import DependencyTree
from structsvm.structures.graph import Graph
from structsvm.structures.multi_label import MultiLabel
from structsvm.structures.multiclass import Multiclass
from structsvm.structures.output_code import OutputCode
from structsvm.structures.segments import ROLES, Segments
from structsvm.structures.subset import Subset
from structsvm.weights.blocks import Block, split_weights
from structsvm.weights.kernels import Expansion
from structsvm.weights.scorers import KernelWeights, Weights

Tables = dict[str, WeightTable]

_MOST_CLASSES_NAMED = 3  # on one side of a code's task


@documented()
def heaviest_weights(
    model: Estimator, n: int = 15, *, feature_names: Sequence[str] | None = None
) -> dict[str, list[Weight]]:
    """Return the `n` weights that are furthest from 0 in each of a model's tables, heaviest first.

    The keys name the tables, such as "features" and "transitions". Weights that are 0 are left out. Under a kernel,
    "support_vectors" takes the place of the first table, and its rows are numbered as in `support_`.

    Parameters
    ----------
    model
        Any fitted estimator of structsvm. A parser with an encoder has no tables, as hidden units have no names.
    n : int
        The most weights to return from each table.
    feature_names : list of str, optional
        A name for each input feature of the first table, without the constant. By default they are the model's named
        features, or the columns of its data frame, or else "feature 0", "feature 1" and so on.
    """
    if isinstance(n, bool) or not isinstance(n, Integral) or n < 1:
        raise ValueError(f"n must be a whole number from 1, got {n!r}")
    check_is_fitted(model)
    return {title: table.heaviest(n) for title, table in _tables(model, feature_names).items()}


def _tables(model: Estimator, given: Names | None) -> Tables:
    structure = model.structure_
    if not isinstance(model.model_.scorer, Weights):
        return {}
    if model.model_.joint_features is not None:
        return _of_joint_features(model.model_.coef, given)
    if isinstance(structure, Subset):
        return _of_subset(model, given)
    if isinstance(structure, Segments):
        return _of_segments(model, given)
    if isinstance(structure, OutputCode):
        return _first_table(model, given, task=_task_names(structure))
    if isinstance(structure, Multiclass):
        return _first_table(model, given, label=structure.states_)
    if isinstance(structure, MultiLabel):
        return _of_multi_label(model, given)
    if isinstance(structure, Chain):
        return _of_chain(model, given)
    if isinstance(structure, Graph):
        return _of_graph(model, given)
    if isinstance(structure, DependencyTree):
        return _of_dependency_tree(model, given)

    from structsvm.parsing.structure import Parse  # NLTK is slow to import

    return _of_parse(model, given) if isinstance(structure, Parse) else _of_own_blocks(model, given)


def _weights(model: Estimator) -> list[Any]:
    """Return each block's whole (features, columns) table. Under a kernel, the first is an `Expansion`."""
    scorer = model.model_.scorer
    return scorer.tables() if isinstance(scorer, KernelWeights) else split_weights(model.model_.blocks, scorer.coef())


def _names_in(block: Block) -> Names:
    """Return the name of each of a block's features but the constant."""
    features = block.features
    return input_names(features) if isinstance(features, FeatureEncoder) else numbered("feature", len(features))


def _first_table(model: Estimator, given: Names | None, title: str = "features", **columns: Names) -> Tables:
    weights = _weights(model)[0]
    if isinstance(weights, Expansion):
        rows = {"training_row": weights.support.ids.tolist()}
        return {"support_vectors": WeightTable(weights.coefs, rows | columns)}
    return {title: WeightTable(weights, {"feature": _feature_names(model, given)} | columns)}


def _feature_names(model: Estimator, given: Names | None) -> Names:
    """Return the names of the features of block 0."""
    block = model.model_.blocks[0]
    own = _names_in(block)
    if given is not None:
        return with_constant(_checked(given, len(own)))
    columns = getattr(model, "feature_names_in_", ())  # scikit-learn's convention is to leave it unset
    is_numeric = not isinstance(block.features, FeatureEncoder) or block.features.vocabulary is None
    return with_constant(list(columns) if is_numeric and len(columns) == len(own) else own)


def _checked(given: Names, n_features: int) -> Names:
    if len(given) != n_features:
        raise ValueError(f"feature_names has {len(given):,} names, but the model has {n_features:,} features")
    return given


def _refuse_names(given: Names | None) -> None:
    if given is not None:
        raise ValueError("feature_names is for numeric inputs, and this model names its own features")


def _of_subset(model: Estimator, given: Names | None) -> Tables:
    ((title, table),) = _first_table(model, given).items()
    is_linear_ball = isinstance(model, EnclosingBall) and title == "features"
    return {title: WeightTable(model.center_ if is_linear_ball else table.weights[:, 0], table.axes)}


def _of_segments(model: Estimator, given: Names | None) -> Tables:
    segments = model.structure_
    roles = ["outside", *(f"{label} {role}" for role in ROLES for label in segments.labels_)]
    axes = {"length": range(1, segments.max_length_ + 1), "label": segments.labels_}
    by_length = WeightTable(_weights(model)[1].reshape(segments.max_length_, -1), axes)
    return _first_table(model, given, label=roles) | {"lengths": by_length}


def _task_names(code: OutputCode) -> list[str]:
    def side(signs: Floats, sign: int) -> str:
        labels = [str(label) for label, own in zip(code.labels_, signs) if own == sign]
        return ", ".join(labels) if len(labels) <= _MOST_CLASSES_NAMED else f"{len(labels)} classes"

    return [f"{side(signs, 1)} against {side(signs, -1)} ({task})" for task, signs in enumerate(code.code_.T)]


def _of_multi_label(model: Estimator, given: Names | None) -> Tables:
    structure = model.structure_
    nodes, edges = _weights(model)
    labels = range(structure.n_labels_)  # each has a column for its absence, and one for its presence
    if isinstance(nodes, Expansion):
        tables = _first_table(model, given, label=[f"{label}={state}" for label in labels for state in (0, 1)])
    else:
        in_favour = nodes[:, 1::2] - nodes[:, ::2]
        tables = {"features": WeightTable(in_favour, {"feature": _feature_names(model, given), "label": labels})}
    pairs = [(int(first), int(second)) for first, second in structure.edges_]
    names: dict[str, Sequence[object]] = {"labels": pairs, "first": (0, 1), "second": (0, 1)}
    return tables | {"edges": WeightTable(edges.reshape(-1, 2, 2), names)}


def _of_chain(model: Estimator, given: Names | None) -> Tables:
    chain = model.structure_
    transitions = chain.pair_tables(_weights(model)[1])
    axes = {"from": chain.states_, "to": chain.states_}
    if transitions.ndim == 3:
        features = _feature_names(model, given)
        selected = [features[column] for column in chain.transition_columns_]
        axes = {"feature": [*selected, CONSTANT]} | axes
    return _first_table(model, given, label=chain.states_) | {"transitions": WeightTable(transitions, axes)}


def _of_graph(model: Estimator, given: Names | None) -> Tables:
    graph = model.structure_
    edges = graph.pair_tables(_weights(model)[1])
    axes = {"from": graph.states_, "to": graph.states_}
    if edges.ndim == 3:
        axes = {"feature": with_constant(_names_in(model.model_.blocks[1]))} | axes
    return _first_table(model, given, label=graph.states_) | {"edges": WeightTable(edges, axes)}


def _of_dependency_tree(model: Estimator, given: Names | None) -> Tables:
    """The features of arcs are hashed. Only `DependencyParser` keeps some names, with their weights."""
    from structsvm.estimators.dependency_parser import DependencyParser

    _refuse_names(given)
    named = model.heaviest_features_ if isinstance(model, DependencyParser) else []
    weights = np.array([weight for _, weight in named])
    return {"features": WeightTable(weights, {"feature": [name for name, _ in named]})}


def _of_parse(model: Estimator, given: Names | None) -> Tables:
    from structsvm.estimators.parser import MaxMarginParser
    from structsvm.inspection.parser_tables import parse_tables

    _refuse_names(given)
    tables = parse_tables(model.model_)
    if isinstance(model, MaxMarginParser) and model.tagger_ is not None:
        tables |= {f"tagger_{title}": table for title, table in _of_chain(model.tagger_, None).items()}
    return tables


def _of_joint_features(coef: Floats | Mapping[object, float], given: Names | None) -> Tables:
    if isinstance(coef, Mapping):
        _refuse_names(given)
        return {"features": WeightTable(np.array(list(coef.values())), {"feature": list(coef)})}
    names = numbered("feature", len(coef)) if given is None else _checked(given, len(coef))
    return {"features": WeightTable(coef, {"feature": names})}


def _of_own_blocks(model: Estimator, given: Names | None) -> Tables:
    """Each block is a table under its own name. One whose name is taken has its position added."""
    first, *others = model.model_.blocks
    tables = _first_table(model, given, title=first.name, column=range(first.n_columns))
    for position, (block, weights) in enumerate(zip(others, _weights(model)[1:]), 1):
        title = f"{block.name} ({position})" if block.name in tables else block.name
        axes = {"feature": with_constant(_names_in(block)), "column": range(block.n_columns)}
        tables[title] = WeightTable(weights, axes)
    return tables
