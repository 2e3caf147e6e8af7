"""An earlier posterior, or a table of draws, as a joint prior."""

import os
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bayesinv.core.errors import InputError, located, unknown
from bayesinv.core.expressions import Period
from bayesinv.core.fitted import JointPrior
from bayesinv.core.fitting import Draws, fit_prior
from bayesinv.io.arrays import as_array
from bayesinv.io.columns import Quantity, check_unused_units
from bayesinv.io.files import read_text
from bayesinv.io.results import load_result
from bayesinv.io.table_sources import as_table, is_table, parse_table
from bayesinv.io.tables import Table, split_unit
from bayesinv.io.units import DOUBTED, conversion, convert

MOST_BYTES = 200_000_000
_WEIGHTS = re.compile(r"(?i)(log|ln)?_?(importance_|sample_)?(weights?|wt)|(log|ln)_?w")
_ELEMENT = re.compile(r"(\w+)\[(\d+)\]")


def prior_from(
    source: Any,
    names: str | Sequence[str] | Mapping[str, str] | None = None,
    *,
    units: Mapping[str, str] | None = None,
    bounds: Mapping[str, Period] | None = None,
    periodic: Mapping[str, Period] | None = None,
) -> JointPrior:
    """A joint prior with a smooth, normalised density that follows some draws.

    ``source`` is a result or the path of one, or equally weighted draws as a DataFrame, a mapping
    of arrays or the path of a table. ``names`` lists the parameters to take, or maps each new name
    to the source's; by default they are a result's free parameters, or a table's columns.
    ``units`` converts them, or states units where the source has none. A result knows its own
    ``bounds`` and which parameters are ``periodic``; for a table, give their ends.

    >>> radius = np.random.default_rng(0).normal(2.0, 0.1, 1000)
    >>> prior = prior_from({"radius": radius}, ["radius"]) | {"diameter": "2 * radius"}
    >>> list(prior)
    ['radius', 'diameter']
    """
    listed = [names] if isinstance(names, str) else list(() if names is None else names)
    if not (listed or names is None) or not all(isinstance(name, str) for name in listed):
        raise InputError('prior_from: list the parameters to take, such as ["mass", "radius"]')
    wanted = dict(names) if isinstance(names, Mapping) else {name: name for name in listed}
    units, bounds, periodic = units or {}, bounds or {}, periodic or {}
    with located("prior_from"):
        found, draws = _read(source, list(wanted.values())), {}
        wanted = wanted or {name: name for name in found}
        for name in [*units, *bounds, *periodic]:
            if name not in wanted:
                raise unknown("parameter", name, wanted)
        for name in wanted:
            if not name.isidentifier():
                raise InputError(f'{name} cannot name a parameter; rename it, as {{"x": "{name}"}}')
    with located(source if isinstance(source, str | os.PathLike) else "prior_from"):
        for name, old in wanted.items():
            with located(name):
                given = _converted(found[old], units.get(name, ""))
                draws[name] = given._replace(
                    unit="" if given.unit.endswith(DOUBTED) else given.unit,
                    bounds=_ends(bounds.get(name, given.bounds), "bounds"),
                    period=_ends(periodic.get(name, given.period), "periodic"),
                )
        return fit_prior(draws)


def _read(source: Any, names: list[str]) -> dict[str, Draws]:
    """The draws for these names; with none, for all that the source offers."""
    if isinstance(source, str | os.PathLike):
        if Path(source).suffix.lower() == ".nc":
            result = load_result(source)
            with located(source):
                return _read(result, names)
        with located(source):
            if not names:
                raise InputError("list the columns to take from this table")
            stems = {name.partition("[")[0] for name in names}
            table = parse_table(
                read_text(source, MOST_BYTES),
                lambda found: len(stems & {name.partition("[")[0] for name in found}),
                ", ".join(names),
            )
            return _from_table(table, names)
    if is_table(source):
        return _from_table(as_table(source), names)
    if hasattr(source, "posterior") and hasattr(source, "groups"):  # a DataTree, or ArviZ's own
        if source.attrs.get("verdict", "trusted") != "trusted":
            warnings.warn("prior_from: the earlier result is untrusted", stacklevel=3)
        source, names = source.posterior, names or source.attrs.get("free_parameters", "").split()
    if not isinstance(source, Mapping):
        raise InputError("give a result, a DataFrame, a dict of arrays, or the path of a file")
    keys = [str(key) for key in getattr(source, "data_vars", source)]
    return _chosen(keys, lambda key: _from_array(source[key]), names)


