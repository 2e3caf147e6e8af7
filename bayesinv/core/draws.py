"""Posterior draws with what the exact model says of them, within a bounded memory."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.prior import Arrays, select
from bayesinv.core.target import Target

MOST_POINTWISE = 8_000_000
"""Numbers in each of a result's pointwise groups. Beyond this they hold only some of the draws."""


class Draws(NamedTuple):
    coordinates: NDArray
    """Shape ``(d, chains, draws)``. The chains are independent runs."""
    values: Arrays
    """Every parameter and derived output, with one row for each draw of each chain in turn."""
    log_likelihood: NDArray
    kept: NDArray
    """Which draws of each chain have their `predictions`: all, unless those are very large."""
    predictions: NDArray
    """A column for each of those, chain by chain; see `bayesinv.core.likelihood.Likelihood`."""
    best: NDArray
    """The predictions of the draw that fits best, as one column."""

    @property
    def flat(self) -> NDArray:
        return self.coordinates.reshape(len(self.coordinates), -1)

    def predicted_values(self) -> Arrays:
        """The `values` of the draws that have `predictions`."""
        return select(self.values, self._predicted)

    def best_predictions(self, count: int) -> NDArray:
        """Of the draws that fit best."""
        order = np.argsort(-self.log_likelihood[self._predicted])
        return np.hstack([self.best, self.predictions[:, order[:count]]])

    @property
    def _predicted(self) -> NDArray:
        chains, n = self.coordinates.shape[1:]
        return (n * np.arange(chains)[:, None] + self.kept).ravel()

    def by_chain(self) -> Arrays:
        shape = self.coordinates.shape[1:]
        return {name: x.reshape(*shape, *x.shape[1:]) for name, x in self.values.items()}


def predicted_draws(target: Target, draws: int) -> int:
    """How many draws a result has predictions for."""
    likelihood = target.likelihood
    return min(draws, MOST_POINTWISE // max(likelihood.layout.size, len(likelihood.rows)))


def evaluate_draws(target: Target, coordinates: NDArray, most: int | None = None) -> Draws:
    """``most`` limits the number of draws whose predictions are kept."""
    (d, chains, n), problem = coordinates.shape, target.problem
    flat = coordinates.reshape(d, -1)
    count = max(1, min(predicted_draws(target, chains * n), most or chains * n) // chains)
    kept = np.arange(count) * n // count
    values = target.prior.parameters(flat)
    predictions = target.recall(coordinates[:, :, kept].reshape(d, -1))
    if count == n:
        log_likelihood = np.concatenate(
            [
                target.likelihood(predictions[:, start : start + target.batch])[0]
                for start in range(0, chains * n, target.batch)
            ]
        )
        best = predictions[:, [log_likelihood.argmax()]]
        outputs = problem.unstack(predictions)
    else:
        log_likelihood = target.recall_log_likelihood(flat)
        best = target.recall(flat[:, [log_likelihood.argmax()]])
        outputs = problem.unstack(target.recall(flat)) if problem.derived else {}
    values |= {name: outputs[name] for name in problem.derived}
    return Draws(coordinates, values, log_likelihood, kept, predictions, best)
