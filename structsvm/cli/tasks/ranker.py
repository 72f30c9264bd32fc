"""The commands for a ranker."""

import json
import math
import sys
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from structsvm import RankSVM
from structsvm.arrays import Floats, Matrix
from structsvm.cli.flags import Flags
from structsvm.cli.models import RANKER, InputSpec
from structsvm.cli.tasks import training
from structsvm.cli.tasks.examples import batches
from structsvm.io.data import open_data
from structsvm.io.svmlight import read_ranking

_BATCH = 4096  # rows
_MEASURES = {"ndcg": "NDCG@10", "average_precision": "MAP", "pairs": "pairs in order"}


class _Rows(NamedTuple):
    X: Matrix
    grades: Floats
    qid: list[str]


def train(args: Flags) -> None:
    args.refuse("scheduler", because="cannot train a ranker")
    model = RankSVM(**training.solver_settings(args), **args.given("loss"))
    rows = _read(args.files, args, None)
    n_rows, n_features = rows.X.shape
    training.announce(args, f"Training on {n_rows:,} rows in {len(set(rows.qid)):,} queries")

    def held_out_score(model: RankSVM, dev: _Rows) -> training.Score:
        score = model.score(dev.X, dev.grades, qid=dev.qid)
        if math.isnan(score):
            raise ValueError(f"{args.dev} has no query with rows to put in order")
        return training.Score(_MEASURES[model.loss], 100 * score)

    job = training.Job(
        model=model,
        spec=InputSpec(RANKER, "svmlight", {"n_features": n_features}),
        X=rows.X,
        Y=rows.grades,
        fit_params={"qid": rows.qid},
        content=[rows.qid, *(each.tobytes() for each in (rows.grades, rows.X.indptr, rows.X.indices, rows.X.data))],
        dev=None if args.dev is None else _read([args.dev], args, n_features),
        score=held_out_score,
    )
    training.save(training.train(job, args), job.spec, args)


def predict(model: RankSVM, spec: InputSpec, args: Flags) -> None:
    """Print a score for each line, as SVM-rank does."""
    model.__dict__.pop("feature_names_in_", None)  # the file numbers its features
    width = model.n_features_in_
    reader = open_data(args.file, "svmlight", args.encoding, flat=True, labelled=False, n_features=width)
    for batch in batches(reader, _BATCH):
        scores = model.predict(reader.stack([example.inputs[0] for example in batch]))
        sys.stdout.writelines(f"{score!r}\n" for score in scores.tolist())


def evaluate(model: RankSVM, spec: InputSpec, args: Flags) -> None:
    model.__dict__.pop("feature_names_in_", None)
    rows = _read(args.files, args, model.n_features_in_)
    scores = model.evaluate(rows.X, rows.grades, qid=rows.qid)._asdict()
    if args.json:
        print(json.dumps({name: None if math.isnan(value) else value for name, value in scores.items()}, indent=2))
        return
    figures = ", ".join(f"{title} {scores[name]:.4f}" for name, title in _MEASURES.items())
    print(f"{figures}, on {scores['n_queries']:,} queries.")


def _read(paths: list[str], args: Flags, n_features: int | None) -> _Rows:
    """Each file has queries of its own, whatever their numbers."""
    files: list[Any] = [read_ranking(path, n_features=n_features, encoding=args.encoding) for path in paths]
    width, qid = max(X.shape[1] for X, _, _ in files), []
    for number, (X, grades, own) in enumerate(files):
        X.resize((len(grades), width))
        qid += [f"{number} {query}" for query in ([""] * len(grades) if own is None else own.tolist())]
    matrices, grades, _ = zip(*files)
    return _Rows(sparse.vstack(matrices, format="csr"), np.concatenate(grades), qid)
