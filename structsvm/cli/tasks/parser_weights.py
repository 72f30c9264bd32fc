"""A parser's weights by name. Its features are stored as hashes, so names are found by hashing candidates."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from structsvm.cli.tasks.weight_table import WeightTable, feature_namer
from structsvm.features.templates import FeatureTable, Tokens
from structsvm.features.word_shapes import penn_spelling
from structsvm.parsing.featuriser import CONSTANTS, POSTS
from structsvm.weights.space import split_weights

_ONE_TERM = re.compile(r"(word|tag)\[s([+-][0-9])?\]")
_PLACES = ("start", "split", "end")


def parser_tables(model: Any) -> Iterator[WeightTable]:
    parse, tagger = model.structure_, getattr(model, "_tagger", None)
    cnf, labels, tables = parse._cnf, parse._scoring.columns.label_names, split_weights(parse.blocks(), model.coef_)

    def rule(index: int) -> str:
        return "{} -> {} {}".format(*(cnf.symbols[symbol] for symbol in cnf.binary[index]))

    yield WeightTable("rules", tables[CONSTANTS][0, : len(cnf.binary)], {"rule": rule})
    words = sorted({penn_spelling(word).lower() for word in cnf.words()})
    names = _names(parse._featuriser.tables[POSTS], {"word": words, "tag": list(getattr(cnf, "tags", ()))})
    weights = tables[POSTS][list(names)].reshape(len(names), len(_PLACES), len(labels))
    axes: dict[str, Any] = {"feature": list(names.values()), "at": _PLACES, "label": labels}
    yield WeightTable("features", weights, {heading: values.__getitem__ for heading, values in axes.items()})
    if tagger is not None:
        tag, feature = tagger.labels_.__getitem__, feature_namer(tagger.structure_.feature_encoders_[0])
        nodes, transitions = tagger.structure_.tables(tagger.coef_)
        yield WeightTable("tagger_features", nodes, {"feature": feature, "label": tag})
        yield WeightTable("tagger_transitions", transitions, {"from": tag, "to": tag})


def _names(table: FeatureTable, candidates: dict[str, list[str]]) -> dict[int, str]:
    """Name the rows whose template is one word or one tag near a position."""
    rows, names = {key: row for row, key in enumerate(table.keys.tolist())}, dict[int, str]()
    for template in table.templates:
        if (term := _ONE_TERM.fullmatch(template)) and (values := candidates[term[1]]):
            tokens = Tokens(np.array([len(values) + 6]), dict.fromkeys(("word", term[1]), [""] * 3 + values + [""] * 3))
            places = tokens.first[0] + 3 + np.arange(len(values)) - int(term[2] or 0)
            keys = tokens.keys([template], places, places)[0].tolist()
            names |= {rows[key]: f"{template}={value}" for key, value in zip(keys, values) if key in rows}
    return names
