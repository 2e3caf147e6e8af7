"""A problem stated by its log likelihood, for noise that is not an error bar on a prediction."""

import os
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayesinv.core.errors import InputError, located
from bayesinv.core.forward import UserModel
from bayesinv.core.model import LOG_LIKELIHOOD
from bayesinv.core.observations import ALIASES, MAX_BYTES, Observations
from bayesinv.core.prior import Arrays, Prior
from bayesinv.core.problem import Problem
from bayesinv.io.files import read_text
from bayesinv.io.tables import Numbers, read_rows


def likelihood_problem(
    prior: Prior | Mapping[str, Any],
    log_likelihood: Callable[..., Any],
    simulator: Callable[[Any, np.random.Generator], Mapping[str, Any]] | None = None,
    *,
    units: Mapping[str, str] | None = None,
) -> Problem:
    """A problem from ``log_likelihood(parameters)``, which holds its own data.

    With a ``simulator(parameters, rng)`` that gives one model's noisy data by name, the function
    is ``log_likelihood(parameters, data)`` and the data are what is observed. Networks then learn
    from the simulator, and `calibrate` works.

    >>> import bayesinv
    >>> problem = likelihood_problem({"a": bayesinv.Uniform(-9, 9)}, lambda p: -abs(p["a"] - 2))
    >>> round(float(bayesinv.invert(problem, {}, seed=0)["posterior"]["a"].median()))
    2
    """
    prior = prior if isinstance(prior, Prior) else Prior(prior, units=units)
    if simulator is None:
        return Problem(prior, lambda values: {LOG_LIKELIHOOD: log_likelihood(values)}, units=units)
    return Problem(prior, _Simulator(prior, log_likelihood, simulator), units=units)


class _Simulator(UserModel):
    """Noisy data as a function of the parameters, which also seed the noise."""

    stochastic = True

    def __init__(
        self, prior: Prior, log_likelihood: Callable[..., Any], simulator: Callable[..., Any]
    ) -> None:
        def seeded(values: Mapping[str, Any]) -> Any:
            key = np.array(list(values.values())).tobytes()
            return simulator(values, np.random.default_rng([zlib.crc32(key), zlib.adler32(key)]))

        self._log_likelihood = log_likelihood
        super().__init__(seeded, prior)

    def observe(self, problem: Problem, observed: Any) -> Observations:
        """Data by name, or a table with the columns ``observable,value``."""
        if isinstance(observed, str | os.PathLike):
            with located(observed):
                data = _from_table(problem, read_text(observed, MAX_BYTES))
        else:
            data = self._checked(observed)
        bound = Problem(
            problem.prior,
            lambda values: {LOG_LIKELIHOOD: self._log_likelihood(values, data)},
            units=problem.units,
            about=problem.about,
        )
        flat = np.concatenate([x.ravel() for x in data.values()])
        simulated = Observations(problem.columns, flat, np.full(len(flat), 1e-300), problem=problem)
        return Observations((), np.empty(0), np.empty(0), problem=bound, simulated=simulated)

    def _checked(self, observed: Any) -> Arrays:
        try:
            data = {
                name: np.asarray(observed[name], float).reshape(shape)
                for name, shape in self.shapes.items()
            }
            if len(observed) == len(data) and all(np.isfinite(x).all() for x in data.values()):
                return data
        except (KeyError, TypeError, ValueError):
            pass
        raise InputError(
            f"give finite data with no sigmas, named and shaped as the simulator's: {self.shapes}"
        )


def _from_table(problem: Problem, text: str) -> Arrays:
    rows = read_rows(text, [("observable", "value")], ALIASES)
    number, values = Numbers([row.cells["value"] for row in rows]), {}
    for line, cells, fault in rows:
        with located(f"line {line}"):
            name = problem.observable(cells["observable"])
            if fault or name in values:
                raise InputError(fault or f"{name} is given twice; keep one")
            with located(f"the value of {name}"):
                values[name] = number(cells["value"])
    if lacking := [name for name in problem.columns if name not in values]:
        raise InputError(f"the likelihood also needs {', '.join(lacking[:10])}")
    column = np.array([[values[name]] for name in problem.columns])
    return {name: x[0] for name, x in problem.unstack(column).items()}
