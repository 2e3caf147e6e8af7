"""The default method: independent runs of adaptive, tempered SMC on the exact forward model."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np

from bayesinv.core.parallel import map_cores
from bayesinv.core.progress import progress
from bayesinv.core.target import Density
from bayesinv.methods.job import CHAINS, Answer, Job
from bayesinv.methods.proposal import Proposal, load_kernels
from bayesinv.methods.tempering import MOST_STAGES, Run, temper

EFFORTS = (1, 2, 4)
MOST_EVIDENCE_SPREAD = 1.0
MOST_DRIFT = 4.0


def sample(job: Job, starts: Sequence[Proposal | None] = (None,) * CHAINS) -> Iterator[Answer]:
    # With many parameters the tempering is dear, and more draws add little to its cost.
    draws = job.per_chain(CHAINS * int(np.clip(32 * len(job.target.prior.free) ** 2, 1000, 8000)))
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
    if density.forkable:
        # Workers then inherit the compiled code, where each would otherwise load its own.
        load_kernels()
        density(density.prior.propose(np.random.default_rng(0), 16))
    with progress("Tempering", CHAINS) as advance:

        def run(task: tuple[np.random.Generator, Proposal | None]) -> tuple[Run, int, int]:
            own = copy.copy(density)
            own.calls = own.failures = 0
            return temper(own, task[0], draws, effort, task[1], advance), own.calls, own.failures

        tasks = zip(rng.spawn(CHAINS), starts, strict=True)
        finished, calls, failures = zip(*map_cores(run, tasks, density.forkable), strict=True)
    density.calls += sum(calls)
    density.failures += sum(failures)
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
        np.stack(coordinates, axis=1), float(np.mean(evidences)), notes=notes, doubts=doubts
    )
