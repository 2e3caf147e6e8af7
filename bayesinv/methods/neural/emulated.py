"""The posterior with an emulator in place of the forward model."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from bayesinv.core.data import GaussianData
from bayesinv.core.target import Announce
from bayesinv.methods.job import Answer


class EmulatedDensity:
    """A `bayesinv.core.target.Density` whose calls are of the emulator, not the model."""

    calls = failures = 0
    misfit = None

    def __init__(self, emulator: Any, data: GaussianData, announce: Announce) -> None:
        self.prior, self.emulator, self.announce = emulator.problem.prior, emulator, announce
        self.gaussian, points = emulator.gaussian(data), len(data.names)
        self.poor_fit = self.gaussian[2] - 0.5 * points - 3 * np.sqrt(points) - 14

    def log_integral(self, answer: Answer) -> float | None:
        """Of this density, given SMC's answer for it."""
        known = answer.log_evidence
        return None if known is None else known + self.prior.log_acceptance

    def __call__(self, coordinates: NDArray) -> tuple[NDArray, NDArray]:
        values, log_prior = self.prior.evaluate(coordinates)
        inside, log_likelihood = log_prior > -np.inf, np.full_like(log_prior, -np.inf)
        self.calls += int(inside.sum())
        with torch.no_grad():
            parameters = {name: values[name][inside] for name in self.prior.free}
            fit = self.emulator.log_likelihood_given(parameters, *self.gaussian).numpy()
        log_likelihood[inside] = np.fmax(fit, -1e300)
        return log_prior, log_likelihood
