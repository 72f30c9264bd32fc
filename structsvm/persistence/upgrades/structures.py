"""A structure's state, from version 2 to version 3. The dict of what it had learnt becomes axes."""

from collections.abc import Sequence
from typing import Any

from structsvm.arrays import State
from structsvm.core.parts import AXES_KEY, FEATURES_KEY
from structsvm.persistence.code import FUNCTIONS
from structsvm.persistence.model_file import Code
from structsvm.persistence.structures import built_in
from structsvm.pickling import versioned

_DERIVED = ("_costs", "_forbidden", "_pair_columns", "transition_columns_", "n_dimensions_")
_OF_PARSE = ("_has_grammar", "_keeps_tags", "_scoring")


def from_pickle(kind: type, state: State) -> State:
    learned = state.pop("_learned_state", None)
    if type(state.get("grammar")).__module__ == "structsvm.grammar" and _built_in_base(kind) is built_in("Parse"):
        state["grammar"] = state["grammar"].state()
    return _defaults(_built_in_base(kind)) | _attributes(state, learned or {})


def from_file(saved: State) -> State:
    learned = saved["learned"] or {}
    if "built_in" not in saved:
        nested = {name: from_file(inner) for name, inner in saved.get("nested", {}).items()}
        attributes = versioned(_attributes(dict(saved.get("attributes", {})), learned))
        return {"class": saved["class"], "attributes": attributes, "nested": nested}
    params = dict(saved["params"])
    for name in params.keys() & FUNCTIONS:
        if isinstance(params[name], bool):  # it said whether there was a function
            params[name] = Code(name) if params[name] else None
    return built_in_state(saved["built_in"], params, learned)


def built_in_state(name: str, params: State, learned: State) -> State:
    return {"built_in": name, "attributes": versioned(_defaults(built_in(name)) | _attributes(params, learned))}


def features_axis(state: State) -> State:
    return {"kind": "features", "state": state}


def _built_in_base(kind: type) -> type | None:
    return next((each for each in kind.__mro__ if each.__module__ == "structsvm.structures"), None)


def _defaults(kind: Any) -> State:
    """Later releases added parameters."""
    return {} if kind is None else kind().get_params(deep=False)


def _attributes(state: State, learned: State) -> State:
    """The keys of `learned` tell which built-in structure wrote it."""
    axes: State = {}
    features = {block: features_axis(each) for block, each in learned.get("feature_encoders", ())}
    if "cnf" in learned:
        state = _without(state, _OF_PARSE) | {
            "cnf_": learned["cnf"],
            "filter_": {"seen": learned["seen"], "pairs": learned.get("pairs")},
            "featuriser_": learned["features"],
            "keeps_tags_": bool(learned.get("keeps_tags")),
        }
    elif "n_changed" in learned:
        axes["features_"] = {"kind": "arcs", "state": learned["features"]}
        state["n_changed_"] = learned["n_changed"]
    elif "segments" in learned:
        state["labels_"], state["max_length_"], state["tags_"] = learned["segments"]
    elif learned.keys() == {"labels", "root"}:
        state |= {"labels_": list(map(tuple, learned["labels"])), "root_": learned["root"]}
    elif isinstance(learned.get("features"), dict) and "n_inputs" in learned["features"]:
        state = _without(state, _DERIVED) | _of_labelling(learned)
        features = {0: features_axis(learned["features"])}
        if "labels" in learned:
            axes["label_set_"] = {"kind": "labels", "state": learned["labels"]}
        if learned.get("edge_features"):
            features[1] = features_axis(learned["edge_features"])
        if "n_dimensions" in learned:
            features[2] = features_axis({"intercept": False, "n_inputs": learned["n_dimensions"], "names": None})
    return state | {AXES_KEY: axes, FEATURES_KEY: features}


def _of_labelling(learned: State) -> State:
    found = {f"{name}_": learned[name] for name in ("n_labels", "edges", "code") if name in learned}
    if "edge_features" in learned:
        found["has_edge_features_"] = bool(learned["edge_features"])
    return found


def _without(state: State, names: Sequence[str]) -> State:
    return {name: value for name, value in state.items() if name not in names}
