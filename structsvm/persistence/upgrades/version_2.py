"""Pickles, model files and checkpoints, from version 2 to version 3. A model file of version 1 is one of version 2."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from structsvm.arrays import Floats, Input, Ints, State
from structsvm.core.problem import same_name
from structsvm.core.structure import Structure
from structsvm.persistence.code import Supplied
from structsvm.persistence.upgrades import estimators, structures
from structsvm.solvers.array_checks import floats, indices
from structsvm.weights.blocks import Block, Rows, n_weights
from structsvm.weights.scorers import Scorer
from structsvm.weights.space import Space
from structsvm.weights.sparse_space import SparseSpace

_NAME = re.compile(r"(?P<features>\d+) \[(?P<sums>.*?)\] (?P<rest>.*?) \| ")
_OF_A_TRUTH = 3  # checksums
_NESTED = ("_tagger", "_stages", "_splitter", "reading_")


def upgraded_pickle(kind: type, state: State) -> State:
    if issubclass(kind, Structure):
        return structures.from_pickle(kind, state)
    state = estimators.from_attributes(state)
    return state | Supplied().into({name: state[name] for name in _NESTED if name in state})


def upgraded_file(content: State) -> State:
    """Return the content of a model file of any version as that of the present one."""
    if "params" not in content:
        return content
    kind, state = estimators.from_file(content)
    return {"estimator": kind, "state": state}


def upgraded_checkpoint(content: State) -> State:
    """Likewise for a checkpoint. One that is damaged is left for its reader to refuse."""
    if content["checkpoint"] != 1 or not isinstance(content.get("fits"), dict):
        return content
    return content | {"checkpoint": 2, "fits": {_key(key): _entry(entry) for key, entry in content["fits"].items()}}


def take_earlier_entry(entries: State, key: str) -> None:
    """Move under a key the entry that an earlier release would have kept for the same fit."""
    for stored, entry in list(entries.items()):
        if key in entries or entry.get("model", {}).get("scorer", {}).get("kind") != _SolverWeights.kind:
            continue
        if same_name(stored, key):
            entries[key] = entries.pop(stored)
        elif _was_one_by_one(stored, key):
            entries[key] = entries.pop(stored) | {"dual": None}


def _was_one_by_one(stored: str, key: str) -> bool:
    """A subclass of a built-in structure was decoded an example at a time, with no signature and its cells reordered.

    So only its features, costs and solver can be compared, and only its weights are of use, which prove nothing.
    """
    before, now = (_NAME.match(each) for each in (stored, key))
    if before is None or now is None or before.group("features", "rest") != now.group("features", "rest"):
        return False
    return len(before["sums"].split()) == _OF_A_TRUTH < len(now["sums"].split())


def _key(key: str) -> str:
    """The keys of version 1 begin with a class's name, and end before the bar."""
    return key if " | " in key else key.partition(" ")[2]


def _entry(entry: Any) -> State:
    if not isinstance(entry, dict) or not entry.keys() >= {"used", "weights", "n_iter", "state"}:
        return {}
    scorer = {"kind": _SolverWeights.kind, "places": entry["used"], "values": entry["weights"]}
    model = {
        "scorer": scorer,
        "certificate": {"n_iter": entry["n_iter"]},
        "joint_features": {"names": entry.get("columns")},
    }
    return {"model": model, "dual": entry["state"]}


@dataclass(frozen=True)
class _SolverWeights(Scorer):
    """A checkpoint had the weights in the solver's own order, so only the space of its problem can read them."""

    kind = "in the solver's order"

    places: Ints
    values: Floats

    def scores(self, rows: Sequence[Rows], X: Sequence[Input]) -> list[Floats]:
        raise ValueError("a checkpoint is no model")

    def start_in(self, space: Space) -> Floats:
        places = indices(self.places, n_weights(space.blocks))
        values = floats(self.values, places.shape)
        if isinstance(space, SparseSpace):
            return space.from_places(places, values)
        weights = space.zeros()
        weights[places] = values
        return weights

    @classmethod
    def from_state(cls, state: State, blocks: Sequence[Block]) -> Self:
        return cls(state["places"], state["values"])
