"""An estimator's state, from version 2 to version 3. Its loose attributes become a model and a few other values.

The model files of versions 1 and 2 are first read into the attributes that a pickle had.
"""

import math
from typing import Any

import numpy as np

from structsvm.arrays import State
from structsvm.core.parameters import text_digest
from structsvm.core.parts import FEATURES_KEY
from structsvm.persistence.model_file import Code
from structsvm.persistence.upgrades import structures

_CERTIFICATE = ("primal_", "dual_", "gap_", "certificate_", "converged_", "n_iter_", "history_")
_UNCERTIFIED = dict(zip(_CERTIFICATE, (math.nan, 0.0, math.nan, "exact", False, 0, ())))  # a parser's first tagger
_BOUNDARY = ("_support", "support_vectors_", "dual_coef_", "offset_", "_level", "_origin", "_diagonal")
_PRESETS = {"built-in": "default", "treebank": "treebank", None: "given", "own": Code("features")}
_OF_COMMAND_LINE = ("kind", "format", "layout", "encoder", "held_out")
_OF_CHAIN = ("labels", "cost_matrix", "fit_intercept", "forbidden", "transition_features", "min_count", "n_buckets")


def from_file(content: State) -> tuple[str, State]:
    """Return the class of a file's estimator, and its state."""
    kind, saved, spec = content["estimator"], dict(content["state"]), content.get("command_line")
    state = content["params"] | content["certificate"] | {name: Code(name) for name in content.get("functions", ())}
    structure = structures.from_file(saved.pop("structure"))
    state |= {
        "_fitted": structure,
        "_coef": saved.pop("coef"),
        "_joint_features": saved.pop("backend", None) or None,
        "_temperature": saved.pop("temperature", None),
        "_class_weights": saved.pop("class_weights", None),
        "_network": saved.pop("network", None),
    }
    if "input" in saved:
        state["n_features_in_"] = int(saved["input"]["n_features"])
    names = saved.pop("input", {}).get("names", saved.pop("columns", None))
    if names is not None:
        state["feature_names_in_"] = np.array(names, object)
    renamed = {"task_losses": "task_losses_", "error_bound": "error_bound_", "tagger": "_tagger"}
    state |= {renamed.get(name, name): value for name, value in saved.items()}
    state.pop("structure", None)
    if kind == "MaxMarginParser":
        del state["grammar"]
        state |= {name: structure["attributes"].get(name) for name in ("span_features", "rule_features", "span_loss")}
    if spec is not None and spec["kind"] == "tagger":
        kind = "Tagger"
        state = _as_tagger(state, spec)
    elif spec is not None:
        state["command_line_"] = _command_line(spec)
    return kind, from_attributes(state)


def from_attributes(state: State) -> State:
    """Any structure that was nested in a pickle comes out as a file would hold it."""
    if "_coef" not in state:
        return state
    network = state.pop("_network", None)
    state["memory_"] = _memory(state)
    state["model_"] = _model(state, network)
    if "_level" in state:
        state["_boundary"] = {name.strip("_"): state.pop(name) for name in _BOUNDARY}
    if "_spec" in state:
        spec = state.pop("_spec")
        state["reading_"] = _reading(spec, state)
        state["command_line_"] = _command_line(spec)
    if "_stages" in state:
        state |= _of_dependency_parser(state)
    elif "features" in state and "reading_" not in state:
        state["_tagger"] = _tagger(state.get("_tagger"), state.get("encoder"))
        state["_jackknifed"] = _jackknifed_tags(state.pop("_true_tags", None), state.get("_jackknifed"))
    state.pop("_holds_frequent_features", None)
    return state


def _model(state: State, network: State | None) -> State:
    coef = state.pop("_coef")
    if network is None:
        scorer = _scorer(coef)
    else:
        vectors = network["vectors"] | {"encoder": state["encoder"]}
        scorer = network | {"kind": "network", "vectors": vectors, "spans": "_stages" not in state}
    fields = ("primal", "dual", "gap", "outputs", "converged", "n_iter", "history")
    return {
        "structure": state.pop("_fitted"),
        "scorer": scorer,
        "certificate": {field: state.pop(name) for field, name in zip(fields, _CERTIFICATE)},
        "joint_features": state.pop("_joint_features", None),
        "class_weights": state.pop("_class_weights", None),
        "temperature": state.pop("_temperature", None),
    }


def _scorer(coef: Any) -> State:
    if not isinstance(coef, dict):
        if not isinstance(coef, np.ndarray) or coef.ndim != 1:
            raise ValueError(f"its weights are no vector, but have the shape {np.shape(coef)}")
        places = np.flatnonzero(coef)
        return {"kind": "dense", "size": len(coef), "steps": np.diff(places, prepend=-1), "values": coef[places]}
    if "steps" in coef:
        return coef | {"kind": "sparse", "size": None}
    expansion = dict(coef["expansion"])
    kernel = dict(expansion.pop("kernel"))
    function = kernel.pop("kind", None) or coef.get("kind") or Code("kernel")
    rest = {"rest": coef["rest"], "squared_norm": coef["squared_norm"]}
    return expansion | kernel | rest | {"kind": "kernel", "kernel": function}


