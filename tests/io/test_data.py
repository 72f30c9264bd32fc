"""What holds for every format of examples."""

import gzip
import io
import json
import random
import sys

import pytest

from structsvm.io import text as text_module
from structsvm.io.data import open_data
from structsvm.io.messages import FormatError

WORDS = ["a", "niño", "#", "10\u00a0000", "12:30", "\\", "=1+1", 'say"', "x,y;z", "'", "_", "Émile"]
LABELS = ["1", "2", "-1"]

pytestmark = pytest.mark.filterwarnings("ignore:.*Windows-1252 was assumed")


def conll(rng, labels):
    X = [[(rng.choice(WORDS), rng.choice("NV")) for _ in y] for y in labels]
    return X, "\n".join("".join(f"{w} {tag} {label}\n" for (w, tag), label in zip(*pair)) for pair in zip(X, labels))


def conllu(rng, labels):
    X = [[(rng.choice(WORDS),) for _ in y] for y in labels]
    rows = [[f"{i}\t{w}\t_\t{y}" + "\t_" * 6 + "\n" for i, ((w,), y) in enumerate(zip(*p), 1)] for p in zip(X, labels)]
    return X, "\n".join("# text = ...\n" + "".join(sentence) for sentence in rows)


def crfsuite(rng, labels):
    X = [[[f"w={word}" for word in rng.sample(WORDS, rng.randint(1, 3))] for _ in y] for y in labels]
    text = "\n".join("".join("\t".join([y, *x]) + "\n" for x, y in zip(*pair)) for pair in zip(X, labels))
    return X, text.replace("\\", "\\\\").replace(":", "\\:")


def svmlight(rng, labels):
    X = [[(tuple(rng.sample(range(50), 2)), (rng.gauss(), rng.random() * 1e-9)) for _ in y] for y in labels]
    rows = [(y, qid, x) for qid, pair in enumerate(zip(X, labels)) for x, y in zip(*pair)]
    return X, "".join(f"{y} qid:{qid} {i}:{a} {j}:{b} # é\n" for y, qid, ((i, j), (a, b)) in rows)


def table(rng, labels):
    X = [[{"año": rng.gauss(), "word": rng.choice(WORDS)}] for _ in labels]
    X[0][0]["word"] = X[1][0]["word"] = X[2][0]["word"] = X[3][0]["word"] = "most are text"
    rows = [(x["año"], x["word"].replace('"', '""'), y) for (x,), (y,) in zip(X, labels)]
    return X, "año,word,y\n" + "".join('{},"{}",{}\n'.format(*row) for row in rows)


@pytest.fixture(params=[conll, conllu, crfsuite, svmlight, table], ids=lambda write: write.__name__)
def corpus(request):
    """Make the format's name, random inputs and labels, and their text."""

    def make(seed):
        rng = random.Random(seed)
        Y = [rng.choices(LABELS, k=1 if request.param is table else rng.randint(2, 4)) for _ in range(6)]
        X, text = request.param(rng, Y)
        return request.param.__name__, X, Y, text

    return make


SAVES = [
    lambda text: text.encode(),
    lambda text: gzip.compress(text.encode("utf-16")),
    lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    lambda text: text.replace("\n", "\r").encode("utf-16-be"),
    lambda text: text.replace("\n", " \t\n").encode(),
    lambda text: ("\n\n" + text.replace("\n\n", "\n \n\n") + "\n\n").encode(),
    lambda text: text.rstrip("\n").encode(),
    lambda text: text.replace("\t", " ").encode(),
]


@pytest.mark.parametrize("save", SAVES)
def test_files_as_people_save_them(corpus, save, saved):
    for seed in range(10):
        name, X, Y, text = corpus(seed)
        reader = open_data(saved(save(text)))
        assert (reader.format, *reader.collect()) == (name, X, Y)


def test_predictions_read_back(corpus, saved):
    for seed in range(10):
        name, X, Y, text = corpus(seed)
        reader, predicted = open_data(saved(text)), [y[::-1] if len(y) > 1 else ["7"] for y in Y]
        written = "".join(reader.render(example, y) for example, y in zip(reader, predicted)) + reader.tail
        layout = json.loads(json.dumps(reader.layout))
        if name == "conll":
            X, layout = [[(*token, label) for token, label in zip(*pair)] for pair in zip(X, Y)], {}
        if name == "table":
            layout["label_column"] = "predicted"
        assert open_data(saved(written), **layout).collect() == (X, predicted)


