"""The working tree beside a release, which is taken from git. Each case runs in turn under both.

A case yields its steps. It uses only public names, as it runs in a new process under either version.
STRUCTSVM_CASES may name some of the cases, separated by commas. STRUCTSVM_RELEASE may name a later commit than
the first release; the cases `own`, `words` and `dependencies` need one.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

from benchmarks.awkward_data import images, sequences
from benchmarks.harness import bracket, data_path, peak_megabytes
from benchmarks.kernels import CUBIC
from benchmarks.treebanks import wsj
from structsvm import MaxMarginParser, MulticlassSVM, OneClassSVM, OutputCodeSVM, StructuredSVM
from structsvm.datasets import load_ocr
from structsvm.io import read_conllu
from structsvm.structures import Chain, Graph, MultiLabel

RELEASE = os.environ.get("STRUCTSVM_RELEASE", "f7f0a98")
ROOT = Path(__file__).parent.parent


def fit(name, model, *data, few=20):
    """Return a step that fits a model, once a small fit has compiled what it needs."""
    with warnings.catch_warnings(action="ignore"):
        limit = model.max_iter
        model.set_params(max_iter=6).fit(*(each[:few] for each in data))
        model.evaluate(data[0][:1]) if isinstance(model, MaxMarginParser) else model.predict(data[0][:1])
    return name, lambda: bracket(model.set_params(max_iter=limit).fit(*data))


def silent(function, *arguments):
    return lambda: function(*arguments) is None or ""


def ocr():
    (small, large), model = load_ocr().split("small"), StructuredSVM(Chain(), 0.1)
    yield fit("OCR large", model, large.X, large.Y)
    yield fit("OCR small", model, small.X, small.Y)
    yield "OCR prediction", silent(model.predict, large.X)
    for solver in ("marginal_dual", "n_slack", "cutting_plane"):
        yield fit(
            f"OCR small to 0.1%, {solver}", StructuredSVM(Chain(), 0.1, tol=1e-3, solver=solver), small.X, small.Y
        )
    yield fit("OCR large, two threads", StructuredSVM(Chain(), 0.1, n_jobs=2), large.X, large.Y)


def slow_ocr():
    from benchmarks.ocr import WholeChain, numbered

    small = load_ocr().split("small")[0]
    model = StructuredSVM(WholeChain(), 0.1, tol=1e-3, solver="cutting_plane")
    yield fit("OCR small, whole vectors", model, *numbered(small))
    model = StructuredSVM(Chain(), 0.1, solver="exponentiated_gradient")
    yield fit("OCR small, exponentiated_gradient", model, small.X, small.Y)


def tagging():
    from benchmarks.conll import chunk_features, entity_features
    from benchmarks.tagging import read

    model = StructuredSVM(Chain(fit_intercept=False), 0.1)
    yield fit("Chunking", model, *read("conll2000/train.txt", chunk_features))
    yield "Chunking, prediction", silent(model.predict, read("conll2000/test.txt", chunk_features)[0])
    yield fit("Spanish entities", model.set_params(C=0.5), *read("conll2002/esp.train", entity_features))


def kernels():
    small, large = load_ocr().split("small")
    letters, one_class = large.letters()[0], OneClassSVM(0.1, gamma=1 / 128)
    yield fit("Cubic chain, OCR small", StructuredSVM(Chain(), 1.0, **CUBIC), small.X, small.Y)
    yield fit("One-class", one_class, letters[:20_000])
    yield "One-class verdicts", silent(one_class.predict, letters[-10_000:])
    yield fit("Multiclass", MulticlassSVM(0.1, tol=1e-3), *small.letters())
    yield fit("All-pairs code", OutputCodeSVM("all_pairs", C=0.1), *small.letters())


def graphs():
    from benchmarks.graph_data import linked, scene, snakes
    from benchmarks.graphs import svm

    yield fit("Cora", svm(Graph()), *linked("cora", "train"))
    yield fit("Snakes, to 10%", svm(Graph(directed=True), 0.1), *snakes("train"))
    for structure in (MultiLabel(), MultiLabel(inference="trws"), MultiLabel("tree"), MultiLabel(None)):
        yield fit(f"Scene, {structure.edges} edges, {structure.inference}", svm(structure), *scene("train"))


def parsing():
    parser, trees = MaxMarginParser(), wsj("dev") + wsj("test")
    yield fit("WSJ parser", parser, wsj("train"))
    yield "WSJ parsing", silent(parser.predict, [tree.leaves() for tree in trees])
    yield "WSJ parsing, a sentence at a time", silent(list, (parser.predict([tree.leaves()]) for tree in trees))
    yield "WSJ evaluation", lambda: f"F1 {parser.evaluate(trees).f1:.2f}"


def own():
    from benchmarks.ocr import numbered
    from benchmarks.own import Letters, OneAtATime, Topic, documents

    X, Y = numbered(load_ocr().split("large")[0])
    for structure in (Letters(), OneAtATime()):
        model, name = StructuredSVM(structure, 0.1), type(structure).__name__
        yield fit(f"OCR large, {name}", model, X, Y)
        yield f"OCR prediction, {name}", silent(model.predict, X)
    yield fit("Sparse text, a `DynamicProgram`", StructuredSVM(Topic()), *documents(), few=500)


def words():
    from structsvm import Tagger
    from structsvm.io import read_conll

    train, test = (read_conll(data_path(f"nltk_data/corpora/conll2000/{part}.txt")) for part in ("train", "test"))
    tagger = Tagger()
    yield fit("Chunking from words", tagger, *train)
    yield "Its prediction", silent(tagger.predict, test[0])
    yield "Its prediction, a sentence at a time", silent(list, (tagger.predict([x]) for x in test[0]))
    yield "Its confidence", silent(tagger.predict_confidence, test[0])
    yield "Its evaluation", lambda: f"{tagger.score(*test):.2%}"


def dependencies():
    from structsvm import DependencyParser
    from structsvm.io import read_dependencies

    train, test = (read_dependencies(data_path(f"ud/en_ewt-ud-{part}.conllu.gz")) for part in ("train", "test"))
    parser, sentences = DependencyParser(), [tree.words for tree in test]
    parser.fit(train[:50]).predict(sentences[:5])  # compile
    yield "EWT parser", lambda: bracket(parser.fit(train))
    yield "EWT parsing", silent(parser.predict, sentences)
    yield "EWT parsing, a sentence at a time", silent(list, (parser.predict([x]) for x in sentences[:500]))
    yield "EWT evaluation", lambda: f"LAS {parser.evaluate(test).las.f1:.2f}"


def many_tags():
    """The commands' peak memory is their own, as each runs in a new process."""
    with tempfile.TemporaryDirectory() as folder:
        for part in ("train", "test"):
            path = data_path(f"ud/en_ewt-ud-{part}.conllu.gz")
            (X, upos), (_, feats) = (read_conllu(path, label_column=name) for name in ("upos", "feats"))
            sentences = ("".join(f"{w}\t{a}|{b}\n" for (w,), a, b in zip(*each)) for each in zip(X, upos, feats))
            Path(folder, part).write_text("\n".join(sentences), encoding="utf-8")
        model, options = f"{folder}/model", ["--format", "conll", "-q"]
        Path(folder, "few").write_text("a\tA\nb\tB\n", encoding="utf-8")
        command("train", "tagger", f"{folder}/few", "-o", model, *options)  # compile
        yield "EWT, 321 tags, training", partial(command, "train", "tagger", f"{folder}/train", "-o", model, *options)
        yield "EWT, 321 tags, evaluating", partial(command, "evaluate", model, f"{folder}/test", "--json")


