"""What a forward model offers to the rest of the package."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from bayesinv.core.errors import InputError
from bayesinv.core.prior import Arrays
from bayesinv.io.files import PathLike

if TYPE_CHECKING:
    from bayesinv.core.observations import Observations
    from bayesinv.core.problem import Problem

LOG_LIKELIHOOD = "log_likelihood"
"""An output of this name is no observable. It is added to the log likelihood."""


def check_output_names(names: Iterable[str]) -> None:
    for name in names:
        if "/" in name or name in ("", ".", "chain", "draw"):
            raise InputError(f"netCDF cannot hold an output named {name!r}; rename it")


@dataclass(frozen=True)
class Profile:
    """A quantity against depth or position, drawn with credible bands in reports."""

    axis: str
    axis_unit: str
    unit: str
    grid: NDArray
    values: NDArray
    """Shape ``(models, len(grid))``."""


class Lessons(NamedTuple):
    """What a network learns from, is validated on, and is finally scored by."""

    training: tuple[Any, ...]
    validation: tuple[Any, ...]
    assess: Callable[[Any], dict[str, float]]
    simulations: int
    domain: dict[str, Any] | None = None


@dataclass(frozen=True)
class Review:
    """What a model adds to a result."""

    doubts: Sequence[str] = ()
    remarks: Sequence[str] = ()
    notes: Mapping[str, Any] = field(default_factory=dict)
    quantities: Mapping[str, Callable[[Arrays], NDArray]] = field(default_factory=dict)
    """Functions of the parameters, to show in the prior and the posterior."""


class Model:
    """Batched physics. A subclass sets `units` and implements the call."""

    units: Mapping[str, str]
    """Every output and its unit."""
    derived: tuple[str, ...] = ()
    """Outputs that belong in the posterior, beside the parameters."""
    measurable: tuple[str, ...] = ()
    """The outputs that can be observed, if not all of them."""
    thread_safe = True
    surrogates: tuple[str, ...] = ()
    """The kinds of network that the model itself is built on."""
    stochastic = False
    """Whether the outputs already hold their noise."""
    trains_on_demand = False
    """Whether a method trains a network that it lacks, where otherwise it would refuse."""
    chunk = 4096
    """Models to a call: few enough to stay in the cache, and to share a batch among cores."""

    def __call__(self, values: Arrays) -> Arrays:
        raise NotImplementedError

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape of each output for one model."""
        return dict.fromkeys(self.units, ())

    @property
    def axes(self) -> dict[str, tuple[str, str, NDArray]]:
        """For a vector output: what runs along it, that axis's unit, and its values."""
        return {}

    def observe(self, problem: "Problem", observed: Any) -> "Observations | None":
        """Read data of the model's own kind, which may define a problem of its own."""
        return None

    def review(self, values: Arrays, outputs: Arrays) -> Review:
        """Look over the exact posterior's draws and their outputs."""
        return Review()

    def training(self, kind: str) -> Mapping[str, Any]:
        """Settings that suit this model better than a network's defaults."""
        return {}

    def lessons(self, data: PathLike | None) -> Lessons:
        """For a model that is itself a surrogate of a field, what to retrain it on."""
        raise InputError("field and transformer networks are only for a problem built on one")

    def profiles(self, values: Arrays) -> dict[str, Profile]:
        return {}

    def cause(self, excess: Mapping[str, float]) -> str:
        """Why nothing fits, in the subject's words, given each observation's miss in sigmas."""
        return ""
