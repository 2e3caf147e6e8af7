"""Measurements in a table, which names an observable in each row (long form) or heading (wide)."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.errors import InputError, located, unknown
from bayesinv.core.measurements import Measurements
from bayesinv.io.columns import (
    Quantity,
    check_unused,
    gather,
    role_of,
    take_suffix_units,
    with_suffix_unit,
)
from bayesinv.io.comments import commented_units
from bayesinv.io.numbers import CellError, is_number, not_a_number
from bayesinv.io.points import Names, Points, Stated, assemble
from bayesinv.io.table_sources import variable_column, variables_table
from bayesinv.io.tables import Column, Table, normalise, split_unit
from bayesinv.io.units import agreed_unit

HEADER = "the columns observable, value and sigma, or an observable and its sigma"
_OBSERVABLE = ("observable", "observables", "quantity", "parameter", "name", "index")
_VALUE = ("value", "values")


def header_score(names: Names, headings: list[str]) -> float:
    """How much a line looks like the header of a table of measurements."""
    keys = set(map(normalise, headings))
    if keys & set(_OBSERVABLE[:-1]) and keys & set(_VALUE):
        return np.inf
    if any(map(is_number, headings)):
        return 0
    headings = [with_suffix_unit(heading, names.units)[0] for heading in headings]
    known = [
        heading
        for heading in headings
        if names.find(heading) or names.place(heading) or normalise(heading) in ("x", "y", *_VALUE)
    ]
    bars = [name for name in headings if any(role_of(name, stem) for stem in ("", *known[:3]))]
    return len(known) and len(known) + len(bars)


def from_table(table: Table, names: Names) -> Measurements:
    table.check_rows()
    if not table.rows:
        raise InputError("has no measurement; add a row with a value and its sigma")
    take_suffix_units(table.columns, names.units)
    label = _first(table, [key for key in _OBSERVABLE if not names.place(key)])
    value = _first(table, _VALUE)
    if label and value and (label.key.startswith("observable") or _names_outputs(label, names)):
        return _long_form(table, label, value, names)
    found, remarks = _wide_form(table, names)
    return assemble(found, names.expected, remarks)


def from_dataset(dataset: Any, names: Names) -> Measurements:
    """Each measured variable, with its error bars and coordinates, is a table in wide form."""
    variables = {str(name): variable for name, variable in dataset.variables.items()}
    columns = [variable_column(name, variable) for name, variable in variables.items()]
    if _first(Table(columns, ()), _OBSERVABLE[:2]) and len(dataset.sizes) == 1:
        return from_table(variables_table(variables, dataset.sizes), names)
    keys, places = dict(zip(columns, variables, strict=True)), _places(columns, names)
    data = [c for c in columns if keys[c] in dataset.data_vars and c not in places.values()]
    outputs = _value_columns(data, names)
    quantities, unused = gather(columns, list(outputs), list(places.values()))
    found, remarks = [], _check_rest(quantities[len(outputs) :], [c for c in unused if c in data])
    for quantity, (name, _) in zip(quantities, outputs.values(), strict=False):
        sizes, shape = variables[keys[quantity.value]].sizes, names.expected.shapes.get(name)
        if shape and len(shape) > 1 and tuple(sizes.values()) != shape:
            raise InputError(f"{name} has the shape {dict(sizes)}, but the model's is {shape}")
        own = [keys[column] for column in (quantity.value, *quantity.others.values())]
        for key in (key for key in own if not set(variables[key].dims) <= set(sizes)):
            raise InputError(f"{key} has dimensions that {name} lacks; give it the same ones")
        own += [keys[c] for c in places.values() if set(variables[keys[c]].dims) <= set(sizes)]
        points, more = _wide_form(
            variables_table({key: variables[key] for key in own}, sizes), names
        )
        found, remarks = found + points, remarks + more
    return assemble(found, names.expected, remarks)


def _first(table: Table, keys: Sequence[str]) -> Column | None:
    return next(filter(None, map(table.get, keys)), None)


def _names_outputs(column: Column, names: Names) -> bool:
    cells = column.cells[:100]
    return any(names.find(split_unit(cell)[0]) for cell in cells)


def _long_form(table: Table, label: Column, value: Column, names: Names) -> Measurements:
    columns = [column for column in table.columns if column is not label]
    places = _places([column for column in columns if column is not value], names)
    (quantity, *where), unused = gather(columns, [value], list(places.values()))
    remarks = _check_rest(where, unused)
    outputs, groups = {}, defaultdict(list)
    commented = dict(commented_units(table.comments, list(names.expected.shapes)))
    for row, cell in enumerate(label.cells):
        if cell not in outputs:
            typed, unit = (cell, "") if names.find(cell) else split_unit(cell)
            with located(table.place(row)):
                name, element = names.output(typed)
                outputs[cell] = name, element, agreed_unit(name, unit, commented.get(name, ""))
        name, element, unit = outputs[cell]
        groups[name, element is None, unit].append(row)
    whole = _points(table, "", quantity, dict(zip(places, where, strict=True)), label.cells)
    found = []
    for (name, entire, unit), members in groups.items():
        rows = np.array(members)
        points = _select(whole, name, rows)
        if not entire:
            points.elements = np.array([outputs[label.cells[row]][1] for row in members])
        if unit:
            stated = np.broadcast_to(points.value.unit, len(rows)).tolist()
            points.value = Stated(
                points.value.numbers, [agreed_unit(name, unit, u) for u in stated]
            )
        if names.expected.shapes.get(name) == ():  # a series may have gaps, but not a scalar
            for row in rows[np.isnan(points.value.numbers)]:
                if cell := value.cells[row]:
                    raise InputError(
                        f"{table.place(row)}: the value of {name}: {not_a_number(cell)}"
                    )
        found.append(points)
    return assemble(found, names.expected, remarks, by_row=True)


def _wide_form(table: Table, names: Names) -> tuple[list[Points], list[str]]:
    expected, remarks = names.expected, []
    places = _places(table.columns, names)
    if len(expected.inputs) == 1 and not places and (x := table.get("x")) and not names.find("x"):
        places[expected.inputs[0]] = x
        remarks.append(f"The column {x.name} is taken for the model's {expected.inputs[0]}.")
    outputs = _value_columns([c for c in table.columns if c not in places.values()], names)
    quantities, unused = gather(table.columns, list(outputs), list(places.values()))
    where = dict(zip(places, quantities[len(outputs) :], strict=True))
    remarks += _check_rest(list(where.values()), unused)
    found = []
    for quantity, (name, element) in zip(quantities, outputs.values(), strict=False):
        points = _points(table, name, quantity, where)
        if element is not None:
            points.elements = np.full(len(table.rows), element)
        if expected.shapes.get(name) == () and len(table.rows) > 1:
            points = _select(points, name, np.flatnonzero(~np.isnan(points.value.numbers)))
            if len(outputs) > 1 and len(points.limits) > 1 and not np.ptp(points.value.numbers):
                raise InputError(
                    f"{name} has the same value in {len(points.limits)} rows, which would count as "
                    "that many measurements; keep it in one row"
                )
        found.append(points)
    return found, remarks


def _value_columns(columns: Sequence[Column], names: Names) -> dict[Column, tuple[str, int | None]]:
    """The columns that hold measured values, each with its output and any element."""
    shapes = names.expected.shapes
    outputs = {}
    for column in columns:
        owned = any(role_of(other.name, column.name) for other in columns)
        error_bar = role_of(column.name) or any(role_of(column.name, o.name) for o in columns)
        if found := names.find(column.name):
            # In x,y,sigma the last is an error bar, even if a parameter is named sigma.
            if owned or not error_bar or shapes[found[0]] != ():
                outputs[column] = found
        elif names.expected.any_output and owned and not error_bar:
            outputs[column] = column.name, None
    series = [name for name, shape in shapes.items() if shape != ()]
    if not any(shapes.get(name) != () for name, _ in outputs.values()):
        rest = [c for c in columns if c.name and c not in outputs and not role_of(c.name)]
        generic = [column for column in rest if column.key in ("y", *_VALUE)]
        numeric = [column for column in rest if column.has_numbers]
        if len(generic) == len(series) == 1:
            outputs[generic[0]] = series[0], None
        elif names.expected.any_output and not outputs:
            outputs = {column: (column.name, None) for column in generic or numeric}
    if not outputs:
        typed = [c.name for c in columns if c.name and not role_of(c.name)]
        owners = [name for name in typed if any(role_of(other, name) for other in typed)]
        raise unknown("observable", (owners or typed or [""])[-1], shapes)
    if len(set(outputs.values())) < len(outputs):
        raise InputError("two columns are named for one observable; remove one")
    return outputs


def _places(columns: Sequence[Column], names: Names) -> dict[str, Column]:
    places: dict[str, Column] = {}
    typed = {column.name for column in columns}
    for column in columns:
        if (name := names.place(column.name, typed)) and places.setdefault(
            name, column
        ) is not column:
            raise InputError(f"two columns are named {name}; remove one")
    return places


def _check_rest(places: Sequence[Quantity], unused: Sequence[Column]) -> list[str]:
    """Refuse what the table states but cannot be used, and remark on other columns of numbers."""
    for place in places:
        for column in (column for role, column in place.others.items() if role != "unit"):
            raise InputError(
                f"the column {column.name!r} cannot be used, because {place.value.name} is taken "
                "to be exact; remove the column"
            )
    check_unused(unused)
    flags = ("true", "false")
    passed = [
        column.name
        for column in unused
        if column.name and any(is_number(c) or c.lower() in flags for c in column.cells[:200])
    ]
    return [f"These columns are not used: {', '.join(passed)}."] if passed else []


def _points(
    table: Table,
    name: str,
    quantity: Quantity,
    places: dict[str, Quantity],
    labels: Sequence[str] | None = None,
) -> Points:
    """Every row of one quantity's columns. ``labels`` name the rows of a table in long form."""

    def guarded(part: str, read: Callable[[], tuple | NDArray]) -> tuple | NDArray:
        try:
            return read()
        except CellError as error:
            label = labels[error.row] if labels else name
            raise InputError(f"{table.place(error.row)}: the {part} of {label}: {error}") from None

    def stated(part: str, column: Column, cells: Sequence[str]) -> Stated:
        numbers = guarded(part, partial(table.number.column, cells))
        return Stated(np.asarray(numbers), quantity.units(column))

    cells, limits = guarded("value", quantity.limits)
    value = stated("value", quantity.value, cells)
    bars = {
        role: stated(role, column, column.cells)
        for role, column in quantity.others.items()
        if column in quantity.bars
    }
    minus = plus = bars.get("sigma", Stated(np.full(len(limits), np.nan)))
    if "minus" in bars:  # archives put a minus sign on the lower error
        minus = _either(Stated(abs(bars["minus"].numbers), bars["minus"].unit), minus)
        plus = _either(bars["plus"], plus)
    where = {
        key: Stated(table.numbers(place.value), place.units(place.value))
        for key, place in places.items()
    }
    return Points(
        name, value, minus, plus, limits, where, None, np.array(table.rows), table.counted
    )


def _either(first: Stated, second: Stated) -> Stated:
    """The first, with its gaps filled from the second."""
    gaps = np.isnan(first.numbers)
    units = np.where(gaps, second.unit, first.unit).tolist()
    return Stated(np.where(gaps, second.numbers, first.numbers), units)


def _select(points: Points, name: str, rows: NDArray) -> Points:
    return replace(
        points,
        name=name,
        value=points.value.select(rows),
        minus=points.minus.select(rows),
        plus=points.plus.select(rows),
        limits=points.limits[rows],
        places={key: place.select(rows) for key, place in points.places.items()},
        rows=None if points.rows is None else points.rows[rows],
    )
