"""`predict --confidence` and `--k-best` for a tagger or a classifier."""

import argparse
import sys
import warnings
from collections.abc import Callable
from typing import Any

from structsvm.cli.tasks import records
from structsvm.core.encoding import inputs_of
from structsvm.encoders import remembered
from structsvm.estimators.tagging import TaggedText, Tagger
from structsvm.io.dependencies import Dependencies


def wanted(args: argparse.Namespace) -> bool:
    return bool(getattr(args, "confidence", False) or getattr(args, "k_best", None))


def check(model: Any, args: argparse.Namespace) -> None:
    if not hasattr(model, "calibrate"):
        raise ValueError(f"{args.model} holds a {type(model).__name__}, which gives no probabilities")
    if model.temperature_ is None:
        warnings.warn(f"{args.model} is not calibrated, so its probabilities only rank: train with --dev", stacklevel=1)


@remembered()
def write_tagged(
    tagger: Tagger,
    sentences: list[Dependencies],
    X: Any,
    text: str | None,
    spell: Callable[[Any], str],
    args: argparse.Namespace,
    forbidden: Any,
) -> None:
    """Print a table for each labelling, under a comment with its probability; or a line of JSON for each sentence."""
    for sentence, x, best in zip(sentences, X, tagger.predict_confidence(X, forbidden=forbidden)):
        ranked = tagger.k_best(x, args.k_best, probabilities=True, forbidden=forbidden) if args.k_best else [best[:2]]
        chances = [round(chance, 4) for chance in best.parts.values()] if args.confidence else None
        if args.json:
            tagged = TaggedText.of(text or " ".join(sentence.words), sentence, list(map(spell, best.output)))
            entities = [each._asdict() for each in tagged.entities]
            if args.confidence and entities:
                for entity, chance in zip(entities, tagger._entity_probabilities(x, best.output, forbidden=forbidden)):
                    entity["confidence"] = round(chance, 4)
            more = {"entities": entities, "confidence": best.probability}
            more |= (
                {"k_best": [{"labels": list(map(spell, y)), "confidence": p} for y, p in ranked]} if args.k_best else {}
            )
            sys.stdout.write(records.as_json(sentence, {"label": tagged.labels, "confidence": chances}, **more))
            continue
        for rank, (labels, probability) in enumerate(ranked, 1):
            columns = [sentence.words, map(spell, labels), *(zip(*sentence.offsets) if text is not None else ())]
            if args.confidence:
                own = tagger._part_probabilities(tagger._inputs([x])[0], labels, forbidden=forbidden)
                columns.append(f"{chance:.4f}" for chance in own)
            rows = "".join("\t".join(map(str, row)) + "\n" for row in zip(*columns))
            sys.stdout.write(f"{comments(rank if args.k_best else None, probability)}{rows}\n")


def write_classified(model: Any, X: Any, spell: Callable[[Any], str], args: argparse.Namespace) -> None:
    """Print a line for each example, with its likeliest labels, each followed by its probability."""
    for x in inputs_of(X):
        ranked = model._with_probabilities(x, model.structure_.k_best(x, model._coef, args.k_best or 1))
        print("\t".join(f"{spell(y)}\t{probability:.4f}" for y, probability in ranked))


def comments(rank: int | None, probability: float) -> str:
    return ("" if rank is None else f"# rank = {rank}\n") + f"# confidence = {probability:.4g}\n"
