import gc
import gzip
import io
import pickle
import subprocess
import sys

import pytest
from nltk.tree import ParentedTree, Tree

from structsvm.io import read_trees, write_trees
from structsvm.io.cleaning import MAX_DEPTH
from structsvm.io.messages import FormatError
from structsvm.io.trees import format_tree

parse = Tree.fromstring
GOOD = "(ROOT (S (NP (NNS Dogs)) (VP (VBP bark))))"
SPREAD = "( (S\n    (NP (NNS Dogs) )\n    (VP (VBP bark) )\n    (. .) ))"


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "bank.mrg").write_text(text, encoding="utf-8", newline="")
        return read_trees(tmp_path / "bank.mrg", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        GOOD,
        SPREAD,
        SPREAD.replace("    ", ""),
        SPREAD.replace("    ", "\t").replace("\n", "\r\n\r\n"),
        "(\n(S (NN a))\n)",
        "((S (NN a)) (. .))",
        "(S\n  (S (NN a))\n  (S (NN b)))",
        r"(TOP (NP-SBJ=2 (# #) (CD 1\/2) (ADVP|PRT (-LRB- -LRB-)) (-NONE- *T*-1)))",
        "(NP (#\n#) (NN\n   %))",
        "(NP\n  #\n  (CD 3))",
        "(S (NP (NN a)) and (NP (NN b)))",
        "(NP a b c)",
        "(X (X (Y (X a))))",
        "(S (A ) (B b))",
        "(())",
    ],
)
def test_forms(read, text):
    assert read(f"{text}\n{text}") == [parse(text)] * 2


def test_layout_between_trees(read):
    text = f"# a (note\n{GOOD} {GOOD}\n\n  ;; more :)\n  {GOOD}\n*x* (c) *x*\n%% (\n(ROOT\n# why (not\n  (NN a))"
    assert read(text) == [parse(GOOD)] * 3 + [parse("(ROOT (NN a))")]


def test_special_spaces(read):
    assert read("(S\n\xa0\xa0(CD 1\xa0000) \xa0 (NN a\u2009))")[0].leaves() == ["1\xa0000", "a\u2009"]


@pytest.mark.filterwarnings("error")
def test_lemmas(read):
    assert read("(S (NNS dogs dog) (-NONE- *) (VBD ran run))") == [parse("(S (NNS dogs) (-NONE- *) (VBD ran))")]
    mixed = "(S (NP the dog) (VP ran))"
    assert read(mixed) == read(mixed, lemmas=False) == [parse(mixed)]
    assert read(mixed, lemmas=True) == [parse("(S (NP the) (VP ran))")]


@pytest.mark.parametrize("text", ["(S (NP the dog) (VP barks loudly))", "(S (NNS dogs dog) (VBP bark) (. .))"])
def test_two_words_that_may_be_a_lemma_are_refused(text, read):
    with pytest.raises(FormatError, match=r"line 1: .* may be two words, or a word and its lemma.*--no-lemmas"):
        read(text)


def test_words_in_brackets_of_their_own(read):
    text = "(NP (NN (Hujan)))\n(S (NP (NN (kerja sama))) (VP (VB (datang))) (Z (.)))"
    assert read(text) == [parse("(NP (NN Hujan))"), parse("(S (NP (NN kerja_sama)) (VP (VB datang)) (Z .))")]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (GOOD[:-1], r"unbalanced: 1 '\)' missing"),
        (GOOD + ")", r"unbalanced: 1 '\)' too many"),
        (SPREAD[:-2], "2 .* missing"),
        (SPREAD.replace("Dogs)", "Dogs)))"), "too many"),
        (SPREAD.replace("    ", "")[:-1], "missing"),
        ("(S (NN a))) ((NN b)", "comes before"),
        ("(S (-LRB- () (NN a) (-RRB- )))", "-LRB-"),
        ("(S (NN\xa0a))", "special space"),
        ("Dogs bark.", "expected '\\('"),
        (GOOD + " 0.5", "'0.5' is outside"),
        pytest.param("(X " * 100_000 + "a" + ")" * 100_000, "more than 300 brackets deep", id="deep"),
    ],
)
@pytest.mark.parametrize("good", [GOOD, SPREAD, "(SQ (NN a))"])
def test_one_fault_spoils_one_tree(read, good, bad, cause):
    text, line = f"{good}\n{bad}\n{good}\n{good}\n", good.count("\n") + 2
    with pytest.raises(FormatError, match=f"bank.mrg, line {line}: .*{cause}"):
        read(text)
    assert gc.isenabled()
    with pytest.warns(UserWarning, match="skipped 1 of 4 trees"):
        trees = read(text, on_error="skip")
    assert trees == [parse(good)] * 3
    assert [error.line for error in pickle.loads(pickle.dumps(trees)).skipped] == [line]


