"""The result of an inversion: an `xarray.DataTree`, saved as netCDF that ArviZ opens."""

import json
import os
from collections.abc import Mapping
from typing import Any

import h5netcdf
import numpy as np
import xarray as xr
from numpy.typing import NDArray
from xarray.backends import H5NetCDFStore

from bayesinv.core.errors import InputError
from bayesinv.core.model import Review
from bayesinv.core.observations import Observations
from bayesinv.core.prior import Arrays
from bayesinv.core.problem import Problem
from bayesinv.core.simulations import Simulations
from bayesinv.core.target import Evaluation, Target
from bayesinv.io.files import PathLike, atomic
from bayesinv.io.netcdf import FORMAT_VERSION, opened

BANDS = (0.025, 0.16, 0.5, 0.84, 0.975)
_PRIOR_DRAWS = 4000
_PROFILE_DRAWS = 400


def build_result(
    target: Target,
    coordinates: NDArray,
    evaluation: Evaluation,
    review: Review,
    prior_draws: Simulations | None,
    rng: np.random.Generator,
) -> xr.DataTree:
    """Every group, from draws of shape ``(d, chains, draws)`` and their `Target.evaluate`."""
    problem, prior, observed = target.problem, target.prior, target.observations
    shape = coordinates.shape[1:]
    values = prior.parameters(coordinates.reshape(len(coordinates), -1))
    outputs = problem.unstack(evaluation.outputs)
    replicated = evaluation.outputs.copy()
    noise = target.noise.sample(rng, len(target.rows), replicated.shape[1])
    replicated[target.rows] += observed.sigmas[:, None] * noise
    measured = [_measured(problem, target.rows, x) for x in (observed.values, observed.sigmas)]
    stats = {
        "lp": evaluation.log_prior + evaluation.log_likelihood,
        "data_log_likelihood": evaluation.log_likelihood,
    }
    derived = {name: outputs[name] for name in problem.model.derived}
    before = _prior_draws(problem, prior_draws, rng)
    for name, quantity in review.quantities.items():
        derived[name], before[name] = quantity(values), quantity(before)
    groups = {
        "posterior": _dataset(problem, values | derived, shape),
        "posterior_predictive": _dataset(problem, problem.unstack(replicated), shape),
        "predictions": _dataset(problem, outputs, shape),
        "observed_data": measured[0],
        "constant_data": measured[1].rename({name: f"{name}_sigma" for name in measured[1]}),
        "sample_stats": _dataset(problem, stats, shape),
        "prior": _dataset(problem, before, (1, -1)),
    }
    if (data := observed.simulated) and (simulator := data.problem):
        groups["observed_data"] = _measured(simulator, np.arange(len(data.names)), data.values)
        groups["posterior_predictive"] = _dataset(simulator, simulator.forward(values), shape)
    if profiles := _profiles(problem, values):
        groups["profiles"] = profiles
    tree = xr.DataTree.from_dict(groups)
    tree.attrs = {
        "content": "result",
        "format_version": FORMAT_VERSION,
        "problem": problem.about.name,
        "title": problem.about.title,
        "assumptions": "\n".join(problem.about.assumptions),
        "remarks": "\n".join(review.remarks),
        "prior_text": problem.about.text or repr(prior),
        "free_parameters": " ".join(prior.free),
        "noise": repr(target.noise)[:10_000],
        "missing_observables": ", ".join(observed.missing),
    }
    return tree


def _dataset(problem: Problem, arrays: Arrays, shape: tuple[int, ...]) -> xr.Dataset:
    """``arrays`` have one row for each draw; ``shape`` splits the rows into chains, if any."""
    axes = ("chain", "draw")[: len(shape)]
    dataset = xr.Dataset(
        {
            name: (
                (*axes, *(f"{name}_dim_{i}" for i in range(x.ndim - 1))),
                x.reshape(*shape, *x.shape[1:]) if shape else x[0],
                {"units": problem.units.get(name) or "1"},
            )
            for name, x in arrays.items()
        }
    )
    for name, (meaning, unit, along) in problem.model.axes.items():
        if name in arrays:
            dataset.coords[f"{name}_dim_0"] = (
                f"{name}_dim_0",
                along,
                {"long_name": meaning, "units": unit},
            )
    return dataset.assign_coords({axis: np.arange(dataset.sizes[axis]) for axis in axes})


