"""Named parameters with dependent bounds, derived values and constraints."""

import graphlib
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from numbers import Real
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesinv.core.distributions import LOG_SQRT_2PI, Distribution, from_scipy
from bayesinv.core.errors import InputError, check_count, located, unknown
from bayesinv.core.expressions import Expression

MAX_PARAMETERS = 200
MAX_SAMPLE = 100_000_000
LEAST_ACCEPTANCE = 1e-4
_BATCH = 16_384
_NORMALISING_DRAWS = 65_536

Arrays = dict[str, NDArray]
Seed = int | np.random.Generator | np.random.SeedSequence | None


class Cuts(NamedTuple):
    """Conditions on a forward model's outputs that count as part of the prior."""

    conditions: Sequence[Expression]
    forward: Callable[[Arrays], Arrays]

    def allow(self, values: Arrays) -> NDArray:
        return np.logical_and.reduce([condition(values) for condition in self.conditions])


class Prior:
    """The joint distribution of named parameters.

    Each entry of ``parameters`` is a distribution (`Uniform`, `LogUniform`, `Normal`, or a frozen
    one of `scipy.stats`), a number that fixes it, or a formula that derives it. ``definitions``
    name constants and parts of formulas that are not reported. A draw that breaks one of the
    ``constraints`` is redrawn whole.

    Free parameters have three forms: *values* by name; *coordinates*, an array of shape
    ``(len(free), draws)`` (see `bayesinv.core.distributions`); and *unbounded*, an array of the
    same shape that is standard normal before the constraints.

    >>> from bayesinv import Uniform
    >>> prior = Prior({"a": Uniform(0, 1), "b": Uniform("a", 1), "gap": "b - a"})
    >>> bool((prior.sample(100, seed=0)["gap"] > 0).all())
    True
    """

    def __init__(
        self,
        parameters: Mapping[str, Any],
        *,
        constraints: Sequence[str] = (),
        definitions: Mapping[str, float | str] | None = None,
        units: Mapping[str, str] | None = None,
        cuts: Cuts | None = None,
    ) -> None:
        definitions = definitions or {}
        check_count("the number of parameters", len(parameters), 1, MAX_PARAMETERS)
        for name in parameters.keys() & {"chain", "draw", "pi", *definitions}:
            raise InputError(f"parameter {name}: this name is already taken; choose another")
        self.names = tuple(parameters)
        self.units = {name: (units or {}).get(name, "") for name in parameters}
        self.rules = {name: _rule(name, x) for name, x in {**definitions, **parameters}.items()}
        self.cuts = cuts
        with located("constraints"):
            texts = [constraints] if isinstance(constraints, str) else constraints
            self.constraints = [Expression(text, condition=True) for text in texts]
            for constraint in self.constraints:
                self.check_names(constraint.names)
        for name, rule in self.rules.items():
            with located(f"parameter {name}"):
                self.check_names(rule.names)
        self._order = self._sorted()
        self.free = tuple(n for n in parameters if isinstance(self.rules[n], Distribution))
        if not self.free:
            raise InputError("every parameter is fixed or derived; give one a distribution")
        self._rows = {name: row for row, name in enumerate(self.free)}
        self.labels = self.free
        """The name of each row of the coordinates: a vector ``x`` has ``x[0]``, ``x[1]``, ..."""
        self.dimension = len(self.labels)
        self.shapes: dict[str, tuple[int, ...]] = dict.fromkeys(self.names, ())
        """The shape of each parameter for one model."""
        self.periods: dict[str, tuple[float, float]] = {}
        """The two ends of each periodic parameter, which are the same point."""
        self.periodic_rows: dict[int, tuple[float, float]] = {}
        """The same, for the rows of the coordinates that wrap around."""
        self.log_acceptance_error = 0.0
        self._check_arguments()

    def __repr__(self) -> str:
        """One line for each rule: the same for priors that differ only in comments or layout."""
        lines = [
            f"{name} {'~' if name in self._rows else '='} {rule!r}"
            for name, rule in self.rules.items()
        ]
        conditions = [*self.constraints, *(self.cuts.conditions if self.cuts else ())]
        return "\n".join([*lines, *map(repr, conditions)])

    def extended(self, parameters: Mapping[str, Any], units: Mapping[str, str]) -> "Prior":
        """This prior with more parameters, whose rows come after the present ones."""
        return Prior(
            {name: self.rules[name] for name in self.names} | dict(parameters),
            constraints=[constraint.text for constraint in self.constraints],
            definitions={n: repr(rule) for n, rule in self.rules.items() if n not in self.names},
            units=self.units | dict(units),
            cuts=self.cuts,
        )

    def check_names(self, names: set[str]) -> None:
        for name in sorted(names - self.rules.keys()):
            raise unknown("name", name, self.rules)

    def sample(self, n: int, seed: Seed = None) -> Arrays:
        """``n`` independent draws of every parameter, derived ones included."""
        return self.parameters(self.sample_coordinates(n, seed))

    def log_prob(self, values: Mapping[str, ArrayLike]) -> NDArray:
        """The log density of the free parameters' values; -inf outside the prior.

        With constraints it is normalised by a Monte Carlo estimate, `log_acceptance`.
        """
        coordinates = self.coordinates(values)
        full, density = self.evaluate(coordinates)
        with np.errstate(all="ignore"):
            for name, distribution in self.distributions.items():
                density = density + distribution.log_slope(full[name], full)
        return np.where(self.allows(coordinates), density - self.log_acceptance, -np.inf)

    @property
    def distributions(self) -> dict[str, Distribution]:
        return {name: rule for name, rule in self.rules.items() if isinstance(rule, Distribution)}

    @cached_property
    def parents(self) -> list[int]:
        """The rows of the free parameters on which another's distribution depends."""
        needed: set[str] = set()
        for name in reversed(self._order):
            if name in self._rows or name in needed:
                needed |= self.rules[name].names
        return [row for name, row in self._rows.items() if name in needed]

    @cached_property
    def log_acceptance(self) -> float:
        """The log of the share of draws that pass the constraints and cuts."""
        if not (self.constraints or self.cuts):
            return 0.0
        draws = self.propose(np.random.default_rng(0), _NORMALISING_DRAWS)
        return float(np.log(max(self.allows(draws).mean(), 1 / _NORMALISING_DRAWS)))

    def sample_coordinates(self, n: int, seed: Seed = None) -> NDArray:
        check_count("the number of draws", n, 1, MAX_SAMPLE)
        rng = np.random.default_rng(seed)

        def attempt(size: int) -> NDArray:
            batch = self.propose(rng, size)
            return batch.compress(self.allows(batch), axis=1)

        return self.gather(attempt, n)

    @staticmethod
    def gather(attempt: Callable[[int], NDArray], n: int) -> NDArray:
        """``n`` columns by rejection: ``attempt(size)`` gives those of ``size`` that it accepts."""
        parts: list[NDArray] = []
        kept = tried = 0
        while kept < n:
            if tried > 200_000 and kept < LEAST_ACCEPTANCE * tried:
                raise InputError(
                    f"only {kept} of {tried:,} draws pass the prior's constraints and have a "
                    "solution; loosen the constraints, or state them as dependent bounds"
                )
            size = min(_BATCH, -(-(n - kept) * (tried + 1) // (kept + 1)))
            size += size // 16 if tried else 0
            parts.append(attempt(size))
            kept, tried = kept + parts[-1].shape[1], tried + size
        return np.concatenate(parts, axis=1)[:, :n]

    def propose(self, rng: np.random.Generator, n: int) -> NDArray:
        """Coordinates drawn before the constraints."""
        return self.redraw({}, n, rng)

    def redraw(self, kept: Arrays, n: int, seed: Seed) -> NDArray:
        """Coordinates that keep these free parameters' values, with the rest drawn given them."""
        rng, coordinates = np.random.default_rng(seed), np.empty((len(self.free), n))

        def draw(row: int, distribution: Distribution, given: Arrays) -> NDArray:
            if self.free[row] in kept:
                coordinates[row] = distribution.coordinate(kept[self.free[row]], given)
            elif ends := distribution.interval(given):
                coordinates[row] = ends[0] + (ends[1] - ends[0]) * rng.random(n)
            else:
                coordinates[row] = rng.standard_normal(n)
            return coordinates[row]

        self.walk(draw)
        return coordinates

    def walk(
        self, choose: Callable[[int, Distribution, Arrays], Any], xp: ModuleType = np
    ) -> Arrays:
        """Every value, in order of dependence; ``choose`` gives each free one's coordinate."""
        values: Arrays = {}
        with np.errstate(all="ignore"):
            for name in self._order:
                rule = self.rules[name]
                if isinstance(rule, Distribution):
                    values[name] = rule.value(choose(self._rows[name], rule, values), values, xp)
                else:
                    values[name] = rule(values, xp)
        return values

    def values(self, coordinates: NDArray) -> Arrays:
        """Every value, definitions included. Those that are constant are scalars."""
        return self.walk(lambda row, *_: coordinates[row])

    def parameters(self, coordinates: NDArray) -> Arrays:
        """Every parameter, derived and fixed ones included, each as an array over the draws."""
        return self.reported(self.values(coordinates))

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

    def evaluate(self, coordinates: NDArray) -> tuple[Arrays, NDArray]:
        """Values, and the coordinates' log density before cuts and normalisation."""
        values = self.values(coordinates)
        density: Any = 0.0
        allowed = np.ones(coordinates.shape[1], dtype=bool)
        with np.errstate(all="ignore"):
            for x, distribution in zip(coordinates, self.distributions.values(), strict=True):
                if ends := distribution.interval(values):
                    allowed &= (ends[0] <= x) & (x <= ends[1])
                    density = density - np.log(ends[1] - ends[0])
                else:
                    density = density - (0.5 * x * x + LOG_SQRT_2PI)
            for constraint in self.constraints:
                allowed &= constraint(values)
        return values, np.where(allowed & np.isfinite(density), density, -np.inf)

    def allows(self, coordinates: NDArray) -> NDArray:
        """Which draws are within the bounds, the constraints and the cuts."""
        values, density = self.evaluate(coordinates)
        allowed = density > -np.inf
        if self.cuts and allowed.any():
            values = select(values, allowed)
            allowed[allowed] = self.cuts.allow(values | self.cuts.forward(self.reported(values)))
        return allowed

    def coordinates(self, values: Mapping[str, ArrayLike]) -> NDArray:
        """The coordinates of the free parameters' values."""
        if missing := [name for name in self.free if name not in values]:
            raise InputError(f"no value for {', '.join(missing)}")
        given = np.broadcast_arrays(*(np.atleast_1d(values[name]) for name in self.free))
        kept = dict(zip(self.free, np.array(given, dtype=float), strict=True))
        return self.redraw(kept, len(given[0]), None)

    def from_unbounded(self, unbounded: NDArray) -> NDArray:
        """Coordinates, within every bound, of any real array."""
        from scipy.special import ndtr

        coordinates = np.array(unbounded, dtype=float)

        def place(row: int, distribution: Distribution, given: Arrays) -> NDArray:
            if ends := distribution.interval(given):
                x = ends[0] + (ends[1] - ends[0]) * ndtr(coordinates[row])
                coordinates[row] = np.minimum(x, ends[1])
            return coordinates[row]

        self.walk(place)
        return coordinates

    def to_unbounded(self, coordinates: NDArray) -> NDArray:
        """The inverse of `from_unbounded`."""
        from scipy.special import ndtri

        values, unbounded = self.values(coordinates), coordinates.copy()
        for row, distribution in enumerate(self.distributions.values()):
            if ends := distribution.interval(values):
                share = (coordinates[row] - ends[0]) / (ends[1] - ends[0])
                unbounded[row] = ndtri(np.clip(share, 1e-300, 1 - 1e-16))
        return unbounded

    def _sorted(self) -> list[str]:
        graph = {name: sorted(rule.names) for name, rule in self.rules.items()}
        try:
            return list(graphlib.TopologicalSorter(graph).static_order())
        except graphlib.CycleError as error:
            circle = " -> ".join(error.args[1])
            raise InputError(f"these depend on each other: {circle}; break the circle") from None

    def _check_arguments(self) -> None:
        """Refuse a distribution that no draw can satisfy, such as one with its bounds swapped."""
        values = self.values(self.propose(np.random.default_rng(0), 4096))
        for name in self._order:
            rule = self.rules[name]
            valid = np.isfinite(values[name])
            if isinstance(rule, Distribution):
                with np.errstate(all="ignore"):
                    low, high = rule.interval(values) or (0, 1)
                    valid &= (low < high) & np.isfinite(rule.log_slope(values[name], values))
            if not np.any(valid):
                raise InputError(
                    f"parameter {name}: {rule!r} has no valid value. Bounds must be finite and "
                    "in rising order, and positive if log-uniform; a sigma must be positive"
                )


def select(values: Arrays, which: NDArray | slice) -> Arrays:
    """Some draws of each array. Scalars stay as they are."""
    return {name: value[which] if np.ndim(value) else value for name, value in values.items()}


def scalars(values: Arrays, axes: int = 1) -> Arrays:
    """Split each vector into its elements. The first ``axes`` of an array run over the draws.

    >>> list(scalars({"a": np.zeros(5), "x": np.zeros((5, 2))}))
    ['a', 'x[0]', 'x[1]']
    """
    found = {}
    for name, x in values.items():
        flat = x.reshape(*x.shape[:axes], -1)
        found |= {
            label: flat[..., i] for i, label in enumerate(element_names(name, x.shape[axes:]))
        }
    return found


def element_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """
    >>> element_names("y", ()), element_names("y", (2,))
    (['y'], ['y[0]', 'y[1]'])
    """
    return [f"{name}[{i}]" for i in range(int(np.prod(shape)))] if shape else [name]


def _rule(name: str, given: Any) -> Distribution | Expression:
    with located(f"parameter {name}"):
        if not (isinstance(name, str) and name.isidentifier()):
            raise InputError("a name must be made of letters, digits and underscores")
        if isinstance(given, Distribution | Expression):
            return given
        if isinstance(given, str):
            return Expression(given)
        return Expression(float(given)) if isinstance(given, Real) else from_scipy(given)
