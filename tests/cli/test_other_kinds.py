"""Transducers, rankers and nested spans, from files."""

import json

LEXICON = "cat\tk a t\ntax\tt a k s\nat\ta t\nact\ta k t\naxe\ta k s\n"
RANKING = "2 qid:1 1:3 2:1\n1 qid:2 1:9\n0 qid:1 1:1 2:1 # a note\n0 qid:2 1:8 2:2\n1 qid:1 1:2\n"
LAYERS = "Bank B-ORG O\nof I-ORG O\nOslo I-ORG B-LOC\nclosed O O\n\nin O O\nOslo B-LOC O\n"


def test_a_transducer(succeeds, refused):
    succeeds("train transducer lexicon -o model -C 1,10 --dev lexicon", lexicon=LEXICON)
    assert succeeds("predict model words", words="tact\n\ntaxe\tignored\n") == "tact\tt a k t\ntaxe\tt a k s\n"
    assert succeeds("predict model words --k-best 2").startswith("tact\tt a k t\t")
    assert json.loads(succeeds("evaluate model test --json", test="cat k a t\nat a k\n"))["word_error"] == 50
    assert "Transducer" in succeeds("inspect model")
    assert "long, line 6" in refused("train transducer long -o other", long=LEXICON + "a" * 2000 + "\ta t\n")


def test_a_ranker(succeeds, refused):
    succeeds("train ranker rows -o model -C 1,10 --dev rows", rows=RANKING)
    scores = list(map(float, succeeds("predict model rows").split()))
    assert scores[0] > scores[4] > scores[2] and scores[1] > scores[3]
    assert succeeds("evaluate model rows rows") == "NDCG@10 1.0000, MAP 1.0000, pairs in order 1.0000, on 4 queries.\n"
    assert "RankSVM" in succeeds("inspect model")
    assert "line 6" in refused("train ranker mixed -o other", mixed=RANKING + "1 1:2\n")


def test_layers_of_spans(succeeds, refused):
    assert "--layers" in refused("train tagger layers -o model", layers=LAYERS)
    succeeds("train tagger layers --layers 2 -o model -C 10 --dev layers")
    words = "".join(line.partition(" ")[0] + "\n" for line in LAYERS.splitlines())
    assert succeeds("predict model words", words=words).split() == LAYERS.split()
    assert succeeds("predict model layers").splitlines()[2] == "Oslo I-ORG B-LOC I-ORG B-LOC"
    assert json.loads(succeeds("evaluate model layers --json"))["chunks"]["n_matched"] == 3
    assert "F1 100.00" in succeeds("evaluate model layers")
    record = json.loads(succeeds("predict model text --text --confidence", text="Bank of Oslo closed"))
    assert [(each["text"], each["confidence"] > 0.5) for each in record["entities"]] == [
        ("Bank of Oslo", True),
        ("Oslo", True),
    ]
    assert "NestedSpans" in succeeds("inspect model")
    crossing = "a B-X O\nb I-X B-Y\nc O I-Y\n"
    assert "line 1: in this sentence's layers" in refused("evaluate model crossing", crossing=crossing)
