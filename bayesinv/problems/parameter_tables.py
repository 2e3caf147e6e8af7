"""The ``[parameters]`` and ``[definitions]`` of a prior file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bayesinv.core.distributions import LogUniform, Normal, Uniform
from bayesinv.core.errors import InputError, located
from bayesinv.problems.sections import Formula, Positive, Section, convert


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


def read_parameters(tables: Mapping[str, Any], folder: Path) -> tuple[dict, dict[str, str]]:
    """Each parameter's rule and unit. ``folder`` anchors any path."""
    rules, units = {}, {}
    for key, table in tables.items():
        with located(f"parameter {key}"):
            parameter = convert(table, Parameter)
            rules[key], units[key] = parameter.rule(), parameter.unit
    return rules, units


def read_definitions(table: Mapping[str, Any]) -> dict[str, Any]:
    for key, formula in table.items():
        with located(f"definition {key}"):
            convert(formula, Formula)
    return dict(table)
