import io

import numpy as np
import pytest
from udtools import udeval

from structsvm import Dependencies, Token
from structsvm.metrics import dependency_scores

NAMES = {"tokens": "Tokens", "sentences": "Sentences", "words": "Words", "upos": "UPOS", "uas": "UAS", "las": "LAS"}
NAMES |= {"xpos": "XPOS", "ufeats": "UFeats", "alltags": "AllTags", "lemmas": "Lemmas"}
VALUES = {"lemma": ["a", "b", "_"], "xpos": ["N", "_"], "feats": ["_", "Case=Nom", "Case=Nom|Typo=Yes", "Typo=Yes"]}


def random_analysis(text, rng):
    """Cut a text anywhere, make some tokens multiword, and hang each word on an earlier one."""
    cuts, tokens = [0, *np.flatnonzero(rng.random(len(text) - 1) < 0.6) + 1, len(text)], []
    for start, end in zip(cuts, cuts[1:]):
        words = tuple(rng.choice(list("abA"), rng.integers(2, 4))) if rng.random() < 0.25 else (text[start:end],)
        tokens.append(Token(text[start:end], start, end, words))
        if end == len(text) or rng.random() < 0.25:
            words = [word for token in tokens for word in token.words]
            heads = [int(rng.integers(max(1, d - 1), d + 1)) if d else 0 for d in range(len(words))]
            tags, relations = (list(rng.choice(each, len(words))) for each in (["X", "SYM"], ["obj", "obl", "obl:a"]))
            columns = {name: list(rng.choice(values, len(words))) for name, values in VALUES.items()}
            yield Dependencies(words, tags, heads, relations, columns, tokens=tokens)
            tokens = []


@pytest.mark.parametrize("seed", range(40))
def test_the_scores_equal_the_official_ones(seed):
    rng = np.random.default_rng(seed)
    text = "".join(rng.choice(list("ab"), 60))
    sides = [list(random_analysis(text, rng)) for _ in range(2)]
    files = [io.StringIO("".join(each.conllu() for each in side)) for side in sides]
    official = udeval.evaluate(*(udeval.load_conllu(file, "file", {}) for file in files))
    scores = dependency_scores(*sides)
    for count in ("n_matched", "n_gold", "n_predicted"):
        assert sum(getattr(each, count) for each in scores.by_relation.values()) == getattr(scores.las, count)
    assert sum(each.n_tokens for each in scores.confusions) == scores.uas.n_matched - scores.las.n_matched
    for name, title in NAMES.items():
        ours, theirs = getattr(scores, name), official[title]
        assert (ours.n_matched, ours.n_gold, ours.n_predicted) == (
            theirs.correct,
            theirs.gold_total,
            theirs.system_total,
        )


def test_other_texts_are_refused():
    with pytest.raises(ValueError, match="the gold one has 'cat' for 'dog'"):
        dependency_scores([Dependencies(["a", "cat"])], [Dependencies(["a", "dog"])])
