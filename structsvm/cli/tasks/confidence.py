"""What `predict --confidence` and `--k-best` do for every kind of model."""

from structsvm.core.posterior import NOT_CALIBRATED
from structsvm.estimators.base import Estimator


def can_calibrate(model: Estimator) -> bool:
    return hasattr(model, "calibrate")


def check(model: Estimator, path: str) -> None:
    if not can_calibrate(model):
        raise ValueError(f"{path} holds a {type(model).__name__}, which gives no probabilities")
    if model.temperature_ is None:
        raise ValueError(f"{path}: {NOT_CALIBRATED}")


def comments(rank: int | None, probability: float) -> str:
    """Return the lines that go above a sentence."""
    confidence = f"# confidence = {probability:.4g}\n"
    return confidence if rank is None else f"# rank = {rank}\n{confidence}"
