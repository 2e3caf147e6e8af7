"""A data set: measured values, where they were taken, and their noise."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesinv.core.errors import InputError, located
from bayesinv.core.noise import ErrorBars, Noise


@dataclass(frozen=True, eq=False)
class Observations:
    """One data set, as `bayesinv.observe` gives it. It holds no problem, and can serve several.

    Each array has one entry for each point, in the order given. Gaps are left out.
    """

    names: tuple[str, ...]
    """What each point measures: an output, an element such as ``y[3]``, or a parameter."""
    values: NDArray
    bars: ErrorBars
    noise: Noise | None = None
    """If None, the problem's noise model is used."""
    units: Mapping[str, str] = field(default_factory=dict)
    """Of the values, by variable, and of the inputs."""
    inputs: Mapping[str, Any] = field(default_factory=dict)
    """Where the points were taken, for a model that needs to know."""
    factors: Mapping[str, float] = field(default_factory=dict)
    """What takes each of the noise's unknowns from its parameter's unit to the data's."""
    source: str = "observations"
    """The file, for messages."""
    lines: NDArray | None = None
    missing: tuple[str, ...] = ()
    """The name of each gap."""
    remarks: tuple[str, ...] = ()
    simulated: bool = False
    """Whether these are a simulator's outputs, which have no error bars: they go to the user's own
    log likelihood."""

    @classmethod
    def plain(cls, names: tuple[str, ...], values: ArrayLike, sigmas: ArrayLike) -> "Observations":
        return cls(names, np.asarray(values, dtype=float), ErrorBars.plain(sigmas))

    @property
    def sigmas(self) -> NDArray:
        return self.bars.sigmas

    @property
    def error_bars(self) -> tuple[NDArray, NDArray]:
        """Below and above each value."""
        return self.sigmas * (1 - self.bars.skews), self.sigmas * (1 + self.bars.skews)

    def with_noise(self, default: Noise) -> "Observations":
        """Ready for a likelihood: with a noise model, which has been checked against the points."""
        with located(self.source):
            noise, bars = (self.noise or default).matched(self.bars, self.inputs)
            if "jitter" not in noise.unknowns and not (usable := bars.sigmas > 0).all():
                i = int(usable.argmin())
                line = "" if self.lines is None else f"line {self.lines[i]}: "
                raise InputError(
                    f"{line}the sigma of {self.names[i]} is "
                    f"{'empty' if np.isnan(bars.sigmas[i]) else '0'}; give its one-sigma error as "
                    "a positive number, as in (value, sigma), or give the noise a jitter"
                )
        return replace(self, noise=noise, bars=bars)


class GaussianData(NamedTuple):
    """Data as a network takes them: one value for each of some outputs, with normal errors."""

    names: tuple[str, ...]
    values: NDArray
    sigmas: NDArray
    correlation: NDArray

    @classmethod
    def independent(cls, names: tuple[str, ...], values: NDArray, sigma: float) -> "GaussianData":
        return cls(names, values, np.full(len(names), sigma), np.eye(len(names)))


def variable_of(name: str, variables: Mapping[str, Any]) -> str:
    """The variable that a point measures.

    >>> variable_of("y[3]", {"y": ()})
    'y'
    """
    return name if name in variables else name.rpartition("[")[0] or name
