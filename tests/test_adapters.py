import pandas as pd
import pytest
import spacy
from estimators.test_raw_text import flat
from nltk.parse import DependencyGraph, ParserI
from nltk.tag import TaggerI

from structsvm import DependencyParser, MaxMarginParser, Tagger
from structsvm.adapters import NLTKParser, NLTKTagger, dependency_graph, rows
from structsvm.datasets import load_toy_dependencies, load_toy_treebank

TREES = load_toy_dependencies()
TEXT = "She put the milk in the basket.  The dog\nsleeps."


@pytest.fixture(scope="module")
def parser():
    for tree in (trees := load_toy_dependencies()[:150]):
        tree.columns |= {"lemma": list(map(str.lower, tree.words)), "feats": [f"Kind={tag}" for tag in tree.tags]}
    return DependencyParser().fit(trees)


@pytest.fixture(scope="module")
def tagger():
    return Tagger(C=10).fit_text([TEXT], [[(8, 16, "FOOD"), (33, 40, "PET")]])


def test_nltk(parser):
    tagger, gold = NLTKTagger(parser.tagger_), [list(zip(tree.words, tree.tags)) for tree in TREES[200:]]
    assert isinstance(tagger, TaggerI) and tagger.tag(iter(["She", "sleeps"]))[0] == ("She", "PRON")
    assert 100 * tagger.accuracy(gold) == pytest.approx(parser.evaluate(TREES[200:]).upos.f1, abs=0.2)
    (tree,), graph = parser.predict([TREES[0].words]), NLTKParser(parser).parse_one(TREES[0].words)
    theirs = DependencyGraph("\n".join(tree.conllu().splitlines()[2:]), top_relation_label="root")
    assert (
        list(graph.triples()) == list(theirs.triples())
        and graph.tree() == dependency_graph(tree).tree() == theirs.tree()
    )
    phrases = MaxMarginParser("lexical").fit(load_toy_treebank()[:40])
    both = NLTKParser(phrases, k=2)
    assert isinstance(both, ParserI) and both.parse_all(TREES[0].words) == [
        each for each, _ in phrases.k_best(TREES[0].words, 2)
    ]


def test_rows(parser, tagger):
    frame = pd.DataFrame(rows(parser.predict_text(["", TEXT])))
    assert {"lemma", "tag", "feats", "head", "relation"} <= set(frame) and set(frame.document) == {1}
    assert [TEXT[row.start : row.end] for row in frame.itertuples()] == list(frame.word)
    assert rows(tagger.predict_text(TEXT))[-4] == {
        "sentence": 1,
        "id": 1,
        "word": "The",
        "start": 33,
        "end": 36,
        "label": "B-PET",
    }
    assert rows(tagger.entities([[], ["The", "dog", "sleeps"]])) == [
        {"sentence": 1, "start": 0, "end": 2, "label": "PET", "text": "The dog"}
    ]
    assert pd.DataFrame(rows(parser.evaluate(TREES[:5]))).set_index("relation").n_gold["root"] == 5


def test_a_spacy_pipeline(parser, tagger, tmp_path):
    nlp = spacy.blank("en")
    for name, model in ("trees", parser), ("entities", tagger):
        model.save(tmp_path / name)
        nlp.add_pipe("structsvm", name=name, config={"path": str(tmp_path / name)})
    nlp.to_disk(tmp_path / "pipeline")
    (tmp_path / "trees").unlink()
    doc, empty, blank = spacy.load(tmp_path / "pipeline").pipe([TEXT, "", " "])
    assert [(each.text, each.label_) for each in doc.ents] == [("the milk", "FOOD"), ("The dog", "PET")]
    assert len(empty) == 0 and len(blank) == 1
    for sentence, tree in zip(doc.sents, parser.predict_text(TEXT), strict=True):
        tokens = [token for token in sentence if not token.is_space]
        assert [0 if token.dep_ == "ROOT" else tokens.index(token.head) + 1 for token in tokens] == tree.heads
        columns = zip(tree.tags, tree.columns["lemma"], tree.columns["feats"])
        assert [(token.pos_, token.lemma_, str(token.morph)) for token in tokens] == list(columns)


def test_spacys_multiword_tokens_are_expanded(tmp_path):
    DependencyParser().fit([flat("il va au=à+le marché~ .")] * 5).save(tmp_path / "model")
    nlp = spacy.blank("fr")
    nlp.add_pipe("sentencizer")
    nlp.add_pipe("structsvm", config={"path": str(tmp_path / "model")})
    assert [(token.tag_, token.head.i) for token in nlp("il va au marché.")][2:4] == [("à", 1), ("marché", 2)]


def test_spacy_gets_the_entities_of_the_models_own_words_and_the_tags_of_its_own(parser, tmp_path):
    nlp, text = spacy.blank("en"), "She has AT&T shares."
    for name, model in ("tags", parser.tagger_), ("entities", Tagger(C=10).fit_text([text], [[(8, 12, "ORG")]])):
        model.save(tmp_path / name)
        nlp.add_pipe("structsvm", name=name, config={"path": str(tmp_path / name)})
    doc = nlp(text)
    assert [each.text for each in doc.ents] == ["AT&T"] and [each.pos_ for each in doc[:2]] == ["PRON", "VERB"]
