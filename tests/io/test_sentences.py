import pytest

from structsvm.io.messages import FormatError
from structsvm.io.text import read_lines
from structsvm.parsing.cnf import check_length
from structsvm.parsing.sentence_files import sentences_in


def read_sentences(path, tagged, encoding):
    return sentences_in(path, read_lines(path, encoding), tagged, check_length, False)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_people_save_them(encoding, saved):
    path = saved("niño\t10\u00a0000 \r\r\n\r\nend".encode(encoding))
    assert list(read_sentences(path, False, None)) == [(1, ["niño", "10\u00a0000"]), (2, []), (3, ["end"])]


def test_a_token_without_a_tag(saved):
    sentences = read_sentences(saved("1/2/CD\nword\n"), True, None)
    assert next(sentences) == (1, [("1/2", "CD")])
    with pytest.raises(FormatError, match="line 2: expected word/TAG, found 'word'"):
        next(sentences)


def test_a_line_of_only_no_break_spaces_is_split_at_them(saved):
    assert list(read_sentences(saved("a\u00a0big\u00a0dog\n"), False, None)) == [(1, ["a", "big", "dog"])]
