"""The default method beside emcee, PyMC's SMC, nautilus and pocoMC, on one core and one model.

Usage: python benchmarks/samplers.py [CASE] [SEEDS] [SECONDS] [PEER ...]

Case 1 has 1% errors and case 2 has Juice's. A peer is stopped the moment that it is as close to
the reference posterior as the default method is at the median, or after SECONDS. It makes no check
of its own convergence, and its imports are not timed. Needs: pip install ".[benchmarks]"
"""

import contextlib
import io
import signal
import sys
import time

from common import DATA, cpu_seconds, effective_draws, one_core

one_core()
import numpy as np
import pandas as pd
import peers

import bayesinv
from bayesinv.checks.agreement import ks_distance
from bayesinv.core.target import Target

case, seeds, limit = (int(x) for x in (sys.argv[1:4] + ["1", "5", "120"][len(sys.argv) - 1 :]))
problem = bayesinv.load_problem("ganymede-paper")
prior = problem.prior
observed = bayesinv.observe(problem, DATA / f"ganymede/case{case}_observed.csv")
reference = pd.read_csv(DATA / f"ganymede/case{case}_posterior.csv.gz")[list(prior.names)]


class OutOfTime(BaseException):
    pass


def give_up(*_):
    raise OutOfTime


def table(coordinates):
    return np.array(list(prior.parameters(coordinates).values()))


def distance(draws):
    return max(map(ks_distance, draws, reference.values.T))


def default(seed):
    posterior = bayesinv.invert(problem, observed, seed=seed)["posterior"]
    return np.array([posterior[name].values.ravel() for name in prior.names])


def race(peer, seed, goal):
    """The peer's seconds to reach ``goal``, or infinity; and the least distance that it reached."""
    seconds, best, answers = 0.0, np.inf, peer(Target(problem, observed), seed)
    quiet = io.StringIO()  # emcee prints whatever stops it
    try:
        while best > goal and seconds < limit:
            signal.setitimer(signal.ITIMER_PROF, limit - seconds)
            with contextlib.redirect_stdout(quiet), contextlib.redirect_stderr(quiet):
                started, coordinates = time.process_time(), next(answers)
            signal.setitimer(signal.ITIMER_PROF, 0)
            seconds += time.process_time() - started
            best = min(best, distance(table(coordinates)))
    except OutOfTime:
        pass
    return seconds if best <= goal else np.inf, best


def efficiency(name, method):
    times, runs = zip(*(cpu_seconds(lambda s=s: method(s)) for s in range(10)), strict=True)
    distances = [distance(run) for run in runs]
    print(
        f"{name}, 10 seeds: {np.median(times):.1f} s, KS {np.median(distances):.3f} (at worst "
        f"{max(distances):.3f}), {effective_draws(runs).mean() / np.mean(times):,.0f} effective "
        "draws a second",
        flush=True,
    )
    return np.median(times), np.median(distances)


signal.signal(signal.SIGPROF, give_up)
default(0)
ours, goal = efficiency("smc", default)
names = sys.argv[4:] or list(peers.PEERS)
if "emcee" in names:
    efficiency(
        "emcee for 8,000 steps",
        lambda s: table(next(peers.emcee(Target(problem, observed), s, steps=8000))),
    )
for name in names:
    results = [race(peers.PEERS[name], seed, goal) for seed in range(seeds)]
    seconds, best = np.median(results, axis=0)
    each = ", ".join(f"{taken:.0f} s (KS {ks:.3f})" for taken, ks in results)
    ratio = f"{seconds / ours:.1f}" if seconds < np.inf else f"over {limit / ours:.0f}"
    print(f"{name}: {each}; {ratio} times the default's time", flush=True)
