"""Results as netCDF files that ArviZ opens."""

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayesinv.core.errors import InputError
from bayesinv.core.result import RESULT_VERSION
from bayesinv.io.files import PathLike
from bayesinv.io.netcdf import opened, write_netcdf
from bayesinv.io.units import stored_unit

ONCE_SAVED = "once_saved"
"""In a result's ``encoding``, a function that drops the checkpoint which it came from."""


def save_result(tree: xr.DataTree, path: PathLike) -> None:
    """Write a result, whole or not at all. Attributes that netCDF cannot hold become JSON text."""
    groups = {node.path: node.to_dataset(inherit=False).copy() for node in tree.subtree}
    for data in groups.values():
        data.attrs = {key: _storable(value) for key, value in data.attrs.items()}
        for variable in data.variables.values():
            if "units" in variable.attrs:
                variable.attrs["units"] = stored_unit(variable.attrs["units"])
    write_netcdf(groups, path)
    if release := tree.encoding.pop(ONCE_SAVED, None):
        release()


def load_result(path: PathLike) -> xr.DataTree:
    """Read a whole result into memory. One in an older format is brought up to date."""
    with opened(path, "result", RESULT_VERSION) as tree:
        for lost in {"posterior", "prior", "predictions", "observed_data"} - set(tree.children):
            raise InputError(f"has lost its {lost} group; run the inversion again")
        tree = tree.load()
    return _from_version_1(tree) if tree.attrs["format_version"] == 1 else tree


def _from_version_1(tree: xr.DataTree) -> xr.DataTree:
    """Version 1 kept only the text of its failed checks and remarks, and no pointwise terms."""
    reasons, remarks = (tree.attrs[key].splitlines() for key in ("verdict_reasons", "remarks"))
    messages = [*(reasons or ["every check of bayesinv 0.1 passed"]), *remarks]
    is_remark = np.arange(len(messages)) >= max(len(reasons), 1)
    columns = {
        "name": np.full(len(messages), "version_1", dtype=object),
        "passed": (is_remark | (not reasons)).astype(np.int8),
        "message": np.array(messages, dtype=object),
        "figure": np.full(len(messages), np.nan),
        "limit": np.full(len(messages), np.nan),
        "remark": is_remark.astype(np.int8),
    }
    tree["checks"] = xr.Dataset(
        {name: ("check", x) for name, x in columns.items()}, {"check": np.arange(len(messages))}
    )
    tree.attrs["format_version"] = RESULT_VERSION
    return tree


def _storable(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, bool | np.bool_ | Mapping | list | tuple):
        return json.dumps(value, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))
    return value
