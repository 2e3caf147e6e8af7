"""The default method beside emcee, PyMC's SMC, nautilus, dynesty and pocoMC, on one core.

Usage: python benchmarks/samplers.py [CASE] [SEEDS] [SECONDS] [PEER ...]

Case 1 has 1% errors and case 2 has Juice's. A peer is stopped the moment that it is as close to
the reference posterior as the default method is at the median, or after SECONDS. Its own
stopping rule is ignored, and its imports are not timed. peers.py states the settings.
Needs: pip install ".[benchmarks]"
"""

import sys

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


def answers(name, seed, **changes):
    settings = peers.ON_GANYMEDE.get(name, {}) | changes
    return peers.on_target(name, Target(problem, observed), seed, **settings)


def distance(draws):
    return max(map(ks_distance, draws, reference.values.T))


def default(seed):
    posterior = bayesinv.invert(problem, observed, seed=seed)["posterior"]
    return np.array([posterior[name].values.ravel() for name in prior.names])


def race(name, seed, goal):
    """The peer's seconds to reach ``goal``, or infinity; and the least distance that it reached."""
    best = np.inf
    for draws, seconds in peers.timed(answers(name, seed), limit):
        if (best := min(best, distance(draws))) <= goal:
            return seconds, best
    return np.inf, best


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


default(0)
ours, goal = efficiency("smc", default)
names = sys.argv[4:] or list(peers.PEERS)
if "emcee" in names:
    efficiency(
        "emcee for 8,000 steps",
        lambda s: next(answers("emcee", s, walkers=256, steps=8000)),
    )
for name in names:
    results = [race(name, seed, goal) for seed in range(seeds)]
    seconds, best = np.median(results, axis=0)
    each = ", ".join(f"{taken:.0f} s (KS {ks:.3f})" for taken, ks in results)
    ratio = f"{seconds / ours:.1f}" if seconds < np.inf else f"over {limit / ours:.0f}"
    print(f"{name}: {each}; {ratio} times the default's time", flush=True)
