"""Effective draws per CPU second: the default method beside well-run vectorised emcee.

Usage: python benchmarks/ganymede_samplers.py [CASE] [SEEDS]
"""

import sys

from common import DATA, cpu_seconds, effective_draws, one_core

one_core()
import emcee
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


def peer(seed, walkers=256):
    """Differential evolution, restarted twice from its better half so that no walker sticks."""
    rng = np.random.default_rng(seed)
    moves = [(emcee.moves.DEMove(gamma0=g), w) for g, w in ((0.5, 0.2), (0.2, 0.5), (0.07, 0.3))]
    sampler = emcee.EnsembleSampler(
        walkers, len(prior.free), lambda x: sum(target(x.T.copy())), moves=moves, vectorize=True
    )
    start = prior.sample_coordinates(walkers, rng).T
    state = emcee.State(start, random_state=np.random.RandomState(seed).get_state())
    for _ in range(2):
        state = sampler.run_mcmc(state, 500, store=False, skip_initial_state_check=True)
        better = np.tile(np.argsort(state.log_prob)[walkers // 2 :], 2)
        state.coords, state.log_prob = state.coords[better], state.log_prob[better]
    sampler.run_mcmc(state, 400, thin_by=20, skip_initial_state_check=True)
    values = prior.reported(prior.values(sampler.get_chain(discard=50, flat=True).T))
    return np.array(list(values.values()))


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
