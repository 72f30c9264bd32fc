"""The options of `train`. One that is not given is None, and the estimator's default applies."""

import argparse

from structsvm.cli import options
from structsvm.cli.options import Commands, Group, add_command

_SOLVERS = "marginal_dual (default), cutting_plane, n_slack or exponentiated_gradient"
_CODES = ("one_vs_all", "all_pairs", "minimal", "random", "random_sparse")
_DECODINGS = ("hinge", "vote", "margin", "logistic", "exponential")
_L1 = "a penalty that makes weights 0, for a small model"
_NO_SPLITTER = "do not learn to split raw text from the `# text` lines of CoNLL-U"


def add_train(commands: Commands) -> None:
    train = add_command(commands, "train", "train a model on files, and save it")
    kinds = train.add_subparsers(title="kinds", metavar="KIND", required=True)
    for add in (
        _add_tagger,
        _add_classifier,
        _add_one_class,
        _add_parser,
        _add_dependency_parser,
        _add_transducer,
        _add_ranker,
    ):
        add(kinds)


def _add_tagger(kinds: Commands) -> None:
    parser = _trainer(kinds, "tagger", "a label for each token, from CoNLL, JSON lines, CRFsuite or SVM-hmm files")
    options.add_reading(parser, "by default the last, or upos", tables=False)
    options.add_layers(parser)
    options.add_lines(parser)
    group = _add_features(parser)
    group.add_argument("--features", metavar="FILE.py:FUNCTION", help="your own, in place of the built-in ones")
    options.add_extra_features(group)
    group.add_argument("--many-labels", action="store_true", help="allow nearly as many labels as words")
    group.add_argument(
        "--transition-features",
        action="append",
        metavar="PREFIX",
        help="pair such features with transitions too; repeatable; 'all' is every one; for SVM-hmm, an index",
    )
    options.add_forbidden(group)
    parser.add_argument(
        "--segments", action="store_true", default=None, help="for chunk tags: a semi-Markov model, not a chain"
    )
    parser.add_argument("--no-splitter", action="store_true", help=_NO_SPLITTER)
    _add_objective(parser)
    _add_kernel(parser, "linear")
    options.add_encoder(parser, training=True)
    _add_solver(parser, C=0.1)


def _add_classifier(kinds: Commands) -> None:
    parser = _trainer(kinds, "classifier", "one label per example, from tables or SVM-light files")
    options.add_reading(parser, "by default the last")
    _add_features(parser)
    parser.add_argument("--many-labels", action="store_true", help="allow nearly as many labels as examples")
    parser.add_argument(
        "--edges",
        choices=["full", "tree", "none"],
        help="between the labels of a multi-label file; full by default, up to 12 labels",
    )
    group = parser.add_argument_group("output codes, in place of one multiclass SVM")
    group.add_argument("--code", choices=_CODES, metavar="NAME", help=", ".join(_CODES))
    group.add_argument("--decoding", choices=_DECODINGS, metavar="NAME", help=", ".join(_DECODINGS))
    group.add_argument("--n-tasks", type=int, metavar="N", help="the length of a random code")
    group.add_argument("--joint", action="store_true", help="train the tasks together")
    _add_objective(parser)
    _add_kernel(parser, "linear")
    _add_solver(parser, C=1)


def _add_one_class(kinds: Commands) -> None:
    parser = _trainer(kinds, "one-class", "an outlier detector, from tables or SVM-light files")
    parser.add_argument("--nu", type=float, help="the largest share of outliers in training (default: 0.1)")
    parser.add_argument("--ball", action="store_true", help="an enclosing ball, in place of a plane")
    options.add_reading(parser, "it is left out of the inputs; by default there is none")
    _add_features(parser, intercept=False)
    _add_kernel(parser, "rbf, or linear for a ball")
    _add_solver(parser, C=None)


def _add_parser(kinds: Commands) -> None:
    parser = _trainer(kinds, "parser", "a constituency parser, from Penn-format trees")
    parser.add_argument(
        "--features", choices=["default", "lexical", "basic"], help="basic has only the rules, and lexical has no tags"
    )
    parser.add_argument("--grammar", metavar="FILE", help="your own rules, in NLTK's notation")
    parser.add_argument("--markov-order", type=int, metavar="N", help="siblings that binarising remembers")
    parser.add_argument("--parent-annotation", action="store_true", help="split each symbol by its parent")
    parser.add_argument("--no-prune", action="store_true", help="allow every phrase at every span")
    options.add_tree_reading(parser)
    _add_penalty(parser)
    options.add_encoder(parser, training=True)
    _add_solver(parser, C="that of MaxMarginParser")


