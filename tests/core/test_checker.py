import numpy as np
import pytest
from oracles import random_chains
from toys import Classes, Coded, Decoded, Named, Pairs, SparseClasses, TwoBlocks, random_classes

from structsvm import Structure, StructuredSVM, StructureError, check_structure
from structsvm.structures import Chain, Multiclass

X, Y = random_classes(0)


def variant(base, **methods):
    return type("Faulty", (base,), methods)()


def at_example_4(x):
    return np.array_equal(x, X[4])


@pytest.mark.parametrize(
    ("structure", "data"),
    [
        *[(structure, (X, Y)) for structure in (Classes(), SparseClasses(), Decoded(), Named(), Multiclass())],
        *[(toy, toy.data(np.random.default_rng(0))) for toy in (Pairs(), Coded(), TwoBlocks())],
        (Chain(), random_chains(0)),
    ],
)
def test_sound_structures_pass(structure, data):
    assert check_structure(structure, *data, n_trials=1) is None


FAULTS = {
    "example 4: argmax disagrees with joint_feature": variant(
        Decoded, argmax=lambda self, x, w: Decoded.argmax(self, x * [1, -1] if at_example_4(x) else x, w)
    ),
    "example 0: loss_augmented_argmax ignores the loss": variant(
        Decoded, loss_augmented_argmax=lambda self, x, y, w: self.argmax(x, w)
    ),
    "loss_augmented_argmax does not maximise": variant(
        Decoded, loss_augmented_argmax=lambda self, x, y, w: Decoded.loss_augmented_argmax(self, x, y, 5 * w)
    ),
    "slack_rescaled_argmax does not maximise": variant(Decoded, slack_rescaled_argmax=Decoded.loss_augmented_argmax),
    "example 4: the loss of the true output is 1": variant(
        Classes, loss_on=lambda self, x, y, z: abs(y - z) + at_example_4(x)
    ),
    "example 0: the loss of 1 is -1": variant(Classes, loss=lambda self, y, z: y - z),
    r"example 2: the true output .*2.* is not among": variant(Classes, candidates=lambda self, x: range(2)),
    "returned 4 values, expected 2": variant(Classes, joint_feature=lambda self, x, y: np.tile(x, y + 1)),
    "NaN or infinite": variant(Classes, joint_feature=lambda self, x, y: x * np.nan),
    "different results": variant(Classes, joint_feature=lambda self, x, y: np.random.rand(2)),
    "loss_augmented_bound is -1": variant(Decoded, exact=False, loss_augmented_bound=lambda self, x, y, w: -1),
    "must define joint_feature": variant(Structure, loss=Classes.loss),
    "must define candidates": variant(Structure, loss=Classes.loss, joint_feature=Classes.joint_feature),
}


@pytest.mark.parametrize("message", FAULTS)
def test_faults_are_named(message):
    with pytest.raises(StructureError, match=message):
        check_structure(FAULTS[message], X, Y)


def test_a_fault_in_a_large_output_space_is_found_without_candidates():
    def transposed(self, x, scores):
        edges = scores[1].reshape(-1, 4, 4).transpose(0, 2, 1).reshape(-1, 16)
        return Chain.decode(self, x, [scores[0], edges])

    with pytest.raises(StructureError, match="decode disagrees with cells"):
        check_structure(variant(Chain, decode=transposed), *random_chains(0, lengths=(12,) * 3, n_labels=4))


@pytest.mark.parametrize("cell", [(1, 0, 0), (0, 4, 0), (0, -1, 0), (0, 0, 1), (0, 0.5, 0), (0, 0, 0, np.nan), (0, 0)])
def test_a_bad_cell_never_reaches_compiled_code(cell):
    with pytest.raises(StructureError, match=r"example 0: .*cell"):
        StructuredSVM(variant(Pairs, cells=lambda self, x, y: [cell])).fit(*Pairs.data(np.random.default_rng(0)))


def test_an_error_in_a_users_method_names_the_example():
    structure = variant(Classes, candidates=lambda self, x: range(3 // (not at_example_4(x))))
    with pytest.raises(ZeroDivisionError, match="example 4"):
        StructuredSVM(structure).fit(X, Y)
