import pytest

from structsvm import StructuredSVM
from structsvm.io import read_crfsuite
from structsvm.io.data import open_data
from structsvm.io.messages import FormatError
from structsvm.structures import Chain


def test_escapes_and_values(saved):
    X, Y = read_crfsuite(saved("\\:\tw=12\\:30\tw=1\\/2\tw=a b\nN\tend\\\\:0.5\tx\tx:2\nV\n"))
    assert X == [[["w=12:30", "w=1\\/2", "w=a b"], {"end\\": 0.5, "x": 3.0}, []]]
    assert Y == [[":", "N", "V"]]


def test_a_file_trains_a_chain(saved):
    X, Y = read_crfsuite(saved("D\tw=the\nN\tw=dog\tlength:0.3\n\nN\tw=dog\nV\tw=ran\n"))
    assert list(map(list, StructuredSVM(Chain(), C=10).fit(X, Y).predict(X))) == Y


def test_predictions_fill_in_missing_labels(saved):
    reader = open_data(saved("\tw=a\n\tw=\\:\n"), labelled=None)
    assert [(x.labels, reader.render(x, ["N", ":"])) for x in reader] == [(None, "N\tw=a\n\\:\tw=\\:\n\n")]


def test_flat_examples(saved):
    assert open_data(saved("N\tw=a\nV\tw=b\n"), flat=True).collect() == ([[["w=a"]], [["w=b"]]], [["N"], ["V"]])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("N\tw=http://x", "in 'w=http://x', a number .* must follow"),
        ("N\tx:nan", "in 'x:nan', a number"),
        ("N\tx:1e999", "the value of 'x' is outside"),
        ("\tw=a", "the label before the first tab is missing"),
        ("N w=a", "the line has spaces where the others have tabs"),
        ("@weight:2", "weights of sequences are not read"),
    ],
)
def test_faults(line, message, saved):
    with pytest.raises(FormatError, match=f"line 2: {message}"):
        read_crfsuite(saved(f"N\tw=a\n{line}\n"))
