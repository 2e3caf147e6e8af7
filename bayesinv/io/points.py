"""From the numbers that a reader found to `Measurements`: names, units, grids and checks."""

import math
import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.errors import InputError, unknown
from bayesinv.core.measurements import Expected, Measurements
from bayesinv.io.numbers import CellError
from bayesinv.io.tables import Spellings
from bayesinv.io.units import convert, same_unit

MAX_POINTS = 5_000_000
_ELEMENT = re.compile(r"(.*?) ?\[(\d{1,9})\]")


class Stated(NamedTuple):
    """Numbers in the unit that was stated for them: one, or one for each; "" for none."""

    numbers: NDArray
    unit: str | Sequence[str] = ""

    def select(self, rows: NDArray) -> "Stated":
        unit = self.unit if isinstance(self.unit, str) else [self.unit[i] for i in rows.tolist()]
        return Stated(self.numbers[rows], unit)


@dataclass(eq=False)
class Points:
    """Some points of one quantity, as they were given."""

    name: str
    value: Stated
    minus: Stated
    plus: Stated
    limits: NDArray
    places: Mapping[str, Stated] = field(default_factory=dict)
    """Where each point was taken: the model's inputs, or the grid of a vector output."""
    elements: NDArray | None = None
    """Which element of a vector each point measures, where that was said."""
    rows: NDArray | None = None
    """Each point's number in its table, which counts lines or rows as ``counted`` says."""
    counted: str = "line"

    def error(self, point: int, message: str) -> InputError:
        place = "" if self.rows is None else f"{self.counted} {self.rows[point]}: "
        return InputError(place + message)


class Names:
    """The quantities that a problem can be given, under any spelling."""

    def __init__(self, expected: Expected) -> None:
        self.expected = expected
        self.units = {grid: unit for grid, unit, _ in expected.axes.values()} | {**expected.units}
        self._outputs = Spellings(expected.shapes)
        self._all = Spellings([*expected.shapes, *self.places])

    @property
    def places(self) -> list[str]:
        """What may say where a point was taken: the inputs, and the grids of vector outputs."""
        grids = [grid for grid, _, _ in self.expected.axes.values()]
        return list(dict.fromkeys([*self.expected.inputs, *grids]))

    def place(self, typed: str, others: Container[str] = ()) -> str | None:
        """The place that is meant, unless one of the ``others`` spells it exactly."""
        name = self._all.get(typed)
        return name if name in self.places and (name == typed or name not in others) else None

    def find(self, typed: str) -> tuple[str, int | None] | None:
        """The output that is meant, and the element if one is named, as in ``y[3]``."""
        if (element := _ELEMENT.fullmatch(typed)) and (name := self._outputs.get(element[1])):
            shape = self.expected.shapes[name]
            if shape and int(element[2]) < math.prod(shape):
                return name, int(element[2])
        name = self._outputs.get(typed)
        # Outputs that are not known yet may differ from a known name only in case.
        return (name, None) if name and (name == typed or not self.expected.any_output) else None

    def output(self, typed: str) -> tuple[str, int | None]:
        """As `find`, but an unknown name is refused unless the problem takes any."""
        if found := self.find(typed):
            return found
        if self.expected.any_output and typed and not _ELEMENT.fullmatch(typed):
            return typed, None
        known = [
            f"{name}[0] to {name}[{math.prod(shape) - 1}]" if shape and "[" in typed else name
            for name, shape in self.expected.shapes.items()
        ]
        raise unknown("observable", typed, known)


