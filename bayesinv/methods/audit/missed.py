"""The audit by climbing: a search for mass where the draws are not, and the weighing of it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.checks.verdict import Check
from bayesinv.methods.audit.climbing import Peak, climb, shapes
from bayesinv.methods.audit.leads import Hill, Leads, variations
from bayesinv.methods.smc.budget import Capped, OutOfCallsError
from bayesinv.methods.smc.draws import Draws
from bayesinv.methods.smc.evidence import bridge
from bayesinv.methods.smc.particles import RUNS, Particles
from bayesinv.methods.smc.proposal import Proposal
from bayesinv.methods.smc.start import Evaluated, Guide
from bayesinv.methods.smc.tempering import particle_count, temper

MOST_MISSED = 0.01  # of the posterior's mass
_WORTH_HINTING = 0.002
_SUSPECT = 1e-6  # a peak is weighed if Laplace's approximation gives it this share
_LEAST_RATIO = 3.0  # the log of the posterior over the draws' density, where they count as lacking
_CLIMBS = 16  # in a round
_MOST_ROUNDS = 8
_MOST_SPREADINGS = 12
_MOST_SUSPECTS = 8
_LEAST_DRAWS = 100


class Found(NamedTuple):
    check: Check
    hints: Sequence[NDArray] = ()
    """Groups of points, each of shape ``(d, n)``, in what the draws lack."""


UNFINISHED = Check("audit", False, "the budget ran out before the audit was done; raise it")
NOT_AUDITED = Found(UNFINISHED)


def search_size(dimension: int) -> int:
    """How many draws from the prior the search starts from."""
    return int(np.clip(3500 * dimension, 6000, 30_000))


class _Coverage:
    """Tells where the posterior is far denser than the draws are."""

    def __init__(self, density: Capped, rng: np.random.Generator, draws: Evaluated) -> None:
        # Blocks of neighbours go together, since a draw may repeat the one before.
        n = draws.x.shape[1]
        held = np.arange(n) * 48 // n % 3 == 0
        fitted, tested = draws.take(np.flatnonzero(~held)), draws.take(np.flatnonzero(held))
        self.proposal = Proposal(
            fitted.x,
            np.ones(fitted.x.shape[1]),
            rng,
            heights=fitted.height,
            periodic=density.prior.periodic_rows,
        )
        drawn = self.proposal.sample(rng, int(np.clip(density.left // 30, 50, 400)))
        fresh = Evaluated.at(density, drawn.x).height - drawn.log_density
        ratios = self.ratio(tested)
        self.log_evidence = max(bridge(ratios, fresh)[0], float(np.median(ratios)) - 10)
        self._limit = max(self.log_evidence + _LEAST_RATIO, float(np.quantile(ratios, 0.995)))
        self._strays, self._tested = tested.take(np.flatnonzero(ratios > self._limit)), len(ratios)
        self.floor = float(np.quantile(draws.height, 0.01))

    def ratio(self, points: Evaluated) -> NDArray:
        return points.height - self.proposal.locate(points.x).log_density

    def shortfall(self, points: Evaluated) -> NDArray:
        """How far each point's ratio is below that at which it would count as lacking."""
        return np.maximum(self._limit - self.ratio(points), 0)

    def lacks(self, points: Evaluated) -> NDArray:
        return self.shortfall(points) == 0

    def seen(self, lacking: Evaluated, rng: np.random.Generator) -> float:
        """The share of the draws that lie among these points, although they count as lacking."""
        if not self._strays.x.size or lacking.x.shape[1] < 10:
            return 0.0
        near = Proposal(lacking.x, np.ones(lacking.x.shape[1]), rng)
        theirs, ours = (p.height - near.locate(p.x).log_density for p in (lacking, self._strays))
        return np.count_nonzero(ours < theirs.max() + 2) / self._tested

    def holds(self, points: Evaluated) -> NDArray:
        """Which points are like the draws."""
        held = points.height >= self.floor
        if held.any():
            held[held] = ~self.lacks(points.take(np.flatnonzero(held)))
        return held


class _Lacking(Capped):
    """The posterior, fading out steeply in the places that the draws cover."""

    def __init__(self, density: Capped, coverage: _Coverage) -> None:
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


def search(
    density: Capped,
    rng: np.random.Generator,
    draws: Evaluated,
    searched: Evaluated,
    passed: Evaluated | None = None,
) -> Found:
    """Climb from the prior's ``searched`` draws, and from any places that a sampler ``passed``."""
    if draws.x.shape[1] < _LEAST_DRAWS:
        return Found(UNFINISHED)
    density.announce("Auditing", 0.0)
    try:
        coverage = _Coverage(density, rng, draws)
        suspects, climbs = _suspects(
            density, rng, coverage, draws, [searched, *filter(None, [passed])]
        )
        share, lacking = _weigh(density, rng, coverage, suspects) if suspects else (0.0, None)
    except OutOfCallsError:
        return Found(UNFINISHED)
    if share <= MOST_MISSED or lacking is None:
        message = f"{climbs} climbs from {searched.x.shape[1]:,} prior draws found no missed mass"
        hints = [lacking] if share > _WORTH_HINTING and lacking is not None else []
        return Found(Check("audit", True, message, share, MOST_MISSED), hints)
    # The place is described by the parameters that set it furthest from the draws.
    offsets = np.abs(np.median(lacking, axis=1) - np.median(draws.x, axis=1))
    rows = np.argsort(-offsets / (draws.x.std(axis=1) + 1e-300))[:3]
    message = (
        f"the audit found about {share:.0%} of the posterior where there are no draws, apart from "
        f"them in {', '.join(density.prior.labels[row] for row in rows)}; "
        "use smc, with a larger budget"
    )
    return Found(Check("audit", False, message, share, MOST_MISSED), [lacking])


