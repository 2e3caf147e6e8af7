"""The audit of draws that importance weights from the exact model have already vouched for."""

import numpy as np
from numpy.typing import NDArray

from bayesinv.checks.verdict import Check
from bayesinv.core.target import Target
from bayesinv.methods.audit import missed
from bayesinv.methods.smc.budget import Capped
from bayesinv.methods.smc.start import Evaluated

_MOST_DRAWS = 3000


def audit_weighted(
    target: Target, rng: np.random.Generator, draws: NDArray, searched: Evaluated, calls: int
) -> tuple[Check, list[NDArray]]:
    """Search only where the draws ``(d, n)`` are not, in at most this many ``calls``.

    The draws are in the target's memory, and ``searched`` are evaluated draws from the prior.
    """
    capped, x = Capped(target, target.calls + calls), draws[:, :: 1 + draws.shape[1] // _MOST_DRAWS]
    known = Evaluated(x, target.prior.evaluate(x)[1], target.recall_log_likelihood(x))
    found = missed.search(capped, rng, known, searched.solved())
    return found.check, [] if found.hints is None else [found.hints]
