"""Taggers and parsers behind NLTK's interfaces."""

from collections.abc import Iterable, Iterator
from typing import Any

from nltk.parse import DependencyGraph, ParserI
from nltk.tag import TaggerI

from structsvm.docstrings import documented
from structsvm.estimators.dependency_parser import DependencyParser
from structsvm.estimators.parser import MaxMarginParser
from structsvm.estimators.tagging import Tagger
from structsvm.io.dependencies import Dependencies
from structsvm.structures.nested_spans import NestedSpans

_OF_METHODS = """
tokens, sent : list
    The tokens of one sentence.
sentences, sents : list
    The tokens of each sentence.
"""


@documented(methods=_OF_METHODS)
class NLTKTagger(TaggerI):
    """A fitted tagger as NLTK's `TaggerI`.

    Parameters
    ----------
    tagger : Tagger
        It may also be a parser's `tagger_`.
    """

    def __init__(self, tagger: Tagger) -> None:
        if not isinstance(tagger, Tagger) or isinstance(tagger.structure_, NestedSpans):
            raise TypeError(f"expected a Tagger that gives each word one label, got {tagger!r:.60}")
        self.tagger = tagger

    def tag(self, tokens: Iterable[Any]) -> list[tuple[Any, Any]]:
        """Return each token with its label."""
        return self.tag_sents([tokens])[0]

    def tag_sents(self, sentences: Iterable[Iterable[Any]]) -> list[list[tuple[Any, Any]]]:
        """Do so for many sentences, which is faster than one at a time."""
        X = list(map(_listed, sentences))
        return [list(zip(x, y)) for x, y in zip(X, self.tagger.predict(X))]


@documented(methods=_OF_METHODS)
class NLTKParser(ParserI):
    """A fitted parser as NLTK's `ParserI`. It yields each parse as a `Tree`, or as a `DependencyGraph`.

    Parameters
    ----------
    parser : MaxMarginParser or DependencyParser
        The fitted model.
    k : int, default=1
        The most parses to yield for a sentence, best first.
    """

    def __init__(self, parser: MaxMarginParser | DependencyParser, k: int = 1) -> None:
        if not isinstance(parser, MaxMarginParser | DependencyParser):
            raise TypeError(f"expected a MaxMarginParser or a DependencyParser, got {parser!r:.60}")
        self.parser = parser
        self.k = k

    def parse(self, sent: Iterable[Any]) -> Iterator[Any]:
        """Yield the parses of a list of words."""
        return next(self.parse_sents([sent]))

    def parse_sents(self, sents: Iterable[Iterable[Any]]) -> Iterator[Iterator[Any]]:
        """Do so for many sentences, which is faster than one at a time."""
        X = list(map(_listed, sents))
        if self.k == 1:
            found: Any = [[best] for best in self.parser.predict(X)]
        else:
            found = ([parse for parse, _ in self.parser.k_best(x, self.k)] for x in X)
        return (map(dependency_graph, own) if isinstance(self.parser, DependencyParser) else iter(own) for own in found)


@documented()
def dependency_graph(tree: Dependencies) -> DependencyGraph:
    """Return a parsed sentence as NLTK's `DependencyGraph`, with UPOS as `ctag`, and XPOS or else UPOS as `tag`.

    Parameters
    ----------
    tree : Dependencies
        The parse.
    """
    if tree.tags is None or tree.heads is None or tree.relations is None or None in tree.heads:
        raise ValueError("a DependencyGraph needs a tag, a head and a relation for every word")
    graph = DependencyGraph()
    lemmas, xpos, feats = (tree.columns.get(name) or ["_"] * len(tree) for name in ("lemma", "xpos", "feats"))
    for at, (word, tag, head, relation) in enumerate(zip(tree.words, tree.tags, tree.heads, tree.relations)):
        node = {"address": at + 1, "word": word, "lemma": lemmas[at], "feats": feats[at], "head": head, "rel": relation}
        graph.nodes[at + 1].update(node, ctag=tag, tag=tag if xpos[at] == "_" else xpos[at])
        graph.nodes[head]["deps"][relation].append(at + 1)
        if head == 0:
            graph.root, graph.top_relation_label = graph.nodes[at + 1], relation
    return graph


def _listed(sentence: Any) -> Any:
    """A string is left for the model to refuse."""
    return sentence if isinstance(sentence, str) else list(sentence)
