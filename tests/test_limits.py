"""Input past a limit is refused before the work starts, and long input takes bounded memory."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from toys import at_temperature

from structsvm import DependencyParser, MaxMarginParser, MulticlassSVM, OutputCodeSVM, StructuredSVM, Tagger, limits
from structsvm.cli import main
from structsvm.datasets import load_toy_dependencies, load_toy_treebank
from structsvm.estimators import splitting
from structsvm.grammar import Grammar
from structsvm.parsing import cnf
from structsvm.structures import Chain, DependencyTree, Graph, MultiLabel, Segments, heads

WORDS = ["the", "dog", "saw", "a", "cat"] * 5


@pytest.fixture(scope="module")
def parser():
    return at_temperature(DependencyParser(projective=True).fit(load_toy_dependencies()[:20]), 0.5)


def peak_bytes(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_the_manual_has_the_limits():
    page = (Path(__file__).parent.parent / "docs/reference/limits.md").read_text(encoding="utf-8")
    values = [value for name, value in vars(limits).items() if name.isupper()] + [heads.MAX_WORDS, cnf.MAX_WORDS]
    assert all(f"| {value:,} |" in page for value in values)


def test_every_model_refuses_too_large_a_k(parser):
    models = [parser, Tagger().fit([WORDS], [WORDS]), MaxMarginParser("basic").fit(load_toy_treebank()[:5])]
    asked = [(model, WORDS) for model in (*models, Grammar.bundled("english"))]
    asked += [(model.fit(np.eye(3), [0, 1, 2]), np.ones(3)) for model in (MulticlassSVM(), OutputCodeSVM())]
    for model, x in asked:
        with pytest.raises(ValueError, match="the limit of 10,000"):
            model.k_best(x, 10**9)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("model", [MulticlassSVM(), OutputCodeSVM(), MulticlassSVM(labels=range(100_000))], ids=type)
def test_too_many_classes(model):
    with pytest.raises(ValueError, match="100,000 labels, over the limit of 20,000"):
        model.fit(np.ones((100_000, 1)), np.arange(100_000))


@pytest.mark.parametrize(
    "structure, x, y",
    [
        (Chain(), np.ones((6000, 1)), range(6000)),
        (Chain(hidden_states=100), np.ones((60, 1)), range(60)),
        (Graph(), (np.ones((6000, 1)), [(0, 1)]), range(6000)),
        (Segments(), np.ones((6000, 1)), [(t, t + 1, t) for t in range(6000)]),
    ],
    ids=["chain", "hidden", "graph", "segments"],
)
def test_too_many_labels_for_pairs(structure, x, y):
    with pytest.raises(ValueError, match="over the limit of 5,000"):
        StructuredSVM(structure).fit([x], [list(y)])


@pytest.mark.parametrize("edges, n_labels", [(None, 100_000), ("full", 100_000), ("tree", 6000)])
def test_too_many_labels_in_a_set(edges, n_labels):
    with pytest.raises(ValueError, match="labels, over the limit"):
        StructuredSVM(MultiLabel(edges)).fit(np.ones((2, 1)), np.ones((2, n_labels), int))


def test_a_long_sentence_is_refused_before_any_is_decoded(parser, tmp_path, capsys, monkeypatch):
    model = StructuredSVM(DependencyTree()).fit([["a", "b"]], [[0, 1]])
    parser.save(tmp_path / "model")
    (tmp_path / "text").write_text("a dog\n" * 3000 + "a " * 401)
    monkeypatch.setattr(DependencyTree, "decode_batch", lambda *_: pytest.fail("it decoded"))
    for each in (model, parser):
        with pytest.raises(ValueError, match=r"example 300: .*401.*limit of 400"):
            each.predict([["a"]] * 300 + [["a"] * 401])
    assert main(["predict", str(tmp_path / "model"), str(tmp_path / "text")]) == 2
    assert "line 3001" in capsys.readouterr().err


def test_a_projective_trees_confidence_takes_the_square_of_its_length_in_memory(parser):
    parser.predict_confidence([WORDS])
    (found,), peak = peak_bytes(lambda: parser.predict_confidence([WORDS * 10]))
    assert peak < 1500 * 250**2 and len(found.parts) == 250


@pytest.mark.filterwarnings("ignore:the sentence at character")
def test_a_long_paragraph_is_split_in_pieces_as_it_would_be_whole(parser, monkeypatch):
    text = " ".join(tree.text for tree in load_toy_dependencies()[:200])
    whole = parser.split_text(text)
    monkeypatch.setattr(splitting, "_CHARACTERS_AT_A_TIME", 500)
    assert parser.split_text(text) == whole
    endless = "the dog saw a cat " * 3000
    pieces, peak = peak_bytes(lambda: parser.split_text(endless))
    assert " ".join(each.text for each in pieces) == endless.strip() and peak < 100 * len(endless)


def test_a_tagger_cuts_raw_text_that_has_no_end():
    with pytest.warns(UserWarning, match="over the limit of 2,000"):
        pieces = Tagger().fit([WORDS], [WORDS]).predict_text("the dog saw a cat " * 900)
    assert [len(each.words) for each in pieces] == [2000, 2000, 500]
