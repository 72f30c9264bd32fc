from itertools import permutations

import numpy as np
import pytest
from oracles import assert_overlaps
from scipy import sparse
from sklearn.metrics import average_precision_score, ndcg_score, roc_auc_score
from sklearn.svm import LinearSVC

from structsvm import RankSVM, heaviest_weights, load
from structsvm.inference import ranking
from structsvm.metrics import ranking_scores


def data(n_rows=90, n_queries=15, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4))
    return (
        X,
        np.digitize(X @ [1, -1, 0.5, 0] + rng.normal(size=n_rows), [-1, 0.5, 2]),
        rng.integers(n_queries, size=n_rows),
    )


def hinge(w, X, y, qid, C):
    higher, lower = np.nonzero((qid[:, None] == qid) & (y[:, None] > y))
    return w @ w / 2 + C * np.maximum(1 - (X[higher] - X[lower]) @ w, 0).sum()


@pytest.mark.parametrize(
    ("n_rows", "n_queries", "form"), [(90, 15, np.array), (90, 1, sparse.csr_array), (250, 1, np.array)]
)
def test_the_optimum_is_that_of_an_svm_on_the_listed_pairs(n_rows, n_queries, form):
    X, y, qid = data(n_rows, n_queries)
    higher, lower = np.nonzero((qid[:, None] == qid) & (y[:, None] > y))
    signs = 1 - 2 * (np.arange(len(higher)) % 2)
    peer = LinearSVC(C=0.02, loss="hinge", fit_intercept=False, tol=1e-5, max_iter=10**6, random_state=0)
    optimum = hinge(peer.fit((X[higher] - X[lower]) * signs[:, None], signs).coef_[0], X, y, qid, 0.02)
    model = RankSVM(C=0.02, tol=1e-4).fit(form(X), y, qid=qid)
    assert_overlaps(model, optimum * (1 - 1e-5), optimum)
    assert model.primal_ == pytest.approx(hinge(model.coef_, X, y, qid, 0.02))
    assert model.objective(form(X), y, qid=qid) == pytest.approx(model.primal_)
    np.testing.assert_allclose(model.predict(form(X)), X @ model.coef_)


def test_one_large_query_with_a_large_C_converges():
    X, _, _ = data(5000)
    y = X @ [1, -1, 0.5, 0] + np.random.default_rng(1).normal(size=len(X))
    assert RankSVM(C=100, max_iter=150).fit(X, y).converged_


def slack_of_ndcg(order, scores, grades):
    discounts = 1 / np.log2(2 + np.arange(len(order)))
    ideals = [each for each in permutations(order) if (np.diff(grades[list(each)]) <= 0).all()]
    gains, true = 2.0**grades - 1, np.mean([discounts @ scores[list(each)] for each in ideals])
    return 1 - discounts @ gains[order] / (discounts @ gains[list(ideals[0])]) + discounts @ scores[order] - true


def slack_of_average_precision(order, scores, grades):
    place, good, bad = np.argsort(order), np.flatnonzero(grades > 0), np.flatnonzero(grades <= 0)
    swapped = [scores[j] - scores[i] for i in good for j in bad if place[j] < place[i]]
    return 1 - average_precision_score(grades > 0, -place) + 2 * sum(swapped) / (len(good) * len(bad))


@pytest.mark.parametrize(
    ("measure", "slack"), [(ranking.ndcg, slack_of_ndcg), (ranking.average_precision, slack_of_average_precision)]
)
def test_the_most_violated_ranking_equals_enumeration(measure, slack):
    grades = np.array([0, 2, 0, 1, 0, 1, 0, 1, 1, 0, 0, 0, 3, 0], float)
    starts, scores = np.array([0, 5, 9, 11, 14]), 0.2 * np.random.default_rng(0).normal(size=len(grades))
    coefs, losses = measure(scores, grades, ranking.levels_of(grades, starts), starts)
    for query, rows in enumerate(map(slice, starts, starts[1:])):
        orders = map(list, permutations(range(rows.stop - rows.start))) if grades[rows].any() else []
        expected = max((slack(order, scores[rows], grades[rows]) for order in orders), default=0.0)
        assert losses[query] + coefs[rows] @ scores[rows] == pytest.approx(expected)


def test_the_metrics_equal_those_of_scikit_learn():
    X, y, qid = data(n_queries=4)
    scores, queries = X[:, 0].round(), [qid == query for query in range(4)]
    found = ranking_scores(y, scores, qid, k=5)
    assert found.ndcg == pytest.approx(np.mean([ndcg_score([2 ** y[q] - 1], [scores[q]], k=5) for q in queries]))
    assert found.average_precision == pytest.approx(
        np.mean([average_precision_score(y[q] > 0, scores[q]) for q in queries])
    )
    assert ranking_scores(y > 1, scores).pairs == pytest.approx(roc_auc_score(y > 1, scores))


@pytest.mark.parametrize("loss", ["pairs", "ndcg", "average_precision"])
def test_a_model_ranks_new_queries_and_is_saved(loss, tmp_path):
    (X, y, qid), test = data(300, 30), data(300, 30, seed=1)
    model = RankSVM(loss).fit(X, y, qid=[f"query {each}" for each in qid])
    assert model.evaluate(*test[:2], qid=test[2]).pairs > 0.8
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(X), model.predict(X))
    assert all(heaviest_weights(model).values())


def test_the_default_C_follows_the_scale_of_the_features():
    X, y, qid = data()
    plain, scaled = (RankSVM(tol=1e-6).fit(scale * X, y, qid=qid).predict(scale * X) for scale in (1, 1000))
    np.testing.assert_allclose(plain, scaled, atol=0.01)


def test_a_kernel_ranks_by_distance():
    X, _, qid = data()
    assert RankSVM(kernel="rbf", C=1).fit(X, y := (X**2).sum(axis=1), qid=qid).score(X, y, qid=qid) > 0.9


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [1, 1, 1]}, "nothing to rank"),
        ({"qid": [1, 2, 3]}, "nothing to rank"),
        ({"y": [1, np.nan, 0]}, "nan in row 1"),
        ({"y": [1, 0]}, "3 rows, but y has 2"),
        ({"qid": [1, None, 1]}, "row 1 has no qid"),
        ({"qid": [1, 1]}, "each of the 3 rows"),
        ({"X": [[0], [1], [np.inf]]}, "row 2 has a feature"),
        ({"sample_weight": [1, 1, 2]}, "row 2 has another weight"),
    ],
)
def test_bad_input_names_its_row(change, message):
    with pytest.raises(ValueError, match=message):
        RankSVM().fit(**{"X": np.eye(3), "y": [0, 1, 2], "qid": [7, 7, 7]} | change)