def _suspects(
    density: Capped,
    rng: np.random.Generator,
    coverage: _Coverage,
    draws: Evaluated,
    groups: list[Evaluated],
) -> tuple[list[Peak], int]:
    """The peaks that may hold mass that the draws lack, and the number of climbs made."""
    prior, d = density.prior, density.prior.dimension
    end = density.calls + min(density.left // 2, 2500 * d)
    n = int(np.clip(density.left // 20, 40, 200 * d))
    wide = coverage.proposal.widened(1 + 2 / math.sqrt(d)).sample(rng, n // 2)
    probes = Evaluated.at(density, np.hstack([wide.x, variations(prior, rng, draws.x, n)]))
    groups = [groups[0], probes.solved(), *groups[1:]]
    away = [group.take(np.flatnonzero(~coverage.holds(group))) for group in groups]
    leads = Leads(away, Hill.of_draws(draws))

    # A point with a large importance weight is a suspect, even on a plateau.
    everyone = Evaluated.joined([groups[0], probes.take(np.arange(n // 2))])
    log_weights = np.append(
        groups[0].log_likelihood - math.log(max(groups[0].x.shape[1], 1)),
        probes.height[: n // 2] - wide.log_density - math.log(n // 2),
    )
    heavy = np.flatnonzero(log_weights > coverage.log_evidence + math.log(MOST_MISSED / 4))
    heavy = heavy[np.argsort(-log_weights[heavy])][:50]
    heavy = heavy[coverage.lacks(everyone.take(heavy))][:3] if len(heavy) else heavy
    suspects = [
        peak._replace(log_mass=weight)
        for peak, weight in zip(
            shapes(density, everyone.x[:, heavy]), log_weights[heavy], strict=True
        )
    ]

    count, climbs, measured = int(np.clip(density.left // (60 * (d + 4)), 4, _CLIMBS)), 0, []
    for round_ in range(_MOST_ROUNDS):
        before, starts = density.calls, leads.take(density, count)
        if not round_:  # a spike may stand on top of a known mode
            starts = np.hstack(
                [starts, draws.x[:, [draws.height.argmax(), rng.integers(draws.x.shape[1])]]]
            )
        if not starts.size:
            break
        ends = climb(density, starts, coverage.holds)
        climbs += starts.shape[1]
        ends = ends.take(np.flatnonzero(~coverage.holds(ends)))
        ends = _distinct(ends, measured)
        if not ends.x.size:
            break
        for peak, top, lacking in zip(
            shapes(density, ends.x), ends.height, coverage.lacks(ends), strict=True
        ):
            hill = Hill.of_peak(prior, peak, top)
            if any(other.distances(hill.centre[:, None])[0] < 1 for other in measured):
                continue
            measured.append(hill)
            leads.add(hill)
            # On a curved ridge, Laplace's approximation sees only a short piece.
            if lacking and (
                peak.log_mass > coverage.log_evidence + math.log(_SUSPECT) or top > coverage.floor
            ):
                suspects.append(peak)
        if 2 * density.calls - before > end:
            break
    return sorted(suspects, key=lambda peak: -peak.log_mass)[:_MOST_SUSPECTS], climbs


def _distinct(ends: Evaluated, known: Sequence[Hill]) -> Evaluated:
    """Without those on a peak that has been measured."""
    new = ends.height > -np.inf
    for hill in known:
        new &= (hill.distances(ends.x) > len(ends.x)) | (ends.height > hill.top + 1)
    return ends.take(np.flatnonzero(new))


def _weigh(
    density: Capped, rng: np.random.Generator, coverage: _Coverage, suspects: list[Peak]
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
        draws = Draws(particles).extend(2, min(12 * size, density.left / 4))
        inside = coverage.lacks(draws.points)
        log_odds = draws.evidence()[0] + math.log(inside.mean() + 1e-9) - coverage.log_evidence
        plain = log_odds > math.log(5 * MOST_MISSED) and particles.fresh_rate > 0.3
        small = log_odds < math.log(MOST_MISSED / 2) and log_odds < history[-1] + 0.2
        if plain or small or log_odds < history[-2] + 0.2:
            break
        history.append(log_odds)
        draws.refit()
    share, found = 1 / (1 + math.exp(min(-log_odds, 50))), draws.points.take(np.flatnonzero(inside))
    if share > _WORTH_HINTING:
        share = max(share - 2 * coverage.seen(found, rng), 0.0)
    return share, draws.points.x
