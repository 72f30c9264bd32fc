"""Text as people type it."""

import re
import unicodedata

import pytest
import regex

from structsvm import Dependencies, DependencyParser, MaxMarginParser, Tagger, Token
from structsvm.datasets import load_toy_dependencies, load_toy_treebank
from structsvm.io import read_dependencies

TREES = load_toy_dependencies()


def flat(tokens, gap=" ", has_text=True):
    """A tree from tokens such as `au=à+le`. A token that ends in `~` touches the next."""
    found, text = [], ""
    for each in tokens.split():
        form, _, words = each.rstrip("~").partition("=")
        found.append(Token(form, len(text), len(text) + len(form), tuple(words.split("+")) if words else (form,)))
        text += form + gap * (not each.endswith("~"))
    words = [word for token in found for word in token.words]
    tree = [list(map(str.lower, words)), list(range(len(words))), ["root"] + ["dep"] * (len(words) - 1)]
    return Dependencies(words, *tree, text=text.strip() if has_text else None, tokens=found)


def tagger_of(*sentences):
    X = [each.split() for each in sentences]
    return Tagger().fit(X, [["O"] * (len(x) - 1) + ["B-X"] for x in X])


def split(model, text, **options):
    return [" ".join(each.words) for each in model.split_text(text, **options)]


@pytest.fixture(scope="module")
def parser():
    return DependencyParser().fit(TREES[:150])


@pytest.fixture(scope="module", params=["parser", "tagger"])
def model(request, parser):
    return parser if request.param == "parser" else Tagger().fit([t.words for t in TREES], [t.tags for t in TREES])


@pytest.fixture(scope="module")
def french():
    sentences = ["il mange des pommes~ .", "il parle des=de+les pommes~ .", "il va au=à+le marché~ ."]
    sentences += ["elle boit l'~ eau~ .", "elle mange des fées~ .", "elle parle des=de+les fées~ ."]
    return DependencyParser().fit(list(map(flat, sentences)) * 8)


@pytest.mark.parametrize(
    "word",
    ["https://example.org/shop?item=7", "www.example.org/a_(b)", "ada.king+x@mail.example.org", "http://a.b/C.D"],
)
def test_an_address_is_one_word(model, word):
    assert split(model, f"She saw {word}. We did.") == [f"She saw {word} .", "We did ."]
    assert word in model.split_text(f"See ({word}), then go.")[0].words


def test_no_word_ends_inside_a_grapheme_cluster(model):
    text = "Cafe\u0301. 👩\u200d🔬👍🏽 🇫🇷🇩🇪,1\ufe0f\u20e3 n\u0303'\u0301t ﬁn…"
    text += " क्षि।\u0301 so\u00adft.\u200d \ufeffA ½!\u20dd"
    edges, sentences = {match.end() for match in regex.finditer(r"\X", text)}, model.split_text(text)
    assert {end for each in sentences for _, end in each.offsets} <= edges
    assert "".join(word for each in sentences for word in each.words) == text.replace(" ", "").replace("\ufeff", "")


def test_invisible_characters_are_no_words(model):
    assert split(model, "\ufeffWe \u200b left.\n\n\u200e\n\nShe\u200bsleeps.") == ["We left .", "She sleeps ."]


def test_variants_of_a_text_get_the_same_analysis_and_keep_their_forms(french, model):
    for own, text in (french, "elle boit l'eau. il mange des fées."), (model, 'He didn\'t say "café". We did...'):
        (expected, *_) = plain = own.predict_text(text)
        curly = text.replace("'", "\u2019").replace(' "', " \u201c").replace('"', "\u201d").replace("...", "…")
        for variant in (
            curly,
            unicodedata.normalize("NFD", text),
            text.replace(" ", "\u00a0"),
            text.replace("e", "\uff45"),
        ):
            found, *_ = own.predict_text(variant)
            assert [variant[start:end] for start, end in found.offsets] == found.words
            for name in ("labels", "tags", "heads", "relations"):
                assert getattr(found, name, None) == getattr(expected, name, None)
        assert len(plain) == 2
    assert french.predict([["elle", "boit", "l\u2019", "eau"]])[0].tags == ["elle", "boit", "l'", "eau"]


def test_multiword_tokens_are_read_by_context_and_in_any_case(french):
    assert split(french, "elle mange des pommes.\n\nil parle des fées.") == [
        "elle mange des pommes .",
        "il parle de les fées .",
    ]
    assert split(french, "Au marché.\n\nIL VA AU") == ["À le marché .", "IL VA À LE"]


def test_given_tokens_are_expanded_too(french):
    (tree,) = french.predict([["il", "va", "au", "marché"]])
    assert tree.words == ["il", "va", "à", "le", "marché"] and "3-4\tau\t" in tree.conllu()
    words = ["il", "parle", "des", "fées"]
    assert french.predict([words])[0].words == words and len(french.predict([words], expand=True)[0]) == 5
    assert len(french.predict([["au"]], expand=False)[0]) == len(french.predict([["au"]], known=[{0: 0}])[0]) == 1


