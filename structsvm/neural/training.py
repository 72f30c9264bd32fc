"""Training a `PairNetwork` on the structured hinge, by AdamW."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn import functional

from structsvm.arrays import Array, Floats, Ints
from structsvm.core.parts import PartStructure
from structsvm.errors import ExampleError
from structsvm.neural.network import PairNetwork
from structsvm.neural.pretrained import fastest_dtype
from structsvm.solvers.run import Settings
from structsvm.torch import hinge_loss

_RATE, _WARM_UP, _DECAY = 1.5e-3, 0.1, 0.01
_WORDS_PER_STEP, _LEAST_STEPS_PER_PASS, _PASSES = 400, 16, 12
_JOINING = 0.67  # the share of training after which the held-out examples join
_MOST_PAIRS = 1 << 17  # in a step, beyond those of its longest sentence


class Lessons(NamedTuple):
    """A training set with its words' vectors."""

    X: Sequence[Any]
    Y: Sequence[Any]
    vectors: Sequence[Array]
    weights: Floats
    relations: Sequence[Ints] | None = None  # of each word, or -1 if there is none to learn


def descend(
    make: Callable[[], PairNetwork],
    structure: PartStructure,
    lessons: Lessons,
    held_out: Array,
    settings: Settings,
    after_pass: Callable[[PairNetwork, dict[str, float]], Any],
) -> tuple[PairNetwork, dict[str, Array]]:
    """Return the network, and its last weights from before the `held_out` examples joined the others.

    The rate rises, and falls to 0 by the last pass or by `max_time`. `after_pass` may return True to stop.
    """
    began, rng, n_passes = time.perf_counter(), np.random.default_rng(settings.seed), min(settings.max_iter, _PASSES)
    used = np.flatnonzero(lessons.weights)
    lengths = np.array(list(map(len, lessons.vectors)))
    n_steps = min(max(math.ceil(lengths[used].sum() / _WORDS_PER_STEP), _LEAST_STEPS_PER_PASS), len(used))
    earlier: dict[str, Array] | None = None
    with torch.random.fork_rng([]), torch.enable_grad():
        torch.default_generator.manual_seed(settings.seed)
        network = make()
        optimiser = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.98), weight_decay=_DECAY, fused=True)
        for number in range(n_passes):
            total = done = n_seen = 0.0
            for step, batch in enumerate(np.array_split(rng.permutation(used), n_steps), number * n_steps):
                done = max((step + 0.5) / (n_passes * n_steps), (time.perf_counter() - began) / settings.max_time)
                if earlier is None and done > _JOINING:
                    earlier = network.arrays()
                batch = batch[~held_out[batch]] if earlier is None else batch
                if len(batch):
                    optimiser.param_groups[0]["lr"] = _RATE * max(min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)), 0)
                    optimiser.zero_grad()
                    total += _add_gradient(network, structure, lessons, batch.tolist())
                    optimiser.step()
                    n_seen += int(lengths[batch].sum())
                if done >= 1:
                    break
            entry = {
                "iteration": number + 1,
                "seconds": time.perf_counter() - began,
                "loss": float(total / max(n_seen, 1)),
            }
            if after_pass(network, entry) or done >= 1:
                break
    return network, earlier or network.arrays()


def _add_gradient(network: PairNetwork, structure: PartStructure, lessons: Lessons, batch: list[int]) -> float:
    """Every row is scored without a gradient. Only the few that the hinge's gradient touches are scored again."""
    X, Y, vectors = ([items[i] for i in batch] for items in (lessons.X, lessons.Y, lessons.vectors))
    weights, lengths = torch.tensor(lessons.weights[batch], dtype=torch.float32), list(map(len, vectors))
    with torch.autocast("cpu", torch.bfloat16, fastest_dtype("cpu") == "bfloat16", cache_enabled=False):
        ends, pairs = network(vectors), network.pairs(lengths)
        with torch.no_grad():
            scores = network.scores(ends, pairs).requires_grad_()
        try:
            hinge = (hinge_loss(structure, X, Y, scores, "none") * weights).sum()
        except ExampleError as error:
            raise ExampleError(batch[error.example], error.position, error.cause) from None
        (gradient,) = torch.autograd.grad(hinge, scores)
        rows = gradient.any(1).nonzero()[:, 0]
        loss = (network.scores(ends, pairs[rows]) * gradient[rows]).sum()
        if lessons.relations is not None:
            true = torch.from_numpy(np.concatenate([lessons.relations[example] for example in batch]))
            each = functional.cross_entropy(network.relations(ends, Y), true, ignore_index=-1, reduction="none")
            loss = loss + (each * weights.repeat_interleave(torch.tensor(lengths))).sum()
    (loss / len(batch)).backward()
    return hinge.item()
