"""The No-U-Turn sampler on the emulator's PyMC model, compiled by numba and run by nutpie."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import nutpie
from numpy.typing import NDArray

from bayesinv.execution.parallel import cores
from bayesinv.execution.progress import watched
from bayesinv.io.arviz import group
from bayesinv.methods.job import CHAINS, Answer, Job
from bayesinv.methods.mcmc import graph
from bayesinv.methods.neural.emulated import EmulatedDensity

TUNE = 400
THINNING = (1, 3)
TARGET_ACCEPTANCE = 0.9
MOST_DEPTH = 7

_compiled: dict[str, Any] = {}  # by the emulator's weights; PyTensor also keeps a cache on disk


def sample(job: Job) -> Iterator[Answer]:
    return graph.sample_with(_sample, job, THINNING)


def compile_model(model: Any) -> Any:
    with graph.quietly():
        return nutpie.compile_pymc_model(model, freeze_model=False)


def run(compiled: Any, starts: NDArray, draws: int, seed: int) -> tuple[NDArray, dict[str, Any]]:
    """Draws of a compiled `graph.build_model`, and how the sampler fared."""
    compiled = replace(compiled, initial_point_func=lambda seed: starts[seed % len(starts)].copy())
    trace = nutpie.sample(
        compiled,
        draws=draws,
        tune=TUNE,
        chains=CHAINS,
        cores=min(CHAINS, cores()),
        seed=seed,
        save_warmup=False,
        progress_bar=watched(),
        target_accept=TARGET_ACCEPTANCE,
        maxdepth=MOST_DEPTH,
    )
    stats, white = group(trace, "sample_stats"), group(trace, "posterior")["white"].values
    if white.shape[:2] != (CHAINS, draws) or np.isnan(white).any():
        raise KeyboardInterrupt  # which nutpie swallows, returning what it has
    return white, {
        "divergent_share": float(stats["diverging"].mean()),
        "gradients_per_draw": float(stats["n_steps"].mean()),
    }


def _sample(
    emulated: EmulatedDensity, data: graph.Data, starts: NDArray, draws: int, seed: int
) -> tuple[NDArray, dict[str, Any]]:
    key = emulated.emulator.digest
    if key not in _compiled:
        _compiled[key] = compile_model(graph.build_model(emulated, data))
    return run(_compiled[key].with_data(**data), starts, draws, seed)
