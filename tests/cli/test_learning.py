"""The options for partial labels, confidence and the penalty. The sentences here are model-labelled."""

import json

import pytest

from structsvm import Tagger, load
from structsvm.datasets import load_toy_dependencies, load_toy_treebank
from structsvm.io import read_conll, read_dependencies, read_table
from structsvm.io.trees import format_tree

CONLL = "Ann B-PER\nLee I-PER\nsails O\n\nin O\nOslo B-LOC\n\nBo B-PER\nsails O\nin O\nRome B-LOC\n\n"
TABLE = "a,b,kind\n" + "".join(f"{k % 3},{k % 3 == 1:d}.{k},{k % 3 + 1}\n" for k in range(12))


def test_the_options_reach_the_tagger(succeeds):
    options = "--unknown ? --hidden-states 2 --l1 0.01 --class-weight B-PER=2 --class-weight O=0.5 --forbid BIO"
    out = succeeds(f"train tagger train -o model --dev train {options}", train=CONLL + "Eve ?\nsails O\n\n")
    params = {"unknown": "?", "hidden_states": 2, "l1": 0.01, "class_weight": {"B-PER": 2, "O": 0.5}}
    assert load("model").primal_ == Tagger(**params, forbidden="BIO").fit(*read_conll("train")).primal_
    assert "for the last convex fit" in out and "?" not in Tagger.load("model").labels_
    assert json.loads(succeeds("inspect model --json"))["heaviest"]
    assert json.loads(succeeds("evaluate model train --json"))["n_tokens"] == 10


def test_a_taggers_confidence(run, succeeds):
    succeeds("train tagger train -o model --dev train", train=CONLL)
    tagger, words = Tagger.load("model"), ["Ann", "Lee", "sails"]
    (best,), (entities,) = tagger.predict_confidence([words]), tagger.entities([words], confidence=True)
    lines = succeeds("predict model train --confidence").splitlines()
    assert lines[:2] == [f"# confidence = {best.probability:.4g}", f"Ann\tB-PER\t{best.parts[0, 'B-PER']:.4f}"]
    out = succeeds("predict model train --k-best 3 --confidence")
    assert out.count("# rank = 3") == 3
    word, label, chance = out.split("# rank = 2")[1].splitlines()[2].split("\t")
    assert (word, chance) == ("Ann", f"{tagger.predict_marginals(words).nodes[0, tagger.labels_.index(label)]:.4f}")
    record = json.loads(succeeds("predict model text --text --json --confidence --k-best 2", text="Ann Lee sails"))
    assert record["entities"][0]["confidence"] == round(entities[0][1], 4) and record["tokens"][0]["confidence"] > 0.5
    assert [(each["labels"], each["confidence"]) for each in record["k_best"]] == tagger.k_best(
        words, 2, probabilities=True
    )
    succeeds("train tagger train -o raw")
    assert "not calibrated" in run("predict raw train --confidence")[2]


def test_a_tagger_goes_on_from_a_model(succeeds, refused):
    succeeds("train tagger train -o model -C 1", train=CONLL)
    succeeds("train tagger more -o next --from model -C 0.5,1 --dev more", more="in O\nMay B-DATE\n\n")
    assert Tagger.load("next").predict([["in", "May"], ["Ann", "Lee"]]) == [["O", "B-DATE"], ["B-PER", "I-PER"]]
    assert {"May", "Oslo"} <= Tagger.load("next").vocabulary_
    assert "--min-count is settled by --from" in refused("train tagger more -o next --from model --min-count 2")
    assert "--from needs a model of `train classifier`" in refused("train classifier more -o next --from model")


@pytest.mark.parametrize("options", ["", "--hidden-states 2 --l1 0.01", "--class-weight balanced", "--unknown ?"])
def test_a_classifier(succeeds, refused, options):
    succeeds(
        f"train classifier t.csv -o model -C 9 --dev d.csv {options}",
        **{"t.csv": TABLE + "1,1,?\n" * ("?" in options), "d.csv": TABLE},
    )
    rows = [line.split("\t") for line in succeeds("predict model d.csv --k-best 3").splitlines()]
    assert [row[0] for row in rows] == list("123" * 4) and sum(map(float, rows[0][1::2])) == pytest.approx(1, abs=1e-3)
    assert json.loads(succeeds("evaluate model t.csv --json")) == json.loads(succeeds("evaluate model d.csv --json"))
    succeeds("train classifier m.csv -o next --from model", **{"m.csv": "a,b,kind\n-5,-5,4\n"})
    assert load("next").classes_.tolist() == [1, 2, 3, 4] and succeeds("inspect next")
    assert "be a number" in refused("train classifier m.csv -o named --from model", **{"m.csv": TABLE + "5,5,new\n"})


