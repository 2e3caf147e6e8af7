"""How well workers are used: two against one, beside emcee and dynesty; and a Dask cluster of 32.

Usage: python benchmarks/workers.py [local] [cluster]

"local" needs two idle cores. The model is pure Python that computes for a set time. The 1 ms
inversions run to their end. At 100 ms one would take an hour, so each sampler is stopped after a
set time and its calls a second are compared, from its first call onward.
"""

import os
import sys
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import multiprocessing

import numpy as np

import bayesinv

PRIOR = {"a": bayesinv.Uniform(-5, 5), "b": bayesinv.Uniform(-5, 5)}
WINDOW = 10.0  # seconds for which a run that is stopped is timed


class StopError(Exception):
    pass


class Model:
    """Burns or sleeps, and logs when each call began and ended."""

    def __init__(self, log, seconds, window=None):
        self.log, self.seconds, self.window, self.armed = log, seconds, window, False

    def __call__(self, x):
        if self.armed:
            began = time.time()
            if self.seconds:
                end = time.thread_time() + self.seconds
                while time.thread_time() < end:
                    sum(range(500))
            else:
                time.sleep(0.1 + 0.9 * (1e5 * x[0] % 1))
            with open(self.log, "a+") as log:  # noqa: PTH123
                log.write(f"{began} {time.time()}\n")
                log.seek(0)
                if self.window and began > float(log.readline().split()[0]) + self.window:
                    raise StopError
        return -0.5 * (x[0] ** 2 + x[1] ** 2)

    def calls(self):
        """When each began and ended, in seconds from the first."""
        times = np.loadtxt(self.log, ndmin=2)
        Path(self.log).unlink()
        return times - times.min()


def ours(model, workers):
    model.armed = False  # for the trial calls
    problem = bayesinv.likelihood_problem(PRIOR, lambda p: model((p["a"], p["b"])), batched=False)
    model.armed = True
    with tempfile.TemporaryDirectory() as folder:
        bayesinv.invert(problem, {}, seed=0, workers=workers, checkpoint=folder)


def with_pool(run):
    def sampler(model, workers):
        model.armed = True
        if workers == 1:
            return run(model, None)
        with multiprocessing.Pool(workers) as pool:
            return run(model, pool)

    return sampler


def emcee(model, pool):
    from emcee import EnsembleSampler

    start = np.random.default_rng(0).normal(size=(32, 2))
    EnsembleSampler(32, 2, model, pool=pool).run_mcmc(start, 10**5, store=False)


def cube(u):
    return 10 * u - 5


def dynesty(model, pool):
    from dynesty import NestedSampler

    live = 500 if model.seconds < 0.01 else 30  # so that the window reaches past the first draws
    shared = {"pool": pool, "queue_size": 2} if pool else {}
    sampler = NestedSampler(model, cube, 2, live, rstate=np.random.default_rng(0), **shared)
    sampler.run_nested(dlogz=1e-9, print_progress=False)


def timed(sampler, model, workers):
    """The wall time, and the calls."""
    started = time.perf_counter()
    with Path(os.devnull).open("w") as null, redirect_stdout(null), redirect_stderr(null):
        try:
            sampler(model, workers)
        except (StopError, bayesinv.ModelError) as error:
            if "StopError" not in repr(error):
                raise
    return time.perf_counter() - started, model.calls()


def local(log):
    (one, calls), (two, _) = (timed(ours, Model(log, 0.001), n) for n in (1, 2))
    print(f"1 ms, bayesinv, all {len(calls):,} calls: {one:.1f} s, {two:.1f} s: {one / two:.2f}")
    peers = {"emcee": with_pool(emcee), "dynesty": with_pool(dynesty)}
    for seconds, window, samplers in ((0.001, 4, peers), (0.1, WINDOW, {"bayesinv": ours} | peers)):
        for name, sampler in samplers.items():
            logs = (timed(sampler, Model(log, seconds, window), n)[1] for n in (1, 2))
            one, two = (busy(calls, window, count=True) for calls in logs)
            print(
                f"{1000 * seconds:g} ms, {name}: {one:.1f} and {two:.1f} calls/s: {two / one:.2f}",
                flush=True,
            )


def busy(calls, end, count=False):
    """The mean number of calls under way before ``end``; or the calls finished each second."""
    inside = calls.clip(0, end) @ [-1, 1]
    return (inside / (calls @ [-1, 1]) if count else inside).sum() / end


def cluster(log, window=600):
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=4, threads_per_worker=8, **options) as dask, Client(dask) as client:
        calls = timed(ours, Model(log, None, window), client)[1]
    end = min(window, calls.max())
    print(f"32 Dask threads, {len(calls):,} calls in {end:.0f} s: {busy(calls, end) / 32:.1%} busy")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        timed(ours, Model(f"{temporary}/calls", 1e-9), 1)  # which loads and compiles everything
        for part in sys.argv[1:] or ["local"]:
            {"local": local, "cluster": cluster}[part](f"{temporary}/calls")
