"""Where a set of draws leaves the posterior uncovered, and how much mass lies there."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesinv.methods.audit.climbing import Peak
from bayesinv.methods.smc.budget import Capped
from bayesinv.methods.smc.draws import Draws
from bayesinv.methods.smc.evidence import bridge
from bayesinv.methods.smc.fitting import Cloud
from bayesinv.methods.smc.particles import RUNS, Particles
from bayesinv.methods.smc.start import Evaluated, Guide
from bayesinv.methods.smc.tempering import particle_count, temper

MOST_MISSED = 0.01  # of the posterior's mass
WORTH_HINTING = 0.002
_LEAST_RATIO = 3.5  # the log of the posterior over the draws' density, where they count as lacking
_MOST_DRAWS = 12_000
_NEGLIGIBLE = 1e-7
_MOST_SPREADINGS = 12


class Coverage:
    """Tells where the posterior is far denser than the draws are."""

    def __init__(self, density: Capped, rng: np.random.Generator, draws: Evaluated) -> None:
        draws = draws.take(np.arange(0, draws.x.shape[1], 1 + draws.x.shape[1] // _MOST_DRAWS))
        # Blocks of neighbours go together, since a draw may repeat the one before.
        n = draws.x.shape[1]
        held = np.arange(n) * 48 // n % 3 == 0
        fitted, tested = draws.take(np.flatnonzero(~held)), draws.take(np.flatnonzero(held))
        cloud = Cloud(fitted.x, heights=fitted.height, periodic=density.prior.periodic_rows)
        self.proposal = cloud.proposal(rng)
        drawn = self.proposal.sample(rng, int(np.clip(density.left // 30, 50, 400)))
        fresh = Evaluated.at(density, drawn.x).height - drawn.log_density
        ratios = self.ratio(tested)
        self.log_evidence = max(bridge(ratios, fresh)[0], float(np.median(ratios)) - 10)
        self._limit = max(self.log_evidence + _LEAST_RATIO, float(np.quantile(ratios, 0.995)) + 0.5)
        self._tested, self._ratios = tested, ratios
        self._unbounded = density.prior.to_unbounded(draws.x)
        self._usual = max(self.log_evidence + 1.5, float(np.quantile(ratios, 0.75)))
        self.floor = float(np.quantile(draws.height, 0.01))

    def ratio(self, points: Evaluated) -> NDArray:
        return points.height - self.proposal.locate(points.x).log_density

    def shortfall(self, points: Evaluated) -> NDArray:
        """How far each point's ratio is below that at which it would count as lacking."""
        return np.maximum(self._limit - self.ratio(points), 0)

    def lacks(self, points: Evaluated) -> NDArray:
        return self.shortfall(points) == 0

    def neediest(self, points: Evaluated, n: int) -> NDArray:
        """The coordinates of the points where the posterior most exceeds the draws' density."""
        return points.x[:, np.unique(-self.ratio(points), return_index=True)[1][:n]]

    def is_short(self, peak: Peak) -> bool:
        """Whether under half as many draws are on a peak as Laplace's approximation expects."""
        expected, d = math.exp(min(peak.log_mass - self.log_evidence, 0)), len(peak.z)
        if expected < 2 * MOST_MISSED:
            return False
        return bool(np.mean(self._distances(peak) < 2 * d + 8) < expected / 2)

    def is_fringe(self, peak: Peak) -> bool:
        """Whether a peak is a light one next to the draws, as a corner of their own mode is."""
        light = peak.log_mass < self.log_evidence + math.log(MOST_MISSED / 3)
        return light and bool(self._distances(peak).min() < 4 * len(peak.z) + 30)

    def _distances(self, peak: Peak) -> NDArray:
        """Of the draws from a peak: squared, in its standard deviations."""
        return ((np.linalg.inv(peak.axes) @ (self._unbounded - peak.z[:, None])) ** 2).sum(axis=0)

    def uncover(self, top: Evaluated) -> None:
        """Let a peak count as lacking, although the draws have ratios as high elsewhere."""
        typical = float(self.ratio(top)[0]) - len(top.x) / 2 - 1
        self._limit = min(self._limit, max(typical, self._usual))

    def seen(self, lacking: Evaluated, rng: np.random.Generator) -> float:
        """The share of the draws that lie among these points, although they count as lacking."""
        strays = self._tested.take(np.flatnonzero(self._ratios > self._limit))
        if not strays.x.size or lacking.x.shape[1] < 10:
            return 0.0
        near = Cloud(lacking.x).proposal(rng)
        theirs, ours = (p.height - near.locate(p.x).log_density for p in (lacking, strays))
        return np.count_nonzero(ours < theirs.max() + 2) / len(self._ratios)

    def holds(self, points: Evaluated) -> NDArray:
        """Which points are like most of the draws."""
        held = points.height >= self.floor
        if held.any():
            held[held] = self.ratio(points.take(np.flatnonzero(held))) < self._usual
        return held


class _Lacking(Capped):
    """The posterior, fading out steeply in the places that the draws cover."""

    def __init__(self, density: Capped, coverage: Coverage) -> None:
        super().__init__(density, density.cap)
        self._coverage, self.poor_fit = coverage, -np.inf

    @property
    def misfit(self) -> None:
        return None

    def __call__(self, x: NDArray) -> tuple[NDArray, NDArray]:
        points = Evaluated(x, *super().__call__(x))
        return points.log_prior, points.log_likelihood - 2 * self._coverage.shortfall(points)

    def announce(self, stage: str, done: float) -> None:
        super().announce("Weighing what the audit found", done)


def weigh(
    density: Capped, rng: np.random.Generator, coverage: Coverage, suspects: list[Peak]
) -> tuple[float, NDArray | None]:
    """The share of the posterior that the draws lack, by a small SMC run there, and its draws."""
    prior, d = density.prior, density.prior.dimension
    size = int(np.clip(density.left // 16, 64, particle_count(d) // 5 + 120))
    clouds = [
        prior.from_unbounded(
            peak.z[:, None] + 1.2 * peak.axes @ rng.standard_normal((d, 20 * d + 200))
        )
        for peak in suspects
    ]
    lacking = _Lacking(density, coverage)
    start = Guide(clouds, rng).start(lacking, rng, 2 * size)
    if start.points.x.shape[1] < RUNS:
        return 0.0, None
    particles = Particles(lacking, rng, start, size)
    temper(particles, min(40 * size, density.left / 3))
    # The particles may still be spreading along a ridge, so they go on while the mass grows.
    history = [-np.inf, -np.inf]
    for _ in range(_MOST_SPREADINGS):
        draws = Draws(particles).extend(2 * particles.size, min(12 * size, density.left / 4))
        inside = coverage.lacks(draws.points)
        log_odds = draws.evidence()[0] + math.log(inside.mean() + 1e-9) - coverage.log_evidence
        plain = log_odds > math.log(5 * MOST_MISSED) and particles.fresh_rate > 0.3
        small = log_odds < math.log(MOST_MISSED / 2) and log_odds < history[-1] + 0.2
        if plain or small or log_odds < math.log(_NEGLIGIBLE) or log_odds < history[-2] + 0.2:
            break
        history.append(log_odds)
        draws.refit()
    share, found = 1 / (1 + math.exp(min(-log_odds, 50))), draws.points.take(np.flatnonzero(inside))
    if share > WORTH_HINTING:
        share = max(share - 2 * coverage.seen(found, rng), 0.0)
    return share, draws.points.x
