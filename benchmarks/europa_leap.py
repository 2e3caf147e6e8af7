"""LEAP's test case: solver-made data on real trajectories, with white noise, inverted its way.

Usage: python benchmarks/europa_leap.py MAGNETOMETER_FILE ...
"""

import sys
from dataclasses import replace

import numpy as np

import bayesinv
from bayesinv.problems.europa import analyses, flybys, magnetometer

problem = bayesinv.load_problem("europa-paper")
for path in sys.argv[1:]:
    real = magnetometer.read_flyby(path).within(8.0)
    background = real.background()[real.radius.argmin()]
    plan = replace(real, field=np.tile(background, (len(real.time), 1)), anchors=None)
    result = bayesinv.invert(
        problem, flybys.synthetic_flyby(plan, analyses.NOMINAL, seed=0), seed=0
    )
    found = (result["posterior"][name].values for name in problem.prior.free)
    print(real.name, result.attrs["verdict"], *(f"{x.mean():.3g} +- {x.std():.2g};" for x in found))