def _measured(problem: Problem, rows: NDArray, given: NDArray) -> xr.Dataset:
    """NaN stands for the elements of a vector that were not measured."""
    column = np.full((len(problem.columns), 1), np.nan)
    column[rows, 0] = given
    arrays = {name: x for name, x in problem.unstack(column).items() if not np.isnan(x).all()}
    return _dataset(problem, arrays, ())


def _prior_draws(problem: Problem, known: Simulations | None, rng: np.random.Generator) -> Arrays:
    prior = problem.prior
    if known:
        values = prior.parameters(known.coordinates)
        outputs = problem.unstack(known.outputs)
    else:
        values = prior.sample(_PRIOR_DRAWS, rng)
        outputs = problem.forward(values) if problem.model.derived else {}
    return values | {name: outputs[name] for name in problem.model.derived}


def _profiles(problem: Problem, values: Arrays) -> xr.Dataset:
    every = max(1, len(values[problem.prior.free[0]]) // _PROFILE_DRAWS)
    dataset = xr.Dataset()
    for name, profile in problem.model.profiles({k: x[::every] for k, x in values.items()}).items():
        ordered = np.sort(profile.values, axis=0)
        bands = ordered[(np.array(BANDS) * len(ordered)).astype(int)]
        axis = (profile.axis, profile.grid, {"units": profile.axis_unit or "1"})
        coords: dict[str, Any] = {"quantile": list(BANDS), profile.axis: axis}
        dataset[name] = xr.DataArray(bands, coords, list(coords), attrs={"units": profile.unit})
    return dataset


def group(tree: xr.DataTree, name: str) -> xr.Dataset:
    return tree.children[name].to_dataset()


def elements(tree: xr.DataTree, within: str) -> dict[str, xr.Variable]:
    """A group's variables, with each vector split into ``y[0]``, ``y[1]`` and so on."""
    found = {}
    for name, variable in group(tree, within).data_vars.items():
        own = [axis for axis in variable.dims if axis not in ("chain", "draw")]
        if not own:
            found[str(name)] = variable.variable
            continue
        flat = variable.values.reshape(*variable.shape[: -len(own)], -1)
        axes = variable.dims[: -len(own)]
        found |= {
            f"{name}[{i}]": xr.Variable(axes, flat[..., i], variable.attrs)
            for i in range(flat.shape[-1])
        }
    return found


def with_error_bars(tree: xr.DataTree) -> xr.Dataset:
    """The observed data that can be set beside predictions."""
    observed, sigmas = group(tree, "observed_data"), group(tree, "constant_data")
    return observed[[name for name in observed if f"{name}_sigma" in sigmas]]


def observations_of(tree: xr.DataTree) -> Observations:
    """The measurements that a result was fitted to."""
    pairs = zip(
        elements(tree, "observed_data").items(),
        elements(tree, "constant_data").values(),
        strict=True,
    )
    given = {name: (float(x), float(sigma)) for (name, x), sigma in pairs if np.isfinite(x)}
    return Observations(tuple(given), *np.array(list(given.values())).reshape(-1, 2).T)


def save_result(tree: xr.DataTree, path: PathLike) -> None:
    """Write a result, whole or not at all. Attributes that netCDF cannot hold become JSON text."""
    # ``to_netcdf`` would do the same, after importing all of Dask wherever that is installed.
    with atomic(path) as partial, h5netcdf.File(partial, "w") as file:
        for node in tree.subtree:
            data = node.to_dataset(inherit=False)
            data.attrs = {key: _storable(value) for key, value in node.attrs.items()}
            data.dump_to_store(H5NetCDFStore(file, node.path, mode="w", lock=False))


def load_result(path: PathLike) -> xr.DataTree:
    """Read a whole result into memory."""
    with opened(path, "result") as tree:
        for lost in {"posterior", "prior", "predictions", "observed_data"} - set(tree.children):
            raise InputError(f"has lost its {lost} group; run the inversion again")
        return tree.load()


def _storable(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, bool | np.bool_ | Mapping | list | tuple):
        return json.dumps(value, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))
    return value
