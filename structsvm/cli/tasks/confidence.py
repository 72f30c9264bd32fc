"""What `predict --confidence` and `--k-best` do for every kind of model."""

import warnings

from sklearn.base import BaseEstimator


def can_calibrate(model: BaseEstimator) -> bool:
    return hasattr(model, "calibrate")


def check(model: BaseEstimator, path: str) -> None:
    if not can_calibrate(model):
        raise ValueError(f"{path} holds a {type(model).__name__}, which gives no probabilities")
    if model.temperature_ is None:
        warnings.warn(f"{path} is not calibrated, so its probabilities only rank: train with --dev", stacklevel=1)


def comments(rank: int | None, probability: float) -> str:
    """Return the lines that go above a sentence."""
    confidence = f"# confidence = {probability:.4g}\n"
    return confidence if rank is None else f"# rank = {rank}\n{confidence}"
