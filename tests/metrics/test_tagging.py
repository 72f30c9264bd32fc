import json
import random

import numpy as np
import pytest
from seqeval import scheme
from seqeval.metrics import accuracy_score, classification_report

from structsvm.metrics import tagging_scores


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("letters", "strict"),
    [("BI", None), ("IE", None), ("BIES", None), ("BI", scheme.IOB2), ("BIES", scheme.IOBES), ("BILU", scheme.BILOU)],
)
def test_agreement_with_seqeval(letters, strict, seed):
    rng = random.Random(seed)
    labels = ["O"] + [f"{letter}-{name}" for letter in letters for name in ("NP", "WORK-OF-ART")]
    gold = [rng.choices(labels, k=rng.randint(1, 9)) for _ in range(80)]
    predicted = [[label if rng.random() < 0.7 else rng.choice(labels) for label in row] for row in gold]
    scores = tagging_scores(gold, predicted, strict=bool(strict))
    report = classification_report(
        gold, predicted, output_dict=True, zero_division=0, mode=strict and "strict", scheme=strict
    )
    assert scores.token_accuracy == pytest.approx(100 * accuracy_score(gold, predicted))
    assert set(scores.by_type) == {name for name in report if not name.endswith(" avg")}
    for name, ours in (scores.by_type | {"micro avg": scores.chunks}).items():
        theirs = [100 * report[name][rate] for rate in ("precision", "recall", "f1-score")]
        assert [ours.precision, ours.recall, ours.f1] == pytest.approx(theirs)
        assert ours.n_gold == report[name]["support"]


def test_a_chunk_that_starts_inside_counts_only_by_conllevals_rules():
    lenient, strict = (tagging_scores([["B", "I"]], [["I", "I"]], strict=strict) for strict in (False, True))
    assert (lenient.rules, lenient.chunks.f1, strict.rules, strict.chunks.f1) == ("conlleval", 100, "IOB2", 0)


def test_a_chunk_ends_with_its_sequence():
    assert tagging_scores([["B-X"], [], ["I-X"]], [["B-X"], [], ["I-X"]]).chunks.n_gold == 2


def test_labels_that_are_not_chunk_tags():
    scores = tagging_scores([np.array([7, 7, 40]), np.array([7])], [[40, 40, 7], [7]])
    assert (scores.token_accuracy, scores.sequence_accuracy, scores.chunks, scores.by_type) == (25, 50, None, {})
    assert scores.confusions == ((7, 40, 2), (40, 7, 1))
    plain = json.loads(json.dumps(scores.as_dict()))
    assert plain["confusions"][0] == {"gold": 7, "predicted": 40, "n_tokens": 2}
    assert (plain["by_label"]["7"]["precision"], plain["by_label"]["7"]["n_gold"]) == (50, 3)


def test_a_slip_among_chunk_tags_is_reported():
    labels = [["B-NP", "I-NP", "0"]]
    with pytest.warns(UserWarning, match="the label '0'"):
        assert tagging_scores(labels, labels).chunks is None
    with pytest.raises(ValueError, match="the label '0'"):
        tagging_scores(labels, labels, strict=True)


@pytest.mark.parametrize(
    ("gold", "predicted", "message"),
    [
        ([["O"]], [], "1 gold and 0 predicted"),
        ([["O"], ["O"]], [["O"], []], "sequence 1 has 1 gold labels and 0"),
        ([], [], "no labels"),
        (["B-NP"], ["B-NP"], "must be a list of labels"),
    ],
)
def test_faults(gold, predicted, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tagging_scores(gold, predicted)


def test_unknown_labels_are_left_out_and_join_no_chunks():
    gold, predicted = [["?", "B-X"], ["B-X", "O"]], [["B-X", "I-X"], ["B-X", "O"]]
    scores = tagging_scores(gold, predicted, unknown="?")
    assert (scores.n_tokens, round(scores.token_accuracy), scores.chunks.n_gold, scores.chunks.f1) == (3, 67, 1, 100)
    assert tagging_scores(gold[:1], predicted[:1], unknown="?").chunks is None
