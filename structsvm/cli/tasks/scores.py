"""What `evaluate` prints for a tagger, a classifier or a one-class model."""

import json

from structsvm.cli.flags import Flags
from structsvm.cli.report import Json, results, table
from structsvm.cli.tasks import mistakes
from structsvm.metrics.rates import percent

_N_CONFUSIONS = 10


def write(result: Json, args: Flags) -> None:
    if args.json:
        print(json.dumps(result, indent=2))
        return
    mistakes.show(result)
    heading, rows = ("Chunk", result["by_type"]) if result.get("chunks") else ("Label", result.get("by_label"))
    show_tables(heading, rows, result.get("confusions", []))
    _show_totals(result)
    mistakes.show_unknown_words(result)


def show_tables(heading: str, rows: Json | None, confusions: list[Json]) -> None:
    console = results()
    if rows:
        headings = [heading, "Prec.", "Recall", "F1", "Match", "Gold", "Predicted"]
        console.print(table(headings, [[name or "(none)", *_cells(row)] for name, row in rows.items()]))
    if confusions:
        commonest = [[truth, guess, f"{n:,}"] for truth, guess, n in map(dict.values, confusions[:_N_CONFUSIONS])]
        console.print(table(["Gold", "Predicted", "Times"], commonest, n_left=2))


def _cells(row: Json) -> list[str]:
    rates = [f"{row[name]:.2f}" for name in ("precision", "recall", "f1")]
    return rates + [f"{row[name]:,}" for name in ("n_matched", "n_gold", "n_predicted")]


def _show_totals(result: Json) -> None:
    if "n_tokens" in result:
        print(
            f"Accuracy {result['token_accuracy']:.2f} on {result['n_tokens']:,} tokens, "
            f"and {result['sequence_accuracy']:.2f} on {result['n_sequences']:,} whole sequences."
        )
    if chunks := result.get("chunks"):
        rates = f"precision {chunks['precision']:.2f}, recall {chunks['recall']:.2f}, F1 {chunks['f1']:.2f}"
        print(f"Chunks ({result['rules']}): {rates}.")
    if "accuracy" in result:
        f1s = [f"{kind} F1 {result[kind + '_f1']:.2f}" for kind in ("micro", "macro") if kind + "_f1" in result]
        print(f"Accuracy {result['accuracy']:.2f} on {result['n_examples']:,} examples; {', '.join(f1s)}.")
    if "n_outliers" in result:
        share = percent(result["n_outliers"], result["n_examples"])
        print(f"Outliers: {result['n_outliers']:,} of {result['n_examples']:,} ({share:.2f}%).")
