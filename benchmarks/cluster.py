"""OCR large on two Dask worker processes, and the rounds that more partitions would take."""

import logging
import os
import signal
from functools import partial

import dask.bag
import numpy as np
from distributed import Client

from benchmarks.harness import bracket
from structsvm import StructuredSVM
from structsvm.core.decoders import decoder_of
from structsvm.core.problem import Problem
from structsvm.datasets import load_ocr
from structsvm.distributed import fit
from structsvm.solvers.partitions import Partition, PartitionedRun, RemoteProblem
from structsvm.solvers.run import Settings
from structsvm.structures import Chain
from structsvm.weights.blocks import n_weights
from structsvm.weights.space import OpenSpace


def run(bench):
    train = load_ocr().split("large")[0]
    bag, model = dask.bag.from_sequence(list(zip(train.X, train.Y)), npartitions=8), StructuredSVM(Chain(), 0.1)
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with Client(**options, silence_logs=logging.CRITICAL) as client:

        def kill_one(so_far):
            if so_far.n_iter_ == 10:
                os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)

        alone, shared = bench.race(
            partial(StructuredSVM(Chain(), 0.1).fit, train.X, train.Y), partial(fit, model, bag, client)
        )
        bench.versus("Two workers", shared, "one process", alone, traffic(model))
        (killed,) = bench.race(partial(fit, model.set_params(callback=kill_one), bag, client), repeats=1)
        bench.row("Two workers, one killed in round 10", f"{killed.seconds:.3g} s, {traffic(model)}")
    for n_partitions in (10, 100):
        bench.row(f"{n_partitions} partitions, run in one process", f"{rounds_in_process(train, n_partitions)} rounds")


def traffic(model):
    last = model.history_[-1]
    return f"{last['rounds']} rounds of {last['bytes'] / last['rounds'] / 1e3:.0f} kB, {bracket(model)}"


def rounds_in_process(train, n_partitions):
    (chain := Chain()).initialize(train.X, train.Y)
    decoder, partitions = decoder_of(chain), []
    for some in np.array_split(np.arange(len(train)), n_partitions):
        problem = Problem(decoder, decoder.batch([train.X[i] for i in some]), [train.Y[i] for i in some])
        partitions.append(Partition(problem, np.full(len(some), 0.1), Settings(seed=some[0])))

    def exchange(method, *arguments):
        return [getattr(partition, method)(*arguments) for partition in partitions]

    exchange.holds_back = False
    exchange.n_partitions = n_partitions
    problem = RemoteProblem(OpenSpace(range(n_weights(decoder.blocks())), 1), "exact", True, False)
    (run := PartitionedRun(problem, Settings(), exchange, lambda _: False)).marginal_dual(None)
    return run.n_iter if run.converged else f"over {run.n_iter}"
