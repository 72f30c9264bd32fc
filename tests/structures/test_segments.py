import numpy as np
import pytest
from oracles import segmentations

from structsvm import StructuredSVM, Tagger, load
from structsvm.structures import Segments
from structsvm.testing import StructureContract


def sign_of_sum(x, start, end):
    return {"positive": bool(x[start:end].sum() > 0)}


class TestSegments(StructureContract):
    structure = Segments(3)
    X = tuple(np.random.default_rng(n).normal(size=(n, 2)) for n in (4, 1, 3, 0, 4))
    Y = ([(0, 3, "a"), (3, 4, "a")], [], [(1, 2, "b")], [], [(1, 3, "b")])

    def outputs(self, x):
        return segmentations(0, len(x), 3)


class TestSpanFeatures(TestSegments):
    structure = Segments(3, sign_of_sum)

    def test_loading_asks_for_the_function(self, tmp_path):
        self.fitted().save(tmp_path / "model")
        with pytest.raises(ValueError, match=r"load\(path, span_features="):
            load(tmp_path / "model")


@pytest.mark.parametrize("tags", ["B-X I-X O B-Y", "B-X E-X O S-Y", "X-B X-I O Y-B"])
def test_a_tagger_answers_in_the_scheme_of_training(tags, tmp_path):
    X, Y = [list("abcd")], [tags.split()]
    Tagger(segments=True, C=10).fit(X, Y).save(tmp_path / "model")
    assert (tagger := load(tmp_path / "model")).segments and tagger.predict(X) == Y
    assert tagger.predict(X, known=[{3: "O"}])[0] == [*Y[0][:3], "O"]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([(0, 2, "a"), (1, 3, "a")], "overlaps"),
        ([(0, 4, "a")], "longer than max_length=3"),
        ([(3, 5, "a")], "runs past the 4 tokens"),
        ([(0, 1)], "a segment is"),
        (["B-NP", "NOUN", "O", "O"], "not O or a chunk tag"),
    ],
)
def test_bad_segments_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        StructuredSVM(Segments(3)).fit([np.eye(4)], [y])
