"""The features of a dependency parser's other stages: each word's role before parsing, and its relation after."""

import re

import numpy as np

from structsvm.arrays import Array, Ints, owners
from structsvm.features.templates import code

_ROLES = """
    lower[s]; tag[s]; rivals[s]; suffix[s] tag[s]; shape[s] tag[s]; marker[s] tag[s]; post[s] tag[s]; marker[s] lower[s]
    lower[s-1] tag[s]; lower[s+1] tag[s]; lower[s-2] tag[s]; lower[s+2] tag[s]; lower[s-1] lower[s]; lower[s] lower[s+1]
    lower[s] tag[s+1]; lower[s] tag[s-1]; tag[s-1] tag[s] tag[s+1]; tag[s-2] tag[s-1] tag[s]; tag[s] tag[s+1] tag[s+2]
    tag[s-3] tag[s-2] tag[s]; suffix[s] suffix[s+1]; suffix[s-1] suffix[s]; ending[s] tag[s]
"""
_RELATIONS = """
    lower side; suffix tag side; ending tag head_tag; rivals head_rivals side; role head_tag side; role head_role
    tag head_tag distance; lower head_tag side; tag head_lower side; tag head_suffix side; lower head_lower
    first_lower tag head_tag; first_lower head_lower; first_tag tag head_tag side; last_tag tag head_tag; last_lower tag
    head_first_lower tag side; head_first_tag head_tag tag side; grand_tag head_tag tag; children tag side
    head_children tag side; previous_tag tag head_tag side; next_tag tag head_tag side; previous_lower tag
    marker tag head_tag; auxiliary head_suffix tag side; children head_tag; shape head_shape; next_lower tag
    head_lower head_children tag; lower head_tag head_children
"""
#: More of each, for a treebank that has FEATS.
ROLES_BY_FEATS = ["feats[s] tag[s]", "feats[s] tag[s] tag[s+1]", "feats[s] feats[s+1]", "feats[s-1] feats[s]"]
RELATIONS_BY_FEATS = ["feats[s] tag[s] head_tag[s] side[s]", "head_feats[s] tag[s] side[s]", "feats[s] head_feats[s]"]
ROLE_TEMPLATES = [each.strip() for each in re.split("[;\n]", _ROLES.strip())]
RELATION_TEMPLATES = [re.sub(r"(\w+)", r"\1[s]", each.strip()) for each in re.split("[;\n]", _RELATIONS.strip())]


def in_tree(own: dict[str, Array], heads: Ints, starts: Ints) -> dict[str, Array]:
    """Add to each word's attributes those of its head, its outermost dependents and its neighbouring siblings."""
    n, words = len(heads), np.arange(len(heads))
    head = np.where(heads > 0, starts[owners(starts)] + heads - 1, n)  # word n stands for none
    first, last, previous, following = np.full((4, n + 1), n)
    first[head[::-1]], last[head] = words[::-1], words
    order = np.argsort(head, kind="stable")
    same = head[order[1:]] == head[order[:-1]]
    previous[order[1:][same]], following[order[:-1][same]] = order[:-1][same], order[1:][same]
    first[n] = last[n] = n
    table = np.zeros((len(own), n + 1), np.uint64)
    table[:, :n] = list(own.values())
    padded = dict(zip(own, table))
    padded["children"], auxiliary = np.zeros((2, n + 1), np.uint64)
    by_tag = np.lexsort((own["tag"], head))
    parents, tags, is_new = head[by_tag], own["tag"][by_tag], np.ones(n, bool)
    is_new[1:] = (parents[1:] != parents[:-1]) | (tags[1:] != tags[:-1])
    np.add.at(padded["children"], parents[is_new], tags[is_new] ** 2)  # the set of their tags
    auxiliary[head[own["tag"] == code("AUX")]] = own["lower"][own["tag"] == code("AUX")]
    relatives = {"head": head, "grand": np.append(head, n)[head], "head_first": first[head], "first": first[:n]}
    relatives |= {"last": last[:n], "previous": previous[:n], "next": following[:n]}
    found = {f"{who}_{name}": padded[name][at] for who, at in relatives.items() for name in ("tag", "lower")}
    found |= {f"head_{name}": padded[name][head] for name in ("rivals", "role", "suffix", "shape", "children")}
    found |= {"head_feats": padded["feats"][head]} if "feats" in own else {}
    found |= {"side": (head > words).astype(np.uint64), "distance": ((head - words).clip(-6, 6) + 6).astype(np.uint64)}
    return own | found | {"children": padded["children"][:n], "auxiliary": auxiliary[head]}
