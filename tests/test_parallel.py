"""Local workers give the results of one process, and survive what a model does to them."""

import ctypes
import functools
import importlib
import io
import logging
import os
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import xarray as xr
from support import ROOT, SMALL, Linear

import bayesinv
from bayesinv import InputError, ModelError, Uniform
from bayesinv.execution import parallel, progress, runner
from bayesinv.execution.placement import executing
from bayesinv.execution.runner import Runner

posix = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
PRIOR = {"a": Uniform(0, 1)}
MATRIX = np.random.default_rng(0).normal(size=(30, 7))


def eventually(condition, seconds=60):
    return any(condition() or time.sleep(0.02) for _ in range(50 * seconds))


def start(tmp_path, *words):
    return subprocess.Popen(
        [sys.executable, "-m", "bayesinv", *map(str, words)],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stderr=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A job that a shell runs in the background ignores Ctrl-C, and its children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


@pytest.fixture(scope="module")
def two():
    with executing(2, compiled=False) as executor:
        yield executor


@pytest.mark.parametrize("batched", [True, False])
def test_the_draws_do_not_depend_on_the_workers(two, batched):
    """A product of matrices rounds differently as its batch is cut differently."""
    problem = bayesinv.Problem(
        PRIOR,
        lambda p: {"y": np.cos(np.multiply.outer(p["a"], np.arange(30)) / 30) @ MATRIX},
        batched=batched,
    )
    here, there = (
        bayesinv.invert(problem, {"y[0]": (-2.0, 3.0)}, seed=1, draws=400, workers=workers)
        for workers in (1, two)
    )
    for group in ("posterior", "predictions"):
        xr.testing.assert_identical(here[group].dataset, there[group].dataset)
    assert here.attrs["forward_calls"] == there.attrs["forward_calls"]


def test_threads_do_not_change_a_built_in_models_simulations(ganymede, tmp_path):
    for workers in (1, 3):
        bayesinv.simulate(ganymede, 30_000, tmp_path / f"{workers}.nc", 0, workers=workers)
    sets = (xr.load_dataset(path, engine="h5netcdf") for path in tmp_path.iterdir())
    xr.testing.assert_identical(*sets)


@pytest.mark.parametrize("unpicklable", ["", "LOCK = threading.Lock()"])
def test_a_model_may_import_the_file_beside_it(two, tmp_path, monkeypatch, unpicklable):
    name = f"sibling{len(unpicklable)}"
    (tmp_path / f"{name}.py").write_text(f"import threading\n{unpicklable}\nG = 2.0")
    monkeypatch.syspath_prepend(tmp_path)
    sibling = importlib.import_module(name)
    if not unpicklable:
        sibling.G = 3.0  # a worker that imported the file afresh would not know
    problem = bayesinv.Problem(PRIOR, lambda p: {"y": sibling.G * p["a"], "pid": os.getpid()})
    values = problem.prior.sample(300, seed=0)
    y, pid = Runner(two)(problem, values)
    assert (y == sibling.G * values["a"]).all() and os.getpid() not in pid


def test_a_function_that_keeps_a_cache_can_be_sent(two):
    @functools.cache
    def factorial(n):
        return n * factorial(n - 1) if n else 1

    problem = bayesinv.Problem(PRIOR, lambda p: {"y": factorial(4) * p["a"]})
    assert Runner(two)(problem, {"a": np.array([2.0])}).item() == 48


def test_workers_calibrate_with_a_network_that_was_trained_here(two, tmp_path):
    problem = Linear.problem()
    bayesinv.train(problem, "mdn", out=tmp_path, **SMALL | {"steps": 30, "simulations": 500})
    settings = {"truths": 10, "raw": True, "seed": 0, "networks": tmp_path}
    here, there = (bayesinv.calibrate(problem, "mdn", workers=x, **settings) for x in (1, two))
    xr.testing.assert_identical(here, there)


def test_workers_are_kept_busy_by_models_of_unequal_length(two):
    def forward(p):
        time.sleep(1.0 if p["a"] > 2 else 0.02 * (p["a"] > 1))
        return {"pid": os.getpid()}

    problem, run = bayesinv.Problem(PRIOR, forward, batched=False), Runner(two)
    run(problem, {"a": np.full(20, 1.5)})
    (pid,) = run(problem, {"a": np.r_[np.full(30, 1.5), 3.0, np.full(69, 1.5)]})
    assert (pid == pid[30]).sum() < 40  # the other worker took more than its half


FAULTS = {
    "crashed": lambda: ctypes.string_at(0),
    "exited with status 0": lambda: os._exit(0),
    "ran past the time limit of 1 s": lambda: time.sleep(60),
    "SystemExit": lambda: sys.exit(),
    "NameError": lambda: undefined,  # noqa: F821
}


@posix
@pytest.mark.parametrize(("fault", "batched"), [*((x, False) for x in FAULTS), ("crashed", True)])
def test_a_fault_in_a_worker_names_its_model(two, fault, batched):
    act = FAULTS[fault]

    def forward(p):
        if np.any(p["a"] > 1):
            act()
        return {"y": p["a"]}

    problem, a = bayesinv.Problem(PRIOR, forward, batched=batched), np.linspace(0, 1, 100)
    a[70] = 1.2345
    with pytest.raises(ModelError, match=rf"{fault}.*\(at a = 1.2345\)") as caught:
        Runner(two, time_limit=1 if "limit" in fault else None)(problem, {"a": a})
    assert caught.value.parameters == {"a": 1.2345}
    assert ("undefined" in caught.value.trace) == (fault == "NameError")


@posix
def test_a_crash_costs_only_its_own_model(two, tmp_path):
    log, mended = tmp_path / "calls", tmp_path / "mended"

    def forward(p):
        time.sleep(0.004)
        if 0.37 < p["a"] < 0.375 and not mended.exists():
            os._exit(1)
        with log.open("a") as file:
            file.write(".")
        return {"y": p["a"]}

    problem = bayesinv.Problem(PRIOR, forward, batched=False)
    with pytest.raises(ModelError, match=r"a = 0\.37"):
        bayesinv.simulate(problem, 1000, tmp_path / "a.nc", 2, workers=two)
    mended.touch()
    before = log.stat().st_size
    bayesinv.simulate(problem, 1000, tmp_path / "a.nc", 2, workers=two)
    assert before > 300 and log.stat().st_size - before < 1000 - 150
    data = xr.load_dataset(tmp_path / "a.nc", engine="h5netcdf")
    assert (data["y"] == data["a"]).all() and len(np.unique(data["a"])) == 1000


def test_a_worker_that_is_killed_once_loses_nothing(two, tmp_path):
    here, mark = os.getpid(), tmp_path / "killed"

    def forward(p):
        if os.getpid() != here and not mark.exists():
            mark.touch()
            os._exit(9)
        return {"y": p["a"] ** 2}

    problem, a = bayesinv.Problem(PRIOR, forward), np.linspace(0, 1, 200)
    assert (Runner(two)(problem, {"a": a})[0] == a**2).all() and mark.exists()


SCRIPT = """
import ctypes, os, time, bayesinv
def forward(p):
    if 0.4 < p["a"] < 0.41:
        {}
    return {{"y": p["a"]}}
problem = bayesinv.Problem({{"a": bayesinv.Uniform(0, 1)}}, forward, batched=False)
"""
COMPILED = """
import ctypes, ctypes.util, bayesinv
library = ctypes.CDLL(ctypes.util.find_library("m"))
library.sqrt.restype, library.sqrt.argtypes = ctypes.c_double, [ctypes.c_double]
def forward(p):
    return {"y": library.sqrt(p["a"])}
problem = bayesinv.Problem({"a": bayesinv.Uniform(0, 1)}, forward, batched=False)
"""
SIMULATE = ["simulate", "my.py:problem", "-n", 2000, "--out", "a.nc"]


@posix
def test_a_script_with_a_compiled_library_runs_on_workers(command, tmp_path):
    (tmp_path / "compiled.py").write_text(COMPILED)
    assert command("simulate", "compiled.py:problem", *SIMULATE[2:], "--workers", 2).status == 0
    data = xr.load_dataset(tmp_path / "a.nc", engine="h5netcdf")
    assert (data["y"] == np.sqrt(data["a"])).all()


@pytest.mark.skipif(sys.platform != "linux", reason="calls the C library")
@pytest.mark.parametrize("fault", ["ctypes.string_at(0)", "ctypes.CDLL(None).exit(0)"])
def test_a_crash_without_workers_names_its_model(tmp_path, fault):
    (tmp_path / "my.py").write_text(SCRIPT.format(fault))
    process = start(tmp_path, *SIMULATE)
    error = process.communicate()[1]
    assert process.returncode not in (0, 3) and "a = 0.40" in error and "in forward" in error


@posix
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_no_worker_outlives_an_interrupted_run(tmp_path, how):
    hang = 'open(f"{os.getpid()}.pid", "w").close(); ctypes.PyDLL(None).sleep(600)'
    (tmp_path / "my.py").write_text(
        SCRIPT.format(hang if sys.platform == "linux" else "time.sleep(600)")
    )
    process = start(tmp_path, *SIMULATE, "--workers", 2)
    assert eventually(lambda: len(list(tmp_path.glob("*.pid"))) == 2)
    workers = [psutil.Process(int(path.stem)) for path in tmp_path.glob("*.pid")]
    started = time.monotonic()
    if how == "SIGINT":
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    else:
        process.kill()
    process.wait()
    assert time.monotonic() - started < 2 and process.returncode != 0
    assert eventually(
        lambda: not any(x.is_running() and x.status() != "zombie" for x in workers), 5
    )
    assert "Traceback" not in process.communicate()[1]
    assert (tmp_path / ".a.nc.unfinished").exists()


@pytest.mark.parametrize(
    "bad", [{"workers": 0}, {"workers": 1.5}, {"workers": "two"}, {"time_limit": 0}]
)
def test_bad_settings_are_refused_with_nothing_written(tmp_path, ganymede, bad):
    with pytest.raises(InputError, match=r"workers|time limit"):
        bayesinv.simulate(ganymede, 10, tmp_path / "new" / "a.nc", **bad)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("workers", "said"), [(None, 1), (1, 0)])
