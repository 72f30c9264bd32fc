import gzip

import nltk
import pytest

from structsvm.grammar import Grammar
from structsvm.io.messages import FormatError

EVERY_FORM = """
# a comment with 'a quote, -> and a backslash \\
a -> 'a' | "it's" | '#' | '|' | '\\' | 'café'
%start S/NP
S/NP -> a 'and' a VP^<S-a> \\
    | a |
VP^<S-a> ->
"""


def test_every_form_reads_as_in_nltk():
    grammar = Grammar.from_string(EVERY_FORM)
    assert grammar == Grammar.from_nltk(nltk.CFG.fromstring(EVERY_FORM))
    assert grammar == Grammar.from_nltk(nltk.CFG.fromstring(grammar.to_string()))
    assert grammar.start == "S/NP" and grammar.count_parses(["it's", "and", "\\"]) == 1


def test_weights_are_written_as_nltk_reads_them():
    grammar = Grammar.from_string("S -> 'a' [1e-7] | 'b' [ .9999999 ]  # nearly always\nS -> 'c' [0]")
    assert grammar == Grammar.from_nltk(nltk.PCFG.fromstring(grammar.to_string()))
    assert grammar.count_parses(["c"]) == 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_files(tmp_path, encoding, ending, pack):
    (tmp_path / "g").write_bytes(pack(EVERY_FORM.replace("\n", ending).encode(encoding)))
    assert Grammar.from_file(tmp_path / "g") == Grammar.from_string(EVERY_FORM)


def test_treebank_labels_survive_writing():
    tree = nltk.Tree.fromstring("(S (PRP$ its) (, ,) (-LRB- x) ('' '') (# #) (A|B y) (%C\\ z))")
    grammar = Grammar.from_nltk(nltk.CFG(nltk.Nonterminal("S"), tree.productions()))
    assert Grammar.from_string(grammar.to_string()).parse(tree.leaves()) == tree


@pytest.mark.parametrize(("label", "word"), [("A B", "a"), ("", "a"), ("A", "'\""), ("A", "a\nb")])
def test_what_cannot_be_written(label, word):
    grammar = Grammar.from_nltk(nltk.CFG(nltk.Nonterminal(label), nltk.Tree(label, [word]).productions()))
    with pytest.raises(ValueError, match="cannot hold"):
        grammar.to_string()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("A 'a'", "expected -> after A"),
        ("A->B", "space before the arrow"),
        ("A -> 'a", "not closed"),
        ("A -> 'a' [0.5", "not closed"),
        ("A -> \u2018a\u2019", "curly quote"),
        ("A -> 'a' [0,5]", "a weight is a number"),
        ("A -> 'a' [-1]", "a weight is a number"),
        ("A -> 'a' [1e-999]", "range of a float"),
        ("A -> 'a' [0.5] 'b' [0.5]", "second weight"),
        ("A -> B C -> D", "its own line"),
        ("A -> B, C", "unexpected ','"),
        ("| 'b'", "backslash"),
        ("A -> 'a' \\", "ends there"),
        ("%begin S", "unknown directive"),
        ("%start", "one nonterminal"),
        ("%start T", "T has no rule"),
    ],
)
def test_a_mistake_gives_file_line_and_cause(tmp_path, line, cause):
    text = f"S -> 'a'\n\n{line}"
    (tmp_path / "bad.cfg").write_text(text, encoding="utf-8")
    with pytest.raises(FormatError, match=rf"bad\.cfg, line 3: .*{cause}"):
        Grammar.from_file(tmp_path / "bad.cfg")
    with pytest.raises(ValueError, match=f"^line 3: .*{cause}"):
        Grammar.from_string(text)


@pytest.mark.parametrize(("text", "cause"), [("# nothing", "no rules"), ("S -> N\nN -> dog", "dog has no rule")])
def test_a_grammar_without_sentences(tmp_path, text, cause):
    (tmp_path / "bad.cfg").write_text(text)
    with pytest.raises(FormatError, match=rf"bad\.cfg: .*{cause}"):
        Grammar.from_file(tmp_path / "bad.cfg")
