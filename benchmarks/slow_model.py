"""Exact forward calls needed for a KS distance of 0.05 on Ganymede at 1% errors: refine and emcee.

Usage: python benchmarks/slow_model.py [BUDGET] [SEEDS]

Needs: pip install ".[benchmarks]"
"""

import sys

import numpy as np
import pandas as pd
from common import DATA
from peers import ON_GANYMEDE, on_target

import bayesinv
from bayesinv.checks.agreement import ks_distance
from bayesinv.core.target import Target

budget, seeds = (int(x) for x in (sys.argv[1:] + ["7000", "3"][len(sys.argv) - 1 :]))
problem = bayesinv.load_problem("ganymede-paper")
observed = bayesinv.observe(problem, DATA / "ganymede/case1_observed.csv")
reference = pd.read_csv(DATA / "ganymede/case1_posterior.csv.gz")[list(problem.prior.names)]

for seed in range(seeds):
    result = bayesinv.invert(problem, observed, budget=budget, seed=seed)
    distance = max(
        ks_distance(result["posterior"][name].values, x) for name, x in reference.items()
    )
    attrs = result.attrs
    print(
        f"refine: {attrs['forward_calls']:,} calls, KS {distance:.3f}, {attrs['verdict']}, "
        f"efficiency {attrs['importance_efficiency']:.0%}, {attrs['seconds']:.0f} s"
    )

needed = []
for seed in range(seeds):
    target = Target(problem, observed)
    for draws in on_target("emcee", target, seed, **ON_GANYMEDE["emcee"] | {"walkers": 256}):
        if max(map(ks_distance, draws, reference.values.T)) <= 0.05:
            break
    needed.append(target.calls)
print(
    f"emcee, stopped as soon as it is within 0.05: {needed} calls; ratio "
    f"{np.median(needed) / budget:.0f}"
)
