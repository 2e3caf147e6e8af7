"""Files that earlier releases, and other versions of Python and its libraries, have stored."""

import numpy as np
import pytest
import xarray as xr
from support import DATA, Linear

import bayesinv
from bayesinv.execution.simulation_files import read_simulations
from bayesinv.io import arviz
from bayesinv.problems.europa.tracks import read_tracks

pytestmark = pytest.mark.parametrize(
    "folder", sorted((DATA / "formats").iterdir()), ids=lambda path: path.name
)


def test_a_result(folder):
    result = bayesinv.load_result(folder / "result.nc")
    assert Linear.distance(result, Linear.observed) < 0.08
    assert "Verdict: " in bayesinv.summarise(result)
    assert arviz.load()[0].from_netcdf(folder / "result.nc").posterior["a"].shape == (4, 150)


def test_a_result_opens_whole_and_survives_being_saved_again(folder, tmp_path):
    for path in (folder / "result.nc", *folder.glob("several-sets.nc")):
        stored, result = xr.load_datatree(path, engine="h5netcdf"), bayesinv.load_result(path)
        for name, group in stored.children.items():
            xr.testing.assert_identical(result[name].dataset, group.dataset)
        np.testing.assert_equal(result.attrs, stored.attrs | {"format_version": 2})
        checks = result["checks"].dataset
        failed = checks["message"].values[(checks["passed"] == 0) & (checks["remark"] == 0)]
        assert checks.sizes["check"] and "\n".join(failed) == result.attrs["verdict_reasons"]
        bayesinv.save_result(result, tmp_path / "again.nc")
        xr.testing.assert_identical(bayesinv.load_result(tmp_path / "again.nc"), result)
        assert "Verdict: " in bayesinv.summarise(result)


def test_simulations(folder):
    coordinates, outputs = read_simulations(Linear.problem(), folder / "simulations.nc", 1000)
    np.testing.assert_allclose(
        outputs, Linear.matrix @ (Linear.mean + Linear.sigma * coordinates.T).T, atol=1e-12
    )


def test_networks(folder):
    problem = Linear.problem()
    assert bayesinv.load_network(problem, "emulator", folder)({"a": 1, "b": -1})[
        "y0"
    ].item() == pytest.approx(0.5, abs=0.1)
    result = bayesinv.invert(problem, Linear.observed, "npe", networks=folder, seed=0)
    assert result.attrs["importance_efficiency"] > 0.2


def test_a_catalogue_and_tracks(folder):
    catalogue = xr.load_datatree(folder / "catalogue.nc", engine="h5netcdf")
    assert float(catalogue["posterior"]["mass"].sel(planet="CoRoT-9b").mean()) == pytest.approx(
        0.84, abs=0.03
    )
    tracks, solver = read_tracks(folder / "tracks.nc")
    assert tracks.position.shape == (10, 48, 3) and solver["box"] == 10
