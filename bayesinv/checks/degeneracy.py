"""Whether a posterior missed models that fit the data (Eq. 25 of the Ganymede study).

Chosen parameters of each draw are redrawn from the prior while the others stay. Redrawn models
that fit every observation within 3 sigma show a range that the posterior ought to cover.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.errors import InputError, unknown
from bayesinv.core.prior import Prior
from bayesinv.core.target import Target

MOST_MISSED = 0.4  # an exact posterior misses about 0.2 at most, as 3 sigma is wider than 98%
_SIGMAS = 3.0
_LEAST_MATCHES = 50
_SURVEYED = 1000


class Degeneracy(NamedTuple):
    """For one parameter: its range among the models that fit, and in the posterior."""

    matches: NDArray
    """Its value in each redrawn model that fits."""
    fitting: tuple[float, float]
    """Their central 98%."""
    posterior: tuple[float, float]
    """Its central 98%."""

    @property
    def missed(self) -> float:
        """The share of the fitting range that the posterior does not reach."""
        (low, high), (start, stop) = self.fitting, self.posterior
        return 1 - max(min(high, stop) - max(low, start), 0.0) / (high - low)


def check_names(prior: Prior, names: Sequence[str]) -> None:
    """Derived parameters may be named; they follow the free ones."""
    for name in set(names) - set(prior.names):
        raise unknown("parameter", name, prior.names)
    if not set(names) & set(prior.free):
        raise InputError(f"choose parameters to redraw from: {', '.join(prior.free)}")


def resample(
    target: Target,
    coordinates: NDArray,
    bases: NDArray,
    names: Sequence[str],
    n: int,
    rng: np.random.Generator,
    floor: float = -np.inf,
) -> dict[str, Degeneracy]:
    """Redraw ``names`` together in ``n`` of the ``bases``, to judge the draws ``coordinates``.

    A model must also have a log likelihood above ``floor``. The result is empty if too few fit.
    """
    prior = target.prior
    check_names(prior, names)
    posterior = prior.parameters(coordinates)
    trial = bases[:, rng.integers(bases.shape[1], size=n)]
    before = prior.parameters(trial)
    redrawn = prior.redraw({name: before[name] for name in prior.free if name not in names}, n, rng)

    _, log_likelihood, outputs, run = target.evaluate(redrawn)
    # Correlated errors are judged along their own axes, or the 3-sigma box would be far too wide.
    residuals = target.whitening @ np.nan_to_num(target.residuals(outputs))
    fits = run[(np.abs(residuals) < _SIGMAS).all(axis=0) & (log_likelihood[run] > floor)]
    if len(fits) < _LEAST_MATCHES:
        return {}
    return {
        name: Degeneracy(
            matches,
            tuple(np.quantile(matches, [0.01, 0.99])),
            tuple(np.quantile(posterior[name], [0.01, 0.99])),
        )
        for name, matches in prior.parameters(redrawn[:, fits]).items()
        if np.ptp(matches) > 0 and not np.allclose(matches, before[name][fits], rtol=1e-12, atol=0)
    }


def survey(
    target: Target,
    coordinates: NDArray,
    exact: NDArray,
    together: Sequence[str],
    rng: np.random.Generator,
) -> tuple[dict[str, float], list[str]]:
    """The share missed by each parameter, and reasons for doubt.

    Each free parameter is redrawn alone, and then those named in ``together`` at once. Where
    the draws fit too badly for any redrawn model to fit, ``exact`` draws serve as the bases.
    """
    worst: dict[str, Degeneracy] = {}
    # With many observations, 3 sigma on each admits models that are ruled out by all together.
    typical = np.median(target(exact[:, :: max(1, exact.shape[1] // 200)])[1])
    floor = typical - _SIGMAS**2 / 2
    for names in [*([name] for name in target.prior.free), *([together] if together else [])]:
        results = resample(target, coordinates, coordinates, names, _SURVEYED, rng, floor)
        if not results and exact is not coordinates:
            results = resample(target, coordinates, exact, names, _SURVEYED, rng, floor)
        for name, found in results.items():
            if name not in worst or found.missed > worst[name].missed:
                worst[name] = found
    doubts = [
        f"degeneracy: models with {name} from {found.fitting[0]:.4g} to {found.fitting[1]:.4g} "
        f"fit within 3 sigma, and the posterior missed {found.missed:.0%} of that range"
        for name, found in sorted(worst.items(), key=lambda item: -item[1].missed)
        if found.missed > MOST_MISSED
    ]
    return {name: found.missed for name, found in worst.items()}, doubts
