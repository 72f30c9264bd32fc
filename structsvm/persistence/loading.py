"""`load`: from a model file back to an estimator."""

from collections.abc import Callable
from typing import Any

import structsvm
from structsvm.core.structure import CodeNeededError, Structure
from structsvm.io.atomic import PathLike
from structsvm.persistence.model_file import ModelFileError, read_model

CERTIFICATE = ("primal_", "dual_", "gap_", "certificate_", "converged_", "n_iter_", "history_")
_ESTIMATORS = (
    "DependencyParser",
    "EnclosingBall",
    "MaxMarginParser",
    "MulticlassSVM",
    "OneClassSVM",
    "OutputCodeSVM",
    "StructuredSVM",
)
_FUNCTIONS = ("decoding", "kernel", "span_features", "rule_features", "span_loss", "features", "extra_features")


def load(
    path: PathLike, structure: Structure | None = None, *, encoder: Any = None, **functions: Callable[..., Any]
) -> Any:
    """Read a model that `save` wrote.

    Nothing that the file names is imported or run. So for a model of your own structure, pass an instance
    made with the same arguments as for training; what it learned in the fit comes from the file. Pass a
    function of your own by its parameter's name: `load(path, kernel=f)`. `encoder` is another name or
    folder for the encoder that the model was trained with.
    """
    if strays := set(functions) - set(_FUNCTIONS):
        raise TypeError(f"load() got an unexpected keyword argument {min(strays)!r}")
    if (content := read_content(path)).get("opens_as") == "Tagger":
        return structsvm.Tagger.load(path, encoder=encoder, **functions)
    return restored(path, content, structure, **functions)._locate_encoder(encoder)


def read_content(path: PathLike) -> dict[str, Any]:
    content = read_model(path)
    if not isinstance(content, dict):
        raise ModelFileError(f"{path} is damaged: its manifest holds no model")
    if "checkpoint" in content:
        raise ModelFileError(f"{path} is a checkpoint, not a model: finish its fit with structsvm train --resume")
    return content


def restored(path: PathLike, content: dict[str, Any], structure: Structure | None = None, **functions: Any) -> Any:
    """Return the estimator in a file's content. Every fault is a `ValueError` that names the file."""
    try:
        return from_content(content, {"structure": structure, **functions})
    except CodeNeededError as error:
        raise ValueError(f"cannot load {path}: {error}") from None
    except (ValueError, TypeError, KeyError, IndexError, AttributeError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        fault = "is damaged" if structure is None else "is damaged, or does not match the structure given"
        raise ModelFileError(f"{path} {fault}: {cause}") from None


def from_content(content: dict[str, Any], supplied: dict[str, Any]) -> Any:
    if content["estimator"] not in _ESTIMATORS:
        raise ValueError(f"unknown estimator {content['estimator']!r}")
    for name in content.get("functions", ()):
        if not callable(supplied.get(name)):
            raise CodeNeededError(f"it was trained with your own {name}: call load(path, {name}=...)")
        content["params"][name] = supplied[name]
    model = getattr(structsvm, content["estimator"])(**content["params"])
    model._restore(content["state"], supplied)
    for name in CERTIFICATE:
        setattr(model, name, content["certificate"][name])
    return model
