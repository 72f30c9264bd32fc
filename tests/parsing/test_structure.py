"""The trees here are model-labelled."""

from collections import Counter

import nltk
import numpy as np
import pytest
from nltk import Tree
from oracles import assert_agrees, solve_qp

from structsvm import StructuredSVM, check_structure, load
from structsvm.datasets import load_toy_treebank
from structsvm.grammar import Grammar
from structsvm.parsing.presets import PRESETS, Preset
from structsvm.structures import Parse

# Binary throughout, so that the oracles need not binarise.
TREEBANK = [
    Tree.fromstring(text)
    for text in [
        "(S (N we) (VP (V eat) (NP (N rice) (PP (P with) (N beans)))))",
        "(S (N we) (VP (VP (V eat) (N rice)) (PP (P with) (N spoons))))",
        "(S (N we) (VP (V eat) (NP (N rice) (PP (O of) (N cats)))))",
        "(S (NP (N cats) (N fish)) (V swim))",
        "(S (N cats) (VP (V fish) (N rice)))",
        "(S (NP (N fish) (PP (P with) (N spoons))) (VP (V eat) (NP (N rice) (N beans))))",
    ]
]
WORDS, TAGGED = [tree.leaves() for tree in TREEBANK], [tree.pos() for tree in TREEBANK]
RULES = nltk.CFG(nltk.Nonterminal("S"), list(dict.fromkeys(rule for tree in TREEBANK for rule in tree.productions())))

# Long, mixed and unary rules. `Sum` and `List`, and `Name` and `Unit`, differ only within a unary chain.
MIXED = """
    E -> Sum | List | Name | Unit | '(' E ')'
    Sum -> E '+' E
    List -> E '+' E
    Name -> 'a' | 'm'
    Unit -> 'a' | 'm'
"""
MIXED_TREES = [
    Tree.fromstring(text, brackets="[]")
    for text in [
        "[E [Sum [E [Name a]] + [E [Name a]]]]",
        "[E [List [E [Unit m]] + [E [Unit m]]]]",
        "[E ( [E [Sum [E [Name a]] + [E [Unit m]]]] )]",
        "[E [List [E [Unit m]] + [E [Sum [E [Name a]] + [E [Name a]]]]]]",
    ]
]
MIXED_WORDS = [tree.leaves() for tree in MIXED_TREES]


def nodes(tree, start=0):
    """Yield each node with its start and end."""
    yield tree, start, start + len(tree.leaves())
    for child in tree if isinstance(tree[0], Tree) else ():
        yield from nodes(child, start)
        start += len(child.leaves())


def spans(tree):
    return {(node.label(), start, end) for node, start, end in nodes(tree)}


def wrong_spans(y, z):
    return len(spans(z) - spans(y))


def parses(grammar):
    return lambda words: list(nltk.ChartParser(grammar).parse(words))


def parses_with_tags(pairs):
    phrasal = [rule for rule in RULES.productions() if rule.is_nonlexical()]
    lexical = [nltk.Production(nltk.Nonterminal(tag), [word]) for word, tag in pairs]
    return parses(nltk.CFG(RULES.start(), phrasal + lexical))([word for word, _ in pairs])


def tags_around(tree):
    """Return each phrase's label with the pair of tags at its start, and with that at its end."""
    tags = [None, *(tag for _, tag in tree.pos()), None]
    return {
        (label, place, tags[index], tags[index + 1])
        for label, start, end in spans(tree)
        for place, index in enumerate([start, end])
        if end - start > 1
    }


def unpruned_parses(pairs):
    seen = set().union(*map(tags_around, TREEBANK))
    return [tree for tree in parses_with_tags(pairs) if tags_around(tree) <= seen]


@pytest.mark.parametrize(
    ("structure", "X", "outputs", "certificate"),
    [
        (Parse("lexical"), WORDS, parses(RULES), "exact"),
        (Parse("tagged", prune=False), TAGGED, parses_with_tags, "pruned"),
        (Parse("tagged"), TAGGED, unpruned_parses, "pruned"),
        (Parse("basic", grammar=Grammar.from_nltk(RULES)), WORDS, parses(RULES), "exact"),
    ],
    ids=["words", "tags", "pruned", "written"],
)
def test_the_optimum_is_that_of_a_qp_over_all_trees(structure, X, outputs, certificate, monkeypatch):
    monkeypatch.setattr("structsvm.parsing.candidates._SMOOTHING", 1e-9)
    # With 11 copies every word is well known, and so takes only the tags that it was seen with.
    model = StructuredSVM(structure, C=0.05 / 11, tol=1e-6).fit(X * 11, TREEBANK * 11)
    assert_agrees(model, *solve_qp(X, TREEBANK, model.structure_.joint_feature, wrong_spans, outputs, 0.05))
    assert model.certificate_ == certificate
    assert model.objective(X * 11, TREEBANK * 11) == pytest.approx(model.primal_)


def test_rare_tags_prune_nothing():
    pruned, whole = (
        StructuredSVM(Parse("tagged", prune=p), C=0.05, tol=1e-6).fit(TAGGED, TREEBANK) for p in (True, False)
    )
    assert pruned.primal_ == pytest.approx(whole.primal_, rel=1e-5)


def test_pruning_leaves_out_some_trees_of_this_treebank():
    assert sum(len(unpruned_parses(x)) for x in TAGGED) < sum(len(parses_with_tags(x)) for x in TAGGED)


def span_features(words, tags, start, end):
    return {f"last={words[end - 1]}": 1.0, "width": (end - start) / 4}


def rule_features(words, tags, position):
    return [f"next={words[position]}"] if position < len(words) else []


def span_loss(symbol, start, end, gold):
    return 0.25 if (start, end) in gold else end - start


