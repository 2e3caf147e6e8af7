"""NUTS on the emulator: the native PyTensor graph beside torch inside an Op.

Compile times are for a new process, with an empty cache and with the cache that the first left.
"""

import os
import subprocess
import sys
import tempfile

from common import DATA, cpu_seconds, one_core

one_core()
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import torch

import bayesinv
from bayesinv.core.target import Target
from bayesinv.io.arviz import group
from bayesinv.methods.mcmc import graph, nuts
from bayesinv.methods.neural.emulated import EmulatedDensity
from bayesinv.methods.smc import sampler as smc

problem, rng = bayesinv.load_problem("ganymede-paper"), np.random.default_rng(0)
target = Target(problem, bayesinv.observe(problem, DATA / "ganymede/case1_observed.csv"))
surrogate = EmulatedDensity(
    bayesinv.load_network(problem, "emulator"), target.likelihood.gaussian(), target.announce
)
data, starts = graph.whitened(surrogate, smc.solve(target, rng, 2000).coordinates)
seconds, compiled = cpu_seconds(lambda: nuts.compile_model(graph.build_model(surrogate, data)))
if "--compile-only" in sys.argv:
    sys.exit(print(f"{seconds:.1f} s"))

with tempfile.TemporaryDirectory() as cache:
    for state in ("cold", "cached"):
        environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={cache}"}
        command = [sys.executable, __file__, "--compile-only"]
        print(
            f"compiling, {state}:",
            subprocess.check_output(command, env=environment, text=True),
            end="",
        )

nuts.TUNE = 20  # whose gradients are timed but not counted, which favours the peer
seconds, (_, notes) = cpu_seconds(lambda: nuts.run(compiled, starts, 300, 0))
ours = seconds / (1200 * notes["gradients_per_draw"])
print(f"graph: {ours * 1e6:.1f} microseconds a gradient")

# The same posterior, with only the network and its likelihood in torch.
prior, free = problem.prior, problem.prior.free
gaussian = [torch.as_tensor(x) for x in surrogate.gaussian]
likelihood = bayesinv.TorchOp(
    lambda x: surrogate.emulator.log_likelihood_given(
        dict(zip(free, x.unbind(), strict=True)), *gaussian
    ),
    0,
)
with pm.Model():
    unbounded = data["mean"] + pt.dot(data["factor"], pm.Flat("white", shape=len(free)))
    values = graph.parameters(prior, unbounded)
    pm.Potential("p", likelihood(pt.stack([values[n] for n in free])) - 0.5 * pt.sum(unbounded**2))
    step = pm.NUTS(
        max_treedepth=nuts.MOST_DEPTH, early_max_treedepth=nuts.MOST_DEPTH, step_scale=0.03
    )
    options = {"chains": 1, "tune": 0, "initvals": {"white": starts[0]}, "progressbar": False}
    trace = pm.sample(80, step=step, compute_convergence_checks=False, random_seed=0, **options)
stats = group(trace, "sample_stats")
theirs = float(stats["process_time_diff"].sum() / stats["n_steps"].sum())
print(f"torch in an Op: {theirs * 1e6:.0f} microseconds a gradient; ratio {theirs / ours:.0f}")
