"""What a forward model offers to the rest of the package."""

from collections.abc import Mapping
from dataclasses import dataclass

from numpy.typing import NDArray

from bayesinv.core.prior import Arrays


@dataclass(frozen=True)
class Profile:
    """A quantity against depth or position, drawn with credible bands in reports."""

    axis: str
    axis_unit: str
    unit: str
    grid: NDArray
    values: NDArray
    """Shape ``(models, len(grid))``."""


class Model:
    """Batched physics. A subclass sets `units` and implements the call."""

    units: Mapping[str, str]
    """Every output and its unit."""
    derived: tuple[str, ...] = ()
    """Outputs that belong in the posterior, beside the parameters."""
    measurable: tuple[str, ...] = ()
    """The outputs that can be observed, if not all of them."""
    thread_safe = True
    chunk = 4096
    """Models to a call: few enough to stay in the cache, and to share a batch among cores."""

    def __call__(self, values: Arrays) -> Arrays:
        raise NotImplementedError

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each output for one model."""
        return dict.fromkeys(self.units, ())

    def profiles(self, values: Arrays) -> dict[str, Profile]:
        return {}

    def cause(self, excess: Mapping[str, float]) -> str:
        """Why nothing fits, in the subject's words, given each observation's miss in sigmas."""
        return ""