def test_mutated_bytes_give_data_or_a_format_error(corpus, saved):
    rng, outcomes = random.Random(0), set()
    pieces = [bytes([byte]) for byte in b'\0\t\n\r "#,-.19:;\\_e|\xa0\xff\x0b\x1c'] + [b"", b"\n\n", b"e999", b"9" * 30]
    for seed in range(300):
        name, _, _, text = corpus(seed)
        data = bytearray(text.encode())
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(data) + 1)
            data[at : at + rng.choice([0, 1, 1, 5, 10_000])] = rng.choice(pieces)
        try:
            reader = open_data(saved(data), rng.choice([name, None]), labelled=rng.choice([True, False, None]))
            for example in reader:
                assert example.inputs and len(example.labels or example.inputs) == len(example.inputs)
                assert reader.render(example, ["1"] * len(example.inputs)).endswith("\n")
            outcomes.add("data")
        except FormatError as error:
            assert str(error).startswith(str(saved(data)))
            outcomes.add("error")
    assert outcomes == {"data", "error"}


def test_standard_input_is_read_once_and_as_needed(corpus, saved, monkeypatch):
    name, X, Y, text = corpus(0)
    first = open_data(saved(text))
    first.collect()
    stream = io.BytesIO(((text + "\n") * 500).encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(stream)))
    reader = open_data("-", **first.layout)
    examples = iter(reader)
    assert (reader.format, next(examples).inputs) == (name, X[0])
    assert stream.tell() < len(stream.getvalue()) / 2
    assert [example.labels for example in examples] == (Y * 500)[1:]


def test_a_huge_line_is_refused(corpus, saved, monkeypatch):
    monkeypatch.setattr(text_module, "MAX_LINE_CHARS", 1000)
    with pytest.raises(FormatError, match="line 1: the line is over the limit of 1,000"):
        open_data(saved("x" * 2000), corpus(0)[0])


def test_an_empty_file_is_refused(corpus, saved):
    with pytest.raises(FormatError, match="no examples"):
        list(open_data(saved("\n \n"), corpus(0)[0]))


@pytest.mark.parametrize(
    ("text", "flat", "name"),
    [
        ("a\tlabel\nc\td\n", True, "table"),
        ("a\tb\nc\td\n", False, "conll"),
        ("Flowers\n\nsize\tkind\n1\tx\n2\ty\n", None, "table"),
        ("a\tCase=Nom\tN\nb\tCase=Acc\tN\n\nc\tCase=Nom\tN\n", None, "conll"),
        (", , O\n1,000 CD B-NP\n, , O\nso RB O\n", None, "conll"),
        ("a x|y N\nb x|z V\n", None, "conll"),
        ("N w[0]|w[1]=a|b\nV w[0]|w[1]=b|c\n", None, "crfsuite"),
        ("# a comment\n+1\n-1\n+1 3:1\n", None, "svmlight"),
        ("at,y\n12:30,a\n13:45,b\n", None, "table"),
        ("at;y\n12:30;a\n13:45;b\n", None, "table"),
    ],
)
def test_detection(text, flat, name, saved):
    assert open_data(saved(text), flat=flat).format == name


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a\tb\nc\td\n", {}, "line 1: .* could be conll or table; give the format"),
        ("1\t2:1\n\n2\t3:1\n", {}, "line 1: .* could be svmlight or crfsuite"),
        ("1 2:1\n", {"label_column": "y"}, "read as svmlight, to which label_column does not apply"),
        ("1 2:1\n", {"flat": False}, "line 1: the line has no qid"),
        ("x,y\n1,a\n", {"flat": False, "format": "table"}, "sequences are needed"),
        ("x,y\n1,a\n", {"format": "xlsx"}, "unknown format 'xlsx'"),
    ],
)
def test_faults(text, options, message, saved):
    with pytest.raises(ValueError, match=message):
        list(open_data(saved(text), **options))
