"""The default method: independent runs of adaptive, tempered SMC on the exact forward model."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from bayesinv.checks.verdict import Check
from bayesinv.core.target import Density
from bayesinv.execution.progress import progress
from bayesinv.methods.job import CHAINS, Answer, Job, map_chains
from bayesinv.methods.smc.proposal import Proposal, load_kernels
from bayesinv.methods.smc.tempering import MOST_STAGES, temper

EFFORTS = (1, 2, 4)
MOST_EVIDENCE_SPREAD = 1.0
MOST_DRIFT = 4.0


def sample(job: Job, starts: Sequence[Proposal | None] = (None,) * CHAINS) -> Iterator[Answer]:
    # With many parameters the tempering is dear, and more draws add little to its cost.
    draws = job.per_chain(CHAINS * int(np.clip(32 * job.target.prior.dimension**2, 1000, 8000)))
    for effort in EFFORTS:
        yield runs(job.target, job.rng, draws, effort, starts)


def runs(
    density: Density,
    rng: np.random.Generator,
    draws: int,
    effort: int = 1,
    starts: Sequence[Proposal | None] = (None,) * CHAINS,
) -> Answer:
    """One independent run for each chain, on all cores."""
    load_kernels()  # once, and not in each forked worker
    with progress("Tempering", CHAINS) as advance:
        run = partial(temper, draws=draws, effort=effort, advance=advance)
        finished = map_chains(run, density, rng, starts)
    coordinates, evidences, drifts = zip(*finished, strict=True)
    doubts: tuple[str, ...] = ()
    if np.isnan(evidences).any():
        doubts = (f"not converged: tempering did not reach the posterior in {MOST_STAGES} stages",)
    elif (spread := np.ptp(evidences)) > MOST_EVIDENCE_SPREAD:
        doubts = (f"not converged: the runs' log evidences differ by {spread:.3g}",)
    elif (creep := np.abs(np.sum(drifts, axis=0)).max() / np.sqrt(CHAINS)) > MOST_DRIFT:
        doubts = (
            f"not converged: the runs were all still drifting, by {creep:.1f} standard errors",
        )
    notes = {"log_evidence_error": float(np.std(evidences, ddof=1) / np.sqrt(CHAINS))}
    return Answer(
        np.stack(coordinates, axis=1),
        float(np.mean(evidences)),
        notes=notes,
        checks=tuple(Check("sampling", False, x) for x in doubts),
    )
