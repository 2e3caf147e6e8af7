"""Run by ``make test-examples``. The examples take some minutes, so they are kept apart."""

import os
import subprocess
import sys

import pytest
import xarray as xr
from support import ROOT


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """What is committed, with no other people's data beside it."""
    folder = tmp_path_factory.mktemp("plain") / "clone"
    subprocess.run(["git", "clone", "--quiet", ROOT, folder], check=True)
    return folder


@pytest.mark.parametrize("name", sorted(path.stem for path in ROOT.glob("examples/*.py")))
def test_an_example_writes_its_files_and_plots(clone, name):
    out, environment = clone / "out" / name, os.environ | {"PYTHONPATH": str(clone)}
    command = [sys.executable, f"examples/{name}.py", out]
    subprocess.run(command, cwd=clone, env=environment, check=True)
    files, plots = list(out.rglob("*.nc")), list(out.rglob("*.png"))
    assert files and all(xr.load_datatree(file, engine="h5netcdf").nbytes for file in files)
    assert plots and all(plot.stat().st_size > 5000 for plot in plots)
