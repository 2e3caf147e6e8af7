"""One way in for every table: delimited text, ECSV, VOTable, IPAC, pandas and astropy."""

import io
import math
import re
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesinv.core.errors import InputError
from bayesinv.io.columns import is_error_or_unit, role_of
from bayesinv.io.comments import commented_units
from bayesinv.io.delimited import Recogniser, read_delimited
from bayesinv.io.tables import Column, Table
from bayesinv.io.units import unit_text

_IPAC = re.compile(r"(?:(?:\\.*|[ \t]*)\n){0,5000}+(?:\|.*\n){1,4}(?:[ \t]*\n){0,9}[^|\n]+(?:\n|$)")


def parse_table(text: str, recognise: Recogniser, wanted: str) -> Table:
    """The table in a file's text, whose format is told by how it starts and not by its name."""
    table = _parse(text, recognise, wanted)
    names, general = [column.name for column in table.columns], []
    for name, unit in commented_units(table.comments, names):
        if name:
            table.columns[names.index(name)].state_unit(unit)
        else:
            general.append(unit)
    for column in table.columns if general else ():
        in_cells = any("unit" in (role_of(name), role_of(name, column.name)) for name in names)
        if not (column.unit or in_cells or is_error_or_unit(column.name)):
            column.unit = general[0]
    return table


def _parse(text: str, recognise: Recogniser, wanted: str) -> Table:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.startswith("# %ECSV"):
        return _through_astropy("ECSV", text.split("\n"), format="ascii.ecsv")
    if _IPAC.match(text):
        return _through_astropy("IPAC", text.split("\n"), format="ascii.ipac", guess=False)
    if text.lstrip().startswith("<"):
        if re.search(r"<!ENTITY|<(?:\w+:)?STREAM[^>]*href", text):
            raise InputError("declares XML entities or links to its rows; download it as CSV")
        content = io.BytesIO(text.lstrip().encode())
        return _through_astropy("VOTable", content, format="votable", use_names_over_ids=True)
    return read_delimited(io.StringIO(text).readlines(), recognise, wanted)


def is_table(source: Any) -> bool:
    """Whether this is a pandas DataFrame, an astropy Table or a numpy array with named fields."""
    fields = isinstance(source, np.ndarray) and source.dtype.names
    return bool(fields) or hasattr(type(source), "colnames") or hasattr(type(source), "iterrows")


def as_table(source: Any) -> Table:
    """The table in an object for which `is_table` holds."""
    if isinstance(source, np.ndarray):
        named = [(name, source[name], "") for name in source.dtype.names or ()]
    elif hasattr(type(source), "colnames"):
        named = [
            (name, source[name], getattr(source[name], "unit", "")) for name in source.colnames
        ]
    else:
        if any(source.index.names) or source.index.dtype.kind == "O":
            source = source.reset_index(allow_duplicates=True)
        units = source.attrs.get("units", {})
        if not isinstance(units, dict):
            raise InputError("attrs['units'] must be a dict of each column's unit")
        named = [_pandas_column(name, column, units.get(name)) for name, column in source.items()]
    return Table([_column(*parts) for parts in named], range(1, len(source) + 1), counted="row")


def variables_table(variables: Mapping[str, Any], sizes: Mapping[str, int]) -> Table:
    """xarray variables as a table, with a row for each point of the dimensions ``sizes``."""
    columns = [variable_column(name, x.set_dims(dict(sizes))) for name, x in variables.items()]
    return Table(columns, range(1, math.prod(sizes.values()) + 1), counted="point")


def variable_column(name: str, variable: Any) -> Column:
    data = variable.data  # which may be a pint quantity
    column = _column(name, np.ravel(getattr(data, "magnitude", data)), getattr(data, "units", ""))
    column.state_unit(unit_text(variable.attrs.get("units", variable.attrs.get("unit"))))
    column.cells = ["" if cell == "nan" else cell for cell in column.cells]
    return column


def _column(heading: Any, values: Any, unit: Any) -> Column:
    if np.asarray(values).dtype.kind == "m":
        values, unit = values / np.timedelta64(1, "s"), "s"
    column = Column.headed(str(heading), _cells(values))
    column.state_unit(unit_text(unit))
    return column


def _pandas_column(name: Any, column: Any, unit: Any) -> tuple[str, Any, Any]:
    if isinstance(name, tuple):  # a second row of headings, which holds the units
        name = (
            f"{name[0]} [{' '.join(str(part) for part in name[1:] if 'Unnamed' not in str(part))}]"
        )
    if hasattr(column.dtype, "units"):  # from pint-pandas
        return name, column.array.quantity.magnitude, column.dtype.units
    return name, np.ma.array(column.to_numpy(), mask=column.isna().to_numpy()), unit


def _cells(values: Any) -> list[str]:
    array, mask = np.asarray(getattr(values, "unmasked", values)), getattr(values, "mask", False)
    if array.dtype.kind in "SM" or array.dtype == np.float32:
        array = array.astype(str)  # so that 0.1 in single precision stays 0.1
    cells = [str(value).strip() for value in array.tolist()]
    for row in np.flatnonzero(mask) if array.ndim == 1 else ():
        cells[row] = ""
    return cells


def _through_astropy(kind: str, content: Any, **options: Any) -> Table:
    from astropy.table import Column as AstropyColumn
    from astropy.table import Table as AstropyTable

    try:
        with warnings.catch_warnings(action="ignore"):  # of departures from a standard
            source = AstropyTable.read(content, **options)
    except Exception as error:  # its readers raise errors of many kinds
        reason = str(error).partition("\n")[0][:200]
        raise InputError(f"is not a whole {kind} table ({reason}); save it again") from None
    for column in source.itercols():
        if isinstance(column, AstropyColumn) and str(column.unit) == "":
            column.unit = None  # an empty field in a header states nothing
    table = as_table(source)
    table.comments = [str(comment) for comment in source.meta.get("comments", ())]
    return table
