"""Score, add and inner product against explicit joint feature vectors."""

import numpy as np
import pytest
from scipy import sparse

from structsvm.arrays import offsets
from structsvm.weights.cells import CellVectors, pack, unpack
from structsvm.weights.products import inner_cells
from structsvm.weights.space import Block, Rows, Space, scored

BLOCKS = [Block("dense", 4, 3), Block("sparse", 5, 2), Block("indicator", 6, 3), Block("constant", 1, 4)]
STARTS = offsets([3, 4])


def random_space(rng):
    matrices = [rng.normal(size=(7, 4)), rng.normal(size=(7, 5)) * (rng.random((7, 5)) < 0.5), rng.random((7, 6)) < 0.5]
    stored = [matrices[0], sparse.csr_array(matrices[1]), sparse.csr_array(matrices[2] * 1.0), None]
    return Space(BLOCKS, [Rows(matrix, STARTS) for matrix in stored]), [*matrices, np.ones((7, 1))]


def random_cells(rng, size):
    blocks = rng.integers(4, size=size)
    columns = rng.integers(np.array([block.n_columns for block in BLOCKS])[blocks])
    return pack(blocks, rng.integers(3, size=size), columns), rng.integers(-2, 3, size=size) / 2


def explicit(matrices, example, keys, coefs):
    tables = [np.zeros(block[1:]) for block in BLOCKS]
    for block, row, column, coef in zip(*unpack(keys), coefs):
        tables[block][:, column] += coef * matrices[block][STARTS[example] + row]
    return np.concatenate([table.ravel() for table in tables])


@pytest.mark.parametrize("seed", range(10))
def test_the_three_operations(seed):
    rng = np.random.default_rng(seed)
    space, matrices = random_space(rng)
    examples = np.array([1, 0])
    left, right = ([random_cells(rng, rng.integers(60)) for _ in examples] for _ in range(2))
    vectors = CellVectors.stack(left).minus(CellVectors.stack(right), np.arange(2))
    phis = np.array([explicit(matrices, i, *a) - explicit(matrices, i, *b) for i, a, b in zip(examples, left, right)])
    coef, scales = rng.normal(size=phis.shape[1]), rng.normal(size=2)

    assert space.score(space.from_coef(coef), examples, vectors) == pytest.approx(phis @ coef)
    assert space.to_coef(space.combine(examples, vectors, scales)) == pytest.approx(scales @ phis)

    _, keys, coefs = vectors.take(np.array([0]))
    assert (np.diff(keys) > 0).all() and coefs.all()
    products, zeros = np.empty(len(keys)), np.zeros(6)
    inner_cells(space.pool, 1, keys, coefs, zeros, products)
    assert products == pytest.approx([explicit(matrices, 1, keys[[k]], [1]) @ phis[0] for k in range(len(keys))])
    assert not zeros.any()


def test_row_scores():
    rng = np.random.default_rng(0)
    space, matrices = random_space(rng)
    weights = rng.normal(size=len(space.zeros()))
    for block, matrix in enumerate(matrices):
        scores, starts = space.row_scores(weights, block, np.array([1, 0]))
        assert scores == pytest.approx(matrix[[3, 4, 5, 6, 0, 1, 2]] @ space.table(weights, block))
        assert starts.tolist() == [0, 4, 7]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rows_of_every_width_are_summed_in_float64(dtype):
    rng = np.random.default_rng(0)
    matrix = sparse.csr_array(1.0 * (rng.random((9, 30)) < np.linspace(0, 1, 9)[:, None]))
    for n_columns in range(1, 100):
        table = rng.normal(size=(30, n_columns)).astype(dtype)
        assert scored(matrix, table) == pytest.approx(matrix.toarray() @ table.astype(np.float64), abs=1e-13)
