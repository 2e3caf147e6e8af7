"""The problem: plasma conditions and the ocean's response, from the field along flybys."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from bayesinv.core.errors import InputError, located, unknown
from bayesinv.core.model import Lessons, Model, Review
from bayesinv.core.noise import CorrelatedInTime, Gaussian, Joint, Noise
from bayesinv.core.observations import Observations
from bayesinv.core.prior import Arrays, Prior
from bayesinv.core.problem import Problem
from bayesinv.io.files import PathLike
from bayesinv.physics.plasma import mhd
from bayesinv.problems.europa import review, surrogate
from bayesinv.problems.europa.design import RANGES
from bayesinv.problems.europa.flybys import NEAR, Flyby, planned_flyby
from bayesinv.problems.europa.magnetometer import read_flyby
from bayesinv.problems.prior_file import Positive, PriorFile, Section

MOST_POINTS, MOST_FLYBYS = 1000, 60
_UNITS = dict(zip(RANGES, ("amu/cm3", "cm-3", "km", ""), strict=True))


class WhiteNoise(Section, frozen=True, tag="white", tag_field="kind"):
    variance: Positive


class CorrelatedNoise(Section, frozen=True, tag="correlated", tag_field="kind"):
    white: Positive
    amplitudes: tuple[Positive, Positive]
    timescales: tuple[Positive, Positive]


class EuropaFile(PriorFile, frozen=True, kw_only=True):
    noise: WhiteNoise | CorrelatedNoise
    surrogate: Literal["field", "transformer"] = "field"
    surrogate_folder: str = ""
    average_seconds: Positive = 10.0
    solver_checks: Annotated[int, msgspec.Meta(ge=0, le=100)] = 2
    solver: dict[str, float] = {}  # noqa: RUF012

    def physics(self, prior: Prior, folder: Path) -> "Plasma":
        self.require(prior, _UNITS)
        for name in self.solver.keys() - set(mhd.Solver._fields):
            raise unknown("solver setting", name, mhd.Solver._fields)
        solver = mhd.Solver(**self.solver)
        if not (
            1 / 24 <= solver.dx <= 1 / 4
            and 5 <= solver.box <= 40
            and all(0 <= x <= 1e7 for x in solver)
            and 1 <= solver.duration <= 200
        ):
            raise InputError(
                "solver: dx may be 1/24 to 1/4, box 5 to 40, duration 1 to "
                "200; rates may not be negative"
            )
        place = (
            (folder / Path(self.surrogate_folder).expanduser()).resolve()
            if self.surrogate_folder
            else None
        )
        return Plasma(self, prior, solver, surrogate.Surrogate(self.surrogate, place))


class _Pass(NamedTuple):
    background: NDArray
    """Jupiter's field at closest approach."""
    signal: NDArray
    """The data less Jupiter's field."""
    track: Callable[[NDArray], NDArray]


