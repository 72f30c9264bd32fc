"""What a stored model gives away: no training sentence and no path."""

import io
import pickle
import shutil
import sqlite3
import stat
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import tiny

from structsvm import DependencyParser, MaxMarginParser, StructuredSVM, Tagger, load
from structsvm.cli import main
from structsvm.datasets import load_toy_dependencies, load_toy_treebank
from structsvm.encoders import Encoder
from structsvm.io import read_dependencies, read_trees, write_trees
from structsvm.io.atomic import atomic_write
from structsvm.structures import Segments

X = [["Zebulon", "owes", "Quintana", "money"], ["we", "saw", "Oslo"], ["we", "saw", "Oslo"]]
Y = [["B-P", "O", "B-P", "O"], ["O", "O", "B-L"], ["O", "O", "B-L"]]


def unzipped(path):
    with zipfile.ZipFile(path) as file:
        return b"".join(map(file.read, file.namelist()))


def stored(model, tmp_path):
    """Return the bytes of a model's file and of its pickle."""
    model.save(tmp_path / "model")
    return unzipped(tmp_path / "model") + pickle.dumps(model)


def has(content, text):
    return any(each.encode(encoding) in content for each in (text, text.lower()) for encoding in ("utf-8", "utf-32-le"))


def lengths(words):
    return [{"length": len(word)} for word in words]


@pytest.mark.parametrize(
    "tagger",
    [Tagger(n_buckets=256), Tagger(min_count=2), Tagger(lengths), Tagger(extra_features=lengths, n_buckets=256)],
    ids=["hashed", "frequent", "own", "extra"],
)
def test_a_tagger_keeps_no_word_that_is_no_feature(tagger, tmp_path):
    assert has(stored(Tagger().fit(X, Y), tmp_path), "Zebulon")
    content = stored(tagger.fit(X, Y).partial_fit([["Xanthippe", "we", "we"]], [["B-P", "O", "O"]]), tmp_path)
    assert not any(has(content, word) for word in ("Zebulon", "Quintana", "Xanthippe"))
    assert tagger.vocabulary_ is None


def test_parsers_keep_no_sentence_and_no_path(tmp_path):
    (folder := tmp_path / "confidential").mkdir()
    trees, sentences = load_toy_treebank()[:12], load_toy_dependencies()[:12]
    write_trees(trees, folder / "trees")
    (folder / "sentences").write_text("".join(each.conllu() for each in sentences), encoding="utf-8")
    for parser, words in (
        (MaxMarginParser().fit(read_trees(folder / "trees")), trees[0].leaves()),
        (DependencyParser().fit(read_dependencies(folder / "sentences")), sentences[0].words),
    ):
        content = stored(parser, tmp_path)
        assert not has(content, "confidential") and not has(content, " ".join(words[:4]))
        assert words not in lists_in(parser)


def lists_in(model):
    """Return every list and tuple of strings that a pickle holds."""
    found = []

    class Finder(pickle.Pickler):
        def persistent_id(self, value):
            if type(value) in (list, tuple) and all(isinstance(each, str) for each in value):
                found.append(list(value))

    Finder(io.BytesIO()).dump(model)
    return found


def test_a_command_stores_no_path(tmp_path):
    (folder := tmp_path / "confidential").mkdir()
    (folder / "train").write_text("Ada B-P\nleft O\n")
    (folder / "mine.py").write_text("def f(sentence): return [[word] for word, in sentence]")
    options = f"{folder}/train --features {folder}/mine.py:f --dev {folder}/train -q"
    assert main(f"train tagger {options} -o {folder}/first".split()) == 0
    more = f"--from {folder}/first --checkpoint {folder}/state -o {folder}/second"
    assert main(f"train tagger {options} {more}".split()) == 0
    assert not any(has(unzipped(folder / name), "confidential") for name in ("first", "second", "state"))


def test_a_file_names_an_encoders_folder_only_from_where_it_is(tiny_encoder, tmp_path):
    home = tmp_path / "confidential"
    shutil.copytree(tiny_encoder, home / "tiny")
    tagger = Tagger(encoder=Encoder(home / "tiny", cache=home / "cache")).fit(X, Y)
    tagger.save(home / "model")
    assert not has(unzipped(home / "model"), "confidential")
    assert load(home.rename(tmp_path / "moved") / "model").predict(X) == Y


def test_the_cache_is_private_and_has_no_words(tiny_encoder, tmp_path):
    Encoder(tiny_encoder, cache=tmp_path / "cache").transform(X)
    (path,) = (tmp_path / "cache").iterdir()
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path.parent, path)] == [0o700, 0o600]
    assert not has(path.read_bytes(), "Zebulon")
    assert sqlite3.connect(path).execute("SELECT count(*) FROM vectors").fetchone() == (2,)


def test_encoders_that_differ_in_one_rare_piece_are_told_apart(tiny_encoder, tmp_path):
    import transformers

    other = tiny.encoder(tmp_path / "other")
    model = transformers.AutoModel.from_pretrained(other)
    model.embeddings.word_embeddings.weight.data[transformers.AutoTokenizer.from_pretrained(other).vocab["Q"]] += 1
    model.save_pretrained(other)
    for each in (tiny_encoder, other):
        Encoder(each, cache=tmp_path / "cache").transform(X)
    assert len(list((tmp_path / "cache").iterdir())) == 2
    Tagger(encoder=tiny_encoder).fit(X, Y).save(tmp_path / "model")
    with pytest.raises(ValueError, match="other vectors"):
        load(tmp_path / "model", encoder=other)


KILLED = """
import os, sys
from structsvm.io.atomic import atomic_write
with atomic_write(sys.argv[1]) as file:
    file.write(b"half")
    os.kill(os.getpid(), 9)
"""


def test_a_save_removes_a_killed_ones_draft_but_not_a_live_one(tmp_path):
    subprocess.run([sys.executable, "-c", KILLED, tmp_path / "model"])
    assert len(list(tmp_path.iterdir())) == 1
    with atomic_write(tmp_path / "model") as live:
        live.write(b"later")
        Tagger().fit(X, Y).save(tmp_path / "model")
        assert len(list(tmp_path.iterdir())) == 2
    assert [(each.name, Path(each).read_bytes()) for each in tmp_path.iterdir()] == [("model", b"later")]


@pytest.mark.parametrize("option", [{"n_buckets": 64}, {"min_count": 2}], ids=str)
def test_span_features_are_hashed_or_cut_off_like_any_others(option):
    X, Y = [[["my"], ["secret"], ["Ada"]], [["my"], ["Bo"]]], [["O", "O", "B-P"], ["O", "B-P"]]
    model = StructuredSVM(Segments(span_features=spelled_span, **option)).fit(X, Y)
    assert b"secret" not in pickle.dumps(model)


def spelled_span(x, start, end):
    return ["span=" + " ".join(word for (word,) in x[start:end])]
