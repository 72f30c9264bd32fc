"""What users of scikit-learn and pandas expect."""

import numpy as np
import pandas as pd
import pytest
from oracles import random_chains
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from structsvm import MulticlassSVM, OneClassSVM, RowWise, StructuredSVM, load
from structsvm.structures import Chain, Graph, Multiclass, MultiLabel, grid

IRIS, KINDS = load_iris(return_X_y=True, as_frame=True)


def test_the_columns_of_a_table_are_checked(tmp_path):
    StructuredSVM(Multiclass()).fit(X=IRIS, y=KINDS).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.score(IRIS, KINDS) == model.score(IRIS.to_numpy(), y=KINDS) > 0.95
    for ask in (model.predict, lambda X: model.score(X, KINDS), lambda X: model.k_best(X.iloc[0], 1)):
        with pytest.raises(ValueError, match="in another order"):
            ask(IRIS.iloc[:, ::-1])


def test_the_columns_of_each_sequence_are_checked():
    X, Y = random_chains(0)
    tables = [pd.DataFrame(x, columns=list("abc")) for x in X]
    with pytest.raises(ValueError, match="example 1 differ"):
        StructuredSVM(Chain()).fit(tables, Y).predict([tables[0], tables[1].rename(columns={"a": "z"})])


def test_folds_are_stratified():
    assert cross_val_score(StructuredSVM(Multiclass()), IRIS, KINDS, cv=3).min() > 0.9


def test_a_scaler_on_sequences():
    X, Y = random_chains(0)
    rows = np.concatenate(X)
    scaled = StructuredSVM(Chain()).fit([(x - rows.mean(axis=0)) / rows.std(axis=0) for x in X], Y)
    pipeline = make_pipeline(RowWise(StandardScaler()), StructuredSVM(Chain())).fit(X, Y)
    assert pipeline[-1].coef_ == pytest.approx(scaled.coef_)


@pytest.mark.parametrize("X", [["good film", "bad film"], pd.DataFrame({"text": ["good film", "bad film"]})])
def test_text_is_sent_to_what_takes_it(X):
    with pytest.raises(ValueError, match=r"X has text.*TfidfVectorizer"):
        MulticlassSVM().fit(X, [0, 1])


def test_an_image_of_labels():
    image = np.arange(6).reshape(2, 3) % 2
    assert StructuredSVM(Graph(), C=10).fit([grid(image)], [image]).score([grid(image)], [image]) == 1


def test_inputs_with_no_known_feature_warn():
    with pytest.warns(UserWarning, match="knows no feature"):
        StructuredSVM(Chain()).fit([[["w=a"], ["w=b"]]], [["A", "B"]]).predict([[("a",), ("b",)]])


def test_too_many_edges_between_labels_are_refused():
    with pytest.raises(ValueError, match='edges="tree"'):
        StructuredSVM(MultiLabel()).fit(np.eye(3), np.eye(3, 300, dtype=int))


@pytest.mark.parametrize("form", [np.array, lambda X: sparse.csr_array(np.c_[X, np.zeros((len(X), 200))])])
@pytest.mark.parametrize("gamma", [0.5, "scale"])
@pytest.mark.parametrize("kind", [MulticlassSVM, OneClassSVM])
def test_an_offset_does_not_change_an_rbf_model(kind, gamma, form):
    X = StandardScaler().fit_transform(IRIS)
    plain, moved = (form(X + offset) for offset in (0, [1.7e9, 0, 0, 0]))
    scores = [kind(kernel="rbf", gamma=gamma, tol=1e-6).fit(x, KINDS).decision_function(x) for x in (plain, moved)]
    assert scores[1] == pytest.approx(scores[0], abs=5e-3)
