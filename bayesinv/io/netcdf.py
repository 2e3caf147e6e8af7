"""What the netCDF files of this package have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import xarray as xr

from bayesinv.core.errors import InputError, located
from bayesinv.io.files import PathLike

FORMAT_VERSION = 1


@contextmanager
def opened(path: PathLike, content: str, newest: int = FORMAT_VERSION) -> Iterator[xr.DataTree]:
    """A file of ours that holds ``content``: "result" or "simulations". Its arrays are lazy."""
    with located(path):
        if not Path(path).is_file():
            raise InputError("there is no such file; check the path")
        try:
            with xr.open_datatree(
                path,
                engine="h5netcdf",
                phony_dims="access",
                decode_times=False,
                decode_timedelta=False,
            ) as tree:
                if (found := tree.attrs.get("content")) != content:
                    maker = "invert" if content == "result" else "simulate"
                    raise InputError(
                        f"holds {found or 'data from another program'}; "
                        f"give a file that 'bayesinv {maker}' wrote"
                    )
                if (version := tree.attrs.get("format_version")) not in range(1, newest + 1):
                    raise InputError(f"has format version {version}; upgrade bayesinv to read it")
                yield tree
        except InputError:
            raise
        except (OSError, KeyError, ValueError, RuntimeError) as error:
            raise InputError(
                f"is damaged or is not netCDF-4 ({error}); copy it or make it again"
            ) from None
