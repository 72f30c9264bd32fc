import csv
import io
import random

import pytest

from structsvm.io import read_table
from structsvm.io.data import open_data
from structsvm.io.messages import FormatError


@pytest.mark.parametrize(
    "text",
    [
        "a,b,y\n1.5,-2000,p\n3,4,q\n",
        "a;b;y\n1,5;-2.000;p\n3;4;q\n",
        'a,b,y\n"1,5",\u22122 000,p\n3,4,q\n',
        'a, b, y\n1.5, "-2,000" , p\n3, 4, q\n',
        "a  b y\n1.5 -2e3\tp\n3 4 q\n",
        "sep=|\na|b|y\n1.5|-2000|p\n3|4|q\n",
        "Sizes, 1936\n\na\tb\ty\n1.5\t-2000\tp\n3\t4\tq\n",
        "Sizes;;;\n;;;\na;b;y;\n1,5;-2000;p;\n;;;\n3;4;q;\n",
        ",a,b,y\n0,1.5,-2000,p\n1,3,4,q\n",
        "a,b,y\n1.5,-2000,p\na,b,y\n3,4,q\n",
        "1.5,-2000,p\n3,4,q\n",
    ],
)
def test_tables_as_people_save_them(text, saved):
    X, y = read_table(saved(text))
    assert (X.tolist(), y.tolist()) == ([[1.5, -2000], [3, 4]], ["p", "q"])


def test_text_columns_are_named_features(saved):
    X, y = read_table(saved("y,zip,hue,size\n7,02139,red,1\n40,10001,,2\n"), label_column="y", text_columns=["zip"])
    assert X == [{"zip": "02139", "hue": "red", "size": 1}, {"zip": "10001", "hue": "", "size": 2}]
    assert y.tolist() == [7, 40]


def test_a_later_table_is_matched_by_name(saved):
    training = open_data(saved("a,b,y\n1,x,p\n2,z,q\n"))
    later = open_data(saved("b;id;a\n5;k;0,5\n", "later"), labelled=None, **training.layout)
    [example] = later
    assert (example.inputs, example.labels) == ([{"a": 0.5, "b": "5"}], None)
    assert later.render(example, ["p"]) == "b;id;a;predicted\n5;k;0,5;p\n"


def test_no_labels(saved):
    X, y = read_table(saved("a,b\n1,2\n"), label_column=None)
    assert (X.tolist(), y) == ([[1, 2]], None)


@pytest.mark.parametrize("delimiter", ",;\t")
def test_what_the_csv_module_writes(delimiter, saved):
    rng, text = random.Random(0), io.StringIO()
    rows = [["<" + "".join(rng.choices('a ,;\t"\n', k=5)) + ">" for _ in range(3)] for _ in range(300)]
    csv.writer(text, delimiter=delimiter).writerows([["a", "b", "c"], *rows])
    reader = open_data(saved(text.getvalue()), "table", labelled=False)
    examples = list(reader)
    assert [list(example.inputs[0].values()) for example in examples] == rows
    written = io.StringIO("".join(reader.render(example, ["y"]) for example in examples))
    assert list(csv.reader(written, delimiter=delimiter))[1:] == [[*row, "y"] for row in rows]


def test_written_cells_stay_text_in_a_spreadsheet(saved):
    reader = open_data(saved("@a,n,predicted\n=1+1,-1,p\nx;=2,+2.5,q\n"))
    written = "".join(reader.render(example, [label]) for example, label in zip(reader, [-1, "-A1"]))
    assert written == "'@a,n,predicted,predicted_2\n'=1+1,-1,p,-1\n\"x;=2\",+2.5,q,'-A1\n"
    assert read_table(saved(written))[1].tolist() == ["-1", "-A1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,y\n1,p\n2,p\nmany,q\n", "line 4: in the column 'a', 'many' is not a plain number"),
        ("a,y\n1,p\n,q\n", "line 3: in the column 'a', the cell is empty"),
        ("a,y\n5%,p\n7%,q\n", "line 2: in the column 'a', '5%' is not a plain number"),
        ("a,y\n1,p\n2,\n", "line 3: the label 'y' is empty"),
        ("a;y\n1.234;p\n", "line 2: .*'1.234' may have a decimal mark or a thousands mark"),
        ("a;y\n1,5;p\n2,5;p\n3.5;q\n", "line 4: .*'3.5' does not have the decimal mark ','"),
        ("a,y\n1,p\n2,p\n1,5,q\n", "line 4: expected 2 cells, as on line 1, found 3"),
        ('a,y\n1,p\n2,"q\n3,r\n', "line 3: a quote is never closed"),
        ("a,a,y\n1,2,p\n", "line 1: 2 columns are named 'a'"),
        ("a,,y\n1,2,p\n", "line 2: '2' is in column 2, which has no name"),
        ("0,1,2\n5,3,1\n", "line 1: this row may be a header or data"),
        ("red,p\nblue,p\n", "line 1: this row may be a header or data"),
        ("a,y\n", "it has no examples"),
    ],
)
def test_faults(text, message, saved):
    with pytest.raises(FormatError, match=message):
        read_table(saved(text))


def test_options_settle_what_is_ambiguous(saved):
    assert read_table(saved("0;1\n1.234;7\n"), header=True, decimal=",")[0].tolist() == [[1234]]
    assert read_table(saved("red,p\nblue,p\n"), header=False)[0] == [{"1": "red"}, {"1": "blue"}]


@pytest.mark.parametrize("text", ["fine,pos\nbad,neg\nawful,neg\n", "unknown,blue,fig\n1,green,apple\n2,red,plum\n"])
def test_a_first_row_that_only_looks_like_names_is_not_dropped(saved, text):
    with pytest.raises(FormatError, match="header or data"):
        read_table(saved(text))
