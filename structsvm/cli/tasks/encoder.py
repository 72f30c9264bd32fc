"""The options of a pretrained encoder."""

import argparse
from typing import Any

from structsvm.cli.options import refuse
from structsvm.encoders import Encoder

_OPTIONS = ("encoder_layers", "encoder_cache", "device")


def for_training(args: argparse.Namespace, convex: bool) -> dict[str, Any]:
    """Return the estimator's parameter, if there is an encoder. One that cannot be loaded is refused now."""
    if args.encoder is None:
        refuse(args, _OPTIONS, "needs --encoder")
        return {}
    refuse(args, ("scheduler",), "does not go with --encoder")
    refuse(args, () if convex else ("C", "tol", "solver", "checkpoint"), "has no effect on a parser with an encoder")
    return {"encoder": _encoder(args.encoder, args).fit()}


def locate(model: Any, args: argparse.Namespace) -> Any:
    """Have a loaded model find its encoder."""
    if (vectors := model._vectors()) is None:
        refuse(args, ("encoder", *_OPTIONS), "is for a model that was trained with an encoder")
        return model
    return model._locate_encoder(_encoder(args.encoder or vectors.name, args))


def _encoder(name: str, args: argparse.Namespace) -> Encoder:
    return Encoder(
        name, n_layers=getattr(args, "encoder_layers", None), cache=args.encoder_cache, device=args.device or "cpu"
    )
