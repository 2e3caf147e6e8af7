"""Naming the model that was running when compiled code ends this process.

No Python runs after a segmentation fault, but `faulthandler` prints the name of each function on
the stack. So the user's function is called from one whose name holds the model's parameters.
"""

import atexit
import ctypes
import faulthandler
import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Any

_MOST_SHOWN = 40  # numbers; faulthandler cuts a name at 500 characters


def call_named(function: Callable[[Any], Any], values: Mapping[str, Any]) -> Any:
    """``function(values)``, in such a way that a crash reports the ``values``."""
    _watch()
    if sum(x.size for x in values.values()) <= _MOST_SHOWN:
        shown = ", ".join([f"{name} = {x.tolist()}" for name, x in values.items()])
    else:
        shown = f"{', '.join(values)}; repeat with --workers 2 to learn which model fails"
    code = _call.__code__.replace(co_name=f"the model, called with {shown}")
    return FunctionType(code, {})(function, values)


def _call(function: Callable[[Any], Any], values: Mapping[str, Any]) -> Any:
    return function(values)


@cache
def _watch() -> None:
    if not faulthandler.is_enabled():
        with suppress(AttributeError, OSError, RuntimeError, ValueError):  # there is no real stderr
            faulthandler.enable(sys.__stderr__ or 2, all_threads=False)


@cache
def treat_exit_as_crash() -> None:
    """Make C's ``exit``, as from Fortran's STOP, end as a crash does, and never with status 0.

    C runs the handler at every exit, so Python disarms it when the exit is its own.
    """

    def disarm() -> None:
        faulthandler.disable()
        signal.signal(signal.SIGABRT, signal.SIG_IGN)

    if sys.platform == "linux":
        library = ctypes.CDLL(None)
        atexit.register(disarm)
        library["__cxa_atexit"](library["raise"], ctypes.c_void_p(signal.SIGABRT), None)
