"""The trees here are model-labelled."""

import copy
import pickle
import warnings

import nltk
import numpy as np
import pytest
from nltk import Tree
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from structsvm import MaxMarginParser, StructuredSVM, load
from structsvm.datasets import load_toy_treebank
from structsvm.grammar import Grammar
from structsvm.io import read_trees
from structsvm.metrics import evalb
from structsvm.parsing.search import FallbackWarning
from structsvm.persistence.model_file import ModelFileError, read_model, write_model
from structsvm.structures import Parse

TREES = load_toy_treebank()
TRAIN, TEST, FEW = TREES[:150], TREES[250:], TREES[:12]
WORDS = [tree.leaves() for tree in TEST]
SENTENCE = ["I", "put", "the", "milk", "in", "the", "basket", "."]


@pytest.fixture(scope="module")
def parser():
    return MaxMarginParser().fit(TRAIN)


@pytest.fixture(scope="module")
def small():
    return MaxMarginParser(tol=0.01).fit(FEW)


def brackets(tree, start=0):
    found = {(tree.label(), start, start + len(tree.leaves()))}
    for child in tree if isinstance(tree[0], Tree) else ():
        found |= brackets(child, start)
        start += len(child.leaves())
    return found


def test_it_parses_new_sentences(parser):
    parsed = parser.predict(WORDS)
    assert [tree.leaves() for tree in parsed] == WORDS
    assert {tree.label() for tree in parsed} == {"ROOT"}
    under_top = ([Tree("TOP", list(tree)) for tree in trees] for trees in (TEST, parsed))
    assert 100 * parser.score(TEST) == pytest.approx(evalb(*under_top, count_failures=True).f1)
    assert parser.evaluate(TEST).f1 > 70
    assert copy.copy(parser).set_params(n_jobs=2).predict(WORDS) == parsed


def test_the_certificate_describes_the_weights(parser):
    assert parser.certificate_ == "pruned"
    assert parser.dual_ < parser.objective(TRAIN) == pytest.approx(parser.primal_)
    assert parser.gap_ <= parser.tol


def test_given_tags_are_kept_and_help(parser):
    tagged = [tree.pos() for tree in TEST]
    with pytest.warns(UserWarning, match="never saw the given tags 'THING'"):
        parsed = parser.predict([odd := [("I", "PRP"), ("like", "VBP"), ("tea", "THING"), (".", ".")], *tagged])
    assert [tree.pos() for tree in parsed] == [odd, *tagged]
    assert evalb(TEST, parsed[1:]).f1 > evalb(TEST, parser.predict(WORDS)).f1
    ranked = [str(tree) for tree, _ in parser.k_best(odd, 30)]
    assert len(ranked) == len(set(ranked)) > 0


def test_k_best_and_brackets(parser):
    ranked = parser.k_best(SENTENCE, 3)
    scores, best = [score for _, score in ranked], ranked[0][0]
    assert best == parser.predict([SENTENCE])[0]
    assert len(scores) > 1 and scores == sorted(scores, reverse=True)
    ((having, _),) = parser.k_best(SENTENCE, 1, required=[("NP", 2, 7)])
    ((lacking, _),) = parser.k_best(SENTENCE, 1, forbidden=[("NP", 2, 7)])
    assert ("NP", 2, 7) in brackets(having) - brackets(lacking)
    assert best in (having, lacking)
    assert parser.k_best(SENTENCE, 1, required=[(1, 3), (2, 4)]) == []


def test_a_sentence_with_no_parse_gets_a_flagged_tree():
    parser = MaxMarginParser("basic", grammar=Grammar.from_string("S -> A B\nA -> 'a'\nB -> 'b'"))
    parser.fit([Tree.fromstring("(S (A a) (B b))")])
    with pytest.warns(FallbackWarning, match="2 of 3 sentences .* sentence 1"):
        parsed = parser.predict([["a", "b"], ["b", "a"], ["c"]])
    assert [tree.fallback for tree in parsed] == [False, True, True]
    assert parsed[1].pos() == [("b", "B"), ("a", "A")]
    assert parsed[2].leaves() == ["c"]


