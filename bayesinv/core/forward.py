"""The boundary between a user's function and the samplers."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.errors import InputError
from bayesinv.core.model import Model, check_output_names
from bayesinv.core.prior import Arrays, Prior, select

Function = Callable[[Any], Mapping[str, Any]]
_PROBES = (5, 50, 500)
_log = logging.getLogger(__name__)


class UserModel(Model):
    """A function of named parameters, made batched, float64 and free of exceptions.

    A few prior draws show the shape of each output, and whether the function gives a batch the
    same answers as its members. If not, it is called once for each model. A model on which it
    raises has NaN outputs.
    """

    thread_safe = False
    trains_on_demand = True

    def __init__(self, function: Function, prior: Prior) -> None:
        self._function = function
        self._error: Exception | None = None
        for n in _PROBES:
            values = prior.sample(n, seed=0)
            for self._scalars in (False, True):
                rows = [self._one(values, i) for i in range(n)]
                solved = [i for i, row in enumerate(rows) if row]
                if solved:
                    self._shapes = {name: x.shape for name, x in rows[solved[0]].items()}
                    check_output_names(self._shapes)
                    self.units = dict.fromkeys(self._shapes, "")
                    self._batched = self._batches_agree(select(values, np.array(solved[:5])))
                    return
        raise InputError(
            f"the forward model failed on each of {n} draws from the prior, with "
            f"{type(self._error).__name__}: {self._error}"
        ) from self._error

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return self._shapes

    def __call__(self, values: Arrays) -> Arrays:
        if self._batched:
            try:
                return self._batch(values)
            except Exception as error:
                _log.debug("a batch failed, so its models run one by one: %r", error)
        return self._each(values)

    def _call(self, values: Mapping[str, Any]) -> Arrays:
        with np.errstate(all="ignore"):
            outputs = self._function(values)
        if not isinstance(outputs, Mapping) or not outputs:
            raise TypeError("it must return a dict of name to value, such as {'y': y}")
        return {str(name): _as_float(value) for name, value in outputs.items()}

    def _one(self, values: Arrays, i: int) -> Arrays:
        """One model's outputs, or nothing if the function raised."""
        try:
            if self._scalars:
                return self._call({name: float(x[i]) for name, x in values.items()})
            outputs = self._call({name: x[i : i + 1].copy() for name, x in values.items()})
        except Exception as error:
            self._error = error
            return {}
        # The batch axis may have landed anywhere, or been summed away.
        return {name: x.squeeze() for name, x in outputs.items()}

    def _each(self, values: Arrays) -> Arrays:
        n = len(next(iter(values.values())))
        outputs = {name: np.full((n, *shape), np.nan) for name, shape in self.shapes.items()}
        for i in range(n):
            if row := self._one(values, i):
                if {name: x.shape for name, x in row.items()} != self.shapes:
                    if not all(np.isnan(x).all() for x in row.values()):
                        raise InputError("the forward model must return the same outputs each time")
                    continue
                for name, output in outputs.items():
                    output[i] = row[name]
        return outputs

    def _batch(self, values: Arrays) -> Arrays:
        n = len(next(iter(values.values())))
        outputs = self._call({name: x.copy() for name, x in values.items()})
        return {
            name: np.array(np.broadcast_to(outputs[name], (n, *shape)))
            for name, shape in self.shapes.items()
        }

    def _batches_agree(self, values: Arrays) -> bool:
        singly = self._each(values)
        if not _close(singly, self._each(values)):
            raise InputError(
                "the forward model gives different outputs for the same parameters. "
                "Return the noise-free model; the observations' sigmas describe the noise"
            )
        try:
            return len(next(iter(values.values()))) > 1 and _close(singly, self._batch(values))
        except Exception:
            return False


def _close(first: Arrays, second: Arrays) -> bool:
    """Equal but for rounding, which is judged against how much each output varies."""
    for name, x in first.items():
        finite = np.where(np.isfinite(x), x, 0.0)
        slack = 1e-4 * np.ptp(finite, axis=0) + 1e-6 * np.abs(finite)
        if not np.allclose(x, second[name], rtol=0, atol=slack, equal_nan=True):
            return False
    return True


def _as_float(value: Any) -> NDArray:
    if hasattr(value, "detach"):  # a torch tensor, which may carry gradients or live on a GPU
        value = value.detach().cpu().double().numpy()
    if np.iscomplexobj(value):
        raise TypeError("an output is complex; return its real and imaginary parts by name")
    return np.asarray(value, dtype=float)
