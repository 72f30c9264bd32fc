import copy
import functools
import itertools
import json
import math
import pickle
import random
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import nltk
import pytest
from nltk import Tree

from structsvm.grammar import Grammar, NoParseError
from structsvm.inference.cky import RULE
from structsvm.parsing import unary_chains
from structsvm.parsing.converted import ConvertedCNF

SENTENCES = [list(words) for n in (1, 2, 3, 4) for words in itertools.product("aB", repeat=n)]


def random_pcfg(seed, cycles=False, empty=True):
    """Long, unary, empty and mixed rules. B is both a word and a nonterminal."""
    rng, names, lines = random.Random(seed), ["S", "A", "B"], []
    for index, name in enumerate(names):
        sides = {rng.choice(["'a'", "'B'"])}
        for _ in range(rng.randint(1, 3)):
            side = rng.choices([*names, "'a'", "'B'"], k=rng.choice([0, 1, 1, 2, 2, 3, 4][not empty :]))
            climbs = set(side) <= set(names) and set(side) & set(names[: index + 1])
            sides.add(" ".join(side + ["'a'"] * bool(climbs and not cycles and (empty or len(side) == 1))))
        weights = [rng.randint(1, 9) for _ in sides]
        lines += [f"{name} -> {side} [{w / sum(weights)}]" for side, w in zip(sorted(sides), weights)]
    return nltk.PCFG.fromstring(lines)


def enumerate_trees(pcfg, words, repeats=1):
    """Return {text: log weight} for the trees with no nonterminal more than `repeats` times over one span."""

    @functools.cache
    def expand(symbols, start, end, span, above):
        if not symbols:
            return [("", 0.0)] * (start == end)
        found = []
        for split in range(start, end + 1):
            if rests := expand(symbols[1:], split, end, span, above):
                firsts = trees(symbols[0], start, split, above if (start, split) == span else ())
                found += [(f" {first}{rest}", a + b) for first, a in firsts for rest, b in rests]
        return found

    @functools.cache
    def trees(symbol, start, end, above):
        if isinstance(symbol, str):
            return [(symbol, 0.0)] * (words[start:end] == [symbol])
        return [
            (f"({symbol}{children})", weight + math.log(rule.prob()))
            for rule in (pcfg.productions(lhs=symbol) if above.count(symbol) < repeats else ())
            for children, weight in expand(rule.rhs(), start, end, (start, end), (*above, symbol))
        ]

    return dict(trees(pcfg.start(), 0, len(words), ()))


def text(tree):
    return tree if isinstance(tree, str) else f"({' '.join([tree.label(), *map(text, tree)])})"


def brackets(tree, start=0):
    if isinstance(tree, str) or not tree.leaves():
        return set()
    found = {(tree.label(), start, start + len(tree.leaves()))}
    for child in tree:
        found |= brackets(child, start)
        start += 1 if isinstance(child, str) else len(child.leaves())
    return found


def check_brackets_and_marginals(grammar, words, parses, rng):
    spans = {each: brackets(Tree.fromstring(each)) for each in parses}
    total, marginals = sum(map(math.exp, parses.values())), Counter()
    for each, weight in parses.items():
        marginals.update(dict.fromkeys(spans[each], math.exp(weight) / total))
    assert grammar.span_marginals(words) == pytest.approx(dict(marginals))
    choices = sorted({*marginals, *(("A", *pair) for pair in itertools.combinations(range(len(words) + 1), 2))})
    for _ in range(6):
        required, forbidden = ([rng.choice(choices)[rng.randrange(2) :] for _ in range(rng.randrange(3))] for _ in "rf")
        has = {each: found | {span[1:] for span in found} for each, found in spans.items()}
        kept = {t: w for t, w in parses.items() if has[t].issuperset(required) and has[t].isdisjoint(forbidden)}
        found = grammar.k_best(words, len(parses), required, forbidden)
        assert {text(tree): weight for tree, weight in found} == pytest.approx(kept)
        if kept:
            assert kept[text(grammar.parse(words, required, forbidden))] == pytest.approx(max(kept.values()))
        else:
            with pytest.raises(NoParseError, match="required bracket"):
                grammar.parse(words, required, forbidden)


