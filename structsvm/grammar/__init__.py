"""Context-free grammars and tree transforms: the public names of `structsvm.parsing`."""

from structsvm.io.cleaning import clean_tree
from structsvm.parsing.grammar import Grammar, NoParseError
from structsvm.parsing.transforms import binarise, unbinarise

__all__ = ["Grammar", "NoParseError", "binarise", "clean_tree", "unbinarise"]
