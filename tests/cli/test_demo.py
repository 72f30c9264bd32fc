import re
import sys

import pytest

from structsvm.cli import main
from structsvm.cli.demos import ocr as demo_ocr
from structsvm.datasets import Words


def test_ocr(capsys):
    assert main(["demo", "--train", "small"]) == 0
    out, err = capsys.readouterr()
    letters, chain = (float(re.search(rf"{name} +([\d.]+)%", out)[1]) for name in ("letters", "chain"))
    dual, primal = map(float, re.search(r"lies in \[(.*), (.*)\]", out).groups())
    assert chain <= 20 < letters and dual <= 230.38 <= primal
    assert out.count("truth") == 3 and "gap" in err


@pytest.mark.parametrize("option", [["--data", "missing"], ["-C", "-1"], ["--fold", "12"], ["--solver", "sgd"]])
def test_a_mistake_exits_2_with_one_message(option, capsys):
    assert main(["demo", "ocr", *option]) == 2
    assert capsys.readouterr().err.splitlines()[-1].startswith("structsvm: error: ")


def rows(out, pattern):
    """The numbers on each line that starts with the pattern."""
    lines = [line for line in out.splitlines() if re.match(rf" *{pattern}", line)]
    return [[float(number) for number in re.findall(r"\d[\d.]*", line)] for line in lines]


@pytest.fixture
def few_words(ocr, monkeypatch):
    monkeypatch.setattr(demo_ocr, "load_ocr", lambda _: Words(ocr.X[::11], ocr.Y[::11], ocr.folds[::11]))


def test_a_kernel_brings_its_own_defaults(few_words, capsys):
    def certificate(*options):
        assert main(["demo", "ocr", *options]) == 0
        return capsys.readouterr().out.splitlines()[-1]

    named = [certificate("--kernel", name, "--train", "small", "-C", "1") for name in ("cubic", "quadratic", "rbf")]
    assert certificate("--kernel") == named[0] and len(set(named)) == 3
    assert certificate("--kernel", "-C", "0.01") != named[0]


def test_ocr_picture(few_words, tmp_path):
    assert main(["demo", "--kernel", "--plot", str(tmp_path / "ocr.PNG")]) == 0
    assert (tmp_path / "ocr.PNG").read_bytes().startswith(b"\x89PNG")


def test_one_class(capsys, tmp_path):
    assert main(["demo", "one-class", "--nu", "0.1", "0.3", "--gamma", "2", "--plot", str(tmp_path / "a.svg")]) == 0
    table = rows(capsys.readouterr().out, r"0\.")
    assert [row[:2] for row in table] == [[0.1, 2], [0.3, 2]]
    for nu, _, outside, support, false_alarms, caught, _ in table:
        assert outside <= 100 * nu <= support and caught > 2 * false_alarms
    assert "gamma = 2" in (tmp_path / "a.svg").read_text(encoding="utf-8")


def test_codes(capsys, tmp_path):
    assert main(["demo", "codes", "-C", "0.1", "--plot", str(tmp_path / "a.pdf")]) == 0
    table = rows(capsys.readouterr().out, ".* <= ")
    assert [row[:2] for row in table[:3]] == [[10, 2], [45, 23], [4, 1]]
    assert len(table) == 5 and all(errors <= bound for *_, errors, bound in table)
    assert table[1][4] < 6 < table[2][4]  # hinge decoding: all pairs, and the minimal code
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")


def test_graph(capsys, tmp_path):
    assert main(["demo", "graph", "--plot", str(tmp_path / "a.svg")]) == 0
    out = capsys.readouterr().out
    (alone, _), (linked, gap) = rows(out, "words ")
    assert linked > alone + 10 and gap <= 1 and "Certificate (relaxed)" in out
    assert "pages wrong" in (tmp_path / "a.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("demo", ["ocr", "one-class", "codes", "graph"])
@pytest.mark.parametrize(
    ("name", "message"), [("missing/a.png", "cannot write"), ("a.txt", "must end in"), ("a.png", '".[plot]"')]
)
def test_a_picture_that_cannot_be_saved_is_refused_first(demo, name, message, tmp_path, capsys, monkeypatch):
    if name == "a.png":
        monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert main(["demo", demo, "--plot", str(tmp_path / name)]) == 2
    out, err = capsys.readouterr()
    assert not out and err.count("\n") == 1 and message in err and not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", [["one-class", "--nu", "2"], ["codes", "-C", "0"], ["graph", "-C", "-1"]])
def test_a_bad_setting_is_named(command, capsys):
    assert main(["demo", *command]) == 2
    assert (
        capsys.readouterr()
        .err.splitlines()[-1]
        .replace("The '", "")
        .startswith(f"structsvm: error: {command[1].strip('-')}")
    )
