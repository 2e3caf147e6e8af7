"""What the benchmarks share. Run them from the repository's root, on an idle machine."""

import os
import time
from pathlib import Path

DATA = Path(__file__).parents[1] / "tests" / "data"


def one_core():
    """Call before importing numpy, numba or torch."""
    for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[name] = "1"


def cpu_seconds(function, repeats=1):
    """The least CPU time of ``repeats`` calls, and the last result."""
    times = []
    for _ in range(repeats):
        started = time.process_time()
        result = function()
        times.append(time.process_time() - started)
    return min(times), result


def effective_draws(runs):
    """The posterior's variance over the variance of the mean across seeds, for each parameter.

    ``runs`` holds one array ``(parameters, draws)`` for each seed.
    """
    import numpy as np

    means = np.array([run.mean(axis=1) for run in runs])
    return np.hstack(runs).var(axis=1) / means.var(axis=0, ddof=1)


def run_emcee(target, seed, rounds, steps, walkers=256):
    """Well-run vectorised emcee. Yields every parameter's draws so far, after each round of steps.

    It restarts twice from its better half, so that no walker stays stuck.
    """
    import emcee
    import numpy as np

    prior = target.prior
    moves = [(emcee.moves.DEMove(gamma0=g), w) for g, w in ((0.5, 0.2), (0.2, 0.5), (0.07, 0.3))]
    sampler = emcee.EnsembleSampler(
        walkers, len(prior.free), lambda x: sum(target(x.T.copy())), moves=moves, vectorize=True
    )
    start = prior.sample_coordinates(walkers, seed).T
    state = emcee.State(start, random_state=np.random.RandomState(seed).get_state())
    for _ in range(2):
        state = sampler.run_mcmc(state, 500, store=False, skip_initial_state_check=True)
        better = np.tile(np.argsort(state.log_prob)[walkers // 2 :], 2)
        state.coords, state.log_prob = state.coords[better], state.log_prob[better]
    for _ in range(rounds):
        state = sampler.run_mcmc(state, steps // 20, thin_by=20, skip_initial_state_check=True)
        chain = sampler.get_chain(discard=min(50, sampler.iteration // 2), flat=True)
        yield np.array(list(prior.reported(prior.values(chain.T)).values()))
