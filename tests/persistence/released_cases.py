"""What is in `fixtures/released/v2`, and how each fixture was made. The fixtures are never regenerated."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import released_code as own
from persistence import released_data as data
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from structsvm import (
    DependencyParser,
    EnclosingBall,
    MaxMarginParser,
    MulticlassSVM,
    OneClassSVM,
    OutputCodeSVM,
    RowWise,
    StructuredSVM,
    Tagger,
)
from structsvm.grammar import Grammar
from structsvm.structures import Chain, DependencyTree, Graph, Multiclass, MultiLabel, OutputCode, Parse, Segments


class Case(NamedTuple):
    model: Any
    data: Callable[[], data.Data]
    #: What was done to the model, in order. `more` is a `partial_fit`, `dask` is a fit on a cluster,
    #: and `reopen` goes through a model file.
    steps: str = "fit"
    #: The parameters that hold code, which `load` needs again.
    code: str = ""

    def given(self):
        return {name: self.model.get_params()[name] for name in self.code.split()}


class Command(NamedTuple):
    #: The options of `train`.
    train: str
    #: The file to predict and evaluate, and any options that both commands need.
    use: str
    #: Another file for `predict`, if it takes another format.
    predict: str = ""
    #: Options for `evaluate` alone.
    evaluate: str = ""


SOLVERS = ("marginal_dual", "cutting_plane", "n_slack", "exponentiated_gradient")
GRAMMAR = Grammar.from_file(data.INPUTS / "grammar.cfg")
LABELS = list(own.TAGS[:5])
COSTS = (1 - np.eye(5)) * [[1], [2], [2], [1], [3]]
CHAIN_SIGNS = np.r_[np.zeros(4 * 5), -np.ones(5 * 5)]
PARSER_CODE = {"span_features": own.span_edges, "rule_features": own.rule_place, "span_loss": own.lenient}

# Only a very large table of weights is held sparsely, so that limit was lifted to write the `sparse_weights` cases.
CHAINS = {
    **{f"chain_{name}": Case(StructuredSVM(Chain(), solver=name, warm_start=True), data.named) for name in SOLVERS},
    "chain_l1": Case(StructuredSVM(Chain(), l1=0.3), data.named),
    "chain_l1_more": Case(StructuredSVM(Chain(), l1=0.3, solver="n_slack"), data.named, "fit more"),
    "chain_signs": Case(StructuredSVM(Chain(), 0.1, signs=CHAIN_SIGNS), data.vectors),
    "chain_class_weight": Case(StructuredSVM(Chain(), class_weight={"B-PER": 3}), data.named),
    "chain_weighted": Case(StructuredSVM(Chain(), callback=own.never_stop, max_time=60), data.named, "weighted"),
    "chain_more": Case(StructuredSVM(Chain()), data.named, "fit more"),
    "chain_more_twice": Case(StructuredSVM(Chain()), data.named, "fit calibrate more_twice"),
    "chain_reopened": Case(StructuredSVM(Chain()), data.named, "fit calibrate reopen"),
    "chain_partial": Case(StructuredSVM(Chain(unknown="?")), data.partial_named),
    "chain_hidden": Case(StructuredSVM(Chain(hidden_states=2)), data.named, "fit calibrate"),
    "chain_costs": Case(StructuredSVM(Chain(LABELS, COSTS, False, forbidden="BIO")), data.named),
    "chain_transitions": Case(StructuredSVM(Chain(transition_features=["pos"], min_count=2)), data.named),
    "chain_sparse_inputs": Case(StructuredSVM(Chain(transition_features=[1]), 0.1), data.sparse_vectors),
    "chain_sparse_weights": Case(StructuredSVM(Chain(n_buckets=256)), data.named),
    "chain_odd_labels": Case(StructuredSVM(Chain()), data.odd_labels),
    "chain_hard_margin": Case(StructuredSVM(Chain(), math.inf), data.named),
    "chain_poly": Case(StructuredSVM(Chain(), kernel="poly", degree=2, coef0=1), data.vectors, "fit calibrate"),
    "chain_rbf": Case(StructuredSVM(Chain(), kernel="rbf", warm_start=True), data.named),
    "chain_own_kernel": Case(StructuredSVM(Chain(), 0.1, kernel=own.quadratic), data.vectors, code="kernel"),
    "chain_dask": Case(StructuredSVM(Chain(), 0.3), data.named, "dask"),
    "segments": Case(StructuredSVM(Segments()), data.named, "fit calibrate more"),
    "segments_own": Case(StructuredSVM(Segments(3, own.segment_width)), data.segments, code="structure"),
}

TAGGERS = {
    "tagger": Case(Tagger(warm_start=True), data.words),
    "tagger_calibrated": Case(Tagger(forbidden="BIO", min_count=2), data.words, "fit calibrate"),
    "tagger_segments": Case(Tagger(segments=True, min_count=3), data.words, "fit calibrate"),
    "tagger_treebank": Case(Tagger("treebank"), data.words),
    "tagger_given": Case(Tagger("given"), data.named),
    "tagger_own": Case(Tagger(own.endings), data.words, code="features"),
    "tagger_extra": Case(
        Tagger(extra_features=[own.cities, own.word_vectors], min_count=3), data.words, code="extra_features"
    ),
    "tagger_hashed": Case(Tagger(n_buckets=32), data.words),
    "tagger_sparse_weights": Case(Tagger(min_count=2), data.words),
    "tagger_pairs": Case(Tagger(forbidden=[("B-PER", "I-LOC"), (None, "I-PER")], min_count=2), data.words),
    "tagger_tuples": Case(Tagger(many_labels=True, fit_intercept=False, min_count=2), data.tuples),
    "tagger_costs": Case(
        Tagger(labels=LABELS, cost_matrix=COSTS, transition_features=["shape"], min_count=3), data.words
    ),
    "tagger_splitter": Case(Tagger(min_count=3), data.words, "fit splitter"),
    "tagger_l1": Case(Tagger(C=1, l1=0.5), data.words),
    "tagger_balanced": Case(Tagger(class_weight="balanced", min_count=3), data.words, "fit more"),
    "tagger_more_twice": Case(Tagger(forbidden="BIO"), data.words, "fit more_twice"),
    "tagger_partial": Case(Tagger(unknown="?", min_count=3), data.partial_words),
    "tagger_hidden": Case(Tagger(hidden_states=2, min_count=4), data.words),
    "tagger_kernel": Case(Tagger(kernel="rbf", C=1, min_count=3), data.words),
    "tagger_reopened": Case(Tagger(min_count=3), data.words, "fit reopen more"),
    "tagger_subclass": Case(own.OwnTagger(min_count=3), data.words),
    "tagger_dask": Case(Tagger(min_count=2), data.words, "dask"),
    "tagger_encoder": Case(Tagger(encoder="tiny", min_count=3), data.words, "fit calibrate"),
}

FLAT = {
    "multiclass": Case(StructuredSVM(Multiclass(min_count=2)), data.named_rows, "fit calibrate"),
    "multiclass_frame": Case(StructuredSVM(Multiclass()), data.frame),
    "multiclass_partial": Case(StructuredSVM(Multiclass(unknown="?")), data.partial_table),
    "multiclass_slack": Case(
        StructuredSVM(Multiclass(cost_matrix=COSTS[:3, :3]), solver="n_slack", rescaling="slack"), data.table
    ),
    "svm": Case(MulticlassSVM(warm_start=True), data.table),
    "svm_calibrated": Case(MulticlassSVM(), data.frame, "fit calibrate"),
    "svm_signs": Case(MulticlassSVM(signs=[[-1, 1, 1]]), data.two_classes),
    "svm_l1": Case(MulticlassSVM(l1=1.0), data.sparse_table),
    "svm_balanced": Case(MulticlassSVM(class_weight="balanced"), data.two_classes),
    "svm_costs": Case(MulticlassSVM(labels=["oak", "ash", "elm"], cost_matrix=COSTS[:3, :3]), data.table),
    "svm_more": Case(MulticlassSVM(class_weight={"ash": 2}), data.table, "fit more"),
    "svm_more_twice": Case(MulticlassSVM(), data.table, "fit more_twice"),
    "svm_hidden": Case(MulticlassSVM(hidden_states=2), data.table, "fit calibrate"),
    "svm_rbf": Case(MulticlassSVM(kernel="rbf", warm_start=True), data.sparse_table, "fit calibrate"),
    "svm_precomputed": Case(MulticlassSVM(kernel="precomputed"), data.gram),
    "svm_own_kernel": Case(MulticlassSVM(kernel=own.quadratic), data.table, code="kernel"),
    "svm_hard_margin": Case(MulticlassSVM(math.inf, kernel="rbf", gamma=1.0), data.table),
    "svm_dask": Case(MulticlassSVM(0.3), data.table, "dask"),
    "code": Case(OutputCodeSVM("all_pairs"), data.frame),
    "code_random": Case(OutputCodeSVM("random_sparse", "logistic", n_tasks=4, kernel="rbf"), data.table),
    "code_own": Case(OutputCodeSVM(["minimal", [[0], [1], [-1]]], own.squared), data.table, code="decoding"),
    "code_joint": Case(OutputCodeSVM(decoding="margin", joint=True, cost="distance"), data.table),
    "code_joint_kernel": Case(OutputCodeSVM(decoding="margin", joint=True, kernel="rbf"), data.table),
    "code_structure": Case(StructuredSVM(OutputCode("all_pairs")), data.table, "fit calibrate"),
    "one_class": Case(OneClassSVM(0.3), data.points),
    "one_class_linear": Case(OneClassSVM(0.3, kernel="linear"), data.points),
    "one_class_own_kernel": Case(OneClassSVM(0.3, kernel=own.quadratic), data.points, code="kernel"),
    "ball": Case(EnclosingBall(0.3), data.points),
    "ball_poly": Case(EnclosingBall(0.3, kernel="poly", degree=2), data.points, "weighted"),
}

GRAPHS = {
    "multi_label": Case(StructuredSVM(MultiLabel(), warm_start=True), data.sets, "fit calibrate"),
    "multi_label_tree": Case(StructuredSVM(MultiLabel("tree", cost_matrix=[[0, 1], [3, 0]])), data.sets, "fit more"),
    "multi_label_none": Case(StructuredSVM(MultiLabel(None, label_costs=[1, 2, 3]), l1=0.3), data.sets),
    "multi_label_pairs": Case(StructuredSVM(MultiLabel([(0, 2)]), kernel="rbf"), data.sets),
    "multi_label_relaxed": Case(StructuredSVM(MultiLabel(inference="trws")), data.sets),
    "graph": Case(StructuredSVM(Graph(), 0.1, warm_start=True), data.rings, "fit calibrate"),
    "graph_directed": Case(StructuredSVM(Graph(True), 0.1), data.paths, "fit more"),
    "graph_exact": Case(StructuredSVM(Graph(inference="exact"), 0.1), data.images),
    "graph_lp": Case(StructuredSVM(Graph(inference="lp"), 0.1), data.rings_with_edge_features),
    "graph_loopy": Case(StructuredSVM(Graph(inference="loopy"), kernel="rbf"), data.rings),
    "graph_networkx": Case(StructuredSVM(Graph()), data.networks),
    "graph_partial": Case(StructuredSVM(Graph(unknown="?"), 0.1), data.partial_paths),
    "graph_hidden": Case(StructuredSVM(Graph(hidden_states=2), 0.1), data.paths),
    "graph_cut": Case(StructuredSVM(Graph(associative=True)), data.images),
    "graph_expansion": Case(StructuredSVM(Graph(associative=True), 0.1), data.rings),
}

OWN = {
    "own_vector": Case(StructuredSVM(own.Centred(0.5), warm_start=True), data.table, code="structure"),
    "own_vector_l1": Case(StructuredSVM(own.Centred(), l1=0.3), data.table, "fit more", "structure"),
    "own_named": Case(StructuredSVM(own.Named(), warm_start=True), data.table, code="structure"),
    "own_named_more": Case(StructuredSVM(own.Named()), data.table, "fit more", "structure"),
    "own_named_dask": Case(StructuredSVM(own.Named(), 0.3), data.table, "dask", "structure"),
    "own_parts": Case(StructuredSVM(own.Parts(sign=1)), data.table, "fit calibrate", "structure"),
    "own_parts_kernel": Case(StructuredSVM(own.Parts(), kernel="rbf"), data.table, code="structure"),
    "own_program": Case(StructuredSVM(own.Program(), warm_start=True), data.words, "fit calibrate", "structure"),
    "own_program_more": Case(StructuredSVM(own.Program(), l1=0.1), data.words, "fit more", "structure"),
    "own_chain": Case(StructuredSVM(own.WordChain(forbidden="BIO")), data.words, code="structure"),
}

PARSERS = {
    "parser": Case(MaxMarginParser(C=1, warm_start=True), data.trees, "fit calibrate"),
    "parser_basic": Case(MaxMarginParser("basic", markov_order=1, parent_annotation=True), data.trees),
    "parser_l1": Case(MaxMarginParser("lexical", C=1, l1=0.3, prune=False), data.trees),
    "parser_more_twice": Case(MaxMarginParser(), data.trees, "fit more_twice"),
    "parser_partial": Case(MaxMarginParser("lexical"), data.partial_trees),
    "parser_written": Case(MaxMarginParser("lexical", grammar=GRAMMAR, C=1), data.written_trees),
    "parser_own": Case(MaxMarginParser("basic", **PARSER_CODE), data.trees, code=" ".join(PARSER_CODE)),
    "parser_dask": Case(MaxMarginParser(), data.trees, "dask"),
    "parse": Case(StructuredSVM(Parse("tagged"), 0.02), data.tagged_trees),
    "dependencies": Case(DependencyParser(True, warm_start=True, splitter=False), data.dependencies, "fit calibrate"),
    "dependencies_crossing": Case(
        DependencyParser(False, C=1, l1=0.1, extra_templates=["lemma[h] xpos[d]"], n_candidates=3, splitter=False),
        data.partial_dependencies,
    ),
    "dependencies_more_twice": Case(DependencyParser(), data.dependencies, "fit more_twice"),
    "heads_siblings": Case(StructuredSVM(DependencyTree(True, True), 0.04), data.heads, "fit calibrate"),
    "heads_crossing": Case(
        StructuredSVM(DependencyTree(False, templates=["tag[h] tag[d]", "tag[h] distance", "tag[d] distance"])),
        data.heads,
    ),
}

#: These have no model file.
WRAPPED = {
    "pipeline": Case(make_pipeline(RowWise(StandardScaler()), StructuredSVM(Chain())), data.vectors),
    "search": Case(GridSearchCV(MulticlassSVM(), {"C": [0.1, 1]}, cv=2), data.table),
}

MODELS = CHAINS | TAGGERS | FLAT | GRAPHS | OWN | PARSERS | WRAPPED

CONLL = "tagger train.conll"
WORDS = f"{CONLL} --input-columns 1"
OWN_FEATURES = "--features features.py:endings"
EXTRA_FEATURES = "--extra-features features.py:lengths"
CSV = "classifier train.csv"
TREES = "parser train.mrg"
CONLLU = "dependency-parser train.conllu"

COMMANDS = {
    "tagger": Command(CONLL, "test.conll"),
    "tagger_words": Command(f"{WORDS} --forbid BIO", "test.conll"),
    "tagger_pos": Command(f"{CONLL} --label-column 2 --n-buckets 64 --no-intercept", "test.conll"),
    "tagger_path": Command(f"{WORDS} --dev test.conll -C 0.01,0.1,1", "test.conll"),
    "tagger_segments": Command(f"{WORDS} --segments --min-count 3 --dev test.conll", "test.conll"),
    "tagger_own": Command(f"{CONLL} {OWN_FEATURES}", f"test.conll {OWN_FEATURES}"),
    "tagger_extra": Command(f"{CONLL} {EXTRA_FEATURES} --min-count 2", f"test.conll {EXTRA_FEATURES}"),
    "tagger_crfsuite": Command("tagger train.crfsuite --transition-features pos --dev test.crfsuite", "test.crfsuite"),
    "tagger_svm_hmm": Command("tagger train_sequences.svm", "test_sequences.svm"),
    "tagger_conllu": Command("tagger train.conllu", "test.conllu"),
    "tagger_l1": Command(f"{WORDS} -C 1 --l1 0.5 --class-weight B-PER=2 --forbid-pair O I-LOC", "test.conll"),
    "tagger_partial": Command("tagger partial.conll --unknown ? --hidden-states 2 --min-count 3", "test.conll"),
    "tagger_kernel": Command(f"{WORDS} --kernel poly --degree 2 --coef0 1 -C 1", "test.conll"),
    "tagger_from": Command("tagger more.conll --from tagger_words.ssvm", "test.conll"),
    "tagger_encoder": Command(f"{WORDS} --encoder tiny --encoder-layers 1 --min-count 3", "test.conll"),
    "classifier": Command(CSV, "test.csv"),
    "classifier_path": Command(f"{CSV} --dev test.csv -C 0.1,1", "test.csv"),
    "classifier_mixed": Command("classifier train_mixed.csv --label-column tree --text-columns zone", "test_mixed.csv"),
    "classifier_svmlight": Command("classifier train.svm --l1 0.3 --class-weight balanced", "test.svm"),
    "classifier_crfsuite": Command("classifier train.crfsuite --n-buckets 32", "test.crfsuite"),
    "classifier_kernel": Command(f"{CSV} --kernel rbf --input-columns a,b", "test.csv"),
    "classifier_hidden": Command(f"{CSV} --hidden-states 2", "test.csv"),
    "classifier_from": Command("classifier more.csv --from classifier.ssvm", "test.csv"),
    "multi_label": Command("classifier train_sets.svm --edges tree", "test_sets.svm"),
    "code": Command(f"{CSV} --code all_pairs --decoding logistic", "test.csv"),
    "code_mixed": Command("classifier train_mixed.csv --label-column tree --code one_vs_all --joint", "test_mixed.csv"),
    "one_class": Command("one-class train.csv --label-column tree --nu 0.3", "test.csv", evaluate="--inliers ash,elm"),
    "one_class_mixed": Command("one-class train_mixed.csv --nu 0.3", "test_mixed.csv"),
    "ball": Command("one-class train.svm --ball --nu 0.3", "test.svm", evaluate="--inliers 1,2"),
    "parser": Command(f"{TREES} --dev test.mrg -C 0.02,0.1", "test.mrg", "sentences.txt"),
    "parser_basic": Command(
        f"{TREES} --features basic --markov-order 1 --parent-annotation", "test.mrg", "sentences.txt"
    ),
    "parser_l1": Command(f"{TREES} --features lexical --no-prune -C 1 --l1 0.3", "test.mrg", "sentences.txt"),
    "parser_written": Command(
        "parser written.mrg --grammar grammar.cfg --features lexical -C 1", "written.mrg", "written.txt"
    ),
    "parser_from": Command("parser more.mrg --from parser_basic.ssvm", "test.mrg", "sentences.txt"),
    "dependencies": Command(f"{CONLLU} --dev test.conllu", "test.conllu"),
    "dependencies_crossing": Command(
        "dependency-parser partial.conllu --partial --no-projective --no-splitter --template 'lemma[h] tag[d]'",
        "test.conllu",
    ),
}

#: Fits from Python that were interrupted.
CHECKPOINTS = {
    **{f"chain_{name}": Case(StructuredSVM(Chain(), solver=name), data.named) for name in SOLVERS},
    **{f"svm_{name}": Case(MulticlassSVM(solver=name), data.table) for name in SOLVERS},
    **{f"own_named_{name}": Case(StructuredSVM(own.Named(), solver=name), data.table) for name in SOLVERS[:3]},
    "chain_more": Case(StructuredSVM(Chain()), data.named, "fit more"),
    "code": Case(OutputCodeSVM(), data.table),
    **{
        name: MODELS[name]
        for name in (
            *("chain_l1", "chain_signs", "chain_class_weight", "chain_weighted", "chain_partial", "chain_hard_margin"),
            *("chain_rbf", "chain_sparse_weights", "segments_own", "tagger", "tagger_extra", "multiclass_slack"),
            *("svm_own_kernel", "svm_hidden", "code_joint", "one_class", "ball", "multi_label", "graph"),
            *("graph_cut", "own_vector", "own_parts", "own_program", "own_chain", "parser", "parser_written"),
            *("dependencies", "heads_crossing"),
        )
    },
}

#: The options of `train` commands that were interrupted.
COMMAND_CHECKPOINTS = {
    **{f"tagger_{name}": f"{WORDS} --min-count 2 --solver {name}" for name in SOLVERS},
    "code": f"{CSV} --code one_vs_all",
    "parser": f"{TREES} -C 1",
    "dependencies": f"{CONLLU} --no-splitter",
    **{
        name: COMMANDS[name].train
        for name in (
            *("tagger_path", "tagger_segments", "tagger_own", "tagger_crfsuite", "tagger_l1", "tagger_kernel"),
            *("tagger_from", "classifier", "classifier_mixed", "classifier_svmlight", "multi_label"),
            *("one_class", "ball", "parser_written"),
        )
    },
}
