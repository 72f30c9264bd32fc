"""The options of a pretrained encoder."""

from structsvm.cli.flags import Flags
from structsvm.cli.models import vectors_of
from structsvm.encoders import Encoder
from structsvm.estimators.base import Estimator

_OPTIONS = ("encoder_layers", "encoder_cache", "device")


def for_training(args: Flags, convex: bool) -> dict[str, Encoder]:
    """Return the estimator's parameter, if there is an encoder. One that cannot be loaded is refused now."""
    if args.encoder is None:
        args.refuse(*_OPTIONS, because="needs --encoder")
        return {}
    args.refuse("scheduler", because="does not go with --encoder")
    if not convex:
        args.refuse("C", "tol", "solver", "checkpoint", because="has no effect on a parser with an encoder")
    return {"encoder": _encoder(args.encoder, args).fit()}


def for_model(model: Estimator, args: Flags) -> Encoder | None:
    """Return the argument of a loaded model's `reconnect`."""
    vectors = vectors_of(model)
    if vectors is None:
        args.refuse("encoder", *_OPTIONS, because="is for a model that was trained with an encoder")
        return None
    return _encoder(args.encoder or vectors.name, args)


def _encoder(name: str, args: Flags) -> Encoder:
    return Encoder(name, n_layers=args.encoder_layers, cache=args.encoder_cache, device=args.device or "cpu")
