"""A saved tagger or dependency parser as a component of a spaCy pipeline, under the factory name "structsvm"."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, Self

from spacy.language import Language
from spacy.parts_of_speech import IDS
from spacy.tokens import Doc, MorphAnalysis, Token
from spacy.util import filter_spans, minibatch

from structsvm import DependencyParser, Tagger, load
from structsvm.estimators.entities import chunking_of
from structsvm.io.dependencies import Dependencies

_FILE = "model.ssvm"


@Language.factory("structsvm", default_config={"path": None})
def make_component(nlp: Language, name: str, path: str | None) -> "Component":
    return Component(name, path)


class Component:
    """A parser sets the tags, the lemmas, the morphology and the tree of spaCy's tokens, and a tagger their tags.

    Both keep any sentences that are already marked. A tagger of entities splits the text as it did in training,
    and sets `doc.ents` and `doc.spans[name]`.
    """

    def __init__(self, name: str, path: str | None) -> None:
        self._name, self._path = name, path
        self._loaded: Tagger | DependencyParser | None = None

    @property
    def model(self) -> Tagger | DependencyParser:
        """A saved pipeline has its own copy, so the file of `path` is opened only when it is needed."""
        if self._loaded is None:
            if self._path is None:
                raise ValueError('give the model file, as in nlp.add_pipe("structsvm", config={"path": "model.ssvm"})')
            if not isinstance(model := load(self._path), Tagger | DependencyParser):
                raise ValueError(f"{self._path} holds neither a tagger nor a dependency parser")
            self._loaded = model
        return self._loaded

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, docs: Iterable[Doc], *, batch_size: int = 256) -> Iterator[Doc]:
        for batch in minibatch(docs, batch_size):
            if isinstance(self.model, DependencyParser):
                self._parse(self.model, batch)
            elif chunking_of(self.model.structure_):
                self._find_entities(self.model, batch)
            else:
                self._tag(self.model, batch)
            yield from batch

    def to_disk(self, path: Path, **_: Any) -> None:
        Path(path).mkdir(exist_ok=True)
        self.model.save(Path(path) / _FILE)

    def from_disk(self, path: Path, **_: Any) -> Self:
        self._path, self._loaded = str(Path(path) / _FILE), None
        return self

    def _sentences(self, doc: Doc) -> list[list[Token]]:
        """Return the tokens of each sentence, without those that are spaces."""
        if len(doc) > 1 and doc.has_annotation("SENT_START"):
            starts = {sentence.start_char for sentence in doc.sents}
        else:
            starts = {each.offsets[0][0] for each in self.model.split_text(doc.text)}
        sentences: list[list[Token]] = [[]]
        for token in doc:
            if token.idx in starts:
                sentences.append([])
            if not token.is_space:
                sentences[-1].append(token)
        return list(filter(None, sentences))

    def _find_entities(self, tagger: Tagger, docs: list[Doc]) -> None:
        """An entity that ends inside one of spaCy's tokens takes the whole of it."""
        for doc, found in zip(docs, tagger.predict_spans([doc.text for doc in docs])):
            aligned = (doc.char_span(start, end, str(label), alignment_mode="expand") for start, end, label in found)
            doc.spans[self._name] = spans = list(filter(None, aligned))
            taken = {token.i for entity in doc.ents for token in entity}
            free = [span for span in spans if taken.isdisjoint(range(span.start, span.end))]
            doc.ents = [*doc.ents, *filter_spans(free)]

    def _tag(self, tagger: Tagger, docs: list[Doc]) -> None:
        sentences = [tokens for doc in docs for tokens in self._sentences(doc)]
        X = [tagger.reading_.tokens_of([token.text for token in tokens]) for tokens in sentences]
        for token, label in zip(chain.from_iterable(sentences), chain.from_iterable(tagger.predict(X))):
            _set_tags(token, str(label), str(label))

    def _parse(self, parser: DependencyParser, docs: list[Doc]) -> None:
        sentences = [tokens for doc in docs for tokens in self._sentences(doc)]
        X = [[token.text for token in tokens] for tokens in sentences]
        for tokens, tree in zip(sentences, parser.predict(X, expand=True)):
            _set_tree(tokens, tree)
        for doc in docs:
            words = [token for token in doc if not token.is_space]
            for token in (token for token in doc if token.is_space):  # each hangs on the word before it
                token.head = token.nbor(-1) if words and token.i > words[0].i else words[0] if words else token
                token.dep_, token.pos_ = "dep" if words else "ROOT", "SPACE"


def _set_tags(token: Token, tag: str, universal: str) -> None:
    token.tag_ = tag
    if universal in IDS:
        token.pos_ = universal


def _set_tree(tokens: list[Token], tree: Dependencies) -> None:
    """A multiword token stands for whichever of its words is nearest the root, so that the tokens form a tree too."""
    assert tree.tags and tree.heads and tree.relations
    owners = [token for token, own in zip(tokens, tree.surface()) for _ in own.words]
    depths = [_depth(tree.heads, word) for word in range(len(tree))]
    nearest = {owners[word].i: word for word in sorted(range(len(tree)), key=lambda word: (-depths[word], -word))}
    for word in sorted(nearest.values(), key=depths.__getitem__):
        token, head = owners[word], tree.heads[word]
        values = {name: column[word] for name, column in tree.columns.items() if column[word] != "_"}
        _set_tags(token, values.get("xpos", tree.tags[word]), tree.tags[word])
        token.lemma_ = values.get("lemma", "")
        token.morph = MorphAnalysis(token.vocab, values.get("feats", ""))
        token.head, token.dep_ = (owners[head - 1], tree.relations[word]) if head else (token, "ROOT")


def _depth(heads: list[int], word: int) -> int:
    depth = 0
    while heads[word]:
        word, depth = heads[word] - 1, depth + 1
    return depth