@pytest.mark.parametrize("features", ["basic", "lexical", "default"])
@pytest.mark.parametrize(
    "text", ["(S (句 (名 猫) (助 が)) (動 寝る))", "( (S (VP (VB Go))))", "(NP (NN tea) and (NN cake))"]
)
def test_a_treebank_of_one_tree(features, text):
    tree = Tree.fromstring(text)
    assert MaxMarginParser(features, C=1.0).fit([tree]).predict([tree.leaves()]) == [tree]


def test_a_raw_bracket_is_the_treebanks_bracket():
    tree = Tree.fromstring("(NP (NN tea) (PRN (-LRB- -LRB-) (NN milk) (-RRB- -RRB-)))")
    parser = MaxMarginParser().fit([tree])
    ((raw, score),), ((_, expected),) = (parser.k_best(x, 1) for x in (["tea", "(", "milk", ")"], tree.leaves()))
    assert raw == tree and score == pytest.approx(expected)


def test_trees_from_an_nltk_reader(tmp_path, monkeypatch):
    (tmp_path / "a.mrg").write_text("( (S (NP-SBJ (-NONE- *)) (VP (VB Sit) (PRT (RP down))) (. .)) )\n")
    monkeypatch.setattr(nltk.data, "path", [str(tmp_path)])
    trees = nltk.corpus.BracketParseCorpusReader(str(tmp_path), ["a.mrg"]).parsed_sents()
    parsed = MaxMarginParser().fit(trees).predict([["Sit", "down", "."]])
    assert parsed == [Tree.fromstring("(S (VP (VB Sit) (PRT (RP down))) (. .))")]


def test_the_longest_wsj_sentence(data_dir):
    trees = read_trees(data_dir / "nltk_data/corpora/treebank/combined/wsj_0096.mrg", clean=True)
    words = max((tree.leaves() for tree in trees), key=len)
    (tree,) = MaxMarginParser().fit([tree for tree in trees if len(tree.leaves()) < 40]).predict([words])
    assert len(words) == 249 and tree.leaves() == words and not tree.fallback


def test_pickle_clone_and_model_file(small, tmp_path):
    small.save(tmp_path / "model")
    sentences = [tree.leaves() for tree in FEW]
    for other in (pickle.loads(pickle.dumps(small)), load(tmp_path / "model"), clone(small).fit(FEW)):
        assert other.get_params() == small.get_params()
        assert other.primal_ == small.primal_
        assert other.predict(sentences) == small.predict(sentences)


def test_grid_search():
    grid = {"markov_order": np.arange(2), "C": [0.1]}
    search = GridSearchCV(MaxMarginParser("basic"), grid, cv=[(range(12), range(6))], error_score="raise").fit(FEW)
    assert search.best_score_ == search.best_estimator_.score(FEW[:6]) > 0.8


def test_a_warm_start_continues(small):
    again = copy.deepcopy(small).set_params(warm_start=True).fit(FEW)
    assert again.n_iter_ < small.n_iter_
    assert again.dual_ >= small.dual_ - 1e-9


def test_a_warm_start_notices_new_tags(small):
    renamed = [Tree.fromstring(str(tree).replace("(DT", "(DET")) for tree in FEW]
    again, afresh = copy.deepcopy(small).set_params(warm_start=True).fit(renamed), clone(small).fit(renamed)
    assert again.tagger_.labels_ == afresh.tagger_.labels_ and "DET" in again.tagger_.labels_
    assert max(again.dual_, afresh.dual_) <= min(again.primal_, afresh.primal_)


def test_own_functions_are_handed_to_load(tmp_path):
    own = {"span_features": lambda words, tags, s, e: [words[s]], "rule_features": lambda words, tags, i: {"i": i / 9}}
    parser = MaxMarginParser("basic", span_loss=lambda *_: 2, **own).fit(FEW)
    parser.save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"load\(path, rule_features=\.\.\.\)$"):
        load(tmp_path / "model", span_features=own["span_features"])
    assert load(tmp_path / "model", **own).k_best(SENTENCE, 3) == parser.k_best(SENTENCE, 3) != []


LEARNED = "model_ structure attributes "