def test_a_slow_model_is_told_once_about_workers(tmp_path, monkeypatch, caplog, workers, said):
    monkeypatch.setattr(runner, "_ADVISE_AFTER", 0.1)
    monkeypatch.setattr(runner, "cores", lambda: 8)
    problem = bayesinv.Problem(PRIOR, lambda p: {"y": time.sleep(0.01) or p["a"]}, batched=False)
    with caplog.at_level(logging.WARNING):
        bayesinv.simulate(problem, 150, tmp_path / "a.nc", workers=workers)
    assert caplog.text.count("--workers 8") == said


def test_a_containers_quota_limits_the_cores(monkeypatch):
    monkeypatch.setattr("loky.backend.context._cpu_count_cgroup", lambda count: 1)
    assert parallel.cores() == 1


@pytest.mark.parametrize("place", ["log", "terminal", "notebook"])
def test_progress_shows_the_stage_the_calls_and_the_time_left(monkeypatch, place):
    class Screen(io.StringIO):
        __module__ = "ipykernel.iostream" if place == "notebook" else __name__

        def isatty(self):
            return place == "terminal"

    screen = Screen()
    for stream in ("stderr", "stdout"):
        monkeypatch.setattr(sys, stream, screen)
    monkeypatch.setenv("TERM", "xterm")
    with progress.Progress():
        pass
    assert not screen.getvalue()  # a quick run shows nothing
    for name in ("_BAR_AFTER", "_LINE_AFTER"):
        monkeypatch.setattr(progress, name, 0.01)
    with progress.Progress("Tempering") as shown:
        shown.calls = 1234
        shown.announce("Tempering", 0.5)
        assert eventually(lambda: "Tempering: 50%, 1,234 calls" in screen.getvalue())
    text = screen.getvalue()
    assert "left" in text and ("#####-----" in text) == (place != "log")
    assert ("\x1b" in text) == (place == "terminal") and ("\r" in text) == (place != "log")
