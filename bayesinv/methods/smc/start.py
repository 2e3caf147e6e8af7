"""Where the particles start: draws from the prior, or from a guide fitted to hints."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.methods.smc.budget import Capped
from bayesinv.methods.smc.fitting import Cloud
from bayesinv.methods.smc.mixture import log_sum

_PRIOR_SHARE = 0.1  # of a guide, so that no part of the prior is out of its reach
_BATCH = 16_384
_LEAST_SOLVED = 32
MOST_SEARCH = 3_000_000  # calls in search of models that have a solution
_MOST_NUMBERS = 300_000_000  # drawn in that search; those that break a constraint cost no call


class Evaluated(NamedTuple):
    """Coordinates ``(d, n)``, and what a density gave for them."""

    x: NDArray
    log_prior: NDArray
    log_likelihood: NDArray

    @classmethod
    def at(cls, density: Capped, x: NDArray) -> "Evaluated":
        return cls(x, *density(x))

    @classmethod
    def joined(cls, parts: Sequence["Evaluated"]) -> "Evaluated":
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))

    @property
    def height(self) -> NDArray:
        """The log of the posterior density, before it is normalised."""
        return self.log_prior + self.log_likelihood

    def take(self, which: NDArray) -> "Evaluated":
        return Evaluated(*(part.take(which, axis=-1) for part in self))

    def solved(self) -> "Evaluated":
        return self.take(np.flatnonzero(self.height > -np.inf))


class Guide:
    """Equal parts of a proposal for each group of hints, and a little of the prior."""

    def __init__(self, hints: Sequence[NDArray], rng: np.random.Generator) -> None:
        self._parts = [Cloud(x).proposal(rng) for x in hints]
        self._shares = np.append(np.full(len(hints), (1 - _PRIOR_SHARE) / len(hints)), _PRIOR_SHARE)

    def log_density(self, points: Evaluated) -> NDArray:
        terms = [part.locate(points.x).log_density for part in self._parts]
        return log_sum(np.array([*terms, points.log_prior]) + np.log(self._shares)[:, None])

    def start(self, density: Capped, rng: np.random.Generator, n: int) -> "Start":
        *counts, rest = rng.multinomial(n, self._shares)
        parts = [part.sample(rng, k).x for part, k in zip(self._parts, counts, strict=True) if k]
        x = np.hstack([*parts, density.prior.propose(rng, max(rest, 1))])
        return Start(Evaluated.at(density, x[:, rng.permutation(n)]).solved(), n, self)


class Start(NamedTuple):
    points: Evaluated
    """Independent draws: those of all that were tried that have a solution."""
    tried: int
    guide: Guide | None = None
    """What they were drawn from, if not the prior."""


def search_prior(density: Capped, rng: np.random.Generator, calls: int) -> Start:
    """Draws from the prior, for this many calls, or for more if hardly any has a solution."""
    before, d = density.calls, density.prior.dimension
    most = max(calls, min(MOST_SEARCH, density.left // 2))
    parts: list[Evaluated] = []
    tried = solved = 0
    while tried * d < _MOST_NUMBERS:
        spent = density.calls - before
        # A tenth is not worth another batch; with no solution yet, any call that is left is.
        enough = solved >= _LEAST_SOLVED and spent >= 0.9 * calls
        limit = most if solved else min(MOST_SEARCH, spent + density.left)
        if enough or spent >= limit:
            break
        wanted = calls - spent if spent < 0.9 * calls else spent // 2
        size = min(_BATCH, math.ceil(wanted * (tried + 1) / (spent + 1)), max(calls, limit) - spent)
        x = density.prior.propose(rng, max(1, min(size, density.left)))
        parts.append(Evaluated.at(density, x).solved())
        tried, solved = tried + x.shape[1], solved + parts[-1].x.shape[1]
    return Start(Evaluated.joined(parts), tried)
