"""Pickles of version 2 that hold no fitted estimator: structures, grammars and results. They are never regenerated."""

import pickle

import pytest
from persistence.released_cases import MODELS
from persistence.released_data import FOLDER
from persistence.released_facts import assert_holds, assert_overlaps, described, plain, recorded, train, unpickled
from sklearn.base import clone

EXPECTED = recorded("objects")


def opened(kind):
    return unpickled(FOLDER / "objects" / f"{kind}.pickle.gz")


@pytest.mark.parametrize("kind", [kind for kind in EXPECTED if kind != "brackets"])
def test_they_open_whole_and_can_be_pickled_again(kind):
    objects = opened(kind)
    for each in (objects, pickle.loads(pickle.dumps(objects))):
        for name, expected in EXPECTED[kind].items():
            assert_holds(described(kind, name, each[name]), expected, name)


@pytest.mark.parametrize("name", EXPECTED["brackets"])
def test_an_unfitted_estimator_clones_and_fits(name):
    model = opened("unfitted")[name]
    assert plain(clone(model)) == plain(model)
    assert_overlaps(train(model, MODELS[name]), *EXPECTED["brackets"][name])
