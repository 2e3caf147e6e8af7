"""Other samplers, each behind the same interface, for suite.py and samplers.py.

``PEERS[name](log_likelihood, d, seed)`` yields ever better answers. The prior is uniform on the
unit cube, and the log likelihood takes a batch of shape ``(models, d)``. A peer's name is that of
its package, which is imported only when it runs. Each docstring states the peer's settings.
"""

import contextlib
import io
import logging
import signal
import time
from importlib import import_module
from typing import NamedTuple

import numpy as np
import scipy.stats
from scipy.special import ndtri, softmax

_MOST_DRAWS = 20_000
_FLOOR = -1e100  # stands for no solution, in samplers that cannot take -inf


class Answer(NamedTuple):
    draws: np.ndarray
    """Of equal weight, with the shape ``(draws, d)``."""
    log_evidence: float = np.nan
    stated_error: float = np.nan
    finished: bool = True
    """Whether the sampler's own stopping rule is met."""


def _resampled(points, log_weights):
    """Systematic resampling, which adds far less noise than independent choices."""
    places = (np.arange(_MOST_DRAWS) + 0.5) / _MOST_DRAWS
    return points[np.searchsorted(softmax(log_weights).cumsum(), places)]


def _floored(log_likelihood):
    return lambda cube: np.maximum(log_likelihood(cube), _FLOOR)


def emcee(log_likelihood, d, seed):
    """`_ensemble`, with 4 walkers a parameter and at least 32."""

    def log_posterior(cube):
        inside, density = (abs(cube - 0.5) < 0.5).all(axis=1), np.full(len(cube), -np.inf)
        if inside.any():
            density[inside] = _floored(log_likelihood)(cube[inside])
        return density

    random = np.random.RandomState(seed)
    return _ensemble(log_posterior, random.rand(max(32, 4 * d), d), random)


