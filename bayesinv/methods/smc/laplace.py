"""A head start for many parameters, where tempering from the prior takes dozens of stages."""

import numpy as np
from numpy.typing import NDArray

from bayesinv.methods.audit.climbing import climb, evaluate, shapes
from bayesinv.methods.smc.budget import Capped
from bayesinv.methods.smc.start import Evaluated

LEAST_DIMENSION = 20
_SLOPES = 256  # measured in one batch, which sets the number of climbs
_TRIALS = 256
_DRAWS_EACH = 100  # for each parameter


def laplace_hints(density: Capped, rng: np.random.Generator, searched: Evaluated) -> list[NDArray]:
    """Draws from Laplace's approximation at the highest peak found, if it is any good."""
    d = density.prior.dimension
    if d < LEAST_DIMENSION or not searched.x.size or density.left < 20 * d * d:
        return []
    ends = climb(density, searched.x[:, np.argsort(-searched.height)[: 1 + _SLOPES // d]])
    (peak,) = shapes(density, ends.x[:, [ends.height.argmax()]])
    noise = rng.standard_normal((d, _DRAWS_EACH * d))
    z = peak.z[:, None] + peak.axes @ noise
    log_weights = evaluate(density, z[:, :_TRIALS])[0] + 0.5 * (noise[:, :_TRIALS] ** 2).sum(axis=0)
    low, high = np.quantile(log_weights, [0.16, 0.84])
    # With log weights no more scattered than this, tempering corrects it in a few stages.
    good = low > -1e200 and high - low < 1.5 * d
    return [density.prior.from_unbounded(z)] if good else []
