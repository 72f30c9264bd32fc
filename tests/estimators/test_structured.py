import pickle

import numpy as np
import pytest
from oracles import random_chains
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from toys import Classes, Named, random_classes

from structsvm import StructuredSVM
from structsvm.structures import Chain

CASES = [(Chain(), random_chains(0)), (Classes(), random_classes(0)), (Named(), random_classes(0))]


@pytest.mark.parametrize(("structure", "data"), CASES)
def test_clone_and_pickle(structure, data):
    before = dict(vars(structure))
    model = StructuredSVM(structure, C=2.0).fit(*data)
    assert vars(structure) == before
    assert not hasattr(clone(model), "coef_")
    for other in (clone(model).fit(*data), pickle.loads(pickle.dumps(model))):
        assert (other.primal_, other.score(*data)) == (model.primal_, model.score(*data))
        assert len(other.marginals_) == len(data[1])


def test_grid_search_over_a_pipeline(ocr):
    scale = FunctionTransformer(lambda X: [x / 2 for x in X])
    grid = {"structuredsvm__C": [1e-5, 0.3], "structuredsvm__structure__fit_intercept": [True, False]}
    search = GridSearchCV(make_pipeline(scale, StructuredSVM(Chain())), grid, cv=2).fit(ocr.X[::30], ocr.Y[::30])
    assert search.best_params_["structuredsvm__C"] == 0.3
    assert len(set(search.cv_results_["mean_test_score"])) > 2


def test_a_users_structure_scores_minus_the_mean_loss():
    X, Y = random_classes(0)
    model = StructuredSVM(Classes()).fit(X, Y)
    assert model.score(X, Y) == -np.abs(model.predict(X) - Y).mean() < 0


def test_use_before_fit(tmp_path):
    model = StructuredSVM(Chain())
    for use in (lambda: model.predict([]), lambda: model.save(tmp_path / "m"), lambda: model.coef_):
        with pytest.raises(NotFittedError):
            use()


@pytest.mark.parametrize(
    "bad",
    [
        *[{"C": C} for C in (0, -1, np.nan, "1")],
        {"tol": -1},
        {"solver": "sgd"},
        {"rescaling": "both"},
        {"max_iter": 0},
        {"max_iter": 2.5},
        {"max_time": 0},
        {"n_jobs": 0},
        {"warm_start": "yes"},
        {"callback": 3},
        {"random_state": "x"},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(ValueError, match=f"^(The ')?{next(iter(bad))}(' parameter of StructuredSVM)? must be"):
        StructuredSVM(Chain(), **bad).fit(*random_chains(0))


def test_bad_data_is_named_and_leaves_the_model_whole():
    X, Y = random_chains(0)
    model = StructuredSVM(Chain()).fit(X, Y)
    coef = model.coef_.copy()
    for arguments, message in [
        (([], []), "empty"),
        (([[]], [[]]), "every example is empty"),
        ((X, Y[1:]), "X has 7 examples, but Y has 6"),
        ((X, Y, [1, 1]), "sample_weight has shape"),
        ((X, Y, [1, 1, -1, 1, 1, 1, 1]), "sample_weight of example 2"),
        ((X, Y, np.zeros(7)), "zero for every example"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(*arguments)
    assert np.array_equal(model.coef_, coef)
    with pytest.raises(TypeError, match="not the class itself"):
        StructuredSVM(Chain).fit(X, Y)


def test_progress_goes_to_standard_error(capsys):
    model = StructuredSVM(Chain(), verbose=True).fit(*random_chains(0))
    out, err = capsys.readouterr()
    assert not out and err.count("gap") == len(model.history_)
