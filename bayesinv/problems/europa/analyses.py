"""LEAP's analyses other than the inversion. Each takes a problem and one flyby, or its file."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from bayesinv.core.errors import InputError, check_count
from bayesinv.core.likelihood import Likelihood
from bayesinv.core.problem import Problem
from bayesinv.io.observations import data_sets

NOMINAL = {
    "plasma_density": 320.0,
    "surface_density": 2.5e7,
    "scale_height": 100.0,
    "induction_amplitude": 1.0,
}


def survey(
    problem: Problem, flyby: Any, cut: float, draws: int = 10_000, seed: int = 0
) -> xr.Dataset:
    """Prior draws whose mean absolute error is under ``cut`` nT, and their 5 to 95% band."""
    check_count("draws", draws, 10, 100_000)
    bound, observed = _bind(problem, flyby)
    values = bound.prior.sample(draws, seed)
    fields = _fields(bound, values)
    error = np.abs(fields - observed.values).mean(axis=(1, 2))
    if not (kept := error < cut).any():
        raise InputError(
            f"no draw is within {cut:g} nT; the best is {np.nanmin(error):.2f}, so raise the cut"
        )
    band = np.quantile(fields[kept], [0.05, 0.5, 0.95], axis=0)
    accepted = {
        name: ("accepted", x[kept], {"units": bound.units[name]}) for name, x in values.items()
    }
    data = {"observed": observed, "band": (("quantile", *observed.dims), band, {"units": "nT"})}
    return xr.Dataset(data | accepted, {"quantile": [0.05, 0.5, 0.95]})


def density_sweep(
    problem: Problem,
    flyby: Any,
    densities: Sequence[float] = tuple(range(320, 2401, 260)),
    others: Mapping[str, float] = NOMINAL,
) -> xr.DataArray:
    """The perturbation for each plasma density, with the ``others`` held."""
    bound, observed = _bind(problem, flyby)
    fields = _fields(bound, {**others, "plasma_density": densities})
    coords = {"plasma_density": list(densities), **{axis: observed[axis] for axis in observed.dims}}
    return xr.DataArray(fields, coords, list(coords), attrs={"units": "nT"})


def importance(problem: Problem, flyby: Any, draws: int = 2000, seed: int = 0) -> xr.DataArray:
    """Ablation: the mean absolute change in nT when a parameter is held at its median."""
    check_count("draws", draws, 10, 100_000)
    bound, observed = _bind(problem, flyby)
    values = bound.prior.sample(draws, seed)
    fields = _fields(bound, values)
    changes = [
        np.abs(_fields(bound, values | {name: np.median(values[name])}) - fields).mean(axis=(0, 2))
        for name in bound.prior.free
    ]
    coords = {"parameter": list(bound.prior.free), "component": observed["component"]}
    return xr.DataArray(changes, coords, list(coords), attrs={"units": "nT"})


def _bind(problem: Problem, flyby: Any) -> tuple[Problem, xr.DataArray]:
    observed = Likelihood(problem, data_sets(problem, [flyby]))
    bound = observed.problem
    coords: dict[str, Any] = {
        "component": list(bound.observables),
        "time": ("time", bound.model.outputs["bx"].axis.values, {"units": "s"}),  # type: ignore[union-attr]
    }
    return bound, xr.DataArray(
        observed.values.reshape(3, -1), coords, list(coords), attrs={"units": "nT"}
    )


def _fields(bound: Problem, values: Mapping[str, Any]) -> NDArray:
    return np.stack(list(bound.forward(values).values()), axis=1)
