import shutil
import sys

import numpy as np
import pytest
import tiny
from sklearn.pipeline import make_pipeline

from structsvm import StructuredSVM, Tagger, load
from structsvm.encoders import Encoder
from structsvm.neural import pretrained
from structsvm.neural.pieces import as_written
from structsvm.structures import Chain


def by_hand(folder, words, layer):
    """Return each word's mean vector, from the whole model and the tokenizer's own alignment."""
    import transformers

    pieces = transformers.AutoTokenizer.from_pretrained(folder)(words, is_split_into_words=True, return_tensors="pt")
    states = transformers.AutoModel.from_pretrained(folder)(**pieces, output_hidden_states=True).hidden_states[layer]
    return np.array([states[0, np.array(pieces.word_ids()) == t].detach().numpy().mean(0) for t in range(len(words))])


@pytest.mark.parametrize(("n_layers", "layer"), [(None, 2), (1, 1), (3, 3)])
def test_a_vector_is_the_mean_of_its_pieces_whatever_the_batch(tiny_encoder, n_layers, layer):
    X = [["the", "cats", "sat", "."], ["a"], ["the", "cats", "sit", "up", "."], ["U.S.", "prices"]]
    for found, x in zip(Encoder(tiny_encoder, n_layers=n_layers).fit_transform(X), X):
        np.testing.assert_allclose(found, by_hand(tiny_encoder, x, layer), atol=1e-5)


def test_treebank_words_become_running_text():
    words = "`` He did n't -LRB- 1\\/2 -RRB- pay $ 5 , '' she said .".split()  # noqa: SIM905
    assert as_written(words)[0] == '"He didn\'t (1/2) pay $5," she said.'


def test_odd_words_and_sentences_get_vectors(tiny_encoder):
    X = [[], ["\u200b", "", "New York", "港", "[SEP]"], [("-LRB-", "tag")], ["("]]
    found = Encoder(tiny_encoder).transform(X)
    assert [each.shape for each in found] == [(len(x), tiny.DIMENSIONS) for x in X] and np.isfinite(found[1]).all()
    np.testing.assert_allclose(*found[2:], atol=1e-6)


def test_a_long_sentence_is_read_in_overlapping_windows(tiny_encoder):
    words, room = list(np.random.default_rng(0).choice(list("abcdefg"), 3 * tiny.WINDOW)), tiny.WINDOW - 2
    (found,) = Encoder(tiny_encoder, batch_size=100).transform([words])
    windows = [by_hand(tiny_encoder, words[at : at + room], 2) for at in (0, room // 2, len(words) - room)]
    np.testing.assert_allclose(found[:46], windows[0][:46], atol=1e-5)
    np.testing.assert_allclose(found[46:77], windows[1][15:46], atol=1e-5)
    np.testing.assert_allclose(found[-30:], windows[2][-30:], atol=1e-5)


def test_the_cache_encodes_once_and_tells_models_apart(tiny_encoder, tmp_path, monkeypatch):
    X = [["one", "two"], ["one two"]]
    first, other = (Encoder(tiny_encoder, n_layers=n, cache=tmp_path).transform(X) for n in (2, 1))
    assert not np.allclose(first[0], other[0])
    monkeypatch.setattr(pretrained.Pretrained, "_states", None)
    assert all(map(np.array_equal, Encoder(tiny_encoder, n_layers=1, cache=tmp_path).transform(X), other))


def test_it_goes_in_a_pipeline(tiny_encoder):
    X, Y = [["the", "cat"], ["dogs", "the", "the"]], [["D", "N"], ["N", "D", "D"]]
    assert make_pipeline(Encoder(tiny_encoder), StructuredSVM(Chain())).fit(X, Y).score(X, Y) == 1


def test_no_code_of_a_model_runs(tiny_encoder, tmp_path):
    folder = shutil.copytree(tiny_encoder, tmp_path / "model")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (folder / "config.json").write_text('{"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}')
    with pytest.raises(ValueError, match=r"cannot load the encoder.*custom code"):
        Encoder(folder).fit()
    assert not (tmp_path / "ran").exists()


def test_mistakes_are_named(tiny_encoder, tmp_path):
    with pytest.raises(ValueError, match="has only 3 layers"):
        Encoder(tiny_encoder, n_layers=4).fit()
    with pytest.raises(ValueError, match="no such folder"):
        Encoder(tmp_path / "absent").fit()
    with pytest.raises((TypeError, ValueError), match="example 0"):
        Encoder(tiny_encoder).transform(["the cat sat"])


def test_without_the_extra_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ImportError, match=r"pip install.*\[encoders\]"):
        Encoder("any").fit()


def unusual(kind, tiny_encoder, folder):
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_encoder)
    sizes = {"vocab_size": len(tokenizer), "hidden_size": 16, "num_hidden_layers": 3, "intermediate_size": 16}
    config = {
        "xlnet": lambda: transformers.XLNetConfig(
            vocab_size=len(tokenizer), d_model=16, n_layer=3, n_head=2, d_inner=16
        ),
        "longformer": lambda: transformers.LongformerConfig(**sizes, num_attention_heads=2, attention_window=[8] * 3),
        "fnet": lambda: transformers.FNetConfig(**sizes),
    }[kind]()
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def test_xlnet_works(tiny_encoder, tmp_path):
    X, folder = [["the", "cats", "sat"], ["the", "cat", "sat"]], unusual("xlnet", tiny_encoder, tmp_path)
    for found, x in zip(Encoder(folder).transform(X), X):
        np.testing.assert_allclose(found, by_hand(folder, x, 2), atol=1e-4)


@pytest.mark.parametrize("kind", ["longformer", "fnet"])
def test_models_that_cannot_be_batched_are_refused_by_name(kind, tiny_encoder, tmp_path_factory):
    with pytest.raises(ValueError, match=f": {kind} (pads|takes no)"):
        Encoder(unusual(kind, tiny_encoder, tmp_path_factory.mktemp("model"))).fit()


def test_a_card_that_only_emulates_bfloat16_is_not_given_it(tiny_encoder, monkeypatch):
    import torch

    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation)
    assert pretrained.fastest_dtype("cuda:0") == "float32"
    with pytest.raises(ValueError, match="cuda does not compute in bfloat16"):
        Encoder(tiny_encoder, dtype="bfloat16", device="cuda").fit()


def test_a_loaded_model_keeps_its_dtype(tiny_encoder, tmp_path):
    X = [["the", "cats", "sat"]]
    tagger = Tagger(encoder=Encoder(tiny_encoder, dtype="bfloat16")).fit(X, [["D", "N", "V"]])
    tagger.save(tmp_path / "model")
    assert load(tmp_path / "model").k_best(X[0], 3) == tagger.k_best(X[0], 3)
