"""The numbers in a quantity's columns, as points."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.errors import InputError
from bayesinv.io.columns import (
    Quantity,
)
from bayesinv.io.numbers import CellError
from bayesinv.io.points import Points, Stated
from bayesinv.io.tables import Column, Table


def column_points(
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


def select_points(points: Points, name: str, rows: NDArray) -> Points:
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