def _ensemble(log_posterior, first, random, moves=None, burn=None, thin=None, steps=200):
    """emcee with differential evolution, from the walkers ``first``.

    ``moves`` pairs step sizes with their shares. By default 80% are ter Braak's 2.38 / sqrt(2 d),
    10% a quarter of that, and 10% are 1, which jumps between modes. It restarts twice from its
    better half, ``burn`` = 25 d steps apart, so that no walker stays stuck. It then yields after
    ``steps``, and each time that the chain is a tenth longer, with the first quarter discarded. It
    has finished when the rest is 50 autocorrelation times long, and that time is steady to 5%.
    """
    from emcee import EnsembleSampler, State
    from emcee.autocorr import integrated_time
    from emcee.moves import DEMove

    walkers, d = first.shape
    thin, usual = thin or d, 2.38 / np.sqrt(2 * d)
    moves = moves or ((usual, 0.8), (usual / 4, 0.1), (1.0, 0.1))
    moves = [(DEMove(gamma0=size), share) for size, share in moves]
    sampler = EnsembleSampler(walkers, d, log_posterior, moves=moves, vectorize=True)
    state = State(first, random_state=random.get_state())
    for _ in range(2):
        state = sampler.run_mcmc(state, burn or 25 * d, store=False, skip_initial_state_check=True)
        better = np.tile(np.argsort(state.log_prob)[walkers // 2 :], 2)
        state.coords, state.log_prob = state.coords[better], state.log_prob[better]
    tau = np.inf
    for _ in range(100):
        more = sampler.iteration // 10 or max(20, steps // thin)
        state = sampler.run_mcmc(state, more, thin_by=thin, skip_initial_state_check=True)
        chain = sampler.get_chain(discard=sampler.iteration // 4)
        before, tau = tau, integrated_time(chain[:, :32], tol=0).max()
        finished = len(chain) > 50 * tau and abs(before - tau) < 0.05 * tau
        kept = chain[:: 1 + len(chain) * walkers // (5 * _MOST_DRAWS)]
        yield Answer(kept.reshape(-1, d), finished=bool(finished))


def pymc(log_likelihood, d, seed, draws=2000):
    """PyMC 5's SMC with Metropolis moves, pooling one run of 2,000 particles after another.

    PyMC calls its likelihood once for each particle. Here a batch is computed at its first.
    """
    import pymc as pm

    logging.getLogger("pymc").setLevel(logging.ERROR)

    def batched(function):
        waiting = []

        def one(row):
            if not waiting:
                waiting.extend(function(row.base.reshape(-1, d))[::-1].tolist())
            return waiting.pop()

        return one

    with pm.Model():
        pm.Uniform("cube", shape=d, default_transform=None)
        run = pm.smc.MH(draws=draws, correlation_threshold=1e-4)
    run.set_rng = lambda rng: None
    run.likelihood_logp_func = batched(_floored(log_likelihood))
    run.prior_logp_func = batched(lambda x: np.where((abs(x - 0.5) < 0.5).all(axis=1), 0, -np.inf))
    rng, chains = np.random.default_rng(seed), []
    for _ in range(1000):
        run.initialize({"cube": rng.random((draws, d))}, rng)
        while run.beta < 1:
            run.update_beta_and_weights()
            run.step()
        chains.append(run.tempered_posterior)
        yield Answer(np.vstack(chains))


def nautilus(log_likelihood, d, seed, **settings):
    """Its defaults: 2,000 live points, 4 networks, and the exploration's points kept.

    It has finished at 4,000 effective draws.
    """
    from nautilus import Sampler

    sampler = Sampler(lambda cube: cube, log_likelihood, d, vectorized=True, seed=seed, **settings)
    for effective in 500 * 2 ** np.arange(20):
        sampler.run(n_eff=effective)
        draws = _resampled(*sampler.posterior()[:2])
        yield Answer(draws, sampler.log_z, sampler.n_eff**-0.5, bool(sampler.n_eff >= 4000))


def dynesty(log_likelihood, d, seed, live=1000):
    """Static nested sampling with 1,000 live points, and its own bounds, moves and stopping rule.

    It takes one model at a time. Each further answer merges in another run.
    """
    from dynesty import NestedSampler
    from dynesty.utils import merge_runs

    def one(cube):
        return log_likelihood(cube[None])[0]

    rng, runs = np.random.default_rng(seed), []
    for _ in range(100):
        sampler = NestedSampler(one, lambda cube: cube, d, nlive=live, rstate=rng)
        sampler.run_nested(print_progress=False)
        runs.append(sampler.results)
        run = merge_runs(runs, print_progress=False) if runs[1:] else runs[0]
        yield Answer(_resampled(run.samples, run.logwt), run.logz[-1], run.logzerr[-1])


def pocomc(log_likelihood, d, seed, **settings):
    """Preconditioned by a flow, with 512 effective and 256 active particles, as by default.

    The flow is "maf3". On funnel-2 that is more accurate than the default "nsf6", in a third of the
    time and a sixth more calls. It has finished at 4,096 effective draws, and takes its evidence
    from 4,096 more calls.
    """
    from pocomc import Prior, Sampler

    cube, settings = Prior([scipy.stats.uniform()] * d), {"flow": "maf3"} | settings
    sampler = Sampler(
        cube,
        _floored(log_likelihood),
        vectorize=True,
        precondition=True,
        random_state=seed,
        **settings,
    )
    for doublings in range(20):
        sampler.run(n_total=4096 * 2**doublings, progress=False)
        points, weights, *_ = sampler.posterior(trim_importance_weights=False)
        yield Answer(_resampled(points, np.log(weights + 1e-300)), *sampler.evidence())


PEERS = {peer.__name__: peer for peer in (emcee, pymc, nautilus, dynesty, pocomc)}


class _OutOfTime(BaseException):
    """Not an `Exception`, which a sampler might take for a failure of the model."""


def timed(answers, limit):
    """Each of a sampler's answers with the CPU seconds so far, until ``limit`` seconds are spent.

    What the caller does between answers is not timed.
    """

    def give_up(*_):
        raise _OutOfTime

    signal.signal(signal.SIGPROF, give_up)
    seconds, quiet = 0.0, io.StringIO()  # emcee prints whatever stops it
    while seconds < limit:
        try:
            signal.setitimer(signal.ITIMER_PROF, limit - seconds, 1)
            with contextlib.redirect_stdout(quiet), contextlib.redirect_stderr(quiet):
                started, answer = time.process_time(), next(answers)
        except (_OutOfTime, StopIteration):
            return
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
        seconds += time.process_time() - started
        yield answer, seconds


def start(name, log_likelihood, d, seed, **settings):
    """A peer's answers, with its package imported beforehand so that this is not timed."""
    import_module(name)
    return PEERS[name](log_likelihood, d, seed, **settings)


# Changes for `ganymede-paper`, whose model is fast and does best with large batches.
ON_GANYMEDE = {
    "emcee": {
        "walkers": 512,
        "moves": ((0.5, 0.2), (0.2, 0.5), (0.07, 0.3)),
        "burn": 500,
        "thin": 20,
    },
    "nautilus": {"n_live": 1000, "n_networks": 1, "n_batch": 1000},
}


def on_target(name, target, seed, **settings):
    """A peer's draws of every parameter of a bayesinv `Target`, as ``(parameters, draws)``.

    emcee needs no cube, and does better in the prior's own coordinates, from draws of the prior.
    """
    prior = target.prior

    def from_cube(cube):
        return prior.from_unbounded(ndtri(np.clip(cube.T, 1e-15, 1 - 1e-15)))

    if name == "emcee":
        first = prior.sample_coordinates(settings.pop("walkers"), seed).T
        random = np.random.RandomState(seed)
        answers = _ensemble(lambda x: sum(target(x.T.copy())), first, random, **settings)
        coordinates = (answer.draws.T for answer in answers)
    else:
        answers = start(name, lambda u: target(from_cube(u))[1], prior.dimension, seed, **settings)
        coordinates = (from_cube(answer.draws) for answer in answers)
    return (np.array(list(prior.parameters(x).values())) for x in coordinates)