@pytest.mark.parametrize("good", [GOOD, SPREAD, "(S (NN a))"])
def test_two_faults_do_not_cancel(read, good):
    with pytest.warns(UserWarning, match="skipped 2 of 3"):
        assert read(f"{good[:-1]}\n{good}\n{good})", on_error="skip") == [parse(good)]


def test_the_deepest_tree(read):
    text = "(X " * MAX_DEPTH + "a" + ")" * MAX_DEPTH
    (tree,) = read(text, clean=True)
    assert format_tree(tree) == text
    with pytest.raises(FormatError, match="deep"):
        read(f"(X {text})")
    with pytest.raises(ValueError, match="deep"):
        format_tree(Tree("X", [tree]))


def test_clean(read):
    assert read("(S (NP-SBJ (-NONE- *)) (VP-1 (VB go)))", clean=True) == [parse("(S (VP (VB go)))")]
    with pytest.raises(FormatError, match="line 2: the tree has no words"):
        read(f"{GOOD}\n(S (-NONE- *))", clean=True)


def test_folders_lists_and_standard_input(tmp_path, monkeypatch):
    for name in ["b.mrg", "a/2.mrg.gz", "a/1", "README", "a/License.txt", ".hidden", ".git/x"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        write_trees([Tree("S", [name])], tmp_path / name)
    (tmp_path / "a/loop").symlink_to(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"(S piped)")))
    trees = read_trees([tmp_path, "-", str(tmp_path / "README")])
    assert [tree[0] for tree in trees] == ["a/1", "a/2.mrg.gz", "b.mrg", "piped", "README"]
    assert trees.skipped == []


def test_nothing_to_read(read, tmp_path):
    with pytest.raises(FormatError, match="no trees"):
        read("# only a note\n")
    with pytest.raises(FileNotFoundError):
        read_trees(tmp_path / "absent")
    with pytest.raises(ValueError, match="empty"):
        read_trees([])
    with pytest.raises(ValueError, match="on_error"):
        read(GOOD, on_error="ignore")


def test_writing(tmp_path, capsys):
    trees = [ParentedTree.fromstring(SPREAD), Tree("S", [Tree("(", ["é(x)"]), "1\xa0000"])]
    text = "( (S (NP (NNS Dogs)) (VP (VBP bark)) (. .)))\n(S (-LRB- é-LRB-x-RRB-) 1\xa0000)\n"
    write_trees(iter(trees), tmp_path / "out.gz")
    assert gzip.decompress((tmp_path / "out.gz").read_bytes()).decode() == text
    write_trees(read_trees(tmp_path / "out.gz"), "-")
    assert capsys.readouterr().out == text


@pytest.mark.parametrize(
    "tree", [Tree("S", ["a b"]), Tree("S", [""]), Tree("S\n", ["a"]), Tree("", ["a"]), Tree("S", [("a", "NN")]), None]
)
def test_a_refusal_leaves_the_old_file(tmp_path, tree):
    (tmp_path / "out").write_text("old")
    with pytest.raises((TypeError, ValueError), match="cannot write tree 2"):
        write_trees([parse(GOOD), tree], tmp_path / "out")
    assert (tmp_path / "out").read_text() == "old"


def test_other_formats_do_not_load_nltk():
    script = "import sys, structsvm.io.letter_data, structsvm.metrics; assert 'nltk' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_wall_street_journal(data_dir, tmp_path):
    folder = data_dir / "nltk_data/corpora/treebank"
    trees = read_trees(folder)
    assert len(trees) == 3914
    assert trees == [tree for path in sorted(folder.rglob("*.mrg")) for tree in parse(f"(ALL {path.read_text()})")]
    write_trees(trees, tmp_path / "copy")
    assert read_trees(tmp_path / "copy") == trees


def test_craft(data_dir):
    trees = read_trees(data_dir / "craft/train.ptb.gz")
    assert len(trees) == 18951
    assert max(tree.height() for tree in trees) < MAX_DEPTH / 4


def test_an_empty_phrase_reads_back(tmp_path):
    trees = [Tree("S", [Tree("NP", []), Tree("N", ["a"])])]
    write_trees(trees, tmp_path / "trees")
    assert read_trees(tmp_path / "trees") == trees
