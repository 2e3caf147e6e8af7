"""Forked workers give the results of threads, and leave nothing behind."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import xarray as xr

import bayesinv
from bayesinv import InputError
from bayesinv.execution import parallel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
WAITING = """
import os, time
from bayesinv.execution import parallel
def wait(_):
    open(f"{os.getpid()}.pid", "w").close()
    for _ in range(6000):
        parallel.check_cancelled()
        time.sleep(0.01)
parallel.cores = lambda: 2
parallel.map_cores(wait, range(4), fork=True)
"""


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(parallel, "cores", lambda: 2)


def in_a_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_it_forks_only_when_allowed_and_alone():
    def processes(fork=True):
        return set(parallel.map_cores(lambda _: os.getpid(), range(4), fork))

    assert os.getpid() not in processes()
    assert processes(fork=False) == in_a_thread(processes) == {os.getpid()}


def test_a_workers_error_is_the_callers():
    def refuse(item):
        raise InputError(f"not {item}")

    with pytest.raises(InputError, match="not 0"):
        parallel.map_cores(refuse, range(4), fork=True)


@pytest.mark.parametrize("method", ["smc", "emcee"])
def test_forks_after_torch_equal_threads(ganymede, method):
    def solve():
        return bayesinv.invert(ganymede, {"moi": (0.3115, 0.0028)}, method, seed=0, draws=400)

    before = torch.get_num_threads()
    torch.set_num_threads(2)
    torch.ones(2000, 2000).exp().sum()  # which starts the threads that a fork could wait on
    try:
        forked, threaded = solve(), in_a_thread(solve)
    finally:
        torch.set_num_threads(before)
    xr.testing.assert_identical(forked["posterior"].dataset, threaded["posterior"].dataset)
    assert forked.attrs["forward_calls"] == threaded.attrs["forward_calls"] > 100_000


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_its_parent(tmp_path, how):
    def eventually(condition):
        return any(condition() or time.sleep(0.02) for _ in range(1000))

    def running(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
        except OSError:
            return False

    with subprocess.Popen(
        [sys.executable, "-c", WAITING],
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as parent:
        assert eventually(lambda: len(list(tmp_path.iterdir())) == 2)
        workers = [path.stem for path in tmp_path.iterdir()]
        assert all(map(running, workers))
        parent.send_signal(how)
        assert eventually(lambda: not any(map(running, workers)))
