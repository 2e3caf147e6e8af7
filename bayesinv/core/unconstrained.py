"""A prior before its constraints and cuts: its draws, and the maps among its three forms."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesinv.core import rejection
from bayesinv.core.circular import wrap
from bayesinv.core.distributions import Shape
from bayesinv.core.elements import broadcast_models, element_names
from bayesinv.core.errors import InputError
from bayesinv.core.expressions import Expression, every_element, models_first, models_last
from bayesinv.core.rules import Arrays, Block, Rules

Seed = int | np.random.Generator | np.random.SeedSequence | None


class Unconstrained(Rules):
    """The part of `bayesinv.core.prior.Prior` that knows nothing of constraints."""

    def __init__(self, parameters: Mapping[str, Any], definitions: Mapping[str, Any]) -> None:
        super().__init__(parameters, definitions)
        self.names, self.free = tuple(parameters), tuple(self._blocks)
        blocks = self._blocks.values()
        self.labels = tuple(label for b in blocks for label in element_names(b.name, b.shape))
        """The name of each row of the coordinates: a vector ``x`` has ``x[0]``, ``x[1]``, ..."""
        self.shapes: dict[str, Shape] = {name: self._shapes[name] for name in self.names}
        """The shape of each parameter for one model."""
        self.periods = {name: self._periods[name] for name in self.names if name in self._periods}
        """The two ends of each periodic parameter, which are the same point."""
        self.periodic_rows = {
            row: (float(np.min(ends[0])), float(np.max(ends[1])))
            for b in blocks
            if b.name in self.periods and (ends := b.distribution.interval(self._constants))
            for row in b.rows
        }
        """The ends of each row of the coordinates that wraps around. It is refused past them."""
        self.normal_rows = [row for b in blocks if not b.uniform for row in b.rows]
        """The rows whose coordinate is a standard normal score."""
        self._dependent = [
            b
            for b in blocks
            if any(a.names - self._constants.keys() for a in b.distribution.arguments)
        ]
        self._has_vectors = any(self._shapes.values()) or any(
            map(np.ndim, self._constants.values())
        )
        self._check_arguments()

    @cached_property
    def bounds(self) -> dict[str, tuple[float, float]]:
        """Fixed limits, perhaps infinite, that no element of each free parameter passes."""
        ends = {name: x.bounds(self._constants) for name, x in self.distributions.items()}
        return {
            name: (float(np.min(low)), float(np.max(high))) for name, (low, high) in ends.items()
        }

    @cached_property
    def parents(self) -> list[int]:
        """The rows of the free parameters on which the arguments of another depend."""
        needed = {name for block in self._dependent for name in block.distribution.names}
        for name in reversed(self._order):
            if name in needed:
                needed |= self.rules[name].names
        return [row for b in self._blocks.values() if b.name in needed for row in b.rows]

    def propose(self, rng: np.random.Generator, n: int) -> NDArray:
        """Coordinates drawn before the constraints."""
        return self.redraw({}, n, rng)

    def redraw(self, kept: Arrays, n: int, seed: Seed) -> NDArray:
        """Coordinates that keep these free parameters' values, with the rest drawn given them."""
        rng, coordinates = np.random.default_rng(seed), np.empty((self.dimension, n))

        def draw(block: Block, given: Arrays) -> NDArray:
            name, distribution, size = block.name, block.distribution, (*block.shape, n)
            if name in kept:
                value = self._wrapped(name, kept[name])
                block.put(coordinates, distribution.coordinate(value, given))
                return value
            if ends := distribution.interval(given):
                x = ends[0] + (ends[1] - ends[0]) * rng.random(size)
            else:
                x = rng.standard_normal(size)
            return distribution.value(block.put(coordinates, x), given)

        self._fill(draw)
        return coordinates

    def values(self, coordinates: NDArray) -> Arrays:
        """Every value, definitions included. Those that are one constant number are scalars."""
        return self._by_model(self._values(coordinates))

    def _values(self, coordinates: NDArray) -> Arrays:
        return self._fill(lambda b, given: b.distribution.value(b.take(coordinates), given))

    def _by_model(self, values: Arrays) -> Arrays:
        """The same values, with the models along the first axis."""
        if not self._has_vectors:
            return values
        n = values[self.free[0]].shape[-1]
        return {
            name: np.array(np.broadcast_to(models_first(x), (n, *x.shape[:-1])), order="C")
            if np.ndim(x)
            else x
            for name, x in values.items()
        }

    def parameters(self, coordinates: NDArray) -> Arrays:
        """Every parameter, derived and fixed ones included, each as an array over the draws."""
        return self.reported(self.values(coordinates))

    def complete(self, values: Mapping[str, ArrayLike]) -> Arrays:
        """`parameters`, from the values of the free ones, which may lie outside the prior."""
        return self.reported(self._by_model(self._completed(values)))

    def _completed(self, values: Mapping[str, ArrayLike]) -> Arrays:
        given = broadcast_models(values, {name: self.shapes[name] for name in self.free})
        return self._fill(lambda block, _: self._wrapped(block.name, given[block.name]))

    def _wrapped(self, name: str, value: NDArray) -> NDArray:
        return models_last(wrap(value, self.periods[name]) if name in self.periods else value)

    def with_definitions(self, values: Arrays, wanted: set[str]) -> Arrays:
        """``values`` and the definitions that are ``wanted``, given every parameter."""
        if wanted <= values.keys():
            return values
        values = dict(values)
        for name in self._order:
            if name not in values and isinstance(rule := self.rules[name], Expression):
                values[name] = rule(values)
        return values

    def reported(self, values: Arrays) -> Arrays:
        """The parameters among ``values``, each as an array over the draws."""
        n = len(values[self.free[0]])
        return {
            name: values[name] if np.ndim(values[name]) else np.full(n, values[name])
            for name in self.names
        }

    def coordinates(self, values: Mapping[str, ArrayLike]) -> NDArray:
        """The coordinates of the free parameters' values."""
        kept = broadcast_models(values, {name: self.shapes[name] for name in self.free})
        return self.redraw(kept, len(kept[self.free[0]]), None)

    def from_unbounded(self, unbounded: NDArray) -> NDArray:
        """Coordinates, within every bound, of any real array."""
        from scipy.special import ndtr

        coordinates = np.array(unbounded, dtype=float, order="C")

        def place(block: Block, given: Arrays) -> NDArray:
            if ends := block.distribution.interval(given):
                x = ends[0] + (ends[1] - ends[0]) * ndtr(block.take(coordinates))
                return block.put(coordinates, np.minimum(x, ends[1]))
            return block.take(coordinates)

        if len(self.normal_rows) < self.dimension:
            self.walk(place)
        return coordinates

    def to_unbounded(self, coordinates: NDArray) -> NDArray:
        """The inverse of `from_unbounded`."""
        from scipy.special import ndtri

        values = self._values(coordinates) if self._dependent else self._constants
        unbounded = coordinates.copy()
        for block in self._blocks.values():
            if ends := block.distribution.interval(values):
                share = (block.take(coordinates) - ends[0]) / (ends[1] - ends[0])
                block.put(unbounded, ndtri(np.clip(share, 1e-300, 1 - 1e-16)))
        return unbounded

    def _check_arguments(self) -> None:
        """Refuse a distribution that no draw can satisfy, such as one with its bounds swapped."""
        rng, doubted, tried = np.random.default_rng(0), list(self._order), 0
        while doubted:
            values, tried = self._values(self.propose(rng, 1024)), tried + 1024
            doubted = [name for name in doubted if not self._ever_valid(name, values)]
            varies = doubted and self.rules[doubted[0]].names - self._constants.keys()
            if doubted and (not varies or rejection.hopeless(0, tried)):
                raise InputError(
                    f"parameter {doubted[0]}: {self.rules[doubted[0]]!r} has no valid value. "
                    "Bounds must be finite and in rising order, and positive if log-uniform; "
                    "a sigma must be positive"
                )

    def _ever_valid(self, name: str, values: Arrays) -> bool:
        valid = every_element(np.isfinite(values[name]))
        if distribution := self.distributions.get(name):
            with np.errstate(all="ignore"):
                low, high = distribution.interval(values) or (0, 1)
                valid = valid & every_element((low < high) & distribution.valid(values))
        return bool(np.any(valid))
