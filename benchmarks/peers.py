"""Other samplers on one `Target`. Each yields ever better draws of the coordinates.

They get the batched forward model, and a prior that is uniform on a cube, where that suits them.
"""

import logging
from functools import partial

import nautilus
import numpy as np
import pocomc
import pymc as pm
import scipy.stats
from emcee import EnsembleSampler, State
from emcee.moves import DEMove
from scipy.special import ndtri

from bayesinv.methods.smc.population import systematic


def _coordinates(target, cube):
    return target.prior.from_unbounded(ndtri(np.clip(np.atleast_2d(cube).T, 1e-15, 1 - 1e-15)))


def _log_likelihood(target, floor=-np.inf):
    return lambda cube: np.maximum(target(_coordinates(target, cube))[1], floor)


def _resampled(target, cube, weights):
    return _coordinates(target, cube[systematic(weights, 20_000, np.random.default_rng(0))])


def emcee(target, seed, walkers=256, steps=500):
    """Vectorised, with differential evolution. It restarts twice from its better half, so that no
    walker stays stuck, and then yields after every ``steps``."""
    prior = target.prior
    moves = [(DEMove(gamma0=size), share) for size, share in ((0.5, 0.2), (0.2, 0.5), (0.07, 0.3))]
    sampler = EnsembleSampler(
        walkers, prior.dimension, lambda x: sum(target(x.T.copy())), moves=moves, vectorize=True
    )
    start = prior.sample_coordinates(walkers, seed).T
    state = State(start, random_state=np.random.RandomState(seed).get_state())
    for _ in range(2):
        state = sampler.run_mcmc(state, 500, store=False, skip_initial_state_check=True)
        better = np.tile(np.argsort(state.log_prob)[walkers // 2 :], 2)
        state.coords, state.log_prob = state.coords[better], state.log_prob[better]
    for _ in range(10_000):
        state = sampler.run_mcmc(state, steps // 20, thin_by=20, skip_initial_state_check=True)
        kept = sampler.iteration
        yield sampler.get_chain(discard=kept // 4, thin=1 + kept // 200, flat=True).T


def pymc_smc(target, seed, kernel="MH", draws=2000, correlation_threshold=1e-4):
    """PyMC calls its likelihood once for each particle. Here a batch is computed at its first."""
    logging.getLogger("pymc").setLevel(logging.ERROR)
    log_likelihood, d = _log_likelihood(target, -1e100), target.prior.dimension

    def batched(function):
        waiting = []

        def one(row):
            if not waiting:
                waiting.extend(function(row.base.reshape(-1, d))[::-1].tolist())
            return waiting.pop()

        return one

    with pm.Model():
        pm.Uniform("cube", shape=d, default_transform=None)
        run = getattr(pm.smc, kernel)(draws=draws, correlation_threshold=correlation_threshold)
    run.set_rng = lambda rng: None
    run.likelihood_logp_func = batched(log_likelihood)
    run.prior_logp_func = batched(lambda x: np.where((abs(x - 0.5) < 0.5).all(axis=1), 0, -np.inf))
    rng, chains = np.random.default_rng(seed), []
    for _ in range(1000):
        run.initialize({"cube": rng.random((draws, d))}, rng)
        while run.beta < 1:
            run.update_beta_and_weights()
            run.step()
        chains.append(run.tempered_posterior)
        yield _coordinates(target, np.vstack(chains))


def nested(target, seed, **settings):
    settings = {"n_live": 1000, "n_networks": 1, "n_batch": 1000} | settings
    sampler = nautilus.Sampler(
        lambda cube: cube,
        _log_likelihood(target),
        target.prior.dimension,
        vectorized=True,
        seed=seed,
        **settings,
    )
    for doublings in range(20):
        sampler.run(n_eff=500 * 2**doublings, discard_exploration=True)
        cube, log_weights, _ = sampler.posterior()
        yield _resampled(target, cube, np.exp(log_weights))


def preconditioned(target, seed, **settings):
    settings = {"precondition": False, "n_effective": 4096, "n_active": 2048} | settings
    cube = pocomc.Prior([scipy.stats.uniform()] * target.prior.dimension)
    sampler = pocomc.Sampler(
        cube, _log_likelihood(target), vectorize=True, random_state=seed, **settings
    )
    for doublings in range(20):
        sampler.run(n_total=4096 * 2**doublings, n_evidence=0, progress=False)
        yield _resampled(target, *sampler.posterior()[:2])


PEERS = {
    "emcee": partial(emcee, walkers=512),
    "pymc": pymc_smc,
    "nautilus": nested,
    "pocomc": preconditioned,
}
