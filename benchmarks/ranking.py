"""`RankSVM` on LightGBM's example queries, beside LightGBM and beside `LinearSVC` on the listed pairs."""

from functools import partial

import numpy as np
from scipy import sparse
from sklearn.svm import LinearSVC

from benchmarks.harness import bracket, data_path
from structsvm import RankSVM
from structsvm.io import read_ranking
from structsvm.metrics import ranking_scores


def read():
    (X, y, qid), (X_test, y_test, qid_test) = (
        read_ranking(data_path(f"ranking/{part}.svm.gz"), n_features=301) for part in ("train", "test")
    )
    qid_test = qid_test + qid.max() * (qid_test.min() <= qid.max())
    return sparse.vstack([X, X_test], format="csr"), np.r_[y, y_test], np.r_[qid, qid_test]


def cross_validated(fit, X, y, qid):
    scores = np.empty(len(y))
    for fold in range(5):
        out = qid % 5 == fold
        scores[out] = fit(X[~out], y[~out], qid=qid[~out]).predict(X[out])
    return scores


def lambdarank(X, y, qid):
    import lightgbm

    data = lightgbm.Dataset(sparse.csr_matrix(X), y, group=np.unique(qid, return_counts=True)[1])
    return lightgbm.train({"objective": "lambdarank", "verbose": -1, "num_threads": 1}, data)


def listed_pairs(X, y, qid, C):
    higher, lower = np.nonzero((qid[:, None] == qid) & (y[:, None] > y))
    differences, signs = X[higher] - X[lower], 1 - 2 * (np.arange(len(higher)) % 2)
    peer = LinearSVC(C=C, loss="hinge", fit_intercept=False, tol=1e-3, max_iter=100_000)
    (w,) = peer.fit(sparse.csr_matrix(differences.multiply(signs[:, None])), signs).coef_
    return w @ w / 2 + C * np.maximum(1 - differences @ w, 0).sum()


def run(bench):
    X, y, qid = read()
    models = [RankSVM(loss) for loss in ("pairs", "ndcg", "average_precision")]
    fits = [lambdarank, *(model.fit for model in models)]
    theirs, *ours = bench.race(*(partial(cross_validated, fit, X, y, qid) for fit in fits))
    for model, timing in zip(models, ours):
        scores = (ranking_scores(y, each.result, qid) for each in (timing, theirs))
        notes = (f"NDCG@10 {each.ndcg:.3f}, MAP {each.average_precision:.3f}" for each in scores)
        bench.versus(f"Five folds, {model.loss}", timing, "LightGBM", theirs, *notes)
    own, peer = bench.race(lambda: RankSVM(C=1e-3, tol=1e-4).fit(X, y, qid=qid), partial(listed_pairs, X, y, qid, 1e-3))
    bench.versus("Pairs, C=0.001", own, "LinearSVC", peer, bracket(own.result), f"primal {peer.result:.6g}")
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(100_000, 20))
    grades, second = (
        np.digitize(rows @ rng.normal(size=20) + 3 * rng.normal(size=len(rows)), [-4, 0, 4, 8]),
        bench.reference_second(),
    )
    for C in ("scale", 1.0):
        (fit,) = bench.race(partial(RankSVM(C=C).fit, rows, grades))
        bench.row(f"One query of 100,000 rows, C={C}", f"{fit.seconds / second:.1f} ref. s, gap {fit.result.gap_:.1%}")
