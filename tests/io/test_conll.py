import pytest

from structsvm.io import read_conll, read_conllu
from structsvm.io.data import open_data
from structsvm.io.messages import FormatError


def test_documents_comments_and_the_word_hash(saved):
    path = saved("-DOCSTART- -X- O\n\n# id = 1\n# # B\n5 CD I\n-DOCSTART- -X- O\nso\tRB  O\n\n# end = yes\n")
    assert read_conll(path) == ([[("#", "#"), ("5", "CD")], [("so", "RB")]], [["B", "I"], ["O"]])
    reader = open_data(path)
    written = "".join(reader.render(example, example.labels) for example in reader) + reader.tail
    assert written == (
        "-DOCSTART- -X- O O\n\n# id = 1\n# # B B\n5 CD I I\n\n-DOCSTART- -X- O O\n\nso\tRB  O\tO\n\n# end = yes\n"
    )


def test_between_tabs_a_word_may_hold_a_space(saved):
    assert read_conll(saved("in\tO\nNew York\t\tB \n")) == ([[("in",), ("New York",)]], [["O", "B"]])
    assert read_conll(saved("in IN\tO\nYork NNP\tB\n"))[0] == [[("in", "IN"), ("York", "NNP")]]


@pytest.mark.parametrize(
    ("column", "inputs", "labels"), [(1, ("a",), [["b"]]), (0, ("b", "c"), [["a"]]), (None, ("a", "b", "c"), None)]
)
def test_the_label_column(column, inputs, labels, saved):
    assert read_conll(saved("a b c"), label_column=column) == ([[inputs]], labels)


def test_the_columns_of_training_say_whether_there_are_labels(saved):
    assert open_data(saved("a b"), labelled=None, n_inputs=2).collect() == ([[("a", "b")]], [None])
    assert open_data(saved("a b c"), labelled=None, n_inputs=2).collect() == ([[("a", "b")]], [["c"]])
    for text, labelled in [("a", None), ("a b c d", None), ("a b", True)]:
        with pytest.raises(FormatError, match="line 1: expected 2 input columns"):
            open_data(saved(text), labelled=labelled, n_inputs=2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("My own tagged data\na O\nb O\n", "line 1: expected 2 columns, as on line 2, found 4"),
        ("a O\n# id = 2\nb O\n", "line 2: a comment is within a sentence"),
        ("a\nb\n", "line 1: there is one column"),
        ("a O\n\nb O\n\nc O\n\n\n\nd O\n\ne O\n", "line 2: an empty line follows every token"),
    ],
)
def test_faults(text, message, saved):
    with pytest.raises(FormatError, match=message):
        read_conll(saved(text))


def test_conll_2000(data_dir):
    X, Y = read_conll(data_dir / "nltk_data/corpora/conll2000/test.txt")
    assert (len(X), sum(map(len, X)), sum(map(len, Y))) == (2012, 47377, 47377)


UNIVERSAL = """\
# text = del 10 000
1-2|del|_|_|_|_|_|_|_|_
1|de|de|ADP|_|_|3|case|_|_
2|el|el|DET|_|Definite=Def|3|det|_|_
2.1|es|ser|AUX|_|_|_|_|3:cop|_
3|10 000|10 000|NUM|_|_|0|root|_|_

""".replace("|", "\t")


def test_conllu_words(saved):
    assert read_conllu(saved(UNIVERSAL)) == ([[("de",), ("el",), ("10 000",)]], [["ADP", "DET", "NUM"]])
    X, Y = read_conllu(saved(UNIVERSAL), label_column="FEATS", input_columns=["form", "upos"])
    assert (X[0][0], Y) == (("de", "ADP"), [["_", "Definite=Def", "_"]])


def test_conllu_predictions_change_only_their_column(saved):
    reader = open_data(saved(UNIVERSAL))
    expected = UNIVERSAL.replace("ADP", "x").replace("DET", "y").replace("NUM", "z")
    assert [reader.render(example, "xyz") for example in reader] == [expected]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (UNIVERSAL.replace("DET", "_"), "line 4: the word has no UPOS"),
        (UNIVERSAL.replace("\tcase", ""), "line 3: expected 10 columns"),
        (UNIVERSAL[:-1] * 2, "line 9: expected the ID 4, found '1'"),
    ],
)
def test_conllu_faults(text, message, saved):
    with pytest.raises(FormatError, match=message):
        read_conllu(saved(text))
