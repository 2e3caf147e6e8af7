"""Exact posteriors of many data sets, by importance sampling from simulations that they share.

The library is a sample of the prior, and a larger one from where the data sets' posteriors lie.
A data set for which it is too sparse gets fresh draws from a proposal fitted to its own weights.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.data import Observations
from bayesinv.core.errors import InputError
from bayesinv.core.noise import Gaussian
from bayesinv.core.problem import Problem, Run
from bayesinv.core.target import Target
from bayesinv.execution.progress import progress
from bayesinv.methods.job import CHAINS
from bayesinv.methods.smc.particles import systematic
from bayesinv.methods.smc.proposal import Proposal

_SCOUTS, _SCOUTS_EACH = 40_000, 2000
_MODELS, _MODELS_EACH = 600_000, 800
_WINDOW = 6.0  # sigmas of the observable by which the library is sorted
_ESS_TO_FIT = 250
_EXPLORING = 1200  # draws in a round that only improves the proposal
_MOST_ROUNDS = 12
_MOST_FRESH = 60_000


class Weighted(NamedTuple):
    """Independent models, their outputs, and the logs of their importance weights."""

    coordinates: NDArray
    outputs: NDArray
    log_weights: NDArray

    @property
    def weights(self) -> NDArray:
        return np.exp(self.log_weights - self.log_weights.max())

    @property
    def ess(self) -> float:
        return _ess(self.weights) if len(self.log_weights) else 0.0

    def take(self, which: NDArray | slice) -> "Weighted":
        return Weighted(*(x[..., which] for x in self))

    def chains(self, n: int, rng: np.random.Generator) -> "Weighted":
        """Equally weighted draws, ``n`` from each of `CHAINS` separate parts of the models."""
        parts = np.array_split(rng.permutation(len(self.log_weights)), CHAINS)
        weights = self.weights
        return self.take(
            np.concatenate([part[systematic(weights[part], n, rng)] for part in parts])
        )


class SharedSimulations:
    def __init__(
        self, problem: Problem, observed: Sequence[Observations], rng: np.random.Generator, run: Run
    ) -> None:
        self._problem, prior = problem, problem.prior
        self._everything = Target(problem, (), run)
        shared = set.intersection(*(set(each.names) for each in observed))
        self._key = next((name for name in problem.measurable if name in shared), None)
        scouts = min(_SCOUTS, _SCOUTS_EACH * len(observed))
        more = min(_MODELS, _MODELS_EACH * len(observed))
        with progress("Shared simulations", scouts + more) as advance:
            first = _simulated(self._everything, prior.propose(rng, scouts))
            if not first.ess:
                raise InputError(
                    f"none of {scouts:,} draws from the prior has a solution; narrow it"
                )
            advance(scouts)
            self._keep(first._replace(log_weights=np.zeros_like(first.log_weights)))
            # Up to 100 of the data sets vote on where the rest of the library goes.
            voters = [observed[i] for i in rng.permutation(len(observed))[:100]]
            votes = [self._weigh(Target(problem, each)) for each in voters]
            chosen = [v.coordinates[:, systematic(_flattened(v, 50), 50, rng)] for v in votes]
            guide = Proposal(np.hstack(chosen), np.ones(50 * len(chosen)), rng)
            parts = [first]
            for start in range(0, more, 20_000):
                size = min(20_000, more - start)
                parts.append(_simulated(self._everything, guide.sample(rng, size).x))
                advance(size)
        models = _joined(parts)
        drawn = np.logaddexp(
            math.log(scouts) + models.log_weights,
            math.log(more) + guide.locate(models.coordinates).log_density,
        )
        self._keep(models._replace(log_weights=models.log_weights - drawn))

    def _keep(self, models: Weighted) -> None:
        self._row = self._problem.rows([self._key])[0] if self._key else 0
        order = np.argsort(models.outputs[self._row])
        self._models = Weighted(*(x.take(order, axis=-1) for x in models))

    def _weigh(self, target: Target) -> Weighted:
        models, observed = self._models, target.likelihood.sets[0].data
        if self._key and observed.noise == Gaussian():  # no heavy tails
            i = observed.names.index(self._key)
            minus, plus = (_WINDOW * bars[i] for bars in observed.error_bars)
            ends = (observed.values[i] - minus, observed.values[i] + plus)
            low, high = np.searchsorted(models.outputs[self._row], ends)
            models = models.take(slice(max(low - _ESS_TO_FIT, 0), high + _ESS_TO_FIT))
        log_weights = models.log_weights + target.likelihood(models.outputs)[0]
        # Those that could not matter are dropped, but enough stay to fit a proposal to.
        ranked = -min(4 * _ESS_TO_FIT, len(log_weights))
        floor = min(log_weights.max() - 14, np.partition(log_weights, ranked)[ranked])
        return models._replace(log_weights=log_weights).take(np.flatnonzero(log_weights >= floor))

    def posterior(self, target: Target, ess: float, rng: np.random.Generator) -> Weighted:
        """Weighted models worth ``ess`` draws, if the budget allows it."""
        found = self._weigh(target)
        for _ in range(_MOST_ROUNDS):
            if found.ess >= ess:
                break
            chosen = systematic(_flattened(found, _ESS_TO_FIT), 1000, rng)
            chosen, counts = np.unique(chosen, return_counts=True)
            proposal = Proposal(found.coordinates.take(chosen, axis=1), counts.astype(float), rng)
            fresh = _drawn(target, proposal, _EXPLORING, rng)
            if found.ess >= _ESS_TO_FIT and fresh.ess >= 0.1 * _EXPLORING:
                size = 1.1 * (ess - found.ess) * _EXPLORING / fresh.ess - _EXPLORING
                more = (
                    [_drawn(target, proposal, int(min(size, _MOST_FRESH)), rng)] if size > 1 else []
                )
                fresh = _joined([fresh, *more])
            found = _pooled(found, fresh)
        return found


def _simulated(target: Target, coordinates: NDArray) -> Weighted:
    """The models that have a solution, weighted by the prior times the likelihood."""
    log_prior, log_likelihood, outputs, run = target.evaluate(coordinates)
    models = Weighted(coordinates[:, run], outputs, (log_prior + log_likelihood)[run])
    return models.take(np.flatnonzero(models.log_weights > -np.inf))


def _drawn(target: Target, proposal: Proposal, n: int, rng: np.random.Generator) -> Weighted:
    models = _simulated(target, proposal.sample(rng, n).x)
    return models._replace(
        log_weights=models.log_weights - proposal.locate(models.coordinates).log_density
    )


def _joined(parts: Sequence[Weighted]) -> Weighted:
    return Weighted(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


def _pooled(old: Weighted, new: Weighted) -> Weighted:
    """Two samples of one posterior, each counting as its effective size.

    A sample worth only a few draws may be far from the posterior, and gives way to the newer.
    """
    if not new.ess:
        return old
    if old.ess < _ESS_TO_FIT:
        return new
    return _joined(
        [
            part._replace(
                log_weights=np.log(part.weights * (part.ess / part.weights.sum()) + 1e-300)
            )
            for part in (old, new)
        ]
    )


def _ess(weights: NDArray) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def _flattened(models: Weighted, ess: float) -> NDArray:
    """The weights, raised to the highest power of one half that leaves this effective size."""
    log_weights = models.log_weights - models.log_weights.max()
    for halvings in range(60):
        weights = np.exp(log_weights * 0.5**halvings)
        if _ess(weights) >= min(ess, len(weights) / 2):
            break
    return weights
