"""A bare density, for testing the sampler and the audit apart from any workflow."""

import numpy as np

from bayesinv import Prior, Uniform
from bayesinv.checks.convergence import diagnose


class Box:
    """A uniform prior, and a log likelihood of arrays of shape ``(models, d)``."""

    poor_fit, misfit = -np.inf, None

    def __init__(self, low, high, log_likelihood):
        bounds = enumerate(zip(low, high, strict=True))
        self.prior = Prior({f"x{i}": Uniform(float(a), float(b)) for i, (a, b) in bounds})
        self._log_likelihood, self.calls = log_likelihood, 0

    @classmethod
    def of(cls, case):
        return cls(case.low, case.high, case.log_likelihood)

    def __call__(self, x):
        log_prior = self.prior.evaluate(x)[1]
        fit, inside = np.full(len(log_prior), -np.inf), log_prior > -np.inf
        if inside.any():
            fit[inside] = self._log_likelihood(x.T[inside])
        self.calls += int(inside.sum())
        return log_prior, fit

    def announce(self, stage, done):
        assert 0 <= done <= 1


def trusted(answer):
    convergence = diagnose(dict(enumerate(answer.coordinates)))
    return convergence.passed and all(check.passed for check in answer.checks)
