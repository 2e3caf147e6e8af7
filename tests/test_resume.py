"""An interrupted run resumes to the same result, unless anything that it rests on has changed."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from support import ROOT, SMALL

import bayesinv
from bayesinv import InputError, Uniform
from bayesinv.cli import options
from bayesinv.execution import simulation_files
from bayesinv.execution.simulation_files import read_simulations
from bayesinv.io import files, results

OBSERVED = {"y": (0.3, 0.05)}
TINY = SMALL | {"steps": 30, "simulations": 500}


class Counted:
    """A model that is interrupted after so many calls, and may read a correction from a file."""

    def __init__(self, most=None, correction=None):
        self.calls, self.most, self.correction = 0, most, correction

    def __call__(self, p):
        self.calls += len(p["a"])
        if self.most and self.calls > self.most:
            raise KeyboardInterrupt
        shift = float(self.correction.read_text()) if self.correction else 0
        return {"y": p["a"] ** 2 + shift * (abs(p["a"] - 0.55) < 0.02)}


def stated(model, high=1.0, **more):
    return bayesinv.Problem({"a": Uniform(0, high)}, model, batched=True, **more)


def with_bump(height):
    """It differs in a part of the prior so small that trial models miss it."""
    return lambda p: {"y": p["a"] ** 2 + height * (abs(p["a"] - 0.55) < 0.004)}


def draws(result):
    return result["posterior"]["a"].values


def interrupt(folder, correction=None, seed=0):
    with pytest.raises(KeyboardInterrupt):
        model = Counted(9000, correction)
        bayesinv.invert(stated(model), OBSERVED, seed=seed, checkpoint=folder)


def test_an_inversion_resumes_and_keeps_its_checkpoint_until_it_is_saved(tmp_path):
    interrupt(tmp_path / "run", seed=None)
    resumed = bayesinv.invert(stated(model := Counted()), OBSERVED, checkpoint=tmp_path / "run")
    whole = bayesinv.invert(stated(Counted()), OBSERVED, seed=resumed.attrs["seed"])
    assert (draws(resumed) == draws(whole)).all()
    assert model.calls < whole.attrs["forward_calls"] - 8000
    assert resumed.attrs["forward_calls"] == whole.attrs["forward_calls"]
    with pytest.raises(InputError):
        bayesinv.save_result(resumed, tmp_path)
    assert (tmp_path / "run").exists()
    bayesinv.save_result(resumed, tmp_path / "a.nc")
    assert [path.name for path in tmp_path.iterdir()] == ["a.nc"]


@pytest.mark.parametrize("change", ["model", "prior", "data", "noise", "no longer gives"])
def test_a_change_is_noticed(tmp_path, caplog, change):
    (correction := tmp_path / "correction").write_text("0")
    interrupt(tmp_path / "run", correction)
    problem, observed, noise = stated(Counted(None, correction)), OBSERVED, None
    if change == "model":
        problem = stated(with_bump(1.0))
    elif change == "prior":
        problem = stated(Counted(None, correction), 0.9)
    elif change == "data":
        observed = {"y": (0.3, 0.051)}
    elif change == "noise":
        noise = bayesinv.StudentT(5)
    else:
        correction.write_text("0.1")
    resumed, fresh = (
        bayesinv.invert(problem, observed, seed=0, noise=noise, checkpoint=folder)
        for folder in (tmp_path / "run", None)
    )
    assert "starting afresh" in caplog.text and change in caplog.text
    assert (draws(resumed) == draws(fresh)).all()


def test_networks_and_simulations_notice_an_edit_that_trial_models_miss(tmp_path, caplog):
    before, after = stated(with_bump(0.0)), stated(with_bump(1.0))
    trials = before.prior.sample(12, seed=0)
    assert (before.forward(trials)["y"] == after.forward(trials)["y"]).all()
    bayesinv.simulate(before, 2000, tmp_path / "set.nc", 0)
    bayesinv.train(before, "mdn", out=tmp_path, data=tmp_path / "set.nc", **TINY)
    bayesinv.load_network(stated(with_bump(0.0)), "mdn", tmp_path)
    with pytest.raises(InputError, match="another version of the model's code"):
        bayesinv.load_network(after, "mdn", tmp_path)
    with pytest.raises(InputError, match="another noise model"):
        bayesinv.load_network(stated(with_bump(0.0), noise=bayesinv.StudentT(3)), "mdn", tmp_path)
    with pytest.raises(InputError, match="another version of the model's code"):
        read_simulations(after, tmp_path / "set.nc", 2000)
    read_simulations(stated(lambda p: {"y": p["a"] * p["a"]}), tmp_path / "set.nc", 2000)
    assert "2,000 of the 2,000 were run again" in caplog.text


def test_unfinished_simulations_of_the_last_release_are_refused_and_kept(tmp_path):
    (work := tmp_path / ".a.nc.unfinished").mkdir()
    for name in ("progress.json", "data"):
        (work / name).write_text("{}")
    with pytest.raises(InputError, match="an earlier version"):
        bayesinv.simulate(stated(Counted()), 100, tmp_path / "a.nc")
    assert sorted(path.name for path in tmp_path.rglob("*")) == [work.name, "data", "progress.json"]


def test_a_second_simulate_to_the_same_file_is_refused(tmp_path):
    refusals = []

    def forward(p):
        if len(p["a"]) > 20:
            with pytest.raises(InputError, match="another run is at work") as refusal:
                bayesinv.simulate(stated(Counted()), 100, tmp_path / "a.nc")
            refusals.append(refusal)
        return {"y": p["a"] + 1}

    bayesinv.simulate(stated(forward), 100, tmp_path / "a.nc")
    assert refusals and (xr.load_dataset(tmp_path / "a.nc", engine="h5netcdf")["y"] > 1).all()


def test_an_interrupt_during_the_last_sync_keeps_the_simulations(tmp_path, monkeypatch):
    def interrupted(*paths):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(simulation_files, "publish", interrupted)
        bayesinv.simulate(stated(Counted()), 5000, tmp_path / "a.nc")
    bayesinv.simulate(stated(model := Counted()), 5000, tmp_path / "a.nc")
    data = xr.load_dataset(tmp_path / "a.nc", engine="h5netcdf")
    assert model.calls < 250 and (data["y"] == data["a"] ** 2).all() and data["a"].min() > 0


def test_two_commands_choose_different_default_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.nc").touch()
    with (
        options.claimed(None, "a.nc", None) as first,
        options.claimed(None, "a.nc", None) as second,
    ):
        assert (first[0].name, second[0].name) == ("a-2.nc", "a-3.nc")
    assert [path.name for path in tmp_path.iterdir()] == ["a.nc"]


def test_a_result_for_a_full_disk_is_saved_elsewhere(tmp_path, monkeypatch):
    write = results.write_netcdf

    def full(groups, path):
        with files.writing(path):
            if path.name == "a.nc":
                raise OSError(28, "No space left on device")
        write(groups, path)

    monkeypatch.setattr(results, "write_netcdf", full)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(InputError, match=r"No space left.*the result is in") as refusal:
        bayesinv.invert(stated(Counted()), OBSERVED, seed=0, out=tmp_path / "a.nc")
    saved = bayesinv.load_result(str(refusal.value).rpartition(" is in ")[2])
    assert abs(np.median(draws(saved)) - 0.3**0.5) < 0.02


@pytest.mark.skipif(sys.platform == "win32", reason="forks, and sends POSIX signals")
def test_commands_survive_kills_and_a_full_disk():
    """A few of those that ``make test-kills`` makes."""
    words = [sys.executable, ROOT / "tests/kills.py", "4", "invert", "simulate", "catalogue"]
    done = subprocess.run(words, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert done.stdout.count(b"ended with the same result") == 3
