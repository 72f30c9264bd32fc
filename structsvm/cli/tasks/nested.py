"""`predict` for a tagger of nested spans."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

from structsvm import Dependencies, Tagger
from structsvm.cli.flags import Flags
from structsvm.cli.tasks import records
from structsvm.cli.tasks.examples import FileExamples
from structsvm.cli.tasks.inputs import Inputs
from structsvm.estimators.entities import Nesting
from structsvm.estimators.tagging import TaggedText
from structsvm.io.reader import Reader
from structsvm.structures.layers import tags_of

NOT_FOR_SPANS = "is not for nested spans"


def predict(tagger: Tagger, inputs: Inputs, reader: Reader | None, args: Flags) -> None:
    """Add a column for each layer; or for raw text, which has no reader, and for probabilities, print JSON."""
    args.refuse("forbid", "forbid_pair", "k_best", because=NOT_FOR_SPANS)
    n_layers = max(inputs.spec.layout.get("layers") or 1, tagger.structure_.depth_)

    def labels(examples: FileExamples) -> list[list[str]]:
        found = zip(predicted(tagger, inputs, examples), examples.items)
        return [list(map("\t".join, tags_of(spans, len(item.inputs), n_layers))) for spans, item in found]

    def texts(examples: FileExamples) -> Iterator[str]:
        sentences = [Dependencies([columns[0] for columns in item.inputs]) for item in examples.items]
        return _records(tagger, sentences, inputs.X(examples), None, args)

    if reader is None:
        sentences = tagger.split_text(text := records.read_text(args), lines=args.lines)
        sys.stdout.writelines(
            _records(tagger, sentences, [tagger.reading_.tokens_of(each.words) for each in sentences], text, args)
        )
    elif args.json or args.confidence:
        inputs.write_each(texts, reader)
    else:
        inputs.write_labelled(args, labels, reader)


def predicted(tagger: Tagger, inputs: Inputs, examples: FileExamples) -> list[list[Any]]:
    """The labels are text, as a file's are."""
    with examples.located():
        return [[(start, end, str(label)) for start, end, label in y] for y in tagger.predict(inputs.X(examples))]


def _records(
    tagger: Tagger, sentences: list[Dependencies], X: Sequence[Any], text: str | None, args: Flags
) -> Iterator[str]:
    found = tagger.predict_confidence(X) if args.confidence else None
    outputs = tagger.predict(X) if found is None else [best.output for best in found]
    for number, (sentence, spans) in enumerate(zip(sentences, outputs)):
        tagged = TaggedText.of(text or " ".join(sentence.words), sentence, spans, Nesting())
        entities = [entity._asdict() for entity in tagged.entities]
        for entity, chance in zip(entities, () if found is None else found[number].parts.values()):
            entity["confidence"] = round(chance, 4)
        yield records.as_json(sentence, {"label": tagged.labels}, entities=entities) + "\n"
