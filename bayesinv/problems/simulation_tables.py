"""Reads a table of simulations that another program wrote."""

import logging
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.errors import InputError, located
from bayesinv.core.prior import Prior
from bayesinv.io.arrays import as_array
from bayesinv.io.columns import Quantity, check_unused_units
from bayesinv.io.files import read_text
from bayesinv.io.numbers import MISSING, is_number
from bayesinv.io.table_sources import as_table, is_table, parse_table
from bayesinv.io.tables import Column, Spellings, Table, normalise
from bayesinv.io.units import DOUBTED, convert, is_unit

MAX_BYTES = 200_000_000
_FAILED = {*MISSING, "inf", "-inf"}
_log = logging.getLogger(__name__)


def read_simulation_table(
    source: Any, prior: Prior, units: Mapping[str, str]
) -> tuple[dict[str, NDArray], dict[str, str]]:
    """The columns of a file, a table or a mapping, in the problem's units, and those units.

    ``units`` are those that the user stated. An output that has none takes the table's.
    """
    units, columns = {**prior.units, **units}, {}
    if isinstance(source, str | os.PathLike):
        free = set(map(normalise, prior.labels))
        table = parse_table(
            read_text(source, MAX_BYTES),
            lambda headings: len(headings) > 1 and free <= set(map(normalise, headings)),
            f"the columns {', '.join(prior.labels[:30])}",
        )
        stated = _from_table(table, prior, units, normalise)
    elif is_table(source):
        stated = _from_table(as_table(source), prior, units, str)
    else:
        stated = {str(name): _from_array(name, source[name]) for name in source}
    for name, (values, unit) in stated.items():
        quantity = name if name in units else name.partition("[")[0]
        if quantity not in prior.names and not units.get(quantity):
            first = unit if isinstance(unit, str) else next(filter(None, unit), "")
            units[quantity] = "" if first.endswith(DOUBTED) else first
        with located(name):
            columns[name] = convert(values, unit, units.get(quantity, ""))
    return columns, units


def _from_array(name: Any, column: Any) -> tuple[NDArray, Any]:
    try:
        array = as_array(column)
    except (TypeError, ValueError):
        raise InputError(f"needs columns of numbers, which {name} is not") from None
    return array.numbers, array.unit


def _from_table(
    table: Table, prior: Prior, units: Mapping[str, str], spell: Any
) -> dict[str, tuple[NDArray, Any]]:
    """Columns take the spelling of the problem's names. One with no number in it is left out."""
    table.check_rows()
    if not table.rows:
        raise InputError("has no rows; give one for each simulation")
    spellings, stated = Spellings([*units, *prior.labels]), {}
    named, used = [column for column in table.columns if column.name], set()
    of_units = [column for column in named if "unit" in column.key]
    for column in named:
        name = spellings.get(column.name) or spell(_output_name(column))
        if name in prior.labels or any(map(_is_quantity, column.cells)):
            if name in stated:
                raise InputError(f"two columns are named {name}; remove one")
            column.name = name
            quantity = Quantity(column)
            quantity.adopt(of_units, roles=["unit"])
            used |= {column, *quantity.others.values()}
            values = table.numbers(column, () if name in prior.labels else _FAILED)
            stated[name] = np.asarray(values), quantity.units(column)
    rest = [column for column in table.columns if column not in used and any(column.cells)]
    check_unused_units(rest, units.values())
    for column in rest:
        _log.warning("the table's column %s has no numbers, so it is not used", column.name)
    return stated


def _is_quantity(cell: str) -> bool:
    """A number, or one followed by a unit, which is then refused and not passed over."""
    number, _, unit = cell.partition(" ")
    return is_number(cell) or (is_number(number) and is_unit(unit))


def _output_name(column: Column) -> str:
    """What follows a name, as in T(core) or dT/dz, is part of it unless it is a unit."""
    part_of_name = f"{column.name}/" in column.heading or (
        column.heading.endswith(")") and not is_unit(column.unit)
    )
    if part_of_name:
        column.name, column.unit = column.heading, ""
    return column.name
