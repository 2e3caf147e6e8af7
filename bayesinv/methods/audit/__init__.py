"""A search for posterior mass that a set of draws lacks, whichever method made them.

`missed` looks where the draws are not: it climbs from unlikely places to any other peak, and weighs
what it finds. `weights` looks where they are: importance sampling must give the same marginals.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.checks.verdict import Check
from bayesinv.core.target import Density
from bayesinv.methods.audit import missed, weights
from bayesinv.methods.smc.budget import Capped, OutOfCallsError
from bayesinv.methods.smc.start import Evaluated, search_prior

__all__ = ["Evaluated", "Findings", "audit"]

_MOST_EVALUATED = 4000  # of the draws
_DEFAULT_CALLS = 200_000  # for each parameter; it is seldom near


class Findings(NamedTuple):
    check: Check
    hints: NDArray | None
    """If the check failed: the draws and what they lack, ``(d, n)``, as hints for SMC."""


def audit(
    density: Density,
    rng: np.random.Generator,
    coordinates: NDArray,
    budget: int | None = None,
    searched: Evaluated | None = None,
) -> Findings:
    """Audit equally weighted draws of shape ``(d, chains, n)``, in at most ``budget`` more calls.

    ``searched`` are draws from the prior that are already evaluated, to use in place of new ones.
    """
    d = len(coordinates)
    capped = Capped(density, density.calls + (_DEFAULT_CALLS * d if budget is None else budget))
    x = coordinates.reshape(d, -1)
    count = int(np.clip(capped.left // 6, 1, min(_MOST_EVALUATED, x.shape[1])))
    some = x[:, np.arange(count) * x.shape[1] // count]
    try:
        draws = Evaluated.at(capped, some).solved()
        if draws.x.shape[1] < 0.95 * count:
            share = 1 - draws.x.shape[1] / count
            message = f"{share:.0%} of the draws are outside the prior or have no solution"
            return Findings(Check("audit", False, message, share, 0.05), some)
        if searched is None:
            calls = max(1, min(missed.search_size(d), capped.left // 3))
            searched = search_prior(capped, rng, calls).points
        found = missed.search(capped, rng, draws, searched.solved())
        if not found.check.passed:
            return Findings(
                found.check, some if found.hints is None else np.hstack([some, found.hints])
            )
        check = weights.sample_and_compare(capped, rng, x, draws)
    except OutOfCallsError:
        check = missed.UNFINISHED
    return Findings(found.check, None) if check.passed else Findings(check, some)
