"""A prior, a forward model and a noise model, stated once for every method."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesinv.core.errors import InputError, unknown
from bayesinv.core.forward import Function, UserModel
from bayesinv.core.model import LOG_LIKELIHOOD, Model
from bayesinv.core.noise import Gaussian, Noise
from bayesinv.core.prior import Arrays, Prior, element_names, select
from bayesinv.execution.cluster import map_tasks, remote, workers
from bayesinv.execution.parallel import check_cancelled, map_cores
from bayesinv.io.tables import normalise

_one_at_a_time = threading.RLock()  # a user's code may have global state


@dataclass(frozen=True)
class About:
    """What a problem says of itself in results and messages."""

    name: str = "custom"
    title: str = ""
    source: str = "PROBLEM"
    """How a command line names the problem."""
    text: str = ""
    """The prior file's text, if there is one."""
    assumptions: Sequence[str] = ()
    path: str = ""
    method: str = "smc"
    """The default."""


class Problem:
    """What is to be inverted.

    ``prior`` is a `Prior`, or the mapping that makes one. ``forward`` maps parameters by name to
    observables by name; NaN or an exception marks a model with no solution. ``units`` gives the
    units of parameters and observables.

    >>> import scipy.stats
    >>> problem = Problem({"a": scipy.stats.norm(0, 1)}, lambda p: {"y": 2 * p["a"]})
    >>> problem.forward({"a": [1, 2]})
    {'y': array([2., 4.])}
    """

    def __init__(
        self,
        prior: Prior | Mapping[str, Any],
        forward: Model | Function,
        *,
        noise: Noise | None = None,
        units: Mapping[str, str] | None = None,
        about: About | None = None,
    ) -> None:
        if not isinstance(prior, Prior | Mapping) or not callable(forward):
            raise InputError("give a prior, as a dict of distributions, and a forward function")
        self.prior = prior if isinstance(prior, Prior) else Prior(prior, units=units)
        self.noise = noise or Gaussian()
        self.about = about or About()
        self.model = forward if isinstance(forward, Model) else UserModel(forward, self.prior)
        self.shapes = self.model.shapes
        self.units = {**self.model.units, **self.prior.units, **(units or {})}
        self.observables = tuple(self.shapes)
        self.columns = tuple(
            label for name, shape in self.shapes.items() for label in element_names(name, shape)
        )
        """Every scalar output: a vector ``y`` gives ``y[0]``, ``y[1]`` and so on."""
        self.measurable = self.model.measurable or tuple(
            n for n in self.columns if n != LOG_LIKELIHOOD
        )
        """The columns that can be observed."""

    def __repr__(self) -> str:
        return f"Problem({self.about.name}: {self.prior.free} -> {self.observables})"

    @property
    def forkable(self) -> bool:
        """Whether a forked process may call the model; see `map_cores`."""
        return self.model.thread_safe and not remote()

    def forward(self, parameters: Mapping[str, ArrayLike]) -> Arrays:
        """Every observable of each model. Derived parameters are filled in where missing."""
        prior = self.prior
        if all(name in parameters for name in prior.names):
            given = (np.atleast_1d(np.asarray(parameters[name], float)) for name in prior.names)
            values = dict(zip(prior.names, np.broadcast_arrays(*given), strict=True))
        else:
            values = prior.parameters(prior.coordinates(parameters))
        shape = values[prior.free[0]].shape
        outputs = self.unstack(self.simulate({name: x.ravel() for name, x in values.items()}))
        return {name: x.reshape(shape + x.shape[1:]) for name, x in outputs.items()}

    def simulate(self, values: Arrays) -> NDArray:
        """The outputs as one array, ``(len(columns), models)``, given every parameter."""
        n, model = len(values[self.prior.free[0]]), self.model
        if remote():
            chunk = max(model.chunk if model.thread_safe else 1, -(-n // workers()))
            parts = [
                select(values, slice(start, start + chunk)) for start in range(0, max(n, 1), chunk)
            ]
            return np.hstack(map_tasks(self.simulate, parts))
        matrix = np.empty((len(self.columns), n))

        def fill(part: slice) -> None:
            check_cancelled()
            outputs, row = model(select(values, part)), 0
            for name in self.observables:
                block = outputs[name].reshape(len(outputs[name]), -1).T
                matrix[row : row + len(block), part] = block
                row += len(block)

        if model.thread_safe:
            map_cores(
                fill, (slice(start, start + model.chunk) for start in range(0, n, model.chunk))
            )
        elif n:
            with _one_at_a_time:
                fill(slice(None))
        return matrix

    def unstack(self, matrix: NDArray) -> Arrays:
        """Outputs by name, from the array that `simulate` gives."""
        outputs, row = {}, 0
        for name, shape in self.shapes.items():
            size = int(np.prod(shape)) if shape else 1
            outputs[name] = matrix[row : row + size].T.reshape(matrix.shape[1], *shape)
            row += size
        return outputs

    def rows(self, columns: Sequence[str]) -> NDArray:
        """Where these are in the array that `simulate` gives."""
        index = {name: row for row, name in enumerate(self.columns)}
        return np.array([index[name] for name in columns], dtype=int)

    def observable(self, typed: str) -> str:
        """The measurable column that a user means, in whatever letter case."""
        if name := self._spellings.get(typed) or self._spellings.get(normalise(typed)):
            return name
        raise unknown("observable", typed, self.measurable)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {spell(name): name for spell in (normalise, str) for name in self.measurable}

    def unit(self, column: str) -> str:
        return self.units[column if column in self.units else column.rpartition("[")[0]]