@pytest.mark.parametrize("seed", range(40))
def test_against_nltk_chart_parser(seed):
    pcfg = random_pcfg(seed)
    cfg = nltk.CFG(pcfg.start(), [nltk.Production(rule.lhs(), rule.rhs()) for rule in pcfg.productions()])
    grammar = Grammar.from_nltk(cfg)
    normal = Grammar.from_string(grammar.to_cnf().to_string())
    for words in SENTENCES:
        known = all(any(word in rule.rhs() for rule in cfg.productions()) for word in words)
        expected = sorted(map(text, nltk.ChartParser(cfg).parse(words))) if known else []
        assert grammar.count_parses(words) == normal.count_parses(words) == len(expected)
        assert sorted(text(tree) for tree, _ in grammar.k_best(words, len(expected) + 1)) == expected


@pytest.mark.parametrize("seed", range(30))
def test_against_nltk_viterbi_parser(seed):
    pcfg = random_pcfg(seed, cycles=True, empty=False)
    grammar = Grammar.from_nltk(pcfg)
    for words in SENTENCES:
        known = all(any(word in rule.rhs() for rule in pcfg.productions()) for word in words)
        expected = [math.log(tree.prob()) for tree in nltk.ViterbiParser(pcfg).parse(words)] if known else []
        assert [weight for _, weight in grammar.k_best(words, 1)] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(40))
def test_against_enumeration(seed):
    pcfg = random_pcfg(seed)
    grammar = Grammar.from_nltk(pcfg)
    normal = grammar.to_cnf()
    assert Grammar.from_string(normal.to_string()) == normal == normal.to_cnf()
    assert all(re.fullmatch(r"\S+ -> (\w\S* \w\S*|'.') \[.*]", line) for line in normal.to_string().splitlines()[1:])
    for words in SENTENCES:
        parses = enumerate_trees(pcfg, words)
        for each in (grammar, normal):
            assert math.exp(each.log_probability(words)) == pytest.approx(sum(map(math.exp, parses.values())))
        if parses:
            check_brackets_and_marginals(grammar, words, parses, random.Random(seed))


@pytest.mark.parametrize("seed", range(60))
def test_cycles_and_derivations(seed):
    pcfg = random_pcfg(seed, cycles=True)
    grammar = Grammar.from_nltk(pcfg)
    cnf = grammar.cnf
    for words in SENTENCES[:6]:
        parses = enumerate_trees(pcfg, words)
        if len(parses) > 300:
            continue
        found = grammar.k_best(words, len(parses) + 1)
        assert {text(tree): weight for tree, weight in found} == pytest.approx(parses) and len(found) == len(parses)
        for tree, weight in found:
            nodes = cnf.derivation(tree)
            assert cnf.tree(nodes, words) == tree
            leaves = {rule: w for word in words for rule, w in zip(*cnf.leaves(word))}
            weights = [(leaves if node[2] - node[0] == 1 else cnf.binary_weights)[node[RULE]] for node in nodes]
            assert sum(weights) == pytest.approx(weight)
        if not any(not rule.rhs() for rule in pcfg.productions()):  # with empty rules there are too many to list
            endless = len(enumerate_trees(pcfg, words, repeats=2)) > len(parses)
            assert grammar.count_parses(words) == (math.inf if endless else len(parses))


@pytest.mark.parametrize("cycle", ["A -> B | 'a'\nB -> A", "A -> A E | 'a'\nE ->", "A -> 'a' E\nE -> E E |"])
def test_only_a_sentence_that_can_use_a_cycle_has_endless_parses(cycle):
    grammar = Grammar.from_string(f"S -> A 'x' | 'a' 'y'\n{cycle}")
    assert [grammar.count_parses(["a", last]) for last in "xya"] == [math.inf, 1, 0]
    assert grammar.log_probability(["a", "y"]) == 0 and len(grammar.k_best(["a", "x"], 5)) == 1
    for method in (grammar.log_probability, grammar.span_marginals):
        with pytest.raises(ValueError, match="infinitely many"):
            method(["a", "x"])
    with pytest.raises(ValueError, match="more than 1"):
        Grammar.from_string(f"S -> A [2]\n{cycle}")


