"""JSON lines from annotation tools: texts with the characters of their entities, or tokens with their tags.

A file may also be one JSON array of such records.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

from structsvm.docstrings import documented
from structsvm.errors import ExampleError, warn
from structsvm.io.atomic import PathLike
from structsvm.io.labelled_text import are_nested, checked_entities, labelled_sentences, outputs_of
from structsvm.io.messages import FormatError, warn_at
from structsvm.io.reader import Example, Line, Reader
from structsvm.io.text import read_lines
from structsvm.structures.chunks import Span
from structsvm.terms import FILES

_OF_ENTITIES = ("entities", "spans", "ents", "label", "labels")
_OF_TOKENS, _OF_TAGS = ("tokens", "words"), ("ner_tags", "tags", "labels", "label", "ner")
_OF_TAG_STYLES = ("numbers", "tags")
_START = re.compile(r'\s*(\[\s*)*\{\s*("[^"]*"\s*:|$)|\s*\[\s*(\[\s*)?(".*"\s*,\s*(\{\s*"|$)|$)')
_DECODER, _BETWEEN = json.JSONDecoder(), re.compile(r"[\s,]*")


@dataclass(frozen=True)
class Record:
    line: int
    #: As it was read: a dict, or spaCy's pair of a text and a dict.
    value: Any

    @cached_property
    def fields(self) -> dict[str, Any]:
        value = self.value
        if isinstance(value, list) and list(map(type, value)) == [str, dict]:
            return {"text": value[0], **value[1]}
        if not isinstance(value, dict):
            raise ValueError(f'expected a record such as {{"text": ...}}, got {json.dumps(value):.60}')
        if "annotations" in value and "data" in value:
            raise ValueError("this is Label Studio's full JSON: export it as JSON-MIN or as CoNLL")
        if "paragraphs" in value:
            raise ValueError("this is the training JSON of spaCy 2: write each document with Doc.to_json")
        return value

    def key(self, names: Iterable[str]) -> str | None:
        """Return the first of some keys that has a value, or else that is there at all. Letter case does not count."""
        keys = [key for name in names for key in self.fields if key.lower() == name.lower()]
        return next((key for key in keys if self.fields[key]), keys[0] if keys else None)

    @cached_property
    def tokens(self) -> list[str] | None:
        """The record's words, unless its text and the offsets of its entities are what count."""
        tokens = self.fields.get(self.key(_OF_TOKENS) or "")
        if tokens is None or (self.key(["text"]) and not (tokens and all(isinstance(token, str) for token in tokens))):
            return None
        if self.key(["text"]) and any(isinstance(each, list | dict) for each in self._listed(self.key(_OF_ENTITIES))):
            return None
        if not isinstance(tokens, list) or not all(isinstance(token, str) for token in tokens):
            raise ValueError(f"the tokens must be a list of strings, got {json.dumps(tokens):.60}")
        return tokens

    @cached_property
    def text(self) -> str:
        text = self.fields.get(self.key(["text", "content", "data"]) or "")
        if not isinstance(text, str):
            raise ValueError(
                f"the record needs a string under 'text', or a list under 'tokens'; it has {list(self.fields)}"
            )
        return text

    def tags(self, key: str | None) -> list[str]:
        tags, found = self.fields.get(self.key([key] if key else _OF_TAGS) or ""), list(self.fields)
        if not isinstance(tags, list) or not all(isinstance(tag, str | int) for tag in tags):
            raise ValueError(
                f"the record has no list of tags under {key or 'ner_tags'!r}: give --label-column, from {found}"
            )
        if len(tags) != len(self.tokens or ()):
            raise ValueError(f"the record has {len(self.tokens or ())} tokens, but {len(tags)} tags")
        return list(map(str, tags))

    def entities(self, key: str | None) -> list[Span]:
        return checked_entities(
            self.text, list(map(self._span, self._listed(self.key([key] if key else _OF_ENTITIES))))
        )

    def with_values(self, values: dict[str, Any]) -> str:
        """Return the record as a line, with other values under some keys."""
        is_pair = isinstance(self.value, list)
        return json.dumps(
            [self.value[0], self.value[1] | values] if is_pair else self.value | values, ensure_ascii=False
        )

    def token_places(self, start: int, end: int) -> dict[str, int]:
        """Return the numbers of an entity's first and last tokens, if the record has Prodigy's tokens for them."""
        tokens = list(enumerate(each for each in self._listed("tokens") if isinstance(each, dict)))
        firsts, lasts = ({token.get(side): at for at, token in tokens} for side in ("start", "end"))
        return {"token_start": firsts[start], "token_end": lasts[end]} if start in firsts and end in lasts else {}

    def _listed(self, key: str | None) -> list[Any]:
        value = self.fields.get(key or "") or []
        return value if isinstance(value, list) else [value]

    def _span(self, entity: Any) -> tuple[Any, ...]:
        if isinstance(entity, list) and len(entity) == 3:
            start, end, label = entity
            return start, end, _bare(label)
        if not isinstance(entity, dict):
            raise ValueError(f"expected an entity with a start, an end and a label, got {json.dumps(entity):.60}")
        start, end = (entity.get(name, entity.get(f"{name}_offset")) for name in ("start", "end"))
        label = entity.get("label", entity.get("labels"))
        label = label[0] if isinstance(label, list) and len(label) == 1 else label
        if not (isinstance(start, int) and isinstance(end, int) and isinstance(label, str | int)):
            raise ValueError(f"expected an entity with a start, an end and one label, got {json.dumps(entity):.80}")
        own = self.text[start:end]
        if str(entity.get("text", own)).strip() != own.strip():
            cause = f"the entity {entity['text']!r:.40} has the offsets of {own!r:.40}"
            raise ValueError(f"{cause}; they must count the characters of the text, from 0")
        return start, end, _bare(label)


