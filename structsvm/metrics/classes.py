"""Scores for classifiers, as plain values for JSON. Labels are text, as in files."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from structsvm.metrics.rates import percent
from structsvm.metrics.tagging import Matches, label_scores


def class_report(gold: Sequence[str], predicted: Sequence[str]) -> dict[str, Any]:
    by_label, confusions = label_scores(gold, predicted)
    n_right = sum(each.n_matched for each in by_label.values())
    return {
        "n_examples": len(gold),
        "accuracy": percent(n_right, len(gold)),
        **_by_label(by_label),
        "confusions": [{"gold": truth, "predicted": guess, "n_examples": n} for truth, guess, n in confusions],
    }


def multi_label_report(gold: Sequence[str], predicted: Sequence[str]) -> dict[str, Any]:
    """Each example's labels are written as `0,2`. The accuracy is that of whole sets."""
    truths = [set(text.split(",")) - {""} for text in gold]
    guesses = [set(text.split(",")) - {""} for text in predicted]
    n_right = sum(truth == guess for truth, guess in zip(truths, guesses))
    n_gold = _counts(truths)
    n_predicted = _counts(guesses)
    n_matched = _counts(map(set.intersection, truths, guesses))
    labels = sorted(n_gold | n_predicted, key=float)
    return {
        "n_examples": len(gold),
        "accuracy": percent(n_right, len(gold)),
        "micro_f1": Matches(n_matched.total(), n_gold.total(), n_predicted.total()).f1,
        **_by_label({label: Matches(n_matched[label], n_gold[label], n_predicted[label]) for label in labels}),
    }


def _counts(sets: Iterable[set[str]]) -> Counter[str]:
    return Counter(chain.from_iterable(sets))


def _by_label(matches: dict[str, Matches]) -> dict[str, Any]:
    macro_f1 = sum(each.f1 for each in matches.values()) / max(len(matches), 1)
    return {"macro_f1": macro_f1, "by_label": {label: each.as_dict() for label, each in matches.items()}}
