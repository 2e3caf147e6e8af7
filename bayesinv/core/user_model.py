"""A user's function as a `Model`, whether it was written for one model or for a batch."""

import copy
import functools
import inspect
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.data import Observations
from bayesinv.core.errors import InputError, ModelError, located, unknown
from bayesinv.core.model import (
    LOG_LIKELIHOOD,
    NO_SOLUTION,
    Axis,
    Model,
    Output,
    check_output_names,
)
from bayesinv.core.prior import Arrays, Prior, select
from bayesinv.core.user_function import Function, NoSolutionError, UserFunction, failure

_SEARCHES = (50, 5000, 200_000)  # draws in which to look for a first model with a solution
_SEARCH_SECONDS = 30
_WRONG_SHAPES = re.compile("broadcast|truth value|to unpack|inhomogeneous|dimension|shape")
_ABOUT_FORM = re.compile(f"scalar|index|iterable|len\\(|axis|float64|{_WRONG_SHAPES.pattern}")


def user_model(
    function: Function, prior: Prior, batched: bool | None, units: Mapping[str, str]
) -> Model:
    try:
        arguments = list(inspect.signature(function).parameters.values())[1:]
    except (TypeError, ValueError):  # compiled code may have no signature
        arguments = []
    named = (x for x in arguments if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY))
    if inputs := tuple(x.name for x in named if x.default is x.empty):
        return UserModelWithInputs(function, prior, batched, units, inputs)
    return UserModel(function, prior, batched, units)


