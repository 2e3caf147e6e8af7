"""The error of the physics itself, added in quadrature to the error bars of the data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesinv.core.data import Observations, variable_of
from bayesinv.core.problem import Problem


def with_model_error(problem: Problem, data: Sequence[Observations]) -> list[Observations]:
    """The data, with the problem's model error in their error bars. It is never added twice.

    Measurements of one quantity share its model error, so repeating them does not average it
    away: each takes so much more that their weighted mean gains just the stated error.
    """
    names = [name for each in data for name in each.names] if problem.model_error else []
    errors = np.array([error_of(problem, name) for name in names])
    if not errors.any() or any(each.bars.model_errors is not None for each in data):
        return list(data)
    measured = np.concatenate([each.bars.limits == 0 for each in data])
    sigmas = np.concatenate([each.sigmas for each in data])[measured]
    quantity = np.unique(np.array(names)[measured], return_inverse=True)[1]
    weights = np.where(np.bincount(quantity, sigmas == 0)[quantity], 1.0, sigmas) ** -2.0
    errors[measured] *= np.sqrt(np.bincount(quantity, weights)[quantity] / weights)
    widened = []
    ends = np.cumsum([len(each.names) for each in data])
    for each, own in zip(data, np.split(errors, ends[:-1]), strict=True):
        noise, bars = (each.noise or problem.noise).widened(each.bars, own)
        widened.append(replace(each, noise=noise, bars=bars))
    return widened


def error_of(problem: Problem, column: str) -> float:
    """The model error of an output, or of one of its elements."""
    name = variable_of(column, problem.shapes)
    stem, _, number = name.rpartition("_")
    if name not in problem.model_error and number.isdigit() and stem not in problem.shapes:
        name = stem  # a model may number an output by its data set, as in bx_2
    return problem.model_error.get(name, 0.0)


def describe_model_error(problem: Problem) -> str:
    """As results record it, such as "k2 0.0015, k2_lag 0.057 deg"."""
    each = problem.model_error.items()
    return ", ".join(f"{name} {x:g} {problem.unit(name)}".strip() for name, x in each)
