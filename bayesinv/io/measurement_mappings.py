"""Measurements given in Python, as a mapping of name to ``(value, sigma)`` and the like."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from bayesinv.core.errors import InputError, located
from bayesinv.core.measurements import Limit, Measurements
from bayesinv.io.arrays import Array, as_array
from bayesinv.io.numbers import is_number
from bayesinv.io.points import Names, Points, Stated, assemble
from bayesinv.io.units import agreed_unit, unit_text

_BOTH_WAYS = (
    "two pairs could be two measurements, or values and then sigmas; write "
    "[(value, sigma), (value, sigma)] for two of a scalar, or ([value, value], [sigma, sigma])"
)


class _Given(NamedTuple):
    """One ``(value, sigma, unit)``, of numbers or of arrays."""

    value: Any
    sigma: Any = None
    unit: Any = ""
    side: int = 0


def from_mapping(observed: Mapping[Any, Any], names: Names) -> Measurements:
    expected, places, measured = names.expected, {}, {}
    for key, given in observed.items():
        if place := names.place(str(key), observed):
            places[place] = _place(place, given)
        else:
            measured[str(key)] = given
    found: list[Points] = []
    remarks: list[str] = []
    for typed, given in measured.items():
        name, element = names.output(typed)
        shape = expected.shapes.get(name) if element is None else ()
        with located(f"observation {typed}"):
            try:
                parts = (
                    _parts(given, shape, remarks, typed) if expected.error_bars else [_Given(given)]
                )
                series = list(_series(name, parts, shape, places, names))
            except InputError:
                raise
            except (TypeError, ValueError, OverflowError):
                form = (
                    "(value, sigma) or (value, sigma, unit)" if expected.error_bars else "numbers"
                )
                size = f", with values of shape {shape}" if shape else ""
                raise InputError(f"give {form}{size}") from None
        for points in series:
            if element is not None:
                points.elements = np.full(len(points.limits), element)
            found.append(points)
    return assemble(found, expected, remarks)


def _place(name: str, given: Any) -> Array:
    """An input of the model: an array, or ``(array, unit)``."""
    with_unit = isinstance(given, tuple) and len(given) == 2 and _is_unit(given[1])
    try:
        array = as_array(given[0] if with_unit else given)
    except (TypeError, ValueError):
        array = None
    if array is None or (isinstance(given, tuple) and not with_unit and array.numbers.ndim > 1):
        raise InputError(f"give {name} as numbers, or as (numbers, unit), with no sigma")
    unit = unit_text(given[1]) if with_unit else ""
    return array._replace(unit=agreed_unit(name, array.unit, unit))


def _is_unit(item: Any) -> bool:
    if isinstance(item, str | float):
        return isinstance(item, str) and not is_number(item)
    return any(kind.__name__ in ("UnitBase", "PlainUnit") for kind in type(item).__mro__)


def _is_pair(item: Any) -> bool:
    """Whether it has the form ``(value, sigma)`` or ``(value, sigma, unit)``."""
    return isinstance(item, tuple | list) and (
        len(item) == 2 or (len(item) == 3 and (item[2] is None or _is_unit(item[2])))
    )


def _is_whole(item: Any) -> bool:
    """Whether it can only be a whole measurement, and not a row of numbers."""
    uncertain = hasattr(getattr(item, "magnitude", item), "std_dev")
    return uncertain or isinstance(item, Limit) or (_is_pair(item) and _is_unit(item[-1]))


def _one(item: Any) -> _Given:
    if isinstance(item, Limit):
        return _Given(item.value, item.sigma, item.unit, item.side)
    if hasattr(number := getattr(item, "magnitude", item), "std_dev"):  # pint's Measurement
        return _Given(number.nominal_value, number.std_dev, getattr(item, "units", ""))
    if _is_pair(item):
        return _Given(item[0], None, item[1]) if _is_unit(item[1]) else _Given(*item)
    return _Given(item)


def _parts(given: Any, shape: tuple | None, remarks: list[str], name: str) -> list[_Given]:
    """The measurements in one entry of the mapping: one, or several if they are repeated."""
    if type(given) is np.ndarray and shape == () and given.shape[:1] == (2,):
        given = given.tolist()
    if not isinstance(given, tuple | list) or _is_whole(given):
        return [_one(given)]
    items = [item for item in given if item is not None]
    if items and all(_is_pair(item) or _is_whole(item) for item in items):
        if len(given) != 2 or any(map(_is_whole, items)) or _are_repeats(given, items, shape):
            return [_one(item) for item in given]
    elif isinstance(given, tuple) and not _is_pair(given):
        raise ValueError("a tuple is (value, sigma) or (value, sigma, unit)")
    if isinstance(given, list) and len(given) == 2 and not any(map(np.ndim, given[:1])):
        if shape in ((2,), None):
            return [_Given(given)]
        remarks.append(f"The two numbers given for {name} are read as a value and its sigma.")
    return [_one(given)]


def _are_repeats(given: tuple | list, pairs: list, shape: tuple | None) -> bool:
    """Whether two pairs are two measurements, and not values followed by sigmas."""
    repeats = isinstance(given, list) and all(isinstance(pair, tuple) for pair in pairs)
    columns = isinstance(given, tuple) and isinstance(given[0], list)
    numbers = not any(np.ndim(pair[0]) for pair in pairs)
    if numbers and (shape == (2,) if repeats else not (shape or columns)):
        raise InputError(_BOTH_WAYS)
    return repeats


def _series(
    name: str, parts: list[_Given], shape: tuple | None, places: Mapping[str, Array], names: Names
) -> Iterator[Points]:
    """The points of each measurement. A list of single numbers is one series, point by point."""
    if len(parts) > 1 and not any(np.ndim(part.value) for part in parts):
        yield _placed(_joined(name, parts), (len(parts),), shape, places, names)
        return
    for part in parts:
        value = as_array(part.value)
        if shape == () and not value.numbers.ndim and np.isnan(value.numbers) and not value.masked:
            raise InputError(f"the value of {name} is nan; give a finite number")
        if shape == () and value.numbers.ndim > 1:
            raise ValueError("repeats of a scalar are a flat list")
        labelled = {key: label for key, label in value.labels.items() if names.place(key)}
        where = {names.place(key) or key: _place(key, label) for key, label in labelled.items()}
        for place in places.values():
            _check_labels(value, place)
        on_grid = name in names.expected.axes and names.expected.axes[name][0] in {*where, *places}
        size = shape if shape and not (on_grid and value.numbers.ndim) else value.numbers.shape
        points = _points(name, part, value, size, repeats=shape == ())
        yield _placed(points, size, shape, {**where, **places}, names)


def _points(name: str, given: _Given, value: Array, size: tuple, repeats: bool = False) -> Points:
    minus, plus = _bars(given.sigma, size, repeats)
    unit = unit_text(given.unit)
    masked = np.zeros(size, bool)
    for bar in (minus, plus):
        _check_labels(value, bar)
        masked |= np.broadcast_to(bar.masked, size) & bool(bar.numbers.ndim)
    numbers = np.where(masked, np.nan, np.broadcast_to(value.numbers, size)).ravel()
    below, above = (Stated(np.broadcast_to(b.numbers, size).ravel(), b.unit) for b in (minus, plus))
    stated = Stated(numbers, agreed_unit("it", value.unit, unit))
    return Points(name, stated, below, above, np.full(len(numbers), given.side))


def _bars(sigma: Any, size: tuple, repeats: bool) -> tuple[Array, Array]:
    """The errors below and above values of shape ``size``."""
    pair = isinstance(sigma, tuple) and len(sigma) == 2
    sides = [as_array(side) for side in sigma] if pair else []
    if pair and not (size[-1:] == (2,) and sides[0].numbers.ndim == sides[1].numbers.ndim == 0):
        if size[:1] != (2,) or sides[0].numbers.ndim != len(size) - 1:
            return sides[0], sides[1]
    elif pair and repeats:
        raise InputError(
            "the two sigmas could be one for each value, or (minus, plus); write [sigma, sigma] "
            "or ([minus, minus], [plus, plus])"
        )
    bar = as_array(sigma)
    if bar.numbers.shape == (2, *size) and size != (2,):
        return tuple(Array(bar.numbers[i], bar.masked[i], bar.unit) for i in (0, 1))  # type: ignore[return-value]
    return bar, bar


def _check_labels(value: Array, other: Array) -> None:
    for key in value.labels.keys() & other.labels.keys():
        first, second = np.asarray(value.labels[key]), np.asarray(other.labels[key])
        if first.shape == second.shape and ((first != second) & (first == first)).any():
            raise InputError(f"its arrays differ in their {key}; put them in the same order")


def _joined(name: str, parts: list[_Given]) -> Points:
    """Measurements of one number each, as one series."""
    numbers, units = [], []
    for part in parts:
        if isinstance(part.value, Real) and isinstance(part.sigma, Real):  # the quick, usual case
            numbers.append([part.value, part.sigma, part.sigma])
            units.append([unit_text(part.unit), "", ""])
        else:
            one = _points(name, part, as_array(part.value), ())
            numbers.append([stated.numbers[0] for stated in (one.value, one.minus, one.plus)])
            units.append([str(stated.unit) for stated in (one.value, one.minus, one.plus)])
    value, minus, plus = map(Stated, np.array(numbers, float).T, zip(*units, strict=True))
    return Points(name, value, minus, plus, np.array([part.side for part in parts]))


def _placed(
    points: Points, size: tuple, shape: tuple | None, places: Mapping[str, Array], names: Names
) -> Points:
    """With the inputs, or the grid's values, at each point."""
    expected, count, where = names.expected, len(points.limits), {}
    grid = expected.axes[points.name][0] if points.name in expected.axes and shape else None
    for key, place in places.items():
        needed = key == grid or (shape is None and key in expected.inputs)
        if shape != () and place.numbers.shape in (size, (count,), ()):
            numbers = place.numbers.ravel() if place.numbers.ndim else place.numbers
            where[key] = Stated(np.broadcast_to(numbers, count), place.unit)
        elif needed and (size or points.name in expected.shapes):
            raise InputError(f"it has {count:,} points, but {key} has {place.numbers.size:,}")
    if shape and grid not in where:
        if count != math.prod(shape):
            raise ValueError("not one value for each element")
        return replace(points, places=where, elements=np.arange(count))
    return replace(points, places=where)