@pytest.mark.parametrize(
    ("place", "change"),
    [
        (LEARNED + "cnf_ binary", lambda rules: rules + 1000),
        (LEARNED + "cnf_ binary", lambda rules: rules - 1000),
        (LEARNED + "cnf_ binary", lambda rules: rules[1:]),
        (LEARNED + "cnf_ symbols", lambda symbols: symbols[1:]),
        (LEARNED + "cnf_ root_counts", lambda counts: counts[:, None]),
        (LEARNED + "cnf_ leaf_counts", lambda counts: -counts),
        (LEARNED + "cnf_ lexicon", lambda lexicon: lexicon | {"the": {"?": 50}}),
        (LEARNED + "filter_ seen", lambda seen: seen[:, :, 1:]),
        (LEARNED + "filter_ seen", lambda seen: seen * 7),
        (LEARNED + "featuriser_ tables", lambda tables: tables[1:]),
        (LEARNED + "featuriser_ tables", lambda tables: [each | {"templates": ["hue[s]"]} for each in tables]),
        (LEARNED + "featuriser_ tables", lambda tables: [each | {"keys": each["keys"][1:]} for each in tables]),
        (LEARNED + "featuriser_ own", lambda _: [["a", "a"], []]),
        (LEARNED + "features", lambda _: "rich"),
        ("_tagger", lambda _: None),
        ("_tagger model_ scorer size", lambda size: size - 1),
        ("_tagger model_ scorer values", lambda values: values * np.nan),
        ("_tagger model_ scorer steps", lambda steps: steps[1:]),
        ("model_ scorer values", lambda values: values[1:]),
    ],
)
def test_a_damaged_file_is_refused_at_loading(small, tmp_path, place, change):
    small.save(path := tmp_path / "model")
    content = read_model(path)
    *outer, last = place.split()
    holder = content["state"]
    for key in outer:
        holder = holder[key]
    holder[last] = change(holder[last])
    write_model(path, content)
    with pytest.raises(ModelFileError, match="is damaged"):
        load(path)


@pytest.mark.parametrize(
    ("sentence", "message"),
    [
        ("a sentence", "split it into words"),
        (TREES[0], "use its leaves"),
        ([], "it has 0 words"),
        (["a"] * 501, "it has 501 words.* 500"),
        (["a", ("b", "NN")], "expected all words or all"),
    ],
)
def test_a_bad_sentence_is_named(small, sentence, message):
    with pytest.raises(ValueError, match=f"sentence 1: .*{message}"):
        small.predict([SENTENCE, sentence])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([[]], "the treebank is empty"),
        ([WORDS], "tree 0: expected an nltk.Tree"),
        ([[TREES[0], Tree.fromstring("(S (-NONE- *))")]], "tree 1: it has no words"),
        ([[Tree("S", [("a", "DT")])]], "tree 0: its leaves must be words"),
        ([[Tree("S", [Tree("N", ["a"])] * 501)]], "tree 0: it has 501 words"),
        ([WORDS[:2], TEST[1:3]], "tree 0: its words are not those of its sentence"),
    ],
)
def test_a_bad_treebank_is_named(data, message):
    with pytest.raises(ValueError, match=message):
        MaxMarginParser().fit(*data)


@pytest.mark.parametrize("method", ["predict", "score", "evaluate", "objective"])
def test_use_before_fit(method):
    with pytest.raises(NotFittedError):
        getattr(MaxMarginParser(), method)(FEW)


def test_a_trees_tags_are_the_taggers():
    """So few trees have few rules, and the best parse often uses a tag that the tagger thought less likely."""
    trees = load_toy_treebank()
    parser, sentences = MaxMarginParser().fit(trees[:15]), [tree.leaves() for tree in trees[100:200]]
    with warnings.catch_warnings(action="ignore", category=FallbackWarning):
        found = parser.predict(sentences)
    assert [[tag for _, tag in tree.pos()] for tree in found] == parser.tagger_.predict(sentences)


def test_class_weights_are_those_of_the_structure():
    trees, options = load_toy_treebank()[:10], {"C": 0.1, "tol": 1e-4, "class_weight": {"NP": 3}}
    weighted = MaxMarginParser("basic", **options).fit(trees)
    structure = StructuredSVM(Parse("basic"), **options).fit([tree.leaves() for tree in trees], trees)
    assert weighted.primal_ == pytest.approx(structure.primal_, rel=1e-3)
    assert weighted.dual_ > MaxMarginParser("basic", C=0.1).fit(trees).primal_
