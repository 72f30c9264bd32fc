"""The simpler parsers, on the development trees of the Wall Street Journal sample."""

from benchmarks.treebanks import f1, timed_fit, wsj
from structsvm import MaxMarginParser
from structsvm.grammar import Grammar, NoParseError
from structsvm.metrics.brackets import bracket_scores


def run(bench):
    train, dev = wsj("train"), wsj("dev")
    pcfg, parsed = Grammar.from_trees(train), []
    for tree in dev:
        try:
            parsed.append(pcfg.parse(tree.leaves()))
        except NoParseError:
            parsed.append(None)
    bench.row("Relative-frequency PCFG", f1(bracket_scores(dev, parsed, count_failures=False)))
    for features in ("basic", "lexical"):
        seconds = timed_fit(parser := MaxMarginParser(features), train)
        bench.row(f"`{features}`", f"{f1(parser.evaluate(dev))}; {seconds:.0f} s")
