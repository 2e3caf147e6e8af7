"""Reads measurements in whatever form they are given. docs/data-files.md lists the forms."""

import io
import os
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from bayesinv.core.errors import InputError, located
from bayesinv.core.measurements import Expected, Measurements
from bayesinv.io.files import decode, read_bytes
from bayesinv.io.measurement_datasets import from_dataset
from bayesinv.io.measurement_mappings import from_mapping
from bayesinv.io.measurement_tables import HEADER, from_table, header_score
from bayesinv.io.points import Names
from bayesinv.io.table_sources import as_table, is_table, parse_table

MAX_BYTES = 100_000_000
_NETCDF_ENGINES = {b"\x89HDF": "h5netcdf", b"CDF\x01": "scipy", b"CDF\x02": "scipy"}


def read_measurements(observed: Any, expected: Expected) -> Measurements:
    """Every point of one data set, named as the problem names it and in the problem's units.

    ``observed`` is a mapping, a table (pandas or astropy), an xarray Dataset, or the path of a
    file that holds a table or a Dataset. An error in a file names the file.

    >>> found = read_measurements({"r": (2.4, 0.1, "km")}, Expected({"r": ()}, {"r": "m"}))
    >>> found.names, found.values, found.plus
    (('r',), array([2400.]), array([100.]))
    """
    names = Names(expected)
    if isinstance(observed, str | os.PathLike):
        with located(observed):
            found = _from_file(read_bytes(observed, MAX_BYTES), names)
            if np.isnan(found.values).all():
                raise InputError("has no measurement; add a row with a value and its sigma")
            return found
    if hasattr(type(observed), "data_vars"):
        return from_dataset(observed, names)
    if is_table(observed):
        return from_table(as_table(observed), names)
    if isinstance(observed, Mapping):
        return from_mapping(observed, names)
    raise InputError(
        "give observations as a file's path, a table, an xarray Dataset or {'name': (value, sigma)}"
    )


def _from_file(content: bytes, names: Names) -> Measurements:
    if engine := _NETCDF_ENGINES.get(content[:4]):
        import xarray as xr

        try:
            dataset = xr.load_dataset(
                io.BytesIO(content), engine=engine, decode_times=False, decode_timedelta=False
            )
        except (OSError, KeyError, ValueError, IndexError, RuntimeError) as error:
            raise InputError(f"is a damaged netCDF file ({error}); save it again") from None
        return from_dataset(dataset, names)
    return from_table(parse_table(decode(content), partial(header_score, names), HEADER), names)
