"""PyMC's slice sampler on the emulator.

In the unbounded space the prior falls off in every direction, so no slice is endless.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pymc as pm
from numba import NumbaPerformanceWarning
from numpy.typing import NDArray

from bayesinv.core.progress import progress
from bayesinv.methods import graph
from bayesinv.methods.job import CHAINS, Answer, Job
from bayesinv.methods.surrogate import Surrogate

TUNE = 100
THINNING = (1, 3)


def sample(job: Job) -> Iterator[Answer]:
    return graph.sample_with(_sample, job, THINNING)


def _sample(
    surrogate: Surrogate, data: graph.Data, starts: NDArray, draws: int, seed: int
) -> tuple[NDArray, dict[str, Any]]:
    """The chains are stepped here, in turn, because ``pm.sample`` would fork."""
    rng = np.random.default_rng(seed)
    with graph.build_model(surrogate, data), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytensor|numba")
        warnings.simplefilter("ignore", NumbaPerformanceWarning)
        step = pm.Slice(rng=rng, compile_kwargs={"mode": "NUMBA"})
    chains = np.empty((CHAINS, TUNE + draws, starts.shape[1]))
    with progress("Slice sampling", CHAINS * (TUNE + draws)) as advance:
        for chain, start in zip(chains, starts[:: len(starts) // CHAINS], strict=True):
            point = {"white": start}
            for i in range(TUNE + draws):
                step.tune = i < TUNE
                point, _ = step.step(point)
                chain[i] = point["white"]
                advance(1)
    return chains[:, TUNE:], {}
