"""Removing traces and function tags from a treebank's trees."""

from structsvm.io.cleaning import clean_tree

__all__ = ["clean_tree"]
