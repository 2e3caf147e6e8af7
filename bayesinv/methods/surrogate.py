"""The posterior with an emulator in place of the forward model."""

import numpy as np
import torch
from numpy.typing import NDArray

from bayesinv.methods.job import Job


class Surrogate:
    """A `Density` that never calls the forward model."""

    def __init__(self, job: Job) -> None:
        self.prior, self.emulator = job.target.prior, job.network("emulator")
        self.poor_fit = job.view.poor_fit
        self.gaussian = self.emulator.gaussian(job.view.observations)

    def __call__(self, coordinates: NDArray) -> tuple[NDArray, NDArray]:
        values, log_prior = self.prior.evaluate(coordinates)
        inside, log_likelihood = log_prior > -np.inf, np.full_like(log_prior, -np.inf)
        with torch.no_grad():
            parameters = {name: values[name][inside] for name in self.prior.free}
            fit = self.emulator.log_likelihood_given(parameters, *self.gaussian).numpy()
        log_likelihood[inside] = np.fmax(fit, -1e300)
        return log_prior, log_likelihood
