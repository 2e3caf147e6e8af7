"""Effective draws per CPU second: the default method beside well-run vectorised emcee.

Usage: python benchmarks/ganymede_samplers.py [CASE] [SEEDS]
"""

import sys

from common import DATA, cpu_seconds, effective_draws, one_core, run_emcee

one_core()
import numpy as np
import pandas as pd

import bayesinv
from bayesinv.checks.agreement import ks_distance
from bayesinv.core.target import Target

case, seeds = (int(x) for x in (sys.argv[1:] + ["1", "16"][len(sys.argv) - 1 :]))
problem = bayesinv.load_problem("ganymede-paper")
prior = problem.prior
observed = bayesinv.observe(problem, DATA / f"ganymede/case{case}_observed.csv")
reference = pd.read_csv(DATA / f"ganymede/case{case}_posterior.csv.gz")[list(prior.names)]
target = Target(problem, observed)


def default(seed):
    posterior = bayesinv.invert(problem, observed, seed=seed)["posterior"]
    return np.array([posterior[name].values.ravel() for name in prior.names])


def peer(seed):
    return next(run_emcee(target, seed, rounds=1, steps=8000))


default(0)
rates = {}
for name, method in (("smc", default), ("emcee", peer)):
    times, runs = zip(*(cpu_seconds(lambda s=s, m=method: m(s)) for s in range(seeds)), strict=True)
    ess = effective_draws(runs)
    rates[name] = ess.mean() / np.mean(times)
    ks = [max(map(ks_distance, run, reference.values.T)) for run in runs]
    print(
        f"{name}: {np.mean(times):.2f} s a run, {ess.mean():,.0f} effective draws (least "
        f"{ess.min():,.0f}), {rates[name]:,.0f} a second; "
        f"KS {np.median(ks):.3f}, at worst {max(ks):.3f}"
    )
print(f"ratio: {rates['smc'] / rates['emcee']:.1f}")
