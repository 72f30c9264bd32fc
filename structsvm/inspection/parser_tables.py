"""The weights of `Parse` by name. Its features are stored as hashes, so names are found by hashing candidates."""

import re

import numpy as np

from structsvm.core.model import Model
from structsvm.features.templates import FeatureTable, Tokens
from structsvm.features.word_shapes import penn_spelling
from structsvm.inspection.tables import WeightTable
from structsvm.parsing.featuriser import CONSTANTS, POSTS
from structsvm.parsing.induced import InducedCNF
from structsvm.weights.blocks import split_weights

_ONE_TERM = re.compile(r"(?P<column>word|tag)\[s(?P<shift>[+-][0-9])?\]")
_PLACES = ("start", "split", "end")
_PADDING = [""] * 3  # as far as a template looks


def parse_tables(model: Model) -> dict[str, WeightTable]:
    parse = model.structure
    cnf = parse.cnf_
    tables = split_weights(model.blocks, model.scorer.coef())
    rules = [f"{cnf.symbols[parent]} -> {cnf.symbols[left]} {cnf.symbols[right]}" for parent, left, right in cnf.binary]

    words = sorted({penn_spelling(word).lower() for word in cnf.words()})
    tags = list(cnf.tags) if isinstance(cnf, InducedCNF) else []
    named = _named_rows(parse.featuriser_.tables[POSTS], {"word": words, "tag": tags})
    labels = parse.search.scoring.columns.label_names
    features = tables[POSTS][list(named)].reshape(len(named), len(_PLACES), len(labels))
    return {
        "rules": WeightTable(tables[CONSTANTS][0, : len(rules)], {"rule": rules}),
        "features": WeightTable(features, {"feature": list(named.values()), "at": _PLACES, "label": labels}),
    }


def _named_rows(table: FeatureTable, candidates: dict[str, list[str]]) -> dict[int, str]:
    """Name the rows whose template is one word or one tag near a position."""
    rows = {key: row for row, key in enumerate(table.keys.tolist())}
    named: dict[int, str] = {}
    for template in table.templates:
        term = _ONE_TERM.fullmatch(template)
        if term is None or not candidates[term["column"]]:
            continue
        values = candidates[term["column"]]
        keys = _keys(template, term["column"], int(term["shift"] or 0), values)
        named |= {rows[key]: f"{template}={value}" for key, value in zip(keys, values) if key in rows}
    return named


def _keys(template: str, column: str, shift: int, values: list[str]) -> list[int]:
    """Hash a template on each value, by laying the values out as one sentence."""
    sentence = _PADDING + values + _PADDING
    tokens = Tokens(np.array([len(sentence)]), {"word": sentence, column: sentence})
    places = tokens.first[0] + len(_PADDING) + np.arange(len(values)) - shift
    return tokens.keys([template], places, places)[0].tolist()
