"""Opening the pickles of the first release, which name internal classes.

An import hook answers for the modules that have moved and the classes that are gone, and `_from_version_1` turns the
state that they held into today's. `import structsvm` loads this file, so it imports the rest only when a pickle does.
"""

import importlib
import sys
from collections import namedtuple
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType, SimpleNamespace
from typing import Any

from structsvm import pickling

_MOVED = {
    "estimators.marginals": "solvers",
    "estimators.tagger": "estimators.tagging",
    "inference.chart": "inference.cky",
    "interface": "core",
    "interface.built_in": "core.adapters",
    "interface.part_backend": "core.adapters",
    "interface.plain_backend": "core.whole_vectors",
    "solvers.capped_simplex": "solvers.marginal_dual.smo",
    "solvers.tied_simplices": "solvers.marginal_dual.local_polytope",
    "structures.chain_backend": "structures.chain",
    "structures.pairwise_backend": "structures.pairwise",
    "structures.parsing": "parsing",
    "structures.parsing.backend": "parsing.search",
    "structures.restrictions": "structures.transitions",
    **{f"interface.{name}": f"core.{name}" for name in ("parts", "problem", "structure")},
    **{f"features.{name}": f"weights.{name}" for name in ("cells", "kernels", "space")},
    **{f"grammar.{name}": f"parsing.{name}" for name in ("converted", "grammar", "induced", "notation", "transforms")},
    **{
        f"structures.parsing.{name}": f"parsing.{name}"
        for name in ("candidates", "columns", "featuriser", "scoring", "sentences")
    },
}
_LOST_A_CLASS = (
    "solvers.exponentiated_gradient",
    *(f"structures.{name}" for name in ("multiclass", "multi_label", "output_code", "subset")),
)


class _Backend(SimpleNamespace):
    """Held an estimator's `structure`, and its joint `features` if those were whole vectors."""


class _Tagger(SimpleNamespace):
    """Held the `encoder`, `tags`, `nodes` and `transitions` of a parser's tagger."""


class _Marginals(Sequence[Any]):
    """Held an estimator's `marginals_`."""

    def __len__(self) -> int:
        return len(self._marginals)

    def __getitem__(self, index: Any) -> Any:
        return self._marginals[index]

    def __setstate__(self, state: dict[str, Any]) -> None:
        import numpy as np

        from structsvm.core.adapters import adapted
        from structsvm.solvers import DualMarginals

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
        own = adapted(state["_backend"].structure, getattr(state["_backend"], "features", None))
        self.layout, self._marginals = layout, DualMarginals(saved, layout, own.training_marginals)


_Gibbs = namedtuple("_Gibbs", "potentials marginals lag rates")
_GibbsPoint = namedtuple("_GibbsPoint", "examples pace costs")


def _saved(point: Any) -> Any:
    """Return a solver's state as plain data."""
    if not isinstance(point, _GibbsPoint):
        return point and point.saved()
    import numpy as np

    arrays = dict(zip(_Gibbs._fields, map(np.hstack, zip(*point.examples))))
    return {"kind": "gibbs", **arrays, "pace": point.pace, "costs": point.costs}


def _from_version_1(state: dict[str, Any]) -> dict[str, Any]:
    """Upgrade a structure's or an estimator's attributes. Internal objects that still exist are kept as they are."""
    if pickling.is_internal(state.get("_encoder")):
        encoders = state.pop("_encoder"), state.pop("_edge_encoder", None)
        state["feature_encoders_"] = {block: each for block, each in enumerate(encoders) if each is not None}
        for old, new in (("_label_set", "label_set_"), ("_selected", "transition_columns_")):
            state |= {new: state.pop(old)} if old in state else {}
    if pickling.is_internal(state.get("_scoring")):  # today's also names its columns
        state["_scoring"] = type(state["_scoring"])(state["_cnf"], state["_featuriser"].sizes)
    if isinstance(tagger := state.get("_tagger"), _Tagger):
        state["_tagger"] = vars(tagger) | {"encoder": tagger.encoder.state()}
    if isinstance(state.get("_backend"), _Backend):
        backend, marginals = state.pop("_backend"), state.pop("_marginals", None)
        point, fingerprint, rescaling = state.get("_solver_state", (None, None, None))
        # A built-in structure's fingerprint began with a class's name. A user's can no longer be compared.
        fingerprint = (fingerprint.partition(" ")[2], {}) if isinstance(fingerprint, str) else None
        state |= {
            "_fitted": backend.structure,
            "_joint_features": getattr(backend, "features", None),
            "_solver_state": (_saved(point), fingerprint, rescaling),
            "_marginals_layout": {"first_row": [0, 0]} if type(marginals) is list else marginals and marginals.layout,
        }
    return state


def _old_name(module: str, name: str) -> Any:
    if name.endswith("Backend") or name.startswith("_Of"):
        return _Backend if name.endswith("Backend") else _Marginals
    if name in ("Gibbs", "GibbsPoint", "Tagger"):
        return {"Gibbs": _Gibbs, "GibbsPoint": _GibbsPoint, "Tagger": _Tagger}[name]
    if module not in _MOVED or name.startswith("__"):
        raise AttributeError(f"module 'structsvm.{module}' has no attribute {name!r}")
    return getattr(importlib.import_module(f"structsvm.{_MOVED[module]}"), name.replace("TiedPoint", "PolytopePoint"))


class _OldModules:
    """Finds and loads the modules that old pickles name."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("structsvm.") or (inner := name.partition(".")[2]) not in (*_MOVED, *_LOST_A_CLASS):
            return None
        if inner in _MOVED:
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        spec: Any = PathFinder.find_spec(name, path)
        spec.loader.create_module = self.create_module
        return spec

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        module = ModuleType(spec.name)
        vars(module)["__getattr__"] = lambda name: _old_name(spec.name.partition(".")[2], name)
        return module

    def exec_module(self, module: ModuleType) -> None:
        """A module that has moved has no code of its own."""


sys.meta_path.insert(0, _OldModules())
pickling.UPGRADES[1] = _from_version_1
