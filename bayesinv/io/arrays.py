"""Numbers in whatever holds them: masked arrays, pandas, xarray, pint and astropy."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.errors import InputError
from bayesinv.io.units import agreed_unit, conversion, unit_text


class Array(NamedTuple):
    numbers: NDArray
    masked: NDArray
    """True where an entry is masked or None. Its number is then NaN."""
    unit: str = ""
    labels: Mapping[str, Any] = {}
    """A Series' index or a DataArray's coordinates, by name."""


@dataclass(frozen=True)
class WithUnit:
    """A number and its unit as text, read like a pint quantity. "" states no unit."""

    magnitude: Any
    units: str


def as_array(given: Any) -> Array:
    """Raises TypeError or ValueError for anything that does not hold real numbers."""
    if type(given) in (int, float):
        return Array(np.array(float(given)), np.array(False))
    if hasattr(given, "coords") and hasattr(given, "attrs"):  # xarray
        inner = as_array(given.data)
        stated = unit_text(given.attrs.get("units", given.attrs.get("unit")))
        labels = {
            str(name): coordinate.variable.set_dims(given.sizes)
            for name, coordinate in given.coords.items()
        }
        return inner._replace(unit=agreed_unit("it", inner.unit, stated), labels=labels)
    if hasattr(given, "dims") and hasattr(given, "attrs"):  # one of its coordinates
        return as_array(given.data)._replace(**_stated(given.attrs))
    if hasattr(given, "isna") and hasattr(given, "to_numpy"):  # pandas
        if hasattr(getattr(given, "dtype", None), "units"):  # pint-pandas
            return as_array(given.array.quantity)
        inner = as_array(np.ma.array(given.to_numpy(), mask=np.asarray(given.isna())))
        index = getattr(given, "index", None)
        labels = {} if index is None else {str(index.name or "index"): index}
        # NaN marks a gap in pandas, but only a mask on a sigma takes the value out with it.
        inner = inner._replace(masked=np.zeros_like(inner.masked), labels=labels)
        return inner._replace(**_stated(getattr(given, "attrs", {})))
    if hasattr(given, "magnitude") and hasattr(given, "units"):  # pint
        return as_array(given.magnitude)._replace(unit=unit_text(given.units))
    if isinstance(given, list | tuple) and not all(isinstance(x, Real | None) for x in given):
        return _stacked([as_array(item) for item in given])
    unit = unit_text(getattr(given, "unit", getattr(given, "units", None)))  # astropy, unyt, netCDF
    numbers, mask = np.asarray(getattr(given, "unmasked", given)), getattr(given, "mask", False)
    masked = np.broadcast_to(mask, numbers.shape).copy()
    if numbers.dtype.kind == "m":
        numbers, unit = numbers / np.timedelta64(1, "s"), "s"
    if numbers.dtype.kind == "O":
        if any(hasattr(item, "unit") or hasattr(item, "units") for item in numbers.flat):
            return _stacked([as_array(item) for item in numbers.flat])
        masked |= np.array([item is None for item in numbers.flat], bool).reshape(numbers.shape)
        numbers = np.where(masked, np.nan, numbers)
    if numbers.dtype.kind in "McV":
        raise TypeError("dates and complex numbers are not measurements")
    return Array(np.where(masked, np.nan, numbers.astype(float)), masked, unit)


def _stated(attributes: Mapping[str, Any]) -> dict[str, Any]:
    unit = attributes.get("units", attributes.get("unit"))
    return {"unit": unit_text(unit)} if unit and not isinstance(unit, Mapping) else {}


def _stacked(items: list[Array]) -> Array:
    """A list of numbers or quantities as one array, in the unit of the first."""
    units = [item.unit for item in items if not np.isnan(item.numbers).all()]
    if any(units) and not all(units):
        raise InputError("some of its numbers have a unit and others have none; give each one")
    unit = units[0] if units else ""
    conversions = [conversion(item.unit, unit) for item in items]
    if any(offset for _, offset in conversions):
        raise InputError("its temperatures are on different scales; give them all in one unit")
    numbers = [item.numbers * scale for item, (scale, _) in zip(items, conversions, strict=True)]
    return Array(np.array(numbers), np.array([item.masked for item in items]), unit)
