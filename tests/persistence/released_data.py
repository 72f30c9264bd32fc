"""The data on which the models in `fixtures/released/v2` were trained. It must never change."""

import contextlib
import functools
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
from scipy import sparse

from structsvm import spans
from structsvm.io import read_conll, read_dependencies, read_table, read_trees
from structsvm.structures import grid

FOLDER = Path(__file__).parents[1] / "fixtures" / "released" / "v2"
INPUTS = FOLDER / "inputs"


class Data(NamedTuple):
    """Each part is a pair of inputs and outputs. `more` and `later` bring new labels and features."""

    train: Any
    more: Any
    later: Any
    test: Any

    def changed(self, change):
        return Data(*(change(X, Y) for X, Y in self))

    def with_inputs(self, change):
        return self.changed(lambda X, Y: ([change(x) for x in X], Y))

    def with_first_output(self, change):
        X, (first, *rest) = self.train
        return self._replace(train=(X, [change(first), *rest]))


def read(reader, suffix):
    """The names are relative, as a sentence remembers its file."""
    with contextlib.chdir(INPUTS):
        return Data(*(reader(f"{part}.{suffix}") for part in Data._fields))


@functools.cache
def tuples():
    return read(read_conll, "conll")


def words():
    return tuples().with_inputs(lambda x: [word for word, _ in x])


def partial_words():
    return words().with_first_output(lambda y: [y[0], "?", {"B-LOC", "B-PER"}, y[3]])


def named():
    return tuples().with_inputs(lambda x: [{"word": word, "pos": pos, "length": len(word) / 4} for word, pos in x])


def partial_named():
    return named().with_first_output(lambda y: [y[0], "?", {"B-LOC", "B-PER"}, y[3]])


def segments():
    return named().changed(lambda X, Y: (X, [[tuple(span) for span in spans(y)] for y in Y]))


def vectors():
    return words().with_inputs(lambda x: np.array([[len(word) / 4, word.istitle(), ord(word[0]) % 8] for word in x]))


def sparse_vectors():
    return vectors().with_inputs(sparse.csr_array)


def odd_labels():
    return named().changed(lambda X, Y: (X, [[0 if tag == "O" else tuple(tag.split("-")) for tag in y] for y in Y]))


@functools.cache
def table():
    return read(read_table, "csv").changed(lambda X, Y: (X, np.array(Y)))


def sparse_table():
    return table().changed(lambda X, Y: (sparse.csr_array(X), Y))


def frame():
    return table().changed(lambda X, Y: (pd.DataFrame(X, columns=["a", "b", "c"]), Y))


def named_rows():
    return table().with_inputs(lambda x: {"a": x[0], "b": x[1], "c": str(round(x[2]))})


def partial_table():
    return table().with_first_output(lambda y: "?")


def two_classes():
    return table().changed(lambda X, Y: (X, np.where(Y == "ash", 1, -1)))


def gram():
    points = table().train[0]
    return table().changed(lambda X, Y: (np.round((X @ points.T + 1) ** 2, 8) / 16, Y))


def points():
    return table().changed(lambda X, Y: (X + 3, None))


def sets():
    return table().changed(lambda X, Y: (X, np.c_[Y == "ash", Y != "oak", X[:, 2] > 0].astype(int)))


def paths():
    return vectors().with_inputs(lambda x: (x, [(t, t + 1) for t in range(len(x) - 1)]))


def rings():
    return vectors().with_inputs(lambda x: (x, [(t, (t + 1) % len(x)) for t in range(len(x))]))


def rings_with_edge_features():
    return rings().with_inputs(lambda x: (*x, np.c_[np.ones(len(x[1])), x[0][:, 0]]))


def partial_paths():
    return paths().with_first_output(lambda y: [y[0], "?", *y[2:]])


def networks():
    def network(x):
        graph = nx.Graph()
        graph.add_nodes_from((f"n{t}", {"features": token}) for t, token in enumerate(x))
        graph.add_edges_from((f"n{t}", f"n{t + 1}", {"features": [x[t]["pos"]]}) for t in range(len(x) - 1))
        return graph

    return named().with_inputs(network)


def images():
    clean = np.array([[0, 0, 1], [0, 1, 1], [0, 1, 1]])
    noise = np.random.RandomState(0).normal(scale=0.5, size=(4, 3, 3)).round(2)  # its stream is frozen
    return Data(*(([grid(clean + each)], [clean.ravel().tolist()]) for each in noise))


@functools.cache
def trees():
    return read(lambda name: with_words(read_trees(name, clean=True)), "mrg")


def tagged_trees():
    return trees().changed(lambda X, Y: ([tree.pos() for tree in Y], Y))


def partial_trees():
    X, Y = trees().train
    return trees()._replace(train=([*X, ["We", "saw", "a", "cat", "."]], [*Y, [("NP", 2, 4), (1, 4)]]))


def written_trees():
    examples = with_words(read_trees(INPUTS / "written.mrg"))
    return Data(examples, examples, examples, examples)


def with_words(some):
    return [tree.leaves() for tree in some], list(some)


@functools.cache
def dependencies():
    return read(lambda name: (list(read_dependencies(name)),) * 2, "conllu")


def partial_dependencies():
    with contextlib.chdir(INPUTS):
        sentences = list(read_dependencies("partial.conllu", partial=True))
    return dependencies()._replace(train=(sentences, sentences))


def heads():
    return dependencies().changed(lambda X, Y: ([list(zip(x.words, x.tags)) for x in X], [y.heads for y in Y]))
