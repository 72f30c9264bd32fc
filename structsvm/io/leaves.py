"""How a treebank writes its words: alone, with their lemmas, or in brackets of their own."""

import math
import re

from nltk import Tree

from structsvm.io.atomic import PathLike
from structsvm.io.messages import FormatError, shown

_BRACKETED = re.compile(r"(\(\s*[^\s()]+\s*)\(\s*([^\s()][^()]*)\)(?=\s*\))", re.ASCII)
_TAGGED = re.compile(r"\([^\sa-z()]+\s+[^\s()]+\s*\)", re.ASCII)


def has_bracketed_words(texts: list[str]) -> bool:
    """Say whether some trees have more words such as `(NN (rain))` than such as `(NN rain)`."""
    text = " ".join(texts)
    return sum(" " not in match[2] for match in _BRACKETED.finditer(text)) > len(_TAGGED.findall(text))


def without_word_brackets(text: str) -> str:
    """Turn `(NN (rain))` into `(NN rain)`. The parts of a word that holds spaces are joined by `_`."""
    return _BRACKETED.sub(lambda match: f"{match[1]} {'_'.join(match[2].split())}", text)


def are_lemmas(path: PathLike, pairs: list[tuple[int, Tree]], n_single: int) -> bool:
    """Say whether the second word is a lemma in a file's brackets of two words. Each comes with its line."""
    are_alike = 2 * sum(_are_alike(*node) for _, node in pairs) >= len(pairs)
    if are_alike and len(pairs) > n_single:
        return True
    if not are_alike and n_single:
        return False
    number, node = pairs[0]
    cause = f"{shown(f'({node.label()} {node[0]} {node[1]})')} may be two words, or a word and its lemma"
    raise FormatError(path, number, f"{cause}; to say which, give --lemmas or --no-lemmas, or lemmas=True or False")


def _are_alike(word: str, lemma: str) -> bool:
    half = math.ceil(min(len(word), len(lemma)) / 2)
    return word[:half].casefold() == lemma[:half].casefold()