@pytest.mark.parametrize(
    ("tree", "message"),
    [("(S (S a))", "cycle"), ("(S b)", "no rule S -> 'b'"), ("(T a)", "start symbol"), ("(S)", "0 words")],
)
def test_a_tree_that_has_no_derivation(tree, message):
    with pytest.raises(ValueError, match=message):
        Grammar.from_string("S -> S | 'a' |").cnf.derivation(Tree.fromstring(tree))


@pytest.mark.parametrize(
    "rules",
    [
        [f"A{i} -> A{j} | 'a'" for i in range(14) for j in range(14)],
        ["S -> 'a' A0", *(f"A{i} -> A{i + 1} A{i + 1}" for i in range(60)), "A60 ->"],
    ],
)
def test_blow_up_is_refused(rules, monkeypatch):
    monkeypatch.setattr(unary_chains, "MAX_STEPS", 100_000)
    with pytest.raises(ValueError, match="over the limit"):
        Grammar.from_string("\n".join(rules))


def test_catalan():
    grammar = Grammar.from_string("S -> S S | 'a' | 'a'")
    assert len({text(tree) for tree, _ in grammar.k_best(["a"] * 3, 5)}) == len(grammar.k_best(["a"] * 3, 5)) == 2
    assert grammar.count_parses(["a"] * 61) == math.comb(120, 60) // 61


def test_cnf_keeps_probabilities_and_survives_writing(tmp_path):
    grammar = Grammar.from_string("S -> A B C [0.25] | A B [0.75]\nA -> 'a' [1]\nB -> 'b' [1]\nC -> 'c' [1]")
    normal = grammar.to_cnf()
    assert math.exp(normal.log_probability(["a", "b", "c"])) == pytest.approx(0.25)
    assert nltk.PCFG.fromstring(normal.to_string()).is_chomsky_normal_form()
    normal.write(tmp_path / "normal.pcfg")
    assert Grammar.from_file(tmp_path / "normal.pcfg") == normal != grammar


def test_failure_is_explicit():
    grammar = Grammar.from_string("S -> 'a' 'b'")
    for words, cause in [(["b", "a"], "not in this order"), (["a", "z"], "has 'z'"), (["z"], "has 'z'")]:
        for method in (grammar.parse, grammar.span_marginals):
            with pytest.raises(NoParseError, match=cause):
                method(words)
        assert (grammar.count_parses(words), grammar.k_best(words, 2)) == (0, [])
        assert grammar.log_probability(words) == -math.inf
    for words, message in [("a b", "split it"), ([1], "word 0"), ([], "1 to 500"), (["a"] * 501, "has 501")]:
        with pytest.raises((TypeError, ValueError), match=message):
            grammar.parse(words)
    with pytest.raises(ValueError, match="a bracket is"):
        grammar.parse(["a", "b"], required=[(0, 3)])


TREEBANK = ["(S (NP (N a)) (VP (V b) (NP (N a) (N c))))", "(S (NP (N c) (N a)) (VP (V b)))", "(NP (N a) (N c) (V b))"]


def treebank(wrapper="{}"):
    """Each word is frequent enough to escape smoothing."""
    return [Tree.fromstring(wrapper.format(each)) for each in [*TREEBANK, TREEBANK[0]]] * 11


