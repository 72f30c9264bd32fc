import pytest

from structsvm.io import read_lexicon

WORDS, PHONES = ["cat", "cat", "tack", "at"], [["k", "a", "t"], ["k", "|", "t"], ["t", "a", "k"], ["a", "t", "_"]]


def lines(delimiter):
    return "".join(f"{word}{delimiter}{' '.join(phones)}\n" for word, phones in zip(WORDS, PHONES))


def read(tmp_path, text, **options):
    (tmp_path / "lexicon").write_text(text, encoding="utf-8")
    return read_lexicon(tmp_path / "lexicon", **options)


@pytest.mark.parametrize(
    "text",
    [
        *map(lines, ["\t", " ", "  ", ",", ";", " \t "]),
        lines("\t").replace(" ", "\t"),
        lines("\t").replace("\n", "\t\r\n\n\t\n"),
        lines(" ").replace("cat k |", "cat(2) k |"),
        ";;; a lexicon\n# of a cat\n#note\n" + lines(" "),
        lines(" ").replace("t a k", "t a k # a nail"),
        "My lexicon\n\nWord\tPronunciation\n" + lines("\t"),
        "My lexicon\n" + lines("\t"),
        "word,phones\n" + lines(","),
    ],
)
def test_a_lexicon_as_people_write_it(text, tmp_path):
    assert read(tmp_path, text) == (WORDS, PHONES)


def test_marks_may_be_words_and_symbols(tmp_path):
    X, Y = read(tmp_path, lines(" ") + "#tag t a k\n;at a # t\n")
    assert (X[4:], Y[4:]) == (["#tag", ";at"], [["t", "a", "k"], ["a", "#", "t"]])


def test_outputs_without_spaces_are_text(tmp_path):
    text = "Москва\tMoskva\nНижний Новгород\tNizhny Novgorod\nОмск\tOmsk\n"  # noqa: RUF001
    assert read(tmp_path, text)[1] == ["Moskva", "Nizhny Novgorod", "Omsk"]
    assert read(tmp_path, text, as_text=False)[1][0] == ["Moskva"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lines("\t") + "dog\n", "line 5.*an input and an output"),
        (lines("\t").replace("\n", "\t3\n"), "a count or a probability"),
        (lines(" 0.5 "), "a count or a probability"),
        ("# nothing\n", "no entries"),
    ],
)
def test_what_would_be_misread_is_refused(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, text)


def test_cells_in_quotes(tmp_path):
    (path := tmp_path / "lexicon").write_text('"ab"\t"a b"\n"a""b"\t"a b"\n"\t" k\n')
    assert read_lexicon(path) == (["ab", 'a"b', '"'], [["a", "b"], ["a", "b"], ['"', "k"]])
