"""Measurements of any subset of a problem's observables, from a table or a mapping."""

import logging
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.errors import InputError, located, unknown
from bayesinv.core.noise import Gaussian, Noise, SplitNormal, StudentT
from bayesinv.core.prior import element_names
from bayesinv.core.problem import Problem
from bayesinv.io.files import PathLike, read_text
from bayesinv.io.tables import Numbers, read_rows
from bayesinv.io.units import conversion

MAX_BYTES = 5_000_000
_COLUMNS = ("observable", "value", "sigma")
ALIASES = {"units": "unit", "observables": "observable", "values": "value", "uncertainty": "sigma"}
_log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Observations:
    """Values and one-sigma errors in the problem's units, in the order given."""

    names: tuple[str, ...]
    values: NDArray
    sigmas: NDArray
    noise: Noise | None = None
    """Replaces the problem's noise model."""
    missing: tuple[str, ...] = ()
    """Observables that were listed without a value."""
    problem: Problem | None = None
    """Replaces the problem, where the data decide what is to be predicted."""
    simulated: "Observations | None" = None
    """Where the problem's own likelihood holds the data: the data, as its simulator gives them."""
    like: "Observations | None" = None
    """Data with the same error bars, whose summaries and networks will serve these too."""

    @property
    def error_bars(self) -> tuple[NDArray, NDArray]:
        """Below and above each value."""
        skew = self.noise.skew if isinstance(self.noise, SplitNormal) else 0.0
        return self.sigmas * (1 - skew), self.sigmas * (1 + skew)


class _Entry(NamedTuple):
    place: str
    name: str
    value: float | None
    sigma: float | None
    unit: str
    skew: float = 0.0


Observed = Observations | Mapping[str, Any] | PathLike | Any  # or a model's own kind of data


def observe(problem: Problem, observed: Observed, noise: Noise | None = None) -> Observations:
    """Check observations against a problem and convert them to its units.

    ``observed`` is the path of a table with the columns ``observable,value,sigma`` and optionally
    ``unit``, or a mapping of name to ``(value, sigma)`` or ``(value, sigma, unit)``. A sigma
    may be a pair, ``(minus, plus)``.
    """
    if isinstance(observed, Observations) and observed.problem:
        return replace(observed, noise=noise or observed.noise)
    if own := problem.model.observe(problem, observed):
        return replace(own, noise=noise or own.noise)
    if isinstance(observed, str | os.PathLike):
        with located(observed):
            result = _collect(problem, _from_table(read_text(observed, MAX_BYTES)))
            if not result.names:
                raise InputError("has no measurement; add a row with a value and its sigma")
    elif isinstance(observed, Observations):
        for name in set(observed.names) - set(problem.measurable):
            raise unknown("observable", name, problem.measurable)
        result = observed
    elif isinstance(observed, Mapping):
        result = _collect(problem, _from_mapping(problem, observed))
    else:
        raise InputError("give observations as one file's path or as {'name': (value, sigma)}")
    result = replace(result, noise=noise or result.noise)
    size = len(result.names)
    noise = result.noise or problem.noise
    stated = size if isinstance(noise, Gaussian | StudentT) else len(noise.covariance(size))
    if stated != size:
        raise InputError(f"the noise model is for {stated} observations, but {size} are given")
    return result


def _from_table(text: str) -> Iterator[_Entry]:
    rows = read_rows(text, [_COLUMNS], ALIASES)
    number = Numbers([row.cells[column] for row in rows for column in _COLUMNS[1:]])
    for line, cells, fault in rows:
        if fault:
            raise InputError(f"line {line} {fault}")
        place, numbers = f"line {line}", []
        for column in _COLUMNS[1:]:
            with located(f"{place}: the {column} of {cells['observable']}"):
                numbers.append(number(cells[column]) if cells[column] else None)
        yield _Entry(place, cells["observable"], numbers[0], numbers[1], cells.get("unit", ""))


def _from_mapping(problem: Problem, observed: Mapping[str, Any]) -> Iterator[_Entry]:
    for name, given in observed.items():
        shape = problem.shapes.get(name, ())
        try:
            parts: Any = (*given, "") if len(given) == 2 else given
            value, sigma, unit = parts
            skew = 0.0
            if not shape and np.shape(sigma) == (2,):
                if not min(sigma) > 0:
                    raise ValueError
                sigma, skew = np.mean(sigma), (sigma[1] - sigma[0]) / (sigma[1] + sigma[0])
            columns = [
                [None if x is None else float(x) for x in np.broadcast_to(part, shape).flat]
                for part in (value, sigma)
            ]
        except (TypeError, ValueError):
            wanted = f", with values of shape {shape}" if shape else ""
            raise InputError(
                f"observation {name}: give (value, sigma) or (value, sigma, unit){wanted}"
            ) from None
        for label, value, sigma in zip(element_names(str(name), shape), *columns, strict=True):
            yield _Entry("observations", label, value, sigma, str(unit), skew)


def _collect(problem: Problem, entries: Iterator[_Entry]) -> Observations:
    found: dict[str, tuple[float, float]] = {}
    missing, skews = [], []
    for place, typed, value, sigma, unit, skew in entries:
        with located(place):
            name = problem.observable(typed)
            if value is None:
                _log.warning("%s: %s has no value, so it is not used", place, name)
                missing.append(name)
                continue
            if name in found:
                raise InputError(f"{name} is given twice; keep one, or combine them")
            with located(name):
                scale, offset = conversion(unit, problem.unit(name))
            if not math.isfinite(value * scale):
                raise InputError(f"the value of {name} is {value}; give a finite number")
            if sigma is None or not 0 < sigma * scale < math.inf:
                raise InputError(
                    f"the sigma of {name} is {'empty' if sigma is None else sigma}; "
                    "give its one-sigma error as a positive number"
                )
            found[name] = (value * scale + offset, sigma * scale)
            skews.append(skew)
    values, sigmas = np.array(list(found.values())).reshape(-1, 2).T
    if any(skews) and problem.noise != Gaussian():
        raise InputError("unequal error bars need Gaussian noise; give each a single sigma")
    noise = SplitNormal(skews) if any(skews) else None
    return Observations(tuple(found), values, sigmas, noise, tuple(missing))
