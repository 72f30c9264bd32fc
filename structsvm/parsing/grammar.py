"""A weighted context-free grammar, and what can be asked of it about a sentence."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from nltk import CFG, Nonterminal, Tree

from structsvm.arrays import Ints, State
from structsvm.bundled import bundled
from structsvm.docstrings import documented
from structsvm.inference import forest
from structsvm.inference.cky import Rules, ScoredSpans, best_derivation
from structsvm.io.cleaning import clean_tree
from structsvm.io.phrases import ROOT_LABELS
from structsvm.kinds import RANKED, check_kind
from structsvm.parsing.brackets import bracket_marginals
from structsvm.parsing.cnf import CNF, MAX_WORDS, Bracket, with_lexical_rules
from structsvm.parsing.converted import ConvertedCNF
from structsvm.parsing.counting import DerivationCounter
from structsvm.parsing.induced import InducedCNF
from structsvm.parsing.normal_form import cnf_productions
from structsvm.parsing.notation import NotationError, read_grammar, write_grammar
from structsvm.pickling import public, upgraded, versioned
from structsvm.terms import BRACKETS, METHODS, PARSING


class NoParseError(ValueError):
    """The grammar has no tree for the sentence."""


_OF_METHODS = """
words : list of str
    The sentence.
text : str
    The rules, in NLTK's notation.
path : str or path
    The file of the rules.
trees : list of Tree
    The treebank.
cfg : nltk.CFG or nltk.PCFG
    NLTK's grammar.
name : {"english", "arithmetic", "brackets", "catalan"}
    Which of the bundled grammars.
