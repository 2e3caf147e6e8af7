"""For a slow forward model: the exact posterior within a budget of calls.

An emulator is trained on draws from the prior, then retrained on draws from its own posterior,
under error bars that shrink to the true ones. The last of the calls weight its posterior's draws.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bayesinv.checks.verdict import Check
from bayesinv.core.errors import InputError
from bayesinv.core.simulations import Simulations
from bayesinv.core.target import Target
from bayesinv.execution.progress import progress
from bayesinv.methods.job import CHAINS, Answer, Job
from bayesinv.methods.neural.correction import MOST_PARETO_K, NetworkDraws
from bayesinv.methods.neural.emulated import EmulatedDensity
from bayesinv.methods.smc import sampler as smc
from bayesinv.networks.emulator import Emulator
from bayesinv.networks.loop import fit, seeded
from bayesinv.networks.settings import settings_for

DEFAULT_BUDGET = 10_000
_PRIOR_SHARE = 0.15
_ROUND_SHARE = 0.1
_WIDENINGS = (6.0, 2.5, 1.5)  # of the error bars, in each round
_STEPS_EACH = 150  # for each parameter


def sample(job: Job) -> Iterator[Answer]:
    target, rng, budget = job.target, job.rng, job.budget or DEFAULT_BUDGET
    steps = int(np.clip(_STEPS_EACH * target.prior.dimension, 400, 3000))
    # A cut on an output costs a call to decide, so the emulator learns it as it learns failures.
    uncut = target.problem.replace(prior=target.prior.without_cuts())
    data = target.likelihood.gaussian()

    def surrogate(emulator: Emulator, widening: float) -> EmulatedDensity:
        return EmulatedDensity(
            emulator, data._replace(sigmas=widening * data.sigmas), target.announce
        )

    with progress("Refining an emulator", len(_WIDENINGS) + 1) as advance:
        rounds = [
            _simulate(target, uncut.prior.sample_coordinates(int(_PRIOR_SHARE * budget), rng))
        ]
        if rounds[0].solved.sum() < 50:
            raise InputError(
                "almost no model has a solution; narrow the prior, or raise the budget"
            )
        for widening in (*_WIDENINGS, 1.0):
            with seeded(seed := int(rng.integers(2**31))):
                emulator = Emulator(uncut, settings_for("emulator", {"steps": steps, "batch": 256}))
            _train(emulator, rounds, seed)
            advance(1)
            if widening > 1:
                draws = smc.solve(
                    surrogate(emulator, widening), rng, draws=int(_ROUND_SHARE * budget)
                ).flat
                rounds.append(_simulate(target, draws[:, rng.permutation(draws.shape[1])]))

    density = surrogate(emulator, 1.0)
    proposed = smc.solve(density, rng, (budget - target.calls) // CHAINS * CHAINS)
    log_density = np.add(*density(proposed.flat)).reshape(CHAINS, -1)
    weighed = NetworkDraws(job, Answer(proposed.coordinates, log_density=log_density))
    if not weighed.valid.any(axis=1).all():
        yield _nearest(job, rounds)
        return
    answer = weighed.by_importance()
    shape = answer.notes["pareto_k"]
    poor = f"the emulator is too poor to be corrected (Pareto k {shape:.2f}); raise the budget"
    checks = (
        *proposed.checks,
        Check("pareto_k", shape < MOST_PARETO_K, poor, shape, MOST_PARETO_K),
    )
    yield replace(answer, notes=answer.notes | weighed.notes | {"budget": budget}, checks=checks)


def _nearest(job: Job, rounds: list[Simulations]) -> Answer:
    """The best models that were run, for when the emulator points to where there is no solution."""
    known = Simulations.join([part.select(part.solved) for part in rounds])
    fits = job.target.recall_log_likelihood(known.coordinates)
    best = np.argsort(-fits)[np.arange(CHAINS * job.per_chain()) % min(100, len(fits))]
    return Answer(
        known.coordinates[:, best].reshape(len(known.coordinates), CHAINS, -1),
        notes={"stand_in": "the best models that were run"},
        checks=(
            Check("pareto_k", False, "the emulator is too poor to be corrected; raise the budget"),
        ),
    )


def _simulate(target: Target, coordinates: NDArray) -> Simulations:
    _, log_likelihood, outputs, run = target.evaluate(coordinates)
    return Simulations(
        coordinates[:, run],
        np.where(log_likelihood[run] > -np.inf, outputs[: target.problem.layout.size], np.nan),
    )


def _train(emulator: Emulator, rounds: list[Simulations], seed: int) -> None:
    """The newest round counts twice, and a held-out part of it gives the emulator's error."""
    held = max(20, rounds[-1].outputs.shape[1] // 10)
    test, newest = rounds[-1].select(slice(held)), rounds[-1].select(slice(held, None))
    training = Simulations.join([*rounds[:-1], newest, newest])
    emulator.adapt(training)
    fit(emulator, emulator.rows(training), emulator.rows(test), seed)
    emulator.assess(test)
