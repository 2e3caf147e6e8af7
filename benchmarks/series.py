"""CPU time and peak memory for a straight line through a long synthetic series.

Usage: python benchmarks/series.py [POINTS ...]

Each inversion runs in a process of its own, with white noise and with noise correlated in time.
"""

import resource
import subprocess
import sys
import tempfile

from common import cpu_seconds, one_core

one_core()
import numpy as np

import bayesinv


def measure(points, kind):
    times = np.linspace(0, 1, points)
    observed = {"t": times, "y": (np.random.default_rng(0).normal(1 + 0.3 * times), 1.0)}
    problem = bayesinv.Problem(
        dict.fromkeys(["level", "slope"], bayesinv.Uniform(-5, 5)),
        lambda p, t: {"y": p["level"][:, None] + p["slope"][:, None] * t},
    )
    noise = bayesinv.CorrelatedInTime("t", (1e-3, 0.1)) if kind == "correlated" else None
    with tempfile.TemporaryDirectory() as folder:
        seconds, result = cpu_seconds(
            lambda: bayesinv.invert(problem, observed, noise=noise, seed=0, out=f"{folder}/r.nc")
        )
    calls, peak = result.attrs["forward_calls"], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(
        f"{points:,} points, {kind}: {result.attrs['verdict']}, {calls:,} calls, {seconds:.1f} s, "
        f"{1e9 * seconds / calls / points:.1f} ns a point and call, {peak / 1e3:.0f} MB"
    )


if sys.argv[-1] in ("white", "correlated"):
    measure(int(sys.argv[1]), sys.argv[2])
else:
    for kind in ("white", "correlated"):
        for points in sys.argv[1:] or ["10000", "100000"]:
            subprocess.run([sys.executable, __file__, points, kind], check=True)
