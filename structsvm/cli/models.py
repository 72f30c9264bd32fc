"""Opening a model for a command, with what it knows of the files that it reads."""

from dataclasses import dataclass, field
from typing import Any, Self

from structsvm.arrays import State
from structsvm.estimators.base import Estimator
from structsvm.estimators.tagging import Tagger
from structsvm.features.encoder import FeatureEncoder
from structsvm.io.data import READERS
from structsvm.neural.vectors import Vectors
from structsvm.persistence.code import Supplied
from structsvm.persistence.loading import read_estimator
from structsvm.persistence.model_file import ModelFileError
from structsvm.structures.nested_spans import NestedSpans
from structsvm.structures.segments import Segments

TAGGER = "tagger"
CLASSIFIER = "classifier"
ONE_CLASS = "one-class"
PARSER = "parser"
DEPENDENCY_PARSER = "dependency-parser"
TRANSDUCER = "transducer"
RANKER = "ranker"

# By the name of an estimator, or of the structure of a `StructuredSVM`. The parsers are slow to import.
_KINDS = {
    **dict.fromkeys(["Tagger", "Chain", "Segments"], TAGGER),
    **dict.fromkeys(["MulticlassSVM", "OutputCodeSVM", "Multiclass", "OutputCode", "MultiLabel"], CLASSIFIER),
    **dict.fromkeys(["OneClassSVM", "EnclosingBall"], ONE_CLASS),
    "MaxMarginParser": PARSER,
    "DependencyParser": DEPENDENCY_PARSER,
    "Transducer": TRANSDUCER,
    "RankSVM": RANKER,
}
_LAYOUT_TYPES: dict[str, Any] = {
    "label_column": str | int,
    **dict.fromkeys(["key", "style"], str),
    **dict.fromkeys(["n_inputs", "n_features", "n_labels", "layers"], int),
    **dict.fromkeys(["input_columns", "number_columns"], list),
    **dict.fromkeys(["header", "numbered"], bool),
}


@dataclass
class InputSpec:
    """How a file becomes a model's input. Its state is the estimator's `command_line_`."""

    kind: str
    format: str | None = None
    #: The reader's options that give another file the same inputs.
    layout: dict[str, Any] = field(default_factory=dict)
    #: From named features to columns, for the estimators that take only matrices.
    encoder: FeatureEncoder | None = None
    #: The `C`, `measure` and `score` of each fit that had held-out examples.
    held_out: list[dict[str, Any]] = field(default_factory=list)

    def state(self) -> State:
        return vars(self) | {"encoder": None if self.encoder is None else self.encoder.state()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        spec = cls(**state)
        spec.encoder = state["encoder"] and FeatureEncoder.from_state(state["encoder"])
        return spec

    def is_sound(self) -> bool:
        values = {name: value for name, value in self.layout.items() if value is not None}
        columns = [each for value in values.values() if isinstance(value, list) for each in value]
        return (
            self.format in (None, *READERS)
            and all(isinstance(value, _LAYOUT_TYPES[name]) for name, value in values.items())
            and all(isinstance(column, str | int) for column in columns)
            and all(isinstance(fit["C"], float | None) for fit in self.held_out)
            and all(fit["measure"] and fit["score"] >= 0 for fit in self.held_out)
        )


def open_model(path: str) -> tuple[Any, InputSpec | None]:
    """A tagger still lacks the user's features, and any model its encoder: `reconnect` supplies them."""
    model = read_estimator(path, Supplied(needed=False))
    if names := functions_for_python(model):
        call = f"load(path, {', '.join(f'{name}=...' for name in names)})"
        raise ValueError(f"cannot load {path}: it was trained with your own {' and '.join(names)}: call {call}")
    spec = spec_of(model, path)
    if spec is not None and spec.kind == TAGGER and not isinstance(model, Tagger):
        model = Tagger.of(model)
    return model, spec


def spec_of(model: Estimator, path: str) -> InputSpec | None:
    """Return None for a model whose inputs no file format holds."""
    kind = _kind_of(model)
    if model.command_line_ is None:
        return None if kind is None else _spec_from_python(model, kind)
    try:
        spec = InputSpec.from_state(model.command_line_)
        is_sound = spec.kind == kind and spec.is_sound()
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError):
        is_sound = False
    if not is_sound:
        raise ModelFileError(f"{path} is damaged or too new: its settings for the command line cannot be read")
    return spec


def functions_for_python(model: Estimator) -> list[str]:
    """Return the parameters that are functions of the user's, and that no option can give."""
    params = model.get_params(deep=False) | model.structure_.get_params(deep=False)
    return [name for name, value in params.items() if callable(value) and name not in ("features", "extra_features")]


def input_encoder(model: Estimator) -> FeatureEncoder | None:
    """Return what turns inputs into the features of the first block. Parsers have none."""
    features = model.model_.blocks[0].features
    return features if isinstance(features, FeatureEncoder) else None


def vectors_of(model: Any) -> Vectors | None:
    """Return the record of the pretrained encoder that a model was trained with, if it had one."""
    if isinstance(model, Tagger):
        return model.reading_.vectors
    return model.model_.scorer.vectors if has_network(model) else None


def has_network(model: Estimator) -> bool:
    return model.model_.scorer.kind == "network"


def _kind_of(model: Estimator) -> str | None:
    structure = model.structure_
    if isinstance(structure, Segments) and not structure.tags_:  # its outputs are spans, and files have tags
        return None
    return _KINDS.get(type(model).__name__) or _KINDS.get(type(structure).__name__)


def _spec_from_python(model: Estimator, kind: str) -> InputSpec:
    """Only a tagger of words knows what its files are like."""
    if isinstance(model, Tagger):
        featuriser = model.reading_.featuriser
        if featuriser.features != "given" and featuriser.n_columns:
            layout = {"n_inputs": featuriser.n_columns, "numbered": False}
            if isinstance(model.structure_, NestedSpans):
                layout["layers"] = model.structure_.depth_
            return InputSpec(kind, "conll", layout)
    return InputSpec(kind)
