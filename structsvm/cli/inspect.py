"""`structsvm inspect`: a model's settings, its certificate and its heaviest weights."""

import argparse
import json
import math
from typing import Any

import numpy as np

from structsvm.cli.report import results, table
from structsvm.cli.tasks.weights import tables_of
from structsvm.neural.vectors import Vectors
from structsvm.persistence.input_spec import BUILT_IN, OWN, TREEBANK, InputSpec, input_spec_of
from structsvm.persistence.loading import read_content, restored
from structsvm.persistence.model_file import ModelFileError

_CERTIFICATE = ("certificate", "primal", "dual", "gap", "converged", "n_iter")
_LEARNED = ("offset_", "radius_", "min_distance_", "error_bound_")
_OF_THE_RUN = ("callback", "verbose", "n_jobs", "warm_start", "structure")
_OF_NETWORKS = ("projective", "splitter", "max_iter", "max_time", "random_state")
_OF_KERNELS = ("gamma", "degree", "coef0", "cache_size")


def run(args: argparse.Namespace) -> None:
    summary = _plain(_summary(args.model, args.top))
    if args.json:
        print(json.dumps(summary, indent=2))
    else:
        _show(summary)


def _summary(path: str, n_weights: int) -> dict[str, Any]:
    content = read_content(path)
    try:
        model = restored(path, content)
    except ModelFileError:
        raise
    except ValueError:  # it needs the user's code, but its manifest can still be shown
        model = None
    try:
        summary = _manifest(content)
    except (KeyError, TypeError, ValueError, AttributeError):
        raise ModelFileError(f"{path} is damaged: its settings or certificate cannot be read") from None
    if model is None:
        return summary | {"note": "Its weights are not shown, as it needs your own code: use structsvm.load."}
    spec = input_spec_of(path, content, model)
    summary["model"] |= _facts(model, spec)
    summary["held_out"] = [] if spec is None else spec.held_out
    summary["heaviest"] = {each.title: each.heaviest(n_weights) for each in tables_of(model, spec)}
    return summary


def _manifest(content: dict[str, Any]) -> dict[str, Any]:
    structure, params = content["state"]["structure"], content["params"]
    hidden = _OF_THE_RUN + (_OF_KERNELS if params.get("kernel") == "linear" else ())
    settings = (structure.get("params", {}) if content["estimator"] == "StructuredSVM" else {}) | params
    settings |= dict.fromkeys(content.get("functions", ()), "your own function")
    if settings.get("grammar") or structure.get("params", {}).get("grammar"):
        settings["grammar"] = "your own"
    certificate = {name: content["certificate"][name + "_"] for name in _CERTIFICATE}
    if "network" in content["state"]:
        hidden += tuple(settings.keys() - _OF_NETWORKS)
        certificate["converged"] = None
    return {
        "model": {"estimator": content["estimator"], "structure": structure.get("built_in") or structure["class"]},
        "settings": {name: value for name, value in settings.items() if name not in hidden},
        "certificate": certificate | {name: float(certificate[name]) for name in ("primal", "dual", "gap")},
        "held_out": [],
        "heaviest": {},
    }


def _facts(model: Any, spec: InputSpec | None) -> dict[str, Any]:
    structure, facts = model.structure_, dict[str, Any]()
    if spec is not None:
        features = {BUILT_IN: f"built-in, version {spec.feature_version}", OWN: "your own: give --features"}
        features[TREEBANK] = f"the parser's, version {spec.feature_version}"
        facts = {"kind": spec.kind, "format": spec.format, "features": features.get(str(spec.features))}
        facts |= spec.layout | {"extra_features": spec.n_extra or None, "numbered": spec.layout.get("numbered") or None}
        if isinstance(column := facts.get("label_column"), int):  # as `--label-column` counts
            facts["label_column"] = column + (column >= 0)
    if hasattr(structure, "feature_encoders_"):
        facts["n_features"] = structure.feature_encoders_[0].n_inputs
    if hasattr(structure, "label_set_"):
        facts["labels"] = structure.labels_
    if hasattr(structure, "n_changed_"):
        facts |= {"projective": structure.projective, "trees_made_projective": structure.n_changed_}
    if vectors := model._vectors() or (spec and spec.vectors and Vectors.from_state(spec.vectors)):
        facts |= {"encoder": vectors.name, "revision": vectors.revision, "encoder_layers": vectors.n_layers}
    if network := getattr(model, "_network", None):
        facts["n_weights"] = sum(each.size for each in network["weights"].values())
    elif not hasattr(model._coef, "expansion"):
        values = getattr(model._coef, "values", model._coef)
        facts |= {"n_weights": len(model._coef), "n_nonzero_weights": np.count_nonzero(values)}
    if hasattr(model, "support_"):
        facts["n_support_vectors"] = len(model.support_)
    facts |= {name.rstrip("_"): getattr(model, name, None) for name in _LEARNED}
    return {name: value for name, value in facts.items() if value is not None}


def _plain(value: Any) -> Any:
    """JSON has no arrays, no infinity and no NaN."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value if isinstance(value, bool | int | float | str | None) else str(value)


def _show(summary: dict[str, Any]) -> None:
    console = results()
    for section in ("model", "settings", "certificate"):
        rows = [[name, _text(value)] for name, value in summary[section].items() if value is not None]
        console.print(table([section.capitalize(), ""], rows, n_left=2))
    if fits := summary["held_out"]:
        scores = [[_text(fit["C"] or ""), f"{fit['score']:.2f}"] for fit in fits]
        console.print(table(["C", f"Held-out {fits[0]['measure']}"], scores))
    for title, weights in summary["heaviest"].items():
        if weights:
            headings = [heading.replace("_", " ").capitalize() for heading in weights[0]]
            rows = [[*list(row.values())[:-1], f"{row['weight']:+.4g}"] for row in weights]
            console.print(f"The heaviest {title.replace('_', ' ')}")
            console.print(table(headings, rows, n_left=len(headings) - 1))
    if "note" in summary:
        console.print(summary["note"])


def _text(value: Any) -> str:
    if isinstance(value, list):
        items = [f"({_text(item)})" if isinstance(item, list) else _text(item) for item in value[:50]]
        return ", ".join(items) + (f", ... ({len(value):,} in all)" if len(value) > 50 else "")
    return f"{value:.6g}" if isinstance(value, float) else f"{value:,}" if type(value) is int else str(value)
