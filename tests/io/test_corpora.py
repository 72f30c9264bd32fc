"""The quirks of real corpora. Each file gives what a clean one gives, or a message that names the cause."""

import nltk
import pytest

from structsvm.grammar import Grammar, clean_tree
from structsvm.io import read_conll, read_conllu, read_crfsuite, read_svmlight, read_table, read_trees, write_trees
from structsvm.io.data import open_data
from structsvm.io.messages import FormatError

pytestmark = pytest.mark.filterwarnings("error")

WORDS, LABELS = [[("Ulm",), ("sleeps",)], [("in",), ("Bonn",)]], [["B-LOC", "O"], ["O", "B-LOC"]]
PLAIN = "Ulm\tB-LOC\nsleeps\tO\n\nin\tO\nBonn\tB-LOC\n"
SAME = [
    "1\tUlm\tB-LOC\n2\tsleeps\tO\n\n1\tin\tO\n2\tBonn\tB-LOC\n",
    "0 Ulm B-LOC\n1 sleeps O\n\n0 in O\n1 Bonn B-LOC\n",
    "1 Ulm B-LOC\n2 sleeps O\n\n3 in O\n4 Bonn B-LOC\n",
    "1 Ulm B-LOC\n2 sleeps O\n1 in O\n2 Bonn B-LOC\n",
    "1-1 Ulm B-LOC\n1-2 sleeps O\n\n2-1 in O\n2-2 Bonn B-LOC\n",
    "doc 0 0 Ulm B-LOC\ndoc 0 1 sleeps O\n\ndoc 0 0 in O\ndoc 0 1 Bonn B-LOC\n",
    '"Ulm"\t"B-LOC"\n"sleeps"\t"O"\n\n"in"\t"O"\n"Bonn"\t"B-LOC"\n',
    "Ulm,B-LOC\nsleeps,O\n,\nin,O\nBonn,B-LOC\n",
    "Entities, 2003;\n;\nWord;Tag\nUlm;B-LOC\nsleeps;O\n;\nin;O\nBonn;B-LOC\n",
    "Sentence #,Word,Tag\nSentence: 1,Ulm,B-LOC\n,sleeps,O\nSentence: 2,in,O\n,Bonn,B-LOC\n",
    "Sentence #\tWord\tTag\nSentence: 1\tUlm\tB-LOC\n\tsleeps\tO\nSentence: 2\tin\tO\n\tBonn\tB-LOC\n",
    "sentence_id,words,labels\n7,Ulm,B-LOC\n7,sleeps,O\n8,in,O\n8,Bonn,B-LOC\n",
    "Satz;Wort;Typ\n7;Ulm;B-LOC\n7;sleeps;O\n8;in;O\n8;Bonn;B-LOC\n",
    "7,Ulm,B-LOC\n7,sleeps,O\n8,in,O\n8,Bonn,B-LOC\n",
    "Word,Tag,Sentence #\nUlm,B-LOC,1\n\nsleeps,O,\nin,O,2\nBonn,B-LOC,\n",
    "1-1\t0-3\tUlm\tB-LOC\n1-2\t4-10\tsleeps\tO\n\n2-1\t11-13\tin\tO\n2-2\t14-18\tBonn\tB-LOC\n",
    "TOKEN\tNER\n" + PLAIN,
    "<doc id=1>\n<s>\nUlm B-LOC\nsleeps O\n</s>\n<s>\nin O\nBonn B-LOC\n</s>\n</doc>\n",
    PLAIN.replace("\tO\n", "\tO\u00a0\n").replace("\n\n", "\n\u00a0\n"),
]
COMMENTS = ["# id 0a1b\tdomain=en", "# Source: Herald", "#Source: Herald", "# 12", "#id=4", "// a note", "%% s 1", "#"]


@pytest.mark.parametrize("text", SAME)
def test_other_ways_to_write_tagged_words(text, saved):
    assert read_conll(saved(text)) == open_data(saved(text), flat=False).collect() == (WORDS, LABELS)


@pytest.mark.parametrize("text", SAME)
def test_their_predictions_read_back_beside_the_labels(text, saved):
    reader = open_data(saved(text), flat=False)
    written = "".join(reader.render(example, ["B-X", "I-X"]) for example in reader) + reader.tail
    X, Y = read_conll(saved(written))
    assert [[(word, label.strip()) for word, label in x] for x in X] == [
        [(word, label) for (word,), label in zip(*pair)] for pair in zip(WORDS, LABELS)
    ]
    assert Y == [["B-X", "I-X"]] * 2


