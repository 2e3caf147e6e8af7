"""The posterior with an emulator in place of the forward model."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from bayesinv.core.target import Target


class Surrogate:
    """A `Density` that never calls the forward model."""

    calls = failures = 0
    misfit = None
    forkable = False  # torch's threads would hang

    def __init__(self, view: Target, emulator: Any) -> None:
        self.prior, self.poor_fit, self.emulator = view.prior, view.poor_fit, emulator
        self.gaussian = emulator.gaussian(view.observations)

    def __call__(self, coordinates: NDArray) -> tuple[NDArray, NDArray]:
        values, log_prior = self.prior.evaluate(coordinates)
        inside, log_likelihood = log_prior > -np.inf, np.full_like(log_prior, -np.inf)
        with torch.no_grad():
            parameters = {name: values[name][inside] for name in self.prior.free}
            fit = self.emulator.log_likelihood_given(parameters, *self.gaussian).numpy()
        log_likelihood[inside] = np.fmax(fit, -1e300)
        return log_prior, log_likelihood