def command(*arguments):
    peak, printed = peak_megabytes("-Pm", "structsvm", *arguments)
    return f"{peak:.0f} MB" + (f", {json.loads(printed)['token_accuracy']:.2f}%" if "--json" in arguments else "")


def many_tags_parser():
    trees = wsj("train")[:827]
    for node in (node for tree in trees for node in tree.subtrees(lambda node: node.height() > 2)):
        for child in (child for child in node if child.height() == 2 and child.label()[0].isalpha()):
            child.set_label(f"{child.label()}_{node.label()}{len(child[0]) % 2}")
    yield fit(f"A parser with {len({tag for tree in trees for _, tag in tree.pos()})} tags", MaxMarginParser(), trees)


def conditioning():
    cancer, kinds = load_breast_cancer(return_X_y=True)
    yield fit("Wine, unscaled", MulticlassSVM(), *load_wine(return_X_y=True), few=100)
    yield fit("Breast cancer, unscaled", MulticlassSVM(), cancer, kinds, few=100)
    yield fit("Breast cancer, scaled, C=1e4", MulticlassSVM(1e4), scale(cancer), kinds, few=100)


def large_examples():
    StructuredSVM(Chain(), tol=0.5).fit(*sequences(1, 3000))  # compile
    StructuredSVM(Chain(), 0.1).fit(*sequences(5000))
    StructuredSVM(Graph(), tol=0.5).fit(*images(2, 1.0, 2, 30))
    cases = [
        ("5,000 chains of 20 tokens", Chain(), sequences(5000)),
        ("One chain of 100,000 tokens", Chain(), sequences(1)),
        ("Ten images, 2 labels", Graph(), images(2, 1.0)),
        ("Ten images, 10 labels", Graph(), images(10, 0.7)),
    ]
    for name, structure, data in cases:
        yield name, lambda kind=structure, data=data: bracket(StructuredSVM(kind, 0.1, max_time=40).fit(*data))