def assemble(
    found: Sequence[Points], expected: Expected, remarks: Sequence[str] = (), by_row: bool = False
) -> Measurements:
    """Checked and in the problem's units. ``by_row`` restores the order of a table's rows."""
    if (count := sum(len(points.limits) for points in found)) > MAX_POINTS:
        raise InputError(f"has {count:,} points; give at most {MAX_POINTS:,}")
    notes, names, parts = list(remarks), [], [np.empty((6 + len(expected.inputs), 0))]
    for points in found:
        labels = _labels(points, expected, notes)
        values, minus, plus, scales = _converted(points, labels, expected)
        inputs = [_input(points, name, values, expected) for name in expected.inputs]
        rows = np.zeros(len(values)) if points.rows is None else points.rows
        parts.append(np.array([rows, values, minus, plus, points.limits, scales, *inputs]))
        names += labels
    matrix = np.hstack(parts)
    order = np.argsort(matrix[0], kind="stable") if by_row else np.arange(len(names))
    rows, values, minus, plus, limits, scales, *inputs = np.ascontiguousarray(matrix[:, order])
    in_file = found and all(p.rows is not None and p.counted == "line" for p in found)
    return Measurements(
        tuple(names[i] for i in order.tolist()),
        values,
        minus,
        plus,
        limits.astype(int),
        scales,
        dict(zip(expected.inputs, inputs, strict=True)),
        rows.astype(int) if in_file else None,
        tuple(dict.fromkeys(notes)),
    )


def _labels(points: Points, expected: Expected, remarks: list[str]) -> list[str]:
    """Each point's name: for a vector output, that of the element that it measures."""
    name, count, shape = points.name, len(points.limits), expected.shapes.get(points.name)
    if not shape:
        return [name] * count
    elements, size = points.elements, math.prod(shape)
    grid = expected.axes[name][0] if name in expected.axes else None
    if grid in points.places and np.size(expected.axes[name][2]) == size:
        elements = _on_grid(points, *expected.axes[name])
    elif elements is None:
        if count != size:
            mend = f"add a column {grid}" if grid else f"name each element, as {name}[0]"
            raise InputError(
                f"{name} has {count:,} rows, but the model predicts {size:,} values; "
                f"give a row for each, or {mend}"
            )
        elements = np.arange(size)
        remarks.append(
            f"The rows of {name} are matched to the model's {size:,} values by their order."
        )
    return [f"{name}[{element}]" for element in elements.tolist()]


def nearest(given: NDArray, grid: NDArray) -> tuple[NDArray, NDArray]:
    """The element of a grid that is nearest to each value, and whether the value is at it."""
    order = np.argsort(grid := np.ravel(grid).astype(float), kind="stable")
    ranked = grid[order]
    rank = np.searchsorted((ranked[1:] + ranked[:-1]) / 2, given).clip(max=len(grid) - 1)
    # A file may round the grid's values, but only by a small part of the grid's spacing.
    gaps = np.diff(ranked, prepend=-np.inf, append=np.inf)
    spacing = np.minimum(gaps[1:], gaps[:-1])[rank]
    slack = np.minimum(0.01 * spacing, 1e-3 * np.maximum(abs(given), 1e-6 * abs(grid).max()))
    return order[rank], abs(given - ranked[rank]) <= slack


def _on_grid(points: Points, axis: str, unit: str, values: NDArray) -> NDArray:
    """The element of the model's grid at which each point was taken."""
    given, grid = _in_unit(points, points.places[axis], axis, unit), np.ravel(values).astype(float)
    if len(np.unique(grid)) < len(grid):  # only the order can tell its points apart
        if len(given) == len(grid) and np.allclose(given, grid, rtol=1e-9, atol=0):
            return np.arange(len(grid))
        raise InputError(f"the model repeats values of {axis}; give its rows in the model's order")
    closest, right = nearest(given, grid)
    elements, wrong = closest, ~right
    if points.elements is not None:  # named elements need no place, but must agree with one
        wrong, elements = (
            (wrong | (elements != points.elements)) & ~np.isnan(given),
            points.elements,
        )
    for point in np.flatnonzero(wrong & ~np.isnan(points.value.numbers))[:1]:
        raise points.error(
            point,
            f"the model does not predict this point of {points.name} at {axis} = "
            f"{given[point]:.10g} {unit}".rstrip()
            + f"; the nearest on its grid is {grid[closest[point]]:.10g}",
        )
    return elements