def _memory(state: State) -> State | None:
    dual, fingerprint, rescaling = state.pop("_solver_state", (None, None, None))
    layout, centre, stiffness = (state.pop(name, None) for name in ("_marginals_layout", "_centre", "_stiffness"))
    if rescaling is None:
        return None
    distances = None
    if centre is not None:
        apart = state["_coef"] - np.pad(centre, (0, len(state["_coef"]) - len(centre)))
        distances = float(apart @ (apart if stiffness is None else stiffness * apart)), float(np.abs(apart).sum())
    fingerprint = fingerprint or (None, {})
    return {"dual": dual, "fingerprint": fingerprint, "rescaling": rescaling, "layout": layout, "distances": distances}


def _as_tagger(state: State, spec: State) -> State:
    """The file was that of a `StructuredSVM`, and the tagger's own parameters were its structure's."""
    structure, n_extra = state["_fitted"], spec.get("n_extra", 0)
    names = (*_OF_CHAIN, "unknown", "hidden_states")
    state |= {name: value for name, value in structure["attributes"].items() if name in names}
    state.pop("rescaling", None)
    return state | {
        "features": _PRESETS[spec["features"]],
        "extra_features": Code("extra_features", n_extra if n_extra > 1 else None) if n_extra else None,
        "segments": structure["built_in"] == "Segments",
        "encoder": None,
        "_spec": spec,
    }


def _reading(spec: State, params: State) -> State:
    extra, layout, vectors = params.get("extra_features"), spec["layout"], spec.get("vectors")
    if isinstance(extra, Code):
        extra = Code(extra.name, extra.length or 1)
    elif not isinstance(extra, list | tuple):
        extra = [] if extra is None else [extra]
    probe = spec.get("probe")
    if isinstance(probe, dict) and probe.keys() == {"sentence"}:  # a pickle has its functions, and had no checksum
        probe = None
    return {
        "features": params["features"],
        "extra_features": extra,
        "version": spec.get("feature_version") or 1,
        "n_columns": layout.get("n_inputs") or len(layout.get("input_columns") or ()),
        "plain_words": spec.get("plain_words", False),
        "vocabulary": spec.get("vocabulary"),
        "probe": probe if extra or not isinstance(params["features"], str) else None,
        "vectors": vectors and vectors | {"encoder": params.get("encoder")},
        "splitter": _splitter(spec.get("splitter")),
    }


def _command_line(spec: State) -> State:
    return {name: spec[name] for name in _OF_COMMAND_LINE}


def _tagger(saved: Any, encoder: Any) -> State | None:
    """A parser's tagger was an estimator, a file's content, or only its tags and weights."""
    if not isinstance(saved, dict):
        return saved and saved.state()
    if "estimator" in saved:
        state = from_file(saved)[1]
        state["reading_"]["vectors"]["encoder"] = state["encoder"] = encoder
        return state
    if not all(isinstance(tag, str) for tag in saved["tags"]):
        raise ValueError("the tagger's tags must be strings")
    coef = saved["coef"] if "coef" in saved else np.concatenate([saved["nodes"], saved["transitions"]], axis=None)
    learned = {"features": saved["encoder"], "labels": {"labels": saved["tags"]}}
    spec = {"kind": "tagger", "format": "conll", "layout": {"n_inputs": 1, "numbered": False}, "plain_words": True}
    state = {"features": "treebank", "C": 0.07, "tol": 0.08, "many_labels": True}
    state |= {"_fitted": structures.built_in_state("Chain", {}, learned), "_coef": coef}
    state |= {"_spec": spec | {"encoder": None, "held_out": []}}
    return from_attributes(state | saved.get("certificate", _UNCERTIFIED))


def _stage(saved: State | None) -> State | None:
    """A stage was a table of features beside a model of numbered ones."""
    if saved is None:
        return None
    model = from_file(saved["model"])[1]["model_"]
    table = {"kind": "templates", "state": {"templates": saved["templates"], "keys": saved["keys"]}}
    model["structure"]["attributes"][FEATURES_KEY] = {0: table}
    return model


def _splitter(saved: State | None) -> State | None:
    return saved and {"model": _stage(saved["stage"]), "expansions": saved["expansions"], "spaced": saved["spaced"]}


def _of_dependency_parser(state: State) -> State:
    saved, jackknifed = state["_stages"], state.get("_jackknifed")
    stages = {
        "tagger": _tagger(saved.get("encoded_tagger") or saved["tagger"], state["encoder"]),
        "roles": _stage(saved.get("roles")),
        "relations": _stage(saved.get("relations")),
        "root": saved["root"],
    }
    if jackknifed is not None:
        trees, tokens = jackknifed
        is_first_fit = state["memory_"] is None or state["memory_"]["distances"] is None
        truths = text_digest((each.words, each.tags, each.heads, each.relations, each.text) for each in trees)
        jackknifed = {
            "inputs": text_digest(list(each.words) for each in trees),
            "truths": truths if is_first_fit else None,
            "labels": [[token[1:] for token in sentence] for sentence in tokens],
        }
    heaviest = [(str(name), float(weight)) for name, weight in state.pop("_heaviest")]
    splitter = _splitter(state["_splitter"])
    return {"_stages": stages, "_splitter": splitter, "_jackknifed": jackknifed, "heaviest_features_": heaviest}


def _jackknifed_tags(true: list[Any] | None, tagged: list[Any] | None) -> State | None:
    if not tagged:
        return None
    return {
        "inputs": text_digest(list(words) for words, *_ in tagged),
        "truths": text_digest((list(words), tags and list(tags)) for words, tags, *_ in true) if true else None,
        "labels": [tuple(rest) for _, *rest in tagged],
    }
