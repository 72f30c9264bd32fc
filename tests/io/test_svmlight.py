import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

from structsvm import MulticlassSVM, StructuredSVM
from structsvm.io import read_svmlight
from structsvm.io.data import open_data
from structsvm.io.messages import FormatError
from structsvm.structures import Chain


def test_what_scikit_learn_writes(tmp_path):
    rng = np.random.default_rng(0)
    dense, y = rng.normal(size=(30, 8)) * (rng.random((30, 8)) < 0.3), rng.integers(-1, 3, 30)
    dump_svmlight_file(dense, y, str(tmp_path / "data"), comment="a header")
    X, targets = read_svmlight(tmp_path / "data", n_features=8)
    np.testing.assert_allclose(X.toarray(), dense, rtol=1e-14)
    assert targets.tolist() == y.tolist()


def test_an_index_is_one_column_in_every_file(saved):
    X, y = read_svmlight(saved("+1 0:1\n-1.0 2:1\n"))
    test, _ = read_svmlight(saved(f"-1 2:5 3:1 {10**30}:1\n"), n_features=X.shape[1])
    assert (X.toarray().tolist(), test.toarray().tolist()) == ([[1, 0, 0], [0, 0, 1]], [[0, 0, 5]])
    assert MulticlassSVM().fit(X, y).predict(test).tolist() == [-1]


def test_sequences_with_huge_qids(saved):
    qid = 2**53
    path = saved(f"1 qid:{qid} 1:1\n2 qid:{qid} 2:1\n2 qid:{qid + 1} 2:1\n1 qid:{qid} 1:1\n")
    assert [example.qid for example in open_data(path)] == [qid, qid + 1, qid]
    X, Y = read_svmlight(path)
    assert list(map(list, StructuredSVM(Chain(), C=10).fit(X, Y).predict(X))) == [[1, 2], [2], [1]]
    assert read_svmlight(path, flat=True)[0].shape == (4, 3)


def test_predictions_replace_targets_and_keep_comments(saved):
    reader = open_data(saved("# top\n+1 1:1.50 # one\n2:1\n# end\n"), labelled=None)
    written = "".join(reader.render(example, [7]) for example in reader) + reader.tail
    assert written == "# top\n7 1:1.50 # one\n7 2:1\n# end\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 99999999999:1", "the index 99999999999 is over the limit of 33,554,431"),
        ("1 2:1 2:1", "the index 2 comes twice"),
        ("1 2:0,5", "expected index:value, .* found '2:0,5'"),
        ("1 -2:1", "expected index:value"),
        ("1 2:nan", "expected index:value"),
        ("1 2:1e999", "a value is outside"),
        ("1;2 2:1", "the target must be one number"),
        ("2:1", "the target at the start of the line is missing"),
        ("1 qid:1 2:1", "the line has a qid, but those above have none"),
        ("1 2:1 qid:1", "a qid .* comes just after the target"),
    ],
)
def test_faults(line, message, saved):
    with pytest.raises(FormatError, match=f"line 2: {message}"):
        read_svmlight(saved(f"1 1:1\n{line}\n"))