class Plasma(Model):
    """The perturbation along some flybys. Until data are given, along `planned_flyby`."""

    trains_on_demand = True  # a network serves only the flybys that it was trained for
    chunk = 512

    def __init__(
        self,
        file: EuropaFile,
        prior: Prior,
        solver: mhd.Solver,
        network: surrogate.Surrogate,
        flybys: Sequence[Flyby] = (),
    ) -> None:
        # With no data the surrogate is not opened yet, so that one can be trained for this file.
        self._reach = network.domain.reach if flybys else np.inf
        flybys = flybys or [planned_flyby()]
        self._file = file
        self._prior = prior
        self.solver = solver
        self.surrogate = network
        self.given = flybys
        self.surrogates = (file.surrogate,)
        suffixes = [f"_{i + 1}" if len(flybys) > 1 else "" for i in range(len(flybys))]
        self.names = [[f"b{axis}{suffix}" for axis in "xyz"] for suffix in suffixes]
        self.units = {name: "nT" for names in self.names for name in names}

    @cached_property
    def flybys(self) -> list[Flyby]:
        """With only their points in the trained volume."""
        kept = []
        for flyby in self.given:
            with located(flyby.name):
                inside = flyby.within(self._reach)
                if (flyby.radius < NEAR).sum() < 3 or len(inside.time) < 10:
                    raise InputError(
                        f"its closest approach is {flyby.radius.min():.3g} "
                        "Europa radii; give a flyby with "
                        f"10 samples within {self._reach:g} radii, and 3 within {NEAR:g}"
                    )
                if len(inside.time) > MOST_POINTS:
                    raise InputError(
                        f"has over {MOST_POINTS:,} points; raise average_seconds in the prior file"
                    )
                kept.append(inside)
        return kept

    @cached_property
    def passes(self) -> list[_Pass]:
        trials = self._table(self._prior.sample(3000, seed=0))
        self.surrogate.check_fits(trials, self.solver)
        return [self._fitted(flyby, trials) for flyby in self.flybys]

    def _fitted(self, flyby: Flyby, trials: NDArray) -> _Pass:
        """Far points are disturbed too, so the background is fitted to data less a model."""
        jovian, closest = flyby.background(), flyby.radius.argmin()
        with located(flyby.name):
            self.surrogate.check_background(jovian[closest])
        track = self.surrogate.along(flyby.position, jovian[closest])
        if self._reach < np.inf:
            fields = track(trials)
            for _ in range(3):
                jovian = flyby.background(
                    fields[((flyby.field - jovian - fields) ** 2).sum(axis=(1, 2)).argmin()]
                )
            track = self.surrogate.along(flyby.position, jovian[closest])
        return _Pass(jovian[closest], flyby.field - jovian, track)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: values.shape for name, (_, _, values) in self.axes.items()}

    @property
    def axes(self) -> dict[str, tuple[str, str, NDArray]]:
        pairs = zip(self.names, self.flybys, strict=True)
        return {
            name: (f"time from closest approach, {f.name}", "s", f.time)
            for names, f in pairs
            for name in names
        }

    def __call__(self, values: Arrays) -> Arrays:
        outputs: Arrays = {}
        table = self._table(values)
        for names, each in zip(self.names, self.passes, strict=True):
            outputs |= dict(zip(names, np.moveaxis(each.track(table), 2, 0), strict=True))
        return outputs

    def observe(self, problem: Problem, observed: Any) -> Observations | None:
        """A magnetometer file's path or a `Flyby`, or a list of them to invert jointly."""
        if isinstance(observed, Mapping | Observations):
            return None
        given = list(observed) if isinstance(observed, list | tuple) else [observed]
        if not 0 < len(given) <= MOST_FLYBYS or not all(
            isinstance(x, Flyby | str | os.PathLike) for x in given
        ):
            raise InputError(f"give 1 to {MOST_FLYBYS} flybys, each a magnetometer file or a Flyby")
        flybys = [
            x if isinstance(x, Flyby) else read_flyby(x, self._file.average_seconds) for x in given
        ]
        model = Plasma(self._file, self._prior, self.solver, self.surrogate, flybys)
        sigma, noise = model._noise()
        bound = Problem(self._prior, model, noise=noise, about=problem.about)
        values = [each.signal.T.ravel() for each in model.passes]
        return Observations(
            bound.columns, np.concatenate(values), np.full(len(bound.columns), sigma), problem=bound
        )

    def review(self, values: Arrays, outputs: Arrays) -> Review:
        return review.review(self, self._prior, values, outputs, self._file.solver_checks)

    def training(self, kind: str) -> Mapping[str, Any]:
        return (
            {}
            if kind in ("field", "transformer")
            else {"simulations": 50_000, "steps": 1000, "batch": 512}
        )

    def lessons(self, data: PathLike | None) -> Lessons:
        if not data:
            raise InputError(
                "give --data: the tracks.nc that 'bayesinv mhd' writes, or one of your own"
            )
        return surrogate.lessons(data)

    def _noise(self) -> tuple[float, Noise]:
        noise = self._file.noise
        if isinstance(noise, WhiteNoise):
            return noise.variance**0.5, Gaussian()
        sizes = (noise.amplitudes[0] / noise.white, noise.amplitudes[1] / noise.white)
        parts = [
            CorrelatedInTime(
                f.time,
                noise.timescales,
                sizes,
                3,
                2,
                self.surrogate.error_covariance(f.position) / noise.white**2,
            )
            for f in self.flybys
        ]
        return noise.white, Joint(
            [(3 * len(f.time), part) for f, part in zip(self.flybys, parts, strict=True)]
        )

    @staticmethod
    def _table(values: Arrays) -> NDArray:
        return np.column_stack([values[name] for name in RANGES])
