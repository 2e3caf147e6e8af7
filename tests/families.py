"""Every family of known posteriors, as a bayesinv problem, and the score of a result.

The families of this file aim at a sampler that fits a mixture to its draws, weights all of its
calls, and audits itself by climbing from prior draws. Each is fair: at least 1e-4 of the prior, or
of the rest of the posterior, leads uphill to every part that holds weight.

    case = FAMILIES["spike-4"](seed)
    score(case, bayesinv.invert(as_problem(case), {}, seed=seed)).right
"""

from functools import cache, partial
from typing import NamedTuple

import known
import numpy as np
from known import Case, normal_logpdf
from scipy.special import gammaln, logsumexp, ndtr, softmax
from scipy.stats import multivariate_t, ortho_group, truncnorm

import bayesinv


def _directions(rng, *shape):
    x = rng.standard_normal(shape)
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def _mixture(low, high, *parts):
    """Each part is its weight, its normalised log density and its function of draws."""
    weights, densities, draws = zip(*parts, strict=True)

    def log_likelihood(x):
        return logsumexp([np.log(w) + f(x) for w, f in zip(weights, densities, strict=True)], 0)

    def draw(rng, n):
        counts = rng.multinomial(n, weights)
        return rng.permutation(np.vstack([f(rng, m) for f, m in zip(draws, counts, strict=True)]))

    return Case(low, high, log_likelihood, draw)


@cache
def aliases(seed):
    """A weak sinusoid in 60 synthetic nightly measurements of unit noise.

    The parameters are the log period in days, the phase and the amplitude. The period shares the
    posterior with its daily aliases, among hundreds of lesser peaks, and the phase wraps around the
    ends of its range. The amplitude is integrated in closed form, and the other two on a grid.
    """
    rng = np.random.default_rng(seed)
    time = rng.choice(np.arange(-100, 100), 60, replace=False) + rng.normal(0, 0.03, 60)
    signal = 1.1 * np.cos(2 * np.pi * rng.uniform(0.1, 0.35) * time + rng.normal(0, 0.1))
    measured = signal + rng.standard_normal(60)
    slowest, fastest, largest = 0.01, 1.4, 4.0

    def wave(frequency):
        return np.exp(2j * np.pi * frequency[:, None] * time)

    def amplitude_fit(waves, phase):
        """The least-squares amplitude, and its standard deviation."""
        turn = np.exp(1j * phase)
        power = (len(time) + ((waves**2).sum(axis=1) * turn**2).real) / 2
        return (waves @ measured * turn).real / power, power**-0.5

    frequencies, df = np.linspace(slowest, fastest, 16_000, endpoint=False, retstep=True)
    phases, dp = np.linspace(0, 2 * np.pi, 160, endpoint=False, retstep=True)
    best, sd = amplitude_fit(wave(frequencies + df / 2), phases[:, None] + dp / 2)
    allowed = np.maximum(ndtr(best / sd) - ndtr((best - largest) / sd), 1e-300)
    area = dp * df / (frequencies + df / 2)
    cells = 0.5 * (best / sd) ** 2 + np.log(np.sqrt(2 * np.pi) * sd * allowed * area)
    log_total, shares = logsumexp(cells), softmax(cells.ravel())

    def log_likelihood(x):
        model = x[:, 2:] * np.cos(2 * np.pi * np.exp(-x[:, :1]) * time + x[:, 1:2])
        return (model * (measured - model / 2)).sum(axis=1) - log_total

    def draw(rng, n):
        row, column = np.divmod(rng.choice(len(shares), n, p=shares), len(frequencies))
        frequency = frequencies[column] + df * rng.random(n)
        phase = phases[row] + dp * rng.random(n)
        best, sd = amplitude_fit(wave(frequency), phase)
        amplitude = truncnorm.rvs(-best / sd, (largest - best) / sd, best, sd, random_state=rng)
        return np.column_stack([-np.log(frequency), phase, amplitude])

    low, high = [-np.log(fastest), 0, 0], [-np.log(slowest), 2 * np.pi, largest]
    return Case(np.array(low), np.array(high), log_likelihood, draw)


def plateau(d, seed):
    """Flat steps, each off the centre of the last, cut by a wall of models with no solution.

    There is no slope to climb and no curvature to fit, and most likelihoods are tied.
    """
    rng = np.random.default_rng(seed)
    turn, across = ortho_group.rvs(d, random_state=rng), _directions(rng, d)

    def step(weight, centre, half):
        def log_density(x):
            within = (np.abs((x - centre) @ turn) < half).all(axis=1)
            return np.where(within, -d * np.log(2 * half), -np.inf)

        return (
            weight,
            log_density,
            lambda rng, n: centre + rng.uniform(-half, half, (n, d)) @ turn.T,
        )

    halves = np.array([0.25, 0.11, 0.05, 0.02])
    shifts = -np.diff(halves, prepend=0.3)[:, None] * rng.uniform(-1, 1, (4, d))
    centres = 0.5 + shifts.cumsum(axis=0) @ turn.T
    floor = (0.15, lambda x: np.zeros(len(x)), lambda rng, n: rng.random((n, d)))
    steps = _mixture(
        np.zeros(d), np.ones(d), floor, *map(step, (0.2, 0.2, 0.15, 0.3), centres, halves)
    )

    def log_likelihood(x):
        wall = np.abs((x - centres[-1]) @ across - 0.09) < 0.08
        return np.where(wall, -np.inf, steps.log_likelihood(x))

    return steps._replace(log_likelihood=log_likelihood)


