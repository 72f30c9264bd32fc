"""`heaviest_weights`, and the tables that each kind of structure has."""

from collections.abc import Mapping, Sequence
from numbers import Integral

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from structsvm.arrays import Floats
from structsvm.estimators.one_class import EnclosingBall
from structsvm.inspection import internals
from structsvm.inspection.tables import CONSTANT, Names, Weight, WeightTable, input_names, numbered, with_constant
from structsvm.structures.chain import Chain
from structsvm.structures.dependency_tree import DependencyTree
from structsvm.structures.graph import Graph
from structsvm.structures.multi_label import MultiLabel
from structsvm.structures.multiclass import Multiclass
from structsvm.structures.output_code import OutputCode
from structsvm.structures.segments import ROLES, Segments
from structsvm.structures.subset import Subset
from structsvm.weights.kernels import Expansion

Tables = dict[str, WeightTable]

_MOST_CLASSES_NAMED = 3  # on one side of a code's task


def heaviest_weights(
    model: BaseEstimator, n: int = 15, *, feature_names: Sequence[str] | None = None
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


def _tables(model: BaseEstimator, given: Names | None) -> Tables:
    structure = model.structure_
    if internals.has_network(model):
        return {}
    if internals.has_whole_joint_features(model):
        return _of_joint_features(model.coef_, given)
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


def _first_table(model: BaseEstimator, given: Names | None, title: str = "features", **columns: Names) -> Tables:
    _, weights = internals.blocks_of(model)[0]
    if isinstance(weights, Expansion):
        rows = {"training_row": weights.support.ids.tolist()}
        return {"support_vectors": WeightTable(weights.coefs, rows | columns)}
    return {title: WeightTable(weights, {"feature": _feature_names(model, given)} | columns)}


def _feature_names(model: BaseEstimator, given: Names | None) -> Names:
    """Return the names of the features of block 0."""
    encoder = internals.feature_encoders(model.structure_).get(0)
    own = numbered("feature", model.structure_.blocks()[0].n_features) if encoder is None else input_names(encoder)
    if given is not None:
        return with_constant(_checked(given, len(own)))
    columns = getattr(model, "feature_names_in_", ())  # scikit-learn's convention is to leave it unset
    is_numeric = encoder is None or encoder.vocabulary is None
    return with_constant(list(columns) if is_numeric and len(columns) == len(own) else own)


def _checked(given: Names, n_features: int) -> Names:
    if len(given) != n_features:
        raise ValueError(f"feature_names has {len(given):,} names, but the model has {n_features:,} features")
    return given


def _refuse_names(given: Names | None) -> None:
    if given is not None:
        raise ValueError("feature_names is for numeric inputs, and this model names its own features")


def _of_subset(model: BaseEstimator, given: Names | None) -> Tables:
    ((title, table),) = _first_table(model, given).items()
    is_linear_ball = isinstance(model, EnclosingBall) and title == "features"
    return {title: WeightTable(model.center_ if is_linear_ball else table.weights[:, 0], table.axes)}


def _of_segments(model: BaseEstimator, given: Names | None) -> Tables:
    segments = model.structure_
    roles = ["outside", *(f"{label} {role}" for role in ROLES for label in segments.labels_)]
    _, lengths = internals.blocks_of(model)[1]
    axes = {"length": range(1, segments.max_length_ + 1), "label": segments.labels_}
    by_length = WeightTable(np.asarray(lengths).reshape(segments.max_length_, -1), axes)
    return _first_table(model, given, label=roles) | {"lengths": by_length}


def _task_names(code: OutputCode) -> list[str]:
    def side(signs: Floats, sign: int) -> str:
        labels = [str(label) for label, own in zip(code.labels_, signs) if own == sign]
        return ", ".join(labels) if len(labels) <= _MOST_CLASSES_NAMED else f"{len(labels)} classes"

    return [f"{side(signs, 1)} against {side(signs, -1)} ({task})" for task, signs in enumerate(code.code_.T)]


def _of_multi_label(model: BaseEstimator, given: Names | None) -> Tables:
    structure = model.structure_
    nodes, edges = structure.tables(internals.weights_of(model))
    labels = range(structure.n_labels_)
    if isinstance(nodes, Expansion):  # it has a column for each label's absence, and one for its presence
        tables = _first_table(model, given, label=[f"{label}={state}" for label in labels for state in (0, 1)])
    else:
        tables = {"features": WeightTable(nodes, {"feature": _feature_names(model, given), "label": labels})}
    pairs = [(int(first), int(second)) for first, second in structure.edges_]
    return tables | {"edges": WeightTable(edges, {"labels": pairs, "first": (0, 1), "second": (0, 1)})}


def _of_chain(model: BaseEstimator, given: Names | None) -> Tables:
    chain = model.structure_
    _, transitions = chain.tables(internals.weights_of(model))
    axes = {"from": chain.states_, "to": chain.states_}
    if transitions.ndim == 3:
        features = _feature_names(model, given)
        selected = [features[column] for column in chain.transition_columns_]
        axes = {"feature": [*selected, CONSTANT]} | axes
    return _first_table(model, given, label=chain.states_) | {"transitions": WeightTable(transitions, axes)}


def _of_graph(model: BaseEstimator, given: Names | None) -> Tables:
    graph = model.structure_
    _, edges = graph.tables(internals.weights_of(model))
    axes = {"from": graph.states_, "to": graph.states_}
    if edges.ndim == 3:
        axes = {"feature": with_constant(input_names(internals.feature_encoders(graph)[1]))} | axes
    return _first_table(model, given, label=graph.states_) | {"edges": WeightTable(edges, axes)}


def _of_dependency_tree(model: BaseEstimator, given: Names | None) -> Tables:
    _refuse_names(given)
    named = internals.named_arc_features(model)
    weights = np.array([weight for _, weight in named])
    return {"features": WeightTable(weights, {"feature": [name for name, _ in named]})}


def _of_parse(model: BaseEstimator, given: Names | None) -> Tables:
    from structsvm.estimators.parser import MaxMarginParser
    from structsvm.inspection.parser_tables import parse_tables

    _refuse_names(given)
    tables = parse_tables(model)
    if isinstance(model, MaxMarginParser) and model.tagger_ is not None:
        tables |= {f"tagger_{title}": table for title, table in _of_chain(model.tagger_, None).items()}
    return tables


def _of_joint_features(coef: Floats | Mapping[object, float], given: Names | None) -> Tables:
    if isinstance(coef, Mapping):
        _refuse_names(given)
        return {"features": WeightTable(np.array(list(coef.values())), {"feature": list(coef)})}
    names = numbered("feature", len(coef)) if given is None else _checked(given, len(coef))
    return {"features": WeightTable(coef, {"feature": names})}


def _of_own_blocks(model: BaseEstimator, given: Names | None) -> Tables:
    """Each block is a table under its own name. One whose name is taken has its position added."""
    (first, _), *others = internals.blocks_of(model)
    tables = _first_table(model, given, title=first.name, column=range(first.n_columns))
    encoders = internals.feature_encoders(model.structure_)
    for position, (block, weights) in enumerate(others, 1):
        names = input_names(encoders[position]) if position in encoders else numbered("feature", block.n_features)
        title = f"{block.name} ({position})" if block.name in tables else block.name
        tables[title] = WeightTable(
            np.asarray(weights), {"feature": with_constant(names), "column": range(block.n_columns)}
        )
    return tables