def _is_filled(line: str) -> bool:
    """No line of JSON starts as a comment or a Markdown fence does."""
    return bool(line.strip()) and not line.lstrip().startswith(("#", "//", "```"))


def is_json(sample: Sequence[Line]) -> bool:
    texts = [text for _, text in sample if _is_filled(text)][:3]
    return bool(texts) and bool(_START.match(texts[0])) and '"' in "".join(texts)


@documented(FILES)
def read_jsonl(path: PathLike, *, key: str | None = None, encoding: str | None = None) -> tuple[list[Any], list[Any]]:
    """Read the JSON lines of doccano, spaCy, Prodigy, Label Studio (JSON-MIN) or a Hugging Face data set.

    Parameters
    ----------
    key : str or None
        The key of the entities or of the tags. With None, it is one of the usual names.

    Returns
    -------
    X, Y : list
        Texts and their `(start, end, label)`, as `Tagger.fit_text` takes them. If the records have tokens,
        those and their tags, as `Tagger.fit` takes them.
    """
    _, X, Y = JsonlReader(path, read_lines(path, encoding), False, True, label_column=key).labelled_records()
    return X, Y


class JsonlReader(Reader):
    """An example is a sentence. `key` and `style` say where and how the training file had its answers."""

    format = "jsonl"

    def __init__(
        self,
        *source: Any,
        label_column: str | None = None,
        key: str | None = None,
        style: str | None = None,
        layers: int | None = None,
        lines: bool = False,
    ) -> None:
        super().__init__(*source)
        if self.flat:
            raise self._error(None, "it is JSON, which only a tagger reads; save the examples as a table")
        self._given_key, self._are_lines = None if label_column is None else str(label_column), lines
        self.key, self.style, self._n_layers = self._given_key or key, style, layers
        self._read = self._records()

    @property
    def layout(self) -> dict[str, Any]:
        found = {"label_column": self._given_key, "key": self.key, "style": self.style}
        return found | ({"layers": self._n_layers} if self._n_layers else {})

    def roles(self) -> tuple[list[str], str | None]:
        return [], repr(self.key)

    def first_record(self) -> Record | None:
        first = next(rest := self.records(), None)
        self._read = chain([first] if first else [], rest)
        return first

    def records(self) -> Iterator[Record]:
        return self._read

    def _records(self) -> Iterator[Record]:
        """A line is a record, unless the file starts with an array of them or with one that spans lines."""
        filled = (line for line in self._lines if _is_filled(line[1]))
        for number, text in filled:
            try:
                value = json.loads(text)
            except (ValueError, RecursionError):
                yield from self._in_stream([(number, text), *filled])
                return
            is_array = isinstance(value, list) and not isinstance(value[0] if value else None, str)
            yield from (Record(number, each) for each in (value if is_array else [value]))

    def labelled_records(self) -> tuple[list[Record], list[Any], list[Any]]:
        """Return the records that were not rejected, with their texts and entities or their tokens and tags."""
        every, X, Y = list(self.records()), [], []
        records = [
            each for each in every if self.checked(each, lambda own: own.fields.get("answer", "accept") == "accept")
        ]
        if not records:
            raise self._error(None, "it has no examples")
        if len(records) < len(every):
            warn(f"{self.path}: {len(every) - len(records):,} records are left out, as their answer is not 'accept'")
        has_tokens = self.checked(records[0], lambda own: own.tokens is not None)
        for record in records:
            if self.checked(record, lambda own: own.tokens is not None) != has_tokens:
                raise self._error(record.line, "some records have tokens and others a text; keep to one kind in a file")
            X.append(self.checked(record, lambda own: own.tokens if has_tokens else own.text))
            Y.append(self.checked(record, lambda own: (own.tags if has_tokens else own.entities)(self._given_key)))
        if not has_tokens and not any(
            each.key([self._given_key] if self._given_key else _OF_ENTITIES) for each in records
        ):
            cause = f"no record has its entities under {self._given_key or ', '.join(_OF_ENTITIES)}"
            raise self._error(records[0].line, f"{cause}; give --label-column, from {list(records[0].fields)}")
        self.follow(next((record for record, y in zip(records, Y) if y), records[0]))
        return records, X, Y

    def follow(self, record: Record) -> None:
        """Write predictions as this record has its answers, if it has any."""
        usual = _OF_ENTITIES if record.tokens is None else _OF_TAGS
        key = record.key([self._given_key] if self._given_key else usual) or self.key
        if isinstance(answers := record.fields.get(key or ""), list) and answers:
            self.style = _style_of(answers[0])
        elif key != self.key and record.tokens is None:
            self.style = "dict" if key in ("spans", "ents") else "list"
        self.key = key

    def with_entities(self, record: Record, entities: Iterable[Span]) -> str:
        """Any relations were between the old entities, so they go with them."""
        written = [_written(self.style, record, number, entity) for number, entity in enumerate(entities)]
        key = self.key if self.key and self.style not in _OF_TAG_STYLES else "label"
        if record.fields.get("relations"):
            warn_at("relations", self.path, record.line, "relations are left out, as their entities are replaced")
        return record.with_values({key: written} | ({"relations": []} if "relations" in record.fields else {}))

    def with_tags(self, record: Record, tags: list[str]) -> str:
        are_numbers = self.style == "numbers" and all(map(str.isdecimal, tags))
        key = self.key if self.key and self.style in _OF_TAG_STYLES else "ner_tags"
        return record.with_values({key: list(map(int, tags)) if are_numbers else tags})

    def checked(self, record: Record, function: Any) -> Any:
        try:
            return function(record)
        except ValueError as error:
            raise self._error(record.line, str(error)) from None

    def _examples(self) -> Iterator[Example]:
        records, X, Y = self.labelled_records()
        if records[0].tokens is not None:
            for record, tokens, tags in zip(records, X, Y):
                yield Example(record.line, list(zip(tokens)), tags, record)
            return
        try:
            sentences = labelled_sentences(X, Y, self._are_lines, [f"on line {each.line}" for each in records])
        except ExampleError as error:
            raise self._error(records[error.example].line, error.cause) from None
        self._n_layers = self._n_layers or 2 * are_nested(sentences)
        outputs = [each.spans for each in sentences] if self._n_layers else outputs_of(sentences)
        for sentence, y in zip(sentences, outputs):
            yield Example(records[sentence.example].line, list(zip(sentence.words)), y, records[sentence.example])

    def _rendered(self, example: Example, labels: list[str]) -> Iterable[str]:
        return [self.with_tags(example.source, labels)]

    def _in_stream(self, lines: list[Line]) -> Iterator[Record]:
        text = "\n".join(line for _, line in lines).strip()
        is_array = bool(re.match(r"\[\s*[\[{]", text)) and text.endswith("]")
        text, at, n_lines = text[1:-1] if is_array else text, 0, 0
        while (start := _BETWEEN.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            number = lines[n_lines := n_lines + text.count("\n", at, start)][0]
            try:
                value, at = _DECODER.raw_decode(text, start)
            except (ValueError, RecursionError) as error:
                raise FormatError(
                    self.path, number, f"the record is not valid JSON: {getattr(error, 'msg', 'it is too deep')}"
                ) from None
            n_lines += text.count("\n", start, at)
            yield Record(number, value)


def _style_of(answer: Any) -> str:
    if isinstance(answer, dict):
        return "offsets" if "start_offset" in answer else "labels" if "labels" in answer else "dict"
    return "list" if isinstance(answer, list) else "numbers" if isinstance(answer, int) else "tags"


def _written(style: str | None, record: Record, number: int, entity: Span) -> Any:
    start, end, label = entity
    if style == "dict":
        return {"start": start, "end": end, "label": label} | record.token_places(start, end)
    if style == "offsets":
        return {"id": number, "label": label, "start_offset": start, "end_offset": end}
    if style == "labels":
        return {"start": start, "end": end, "text": record.text[start:end], "labels": [label]}
    return [start, end, label]


def _bare(label: Any) -> Any:
    return label.strip() if isinstance(label, str) else label