def _converted(points: Points, labels: list[str], expected: Expected) -> list[NDArray]:
    """Values and error bars in the problem's unit, and the factors that took them there."""
    name = points.name
    wanted, radius = expected.units.get(name, ""), expected.radii.get(name)
    values = _in_unit(points, points.value, name, wanted, radius)
    for point in np.flatnonzero(np.isinf(values))[:1]:
        raise points.error(
            point, f"the value of {labels[point]} is {values[point]}; give a finite number"
        )
    bars = []
    for bar in (points.minus, points.plus):
        unit = _bar_units(points, bar, wanted)
        sigmas = _in_unit(points, Stated(bar.numbers, unit), name, wanted, radius, shift=False)
        sigmas[np.isnan(values)] = np.nan
        for point in np.flatnonzero((sigmas < 0) | np.isinf(sigmas))[:1]:
            raise points.error(
                point,
                f"the sigma of {labels[point]} is {bar.numbers[point]:g}; "
                "give its one-sigma error as a positive number",
            )
        bars.append(sigmas)
    lopsided = (np.isnan(bars[0]) != np.isnan(bars[1])) | ((bars[0] == 0) != (bars[1] == 0))
    for point in np.flatnonzero(lopsided)[:1]:
        raise points.error(
            point, f"{labels[point]} has only one of its error bars; give both, or call it a limit"
        )
    for point in np.flatnonzero((points.limits != 0) & (abs(bars[0] - bars[1]) > 0))[:1]:
        raise points.error(point, f"{labels[point]} is a limit; give it a single sigma")
    ones = Stated(np.where(np.isnan(values), np.nan, 1.0), points.value.unit)
    scales = _in_unit(points, ones, name, wanted, radius, shift=False)
    return [values, *bars, np.nan_to_num(scales, nan=1.0)]


def _bar_units(points: Points, bar: Stated, wanted: str) -> str | Sequence[str]:
    """An error bar with no unit of its own is in that of its value."""
    single = isinstance(points.value.unit, str) and isinstance(bar.unit, str)
    count = 1 if single else len(bar.numbers)
    of_values, of_bars = (
        [unit] * count if isinstance(unit, str) else unit for unit in (points.value.unit, bar.unit)
    )
    pairs = list(zip(of_values, of_bars, strict=True))
    for of_value, of_bar in dict.fromkeys(pairs):
        relative = of_bar.strip("[]() ").lower() in ("%", "percent")
        if of_bar and (relative or not of_value) and not same_unit(of_bar, of_value or wanted):
            raise points.error(
                pairs.index((of_value, of_bar)),
                f"the sigma of {points.name} is in {of_bar!r}, but its value is not; "
                "give both in one unit, and state it for both",
            )
    units = [of_bar or of_value for of_value, of_bar in pairs]
    return units[0] if single else units


def _input(points: Points, name: str, values: NDArray, expected: Expected) -> NDArray:
    given = np.full(len(values), np.nan)
    if name in points.places:
        given = _in_unit(points, points.places[name], name, expected.units.get(name, ""))
    # An output that is not known yet may be a scalar, which is measured at no place.
    unknown_scalar = (
        points.name not in expected.shapes and np.isnan(given).all() and len(given) == 1
    )
    if expected.shapes.get(points.name) is None and not unknown_scalar:
        if name not in points.places:
            raise InputError(f"the model needs {name} at each point of {points.name}; add it")
        for point in np.flatnonzero(~np.isfinite(given) & ~np.isnan(values))[:1]:
            raise points.error(
                point, f"point {point} of {points.name} has no {name}; give a finite number"
            )
    return given


def _in_unit(
    points: Points,
    stated: Stated,
    name: str,
    wanted: str,
    radius: float | None = None,
    shift: bool = True,
) -> NDArray:
    try:
        return convert(stated.numbers, stated.unit, wanted, radius, shift)
    except CellError as error:
        raise points.error(error.row, f"{name}: {error}") from None
