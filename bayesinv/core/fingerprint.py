"""Telling whether stored simulations or weights belong to a problem."""

import hashlib

import msgspec
import numpy as np

from bayesinv.core.problem import Problem

_PROBES = 12
_PROBED_COLUMNS = 64


class Fingerprint(msgspec.Struct, frozen=True):
    """The prior by its rules, and the physics by its behaviour.

    Outputs on a few models are compared within rounding. That notices any edit to a user's
    function or to the files that it reads, and ignores comments, platforms and back ends.
    """

    prior: str
    outputs: str
    probe: list[list[float | None]]
    """The coordinates of each probe model."""
    response: list[list[float | None]]

    @classmethod
    def of(cls, problem: Problem) -> "Fingerprint":
        probe = problem.prior.sample_coordinates(_PROBES, seed=0)
        response = _respond(problem, probe)
        listed = np.where(np.isfinite(response), response, None).tolist()  # type: ignore[call-overload]
        return cls(_digest(problem.prior), _digest(problem.columns), probe.tolist(), listed)

    @property
    def label(self) -> str:
        """A short name, which rounding may rarely change."""
        rounded = [f"{x or 0:.4g}" for row in self.response for x in row]
        return _digest((self.prior, self.outputs, rounded))[:12]

    def mismatch(self, problem: Problem) -> str:
        """What differs, or "" if nothing does."""
        if self.prior != _digest(problem.prior):
            return "another prior"
        if self.outputs != _digest(problem.columns):
            return "other observables"
        stored = np.array(self.response, dtype=float)
        response = _respond(problem, np.array(self.probe, dtype=float))
        finite = np.nan_to_num(stored)
        slack = np.minimum(2e-4 * np.abs(finite), 1e-2 * np.ptp(finite, axis=1, keepdims=True))
        same = np.isclose(response, stored, rtol=1e-9, atol=slack, equal_nan=True)
        return "" if same.all() else "another forward model"


def _digest(description: object) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()


def _respond(problem: Problem, probe: np.ndarray) -> np.ndarray:
    outputs = problem.simulate(problem.prior.parameters(probe))
    outputs = outputs[:: -(-len(outputs) // _PROBED_COLUMNS)]
    return np.where(np.isfinite(outputs), outputs, np.nan)