@pytest.mark.parametrize("wrapper", ["{}", "(TOP {})", "( {})"])
def test_induced_pcfg(wrapper):
    grammar = Grammar.from_trees(treebank(wrapper))
    # The root, then each rule that has a rival, then the words: N is "a" 6 times in 10.
    expected = {TREEBANK[0]: 3 / 4 * 2 / 3 * 3 / 4 * 0.6 * 0.6 * 0.4, TREEBANK[2]: 1 / 4 * 1 / 4 * 0.6 * 0.4}
    for each, probability in expected.items():
        tree = Tree.fromstring(wrapper.format(each))
        weights = [weight for found, weight in grammar.k_best(tree.leaves(), 9) if found == tree]
        assert weights == pytest.approx([math.log(probability)])
    assert grammar.parse(["a", "unseen", "b"]).leaves() == ["a", "unseen", "b"]
    written = Grammar.from_string(grammar.to_string())
    assert written == grammar.to_cnf()
    for words in (list("abac"), list("acb"), list("abacb")):
        parses = {text(tree): weight for tree, weight in grammar.k_best(words, 99)}
        assert grammar.count_parses(words) == written.count_parses(words) == len(parses)
        assert written.log_probability(words) == pytest.approx(grammar.log_probability(words))
        for seed in range(10):
            check_brackets_and_marginals(grammar, words, parses, random.Random(seed))


def test_brackets_choose_among_several_roots():
    grammar = Grammar.from_trees(treebank())
    assert grammar.parse(list("acb"), forbidden=[("S", 0, 3)]).label() == "NP"
    assert grammar.parse(list("acb"), required=[("S", 0, 3)]).label() == "S"


def test_trees_are_cleaned():
    tree = Tree.fromstring("(S (NP-SBJ (N a)) (VP (V b) (NP (-NONE- *))))")
    assert text(Grammar.from_trees([tree]).parse(["a", "b"])) == "(S (NP (N a)) (VP (V b)))"
    with pytest.raises(ValueError, match="tree 1"):
        Grammar.from_trees([tree, Tree.fromstring("(S (-NONE- *))")])


def test_copies_are_equal():
    grammars = [Grammar.bundled("english"), Grammar.from_trees(treebank()), Grammar.from_trees(treebank(), 1, True)]
    for grammar in grammars:
        for twin in (copy.deepcopy(grammar), pickle.loads(pickle.dumps(grammar))):
            assert [twin == other for other in grammars] == [grammar is other for other in grammars]
            assert hash(twin) == hash(grammar) and repr(twin).startswith("<Grammar: start 'S'")


def test_rules_keep_their_numbers():
    """Model files hold weights by rule index."""
    cnf = Grammar.from_string("S -> A 'x' S | A\nA -> 'a' | B |\nB -> 'a' | A A 'b'").cnf
    for each in (cnf, ConvertedCNF(**json.loads(json.dumps(cnf.state())))):
        assert each.symbols == ["S", "A", "_x-S", "_x", "_A-b", "_b"]
        assert each.binary.ravel().tolist() == [0, 1, 2, 0, 3, 0, 0, 1, 4, 0, 1, 5, 1, 1, 4, 1, 1, 5, 2, 3, 0, 4, 1, 5]
        assert each.lexical_symbols.tolist() == [0, 0, 0, 0, 1, 1, 1, 2, 3, 4, 5]


def test_importing_the_base_class_does_not_load_nltk():
    script = "import sys, structsvm.parsing.cnf; assert 'nltk' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_bundled_grammars_match_their_readme():
    folder = Path(__file__).parents[2] / "grammars"
    rows = re.findall(r"^\| `(\w+)` .* `(.*)` \| (\d+) \|$", (folder / "README.md").read_text(), re.MULTILINE)
    assert sorted(name for name, _, _ in rows) == sorted(path.stem for path in folder.glob("*cfg"))
    for name, sentence, count in rows:
        assert Grammar.bundled(name).count_parses(sentence.split()) == int(count)
    with pytest.raises(ValueError, match="choose from arithmetic"):
        Grammar.bundled("latin")


def test_atis(data_dir):
    grammar = Grammar.from_file(data_dir / "grammars/atis.cfg")
    lines = re.findall(r"^(\d+) : (.*)", (data_dir / "grammars/atis_sentences.txt").read_text("latin-1"), re.MULTILINE)
    assert len(lines) == 98
    normal = Grammar.from_string(grammar.to_cnf().to_string())
    for count, sentence in lines:
        assert grammar.count_parses(sentence.split()) == normal.count_parses(sentence.split()) == int(count)
        assert math.exp(grammar.log_probability(sentence.split())) == pytest.approx(int(count))
