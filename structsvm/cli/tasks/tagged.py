"""A tagger's output as JSON, with offsets or with probabilities, in place of the format of its file."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from structsvm import Dependencies, Tagger
from structsvm.cli.flags import Flags
from structsvm.cli.report import Json
from structsvm.cli.tasks import confidence, records
from structsvm.cli.tasks.labels import spelled
from structsvm.core.confidence import Confidence
from structsvm.encoders import keeping_vectors
from structsvm.estimators.entities import Chunking
from structsvm.estimators.tagging import TaggedText
from structsvm.io.blocks import as_field

Forbidden = str | list[tuple[object, object]] | None
Labels = Sequence[object]


@dataclass
class Printer:
    tagger: Tagger
    forbidden: Forbidden
    args: Flags

    def texts(self, sentences: list[Dependencies], X: Sequence[Any], text: str | None = None) -> Iterator[str]:
        """Yield what to print for each sentence. With no raw `text`, offsets count in its words, joined by spaces."""
        if not self.args.wants_probabilities:
            for sentence, labels in zip(sentences, self.tagger.predict(X, forbidden=self.forbidden)):
                yield self._plain(sentence, labels, text)
            return
        write = self._record if self.args.json else self._tables
        with keeping_vectors():
            for sentence, x, best in zip(sentences, X, self.tagger.predict_confidence(X, forbidden=self.forbidden)):
                yield write(sentence, x, best, text)

    def _plain(self, sentence: Dependencies, labels: Labels, text: str | None) -> str:
        tagged = self._tagged(sentence, labels, text)
        if self.args.json:
            entities = [each._asdict() for each in tagged.entities]
            return records.as_json(sentence, {"label": tagged.labels}, entities=entities) + "\n"
        return _table([tagged.words, tagged.labels, *zip(*tagged.offsets)])

    def _record(self, sentence: Dependencies, x: Any, best: Confidence, text: str | None) -> str:
        """Return a line of JSON."""
        tagged = self._tagged(sentence, best.output, text)
        columns: dict[str, Sequence[object]] = {"label": tagged.labels}
        entities = [each._asdict() for each in tagged.entities]
        if self.args.confidence:
            columns["confidence"] = [round(chance, 4) for chance in best.parts.values()]
        if self.args.confidence and entities:
            (found,) = self.tagger.entities([x], confidence=True, forbidden=self.forbidden)
            entities = [entity | {"confidence": round(chance, 4)} for entity, (_, chance) in zip(entities, found)]
        more: Json = {"entities": entities, "confidence": best.probability}
        if self.args.k_best:
            ranked = self._ranked(x, best)
            more["k_best"] = [{"labels": list(map(spelled, y)), "confidence": chance} for y, chance in ranked]
        return records.as_json(sentence, columns, **more) + "\n"

    def _tables(self, sentence: Dependencies, x: Any, best: Confidence, text: str | None) -> str:
        """Return a table for each labelling, under a comment with its probability."""
        tables = []
        for rank, (labels, probability) in enumerate(self._ranked(x, best), 1):
            columns: list[Iterable[object]] = [sentence.words, map(spelled, labels)]
            if text is not None:
                columns += zip(*sentence.offsets)
            if self.args.confidence:
                chances = self.tagger.confidence_of(x, labels, forbidden=self.forbidden).parts.values()
                columns.append([f"{chance:.4f}" for chance in chances])
            tables.append(confidence.comments(rank if self.args.k_best else None, probability) + _table(columns))
        return "".join(tables)

    def _ranked(self, x: Any, best: Confidence) -> list[tuple[Labels, float]]:
        if self.args.k_best is None:
            return [(best.output, best.probability)]
        return self.tagger.k_best(x, self.args.k_best, probabilities=True, forbidden=self.forbidden)

    def _tagged(self, sentence: Dependencies, labels: Labels, text: str | None) -> TaggedText:
        tagged = TaggedText.of(text or " ".join(sentence.words), sentence, labels, self._chunking)
        return tagged._replace(labels=list(map(spelled, labels)))

    @cached_property
    def _chunking(self) -> Chunking:
        return Chunking(self.tagger.structure_)


def _table(columns: list[Iterable[object]]) -> str:
    return "".join("\t".join(map(as_field, row)) + "\n" for row in zip(*columns)) + "\n"
