"""Measurements in a table, which names an observable in each row (long form) or heading (wide)."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from bayesinv.core.errors import InputError, located, unknown
from bayesinv.core.measurements import Measurements
from bayesinv.io.column_points import column_points, select_points
from bayesinv.io.columns import (
    Quantity,
    check_unused,
    check_unused_units,
    gather,
    is_error_or_unit,
    role_of,
    take_suffix_units,
    with_suffix_unit,
)
from bayesinv.io.comments import commented_units
from bayesinv.io.numbers import is_number, not_a_number
from bayesinv.io.points import Names, Points, Stated, assemble, nearest
from bayesinv.io.tables import Column, Table, normalise, split_unit
from bayesinv.io.units import agreed_unit, convert

MAX_COLUMNS = 1000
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
    headings = [with_suffix_unit(heading, names.units)[0] for heading in headings[:200]]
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
    if len(table.columns) > MAX_COLUMNS:
        raise InputError(f"has more than {MAX_COLUMNS:,} columns; give each point a row")
    take_suffix_units(table.columns, names.units)
    label = _first(table, [key for key in _OBSERVABLE if not names.place(key)])
    value = _first(table, _VALUE)
    if label and value and (label.key.startswith("observable") or _names_outputs(label, names)):
        return _long_form(table, label, value, names)
    found, remarks = wide_form(table, names)
    return assemble(found, names.expected, remarks)


def _first(table: Table, keys: Sequence[str]) -> Column | None:
    return next(filter(None, map(table.get, keys)), None)


def _names_outputs(column: Column, names: Names) -> bool:
    cells = column.cells[:100]
    return any(names.find(split_unit(cell)[0]) for cell in cells)


def _long_form(table: Table, label: Column, value: Column, names: Names) -> Measurements:
    columns = [column for column in table.columns if column is not label]
    places = place_columns([column for column in columns if column is not value], names)
    (quantity, *where), unused = gather(columns, [value], list(places.values()))
    remarks = check_rest(where, unused, names)
    outputs, groups = {}, defaultdict(list)
    commented: dict[str, str] = defaultdict(str)
    for name, unit in commented_units(table.comments, list(names.expected.shapes)):
        commented[name] = agreed_unit(name, commented[name], unit) if name else ""
    for row, cell in enumerate(label.cells):
        if cell not in outputs:
            if known := names.find(cell):
                outputs[cell] = *known, commented[known[0]]
            else:
                typed, unit = split_unit(cell)
                with located(table.place(row)):
                    name, element = names.output(typed)
                    outputs[cell] = name, element, agreed_unit(name, unit, commented[name])
        name, element, unit = outputs[cell]
        groups[name, element is None, unit].append(row)
    whole = column_points(table, "", quantity, dict(zip(places, where, strict=True)), label.cells)
    found = []
    for (name, entire, unit), members in groups.items():
        rows = np.array(members)
        points = select_points(whole, name, rows)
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


def wide_form(table: Table, names: Names) -> tuple[list[Points], list[str]]:
    """The points in each observable's column, and remarks on how the columns were taken."""
    expected, remarks = names.expected, []
    places = place_columns(table.columns, names)
    generic = table.get("x") if len(names.places) == 1 and not places else None
    if generic and not names.find("x") and (expected.inputs or _on_a_grid(table, generic, names)):
        places[names.places[0]] = generic
        remarks.append(f"The column {generic.name} is taken for the model's {names.places[0]}.")
    outputs = value_columns([c for c in table.columns if c not in places.values()], names)
    quantities, unused = gather(table.columns, list(outputs), list(places.values()))
    where = dict(zip(places, quantities[len(outputs) :], strict=True))
    remarks += check_rest(list(where.values()), unused, names)
    found = []
    for quantity, (name, element) in zip(quantities, outputs.values(), strict=False):
        points = column_points(table, name, quantity, where)
        if element is not None:
            points.elements = np.full(len(table.rows), element)
        if expected.shapes.get(name) == () and len(table.rows) > 1:
            points = select_points(points, name, np.flatnonzero(~np.isnan(points.value.numbers)))
            if len(outputs) > 1 and len(points.limits) > 1 and not np.ptp(points.value.numbers):
                raise InputError(
                    f"{name} has the same value in {len(points.limits)} rows, which would count as "
                    "that many measurements; keep it in one row"
                )
        found.append(points)
    return found, remarks


def _on_a_grid(table: Table, column: Column, names: Names) -> bool:
    """Whether a column holds only values of the model's one grid."""
    _, unit, grid = next(iter(names.expected.axes.values()))
    try:
        return bool(nearest(convert(table.numbers(column), column.unit, unit), grid)[1].all())
    except InputError:
        return False


def value_columns(columns: Sequence[Column], names: Names) -> dict[Column, tuple[str, int | None]]:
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
        numeric = [c for c in rest if c.has_numbers and not is_error_or_unit(c.name)]
        before_bar = [a for a, b in pairwise(columns) if a in numeric and role_of(b.name)]
        if len(generic) == len(series) == 1:
            outputs[generic[0]] = series[0], None
        elif names.expected.any_output and not outputs:
            outputs = {column: (column.name, None) for column in generic or before_bar or numeric}
    if any(shapes.get(name) != () for name, _ in outputs.values()):
        for column, (name, _) in list(outputs.items()):  # in x,y,sigma, x is no measured parameter
            bare = not any(role_of(other.name, column.name) for other in columns)
            if shapes.get(name) == () and bare and sum(map(bool, column.cells[:200])) > 1:
                del outputs[column]
    if not outputs:
        typed = [c.name for c in columns if c.name and not role_of(c.name)]
        owners = [name for name in typed if any(role_of(other, name) for other in typed)]
        raise unknown("observable", (owners or typed or [""])[-1], shapes)
    if len(set(outputs.values())) < len(outputs):
        raise InputError("two columns are named for one observable; remove one")
    return outputs


def place_columns(columns: Sequence[Column], names: Names) -> dict[str, Column]:
    places: dict[str, Column] = {}
    typed = {column.name for column in columns}
    for column in columns:
        if (name := names.place(column.name, typed)) and places.setdefault(
            name, column
        ) is not column:
            raise InputError(f"two columns are named {name}; remove one")
    return places


def check_rest(places: Sequence[Quantity], unused: Sequence[Column], names: Names) -> list[str]:
    """Refuse what the table states but cannot be used, and remark on other columns of numbers."""
    for place in places:
        for column in (column for role, column in place.others.items() if role != "unit"):
            raise InputError(
                f"the column {column.name!r} cannot be used, because {place.value.name} is taken "
                "to be exact; remove the column"
            )
    check_unused(unused)
    check_unused_units(unused, names.units.values())
    flags = ("true", "false")
    passed = [
        column.name
        for column in unused
        if column.name and any(is_number(c) or c.lower() in flags for c in column.cells[:200])
    ]
    return [f"These columns are not used: {', '.join(passed)}."] if passed else []