def _from_table(table: Table, names: list[str]) -> dict[str, Draws]:
    table.check_rows()
    keys = [column.name for column in table.columns]
    of_units = [column for column in table.columns if "unit" in column.key]
    quantities = [Quantity(column) for column in table.columns]
    for quantity in quantities:
        quantity.adopt([c for c in of_units if c is not quantity.value], roles=["unit"])
    used = {column for quantity in quantities for column in quantity.others.values()}
    check_unused_units([column for column in of_units if column not in used], ())

    def read(key: str) -> Draws:
        if keys.count(key) > 1:
            raise InputError("two columns have this name; remove one")
        quantity = quantities[keys.index(key)]
        values, units = table.numbers(quantity.value), quantity.units(quantity.value)
        if isinstance(units, str):
            return Draws(values, units)
        if any(units) and not all(units):
            raise InputError("some rows have a unit and others have none; give each one")
        return Draws(convert(values, units, units[0]), units[0]) if units else Draws(values)

    return _chosen([column.name for column in table.columns if column not in used], read, names)


def _from_array(given: Any) -> Draws:
    attributes = getattr(given, "attrs", {})
    axes = [axis for axis in ("chain", "draw", "sample") if axis in getattr(given, "dims", ())]
    try:
        array = as_array(given.transpose(*axes, ...).variable if axes else given)
    except InputError:
        raise
    except (TypeError, ValueError):
        raise InputError("its draws must be an array of numbers") from None
    values = np.atleast_1d(array.numbers)
    return Draws(
        values.reshape(-1, *values.shape[len(axes) :]) if axes else values,
        "" if array.unit == "1" else array.unit,
        attributes.get("prior_bounds"),
        attributes.get("periodic"),
    )


def _chosen(keys: list[str], reader: Any, names: list[str]) -> dict[str, Draws]:
    """The draws for each name: a column, a vector's element, or columns ``x[0]``, ``x[1]``, ..."""
    headings = {split_unit(key)[0]: key for key in keys}

    def read(name: str) -> Draws:
        with located(name):
            draws, unit = reader(headings[name]), split_unit(headings[name])[1]
            return _converted(draws, unit)

    for name in headings.keys() - names:
        if _WEIGHTS.fullmatch(name) and np.ptp(read(name).values):
            raise InputError(
                f"the draws have unequal weights, in {name}; resample them to equal weights, "
                "and drop that column"
            )
    chosen, elements = {}, [match for name in headings if (match := _ELEMENT.fullmatch(name))]
    stems = dict.fromkeys(name.partition("[")[0] for name in headings)
    for name in names or [stem for stem in stems if stem not in ("chain", "draw")]:
        element, size = _ELEMENT.fullmatch(name), sum(match[1] == name for match in elements)
        if name in headings:
            chosen[name] = read(name)
        elif size and all(f"{name}[{i}]" in headings for i in range(size)):
            first = read(f"{name}[0]")
            columns = [_converted(read(f"{name}[{i}]"), first.unit).values for i in range(size)]
            chosen[name] = first._replace(values=np.column_stack(columns))
        elif element and element[1] in headings:
            whole = read(element[1])
            flat = whole.values.reshape(len(whole.values), -1)
            if whole.values.ndim < 2 or int(element[2]) >= flat.shape[1]:
                raise InputError(f"{name} is outside the shape {whole.values.shape[1:]}")
            chosen[name] = whole._replace(values=flat[:, int(element[2])])
        else:
            raise unknown("parameter", name, headings)
    return chosen


def _converted(draws: Draws, unit: str) -> Draws:
    if not (unit and draws.unit) or unit == draws.unit:
        return draws._replace(unit=unit or draws.unit)
    scale, offset = conversion(draws.unit, unit)
    bounds, period = (
        ends if ends is None else tuple(np.multiply(ends, scale) + offset) for ends in draws[2:]
    )
    return Draws(draws.values * scale + offset, unit, bounds, period)


def _ends(given: Any, meaning: str) -> Period | None:
    if given is None:
        return None
    try:
        low, high = map(float, given)
    except (TypeError, ValueError):
        low = high = np.nan
    if not low < high or (meaning == "periodic" and not np.isfinite(high - low)):
        raise InputError(f"{meaning} must be two numbers in rising order, not {given!r}")
    return low, high