def startup():
    with tempfile.TemporaryDirectory() as cache:
        for name, argument in [("The first demo", "demo"), ("A later demo", "demo"), ("--help", "--help")]:
            command, environment = (
                [sys.executable, "-Pm", "structsvm", argument],
                os.environ | {"NUMBA_CACHE_DIR": cache},
            )
            yield name, silent(partial(subprocess.run, command, env=environment, check=True, capture_output=True))


def one_sentence():
    with tempfile.TemporaryDirectory() as folder:
        Path(few := f"{folder}/few").write_text("a\tA\nb\tB\n", encoding="utf-8")
        command("train", "tagger", few, "-o", model := f"{folder}/model", "--format", "conll", "-q")
        command("predict", model, few)  # compile
        yield "`predict` on one sentence", partial(command, "predict", model, few)


CASES = {case.__name__: case for case in (ocr, slow_ocr, tagging, kernels, graphs, parsing, startup)}
CASES |= {case.__name__: case for case in (many_tags, many_tags_parser, conditioning, large_examples, one_sentence)}
OF_ANY_RELEASE = ",".join(CASES)
CASES |= {case.__name__: case for case in (own, words, dependencies)}


def run(bench):
    with tempfile.TemporaryDirectory() as released:
        archive = subprocess.check_output(["git", "archive", RELEASE], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", released, "--exclude=benchmarks"], input=archive, check=True)
        for case in os.environ.get("STRUCTSVM_CASES", OF_ANY_RELEASE).split(","):
            rounds = [[measure(case, tree) for tree in (ROOT, released)] for _ in range(bench.repeats)]
            (our_peaks, ours), (their_peaks, theirs) = (zip(*each) for each in zip(*rounds))
            for step in ours[0]:
                now, then = (statistics.median(each[step][0] for each in side) for side in (ours, theirs))
                bench.row(step, f"{now:.3g} s {ours[0][step][1]}", f"{then:.3g} s {theirs[0][step][1]}", then / now)
            bench.row(f"Peak memory of {case}", f"{our_peaks[-1]:.0f} MB", f"{their_peaks[-1]:.0f} MB")


def measure(case, tree):
    peak, printed = peak_megabytes("-Pm", __name__, case, PYTHONPATH=f"{tree}{os.pathsep}{ROOT}")
    return peak, json.loads(printed)


if __name__ == "__main__":
    steps = {}
    warnings.simplefilter("ignore", ConvergenceWarning)  # the brackets show it
    for name, step in CASES[sys.argv[1]]():
        began, note = time.perf_counter(), step()
        steps[name] = time.perf_counter() - began, note
    print(json.dumps(steps))
