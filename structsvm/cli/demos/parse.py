"""`structsvm demo parse`: train a parser on a small treebank, and draw a parse."""

import argparse

from nltk.tree import TreePrettyPrinter

from structsvm.cli import report
from structsvm.datasets import load_toy_treebank
from structsvm.estimators.parser import MaxMarginParser
from structsvm.metrics.brackets import bracket_scores
from structsvm.parsing.grammar import Grammar, NoParseError


def run(args: argparse.Namespace) -> None:
    trees = load_toy_treebank()
    train = [tree for index, tree in enumerate(trees) if index % 5]
    test = trees[::5]
    console = report.results()
    console.print(f"A small model-labelled treebank: {len(train)} trees to train on, {len(test)} to test on.")
    parser = MaxMarginParser(C=0.1, tol=0.05, verbose=True).fit(train)

    pcfg, baseline = Grammar.from_trees(train), []
    for tree in test:
        try:
            baseline.append(pcfg.parse(tree.leaves()))
        except NoParseError:
            baseline.append(None)
    results = {
        "relative-frequency PCFG": bracket_scores(test, baseline, count_failures=True).overall,
        "max-margin parser": parser.evaluate(test, count_failures=True).overall,
    }

    (tree,) = parser.predict([args.sentence.split()])
    console.print()
    console.print(TreePrettyPrinter(tree).text(unicodelines=not console.options.ascii_only), soft_wrap=True)
    rows = [
        [name, *(f"{figure:.1f}" for figure in (s.precision, s.recall, s.f1, s.complete_match))]
        for name, s in results.items()
    ]
    console.print(report.table(["model", "precision", "recall", "F1", "exact"], rows))
    console.print(report.certificate(parser), soft_wrap=True)