@pytest.mark.parametrize("separator", " \t")
@pytest.mark.parametrize("comment", COMMENTS)
def test_comments(comment, separator, saved):
    text = f"{comment}\n" + PLAIN.replace("\t", separator).replace("\n\n", f"\n\n{comment}\n")
    assert read_conll(saved(text)) == (WORDS, LABELS)


@pytest.mark.parametrize("separator", " \t")
@pytest.mark.parametrize("word", ["#", "#win", "//", "%%", "\u3000", "\u00a0", "\x85", "<s>", '"', '"hi"', "1"])
def test_odd_words(word, separator, saved):
    X, Y = read_conll(saved(f"{word}\tO\n{word}\tO\n{PLAIN}".replace("\t", separator)))
    assert (X[0], Y[0]) == ([(word,), (word,), *WORDS[0]], ["O", "O", *LABELS[0]])


def test_a_space_and_a_spreadsheets_quote_as_words(saved):
    assert read_conll(saved(' \tO\n""""\tO\n' + PLAIN))[0][0] == [(" ",), ('"',), *WORDS[0]]


def test_a_header_says_which_columns_are_the_word_and_the_label(saved):
    assert read_conll(saved("Tag,Word\nB-LOC,Ulm\nO,sleeps\n")) == (WORDS[:1], LABELS[:1])
    assert read_conll(saved("POS,Word,Tag,Note\nN,Ulm,B-LOC,x\n")) == ([[("Ulm", "N")]], [["B-LOC"]])


@pytest.mark.parametrize(
    "text", ["We O\n, O\n", "1,000 O\n", "a O\n; O\n", "#New York\tB\nis\tO\nUlm\tB\n", "Token\tLABEL\nis\tLABEL\n"]
)
def test_short_files_that_look_like_something_else(text, saved):
    rows = [line.rsplit(maxsplit=1) for line in text.splitlines()]
    assert read_conll(saved(text)) == ([[(word,) for word, _ in rows]], [[label for _, label in rows]])


def test_a_second_column_of_entities_is_no_input_unasked(saved):
    with pytest.raises(FormatError, match=r"columns 3 and 4 both look like the label.*--label-column"):
        read_conll(path := saved("1\tUlm\tB-LOC\tO\n2\tsleeps\tO\tO\n"))
    assert read_conll(path, label_column=2) == ([[("Ulm",), ("sleeps",)]], [["B-LOC", "O"]])


def test_sentences_of_different_widths(saved):
    path = saved("Ulm B-LOC *\nsleeps O (V*)\n\nin O\nBonn B-LOC\n")
    assert read_conll(path, label_column=1, input_columns=[0]) == (WORDS, LABELS)


def test_an_empty_word_is_named(saved):
    with pytest.raises(FormatError, match="line 3: column 2 is empty"):
        read_conll(saved("Sentence #,Word,Tag\n1,a,O\n,,O\n"))


def test_chosen_columns(saved):
    path = saved("id word pos tag\n1 Ulm N B-LOC\n2 sleeps V O\n")
    assert read_conll(path, input_columns=[2, "Word"])[0] == [[("N", "Ulm"), ("V", "sleeps")]]
    assert read_conll(path, label_column="pos") == (WORDS[:1], [["N", "V"]])
    with pytest.raises(FormatError, match="no column 'lemma': the columns are id, word, pos, tag"):
        read_conll(path, label_column="lemma")


def test_a_released_model_still_gets_the_numbers_that_it_was_trained_on(saved):
    assert open_data(saved(SAME[0]), n_inputs=2).collect()[0][0] == [("1", "Ulm"), ("2", "sleeps")]


@pytest.mark.parametrize("tag", ["NOUN|Case=Nom|Number=Sing", "Case=Nom|Number=Sing", "N:sg"])
def test_morphological_tags_are_no_attributes(tag, saved):
    assert open_data(saved(f"Ulm\t{tag}\nBonn\t{tag}\n"), flat=False).format == "conll"


def test_crfsuite_keeps_what_only_looks_blank(saved):
    assert read_crfsuite(saved("O\tw= \tv=\u3000\tname:\tw=a \nO\tw= \n"))[0] == [
        [["w= ", "v=\u3000", "name", "w=a"], ["w= "]]
    ]


