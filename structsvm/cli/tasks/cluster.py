"""`train --scheduler`: the fit runs on a dask cluster."""

import argparse
import contextlib
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from structsvm.cli.options import refuse

_PATIENCE = 15  # seconds to wait for the scheduler, and then for a worker


def check(args: argparse.Namespace) -> None:
    refuse(args, ("checkpoint", "code", "earlier"), "cannot be used with --scheduler")
    if getattr(args, "kernel", None) not in (None, "linear"):
        raise ValueError("--scheduler needs the linear kernel")
    if not (find_spec("dask") and find_spec("distributed")):
        raise ValueError("--scheduler needs dask: in a clone, run pip install '.[dask]'")


@contextlib.contextmanager
def fitter(address: str, items: Sequence[Any]) -> Iterator[Callable[[Any], Any]]:
    """Yield a function that fits a model to the items."""
    with _connect(address) as client:
        n_partitions = min(len(items), max(1, sum(client.nthreads().values())))
        bag = import_module("dask.bag").from_sequence(items, npartitions=n_partitions)
        yield lambda model: import_module("structsvm.distributed").fit(model, bag, client=client)


def _connect(address: str) -> Any:
    try:
        client = import_module("distributed").Client(address, timeout=_PATIENCE)
    except (OSError, ValueError) as error:
        raise ValueError(f"no dask scheduler answers at {address} ({str(error) or 'timed out'})") from None
    try:
        client.wait_for_workers(1, timeout=_PATIENCE)
    except TimeoutError:
        client.close()
        raise ValueError(f"the scheduler at {address} has no workers: start one with dask worker {address}") from None
    return client
