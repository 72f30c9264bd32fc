"""What the commands keep in a model file beside the estimator: how a file becomes its input."""

from dataclasses import dataclass, field
from typing import Any

from structsvm.cli.options import FORMATS
from structsvm.cli.tasks.token_features import VERSION
from structsvm.features.encoder import FeatureEncoder
from structsvm.persistence.loading import read_content, restored
from structsvm.persistence.model_file import ModelFileError, write_model

TAGGER, CLASSIFIER, ONE_CLASS, PARSER = "tagger", "classifier", "one-class", "parser"
BUILT_IN, OWN = "built-in", "own"

_KEY = "command_line"
_LAYOUT_TYPES: dict[str, Any] = {
    "label_column": str | int,
    "n_inputs": int,
    "n_features": int,
    "input_columns": list,
    "number_columns": list,
    "header": bool,
}


@dataclass
class InputSpec:
    """A model that was saved from Python has only its kind."""

    kind: str
    format: str | None = None
    #: The reader's options that give another file the same inputs.
    layout: dict[str, Any] = field(default_factory=dict)
    #: `BUILT_IN` or `OWN`; None if the files bring their features.
    features: str | None = None
    feature_version: int | None = None
    #: For `OWN`, one sentence and a checksum of its features, by which to notice another function.
    probe: dict[str, Any] | None = None
    #: From named features to columns, for the estimators that take only matrices.
    encoder: FeatureEncoder | None = None
    #: The `C`, `measure` and `score` of each fit that had held-out examples.
    held_out: list[dict[str, Any]] = field(default_factory=list)


def save_model(path: str, model: Any, spec: InputSpec) -> None:
    plain = vars(spec) | {"encoder": spec.encoder and spec.encoder.state()}
    write_model(path, model._to_content() | {_KEY: plain})


def open_model(path: str) -> tuple[Any, InputSpec | None]:
    """The spec is None for a model whose inputs no file format holds."""
    content = read_content(path)
    model = restored(path, content)
    return model, input_spec_of(path, content, model)


def input_spec_of(path: str, content: dict[str, Any], model: Any) -> InputSpec | None:
    kind = _kind_of(model)
    if _KEY not in content:
        return None if kind is None else InputSpec(kind)
    try:
        saved = content[_KEY]
        spec = InputSpec(**saved | {"encoder": saved["encoder"] and FeatureEncoder.from_state(saved["encoder"])})
        sound = spec.kind == kind and _is_sound(spec)
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError):
        sound = False
    if not sound:
        raise ModelFileError(f"{path} is damaged or too new: its settings for the command line cannot be read")
    if spec.features == BUILT_IN and spec.feature_version != VERSION:
        raise ModelFileError(
            f"{path} has version {spec.feature_version} of the built-in features, and this structsvm has {VERSION}; "
            "a newer file needs a newer structsvm"
        )
    return spec


def _is_sound(spec: InputSpec) -> bool:
    values = [(name, value) for name, value in spec.layout.items() if value is not None]
    return (
        spec.format in (None, *FORMATS)
        and spec.features in (None, BUILT_IN, OWN)
        and all(isinstance(value, _LAYOUT_TYPES[name]) for name, value in values)
        and all(isinstance(item, str) for _, value in values if isinstance(value, list) for item in value)
        and (spec.probe is None or (isinstance(spec.probe["sentence"], list) and "checksum" in spec.probe))
        and all(isinstance(fit["C"], float | None) and fit["measure"] and fit["score"] >= 0 for fit in spec.held_out)
    )


def _kind_of(model: Any) -> str | None:
    name = type(model).__name__
    kinds = {"Chain": TAGGER, "MaxMarginParser": PARSER, "OneClassSVM": ONE_CLASS, "EnclosingBall": ONE_CLASS}
    kinds |= dict.fromkeys(["Multiclass", "OutputCode", "MulticlassSVM", "OutputCodeSVM"], CLASSIFIER)
    return kinds.get(type(model.structure_).__name__ if name == "StructuredSVM" else name)
