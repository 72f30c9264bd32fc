"""`structsvm inspect`: a model's settings, its certificate and its heaviest weights."""

import json
import math
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from structsvm.cli import internals
from structsvm.cli.flags import Flags
from structsvm.cli.report import Json, results, table
from structsvm.inspection import Weight, heaviest_weights
from structsvm.inspection.tables import input_names
from structsvm.persistence.input_spec import BUILT_IN, OWN, TREEBANK, InputSpec, input_spec_of
from structsvm.persistence.loading import read_content, restored
from structsvm.persistence.model_file import ModelFileError
from structsvm.structures.dependency_tree import DependencyTree
from structsvm.structures.labelling import Labelling

_CERTIFICATE = ("certificate", "primal", "dual", "gap", "converged", "n_iter")
_LEARNED = ("offset_", "radius_", "min_distance_", "error_bound_")
_OF_THE_RUN = ("callback", "verbose", "n_jobs", "warm_start", "structure")
_OF_NETWORKS = ("projective", "splitter", "max_iter", "max_time", "random_state")
_OF_KERNELS = ("gamma", "degree", "coef0", "cache_size")
_MOST_LISTED = 50


def run(args: Flags) -> None:
    summary = _plain(_summary(args.model, args.top))
    if args.json:
        print(json.dumps(summary, indent=2))
    else:
        _show(summary)


def _summary(path: str, n_weights: int) -> Json:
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
    facts = _model_facts(model, spec)
    if spec is not None:
        facts = _file_facts(spec) | facts
        summary["held_out"] = spec.held_out
    summary["model"] |= {name: value for name, value in facts.items() if value is not None}
    heaviest = heaviest_weights(model, n_weights, feature_names=_feature_names(model, spec))
    summary["heaviest"] = {title: list(map(_row, weights)) for title, weights in heaviest.items()}
    return summary


def _manifest(content: Json) -> Json:
    structure = content["state"]["structure"]
    certificate = {name: content["certificate"][name + "_"] for name in _CERTIFICATE}
    certificate |= {name: float(certificate[name]) for name in ("primal", "dual", "gap")}
    settings = _settings(content)
    if "network" in content["state"]:
        settings = {name: value for name, value in settings.items() if name in _OF_NETWORKS}
        certificate["converged"] = None
    return {
        "model": {"estimator": content["estimator"], "structure": structure.get("built_in") or structure["class"]},
        "settings": settings,
        "certificate": certificate,
        "held_out": [],
        "heaviest": {},
    }


def _settings(content: Json) -> Json:
    of_structure = content["state"]["structure"].get("params", {})
    settings = content["params"] | dict.fromkeys(content.get("functions", ()), "your own function")
    if content["estimator"] == "StructuredSVM":
        settings = of_structure | settings
    if settings.get("grammar") or of_structure.get("grammar"):
        settings["grammar"] = "your own"
    hidden = _OF_THE_RUN + (_OF_KERNELS if content["params"].get("kernel") == "linear" else ())
    return {name: value for name, value in settings.items() if name not in hidden}


def _file_facts(spec: InputSpec) -> Json:
    features: dict[str | None, str] = {
        BUILT_IN: f"built-in, version {spec.feature_version}",
        TREEBANK: f"the parser's, version {spec.feature_version}",
        OWN: "your own: give --features",
    }
    facts: Json = {"kind": spec.kind, "format": spec.format, "features": features.get(spec.features), **spec.layout}
    facts["extra_features"] = spec.n_extra or None
    facts["numbered"] = spec.layout.get("numbered") or None
    column = spec.layout.get("label_column")
    if isinstance(column, int) and column >= 0:
        facts["label_column"] = column + 1  # as `--label-column` counts
    return facts


def _model_facts(model: BaseEstimator, spec: InputSpec | None) -> Json:
    structure = model.structure_
    facts: Json = {}
    if encoder := internals.input_encoder(model):
        facts["n_features"] = encoder.n_inputs
    if isinstance(structure, Labelling):
        facts["labels"] = structure.labels_
    vectors = internals.vectors_of(model, spec)
    if isinstance(structure, DependencyTree) and vectors is None:  # a network's fit keeps no such count
        facts |= {"projective": structure.projective, "trees_made_projective": structure.n_changed_}
    if vectors is not None:
        facts |= {"encoder": vectors.name, "revision": vectors.revision, "encoder_layers": vectors.n_layers}
    facts |= internals.weight_counts(model)
    if hasattr(model, "support_"):  # it depends on the kernel as well as on the class
        facts["n_support_vectors"] = len(model.support_)
    return facts | {name.rstrip("_"): getattr(model, name, None) for name in _LEARNED}


def _feature_names(model: BaseEstimator, spec: InputSpec | None) -> Any:
    """Return the names that the training files gave to the columns of a model's matrix, if they gave any."""
    if spec is None:
        return None
    if spec.encoder is not None:
        return input_names(spec.encoder)
    encoder = internals.input_encoder(model)
    if spec.format != "table" or encoder is None or encoder.vocabulary is not None:
        return None
    columns = spec.layout.get("input_columns") or ()
    return columns if len(columns) == encoder.n_inputs else None


def _row(weight: Weight) -> Json:
    row: Json = {heading: str(name) for heading, name in weight.names.items()}
    if "training_row" in row:
        row["training_row"] = str(int(row["training_row"]) + 1)  # people count from 1
    return row | {"weight": weight.value}


def _plain(value: object) -> Any:
    """JSON has no arrays, no infinity and no NaN."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value if isinstance(value, bool | int | float | str | None) else str(value)


def _show(summary: Json) -> None:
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
            rows = [[*names, f"{value:+.4g}"] for *names, value in map(dict.values, weights)]
            console.print(f"The heaviest {title.replace('_', ' ')}")
            console.print(table(headings, rows, n_left=len(headings) - 1))
    if "note" in summary:
        console.print(summary["note"])


def _text(value: object) -> str:
    if isinstance(value, list):
        items = [f"({_text(item)})" if isinstance(item, list) else _text(item) for item in value[:_MOST_LISTED]]
        if len(value) > _MOST_LISTED:
            items.append(f"... ({len(value):,} in all)")
        return ", ".join(items)
    if isinstance(value, float):
        return f"{value:.6g}"
    return f"{value:,}" if type(value) is int else str(value)
