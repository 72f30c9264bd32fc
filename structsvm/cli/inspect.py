"""`structsvm inspect`: a model's settings, its certificate and its heaviest weights."""

import dataclasses
import json
import math
from typing import Any

import numpy as np

from structsvm import StructuredSVM, Tagger
from structsvm.cli import models
from structsvm.cli.flags import Flags
from structsvm.cli.models import InputSpec
from structsvm.cli.report import Json, results, table
from structsvm.core.model import Certificate
from structsvm.estimators.base import Estimator
from structsvm.inspection import Weight, heaviest_weights
from structsvm.inspection.tables import input_names
from structsvm.persistence.code import Supplied
from structsvm.persistence.loading import read_estimator
from structsvm.persistence.model_file import Code, ModelFileError, read_model
from structsvm.persistence.upgrades.version_2 import upgraded_file
from structsvm.structures.dependency_tree import DependencyTree
from structsvm.structures.labelling import Labelling
from structsvm.weights.blocks import n_weights
from structsvm.weights.scorers import LinearWeights

_OF_A_STRUCTURED_SVM = sorted(field.name for field in dataclasses.fields(StructuredSVM))
_NEEDS_CODE = {"note": "Its weights are not shown, as it needs your own code: use structsvm.load."}
_PRESETS = {"default": "built-in", "treebank": "the parser's"}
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


def _summary(path: str, n_heaviest: int) -> Json:
    try:
        model = read_estimator(path, Supplied(needed=False))
    except ModelFileError:
        raise
    except ValueError:
        if summary := _of_own_structure(path):
            return summary | _NEEDS_CODE
        raise
    summary = _outline(type(model).__name__, type(model.structure_).__name__, _params(model), model.model_.certificate)
    if models.functions_for_python(model):
        return summary | _NEEDS_CODE
    if models.has_network(model):
        summary["certificate"]["converged"] = None

    spec = models.spec_of(model, path)
    facts = _model_facts(model)
    if spec is not None:
        facts = _file_facts(model, spec) | facts
        summary["held_out"] = spec.held_out
    summary["model"] |= {name: value for name, value in facts.items() if value is not None}
    heaviest = heaviest_weights(model, n_heaviest, feature_names=_feature_names(model, spec))
    summary["heaviest"] = {title: list(map(_row, weights)) for title, weights in heaviest.items()}
    return summary


def _of_own_structure(path: str) -> Json | None:
    """No estimator can be made without the user's structure, so this reads the file's state."""
    try:
        content = upgraded_file(read_model(path))
        state = content["state"]
        structure = state["model_"]["structure"]
        if "class" not in structure:
            return None
        params = {name: state[name] for name in _OF_A_STRUCTURED_SVM if name in state}
        certificate = Certificate.from_state(state["model_"]["certificate"])
        return _outline(content["estimator"], structure["class"], params, certificate)
    except (KeyError, TypeError, ValueError, AttributeError):
        raise ModelFileError(f"{path} is damaged: its settings or certificate cannot be read") from None


def _outline(estimator: str, structure: str, params: Json, certificate: Certificate) -> Json:
    hidden = _OF_THE_RUN + (_OF_KERNELS if params.get("kernel") == "linear" else ())
    return {
        "model": {"estimator": estimator, "structure": structure},
        "settings": {name: _setting(name, value) for name, value in params.items() if name not in hidden},
        "certificate": {
            "certificate": certificate.outputs,
            "primal": float(certificate.primal),
            "dual": float(certificate.dual),
            "gap": float(certificate.gap),
            "converged": certificate.converged,
            "n_iter": certificate.n_iter,
        },
        "held_out": [],
        "heaviest": {},
    }


def _params(model: Estimator) -> Json:
    """A tagger is shown as its structure and solver, since its features are among the facts about the model."""
    params = model.get_params(deep=False)
    if models.has_network(model):
        return {name: value for name, value in params.items() if name in _OF_NETWORKS}
    if isinstance(model, StructuredSVM | Tagger):
        of_solver = {name: value for name, value in params.items() if name in _OF_A_STRUCTURED_SVM}
        return model.structure_.get_params(deep=False) | of_solver
    return params


def _setting(name: str, value: object) -> object:
    if callable(value) or isinstance(value, Code):
        return "your own function"
    return "your own" if name == "grammar" and value is not None else value


def _file_facts(model: Estimator, spec: InputSpec) -> Json:
    facts: Json = {"kind": spec.kind, "format": spec.format, "features": None, **spec.layout}
    if isinstance(model, Tagger):
        features = model.reading_.featuriser.features
        facts["features"] = "your own: give --features" if callable(features) else None
        if features in _PRESETS:
            facts["features"] = f"{_PRESETS[features]}, version {model.reading_.featuriser.version}"
        facts["extra_features"] = len(model.reading_.featuriser.extra) or None
    facts["numbered"] = spec.layout.get("numbered") or None
    column = spec.layout.get("label_column")
    if isinstance(column, int) and column >= 0:
        facts["label_column"] = column + 1  # as `--label-column` counts
    return facts


def _model_facts(model: Estimator) -> Json:
    structure = model.structure_
    facts: Json = {}
    if (encoder := models.input_encoder(model)) is not None:
        facts["n_features"] = encoder.n_inputs
    if isinstance(structure, Labelling):
        facts["labels"] = structure.labels_
    vectors = models.vectors_of(model)
    if isinstance(structure, DependencyTree) and vectors is None:  # a network's fit keeps no such count
        facts |= {"projective": structure.projective, "trees_made_projective": structure.n_changed_}
    if vectors is not None:
        facts |= {"encoder": vectors.name, "revision": vectors.revision, "encoder_layers": vectors.n_layers}
    scorer: Any = model.model_.scorer
    if isinstance(scorer, LinearWeights):
        facts |= {"n_weights": n_weights(scorer.blocks), "n_nonzero_weights": len(scorer.nonzero()[0])}
    elif models.has_network(model):
        facts["n_weights"] = sum(layer.size for layer in scorer.weights.values())
    if hasattr(model, "support_"):  # it depends on the kernel as well as on the class
        facts["n_support_vectors"] = len(model.support_)
    return facts | {name.rstrip("_"): getattr(model, name, None) for name in _LEARNED}


def _feature_names(model: Estimator, spec: InputSpec | None) -> Any:
    """Return the names that the training files gave to the columns of a model's matrix, if they gave any."""
    if spec is None:
        return None
    if spec.encoder is not None:
        return input_names(spec.encoder)
    encoder = models.input_encoder(model)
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