class UserModel(Model):
    """A few trial calls show the shape of each output, and whether batches can be used.

    Batches are used only while they give the same answers as their members do alone.
    """

    def __init__(
        self, function: Function, prior: Prior, batched: bool | None, units: Mapping[str, str]
    ) -> None:
        if batched not in (None, True, False):
            raise InputError(f"batched must be True, False or left out, not {batched!r}")
        self._call, self._names = UserFunction(function, units), prior.names
        self.batched, self.guessed, self._checks_itself = False, batched is None, True
        self._takes_both = False
        trials = self._first_solution(prior, batched)
        singly = self._each(trials)
        if not agree(select(singly, slice(2)), self._each(select(trials, slice(2)))):
            raise InputError(
                "the forward model gives different outputs for the same parameters. "
                "Return the noise-free model; the observations' sigmas describe the noise"
            )
        self.batched = batched is not False and self._batch_gives(trials, singly)
        self._takes_both = self.batched and self.guessed
        if batched and not self.batched:
            raise InputError(
                "batched=True, but a batch does not give each model's own outputs, with the models "
                "along the first axis. Look for a sum or a max with no axis, or say batched=False"
            )
        if self.guessed and not (self.batched or self._wrapped) and any(prior.shapes.values()):
            self._refuse_if_ambiguous(trials)

    def __call__(self, values: Arrays) -> Arrays:
        values = {name: values[name] for name in self._names}
        # If a batch fails, its models run one by one, so that only the culprits fail.
        outputs = self._batch(values) if self.batched else None
        if outputs and self.guessed and self._checks_itself:
            row = np.array([_count(values) // 2])
            if not agree(select(outputs, row), self._each(select(values, row)), outputs):
                outputs = None
        return outputs or self._each(values)

    def one_by_one(self) -> "UserModel":
        """The same model, called once for each member of a batch."""
        other = copy.copy(self)
        other.batched = False
        return other

    def unchecked(self) -> "UserModel":
        """The same model, for a caller that checks batches itself, against the data's errors."""
        other = copy.copy(self)
        other._checks_itself = False
        return other

    def why_unsolved(self, values: Arrays) -> str:
        """The numerical error that the function raises on the first of these models."""
        try:
            self._one({name: values[name] for name in self._names}, 0)
        except NoSolutionError as error:
            return " ".join(str(error).split())
        return ""

    def _one(self, values: Arrays, i: int) -> Arrays:
        forms = (slice(i, i + 1), i) if self._wrapped else (i, slice(i, i + 1))
        try:
            outputs = self._call(select(values, forms[0]))
        except (NoSolutionError, ModelError) as error:
            # A function that took both forms on trial may take only one in a rare branch.
            if not (self._takes_both and _ABOUT_FORM.search(str(error))):
                raise
            try:
                outputs = self._call(select(values, forms[1]))
            except ModelError:
                raise error from error.__cause__
        # The axis over a batch of one may have landed anywhere, or been summed away.
        return {name: x.squeeze() for name, x in outputs.items()}

    def _each(self, values: Arrays) -> Arrays:
        n = _count(values)
        outputs = {name: np.full((n, *x.shape), NO_SOLUTION) for name, x in self.outputs.items()}
        for i in range(n):
            try:
                found = self._one(values, i)
            except NoSolutionError:
                continue
            if found.keys() != outputs.keys() and not _solved(found):
                continue  # a guard that returns early need not fill in every output
            for name in outputs.keys() | found.keys():
                x = self._fitted(name, found.get(name)) if name in outputs else None
                if x is None:
                    error = TypeError(
                        f"{name} changed its shape; return the same outputs each time"
                    )
                    raise failure(error, select(values, slice(i, i + 1)))
                outputs[name][i] = x
        return outputs

    def _fitted(self, name: str, x: NDArray | None) -> NDArray | None:
        """One model's output in its usual shape, if it has that shape or may be given it."""
        shape = self.outputs[name].shape
        if x is None or x.shape == shape:
            return x
        if name == LOG_LIKELIHOOD:  # only the sum of the terms matters
            return np.full(shape, x.sum() / np.prod(shape))
        return None if np.isfinite(x).any() else np.full(shape, np.nan)

    def _batch(self, values: Arrays) -> Arrays | None:
        """None if the function fails, or does not return a row for each model."""
        n, outputs = _count(values), {}
        try:
            found = self._call(values)
        except (NoSolutionError, ModelError):
            return None
        for name, output in self.outputs.items():
            x = found.get(name, np.empty(0))
            if x.shape[:1] == (n,) and tuple(k for k in x.shape[1:] if k != 1) == output.shape:
                outputs[name] = x.reshape(n, *output.shape)
            elif x.shape == output.shape and name != LOG_LIKELIHOOD and np.isfinite(x).all():
                outputs[name] = np.broadcast_to(x, (n, *x.shape))  # a constant
            else:
                return None
        return outputs

    def _batch_gives(self, values: Arrays, singly: Arrays) -> bool:
        return bool(outputs := self._batch(values)) and agree(singly, outputs or {})

    def _first_solution(self, prior: Prior, batched: bool | None) -> Arrays:
        """Learn the outputs from a model that has a solution. Gives a few models to try next."""
        forms = {None: [False, True], True: [True], False: [False]}[batched]
        errors: dict[bool, tuple[Exception, Arrays]] = {}
        returned = None
        for values, i in _search(prior):
            for self._wrapped in list(forms):
                try:
                    found = self._one(values, i)
                except (NoSolutionError, ModelError) as error:
                    errors.setdefault(self._wrapped, (error, select(values, slice(i, i + 1))))
                    if isinstance(error, ModelError) or (
                        i > 20 and _WRONG_SHAPES.search(str(error))
                    ):
                        forms.remove(self._wrapped)
                    continue
                returned = (self._wrapped, found, values, i)
                if _solved(found):
                    return self._learn(*returned)
            if not forms:
                break
            # Where solutions are rare, a batch of NaN shows the shapes, and the sampler searches.
            if returned and i == _SEARCHES[0] - 1 and batched is not False:
                trials = self._learn(*returned)
                if self._batch(trials):
                    return trials
        if returned and forms:
            return self._learn(*returned)
        first, culprit = _likeliest(list(errors.values()))
        if isinstance(first, ModelError):
            raise first
        cause = failure(first.__cause__ or first, culprit)
        raise ModelError(
            f"no draw from the prior has a solution: {cause}", cause.parameters, cause.trace
        ) from first.__cause__

    def _learn(self, wrapped: bool, found: Arrays, values: Arrays, i: int) -> Arrays:
        check_output_names(found)
        self._wrapped = wrapped  # whether one model must be passed as a batch of one
        self.outputs = {
            name: Output(self._call.units.get(name, ""), x.shape, measurable=name != LOG_LIKELIHOOD)
            for name, x in found.items()
        }
        # No axis may have the batch's length, or a mix-up of the axes could go unseen.
        lengths = {k for x in (*found.values(), *select(values, 0).values()) for k in x.shape}
        n = next(n for n in range(5, 1000) if n not in lengths)
        return select(values, (i + np.arange(n)) % _count(values))

    def _refuse_if_ambiguous(self, trials: Arrays) -> None:
        """With a vector parameter, one function can make sense both ways, with two meanings."""
        other = copy.copy(self)
        other._wrapped = True
        try:
            other._learn(True, other._one(trials, 0), trials, 0)
            ambiguous = other._batch_gives(trials, other._each(trials))
        except (NoSolutionError, ModelError):
            return
        if ambiguous:
            raise InputError(
                "the function works on one model and on a batch, but with different results; "
                "say which it is for, with batched=True or batched=False"
            )


class UserModelWithInputs(Model):
    """A function such as ``forward(p, time)``. Its outputs are known once the times are."""

    def __init__(
        self,
        function: Function,
        prior: Prior,
        batched: bool | None,
        units: Mapping[str, str],
        inputs: tuple[str, ...],
    ) -> None:
        self._function, self._settings, self._units = function, (prior, batched, units), units
        self.inputs, self.outputs = inputs, {}

    def __call__(self, values: Arrays) -> Arrays:
        raise InputError(
            f"the function needs {', '.join(self.inputs)}; use problem.at({self.inputs[0]}=...)"
        )

    def given(self, inputs: Mapping[str, Any]) -> UserModel:
        if set(inputs) != set(self.inputs):
            raise InputError(f"give exactly these inputs: {', '.join(self.inputs)}")
        arrays = {name: np.asarray(inputs[name]) for name in self.inputs}
        model = UserModel(functools.partial(_with_inputs, self._function, arrays), *self._settings)
        name, first = next(iter(arrays.items()))
        axis = Axis(name, self._units.get(name, ""), first)
        model.outputs = {
            name: replace(x, axis=axis) if x.shape == first.shape != () else x
            for name, x in model.outputs.items()
        }
        return model

    def at(self, data: Sequence[Observations]) -> tuple[Model, list[Observations]]:
        """One call predicts all the sets, at their distinct places in rising order.

        So neither the order of the rows nor their division into sets can change a prediction.
        """
        import pandas as pd

        tables = [pd.DataFrame(dict(x.inputs), columns=self.inputs).dropna() for x in data]
        if not (filled := [table for table in tables if len(table)]):
            raise InputError(f"the function needs {', '.join(self.inputs)} beside the measurements")
        groups = pd.concat(filled).groupby(list(self.inputs))
        places, index = groups.size().index.to_frame(), iter(groups.ngroup())
        model = self.given({name: places[name].to_numpy() for name in self.inputs})
        along = {name for name, x in model.outputs.items() if x.shape == (len(places),)}
        named = []
        for each, table in zip(data, tables, strict=True):
            names = list(each.names)
            for row, place in zip(table.index, index, strict=False):
                names[row] += f"[{place}]" if names[row] in along else ""
            with located(each.source):
                for name in sorted(set(names) & model.outputs.keys()):
                    if shape := model.outputs[name].shape:
                        raise InputError(
                            f"the function gave {name} the shape {shape} at {len(places)} places; "
                            f"give {', '.join(self.inputs)} for each point, and return one for each"
                        )
                known = {*model.outputs, *self._settings[0].names}
                for name in sorted({n.partition("[")[0] for n in set(each.names) - known} - known):
                    raise unknown("observable", name, sorted(known))
            named.append(replace(each, names=tuple(names)))
        return model, named


def agree(first: Arrays, second: Arrays, among: Arrays | None = None) -> bool:
    """Whether outputs are equal but for rounding, judged by how much they vary ``among`` models."""
    for name, x in first.items():
        wide = np.where(np.isfinite(wide := (among or first)[name]), wide, np.nan)
        spread = np.nan_to_num(np.fmax.reduce(wide) - np.fmin.reduce(wide))
        if not np.allclose(x, second[name], rtol=1e-12, atol=1e-4 * spread, equal_nan=True):
            return False
    return True


def _with_inputs(function: Function, inputs: Arrays, values: Any) -> Any:
    return function(values, **{name: x.copy() for name, x in inputs.items()})


def _search(prior: Prior) -> Iterator[tuple[Arrays, int]]:
    deadline = time.monotonic() + _SEARCH_SECONDS
    for seed, n in enumerate(_SEARCHES):
        values = prior.sample(n, seed=seed)
        for i in range(n):
            if seed and time.monotonic() > deadline:
                return
            yield values, i


def _likeliest(errors: Sequence[tuple[Exception, Arrays]]) -> tuple[Exception, Arrays]:
    """Of the errors on one model and on a batch of one, that which is not about the form."""
    return min(errors, key=lambda pair: bool(_ABOUT_FORM.search(str(pair[0]))))


def _solved(outputs: Arrays) -> bool:
    if LOG_LIKELIHOOD in outputs:
        return bool(np.isfinite(outputs[LOG_LIKELIHOOD]).all())
    return any(np.isfinite(x).any() for x in outputs.values())


def _count(values: Arrays) -> int:
    return len(next(iter(values.values())))
