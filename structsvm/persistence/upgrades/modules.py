"""Pickles of version 1 name internal classes. This import hook answers for those that have moved or are gone."""

import importlib
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

_MOVED = {
    "estimators.marginals": "solvers",
    "estimators.tagger": "estimators.tagging",
    "inference.chart": "inference.cky",
    "interface": "core",
    "interface.built_in": "core.decoders",
    "interface.part_backend": "core.decoders",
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


def _old_name(module: str, name: str) -> Any:
    if name[:1].isupper() or name.startswith("_Of"):
        stand_in = importlib.import_module("structsvm.persistence.upgrades.version_1").stand_in_for(name)
        if stand_in is not None:
            return stand_in
        if module in _MOVED:
            moved = importlib.import_module(f"structsvm.{_MOVED[module]}")
            return getattr(moved, name.replace("TiedPoint", "PolytopePoint"))
    raise AttributeError(f"module 'structsvm.{module}' has no attribute {name!r}")


class OldModules:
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
