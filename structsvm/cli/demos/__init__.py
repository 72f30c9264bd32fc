"""The demos and their options."""

from structsvm.cli.options import Commands, add_command

_SENTENCE = "The farmer said that his dog found a key in the garden ."


def add_demos(commands: Commands) -> None:
    demo = add_command(commands, "demo", "train and test on bundled or generated data, offline")
    demos = demo.add_subparsers(title="demos", metavar="NAME", required=True)

    ocr = add_command(demos, "ocr", "read handwritten words with a chain (the default demo)", "demos.ocr:run")
    ocr.add_argument(
        "--kernel",
        nargs="?",
        const="cubic",
        choices=["cubic", "quadratic", "rbf"],
        help="a kernel on the pixels (default: none; cubic if no name follows)",
    )
    ocr.add_argument(
        "--train",
        choices=["large", "small"],
        help="train on nine folds and test on one, or the reverse (default: large; small with a kernel)",
    )
    ocr.add_argument("--fold", type=int, default=1, help="the one fold, 0 to 9 (default: 1)")
    ocr.add_argument("-C", type=float, help="the weight of the slack (default: 0.1; 1 with a kernel)")
    ocr.add_argument("--tol", type=float, default=0.01, help="the gap to stop at (default: 0.01)")
    ocr.add_argument(
        "--solver", default="marginal_dual", help="marginal_dual, cutting_plane, n_slack or exponentiated_gradient"
    )
    ocr.add_argument("--data", metavar="FILE", help="the original letter.data(.gz), in place of the bundled copy")

    parse = add_command(demos, "parse", "train a parser on a small treebank, and draw a tree", "demos.parse:run")
    parse.add_argument("--sentence", default=_SENTENCE, help="the words to parse, with spaces between them")

    one_class = add_command(demos, "one-class", "find outliers, as nu and the kernel change", "demos.one_class:run")
    one_class.add_argument(
        "--nu", type=float, nargs="+", default=[0.05, 0.25], help="the most to leave outside (default: 0.05 0.25)"
    )
    one_class.add_argument(
        "--gamma", type=float, nargs="+", default=[0.3, 2.0, 8.0], help="of the RBF kernel (default: 0.3 2 8)"
    )

    codes = add_command(demos, "codes", "compare output codes and their decodings on digits", "demos.codes:run")
    graph = add_command(demos, "graph", "label linked pages, with and without their links", "demos.graph:run")
    for parser, C in ((codes, 1.0), (graph, 0.1)):
        parser.add_argument("-C", type=float, default=C, help=f"the weight of the slack (default: {C:g})")
    for parser in (ocr, one_class, codes, graph):
        parser.add_argument("--plot", metavar="FILE", help="also save a picture, as .png, .svg or .pdf")