def spike(d, seed):
    """A peak with 30% of the weight, on the flank of a mode that is 20 times as wide.

    A climb from the prior ends on the broad mode, and a wider proposal makes the spike rarer still.
    """
    rng = np.random.default_rng(seed)
    turn, sd = ortho_group.rvs(d, random_state=rng), np.geomspace(0.01, 0.05, d)
    centre = rng.uniform(0.3, 0.7, d)

    def peak(weight, mean, sd):
        return (
            weight,
            lambda x: normal_logpdf((x - mean) @ turn, 0, sd).sum(axis=1),
            lambda rng, n: mean + (sd * rng.standard_normal((n, d))) @ turn.T,
        )

    flank = centre + (1.5 * sd * _directions(rng, d)) @ turn.T
    return _mixture(np.zeros(d), np.ones(d), peak(0.7, centre, sd), peak(0.3, flank, sd / 20))


def shells(d, seed):
    """Two hollow spheres, 2% of their radii thick. The small one is a branch with 8% of the weight.

    Neither has a peak, and a Gaussian fitted to either puts its mass where there is none.
    """
    rng = np.random.default_rng(seed)
    centres = rng.uniform(-2, 2, (2, d))
    centres[:, 0] = rng.choice([-1, 1]) * np.array([-2, 3]) + rng.uniform(-0.5, 0.5, 2)
    log_area = np.log(2) + d / 2 * np.log(np.pi) - gammaln(d / 2)

    def shell(weight, centre, radius):
        def log_density(x):
            log_r = np.log(np.maximum(np.linalg.norm(x - centre, axis=1), 1e-300))
            return normal_logpdf(log_r, np.log(radius), 0.02) - d * log_r - log_area

        def draw(rng, n):
            return centre + rng.lognormal(np.log(radius), 0.02, (n, 1)) * _directions(rng, n, d)

        return weight, log_density, draw

    return _mixture(np.full(d, -6.0), np.full(d, 6.0), *map(shell, (0.92, 0.08), centres, (2, 0.6)))


def corner(d, seed):
    """A Student's t with two degrees of freedom, and a fifth of the weight in a corner of the box.

    The tails lie far above any quadratic, so they distract a search from the corner.
    """
    rng = np.random.default_rng(seed)
    axes = ortho_group.rvs(d, random_state=rng) * np.geomspace(0.004, 0.02, d)
    t = multivariate_t(rng.uniform(0.35, 0.65, d), axes @ axes.T, df=2)
    vertex, scale = rng.integers(2, size=d), rng.uniform(0.02, 0.03, d)
    tails = (0.8, lambda x: np.atleast_1d(t.logpdf(x)), lambda rng, n: t.rvs(n, random_state=rng))
    cornered = (
        0.2,
        lambda x: -(np.abs(x - vertex) / scale + np.log(scale)).sum(axis=1),
        lambda rng, n: vertex + (1 - 2 * vertex) * rng.exponential(scale, (n, d)),
    )
    return _mixture(np.zeros(d), np.ones(d), tails, cornered)


FAMILIES = known.CASES | {
    "aliases-3": aliases,
    "plateau-4": partial(plateau, 4),
    "spike-4": partial(spike, 4),
    "shells-5": partial(shells, 5),
    "corner-6": partial(corner, 6),
}
SLOW = {"gaussian-200": partial(known.gaussian, 200, 0.005)}


def as_problem(case):
    """The case's box and log likelihood, with scalar parameters named x0, x1 and so on."""
    bounds = zip(case.low, case.high, strict=True)
    prior = {
        f"x{i}": bayesinv.Uniform(float(low), float(high)) for i, (low, high) in enumerate(bounds)
    }

    def log_likelihood(parameters):
        x = np.stack([parameters[name] for name in prior], axis=-1)
        return case.log_likelihood(np.atleast_2d(x)).reshape(x.shape[:-1])

    return bayesinv.likelihood_problem(prior, log_likelihood, batched=True)


class Score(NamedTuple):
    """Where a sampler gives no evidence, that error is NaN and its draws alone are judged."""

    ks: float
    log_evidence_error: float
    stated_error: float
    trusted: bool

    @property
    def right(self):
        return self.ks <= 0.05 and not abs(self.log_evidence_error) > 0.3

    @property
    def wrong(self):
        """Plainly wrong. A result between the two sets of limits is neither right nor wrong."""
        return not self.ks <= 0.06 or abs(self.log_evidence_error) > 0.5


def answer(case, result):
    """A result's draws as ``(draws, d)``, its log evidence and stated error, and its verdict."""
    posterior, attrs = result["posterior"], result.attrs
    draws = np.column_stack([posterior[f"x{i}"].values.ravel() for i in range(len(case.low))])
    evidence = (float(attrs.get(key, np.nan)) for key in ("log_evidence", "log_evidence_error"))
    return draws, *evidence, attrs["verdict"] == "trusted"


def score(case, result):
    """A result of `as_problem`, against the case's exact draws and evidence."""
    draws, log_evidence, stated_error, trusted = answer(case, result)
    return Score(*case.errors(draws, log_evidence), stated_error, trusted)
