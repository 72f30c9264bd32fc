"""Results as rows for a data frame."""

from collections.abc import Iterator
from typing import Any

from structsvm.estimators.tagging import Entity, TaggedText
from structsvm.io.dependencies import Dependencies

Row = dict[str, Any]


def rows(results: Any) -> list[Row]:
    """Return results as a list of dicts, which `pandas.DataFrame` takes.

    Parameters
    ----------
    results
        What `predict_text`, a dependency parser's `predict` or a tagger's `entities` returns. Each word or entity is a
        row, with the number of its `sentence`, and for many texts that of its `document`. For what `evaluate` returns,
        each relation, type of chunk or label is a row.
    """
    for name, column in ("by_relation", "relation"), ("by_type", "type"), ("by_label", "label"):
        if table := getattr(results, name, None):
            return [{column: key, **matches.as_dict()} for key, matches in table.items()]
    if not isinstance(results, list):
        return list(_of_sentence(results))
    if any(isinstance(each, list) and each and _is_sentence(each[0]) for each in results):
        return [{"document": number, **row} for number, each in enumerate(results) for row in rows(each)]
    return [{"sentence": number, **row} for number, each in enumerate(results) for row in _of_sentence(each)]


def _is_sentence(result: Any) -> bool:
    return hasattr(result, "words")


def _of_sentence(result: Any) -> Iterator[Row]:
    if isinstance(result, Entity):
        yield result._asdict()
    elif isinstance(result, tuple) and result and isinstance(result[0], Entity):
        yield result[0]._asdict() | {"confidence": result[1]}
    elif isinstance(result, list):
        yield from (row for each in result for row in _of_sentence(each))
    elif _is_sentence(result):
        starts, ends = ([each[side] for each in result.offsets] for side in range(2))
        columns = {"id": range(1, len(result.words) + 1), "word": result.words, "start": starts, "end": ends}
        columns |= {name: values for name, values in _answers(result).items() if values is not None}
        yield from (dict(zip(columns, values)) for values in zip(*columns.values()))
    else:
        raise TypeError(f"expected analysed sentences, entities or scores, got {result!r:.60}")


def _answers(result: Any) -> Row:
    if isinstance(result, Dependencies):
        tree = {"head": result.heads, "relation": result.relations, "confidence": result.confidence}
        return {"tag": result.tags, **result.columns, **tree}
    return (
        {"label": result.labels} if isinstance(result, TaggedText) else {"tag": [tag for _, tag in result.tree.pos()]}
    )
