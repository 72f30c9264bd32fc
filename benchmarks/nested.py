"""One tagger of nested spans, beside a tagger for each layer, on the Danish entities of DaN+."""

from benchmarks.harness import data_path
from structsvm import Tagger, spans
from structsvm.io import read_conll
from structsvm.metrics import span_scores


def run(bench):
    train, test = (data_path(f"nested/da_news_{part}.tsv.gz") for part in ("train", "test"))
    (X, Y), (X_test, gold) = read_conll(train, layers=2), read_conll(test, layers=2)
    layers = [read_conll(train, label_column=column, input_columns=[0])[1] for column in (1, 2)]
    one, each = bench.race(lambda: Tagger().fit(X, Y), lambda: [Tagger().fit(X, layer) for layer in layers])
    joined = [spans(outer) + spans(inner) for outer, inner in zip(*(tagger.predict(X_test) for tagger in each.result))]
    scores = (f"F1 {span_scores(gold, found).chunks.f1:.2f}" for found in (one.result.predict(X_test), joined))
    bench.versus("Nested Danish entities", one, "a tagger for each layer", each, *scores)
