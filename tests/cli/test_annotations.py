"""From an annotation tool and back."""

import json

import pytest

from structsvm import Tagger
from structsvm.io import read_jsonl

TEXTS = ["Ada King saw Oslo. We left.", "We saw 👍 Ada King in New York."]
SPANS = [[(0, 8, "PER"), (13, 17, "LOC")], [(9, 17, "PER"), (21, 29, "LOC")]]
TOOLS = {
    "doccano": lambda text, spans: {"id": 1, "text": text, "label": [list(span) for span in spans]},
    "doccano with relations": lambda text, spans: {
        "text": text,
        "entities": [
            {"id": k, "label": label, "start_offset": a, "end_offset": b} for k, (a, b, label) in enumerate(spans)
        ],
        "relations": [],
    },
    "spaCy's pairs": lambda text, spans: [text, {"entities": [list(span) for span in spans]}],
    "Prodigy": lambda text, spans: {
        "text": text,
        "tokens": [{"text": text}],
        "spans": [{"start": a, "end": b, "label": label} for a, b, label in spans],
        "answer": "accept",
    },
    "Label Studio": lambda text, spans: {
        "text": text,
        "label": [{"start": a, "end": b, "text": text[a:b], "labels": [label]} for a, b, label in spans],
    },
}


def lines(records):
    return "".join(json.dumps(each) + "\n" for each in records)


@pytest.mark.parametrize("tool", TOOLS)
def test_a_tool_gets_back_its_own_format(tool, succeeds):
    records = list(map(TOOLS[tool], TEXTS, SPANS))
    succeeds("train tagger train --dev train -o model -q -C 10", train=lines(records))
    blank = lines(TOOLS[tool](text, []) for text in TEXTS)
    assert list(map(json.loads, succeeds("predict model blank", blank=blank).splitlines())) == records
    assert json.loads(succeeds("evaluate model train --json"))["chunks"]["f1"] == 100
    for layout in (
        json.dumps(records),
        json.dumps(records, indent=2),
        "\n\n".join(json.dumps(each, indent=1) for each in records),
    ):
        written = succeeds("predict model other", other=layout)
        assert read_jsonl("other") == (TEXTS, SPANS) and list(map(json.loads, written.splitlines())) == records
    succeeds("train tagger train -o model --from model -q")
    found = succeeds("predict model text --text --jsonl", text="\n\n".join(TEXTS))
    assert succeeds("predict model found", found=found) == found and read_jsonl("found") == (TEXTS, SPANS)


@pytest.mark.parametrize("tags", [["B-PER", "O"], [1, 0]])
def test_tokens_with_tags(tags, succeeds):
    record = {"id": "0", "tokens": ["Ada", "left"], "pos_tags": [7, 8], "ner_tags": tags}
    succeeds("train tagger train.jsonl -o model -q", **{"train.jsonl": lines([record] * 3)})
    assert json.loads(succeeds("predict model a", a=lines([{"tokens": ["Ada", "left"]}])))["ner_tags"] == tags
    assert json.loads(succeeds("evaluate model train.jsonl --json"))["token_accuracy"] == 100
    assert read_jsonl("train.jsonl", key="pos_tags")[1][0] == ["7", "8"]


def test_nested_entities_and_a_model_of_columns(succeeds):
    record = {"text": "The Bank of Oslo shut.", "label": [[4, 16, "ORG"], [12, 16, "LOC"]]}
    succeeds("train tagger train -o model -q -C 10", train=lines([record]))
    assert json.loads(succeeds("predict model train")) == record
    tokens = zip("The Bank of Oslo shut .".split(), "O B-ORG I-ORG I-ORG O O".split())  # noqa: SIM905
    succeeds("train tagger columns -o model -q -C 10", columns="".join(f"{a} -X- _ {b}\n" for a, b in tokens))
    assert json.loads(succeeds("predict model train"))["label"] == [[4, 16, "ORG"]]
    assert "Bank\tB-ORG\t4\t8" in succeeds("predict model text --text", text=record["text"])


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ('{"text": "Ada", "label": [[0, 9, "PER"]]}', "line 2: the entity (0, 9, 'PER') ends after its text"),
        (
            '{"text": "Ada Lo Bo", "label": [[0, 6, "A"], [4, 9, "B"]]}',
            "line 2: the entities (0, 6, 'A') and (4, 9, 'B') cross",
        ),
        ('{"text": "Ada", "label": ["positive"]}', "line 2: expected an entity with a start"),
        (
            '{"text": "👍 Ada x", "spans": [{"start": 3, "end": 6, "text": "Ada", "label": "A"}]}',
            "has the offsets of 'da '",
        ),
        ('{"data": {"text": "Ada"}, "annotations": []}', "Label Studio's full JSON"),
        ('{"tokens": ["Ada"], "ner_tags": [1]}', "some records have tokens and others a text"),
        ('{"text": "Ada", ', "line 2: the record is not valid JSON"),
        ('{"sentence": "Ada"}', "it has ['sentence']"),
    ],
    ids=range(8),
)
def test_a_bad_record_is_named(bad, message, refused):
    assert message in refused("train tagger bad -o model", bad='{"text": "Bo", "label": [[0, 2, "PER"]]}\n' + bad)


