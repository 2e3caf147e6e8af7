"""A catalogue's posteriors and summaries as one netCDF file, written a block of rows at a time."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bayesinv.core.prior import Arrays
from bayesinv.io.files import PathLike
from bayesinv.io.netcdf import netcdf_file
from bayesinv.io.units import stored_unit

ROWS = "planet"
"""The dimension over the rows, whatever they describe. Format version 1 fixed its name."""
Record = dict[str, Any]


def write_catalogue(
    path: PathLike,
    blocks: Iterable[tuple[Arrays, list[Record]]],
    count: int,
    units: Mapping[str, str],
    attrs: Record,
) -> list[Record]:
    """A block has draws of shape ``(chains, draws, ..., rows)`` by name, and a record for each row.

    ``units`` has the variables in their order. Gives all the records.
    """
    import h5py

    records: list[Record] = []
    with netcdf_file(path) as file:
        file.attrs.update(attrs)
        posterior = file.create_group("posterior")
        for arrays, more in blocks:
            if not records:
                _lay_out(posterior, arrays, count, units)
            for name, x in arrays.items():
                posterior[name][..., len(records) : len(records) + len(more)] = x
            records += more
        names = np.array([record["name"] for record in records], dtype=object)
        summary = file.create_group("summary")
        summary.dimensions = {ROWS: count}
        for each in (posterior, summary):
            each.create_variable(ROWS, (ROWS,), h5py.string_dtype(), data=names)
        for column in dict.fromkeys(key for record in records for key in record if key != "name"):
            text = isinstance(records[0].get(column), str)
            data = np.array(
                [record.get(column, np.nan) for record in records], object if text else float
            )
            summary.create_variable(
                column, (ROWS,), h5py.string_dtype() if text else float, data=data
            )
    return records


def _lay_out(posterior: Any, arrays: Arrays, count: int, units: Mapping[str, str]) -> None:
    sizes = dict(zip(("chain", "draw"), next(iter(arrays.values())).shape, strict=False))
    posterior.dimensions = sizes | {ROWS: count}
    for axis, size in sizes.items():
        posterior.create_variable(axis, (axis,), data=np.arange(size))
    for name in [
        *(name for name in units if name in arrays),
        *sorted(arrays.keys() - units.keys()),
    ]:
        shape = arrays[name].shape[:-1]
        own = {f"{name}_dim_{i}": size for i, size in enumerate(shape[2:])}
        posterior.dimensions.update(own)
        variable = posterior.create_variable(name, (*sizes, *own, ROWS), float, chunks=(*shape, 1))
        variable.attrs["units"] = stored_unit(units.get(name, ""))
