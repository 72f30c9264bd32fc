"""`train --scheduler`: the fit runs on a dask cluster."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from structsvm.cli.flags import Flags
from structsvm.estimators.base import Estimator

if TYPE_CHECKING:
    from distributed import Client

_PATIENCE = 15  # seconds to wait for the scheduler, and then for a worker


def check(args: Flags) -> None:
    args.refuse("checkpoint", "code", "earlier", because="cannot be used with --scheduler")
    if args.kernel not in (None, "linear"):
        raise ValueError("--scheduler needs the linear kernel")
    if not (find_spec("dask") and find_spec("distributed")):
        raise ValueError("--scheduler needs dask: in a clone, run pip install '.[dask]'")


@contextlib.contextmanager
def fitter(address: str, items: Sequence[object]) -> Iterator[Callable[[Estimator], object]]:
    """Yield a function that fits a model to the items."""
    import dask.bag

    from structsvm.distributed import fit

    with _connect(address) as client:
        n_partitions = min(len(items), max(1, sum(client.nthreads().values())))
        bag = dask.bag.from_sequence(items, npartitions=n_partitions)
        yield lambda model: fit(model, bag, client=client)


def _connect(address: str) -> "Client":
    from distributed import Client

    try:
        client = Client(address, timeout=_PATIENCE)
    except (OSError, ValueError) as error:
        raise ValueError(f"no dask scheduler answers at {address} ({str(error) or 'timed out'})") from None
    try:
        client.wait_for_workers(1, timeout=_PATIENCE)
    except TimeoutError:
        client.close()
        raise ValueError(f"the scheduler at {address} has no workers: start one with dask worker {address}") from None
    return client