def _add_dependency_parser(kinds: Commands) -> None:
    parser = _trainer(kinds, "dependency-parser", "lemmas, tags, features and trees, from CoNLL-U")
    summary = "whether arcs may not cross; by default, the treebank decides"
    parser.add_argument("--projective", action=argparse.BooleanOptionalAction, help=summary)
    parser.add_argument("--template", action="append", help="a feature of arcs, as in 'lemma[h] tag[d]'; repeatable")
    parser.add_argument("--n-candidates", type=options.count, metavar="N", help="heads with features (default: 10)")
    parser.add_argument("--no-splitter", action="store_true", help=_NO_SPLITTER)
    parser.add_argument("--skip-bad", action="store_true", help="skip and count the sentences that are no trees")
    parser.add_argument("--partial", action="store_true", help="a head or a relation may be _, for unknown")
    _add_penalty(parser)
    options.add_encoder(parser, training=True)
    _add_solver(parser, C=0.04)


def _add_transducer(kinds: Commands) -> None:
    parser = _trainer(kinds, "transducer", "a rewriting of strings, from a lexicon of words and their symbols")
    parser.add_argument("--l1", type=float, help=_L1)
    _add_solver(parser, C=0.1)


def _add_ranker(kinds: Commands) -> None:
    parser = _trainer(kinds, "ranker", "a score by which to order the rows of a query, from SVM-rank files")
    parser.add_argument("--loss", choices=["pairs", "ndcg", "average_precision"], help="by default, pairs")
    parser.add_argument("--l1", type=float, help=_L1)
    _add_kernel(parser, "linear")
    _add_solver(parser, C="suited to the data")


def _trainer(kinds: Commands, name: str, summary: str) -> argparse.ArgumentParser:
    parser = add_command(kinds, name, summary, f"tasks.{name.replace('-', '_')}:train")
    parser.add_argument("files", nargs="+", metavar="FILE", help="plain or gzipped; - is standard input")
    parser.add_argument("-o", "--output", required=True, metavar="MODEL", help="where to save the model")
    parser.add_argument("--dev", metavar="FILE", help="held-out examples, to choose C and to calibrate")
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")
    options.add_common(parser)
    return parser


def _add_features(parser: argparse.ArgumentParser, intercept: bool = True) -> Group:
    group = parser.add_argument_group("features")
    group.add_argument("--min-count", type=int, metavar="N", help="drop the named features that occur less often")
    group.add_argument("--n-buckets", type=int, metavar="N", help="hash the named features into N columns")
    if intercept:
        group.add_argument("--no-intercept", action="store_true", help="add no constant feature")
    return group


def _add_penalty(parser: argparse.ArgumentParser) -> Group:
    group = parser.add_argument_group("what is learnt")
    summary = "go on from this model and stay near it, without its old examples"
    group.add_argument("--from", dest="earlier", metavar="MODEL", help=summary)
    group.add_argument("--l1", type=float, help=_L1)
    return group


def _add_objective(parser: argparse.ArgumentParser) -> None:
    group = _add_penalty(parser)
    summary = "'balanced', or the weight of a label's mistakes; repeatable"
    group.add_argument("--class-weight", action="append", metavar="LABEL=WEIGHT", help=summary)
    group.add_argument("--unknown", metavar="MARK", help="the label that says that a label is not known")
    group.add_argument("--hidden-states", type=options.count, metavar="N", help="split each label into N states")


def _add_kernel(parser: argparse.ArgumentParser, default: str) -> None:
    group = parser.add_argument_group("the kernel")
    group.add_argument("--kernel", choices=["linear", "poly", "rbf"], help=f"by default, {default}")
    group.add_argument("--gamma", type=options.gamma, help="a number, scale (default) or auto")
    group.add_argument("--degree", type=int, metavar="N", help="of poly (default: 3)")
    group.add_argument("--coef0", type=float, help="of poly (default: 0)")
    group.add_argument("--cache-size", type=float, metavar="MB", help="for rows of the kernel (default: 512)")


def _add_solver(parser: argparse.ArgumentParser, C: float | str | None) -> None:
    solver = parser.add_argument_group("the solver")
    if C is not None:
        summary = f"the weight of the slack (default: {C}); of a list, the best on --dev is kept"
        solver.add_argument("-C", type=options.numbers, metavar="C,...", help=summary)
        solver.add_argument("--solver", metavar="NAME", help=_SOLVERS)
    solver.add_argument("--tol", type=float, help="the relative gap to stop at; by default, the estimator's")
    solver.add_argument("--max-iter", type=int, metavar="N", help="the most passes over the data")
    solver.add_argument("--max-time", type=float, metavar="SECONDS", help="the most time in the solver, for each C")
    solver.add_argument("--seed", type=int, default=0, metavar="N", help="of the order of the examples (default: 0)")
    long = parser.add_argument_group("long fits")
    long.add_argument("--checkpoint", metavar="FILE", help="keep the solver's state here")
    long.add_argument(
        "--checkpoint-every", type=options.seconds, metavar="SECONDS", help="the time between writes (default: 60)"
    )
    long.add_argument("--resume", action="store_true", help="go on from the checkpoint, if it exists")
    long.add_argument("--scheduler", metavar="ADDRESS", help="train on a dask cluster, as in tcp://host:8786")
