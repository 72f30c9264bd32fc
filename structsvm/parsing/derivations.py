"""The true derivations of a training set, whose outputs are trees or lists of known brackets."""

from collections.abc import Sequence

from structsvm.arrays import Ints, Output
from structsvm.inference.cky import Rules, best_derivation
from structsvm.parsing.brackets import crossing, is_partial, met, warned_of_losses
from structsvm.parsing.cnf import CNF, Bracket, with_lexical_rules
from structsvm.parsing.sentences import Sentence, each_tree


def derivations_of(cnf: CNF, sentences: Sequence[Sentence], trees: Sequence[Output]) -> list[Ints]:
    """Brackets are completed by the grammar's own weights, so that their spans get features and candidates."""
    rules = Rules.build(cnf.binary, len(cnf.symbols))

    def derive(pair: tuple[Sentence, Output]) -> Ints:
        sentence, y = pair
        return _completed(cnf, rules, sentence, list(y)) if is_partial(y) else cnf.derivation(y)

    return each_tree(derive, zip(sentences, trees))


def attainable(cnf: CNF, sentences: Sequence[Sentence], Y: Sequence[Output], derivations: list[Ints]) -> list[Output]:
    """Leave out, with a warning, the known brackets that the grammar cannot make."""
    kept = [met(y, cnf.tree(nodes, x.words)) if is_partial(y) else y for x, y, nodes in zip(sentences, Y, derivations)]
    return warned_of_losses(Y, kept)


def _completed(cnf: CNF, rules: Rules, sentence: Sentence, brackets: list[Bracket]) -> Ints:
    """Return the best derivation that has the brackets, or else as many of them as it can take in turn."""
    chart, lexical = cnf.full_chart(rules, sentence.words)

    def best(required: list[Bracket]) -> tuple[Ints, float] | None:
        return best_derivation(rules, cnf.constrain(rules, chart, lexical, required, ()))

    found = best(brackets)
    if found is None:
        spans = [bracket[-2:] for bracket in brackets]
        if crossing(spans, spans).any():
            raise ValueError("some of its brackets cross")
        kept: list[Bracket] = []
        for bracket in brackets:
            if best([*kept, bracket]):
                kept.append(bracket)
        found = best(kept)
    if found is None:
        raise ValueError("its words have no parse under the grammar")
    return with_lexical_rules(found[0], lexical)