@pytest.mark.parametrize("gap", ["", " ", "\n"])
def test_chinese_sentences_may_touch_or_not(gap):
    sentences = ["我 住 在 北京 。", "他 喜欢 上海 。", "我们 在 上海 工作 。", "他 住 在 南京 。"]
    parser = DependencyParser().fit([flat(each, "") for each in sentences] * 6)
    assert split(parser, gap.join(["他喜欢北京。", "我们住在上海。"])) == ["他 喜欢 北京 。", "我们 住 在 上海 。"]
    assert split(tagger_of(*sentences), f'他说"我住在北京。"{gap}我们喜欢上海\uff01他住') == [
        '他 说 " 我 住 在 北京 。 "',
        "我们 喜欢 上海 \uff01",
        "他 住",
    ]


def test_a_treebank_that_shows_no_spacing_teaches_by_its_words():
    parser = DependencyParser().fit([flat("यह घर है ।", has_text=False), flat("वह डॉ. है ।")] * 3)
    assert split(parser, "यह घर है। वह घर है।") == ["यह घर है ।", "वह घर है ।"]


def test_a_tagger_of_characters():
    X, Y = [list("我住在北京。"), list("他在A4纸上。")], [["O", "O", "O", "B-LOC", "I-LOC", "O"], ["O"] * 7]
    (found, second) = Tagger(C=1).fit(X, Y).predict_text("我住在北京。他在B52")
    assert found.entities == [(3, 5, "LOC", "北京")] and second.words == list("他在B52")


def test_training_words_show_how_to_split():
    tagger = tagger_of("Gov. Brown met Sen. Lee .", "I don't like AT&T", "l' eau - no . No. 5 said said.")
    assert split(tagger, "Gov. Smith met Sen. Jones. He said. No.") == [
        "Gov. Smith met Sen. Jones .",
        "He said .",
        "No .",
    ]
    assert split(tagger, "Don't sell AT&T, l'avion or well-known") == ["Don't sell AT&T , l' avion or well - known"]


def test_a_quotation_of_two_sentences_closes():
    parser = MaxMarginParser("basic").fit(load_toy_treebank()[:40])
    first, second, third = parser.split_text('"We left. She stayed." He said "no", twice.')
    assert parser.treebank_words(first)[0] == "``" and parser.treebank_words(second)[-1] == "''"
    assert parser.treebank_words(third) == ["He", "said", "``", "no", "''", ",", "twice", "."]


def test_many_texts_and_a_sentence_on_each_line(model):
    texts = ["We left. She stayed.", " ", "A heading\nIt rains. It pours."]
    assert model.predict_text(texts) == [model.predict_text(text) for text in texts]
    assert split(model, texts[2], lines=True) == ["A heading", "It rains . It pours ."]
    with pytest.raises(ValueError, match="example 1: expected a text"):
        model.predict_text(["We left.", ["We", "left"]])


def test_constant_columns_are_no_input():
    X = [[(word, "-X-", "_") for word in ("Ada", "left")]]
    assert Tagger().fit(X, [["B-PER", "O"]]).predict_text("Ada left")[0].labels == ["B-PER", "O"]
    with pytest.raises(ValueError, match="raw text gives only words"):
        Tagger().fit([[("Ada", "N"), ("left", "V")]], [["B-PER", "O"]]).predict_text("Ada left")


def rebuilt(conllu):
    def unescaped(text):
        return text.replace(r"\s", " ").encode().decode("unicode_escape")

    text, covered = "", 0
    for number, form, *_, misc in (line.split("\t") for line in conllu.splitlines() if line[:1].isdigit()):
        if "-" in number or (covered := covered - 1) < 0:
            first, _, last = number.partition("-")
            covered = int(last) - int(first) + 1 if last else 0
            keys = {key: unescaped(value) for key, value in re.findall(r"(\w+)=([^|]*)", misc)}
            text += keys.get("SpacesBefore", "") + form + keys.get("SpacesAfter", "" if "SpaceAfter" in keys else " ")
    return text


def test_the_text_can_be_rebuilt_from_conllu(french, tmp_path):
    text = " \til va  au\u00a0marché.\r\nelle boit l'eau.\n\n\nil parle des fées.\n"
    trees = french.predict_text(text)
    (tmp_path / "out").write_text(conllu := "".join(tree.conllu() for tree in trees), encoding="utf-8")
    assert rebuilt(conllu) == text
    paragraphs = [tree.starts_paragraph for tree in read_dependencies(tmp_path / "out")]
    assert paragraphs == [True, *[False] * (len(trees) - 2), True]
