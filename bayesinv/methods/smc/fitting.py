"""Fitting a proposal to weighted particles: to all of them, or for each half to the other."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.target import Misfit
from bayesinv.methods.smc.branches import partitions
from bayesinv.methods.smc.proposal import Branch, Circles, Proposal

_LEAST_SHARE = 0.02  # of the draws, for any branch
_MOST_RIDGES = 3  # each costs calls at every point, whichever branch it came from


def most_fitted(dimension: int) -> int:
    """More particles than this would slow a fit without improving it."""
    return max(8000, 120 * dimension)


class Cloud:
    """Particles of shape ``(d, n)``, with their weights if they are unequal.

    ``heights`` are the target's log densities at them, if known. ``periodic`` gives the two ends
    of each row that wraps around. With a ``misfit``, a proposal may follow a ridge by the model.
    """

    def __init__(
        self,
        x: NDArray,
        weights: NDArray | None = None,
        heights: NDArray | None = None,
        periodic: Mapping[int, tuple[float, float]] | None = None,
        misfit: Misfit | None = None,
    ) -> None:
        # Copies of one particle are merged, so that the weights tell how much is known.
        new = np.append(True, (x[:, 1:] != x[:, :-1]).any(axis=0))
        merged = np.bincount(np.cumsum(new) - 1, weights).astype(float)
        if np.count_nonzero(kept := merged > 1e-4 * merged.max()) > most_fitted(len(x)):
            # Light particles are thinned, and those that stay take up their weight.
            passed = np.floor(np.cumsum(merged) * (most_fitted(len(x)) / merged.sum()))
            merged = np.diff(passed, prepend=0.0)
            kept = merged > 0
        self._columns = np.flatnonzero(new)[kept]
        self._second = self._columns >= x.shape[1] // 2
        self._weights, self._misfit = merged[kept] / merged[kept].sum(), misfit
        self._circles = Circles(x[:, self._columns], periodic or {})
        self._x = self._circles.opened(x.take(self._columns, axis=1))
        self._partitions = partitions(self._x, None if heights is None else heights[self._columns])

    def proposal(self, rng: np.random.Generator) -> Proposal:
        """Fitted to all the particles."""
        fitted = [(self._fitted(groups, groups, rng), len(groups)) for groups in self._partitions]
        if len(fitted) > 1:
            # Akaike's criterion, counting a mean and a covariance for each branch.
            d, everyone = len(self._x), np.arange(len(self._weights))
            price = d * (d + 3) / 2 * (self._weights @ self._weights)
            fitted.sort(key=lambda pair: price * pair[1] - self._score(pair[0], everyone))
        return fitted[0][0]

    def crossed(self, rng: np.random.Generator, stranded: NDArray) -> list[Proposal]:
        """A proposal for each half of the columns, fitted to the other half.

        Particles cannot leave a place that their proposal does not cover. So both fits get the
        ``stranded`` ones, and any branch that one half has hardly seen.
        """
        shared, halves = stranded[self._columns], (~self._second, self._second)
        pairs: list[list[Proposal]] = []
        unseen = ~shared
        for groups in self._partitions:
            pairs.append([])
            for own in halves:
                seen = [at[~own[at] | shared[at]] for at in groups]
                for k, at in enumerate(groups):
                    if len(seen[k]) <= max(len(at) / 4, 3 * len(self._x)):
                        seen[k], unseen[at] = at, False
                pairs[-1].append(self._fitted(groups, seen, rng))
        # Each grouping is judged at the particles that its proposals have not seen.
        tests = [np.flatnonzero(own & unseen) for own in halves]
        if len(pairs) > 1 and all(map(len, tests)):
            pairs.sort(key=lambda pair: -sum(map(self._score, pair, tests)))
        return pairs[0]

    def _score(self, proposal: Proposal, which: NDArray) -> float:
        return float(proposal.locate(self._x[:, which]).log_density @ self._weights[which])

    def _fitted(
        self, groups: list[NDArray], seen: list[NDArray], rng: np.random.Generator
    ) -> Proposal:
        """With a branch for each group, fitted to the part of it that is ``seen``."""
        misfit = self._misfit if len(groups) <= _MOST_RIDGES else None
        opened = (lambda x: misfit(self._circles.closed(x))) if misfit else None
        branches = [Branch(self._x[:, at], self._weights[at], rng, opened) for at in seen]
        shares = np.array([self._weights[group].sum() for group in groups]) + _LEAST_SHARE
        return Proposal(branches, shares / shares.sum(), self._circles)
