"""The scores that `evaluate` gives to labels, as plain data and as tables."""

from collections import Counter
from itertools import chain
from typing import Any

from structsvm.cli.report import results, table
from structsvm.metrics.rates import percent
from structsvm.metrics.tagging import Matches, label_scores

_N_CONFUSIONS = 10


def of_classes(gold: list[list[str]], predicted: list[list[str]]) -> dict[str, Any]:
    by_label, confusions = label_scores([y for (y,) in gold], [y for (y,) in predicted])
    return {
        "n_examples": len(gold),
        "accuracy": percent(sum(each.n_matched for each in by_label.values()), len(gold)),
        "macro_f1": sum(each.f1 for each in by_label.values()) / len(by_label),
        "by_label": {label: each.as_dict() for label, each in by_label.items()},
        "confusions": [{"gold": truth, "predicted": guess, "n_examples": n} for truth, guess, n in confusions],
    }


def of_sets(gold: list[list[str]], predicted: list[list[str]]) -> dict[str, Any]:
    """Score multi-label examples, each written as `0,2`. The accuracy is that of whole sets."""
    truths, guesses = ([set(filter(None, y.split(","))) for (y,) in side] for side in (gold, predicted))
    counts = [Counter(chain.from_iterable(sets)) for sets in (map(set.intersection, truths, guesses), truths, guesses)]
    by_label = {label: Matches(*(each[label] for each in counts)) for label in sorted(counts[1] | counts[2], key=float)}
    return {
        "n_examples": len(gold),
        "accuracy": percent(sum(map(set.__eq__, truths, guesses)), len(gold)),
        "micro_f1": Matches(*(each.total() for each in counts)).f1,
        "macro_f1": sum(each.f1 for each in by_label.values()) / max(len(by_label), 1),
        "by_label": {label: each.as_dict() for label, each in by_label.items()},
    }


def of_outliers(gold: list[Any], predicted: list[list[str]]) -> dict[str, Any]:
    """Without a label for every example, there is only the count."""
    counts = {"n_examples": len(predicted), "n_outliers": predicted.count(["-1"])}
    return counts | of_classes(gold, predicted) if all(gold) else counts


def show(scores: dict[str, Any]) -> None:
    console, chunks = results(), scores.get("chunks")
    if rows := scores["by_type"] if chunks else scores.get("by_label"):
        headings = ["Chunk" if chunks else "Label", "Prec.", "Recall", "F1", "Match", "Gold", "Predicted"]
        console.print(table(headings, [[name or "(none)", *_cells(row)] for name, row in rows.items()]))
    if confusions := [list(each.values()) for each in scores.get("confusions", ())[:_N_CONFUSIONS]]:
        console.print(table(["Gold", "Predicted", "Times"], [[a, b, f"{n:,}"] for a, b, n in confusions], n_left=2))
    if "n_tokens" in scores:
        print(
            f"Accuracy {scores['token_accuracy']:.2f} on {scores['n_tokens']:,} tokens, "
            f"and {scores['sequence_accuracy']:.2f} on {scores['n_sequences']:,} whole sequences."
        )
    if chunks:
        rates = f"precision {chunks['precision']:.2f}, recall {chunks['recall']:.2f}, F1 {chunks['f1']:.2f}"
        print(f"Chunks ({scores['rules']}): {rates}.")
    if "accuracy" in scores:
        macro = ", ".join(
            f"{kind} F1 {scores[kind + '_f1']:.2f}" for kind in ("micro", "macro") if kind + "_f1" in scores
        )
        print(f"Accuracy {scores['accuracy']:.2f} on {scores['n_examples']:,} examples; {macro}.")
    if "n_outliers" in scores:
        share = percent(scores["n_outliers"], scores["n_examples"])
        print(f"Outliers: {scores['n_outliers']:,} of {scores['n_examples']:,} ({share:.2f}%).")


def _cells(row: dict[str, Any]) -> list[str]:
    rates = [f"{row[name]:.2f}" for name in ("precision", "recall", "f1")]
    return rates + [f"{row[name]:,}" for name in ("n_matched", "n_gold", "n_predicted")]
