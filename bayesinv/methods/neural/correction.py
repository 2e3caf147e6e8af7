"""From a network's answer to the exact posterior.

The draws are weighted by the true forward model, with Pareto smoothing (Vehtari et al. 2024).
Where the weights are poor, SMC carries each chain the rest of the way.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesinv.io.arviz import pareto_smooth
from bayesinv.methods.job import CHAINS, Answer, Job
from bayesinv.methods.smc import sampler as smc
from bayesinv.methods.smc.particles import systematic

MOST_PARETO_K = 0.7
_MOST_DRAWS = 100_000  # past this, SMC is cheaper than asking the network for more
_LEAST_TO_GUIDE = 100


class NetworkDraws:
    """A network's draws, with their importance weights under the exact posterior."""

    def __init__(self, job: Job, answer: Answer, densities: Sequence[NDArray] = ()) -> None:
        self._job, self.answer = job, answer
        log_prior, log_likelihood = self._densities = densities or job.target(answer.flat)
        exact = (log_prior + log_likelihood).reshape(answer.coordinates.shape[1:])
        self._fits = log_likelihood.max() > job.target.poor_fit
        self.valid = exact > -np.inf
        """Which draws are in the prior and have a solution."""
        self.efficiency = 0.0
        self._log_weights = np.full_like(exact, -np.inf)
        if answer.log_density is not None:
            self.valid &= np.isfinite(answer.log_density)
            self._log_weights[self.valid] = exact[self.valid] - answer.log_density[self.valid]
            if self.valid.any():
                weights = np.exp(self._log_weights - self._log_weights.max())
                self.efficiency = float(weights.mean() ** 2 / np.mean(weights**2))

    @property
    def notes(self) -> dict[str, float]:
        weighted = self.answer.log_density is not None
        return {"network_share_in_prior": float(self.valid.mean())} | (
            {"importance_efficiency": self.efficiency} if weighted else {}
        )

    def joined(self, other: "NetworkDraws") -> "NetworkDraws":
        """With more draws from the same network at the end of each chain."""

        def join(*arrays: Any) -> NDArray:
            return np.hstack([x.reshape(CHAINS, -1) for x in arrays])

        answer = replace(
            other.answer,
            coordinates=np.concatenate([self.answer.coordinates, other.answer.coordinates], axis=2),
            checks=(*self.answer.checks, *other.answer.checks),
            log_density=join(self.answer.log_density, other.answer.log_density),
        )
        pairs = zip(self._densities, other._densities, strict=True)
        return NetworkDraws(self._job, answer, [join(*pair).ravel() for pair in pairs])

    def raw(self) -> Answer | None:
        """The network's valid draws, unweighted; None if a chain has almost none."""
        weighted, wanted = self, self._job.per_chain()
        if self.answer.redraw and self.valid.sum(axis=1).min() < wanted:
            needed = 1.2 * wanted / max(self.valid.mean(), 1e-9)
            weighted = NetworkDraws(self._job, self.answer.redraw(int(min(needed, 50 * wanted))))
        if weighted.valid.sum(axis=1).min() < min(20, wanted // 2):
            return None
        return weighted._resampled(weighted.valid.astype(float), self.answer)

    def corrected(self) -> Iterator[Answer]:
        job, weighted = self._job, self
        if self.answer.log_density is None:
            yield from smc.sample(job)
            return
        wanted = max(2.5 * job.wanted_ess, job.per_chain() * CHAINS) / max(self.efficiency, 1e-9)
        if self.answer.redraw and self.valid.size < wanted <= max(_MOST_DRAWS, 5 * self.valid.size):
            weighted = NetworkDraws(job, self.answer.redraw(int(wanted) // CHAINS))
        notes = self.answer.notes | weighted.notes
        # Chains that disagree with their pilot may lack a mode, which no weight can restore.
        if weighted.efficiency * weighted.valid.size >= job.wanted_ess and all(
            x.passed for x in self.answer.checks
        ):
            answer = weighted.by_importance()
            notes |= answer.notes
            if answer.notes["pareto_k"] < MOST_PARETO_K:
                yield replace(answer, notes=notes)
        for answer in smc.sample(job, weighted._hints()):
            yield replace(answer, notes=notes | answer.notes | {"correction": "SMC steps"})

    def by_importance(self) -> Answer:
        weights, peak = np.zeros(self.valid.shape), self._log_weights.max()
        smoothed, pareto_k = pareto_smooth(self._log_weights[self.valid] - peak)
        weights[self.valid] = np.exp(smoothed)
        # Weights that are all but equal have no tail to fit, and need none.
        pareto_k = (
            min(pareto_k, 0.0) if weights.max() < 3 * weights[self.valid].mean() else pareto_k
        )
        notes, log_evidence = {"pareto_k": pareto_k, "correction": "importance weights"}, None
        if (known := self.answer.log_normaliser) is not None:
            # The mean weight is the exact evidence over that of the network's own density.
            prior = self._job.target.prior
            log_evidence = known + float(peak + np.log(np.exp(self._log_weights - peak).mean()))
            log_evidence -= prior.log_acceptance
            spread = math.sqrt(max(1 / self.efficiency - 1, 0) / self.valid.size)
            own = self.answer.notes.get("log_evidence_error", 0.0)
            notes["log_evidence_error"] = math.hypot(spread, own, prior.log_acceptance_error)
        return self._resampled(weights, Answer(self.answer.coordinates, log_evidence, notes=notes))

    def _resampled(self, weights: NDArray, like: Answer) -> Answer:
        """Repeats stay adjacent, so that the effective sample size accounts for them."""
        n, rng = self._job.per_chain(), self._job.rng
        chosen = np.array([i * len(w) + systematic(w, n, rng) for i, w in enumerate(weights)])
        return replace(
            like,
            coordinates=self.answer.flat[:, chosen],
        )

    def _hints(self) -> NDArray | None:
        """The draws for SMC to start from, if they are any use."""
        draws = self.answer.coordinates[:, self.valid]
        return draws if self._fits and len(np.unique(draws[0])) >= _LEAST_TO_GUIDE else None
