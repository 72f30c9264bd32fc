"""A tiny problem for each kind of structure, with its outputs listed apart from the package."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import nltk
import numpy as np
import toys
from oracles import dependency_trees, hamming, labellings, random_chains, segmentations
from programs import Labels
from scipy import sparse

from structsvm import Block, PartStructure, Structure
from structsvm.structures import Chain, DependencyTree, Graph, Multiclass, MultiLabel, OutputCode, Parse, Segments


def wrong_labels(y, z):
    return [a for a, b in zip(y, z) if a != b]


def wrong_tokens(y, z):
    def places(segments):
        return {t: (label, t == start, t == end - 1) for start, end, label in segments for t in range(start, end)}

    true, found = places(y), places(z)
    return [true.get(t, "O")[0] for t in true.keys() | found.keys() if true.get(t) != found.get(t)]


def missed_phrases(y, z):
    def phrases(tree):
        return {(each.label(), *each.leaves()) for each in tree.subtrees()}

    return [label for label, *_ in phrases(y) - phrases(z)]


@dataclass
class Partly:
    """A structure that takes partial labels, one such for the first input, and an output's loss against that."""

    structure: Structure
    y: object
    loss: Callable


@dataclass
class Case:
    structure: Structure
    X: list
    Y: list
    outputs: Callable
    #: The labels that `class_weight` knows.
    labels: tuple
    partly: Partly
    #: Gives the true labels of the nodes that an output has wrong.
    mistakes: Callable = wrong_labels
    #: One label for a whole example, so that `class_weight` multiplies its C.
    is_flat: bool = False


def contradictions(y):
    return np.array([[label not in (None, other) for other in range(3)] for label in y])


class Program(Labels):
    def size(self, x):
        return x.shape[0]


class PartlyKnownProgram(Program):
    def ruled_out_cells(self, x, y):
        return [contradictions(y), None]


class OwnDecoder(PartStructure):
    def blocks(self):
        return [Block("nodes", None, 3)]

    def part_features(self, x):
        return [x]

    def cells(self, x, y):
        return [(0, t, label) for t, label in enumerate(y)]

    def cell_losses(self, x, y):
        return [1.0 * contradictions(y)]

    def decode(self, x, scores):
        return scores[0].argmax(axis=1).tolist()


class PartlyKnownDecoder(OwnDecoder):
    def ruled_out_cells(self, x, y):
        return self.cell_losses(x, y)


class OwnCandidates(PartStructure):
    blocks, part_features = OwnDecoder.blocks, OwnDecoder.part_features
    cells, cell_losses = OwnDecoder.cells, OwnDecoder.cell_losses

    def candidates(self, x):
        return sequences(x)


class PartlyKnownCandidates(OwnCandidates):
    ruled_out_cells = PartlyKnownDecoder.ruled_out_cells


class PartlyKnownClasses(toys.Classes):
    ruled_out_cells = PartlyKnownDecoder.ruled_out_cells


class PartlyKnownDecoded(toys.Decoded):
    ruled_out_cells = PartlyKnownDecoder.ruled_out_cells


def sequences(x):
    return list(map(list, labellings(3)(range(x.shape[0]))))


def parses(words):
    rules = list(dict.fromkeys(rule for tree in TREES for rule in tree.productions()))
    return list(nltk.ChartParser(nltk.CFG(nltk.Nonterminal("S"), rules)).parse(words))


DENSE, LABELS = random_chains(0, lengths=(3, 1, 3, 2, 2, 3))
TOKENS, LABELS = list(map(sparse.csr_array, DENSE)), [y.tolist() for y in LABELS]
ROWS, CLASSES = toys.random_classes(0, n=6)
NAMED, CLASSES = [{"a": a, "b": b} for a, b in ROWS.tolist()], CLASSES.tolist()
#: Model-labelled.
TREES = [
    nltk.Tree.fromstring(text)
    for text in 2
    * [
        "(S (N we) (VP (V eat) (NP (N rice) (PP (P with) (N beans)))))",
        "(S (N we) (VP (VP (V eat) (N rice)) (PP (P with) (N spoons))))",
        "(S (N cats) (VP (V eat) (N rice)))",
    ]
]
THREE = (0, 1, 2)
ARCS = {"templates": ["word[h] word[d]", "word[d] distance"], "n_candidates": None}


def flat(structure, partial, X=NAMED):
    partly = Partly(partial, {0, 1}, lambda z: z == 2)
    return Case(structure, X, CLASSES, lambda x: THREE, THREE, partly, is_flat=True)


def on_sequences(structure, partial, mark=None, X=TOKENS, outputs=sequences):
    return Case(structure, X, LABELS, outputs, THREE, Partly(partial, [0, mark, 2], lambda z: hamming([0, 2], z[::2])))


#: By the rows of the table in docs/reference/contract.md.
CASES = {
    "`Multiclass`": flat(Multiclass(), Multiclass()),
    "`OutputCode`": flat(OutputCode("all_pairs"), OutputCode("all_pairs")),
    "`MultiLabel`": Case(
        MultiLabel([(0, 1)]),
        NAMED,
        (1 * (ROWS > 0)).tolist(),
        lambda x: list(map(list, itertools.product(range(2), repeat=2))),
        (0, 1),
        Partly(MultiLabel([(0, 1)], unknown=-1), [-1, 1], lambda z: z[1] != 1),
    ),
    "`Chain`": on_sequences(Chain(), Chain(unknown=-1), -1),
    "`Graph`": on_sequences(
        Graph(),
        Graph(unknown=-1),
        -1,
        [(x, [(0, t) for t in range(1, x.shape[0])]) for x in TOKENS],
        lambda x: sequences(x[0]),
    ),
    "`Segments`": Case(
        Segments(2),
        TOKENS,
        [[(0, 2, "a")], [(0, 1, "b")], [(1, 2, "b"), (2, 3, "a")], [], [(0, 2, "b")], [(1, 3, "a")]],
        lambda x: list(segmentations(0, x.shape[0], 2)),
        ("a", "b", "O"),
        Partly(
            Segments(2, unknown="?"), [(0, 2, "a"), (2, 3, "?")], lambda z: wrong_tokens([(0, 2, "a")], z).count("a")
        ),
        wrong_tokens,
    ),
    "`DependencyTree`": Case(
        DependencyTree(**ARCS),
        2 * [list("abc"), list("bca"), list("cab")],
        2 * [[2, 0, 2], [0, 1, 2], [3, 3, 0]],
        lambda x: dependency_trees(len(x), projective=True),
        (0, 1, 2, 3),
        Partly(DependencyTree(**ARCS), [2, None, None], lambda z: z[0] != 2),
    ),
    "`Parse`": Case(
        Parse("basic"),
        [tree.leaves() for tree in TREES],
        TREES,
        parses,
        ("S", "VP", "NP", "PP"),
        Partly(Parse("basic"), [("NP", 2, 5)], lambda z: z != TREES[0]),
        missed_phrases,
    ),
    "`DynamicProgram`": on_sequences(Program(), PartlyKnownProgram()),
    "`PartStructure` with `candidates`": on_sequences(OwnCandidates(), PartlyKnownCandidates()),
    "`PartStructure` with a decoder": on_sequences(OwnDecoder(), PartlyKnownDecoder()),
    "`Structure` with `candidates`": flat(toys.Classes(), PartlyKnownClasses(), list(ROWS)),
    "`Structure` with decoders": flat(toys.Decoded(), PartlyKnownDecoded(), list(ROWS)),
}
