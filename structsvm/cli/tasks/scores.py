"""The scores that `evaluate` gives to labels, as plain data and as tables."""

from typing import Any

from structsvm.cli.report import results, table
from structsvm.metrics.rates import percent
from structsvm.metrics.tagging import label_scores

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
        macro = f"macro F1 {scores['macro_f1']:.2f}"
        print(f"Accuracy {scores['accuracy']:.2f} on {scores['n_examples']:,} examples; {macro}.")
    if "n_outliers" in scores:
        share = percent(scores["n_outliers"], scores["n_examples"])
        print(f"Outliers: {scores['n_outliers']:,} of {scores['n_examples']:,} ({share:.2f}%).")


def _cells(row: dict[str, Any]) -> list[str]:
    rates = [f"{row[name]:.2f}" for name in ("precision", "recall", "f1")]
    return rates + [f"{row[name]:,}" for name in ("n_matched", "n_gold", "n_predicted")]
