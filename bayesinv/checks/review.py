"""What a model may add to the checks of its own results."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from numpy.typing import NDArray

from bayesinv.checks.verdict import Check
from bayesinv.core.draws import Draws
from bayesinv.core.prior import Arrays
from bayesinv.core.problem import Problem


@dataclass(frozen=True)
class Review:
    checks: Sequence[Check] = ()
    notes: Mapping[str, Any] = field(default_factory=dict)
    """Attributes for the result."""
    quantities: Mapping[str, Callable[[Arrays], NDArray]] = field(default_factory=dict)
    """Functions of the parameters, to show in the prior and the posterior."""


@runtime_checkable
class ChecksItself(Protocol):
    def review(self, values: Arrays, outputs: Arrays) -> Review:
        """Look over the exact posterior's draws and their outputs."""


@runtime_checkable
class ExplainsMisfit(Protocol):
    def cause(self, excess: Mapping[str, float]) -> str:
        """Why nothing fits, in the subject's words, given each observation's miss in sigmas."""


def review(problem: Problem, draws: Draws) -> Review:
    if not isinstance(problem.model, ChecksItself):
        return Review()
    return problem.model.review(draws.predicted_values(), problem.unstack(draws.predictions))