"""


@public("structsvm.grammar")
@documented(methods=_OF_METHODS + BRACKETS + PARSING + METHODS)
class Grammar:
    """A context-free grammar with a weight on each rule. A tree's weight is the product of its rules' weights.

    Make one with `from_string`, `from_file`, `from_trees`, `from_nltk` or `bundled`. A sentence is a list of
    words. A bracket is `(start, end)` or `(label, start, end)`, with `end` one past its last word.
    """

    #: The grammar in Chomsky normal form.
    cnf: CNF

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("make a Grammar with Grammar.from_string, from_file, from_trees, from_nltk or bundled")

    @classmethod
    def _from_cnf(cls, cnf: CNF) -> "Grammar":
        grammar = object.__new__(cls)
        grammar.cnf = cnf
        return grammar

    @classmethod
    def from_string(cls, text: str) -> "Grammar":
        """Read a CFG or PCFG in NLTK's notation."""
        if not isinstance(text, str):
            raise TypeError(f"expected a grammar's text, got {type(text).__name__}; for a file, use from_file")
        lines = re.split(r"\r\n?|\n", text.lstrip("\ufeff"))
        return cls._from_cnf(ConvertedCNF(*read_grammar(enumerate(lines, 1))))

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> "Grammar":
        """Read a CFG or PCFG in NLTK's notation, gzipped or not, in any usual encoding."""
        from structsvm.io.messages import FormatError
        from structsvm.io.text import read_lines

        try:
            return cls._from_cnf(ConvertedCNF(*read_grammar(read_lines(path))))
        except FormatError:
            raise
        except NotationError as error:
            raise FormatError(path, error.line, error.cause) from None
        except ValueError as error:
            raise FormatError(path, None, str(error)) from None

    @classmethod
    def from_trees(cls, trees: Iterable[Tree], markov_order: int = 0, parent_annotation: bool = False) -> "Grammar":
        """Return the relative-frequency PCFG of the cleaned and binarised trees. It accepts unknown words."""
        if isinstance(trees, Tree | str | os.PathLike):
            raise TypeError(f"expected a list of trees, got one {type(trees).__name__}")
        options = {"markov_order": markov_order, "parent_annotation": parent_annotation}
        return cls._from_cnf(InducedCNF.from_trees(_cleaned(trees), **options))

    @classmethod
    def from_nltk(cls, cfg: CFG) -> "Grammar":
        """Convert an `nltk.CFG` or `nltk.PCFG`."""
        if not isinstance(cfg, CFG):
            raise TypeError(f"expected an nltk.CFG or nltk.PCFG, got {type(cfg).__name__}")
        productions = [
            (
                rule.lhs().symbol(),
                [(each.symbol(), False) if isinstance(each, Nonterminal) else (each, True) for each in rule.rhs()],
                rule.prob() if hasattr(rule, "prob") else None,
            )
            for rule in cfg.productions()
        ]
        return cls._from_cnf(ConvertedCNF(productions, cfg.start().symbol()))

    @classmethod
    def bundled(cls, name: str) -> "Grammar":
        """Load one of the small grammars that ship with the package."""
        paths = {path.stem: path for path in sorted(bundled("grammars", "").glob("*cfg"))}
        if name not in paths:
            raise ValueError(f"there is no bundled grammar {name!r}: choose from {', '.join(paths)}")
        return cls.from_file(paths[name])

    @property
    def start(self) -> str:
        return self.cnf.start

    def parse(self, words: Iterable[str], required: Iterable[Bracket] = (), forbidden: Iterable[Bracket] = ()) -> Tree:
        """Return the best tree with every required bracket and no forbidden one, or raise `NoParseError`."""
        words, required, forbidden = _sentence(words), list(required), list(forbidden)
        chart, lexical = self._chart(words, required, forbidden)
        if (best := best_derivation(self._rules, chart)) is None:
            raise self._no_parse(words, bool(required or forbidden))
        return self.cnf.tree(with_lexical_rules(best[0], lexical), words)

    def k_best(
        self, words: Iterable[str], k: int, required: Iterable[Bracket] = (), forbidden: Iterable[Bracket] = ()
    ) -> list[tuple[Tree, float]]:
        """Return up to `k` trees with their log weights, best first. Trees with a cycle are left out."""
        check_kind("k_best", "k", k, [RANKED])
        words = _sentence(words)
        chart, lexical = self._chart(words, list(required), list(forbidden))
        found = forest.k_best(self._rules, chart, k)
        return [(self.cnf.tree(with_lexical_rules(nodes, lexical), words), score) for nodes, score in found]

    def count_parses(self, words: Iterable[str]) -> int | float:
        """Return the exact number of parses, as an int; `math.inf` if a cycle gives them no end."""
        cnf = self.cnf
        leaves = [cnf.leaves(word)[0] for word in _sentence(words)]
        count = self._counter.count([cnf.lexical_symbols[rules] for rules in leaves])
        if isinstance(cnf, ConvertedCNF) and cnf.has_cycles:
            acyclic = [cnf.lexical_symbols[rules[~cnf.lexical_cycles[rules]]] for rules in leaves]
            if DerivationCounter(cnf.binary[~cnf.binary_cycles], self._counter.roots).count(acyclic) < count:
                return math.inf
        return count

    def log_probability(self, words: Iterable[str]) -> float:
        """Return the log of the summed weights of all parses; minus infinity if there is none."""
        words = self._with_finite_parses(words)
        return forest.log_partition(self._rules, self._chart(words, [], [])[0])

    def span_marginals(self, words: Iterable[str]) -> dict[tuple[str, int, int], float]:
        """Return, for each `(label, start, end)` in some parse, the probability that the parse has it."""
        words = self._with_finite_parses(words)
        if (found := bracket_marginals(self.cnf, self._rules, *self._chart(words, [], []))) is None:
            raise self._no_parse(words, False)
        if isinstance(self.cnf, InducedCNF) and self.cnf.wrapper is not None:  # every parse gets this outer bracket
            for label in ROOT_LABELS:
                found.pop((label, 0, len(words)), None)
            found[self.cnf.wrapper, 0, len(words)] = 1.0
        return {span: min(probability, 1.0) for span, probability in found.items()}

    def to_cnf(self) -> "Grammar":
        """Return a grammar whose rules are all `A -> B C` or `A -> 'word'`, with the same derivations and weights.

        Lost are the empty sentence, trees with a cycle, and the words that a grammar from trees has not seen.
        """
        return self._from_cnf(ConvertedCNF(*cnf_productions(self.cnf)))

    def to_string(self) -> str:
        """Return the grammar in NLTK's notation. A grammar from trees is written as its `to_cnf()`."""
        if isinstance(self.cnf, ConvertedCNF):
            return write_grammar(self.cnf.productions, self.start)
        return "# Binarised rules from a treebank, for its words only.\n" + write_grammar(*cnf_productions(self.cnf))

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write `to_string()` as UTF-8."""
        Path(path).write_bytes(self.to_string().encode())

    def __eq__(self, other: object) -> bool:
        """Equal grammars have the same start symbol, rules and weights, in any order."""
        return self._contents() == other._contents() if isinstance(other, Grammar) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.start)

    def __getstate__(self) -> State:
        return versioned(self.state())

    def __setstate__(self, state: State) -> None:
        self.cnf = self.from_state(upgraded(type(self), state)).cnf

    def state(self) -> State:
        """Return the grammar as plain data."""
        return {"induced": isinstance(self.cnf, InducedCNF), "state": self.cnf.state()}

    @classmethod
    def from_state(cls, state: State) -> "Grammar":
        """Undo `state`."""
        return cls._from_cnf((InducedCNF if state["induced"] else ConvertedCNF)(**state["state"]))

    def __repr__(self) -> str:
        cnf = self.cnf
        rules = f"{len(cnf.binary):,} binary rules from trees"
        if isinstance(cnf, ConvertedCNF):
            rules = f"{len(cnf.productions):,} rules"
        return f"<Grammar: start {self.start!r}, {rules}, {sum(1 for _ in cnf.words()):,} words>"

    @cached_property
    def _rules(self) -> Rules:
        return Rules.build(self.cnf.binary, len(self.cnf.symbols))

    @cached_property
    def _counter(self) -> DerivationCounter:
        return DerivationCounter(self.cnf.binary, np.flatnonzero(self.cnf.root_weights > -np.inf).tolist())

    def _contents(self) -> Any:
        if isinstance(self.cnf, ConvertedCNF):
            return self.start, Counter((lhs, rhs, 1.0 if p is None else p) for lhs, rhs, p in self.cnf.productions)
        return {
            name: each.tolist() if isinstance(each, np.ndarray) else each for name, each in self.cnf.state().items()
        }

    def _chart(self, words: list[str], required: list[Bracket], forbidden: list[Bracket]) -> tuple[ScoredSpans, Ints]:
        cnf = self.cnf
        chart, lexical = cnf.full_chart(self._rules, words)
        if not required and not forbidden:
            return chart, lexical
        return cnf.constrain(self._rules, chart, lexical, required, forbidden), lexical

    def _with_finite_parses(self, words: Iterable[str]) -> list[str]:
        words = _sentence(words)
        if isinstance(self.cnf, ConvertedCNF) and self.cnf.has_cycles and self.count_parses(words) == math.inf:
            raise ValueError(
                f"a cycle of unary or empty rules gives {_quoted(words)} infinitely many parses; "
                "to sum over those without a cycle, use to_cnf()"
            )
        return words

    def _no_parse(self, words: list[str], constrained: bool) -> NoParseError:
        if unknown := [word for word in dict.fromkeys(words) if not len(self.cnf.leaves(word)[0])]:
            listed = ", ".join(map(repr, unknown[:10])) + (", ..." if len(unknown) > 10 else "")
            return NoParseError(f"no parse of {_quoted(words)}: no usable rule of the grammar has {listed}")
        if constrained and best_derivation(self._rules, self._chart(words, [], [])[0]) is not None:
            return NoParseError(f"no parse of {_quoted(words)} has every required bracket and no forbidden one")
        return NoParseError(f"no parse of {_quoted(words)}: the grammar has these words, but not in this order")


def _cleaned(trees: Iterable[Tree]) -> Iterator[Tree]:
    for index, tree in enumerate(trees):
        if not isinstance(tree, Tree):
            raise TypeError(f"tree {index}: expected an nltk.Tree, got {type(tree).__name__}")
        try:
            cleaned = clean_tree(tree)
        except ValueError as error:
            raise ValueError(f"tree {index}: {error}") from None
        if cleaned is None:
            raise ValueError(f"tree {index} has no words once its traces are removed")
        yield cleaned


def _sentence(words: Iterable[str]) -> list[str]:
    if isinstance(words, str | bytes):
        raise TypeError("a sentence is a list of words, not one string: split it first")
    words = list(words)
    for index, word in enumerate(words):
        if not isinstance(word, str):
            raise TypeError(f"word {index} must be a string, got {type(word).__name__}")
    if not 0 < len(words) <= MAX_WORDS:
        raise ValueError(f"a sentence must have from 1 to {MAX_WORDS} words, and {_quoted(words)} has {len(words)}")
    return words


def _quoted(words: list[str]) -> str:
    return repr(" ".join(words[:12]) + (" ..." if len(words) > 12 else ""))
