"""A tiny BERT with random weights. Saved models hold its fingerprint, so what it computes must never change."""

import string

import numpy as np

WINDOW, DIMENSIONS = 64, 32


def encoder(folder, seed=0):
    import torch
    import transformers

    letters = string.ascii_letters + string.digits + string.punctuation
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", *letters, *(f"##{each}" for each in letters)]
    sizes = {"hidden_size": DIMENSIONS, "intermediate_size": 32, "max_position_embeddings": WINDOW}
    config = transformers.BertConfig(vocab_size=len(pieces), num_hidden_layers=3, num_attention_heads=2, **sizes)
    model, rng = transformers.BertModel(config), np.random.RandomState(seed)  # its stream is frozen
    for name, weights in sorted(model.named_parameters()):
        if "LayerNorm" not in name:
            weights.data = torch.tensor(rng.normal(0, 1.0 if "word_" in name else 0.1, weights.shape)).float()
    model.save_pretrained(folder)
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False).save_pretrained(folder)
    return folder
