"""Synthetic data from models drawn from the prior, with noise just as the likelihood states it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.data import Observations
from bayesinv.core.errors import InputError
from bayesinv.core.model import LOG_LIKELIHOOD
from bayesinv.core.noise import Proportional
from bayesinv.core.prior import Arrays, select
from bayesinv.core.problem import Problem, Run
from bayesinv.core.target import Target
from bayesinv.io.observations import Observed, data_sets
from bayesinv.methods.neural.views import MOST_INPUTS
from bayesinv.workflows.solving import carefully

_SIZING_DRAWS = 200


def synthetic_data(
    problem: Problem, errors: float | Observed, n: int, seed: int, run: Run = Problem.simulate
) -> tuple[Arrays, Callable[[int], Target]]:
    """``n`` true models that have a solution, and a function that gives each one's posterior."""
    if LOG_LIKELIHOOD in problem.shapes:
        raise InputError("a log likelihood alone cannot make data to calibrate on; add a simulator")
    relative = errors if isinstance(errors, int | float) else None
    if relative is not None and not 0 < relative <= 1:
        raise InputError(f"a relative error must be above 0 and at most 1, not {errors}")
    if relative is None and not problem.stochastic:
        data = data_sets(problem, errors)
    else:
        data = [Observations.plain(problem.measurable, *np.ones((2, len(problem.measurable))))]
    if problem.stochastic:
        return _simulated(problem, data[0], n, seed, run)
    if any(each.bars.limits.any() for each in data):
        raise InputError("a limit does not say how its data arise; calibrate on measurements")
    if not any(each.names for each in data):
        raise InputError("there is nothing to measure; give errors like those of your data")
    template = Target(problem, data, run)
    template, coordinates = carefully(lambda x: (x, _solved(x, n, seed)), template)
    likelihood = template.likelihood
    if relative:
        sizing = template.recall(_solved(template, min(_SIZING_DRAWS, template.batch), seed + 1))[
            likelihood.rows
        ]
        floors = 0.01 * sizing.std(axis=1) + 1e-300  # for an observable that passes through zero
        typical = relative * np.maximum(np.median(np.abs(sizing), axis=1), floors)

    def target_of(i: int) -> Target:
        truth, sets = template.recall(coordinates[:, [i]]), [x.measured for x in likelihood.sets]
        exact = truth[likelihood.rows, 0]
        # With many points, a network serves only one set of error bars.
        proportional = bool(relative) and len(exact) <= MOST_INPUTS
        if relative:
            sigmas = relative * np.maximum(np.abs(exact), floors) if proportional else typical
            sets = [replace(sets[0], bars=sets[0].bars._replace(sigmas=sigmas))]
        noise = likelihood.with_data(sets).noise(truth, np.random.default_rng([seed, 1, i]))
        values = np.split(exact + noise[:, 0], np.cumsum([len(each.names) for each in sets]))
        sets = [replace(each, values=x) for each, x in zip(sets, values, strict=False)]
        if relative and proportional:
            # Error bars taken from the truth would give it away, so they follow the model.
            stated = Proportional(likelihood.sets[0].noise, relative, floors, values[0])
            bars = sets[0].bars._replace(sigmas=stated.sigmas(values[0][:, None])[:, 0])
            sets = [replace(sets[0], noise=stated, bars=bars)]
        return template.fresh(likelihood.with_data(sets))

    return template.prior.parameters(coordinates), target_of


def _solved(target: Target, n: int, seed: int) -> NDArray:
    rng = np.random.default_rng([seed, 0])

    def attempt(size: int) -> NDArray:
        coordinates = target.prior.propose(rng, size)
        return coordinates[:, target(coordinates)[1] > -np.inf]

    return target.prior.gather(attempt, n)


def _simulated(
    problem: Problem, template: Observations, n: int, seed: int, run: Run
) -> tuple[Arrays, Callable[[int], Target]]:
    """The user's simulator adds the noise."""
    rng = np.random.default_rng([seed, 0])

    def attempt(size: int) -> NDArray:
        coordinates = problem.prior.sample_coordinates(size, rng)
        outputs = run(problem, problem.prior.parameters(coordinates))
        return coordinates[:, np.isfinite(outputs).all(axis=0)]

    true = problem.prior.parameters(problem.prior.gather(attempt, n))

    def target_of(i: int) -> Target:
        values = run(problem, select(true, slice(i, i + 1)))[:, 0]
        return Target(problem, replace(template, values=values, simulated=True), run)

    return true, target_of