def test_other_exports_are_not_misread(refused, run):
    assert "brat" in refused("train tagger a.ann -o model", **{"a.ann": "T1\tPER 0 3\tAda\nT2\tLOC 8 12\tOslo\n"})
    assert "give --label-column" in refused("train tagger b -o model", b='{"text": "Ada", "marks": [[0, 3, "A"]]}')
    assert "only a tagger reads" in refused("train classifier b -o model")
    rejected = lines([{"text": "Ada left", "spans": [], "answer": answer} for answer in ("accept", "reject")])
    assert "1 records are left out" in run("train tagger c -o model", c=rejected)[2]


def test_fit_text_keeps_every_entity():
    texts = ["An anti-Oslo rally at St. Olav. Hall ended.", "Berliners like Rome ."]
    spans = [[(8, 12, "LOC"), (22, 36, "LOC")], [(0, 6, "LOC"), (14, 20, "LOC")]]
    with pytest.warns(UserWarning) as caught:
        tagger = Tagger(C=10).fit_text(texts, spans)
    assert [str(each.message) for each in caught] == [
        "2 of the entities start or end inside a word, which is cut there so that they are kept; "
        "the first is 'Oslo', in example 0",
        "1 of the entities go on past what looks like the end of a sentence, where a prediction would stop; "
        "the first is 'St. Olav. Hall', in example 0",
        "1 of the entities start or end with a space, which is left out of them; the first is ' Rome ', in example 1",
    ]
    assert tagger.predict([["Berlin", "ers", "like", "Rome", "."]]) == [["B-LOC", "O", "O", "B-LOC", "O"]]
    assert (
        tagger.entities([["An", "anti-", "Oslo", "rally", "at", "St.", "Olav", ".", "Hall", "ended", "."]])[0][1].text
        == "St. Olav . Hall"
    )
    assert tagger.predict_text("An anti-Oslo rally")[0].entities == [(8, 12, "LOC", "Oslo")]
    with pytest.raises(ValueError, match=r"example 1: the entity \(0, 99, 'X'\) ends after its text"):
        Tagger().fit_text(texts, [[], [(0, 99, "X")]])


def test_a_record_is_answered_in_the_form_of_its_own_tool(succeeds, run):
    empty = {"text": "", "tokens": [], "spans": []}
    succeeds("train tagger train -o model -q", train=lines([{"text": "Ada left", "label": [[0, 3, "PER"]]}, empty]))
    tokens = [{"text": "Ada", "start": 0, "end": 3}, {"text": "left", "start": 4, "end": 8}]
    given = [empty, {"text": "Ada left", "tokens": tokens, "spans": [], "relations": [{"head": 0, "child": 1}]}]
    _, out, err = run("predict model new", new="# my export\n" + lines(given))
    first, second = map(json.loads, out.splitlines())
    assert first == empty and second["relations"] == [] and "line 3: relations are left out" in err
    assert second["spans"] == [{"start": 0, "end": 3, "label": "PER", "token_start": 0, "token_end": 0}]


def test_spaces_around_a_label_are_not_part_of_it(tmp_path):
    entities = [[0, 3, " PER"], {"start": 8, "end": 11, "label": "PER "}]
    (tmp_path / "texts.jsonl").write_text(json.dumps({"text": "Ada met Bob", "entities": entities}))
    assert read_jsonl(tmp_path / "texts.jsonl")[1] == [[(0, 3, "PER"), (8, 11, "PER")]]
