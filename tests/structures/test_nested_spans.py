from itertools import product

import numpy as np
import pytest

from structsvm import StructuredSVM, Tagger, load
from structsvm.structures import NestedSpans
from structsvm.structures.layers import may_follow, spans_in, spans_of_tags, tags_of
from structsvm.testing import StructureContract

SENTENCES = [each.split() for each in ("the Bank of Oslo closed", "we like Oslo", "the Bank of Rome opened", "we left")]
SPANS = [[(1, 4, "ORG"), (3, 4, "LOC")], [(2, 3, "LOC")], [(3, 4, "LOC"), (1, 4, "ORG")], []]


class Small:
    X = tuple(np.random.default_rng(n).normal(size=(n, 2)) for n in (3, 2, 0, 3))
    Y = [(0, 3, "a"), (1, 2, "b")], [(1, 2, "b")], [], [(0, 1, "a")]


def outputs(structure, n_tokens):
    paths = product(structure.stacks_.labels, repeat=n_tokens)
    return [spans_in(path) for path in paths if all(map(may_follow, ((), *path), path))]


class TestContract(Small, StructureContract):
    structure = NestedSpans()

    def outputs(self, x):
        return outputs(self.fitted().structure_, len(x))

    def test_max_marginals_equal_enumeration(self):
        model, x = self.fitted(), self.X[0]
        best = model.k_best(x, 1)[0][1]
        np.testing.assert_allclose(model.max_marginals(x).max(axis=1), best)


def test_the_probability_of_a_span_equals_enumeration():
    model, x = StructuredSVM(NestedSpans()).fit(Small.X, Small.Y), Small.X[0]
    model.model_ = model.model_.at_temperature(1.5)
    every = outputs(model.structure_, 3)
    chances = np.exp([model.structure_.joint_feature(x, y) @ model.coef_ / 1.5 for y in every])
    for span, chance in model.confidence_of(x, Small.Y[0]).parts.items():
        assert chance == pytest.approx(chances @ [span in y for y in every] / chances.sum())


def test_a_tagger_takes_spans(tmp_path):
    tagger = Tagger(C=10).fit(SENTENCES, SPANS)
    assert tagger.predict(SENTENCES) == list(map(sorted, SPANS))
    assert tagger.labels_ == ["LOC", "ORG"]
    assert tagger.evaluate(SENTENCES, [y[:1] for y in SPANS]).chunks.precision == 60
    assert tagger.score(SENTENCES, SPANS) == 1
    tagger.save(tmp_path / "model")
    (found,) = load(tmp_path / "model").predict_text("the Bank of  Oslo closed")
    assert [entity.text for entity in found.entities] == ["Bank of  Oslo", "Oslo"]
    assert found.labels == ["O|O", "B-ORG|O", "I-ORG|O", "I-ORG|B-LOC", "O|O"]
    tagger.partial_fit([["Ann", "left"]], [[(0, 1, "PER")]])
    assert [entity.label for (entity,) in tagger.entities([["Ann", "left"], SENTENCES[1]])] == ["PER", "LOC"]


def test_tags_and_spans_convert():
    spans = [(0, 3, "A"), (0, 1, "B"), (0, 1, "C"), (1, 3, "B"), (4, 5, "A")]
    assert spans_of_tags(tags_of(spans, 5)) == spans


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([(0, 2, "A"), (1, 3, "B")], "cross"),
        ([(2, 4, "A")], "<= 3, the number of tokens"),
        ([(1, 1, "A")], "start < end"),
        ([(0, 1, None)], "must be a string"),
        (["O", "O", "B-LOC"], "expected a list of spans"),
    ],
)
def test_bad_spans_name_their_example(y, message):
    with pytest.raises(ValueError, match=f"example 1.*{message}"):
        Tagger().fit(SENTENCES[:2], [SPANS[0], y])


def test_the_options_of_a_chain_are_refused():
    with pytest.raises(ValueError, match="hidden_states is for a chain"):
        Tagger(hidden_states=2).fit(SENTENCES, SPANS)
