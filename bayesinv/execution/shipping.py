"""Sending a function to another process, and getting its result or its error back."""

import functools
import io
import pickle
import secrets
import sys
import threading
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from bayesinv.core.errors import InputError
from bayesinv.core.user_code import in_worker, is_users, is_users_module

_MOST_HELD = 8
_MOSTLY_WAITING = 0.02  # of the time spent computing
_TIMED_FOR = 0.5  # seconds, before that is judged
_CACHED: Any = type(functools.cache(len))
_packing = threading.Lock()
_users_code = threading.RLock()
_thread = threading.local()
_wall: dict[str, float] = defaultdict(float)
_cpu: dict[str, float] = defaultdict(float)


class WorkerLostError(Exception):
    """A task's process died, or was stopped at its time limit. The message says which."""


class NotHeldError(Exception):
    """The worker was sent only a parcel's key, and does not hold its function."""


class RemoteTracebackError(Exception):
    """The text of a traceback in another process."""


class Parcel(NamedTuple):
    """A pickled function. With only its key, it stands for a function that was sent before."""

    key: str
    by_value: bytes = b""
    """With the user's own modules as they now are, so that a cluster needs no copy of them."""
    by_name: bytes = b""
    """With only their names, for modules that hold an open file or a compiled library."""
    folders: tuple[str, ...] = ()
    """Where the user's modules are."""


class Parcels:
    """Packs each function once."""

    def __init__(self) -> None:
        self._packed: dict[Callable, Parcel] = {}

    def of(self, function: Callable) -> Parcel:
        if function not in self._packed:
            _keep(self._packed, function, _pack(function))
        return self._packed[function]


def _keep(recent: dict, key: object, value: object) -> None:
    recent[key] = value
    if len(recent) > _MOST_HELD:
        del recent[next(iter(recent))]


class _Pickler(cloudpickle.Pickler):
    """It also copies the user's functions that keep a cache, which otherwise go only by name."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, _CACHED):
            code = getattr(value.__wrapped__, "__code__", None)
            if code and is_users(code.co_filename):
                return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _cached(function: Callable, settings: dict[str, Any]) -> Callable:
    return functools.lru_cache(**settings)(function)


def _pack(function: Callable) -> Parcel:
    by_value, by_name, failure = b"", b"", None
    with _packing:
        try:
            by_name = cloudpickle.dumps(function)
        except Exception as error:
            failure = error
        with suppress(Exception), ExitStack() as registered:
            already = cloudpickle.list_registry_pickle_by_value()
            for name, module in list(sys.modules.items()):
                own = is_users_module(module) and str(module.__file__).endswith(".py")
                if own and module.__name__ == name and name not in already:
                    cloudpickle.register_pickle_by_value(module)
                    registered.callback(cloudpickle.unregister_pickle_by_value, module)
            _Pickler(buffer := io.BytesIO()).dump(function)
            by_value = buffer.getvalue()
    if not (by_value or by_name):
        raise InputError(
            f"the model cannot be sent to a worker ({failure}). Define its function in a file of "
            "its own and import it from there, or run without workers"
        ) from failure
    folders = tuple(filter(is_users, (str(Path(folder).absolute()) for folder in sys.path)))
    return Parcel(secrets.token_hex(8), by_value, b"" if by_name == by_value else by_name, folders)


def _unpack(parcel: Parcel) -> Callable:
    """Each thread keeps its own copy of the last few functions."""
    held = vars(_thread).setdefault("held", {})
    if parcel.key not in held:
        if not (parcel.by_value or parcel.by_name):
            raise NotHeldError
        sys.path += [folder for folder in parcel.folders if folder not in sys.path]
        for payload in filter(None, (parcel.by_value, parcel.by_name)):
            try:
                _keep(held, parcel.key, (pickle.loads(payload), payload is parcel.by_value))
                break
            except Exception as error:
                failure = f"{type(error).__name__}: {error}"
        else:
            raise InputError(
                f"a worker cannot load the model ({failure}); install there what the model "
                "imports, in the same versions as here"
            )
    in_worker.set(True)
    function, private = held[parcel.key]
    _thread.private = parcel.key if private else ""
    return function


@contextmanager
def one_at_a_time() -> Iterator[None]:
    """Keep other threads out of the user's code, which may have global state.

    A function that mostly waits, as for another program, may overlap with itself in the threads of
    a Dask worker, provided that each thread has its own copy of the user's modules.
    """
    key = getattr(_thread, "private", "")
    if not _waits(key):
        with _users_code:
            if not _waits(key):
                wall, cpu = time.perf_counter(), time.thread_time()
                yield
                if key:
                    _wall[key] += time.perf_counter() - wall
                    _cpu[key] += time.thread_time() - cpu
                return
    yield


def _waits(key: str) -> bool:
    return _wall[key] > _TIMED_FOR and _cpu[key] < _MOSTLY_WAITING * _wall[key]


class Outcome(NamedTuple):
    """A task's result or error, as bytes that any pool can carry."""

    pickled: bytes
    trace: str = ""

    @classmethod
    def of(cls, task: Callable[[], Any]) -> "Outcome":
        try:
            return cls(cloudpickle.dumps(task()))
        except BaseException as error:
            try:
                pickle.loads(pickled := cloudpickle.dumps(error))
            except Exception:
                pickled = pickle.dumps(RuntimeError(f"{type(error).__name__}: {error}"))
            return cls(pickled, traceback.format_exc())

    def result(self) -> Any:
        value = pickle.loads(self.pickled)
        if self.trace:
            raise value from RemoteTracebackError(self.trace)
        return value


def load(parcel: Parcel) -> Outcome:
    """In a worker, take delivery of a function."""
    return Outcome.of(lambda: bool(_unpack(parcel)))


def perform(parcel: Parcel, item: bytes) -> Outcome:
    """In a worker, apply a function to a pickled item."""
    return Outcome.of(lambda: _unpack(parcel)(pickle.loads(item)))
