"""Exact posteriors of many data sets, by importance sampling from simulations that they share.

Each chain has simulations of its own: a sample of the prior, and a larger one from where the data
sets' posteriors lie. A data set for which those are too sparse gets fresh draws from a proposal
fitted to that chain's weights. So the chains are independent runs.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.data import Observations
from bayesinv.core.likelihood import Likelihood
from bayesinv.core.noise import Gaussian
from bayesinv.core.target import Target
from bayesinv.methods.audit.weighted import audit_weighted
from bayesinv.methods.job import CHAINS, Answer
from bayesinv.methods.smc.fitting import Cloud
from bayesinv.methods.smc.particles import systematic
from bayesinv.methods.smc.proposal import Proposal
from bayesinv.methods.smc.start import Evaluated

# Models for each chain: the most, and the number for each data set.
_SCOUTS, _SCOUTS_EACH = 10_000, 2500
_MODELS, _MODELS_EACH = 150_000, 300
_MOST_NUMBERS = 10_000_000
_WINDOW = 6.0  # sigmas of the observable by which the simulations are sorted
_ESS_TO_FIT = 120
_EXPLORING = 600  # draws in a round that only improves the proposal
_MOST_ROUNDS = 12
_MOST_FRESH = 15_000
_AUDIT_CALLS = 4000  # for each parameter; it is seldom near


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


class SharedSimulations:
    """``everything`` is the problem with no data, and ``observed`` are the data sets."""

    def __init__(
        self, everything: Target, observed: Sequence[Observations], rng: np.random.Generator
    ) -> None:
        voters = [
            Likelihood(everything.problem, [observed[i]])
            for i in rng.permutation(len(observed))[:100]
        ]
        shared = set.intersection(*(set(each.names) for each in observed))
        key = next((name for name in everything.problem.measurable if name in shared), None)
        self._banks = [_Bank(everything, voters, key, len(observed), x) for x in rng.spawn(CHAINS)]
        self._scouts = _joined([bank.scouts for bank in self._banks])

    def posterior(
        self, target: Target, n: int, rng: np.random.Generator
    ) -> tuple[Answer | None, NDArray | None]:
        """Chains of ``n`` draws, audited; and hints for SMC, in case they fail their checks."""
        found = [bank.posterior(target, max(400, n), rng) for bank in self._banks]
        if not all(chain.ess for chain in found):
            return None, None
        found = [chain.take(rng.permutation(len(chain.log_weights))) for chain in found]
        models = _joined([chain.take(systematic(chain.weights, n, rng)) for chain in found])
        x, predictions = models.coordinates, _predictions(target.likelihood, models)
        target.remember().add(x, fits := target.likelihood(predictions)[0], predictions)
        if fits.max() < target.poor_fit:  # nothing near explains the data; SMC looks further
            return None, None
        scouts = self._scouts.take(slice(None, None, 1 + len(self._scouts.log_weights) // 12_000))
        searched = Evaluated(
            scouts.coordinates, scouts.log_weights, _fits(target.likelihood, scouts)
        )
        check, lacking = audit_weighted(target, rng, x, searched, _AUDIT_CALLS * len(x))
        return Answer(x.reshape(len(x), CHAINS, n), checks=(check,)), np.hstack([x, *lacking])


class _Bank:
    """The simulations of one chain."""

    def __init__(
        self,
        everything: Target,
        voters: Sequence[Likelihood],
        key: str | None,
        sets: int,
        rng: np.random.Generator,
    ) -> None:
        problem, self._key = everything.problem, key
        self._row = problem.rows([key])[0] if key else 0
        most = max(500, _MOST_NUMBERS // problem.layout.size)
        scouts, more = (
            min(_SCOUTS, _SCOUTS_EACH * sets, most),
            min(_MODELS, _MODELS_EACH * sets, most),
        )
        self.scouts = _simulated(everything, problem.prior.propose(rng, scouts))
        """Draws from the prior, with its log density in place of weights."""
        self._keep(self.scouts._replace(log_weights=np.zeros_like(self.scouts.log_weights)))
        # Some of the data sets vote on where the rest of the simulations go.
        votes = [vote for vote in map(self._weigh, voters) if vote.ess]
        if not votes:
            return
        chosen = np.hstack(
            [v.coordinates[:, systematic(_flattened(v, 50), 50, rng)] for v in votes]
        )
        guide, parts = Cloud(chosen).proposal(rng), [self.scouts]
        for start in range(0, more, 20_000):
            everything.announce("Shared simulations", start / more)
            parts.append(_simulated(everything, guide.sample(rng, min(20_000, more - start)).x))
        models = _joined(parts)
        drawn = np.logaddexp(
            math.log(scouts) + models.log_weights,
            math.log(more) + guide.locate(models.coordinates).log_density,
        )
        self._keep(models._replace(log_weights=models.log_weights - drawn))

    def _keep(self, models: Weighted) -> None:
        order = np.argsort(models.outputs[self._row])
        self._models = Weighted(*(x.take(order, axis=-1) for x in models))

    def _weigh(self, likelihood: Likelihood) -> Weighted:
        models, (observed, noise, *_) = self._models, likelihood.sets[0]
        if (
            self._key and noise == Gaussian() and not observed.bars.limits.any()
        ):  # so tails are light
            i = observed.names.index(self._key)
            minus, plus = (_WINDOW * bars[i] for bars in observed.error_bars)
            ends = (observed.values[i] - minus, observed.values[i] + plus)
            low, high = np.searchsorted(models.outputs[self._row], ends)
            models = models.take(slice(max(low - _ESS_TO_FIT, 0), high + _ESS_TO_FIT))
        log_weights = models.log_weights + _fits(likelihood, models)
        if not (solved := int(np.isfinite(log_weights).sum())):
            return models.take(slice(0))
        # Those that could not matter are dropped, but enough stay to fit a proposal to.
        ranked = -min(4 * _ESS_TO_FIT, solved)
        floor = min(log_weights.max() - 14, np.partition(log_weights, ranked)[ranked])
        return models._replace(log_weights=log_weights).take(np.flatnonzero(log_weights >= floor))

    def posterior(self, target: Target, ess: float, rng: np.random.Generator) -> Weighted:
        """Weighted models worth ``ess`` draws, if a bounded effort gives so many."""
        found = self._weigh(target.likelihood)
        for _ in range(_MOST_ROUNDS):
            if found.ess >= ess or len(found.log_weights) < _ESS_TO_FIT:
                break
            chosen = systematic(_flattened(found, _ESS_TO_FIT), 1000, rng)
            chosen, counts = np.unique(chosen, return_counts=True)
            proposal = Cloud(found.coordinates.take(chosen, axis=1), counts).proposal(rng)
            fresh = _drawn(target, proposal, _EXPLORING, rng)
            if found.ess >= _ESS_TO_FIT and fresh.ess >= 0.1 * _EXPLORING:
                size = 1.1 * (ess - found.ess) * _EXPLORING / fresh.ess - _EXPLORING
                if size > 1:
                    fresh = _joined(
                        [fresh, _drawn(target, proposal, int(min(size, _MOST_FRESH)), rng)]
                    )
            found = _pooled(found, fresh)
        return found


def _predictions(likelihood: Likelihood, models: Weighted) -> NDArray:
    if likelihood.layout.size == len(models.outputs):
        return models.outputs
    return likelihood.predictions(
        models.outputs, likelihood.problem.prior.parameters(models.coordinates)
    )


def _fits(likelihood: Likelihood, models: Weighted) -> NDArray:
    return likelihood(_predictions(likelihood, models))[0]


def _simulated(target: Target, coordinates: NDArray) -> Weighted:
    """The models that have a solution, weighted by the prior times the likelihood."""
    log_prior, log_likelihood, predictions, run = target.evaluate(coordinates)
    outputs = predictions[: target.problem.layout.size]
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
