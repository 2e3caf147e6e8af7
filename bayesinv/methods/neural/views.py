"""A problem as a network sees it: a few outputs with Gaussian errors, on the same prior.

Weighting by the exact model restores whatever such a view loses.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.data import GaussianData
from bayesinv.core.likelihood import Likelihood
from bayesinv.core.model import Model, Output
from bayesinv.core.prior import Arrays
from bayesinv.core.problem import Problem
from bayesinv.core.target import Target
from bayesinv.methods.job import View
from bayesinv.methods.smc.sampler import solve
from bayesinv.networks.settings import advised_settings

MOST_INPUTS = 64
"""A problem with more outputs than this is summarised."""
_MOST_SUMMARIES = 12
_LEAST_SPREAD = 0.3  # sigmas; a direction that the prior moves less says nothing
_SIMULATIONS = (100, 2000)  # the least and the most from which summaries are found
_SIMULATED_NUMBERS = 10_000_000

Reduction = Callable[[NDArray], NDArray]


class _Reduced(Model):
    """Functions of a problem's predictions, each with an error of 1."""

    def __init__(self, likelihood: Likelihood, reduce: Reduction, size: int) -> None:
        self._likelihood, self._reduce = likelihood, reduce
        self.outputs = {f"summary_{i}": Output() for i in range(size)}

    def __call__(self, values: Arrays) -> Arrays:
        likelihood = self._likelihood
        parts = []
        for some in likelihood.problem.batches(values):
            predictions = likelihood.predictions(likelihood.problem.simulate(some), some)
            with np.errstate(invalid="ignore"):
                parts.append(
                    np.where(likelihood.solved(predictions), self._reduce(predictions), np.nan)
                )
        return dict(zip(self.outputs, np.hstack(parts), strict=True))

    def training(self, kind: str) -> Mapping[str, Any]:
        return advised_settings(self._likelihood.stated.model, kind)


def view_for(target: Target, kind: str, like: Likelihood | None = None) -> View:
    """Summaries are chosen for the data ``like``, if given, so that one network serves both."""
    likelihood, stated = target.likelihood, target.likelihood.stated
    if (
        stated.stochastic
        and kind != "emulator"
        and stated.prior.dimension == target.prior.dimension
    ):
        data = next(each for each in likelihood.given if each.simulated)
        return View(stated, GaussianData.independent(data.names, data.values, 1e-300))
    if likelihood.has_own_terms or not likelihood.fixed_noise:
        draws = solve(target, np.random.default_rng(0), 1000, audited=False).flat
        return misfit_view(likelihood, target.recall_log_likelihood(draws).max())[0]
    if len(target.problem.measurable) > MOST_INPUTS and likelihood.sets:
        return reduced_view(likelihood, *_summaries(target, like or likelihood))
    return View(target.problem, likelihood.gaussian())


def reduced_view(likelihood: Likelihood, reduce: Reduction, values: NDArray) -> View:
    """The view in which ``reduce`` of the predictions is measured as ``values``, each +- 1."""
    model = _Reduced(likelihood, reduce, len(values))
    # A view depends on the data, so no network could be ready for it.
    about = replace(likelihood.stated.about, trains_on_demand=True)
    problem = Problem(likelihood.problem.prior, model, about=about)
    return View(problem, GaussianData.independent(problem.columns, values, 1.0))


def misfit_view(likelihood: Likelihood, best: float) -> tuple[View, Reduction]:
    """Any likelihood, as that of measuring 0 +- 1 for sqrt(2 (peak - log likelihood)).

    The peak is a little above the ``best`` log likelihood known. Also gives that function.
    """

    def misfit(log_likelihood: NDArray) -> NDArray:
        return np.sqrt(2 * (best + 1 - log_likelihood).clip(0, 1e12))

    return reduced_view(likelihood, lambda x: misfit(likelihood(x)[0])[None], np.zeros(1)), misfit


def _summaries(target: Target, like: Likelihood) -> tuple[Reduction, NDArray]:
    """Many points, whitened and projected on the directions that the prior moves most."""
    n = int(np.clip(_SIMULATED_NUMBERS // like.layout.size, *_SIMULATIONS))
    predictions, rows = target.evaluate(target.prior.sample_coordinates(n, 0)).outputs, like.rows
    fits = like(predictions)[0]
    best = like.values - predictions[rows, fits.argmax()]
    predicted = predictions[np.ix_(rows, fits > -np.inf)]
    centre = predicted.mean(axis=1, keepdims=True)
    white = like.whiten(predicted - centre, best)
    axes, sizes, _ = np.linalg.svd(white / np.sqrt(white.shape[1]), full_matrices=False)
    axes = axes[:, : np.clip((sizes > _LEAST_SPREAD).sum(), 1, _MOST_SUMMARIES)].T
    axes *= np.sign(axes @ white[:, :1])  # a singular vector's sign is otherwise arbitrary

    def summarise(points: NDArray) -> NDArray:
        return axes @ like.whiten(points - centre, best)

    return lambda x: summarise(x[rows]), summarise(target.likelihood.values[:, None])[:, 0]
