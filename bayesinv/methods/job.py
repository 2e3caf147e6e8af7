"""What a method is given, and what it gives back.

A method is a module with ``sample(job)``, a generator of ever better answers. The caller stops
asking once one has converged, so the generator's length is the method's budget.
"""

import copy
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesinv.checks.verdict import Check
from bayesinv.core.likelihood import Likelihood
from bayesinv.core.prior import Arrays, Prior
from bayesinv.core.target import Density, Target
from bayesinv.execution.parallel import Item, Result
from bayesinv.execution.runner import Runner
from bayesinv.io.files import PathLike
from bayesinv.methods.neural.views import View, view_for

CHAINS = 4
DEFAULT_DRAWS = 4000
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    target: Target
    draws: int | None
    """In all chains together. None leaves it to the method."""
    rng: np.random.Generator
    networks: PathLike | None = None
    kind: str = ""
    """Of the network that the method needs."""
    budget: int | None = None
    """The most that ``target.calls`` may reach."""
    like: Likelihood | None = None
    """Other data at the same points, whose summaries and networks are to serve these too."""

    def per_chain(self, default: int = DEFAULT_DRAWS) -> int:
        return -(-(self.draws or default) // CHAINS)

    @property
    def wanted_ess(self) -> float:
        """Sampling runs on toward this, though a result is trusted with less."""
        return min(2000, max(400, (self.draws or DEFAULT_DRAWS) / 2))

    @cached_property
    def view(self) -> View:
        """The problem and the observations as networks see them."""
        return view_for(self.target, self.kind, self.like)

    def network(self) -> Any:
        from bayesinv.networks.store import load_network

        return load_network(self.view.problem, self.kind, self.networks)

    def provide(self) -> None:
        """Make sure of a network that fits: train one if the model allows it, or else refuse."""
        from bayesinv.networks.store import MissingNetworkError, find_card
        from bayesinv.networks.training import train

        problem, kind = self.view.problem, self.kind
        try:
            find_card(problem, kind, self.networks)
        except MissingNetworkError:
            if self.networks or not problem.about.trains_on_demand:
                raise
            _log.warning("training the %s network for this problem; it is kept for next time", kind)
            run = self.target.run
            where = (run.executor, run.time_limit) if isinstance(run, Runner) else (None, None)
            train(problem, kind, workers=where[0], time_limit=where[1])


@dataclass(frozen=True)
class Answer:
    coordinates: NDArray
    """Shape ``(d, chains, draws)``; the chains are independent runs."""
    log_evidence: float | None = None
    log_density: NDArray | None = None
    """Of the approximate distribution that the draws follow, up to a constant."""
    normalised: bool = False
    """Whether that constant is zero."""
    redraw: "Callable[[int], Answer] | None" = None
    """Gives a new answer with this many draws in each chain, where that is cheap."""
    weighted: bool = False
    """Whether the draws were resampled by importance weights, which cannot restore a lost tail."""
    notes: dict[str, Any] = field(default_factory=dict)
    checks: tuple[Check, ...] = ()

    @cached_property
    def flat(self) -> NDArray:
        return self.coordinates.reshape(len(self.coordinates), -1)

    def values(self, prior: Prior) -> Arrays:
        """Every parameter, with the shape ``(chains, draws)``."""
        values = prior.parameters(self.flat)
        return {
            name: x.reshape(*self.coordinates.shape[1:], *x.shape[1:]) for name, x in values.items()
        }


def map_chains(
    run: Callable[[Density, np.random.Generator, Item], Result],
    density: Density,
    rng: np.random.Generator,
    starts: Sequence[Item],
) -> list[Result]:
    """``run`` from each start, on all cores, each with its own random numbers."""

    def counted(task: tuple[np.random.Generator, Item]) -> tuple[Result, int, int]:
        own = copy.copy(density)
        own.calls = own.failures = 0
        return run(own, *task), own.calls, own.failures

    # Forked workers then inherit what a first call sets up, where each would otherwise repeat it.
    density(density.prior.propose(np.random.default_rng(0), 16))
    tasks = zip(rng.spawn(len(starts)), starts, strict=True)
    results, calls, failures = zip(*map(counted, tasks), strict=True)
    density.calls += sum(calls)
    density.failures += sum(failures)
    return list(results)
