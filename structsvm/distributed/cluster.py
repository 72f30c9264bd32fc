"""A data set as one partition per worker, and calls on all the partitions at once."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice, pairwise
from typing import Any

import dask
import dask.bag
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from distributed import CancelledError, Client, wait
from distributed.comm import CommClosedError

from structsvm.arrays import Ints, offsets
from structsvm.errors import warn

_PATIENCE = 3  # seconds between looks at a cluster that has not answered


class Cluster:
    """Every value on a worker is the result of a task, so Dask can make it again if that worker is lost."""

    def __init__(self, client: Client, bag: Any) -> None:
        given = checked_bag(bag).to_delayed()
        if not client.nthreads():
            raise ValueError("the cluster has no workers: start some, or call client.wait_for_workers(1)")
        self.client = client
        self._homes: dict[Any, str] = {}
        workers = sorted(client.nthreads())[: len(given)]
        loaded = [self._load(each, workers[index * len(workers) // len(given)]) for index, each in enumerate(given)]
        starts = offsets(self.gather(len, loaded))
        if not starts[-1]:
            raise ValueError("the data set is empty: the bag needs at least one example")
        cuts = np.unique(np.arange(len(workers) + 1) * starts[-1] // len(workers)).tolist()
        #: Equal runs of the examples, whatever the sizes of the bag's own partitions.
        self.partitions = [self._run_of(loaded, starts, *ends, at) for ends, at in zip(pairwise(cuts), workers)]
        self.sizes: list[int] = np.diff(cuts).tolist()
        #: The place of each partition's first example in the whole set.
        self.firsts: list[int] = cuts[:-1]

    def put(self, value: Any) -> Any:
        """Send a value once, for every partition to use."""
        with quietly():
            return self.client.submit(_Box(value).open, pure=False)

    def map(self, function: Callable[..., Any], held: Sequence[Any], *arguments: Any) -> list[Any]:
        """Start `function(value, *arguments)` where each value is held. A list of arguments has one per partition.

        Other workers may have copies of a value, so each task stays on the worker that its partition began on.
        """
        holders = self.client.who_has(list(held))

        def start(index: int, future: Any) -> Any:
            own = [each[index] if isinstance(each, list) else each for each in arguments]
            home, holding = self._homes[future.key], list(holders.get(future.key, ()))
            if holding and home not in holding:
                home = holding[0]
            return self._submit(home, function, future, *own)

        return [start(index, future) for index, future in enumerate(held)]

    def gather(self, function: Callable[..., Any], held: Sequence[Any], *arguments: Any) -> list[Any]:
        futures, said = self.map(function, held, *arguments), False
        while True:
            with contextlib.suppress(TimeoutError):
                with self.client.as_current():
                    wait(futures, timeout=_PATIENCE)
                return self.client.gather(futures)
            if self.client.nthreads():
                self.client.run_on_scheduler(_unpinning())
            elif not said:
                said = True
                warn("the cluster has lost all its workers; waiting for one to join")

    def _load(self, partition: Any, worker: str) -> Any:
        with quietly():
            listed = dask.delayed(list, pure=False)(partition)
            future = self.client.compute(listed, workers=[worker], allow_other_workers=True)
        self._homes[future.key] = worker
        return future

    def _run_of(self, loaded: list[Any], starts: Ints, first: int, last: int, worker: str) -> Any:
        """Bring the examples from `first` up to `last` to a worker."""
        needed = np.flatnonzero((starts[1:] > first) & (starts[:-1] < last)).tolist()
        skipped = int(starts[needed[0]])
        return self._submit(worker, _sliced, first - skipped, last - skipped, *(loaded[index] for index in needed))

    def _submit(self, worker: str, function: Callable[..., Any], *arguments: Any) -> Any:
        future = self.client.submit(function, *arguments, pure=False, workers=[worker], allow_other_workers=True)
        self._homes[future.key] = worker
        return future


@contextlib.contextmanager
def while_connected(client: Client) -> Iterator[None]:
    """Turn the many errors of a scheduler that has gone into one."""
    try:
        yield
    except Exception as error:
        if client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
            raise
        raise ConnectionError("the Dask scheduler closed, or cancelled the work, before the fit had ended") from None


def _unpinning() -> Callable[..., None]:
    """Dask never gives a new worker the tasks that prefer a dead one. A local function is sent as code."""

    def unpin(dask_scheduler: Any) -> None:
        if stuck := [task for task in dask_scheduler.unrunnable if task.loose_restrictions]:
            for task in stuck:
                task.worker_restrictions = None
            dask_scheduler.transitions({task.key: "processing" for task in stuck}, "structsvm-unpin")

    return unpin


def checked_bag(bag: Any) -> Any:
    """Dask rebuilds every list within the items of `from_sequence`, which is slow, and fails on an `nltk.Tree`."""
    if not isinstance(bag, dask.bag.Bag):
        raise TypeError(f"expected a dask bag, got {type(bag).__name__}: see dask.bag.from_sequence and from_delayed")
    if not isinstance(graph := bag.dask, HighLevelGraph):
        return bag
    sealed = {
        name: {key: (_Box(items).open,) if type(items) is list else items for key, items in layer.items()}
        for name, layer in graph.layers.items()
        if name.startswith("from_sequence-")
    }
    return dask.bag.Bag(HighLevelGraph({**graph.layers, **sealed}, graph.dependencies), bag.name, bag.npartitions)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Dask advises scattering large values, but what is scattered is lost with its worker."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


class _Box:
    """Dask would search a bare list or dict for futures, item by item."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def open(self) -> Any:
        return self._value


def _sliced(first: int, last: int, *partitions: Any) -> list[Any]:
    return list(islice(chain.from_iterable(partitions), first, last))
