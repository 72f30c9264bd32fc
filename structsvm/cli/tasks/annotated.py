"""A tagger on the JSON lines of annotation tools."""

import re
from collections.abc import Iterable
from typing import Any

from structsvm import Tagger
from structsvm.cli.flags import Flags
from structsvm.cli.models import InputSpec
from structsvm.cli.tasks import records
from structsvm.cli.tasks.labels import spelled
from structsvm.io.jsonl import JsonlReader, Record
from structsvm.io.labelled_text import trimmed
from structsvm.structures.chunks import Span
from structsvm.structures.nested_spans import NestedSpans

_BATCH = 256  # records


def predict(tagger: Tagger, reader: JsonlReader, args: Flags, **restrictions: Any) -> None:
    """Print each record with the predictions in place of any answers that it had."""
    args.refuse("json", "confidence", "k_best", because="is not for JSON lines, which are written as they were read")
    _write(tagger, reader, reader.records(), args, restrictions)


def predict_from_text(tagger: Tagger, spec: InputSpec, args: Flags, **restrictions: Any) -> None:
    """Print a record for each paragraph or line, in the form of the training file."""
    args.refuse("json", "confidence", "k_best", because="does not go with --jsonl")
    reader = JsonlReader(args.file, (), False, False, **spec.layout if spec.format == "jsonl" else {})
    texts = re.split(r"\n" if args.lines else r"\n\s*\n", records.read_text(args).rstrip("\n"))
    _write(tagger, reader, (Record(0, {"text": text}) for text in texts if text.strip()), args, restrictions)


def true_and_predicted(
    tagger: Tagger, reader: JsonlReader, args: Flags, **restrictions: Any
) -> tuple[list[Any], list[Any]]:
    """Return the entities of each text by their characters. The true ones have no say in how it is split."""
    _, texts, spans = reader.labelled_records()
    gold = [[trimmed(text, span._replace(label=str(span.label))) for span in own] for text, own in zip(texts, spans)]
    return gold, _entities(tagger, texts, args, restrictions)


def has_texts(reader: Any) -> bool:
    """Say whether a file's first record is a text, and not tokens."""
    if not isinstance(reader, JsonlReader):
        return False
    first = reader.first_record()
    return first is not None and reader.checked(first, lambda own: own.tokens is None)


def _write(
    tagger: Tagger, reader: JsonlReader, given: Iterable[Record], args: Flags, restrictions: dict[str, Any]
) -> None:
    for batch in records.in_batches(iter(given), _BATCH, args):
        texts = [reader.checked(record, _text_of) for record in batch]
        entities = iter(_entities(tagger, [text for text in texts if text is not None], args, restrictions))
        tokens = [tagger.reading_.tokens_of(each.tokens) for each in batch if each.tokens is not None]
        if tokens and isinstance(tagger.structure_, NestedSpans):
            raise ValueError(f"{reader.path} has tokens, whose tags cannot hold nested spans: give it texts")
        tags = iter(tagger.predict(tokens, **restrictions) if tokens else ())
        for record, text in zip(batch, texts):
            reader.follow(record)
            if text is None:
                print(reader.with_tags(record, list(map(spelled, next(tags)))))
            else:
                print(reader.with_entities(record, next(entities)))


def _text_of(record: Record) -> str | None:
    return record.text if record.tokens is None else None


def _entities(tagger: Tagger, texts: list[str], args: Flags, restrictions: dict[str, Any]) -> list[list[Span]]:
    found = tagger.predict_spans(texts, lines=args.lines, **restrictions) if texts else []
    return [[span._replace(label=str(span.label)) for span in own] for own in found]