@pytest.mark.parametrize("options", ["--code all_pairs", "--code one_vs_all --joint --decoding margin"])
def test_a_codes_confidence(run, succeeds, options):
    status, _, err = run(f"train classifier t.csv -o model -C 1,9 --dev t.csv {options}", **{"t.csv": TABLE})
    assert status == 0 and "Calibrated on t.csv" in err
    model = load("model")
    chances = model.predict_proba(read_table("t.csv")[0])
    best = [f"{model.classes_[row.argmax()]}\t{row.max():.4f}" for row in chances]
    assert succeeds("predict model t.csv --confidence").splitlines() == best
    rows = [line.split("\t") for line in succeeds("predict model t.csv --k-best 3").splitlines()]
    assert [row[1::2] for row in rows] == [[f"{each:.4f}" for each in sorted(row, reverse=True)] for row in chances]


def test_segments_with_unknown_labels(succeeds):
    succeeds("train tagger train -o model --segments --unknown ? -C 1 --dev train", train=CONLL + "Eve ?\nsails O\n\n")
    expected = Tagger(segments=True, unknown="?", C=1).fit(*read_conll("train"))
    assert load("model").primal_ == expected.primal_ and "?" not in load("model").labels_
    scores = json.loads(succeeds("evaluate model train --json"))
    assert (scores["n_tokens"], scores["token_accuracy"]) == (10, 100)


def test_the_confidence_of_any_labelling(succeeds):
    succeeds("train tagger train -o model --dev train", train=CONLL)
    tagger, words = load("model"), ["Ann", "sails"]
    nodes = tagger.predict_marginals(words, forbidden="BIO").nodes
    for labels, probability in tagger.k_best(words, 3, probabilities=True, forbidden="BIO"):
        found = tagger.confidence_of(words, labels, forbidden="BIO")
        assert found.probability == pytest.approx(probability)
        assert found.parts == pytest.approx({(t, y): nodes[t, tagger.labels_.index(y)] for t, y in enumerate(labels)})


def test_refusals(succeeds, refused):
    succeeds("train one-class t.csv -o model", **{"t.csv": TABLE})
    assert "gives no probabilities" in refused("predict model t.csv --confidence")
    succeeds("train classifier a.svm -o numbered", **{"a.svm": "1 1:1\n-1 2:1\n"})
    assert "the index 5" in refused("train classifier b.svm -o next --from numbered", **{"b.svm": "1 5:2\n"})
    assert "LABEL=WEIGHT" in refused("train classifier t.csv -o other --class-weight 1:2x")
    assert "the label 'x'" in refused("train classifier t.csv -o other --class-weight x=2")
    assert "--unknown does not go with --code" in refused(
        "train classifier t.csv -o other --unknown x --code all_pairs"
    )


def test_a_parsers_confidence(succeeds):
    trees = load_toy_treebank()
    train, dev = ("\n".join(map(format_tree, some)) for some in (trees[:40], trees[40:60]))
    succeeds("train parser train -o model --dev dev", train=train, dev=dev, words=" ".join(words := trees[70].leaves()))
    ranked = load("model").k_best(words, 2, probabilities=True)
    assert (
        succeeds("predict model words --k-best 2") == "".join(f"{p:.4g}\t{format_tree(y)}\n" for y, p in ranked) + "\n"
    )
    record = json.loads(succeeds("predict model words --confidence --json"))
    assert record["confidence"] == ranked[0][1] <= record["brackets"][0]["confidence"] and load("model").temperature_


def test_a_dependency_parsers_confidence_and_partial_trees(succeeds, tmp_path):
    trees = load_toy_dependencies()
    trees[0].heads[0] = None
    train, dev = ("".join(tree.conllu() for tree in some) for some in (trees[:40], trees[40:50]))
    assert "last convex fit" in succeeds(
        "train dependency-parser train -o model --dev dev --partial", train=train, dev=dev
    )
    (tmp_path / "out").write_text(out := succeeds("predict model dev --confidence"))
    assert [tree.heads for tree in read_dependencies("out")] == [
        tree.heads for tree in load("model").predict(trees[40:50])
    ]
    assert out.count("Confidence=") == sum(map(len, trees[40:50])) and out.count("# confidence = ") == 10
    assert len(json.loads(succeeds("predict model dev --k-best 2 --json").splitlines()[0])["k_best"]) == 2


@pytest.mark.parametrize("kind", ["parser", "dependency-parser"])
def test_a_parser_goes_on_from_a_model(kind, succeeds, refused):
    trees = load_toy_treebank() if kind == "parser" else load_toy_dependencies()
    texts = [format_tree(tree) + "\n" if kind == "parser" else tree.conllu() for tree in trees]
    succeeds(f"train {kind} old -o model --l1 0.001", old="".join(texts[:10]), new="".join(texts[10:60]))
    succeeds(f"train {kind} new --from model -o later -C 0.1")
    expected = load("model").set_params(C=0.1).partial_fit(trees[10:60])
    assert (load("later").primal_, load("later").l1) == (pytest.approx(expected.primal_), 0.001)
    assert "Chose C" in succeeds(f"train {kind} new --from model -o later -C 0.01,0.1 --dev old")
    for option in ["--features basic", "--no-prune"] if kind == "parser" else ["--no-projective", "--n-candidates 3"]:
        assert "settled by --from" in refused(f"train {kind} new --from model -o later {option}")
    succeeds("train tagger words -o tagger", words=CONLL)
    assert "tagger is one of `train tagger`" in refused(f"train {kind} new --from tagger -o later")