ENTITIES = "1\tUlm\t_\tN\t_\tCase=Nom\t0\troot\t_\tname=B-LOC|Gap=\u00a0\n2\tsleeps\t_\tV\t_\t_\t1\tdep\t_\t_\n\n"


@pytest.mark.parametrize(
    ("column", "labels", "predicted", "changes"),
    [
        ("misc:name", ["B-LOC", "O"], ["B-LOC", "B-X"], {"dep\t_\t_": "dep\t_\tname=B-X"}),
        ("name", ["B-LOC", "O"], ["O", "O"], {"name=B-LOC|Gap=\u00a0": "Gap=\u00a0|name=O"}),
        ("upos,feats", ["N Case=Nom", "V _"], ["X A=1|B=2", "V _"], {"N\t_\tCase=Nom": "X\t_\tA=1|B=2"}),
        ("feats:Case", ["Nom", "_"], ["_", "_"], {"Case=Nom": "_"}),
    ],
)
def test_conllu_labels_from_keys_and_several_columns(column, labels, predicted, changes, saved):
    assert read_conllu(saved(ENTITIES), label_column=column) == (WORDS[:1], [labels])
    reader, ((before, after),) = open_data(saved(ENTITIES), label_column=column), changes.items()
    assert [reader.render(example, predicted) for example in reader] == [ENTITIES.replace(before, after)]


def test_a_key_that_no_word_has(saved):
    with pytest.raises(FormatError, match="no word has the key misc:Name"):
        read_conllu(saved(ENTITIES), label_column="misc:Name")


def test_conllu_plus(saved):
    path = saved("# global.columns = ID FORM XPOS UPOS MY:NE\n1-2\tim\t_\t_\t_\n1\tin\tA\tADP\tO\n2\tdem\tB\tDET\tO\n")
    assert open_data(path).collect() == ([[("in",), ("dem",)]], [["ADP", "DET"]])
    assert read_conllu(path, label_column="MY:NE")[1] == [["O", "O"]]


RUSSIAN = "Москва спит , а поезд идёт на север через большие тёмные леса и широкие реки"  # noqa: RUF001


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "sentence, encoding",
    [
        (RUSSIAN, "cp1251"),
        (RUSSIAN, "koi8-r"),
        ("Η γάτα κοιμάται στον ήλιο και τα παιδιά παίζουν στην αυλή", "cp1253"),  # noqa: RUF001
        ("Příliš žluťoučký kůň úpěl ďábelské ódy a šel přes řeku", "cp1250"),
        ("El niño llegó a España después de una larga travesía por el océano", "latin-1"),
        ("我们 今天 在 北京 学习 中文 和 历史 然后 回家 吃饭", "gbk"),
        ("私 は 東京 で 日本語 を 勉強 して います", "shift_jis"),
    ],
)
def test_older_encodings_are_read_rightly(sentence, encoding, saved):
    words = sentence.split()
    assert read_conll(saved("".join(f"{word} O\n" for word in words).encode(encoding)))[0] == [list(zip(words))]
    assert read_trees(saved(f"(S {' '.join(f'(N {word})' for word in words)})".encode(encoding)))[0].leaves() == words


def test_a_bad_byte_is_located(saved):
    path = saved("é O\n".encode() * 5000 + b"\xe9 O\n")
    with pytest.raises(FormatError, match=r"line 5001: .*--encoding"):
        read_conll(path, encoding="utf-8")


def test_a_late_accent_decides_the_encoding(saved):
    late = "Él O\nllegó O\na O\nEspaña O\ndespués O\n".encode("latin-1")
    assert read_conll(saved(b"la O\n" * 100_000 + late))[0][0][-2] == ("España",)


@pytest.mark.parametrize(
    "text",
    [
        "fine film,good\ndull,bad\nslow,bad\n",
        "?,red,plum\n1,green,apple\n2,yellow,pear\n",
        "NA,red,plum\n1,red,apple\n2,green,pear\n",
        ",red,plum\n4,green,apple\n2,yellow,pear\n",
        "12%,red,plum\n4,green,apple\n2,yellow,pear\n",
    ],
)
def test_a_first_row_that_may_be_data_is_never_lost(text, saved):
    with pytest.raises(FormatError, match=r"line 1: this row may be a header or data.*--no-header"):
        read_table(path := saved(text))
    assert len(read_table(path, header=False, text_columns=["1"])[1]) == 3


