"""Pickles of version 1 hold live internal objects. This turns those into the plain state of version 2."""

from collections import namedtuple
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from structsvm.arrays import State
from structsvm.core.decoders import decoder_of
from structsvm.core.structure import Structure
from structsvm.features.encoder import FeatureEncoder
from structsvm.solvers import DualMarginals
from structsvm.structures.labels import LabelSet
from structsvm.weights.blocks import Block


class _Backend(SimpleNamespace):
    """Held an estimator's `structure`, and its joint `features` if those were whole vectors."""


class _Tagger(SimpleNamespace):
    """Held the `encoder`, `tags`, `nodes` and `transitions` of a parser's tagger."""


class _KernelWeights(SimpleNamespace):
    """Held an `expansion`, its `squared_norm` and the `rest` of the weights."""


class _Marginals(Sequence[Any]):
    """Held an estimator's `marginals_`."""

    def __len__(self) -> int:
        return len(self._marginals)

    def __getitem__(self, index: Any) -> Any:
        return self._marginals[index]

    def __setstate__(self, state: State) -> None:
        if "_masses" in state:
            saved = {"kind": "tied", "nodes": state["_masses"][0], "edges": state["_masses"][1]}
            layout = {"first_row": np.zeros((state["_length"] + 1, 0)), "owners": np.concatenate(state["_owners"])}
        elif "_shapes" in state:
            saved, shapes = _saved(state["_point"]), np.array(state["_shapes"])
            n_rows, layout = shapes[:, :, 0], {"n_columns": shapes[0, :, 1].tolist()}
        else:
            saved, n_rows = _saved(state["_point"]), state["_n_rows"]
            layout = {"n_columns": state["_n_columns"], "truth": state["_truth"]._asdict()}
        if "first_row" not in layout:
            layout["first_row"] = np.pad(n_rows.cumsum(axis=0), [(1, 0), (0, 0)])
        own = decoder_of(state["_backend"].structure, vars(state["_backend"]).get("features"))
        self.layout, self._marginals = layout, DualMarginals(saved, layout, own.training_marginals)


_Gibbs = namedtuple("_Gibbs", "potentials marginals lag rates")
_GibbsPoint = namedtuple("_GibbsPoint", "examples pace costs")
_STAND_INS = {
    "Block": Block,
    "Gibbs": _Gibbs,
    "GibbsPoint": _GibbsPoint,
    "KernelWeights": _KernelWeights,
    "Tagger": _Tagger,
}


def stand_in_for(name: str) -> type | None:
    """Return the class that takes the place of one of version 1, if its own is gone."""
    if name.endswith("Backend"):
        return _Backend
    return _Marginals if name.startswith("_Of") else _STAND_INS.get(name)


def upgraded_pickle(kind: type, state: State) -> State:
    if issubclass(kind, Structure):
        return _structure(state)
    if "_cnf" in state:  # a grammar
        return {"induced": type(state["_cnf"]).__name__ == "InducedCNF", "state": state["_cnf"].state()}
    return _estimator(state)


def _structure(state: State) -> State:
    learned: State = {}
    if isinstance(state.get("_encoder"), FeatureEncoder):
        learned["features"] = state.pop("_encoder").state()
        state.pop("_selected", None)
    if isinstance(state.get("_label_set"), LabelSet):
        learned["labels"] = state.pop("_label_set").state()
    if learned and "directed" in state:
        edges = state.pop("_edge_encoder", None)
        learned["edge_features"] = edges and edges.state()
    if type(state.get("_scoring")).__module__ == "structsvm.parsing.scoring":
        cnf, seen, features = state.pop("_cnf"), state.pop("_filter").seen, state.pop("_featuriser").state()
        learned = {"cnf": cnf.state() if state["grammar"] is None else None, "seen": seen, "features": features}
    return state | {"_learned_state": learned} if learned else state


def _estimator(state: State) -> State:
    if isinstance(tagger := state.get("_tagger"), _Tagger):
        state["_tagger"] = vars(tagger) | {"encoder": tagger.encoder.state()}
    if isinstance(coef := state.get("_coef"), _KernelWeights):
        saved = coef.expansion.state()
        kernel = {name: saved.pop(name) for name in ("gamma", "degree", "coef0", "intercept")}
        state["_coef"] = vars(coef) | {"kind": saved.pop("kernel"), "expansion": saved | {"kernel": kernel}}
    if not isinstance(state.get("_backend"), _Backend):
        return state
    backend, marginals = state.pop("_backend"), state.pop("_marginals", None)
    point, name, rescaling = state.get("_solver_state", (None, None, None))
    # A built-in structure's fingerprint began with a class's name. A user's cannot be compared.
    fingerprint: Any = (name.partition(" ")[2], {}) if isinstance(name, str) else None
    features = vars(backend).get("features")
    return state | {
        "_fitted": backend.structure,
        "_joint_features": None if features is None else features.state(),
        "_solver_state": (_saved(point), fingerprint, rescaling),
        "_marginals_layout": {"first_row": [0, 0]} if type(marginals) is list else marginals and marginals.layout,
    }


def _saved(point: Any) -> Any:
    """Return a solver's state as plain data."""
    if not isinstance(point, _GibbsPoint):
        return point and point.saved()
    arrays = dict(zip(_Gibbs._fields, map(np.hstack, zip(*point.examples))))
    return {"kind": "gibbs", **arrays, "pace": point.pace, "costs": point.costs}
