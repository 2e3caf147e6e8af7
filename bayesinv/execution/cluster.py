"""Independent tasks on a Dask cluster, or on this machine's cores when there is none.

Every task carries its own seed, so where it runs does not change its result, and Dask may run it
again if a worker dies.
"""

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from bayesinv.core.errors import InputError
from bayesinv.execution.parallel import Item, Result, cores, map_cores, serially

_MOST_SHIPPED = 8
_clients: list[Any] = []
_shipped: dict[Callable, Any] = {}  # functions that the cluster already holds
_shipping = threading.Lock()
_task = threading.local()


@contextmanager
def cluster(scheduler: Any) -> Iterator[None]:
    """Within the block, run simulations, forward batches, catalogues and calibration on Dask.

    ``scheduler`` is a scheduler's address or a ``distributed.Client``. None changes nothing.
    """
    with ExitStack() as stack:
        if isinstance(scheduler, str):
            scheduler = stack.enter_context(_connect(scheduler))
        if scheduler is not None:
            _clients.append(scheduler)
            stack.callback(_clients.pop)
            stack.callback(_shipped.clear)
        yield


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            'a scheduler needs Dask; in the checkout, pip install ".[cluster]"'
        ) from None
    try:
        return Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"scheduler {address}: {error}; check the address") from None


def remote() -> bool:
    """Whether tasks go to a cluster. Those that are already on it do their own work."""
    return bool(_clients) and not getattr(_task, "running", False)


def workers() -> int:
    """How many tasks can run at once."""
    return max(1, sum(_clients[-1].nthreads().values())) if remote() else cores()


def map_tasks(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    if not remote():
        return map_cores(function, items)
    client = _clients[-1]
    with _shipping, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        if function not in _shipped:
            if len(_shipped) >= _MOST_SHIPPED:
                del _shipped[next(iter(_shipped))]
            # As a task's result, and not scattered, so that it outlives the workers that hold it.
            _shipped[function] = client.submit(lambda: function, pure=False)
        held = _shipped[function]
    return client.gather([client.submit(_run, held, _Sealed(item), pure=False) for item in items])


class _Sealed:
    """Keeps Dask from looking for tasks inside an item."""

    def __init__(self, item: Any) -> None:
        self.item = item


def _run(function: Callable[[Any], Result], sealed: _Sealed) -> Result:
    from threadpoolctl import threadpool_limits

    _task.running = True
    with serially(), threadpool_limits(1, "blas"):
        return function(sealed.item)
