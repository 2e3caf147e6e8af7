"""One call of a user's function: what it may return, and what each way of failing means."""

import subprocess
import time
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesinv.core import crashes
from bayesinv.core.errors import InputError, ModelError
from bayesinv.core.model import LOG_LIKELIHOOD
from bayesinv.core.prior import Arrays

Function = Callable[..., Any]
IMPOSSIBLE = -1e100
"""A log likelihood below this is taken for minus infinity."""
_NUMERICAL = (ValueError, ArithmeticError, RuntimeError)  # LinAlgError is a ValueError
# These are subclasses of the numerical errors, but they mark a fault in the code or the machine.
_FAULTS = (InputError, NotImplementedError, RecursionError, BrokenExecutor, UnicodeError)
_PASSING = (OSError, subprocess.TimeoutExpired)
_WAITS = (0, 0, 0, 0.05, 0.2, 0.5, 1.0)  # seconds before each further try


class NoSolutionError(Exception):
    """The function raised a numerical error, which is this one's cause."""


class UserFunction:
    """Calls ``function`` and gives float64 arrays by name, in each output's own unit."""

    def __init__(self, function: Function, units: Mapping[str, str]) -> None:
        self.function = function
        self.units = dict(units)
        """An output that is a pint or astropy quantity adds its unit, unless one is stated."""

    def __call__(self, values: Mapping[str, Any]) -> Arrays:
        """Raises `NoSolutionError` or `ModelError` if the function fails."""
        returned = self._patiently(values)
        try:
            if not isinstance(returned, Mapping) or not returned:
                raise TypeError("it must return a dict of name to value, such as {'y': y}")
            return {str(name): self._numbers(str(name), x) for name, x in returned.items()}
        except Exception as error:
            raise failure(error, values) from error

    def _patiently(self, values: Mapping[str, Any]) -> Any:
        waits = iter(_WAITS)
        while True:
            try:
                with np.errstate(all="ignore"):
                    return crashes.call_named(
                        self.function, {k: x.copy() for k, x in values.items()}
                    )
            except (Exception, SystemExit) as error:
                if isinstance(error, _PASSING) and (wait := next(waits, None)) is not None:
                    time.sleep(wait)
                    continue
                if isinstance(error, SystemExit) and not _raised_by_user(error):
                    raise
                if _is_numerical(error):
                    raise NoSolutionError(f"{type(error).__name__}: {error}") from error
                raise failure(error, values) from error

    def _numbers(self, name: str, value: Any) -> NDArray:
        pair = isinstance(value, tuple) or (isinstance(value, list) and len(value) == 2)
        if name == LOG_LIKELIHOOD and (value is None or pair):
            raise TypeError(
                f"the log likelihood is {f'a {type(value).__name__}' if pair else 'None'}; return "
                "one number, or a numpy array with a term for each point. For by-products, return "
                "{'log_likelihood': ..., 'name': ...}"
            )
        if hasattr(value, "detach"):  # a torch tensor, which may carry gradients or be on a GPU
            value = value.detach().cpu()
            value = (value if value.is_complex() else value.double()).numpy()
        elif hasattr(value, "m_as"):
            value = value.m_as(self._unit(name, f"{value.units:~C}"))
        elif hasattr(value, "to_value"):
            value = value.to_value(self._unit(name, str(value.unit)))
        if np.iscomplexobj(value):
            raise TypeError(f"{name} is complex; return its real and imaginary parts by name")
        if np.ma.isMaskedArray(value):  # a masked term is a gap in the user's data
            gap = 0.0 if name == LOG_LIKELIHOOD and not value.mask.all() else np.nan
            value = np.ma.filled(value.astype(float), gap)
        numbers = np.asarray(value, dtype=float)
        if name == LOG_LIKELIHOOD:
            if (numbers == np.inf).any():
                raise TypeError("the log likelihood is +inf; check its sign, and for a zero width")
            return np.where(numbers > IMPOSSIBLE, numbers, -np.inf)
        return numbers

    def _unit(self, name: str, returned: str) -> str:
        self.units[name] = self.units.get(name) or returned
        return self.units[name]


def failure(error: BaseException, values: Mapping[str, Any]) -> ModelError:
    """The error that stops a run, with the model's parameters and the user's own traceback."""
    if isinstance(error, ModelError):
        return error
    parameters = {name: np.squeeze(x).tolist() for name, x in values.items()}
    ours = (__file__, crashes.__file__)
    frames = traceback.extract_tb(error.__traceback__)
    theirs = traceback.format_list([frame for frame in frames if frame.filename not in ours])
    summary = traceback.format_exception_only(error)
    return ModelError(
        f"the model failed with {summary[-1].strip()} (at {describe(values)})",
        parameters,
        "".join(["Traceback (most recent call last):\n", *theirs, *summary]) if theirs else "",
    )


def describe(values: Mapping[str, Any]) -> str:
    """One model's parameters, with every digit that is needed to repeat the call."""
    return ", ".join(f"{name} = {np.squeeze(x).tolist()!r:.2000}" for name, x in values.items())


def _is_numerical(error: BaseException) -> bool:
    fault = isinstance(error, (*_FAULTS, IndexError)) or "OutOfMemory" in type(error).__name__
    return isinstance(error, _NUMERICAL) and not fault


def _raised_by_user(error: SystemExit) -> bool:
    """The command line's handler of SIGTERM also exits, from inside whatever is running."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return not frame.f_globals.get("__name__", "").startswith("bayesinv.")