def named_phi(words, tree):
    phi = Counter({("root", tree.label()): 1})
    for node, start, end in nodes(tree):
        rule = node.productions()[0]
        phi[rule] += 1
        phi.update({(name, node.label()): value for name, value in span_features(words, None, start, end).items()})
        for place, position in enumerate([start, start + len(node[0].leaves()), end] if len(node) == 2 else []):
            phi.update((name, place, rule) for name in rule_features(words, None, position))
    return phi


@pytest.mark.parametrize("solver", ["marginal_dual", "cutting_plane", "n_slack"])
def test_own_features_and_loss_against_a_problem_written_out_in_full(solver, monkeypatch):
    monkeypatch.setitem(PRESETS, "basic", Preset(*[[]] * len(Preset._fields)))
    names = list({name: None for x in WORDS for tree in parses(RULES)(x) for name in named_phi(x, tree)})

    def phi(x, tree):
        counts = named_phi(x, tree)
        return np.array([counts[name] for name in names], float)

    def loss(y, z):
        gold = {(start, end): label for label, start, end in spans(y)}
        return sum(span_loss(*span, gold) for span in spans(z) - spans(y))

    own = {"span_features": span_features, "rule_features": rule_features, "span_loss": span_loss}
    structure = Parse("basic", grammar=Grammar.from_nltk(RULES), **own)
    model = StructuredSVM(structure, C=0.3, solver=solver, tol=1e-6).fit(WORDS, TREEBANK)
    assert_agrees(model, solve_qp(WORDS, TREEBANK, phi, loss, parses(RULES), 0.3)[0])


@pytest.fixture(scope="module")
def mixed():
    return StructuredSVM(Parse(grammar=Grammar.from_string(MIXED)), C=1.0, tol=1e-6).fit(MIXED_WORDS, MIXED_TREES)


def test_a_grammar_with_long_mixed_and_unary_rules(mixed):
    fitted, outputs = mixed.structure_, parses(nltk.CFG.fromstring(MIXED))
    assert_agrees(mixed, *solve_qp(MIXED_WORDS, MIXED_TREES, fitted.joint_feature, fitted.loss, outputs, 1.0))
    assert mixed.predict(MIXED_WORDS) == MIXED_TREES


def test_the_wrong_unary_chain_has_a_loss(mixed):
    rivals = parses(nltk.CFG.fromstring(MIXED))(MIXED_WORDS[0])
    losses = [mixed.structure_.loss(MIXED_TREES[0], tree) for tree in rivals]
    assert losses == [str(tree).count("List") + str(tree).count("Unit") for tree in rivals]
    assert len(rivals) == 8


def test_k_best_ranks_every_tree_by_its_score():
    model = StructuredSVM(Parse(grammar=Grammar.from_nltk(RULES)), C=0.1).fit(WORDS, TREEBANK)
    fitted, words = model.structure_, ["cats", "fish", "rice", "with", "beans", "with", "spoons"]
    scores = {str(tree): model.coef_ @ fitted.joint_feature(words, tree) for tree in parses(RULES)(words)}
    found = model.k_best(words, 100)
    assert len(found) == len(scores) > 1
    assert {str(tree): score for tree, score in found} == pytest.approx(scores)
    assert [score for _, score in found] == pytest.approx(sorted(scores.values(), reverse=True))


def test_two_solvers_reach_one_optimum_on_real_trees():
    trees = load_toy_treebank()[:12]
    X = [tree.pos() for tree in trees]
    first, second = (
        StructuredSVM(Parse("tagged"), C=0.02, solver=solver, tol=1e-4).fit(X, trees)
        for solver in ("marginal_dual", "cutting_plane")
    )
    assert max(first.dual_, second.dual_) <= min(first.primal_, second.primal_)
    assert first.primal_ == pytest.approx(second.primal_, rel=2e-4)


@pytest.mark.parametrize(
    ("structure", "X", "Y"),
    [
        (
            Parse("basic", span_features=span_features, rule_features=rule_features, span_loss=span_loss),
            WORDS,
            TREEBANK,
        ),
        (Parse("tagged", markov_order=1, parent_annotation=True), TAGGED, TREEBANK),
        (Parse(grammar=Grammar.from_string(MIXED)), MIXED_WORDS, MIXED_TREES),
    ],
)
def test_the_checker_finds_no_fault(structure, X, Y):
    assert check_structure(structure, X[-2:], Y[-2:], n_trials=1) is None


def test_a_model_file_holds_the_grammar(mixed, tmp_path):
    mixed.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.structure.grammar == Grammar.from_string(MIXED)
    assert loaded.objective(MIXED_WORDS, MIXED_TREES) == pytest.approx(mixed.primal_)


@pytest.mark.parametrize(
    ("structure", "message"),
    [
        (Parse("rich"), "features must be one of"),
        (Parse("tagged"), r"sentence 0: .* need \(word, tag\) pairs"),
        (Parse(grammar="english.cfg"), "Grammar.from_file"),
        (Parse(grammar=Grammar.bundled("english")), "tree 0: the grammar has no rule S -> N VP"),
        (Parse(grammar=Grammar.from_nltk(RULES), markov_order=1), "drop them"),
        (Parse(markov_order=-1), "markov_order must be"),
        (Parse(prune="no"), "prune must be True or False"),
        (Parse(span_loss=3), "span_loss must be a function"),
        (Parse(span_loss=lambda *_: -1), r"span_loss\(.*\) is -1"),
        (Parse(span_features=lambda *_: None), "span_features, example 0"),
        (Parse(rule_features=lambda *_: {"a": np.nan}), "rule_features, example 0.*NaN"),
    ],
)
def test_a_mistake_is_named(structure, message):
    with pytest.raises(ValueError, match=message):
        StructuredSVM(structure).fit(WORDS, TREEBANK)
