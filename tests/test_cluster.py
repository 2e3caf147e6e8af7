"""A Dask cluster on this machine's loopback interface gives what a local run gives."""

import os
import signal

import pytest
import xarray as xr
from distributed import Client, LocalCluster
from support import ROOT, Linear

import bayesinv


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        Client(local) as connected,
    ):
        yield connected


def test_simulate_from_the_command_line(client, command):
    words = ["simulate", "ganymede", "-n", 40_000, "--seed", 3, "--out"]
    assert command(*words, "there.nc", "--scheduler", client.scheduler.address).status == 0
    assert command(*words, "here.nc").status == 0
    xr.testing.assert_identical(
        *(xr.load_dataset(f, engine="h5netcdf") for f in ("here.nc", "there.nc"))
    )


def test_a_killed_worker_loses_nothing(client, tmp_path):
    here, mark = os.getpid(), tmp_path / "killed"

    def forward(p):
        if os.getpid() != here and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return {"y": p["a"] ** 2, "remote": float(os.getpid() != here)}

    problem = bayesinv.Problem({"a": bayesinv.Uniform(0, 1)}, forward)
    models = problem.prior.sample(200, seed=0)
    with bayesinv.cluster(client):
        outputs = problem.forward(models)
    assert mark.exists() and outputs["remote"].all() and not problem.forward(models)["remote"].any()
    assert (outputs["y"] == models["a"] ** 2).all()


def test_inversions_and_calibration(client):
    problem = bayesinv.Problem({"a": bayesinv.Uniform(0, 1)}, lambda p: {"y": p["a"] ** 2})

    def work():
        result = bayesinv.invert(problem, {"y": (0.5, 2.0)}, seed=0, draws=1000)
        return result["posterior"].dataset, bayesinv.calibrate(Linear.problem(), truths=10, seed=0)

    with bayesinv.cluster(client):
        there = work()
    for ours, theirs in zip(work(), there, strict=True):
        xr.testing.assert_identical(ours, theirs)


def test_a_catalogue(client, tmp_path):
    giant, table = bayesinv.load_problem("giant"), ROOT / "examples/data/planets.csv"
    with bayesinv.cluster(client):
        there, _ = bayesinv.catalogue(giant, table, tmp_path / "there", seed=0, draws=1000)
    here, _ = bayesinv.catalogue(giant, table, tmp_path / "here", seed=0, draws=1000)
    assert there == here
