"""Whether any model in the prior can explain the data."""

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.target import Target

_NOISE_DRAWS = (200, 20_000)  # the second sets the rate of false alarms, 1 in 20,000
_FAR_TAIL = 5.0  # prior sigmas


def unexplained(target: Target, coordinates: NDArray, outputs: NDArray) -> list[str]:
    """A reason, if the best of these models fits worse than pure noise ever does.

    A fit that is reached only far out in an unbounded prior's tail does not count either.
    """
    if not target.observations.names:
        return []
    residuals = target.residuals(outputs)
    with np.errstate(all="ignore"):
        fits = np.fmax(target.noise.log_density(residuals), -np.inf)
    best, rng = int(fits.argmax()), np.random.default_rng(0)
    noise = (target.noise.sample(rng, len(residuals), n) for n in _NOISE_DRAWS)
    if all(fits[best] < target.noise.log_density(draws).min() for draws in noise):
        misses = np.abs(residuals[:, best])
        worst = [i for i in np.argsort(-misses)[:4] if misses[i] >= 0.5 * misses.max()]
        details = "; ".join(
            f"{_quoted(target, i)} is {misses[i]:.3g} sigma "
            f"{'above' if residuals[i, best] > 0 else 'below'} the best model's "
            f"{outputs[target.rows[i], best]:.4g}"
            for i in worst
        )
        cause = target.problem.model.cause(
            dict(zip(target.observations.names, residuals[:, best], strict=True))
        )
        return [f"no model in the prior explains the data{cause and f' ({cause})'}: {details}"]
    return _far_in_the_tail(target, coordinates)


def _far_in_the_tail(target: Target, coordinates: NDArray) -> list[str]:
    prior = target.prior
    middle = np.median(coordinates, axis=1, keepdims=True)
    values = prior.values(middle)
    for score, (name, distribution) in zip(middle[:, 0], prior.distributions.items(), strict=True):
        if not distribution.interval(values) and abs(score) > _FAR_TAIL:
            residuals = target.residuals(target.evaluate(prior.sample_coordinates(1000, 0)).outputs)
            furthest = int(np.nanmin(np.abs(residuals), axis=1).argmax())
            return [
                f"no likely model in the prior explains the data: {_quoted(target, furthest)} "
                f"needs {name} to be {abs(score):.3g} sigma out in its prior's tail"
            ]
    return []


def _quoted(target: Target, i: int) -> str:
    observed = target.observations
    unit = target.problem.unit(observed.names[i])
    return (
        f"{observed.names[i]} = {observed.values[i]:.6g} +- {observed.sigmas[i]:.3g} {unit}".strip()
    )
