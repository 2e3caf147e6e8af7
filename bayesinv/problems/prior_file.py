"""The part of a prior file that every kind of problem shares."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import msgspec

from bayesinv.core.distributions import LogUniform, Normal, Uniform
from bayesinv.core.errors import InputError, located
from bayesinv.core.expressions import Expression
from bayesinv.core.model import Model
from bayesinv.core.noise import Gaussian, StudentT
from bayesinv.core.prior import Cuts, Prior
from bayesinv.core.problem import About, Problem

Formula = float | str
Positive = Annotated[float, msgspec.Meta(gt=0, lt=1e30)]


class Section(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """A table in which a misspelt key is an error."""


class Parameter(Section, frozen=True):
    unit: str = ""
    uniform: tuple[Formula, Formula] | None = None
    log_uniform: tuple[Formula, Formula] | None = None
    normal: tuple[Formula, Formula] | None = None
    truncated_normal: tuple[float, Positive, float, float] | None = None
    """Mean, sigma, low, high."""
    equals: Formula | None = None

    def rule(self) -> Any:
        kinds = {Uniform: self.uniform, LogUniform: self.log_uniform, Normal: self.normal}
        rules: list[Any] = [kind(*arguments) for kind, arguments in kinds.items() if arguments]
        rules += [] if self.equals is None else [self.equals]
        if self.truncated_normal:
            from scipy.stats import truncnorm

            mean, sigma, *ends = self.truncated_normal
            rules.append(truncnorm(*((end - mean) / sigma for end in ends), mean, sigma))
        if len(rules) != 1:
            raise InputError(
                "give exactly one of uniform, log_uniform, normal, truncated_normal and equals"
            )
        return rules[0]


class PriorFile(Section, frozen=True, kw_only=True):
    """Subclasses add the tables that their physics needs, and `physics`."""

    model: str
    title: str = ""
    method: str = "smc"
    assumptions: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    cuts: tuple[str, ...] = ()
    student_t: float | None = None
    definitions: dict[str, Any] = {}
    parameters: dict[str, Any]

    def physics(self, prior: Prior, folder: Path) -> Model:
        """``folder`` holds the prior file, and anchors any path in it."""
        raise NotImplementedError

    @staticmethod
    def require(prior: Prior, units: Mapping[str, str]) -> None:
        for name, unit in units.items():
            if prior.units.get(name) != unit:
                raise InputError(f'parameters: this model needs {name}, with unit = "{unit}"')

    def problem(self, about: About) -> Problem:
        rules, units = {}, {}
        for key, table in self.parameters.items():
            with located(f"parameter {key}"):
                parameter = convert(table, Parameter)
                rules[key], units[key] = parameter.rule(), parameter.unit
        for key, formula in self.definitions.items():
            with located(f"definition {key}"):
                convert(formula, Formula)
        stated: dict[str, Any] = {
            "constraints": self.constraints,
            "definitions": self.definitions,
            "units": units,
        }
        prior = Prior(rules, **stated)
        model = self.physics(prior, Path(about.path).parent)
        if self.cuts:
            with located("cuts"):
                conditions = [Expression(cut, condition=True) for cut in self.cuts]
                prior.check_names({n for cut in conditions for n in cut.names} - set(model.units))
            prior = Prior(rules, **stated, cuts=Cuts(conditions, Problem(prior, model).forward))
        noise = Gaussian() if self.student_t is None else StudentT(self.student_t)
        about = replace(about, title=self.title, method=self.method, assumptions=self.assumptions)
        return Problem(prior, model, noise=noise, about=about)


def convert(table: Any, kind: Any) -> Any:
    """Check parsed TOML against a type."""
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{error}; see docs/prior-files.md".replace("`$.", "`")) from None