@pytest.mark.parametrize(
    "text",
    [
        "text,label\ndull,bad\n",
        "colour,size,fruit\n" + "red,small,plum\ngreen,large,apple\n" * 2,
        "name,town\n" + "".join(f"Ada{letter},Ulm{letter}\n" for letter in "abcdefghij"),
        ",colour,fruit\n0,red,plum\n1,green,apple\n",
    ],
)
def test_a_header_of_text_above_text_is_known_by_its_names_or_its_novelty(text, saved):
    assert len(read_table(saved(text))[1]) == text.count("\n") - 1


def test_svmlight_costs(saved):
    path = saved("1 cost:2 1:1\n-1 2:1\n")
    X, y, weights = read_svmlight(path, weights=True)
    assert (X.toarray().tolist(), y.tolist(), weights.tolist()) == ([[0, 1, 0], [0, 0, 1]], [1, -1], [2, 1])
    assert open_data(path).format == "svmlight"
    with pytest.raises(FormatError, match=r"line 1.*weights=True"):
        read_svmlight(path)
    assert len(read_svmlight(path, weights=False)) == 2


def test_svmlight_zero_among_plus_and_minus_one_must_be_explained(saved):
    with pytest.raises(FormatError, match=r"line 2: .*zero_is_label=True or False"):
        read_svmlight(path := saved("+1 1:1\n0 1:2\n-1 2:1\n"))
    assert read_svmlight(path, zero_is_label=False)[1].tolist() == [1, -1]
    assert read_svmlight(path, zero_is_label=True)[1].tolist() == [1, 0, -1]


def test_multi_label_libsvm(saved):
    assert read_svmlight(saved("1 1:1\n0,2 1:1\n 2:1\n"))[1].tolist() == [[0, 1, 0], [1, 0, 1], [0, 0, 0]]
    assert read_svmlight(saved("1 1:1\n"), n_labels=3)[1].tolist() == [[0, 1, 0]]


@pytest.mark.parametrize(
    "text",
    [
        "( (S (NP (N rain)) (V falls)) (ID 1_demo))",
        "( (CODE <P_1>))\n( (S (CODE {COM:x}) (WNP-1 0) (NP-SBJ *T*-1) (NP-OB1 *pro*) (NP (N rain)) (V falls)))",
        "/*\nnotes (1)\n*/\n/~*\nrain falls\n*~/\n( (S (NP (N rain)) (V falls)))",
        "<DOC>\n<DATE>1998</DATE>\n<S ID=1>\n( (S (NP (N rain)) (V falls)))\n</S>\n</DOC>",
        "( (S (NP##x=1## (N##lem=rain|case=nom## rain)) (V##lem=fall## falls)))",
    ],
)
def test_other_treebanks_conventions(text, saved):
    assert read_trees(saved(text), clean=True) == [nltk.Tree.fromstring("( (S (NP (N rain)) (V falls)))")]


def test_cleaning_keeps_real_words_and_takes_a_users_conventions():
    tree = nltk.Tree.fromstring("(S (CD 0) (SYM *) (UH *sigh*) (ID card) (X nil) (EDITED (N um)))")
    assert clean_tree(tree) == tree
    assert clean_tree(tree, drop_labels=["EDITED"], drop_words=["nil"]).leaves() == ["0", "*", "*sigh*", "card"]


@pytest.mark.parametrize("text", ["(S (NP (N rain)) (.))", "(S (NP I) ((S\\NP)/NP like) (NP it))", "(S (N a) (b ))"])
def test_a_bracket_that_would_lose_a_word_is_refused(text, saved):
    with pytest.raises(FormatError, match="line 1: the tree has an empty"):
        read_trees(saved(text))


def test_nltk_reads_back_a_word_that_ends_in_a_backslash(tmp_path):
    write_trees([tree := nltk.Tree("S", [nltk.Tree("X", ["a\\"]), nltk.Tree("Y", ["b"])])], path := tmp_path / "t")
    assert nltk.Tree.fromstring(path.read_text()) == read_trees(path)[0] == tree


def test_a_space_in_nltks_start_directive():
    assert Grammar.from_string("% start B\nA -> 'a'\nB -> 'b'").to_string().startswith("%start B")
