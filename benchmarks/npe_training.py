"""Time to the validation loss of sbi's default trainer, on the same simulations and held-out data.

Usage: python benchmarks/npe_training.py [SIMULATIONS]
"""

import contextlib
import io
import os
import sys
import tempfile

from common import cpu_seconds, one_core

one_core()
import numpy as np
import torch
from sbi.inference import NPE

import bayesinv
from bayesinv.core.simulations import draw_block
from bayesinv.networks import loop
from bayesinv.networks.settings import settings_for
from bayesinv.networks.store import build

n = int(sys.argv[1]) if len(sys.argv) > 1 else 50_000
problem, rng = bayesinv.load_problem("ganymede-paper"), np.random.default_rng(0)
simulations, held_out = draw_block(problem, n, rng), draw_block(problem, 10_000, rng)


def measured(models):
    """Unbounded parameters, and observables with 1% noise."""
    noisy = models.outputs * (1 + 0.01 * rng.standard_normal(models.outputs.shape))
    return torch.tensor(problem.prior.to_unbounded(models.coordinates).T).float(), torch.tensor(
        noisy.T
    )


theta, x = measured(held_out)
torch.manual_seed(0)
with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
    os.chdir(folder)  # sbi writes logs where it runs
    trainer = NPE(show_progress_bars=False).append_simulations(
        *(a.float() for a in measured(simulations))
    )
    theirs, estimator = cpu_seconds(trainer.train)
with torch.no_grad():
    goal = estimator.loss(theta, x.float()).mean().item()
print(f"sbi's defaults on {n:,} simulations: loss {goal:.2f} after {theirs:.0f} s")

for steps in (100, 150, 200, 300, 500, 800, 1500, 3000):

    def ours(steps=steps):
        network = build("npe", problem, settings_for("npe", {"steps": steps}))
        training, validation = (simulations.select(s) for s in (slice(n // 10, n), slice(n // 10)))
        network.adapt(training)
        loop.fit(network, network.rows(training), network.rows(validation), seed=0)
        return network

    seconds, network = cpu_seconds(ours)
    with torch.no_grad():
        context = network.encode(x, 0.01 * x.abs(), torch.ones_like(x, dtype=torch.bool))
        loss = -network.log_prob(theta, context).mean().item()
    print(f"{steps} steps: loss {loss:.2f} after {seconds:.1f} s, {seconds / theirs:.1%} of that")
    if loss <= goal:
        break
