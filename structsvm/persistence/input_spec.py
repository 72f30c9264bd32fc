"""What the commands keep in a model file beside the estimator: how a file becomes its input."""

from dataclasses import dataclass, field
from typing import Any

from structsvm.features.encoder import FeatureEncoder
from structsvm.features.words import VERSION
from structsvm.io.atomic import PathLike
from structsvm.io.data import READERS
from structsvm.persistence.loading import read_content, restored
from structsvm.persistence.model_file import ModelFileError, write_model

TAGGER, CLASSIFIER, ONE_CLASS, PARSER = "tagger", "classifier", "one-class", "parser"
DEPENDENCY_PARSER = "dependency-parser"
BUILT_IN, TREEBANK, OWN = "built-in", "treebank", "own"

KEY = "command_line"
_LAYOUT_TYPES: dict[str, Any] = {
    "label_column": str | int,
    "n_inputs": int,
    "n_features": int,
    "input_columns": list,
    "number_columns": list,
    "header": bool,
    "numbered": bool,
    "n_labels": int,
}


@dataclass
class InputSpec:
    """A model that was saved from Python has only its kind."""

    kind: str
    format: str | None = None
    #: The reader's options that give another file the same inputs.
    layout: dict[str, Any] = field(default_factory=dict)
    #: `BUILT_IN`, `TREEBANK` or `OWN`; None if the files bring their features.
    features: str | None = None
    feature_version: int | None = None
    #: One sentence and a checksum of its features, by which to notice that a function of the user's is another.
    probe: dict[str, Any] | None = None
    #: From named features to columns, for the estimators that take only matrices.
    encoder: FeatureEncoder | None = None
    #: The `C`, `measure` and `score` of each fit that had held-out examples.
    held_out: list[dict[str, Any]] = field(default_factory=list)
    #: How many functions add features, and whether the functions take words in place of tuples.
    n_extra: int = 0
    plain_words: bool = False
    #: The words of a tagger's training set.
    vocabulary: list[str] | None = None
    #: The state of the `Splitter` that a tagger learnt from raw text.
    splitter: dict[str, Any] | None = None
    #: A tagger's `Vectors`, if it has an encoder.
    vectors: dict[str, Any] | None = None

    def state(self) -> dict[str, Any]:
        return vars(self) | {"encoder": self.encoder and self.encoder.state()}


def save_model(path: str, model: Any, spec: InputSpec) -> None:
    """Save a model of the commands, which `load` opens as the estimator beneath a `Tagger` that has no encoder."""
    write_model(path, model._to_content() | {KEY: spec.state(), "opens_as": spec.vectors and "Tagger"})


def open_model(path: PathLike, **functions: Any) -> tuple[Any, InputSpec | None]:
    """The spec is None for a model whose inputs no file format holds."""
    model = restored(path, content := read_content(path), **functions)
    return model, input_spec_of(path, content, model)


def input_spec_of(path: PathLike, content: dict[str, Any], model: Any) -> InputSpec | None:
    kind = _kind_of(model, content)
    if KEY not in content:
        return None if kind is None else InputSpec(kind)
    try:
        saved = content[KEY]
        spec = InputSpec(**saved | {"encoder": saved["encoder"] and FeatureEncoder.from_state(saved["encoder"])})
        sound = spec.kind == kind and _is_sound(spec)
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError):
        sound = False
    if not sound:
        raise ModelFileError(f"{path} is damaged or too new: its settings for the command line cannot be read")
    if spec.features in (BUILT_IN, TREEBANK) and spec.feature_version != VERSION:
        raise ModelFileError(
            f"{path} has version {spec.feature_version} of the built-in features, and this structsvm has {VERSION}; "
            "a newer file needs a newer structsvm"
        )
    return spec


def _is_sound(spec: InputSpec) -> bool:
    values = [(name, value) for name, value in spec.layout.items() if value is not None]
    return (
        spec.format in (None, *READERS)
        and spec.features in (None, BUILT_IN, TREEBANK, OWN)
        and all(isinstance(value, _LAYOUT_TYPES[name]) for name, value in values)
        and all(isinstance(item, str | int) for _, value in values if isinstance(value, list) for item in value)
        and all(isinstance(word, str) for word in spec.vocabulary or ())
        and (spec.probe is None or (isinstance(spec.probe["sentence"], list) and "checksum" in spec.probe))
        and all(isinstance(fit["C"], float | None) and fit["measure"] and fit["score"] >= 0 for fit in spec.held_out)
    )


def _kind_of(model: Any, content: dict[str, Any]) -> str | None:
    name = type(model).__name__
    kinds = {"Chain": TAGGER, "MaxMarginParser": PARSER, "OneClassSVM": ONE_CLASS, "EnclosingBall": ONE_CLASS}
    kinds |= {
        "DependencyParser": DEPENDENCY_PARSER,
        "VectorChain": TAGGER if content.get(KEY) else "",
        "Segments": TAGGER if getattr(model.structure_, "tags_", None) else "",
    }
    kinds |= dict.fromkeys(["Multiclass", "OutputCode", "MultiLabel", "MulticlassSVM", "OutputCodeSVM"], CLASSIFIER)
    return kinds.get(type(model.structure_).__name__ if name == "StructuredSVM" else name) or None
