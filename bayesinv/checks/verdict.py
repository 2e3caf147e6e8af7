"""The record that every check gives, and the one function that turns records into a verdict."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
import xarray as xr


@dataclass(frozen=True)
class Check:
    """What one check found. A *remark* informs the reader, and never changes the verdict."""

    name: str
    passed: bool
    message: str
    """One line on what was found and, if the check failed, what to do."""
    figure: float = math.nan
    limit: float = math.nan
    remark: bool = False


def remark(name: str, message: str, figure: float = math.nan, limit: float = math.nan) -> Check:
    return Check(name, True, message, figure, limit, remark=True)


class Verdict(NamedTuple):
    reasons: tuple[str, ...]
    """The message of each check that failed."""
    remarks: tuple[str, ...]

    @property
    def trusted(self) -> bool:
        return not self.reasons

    @property
    def attrs(self) -> dict[str, str]:
        """As a result stores it."""
        return {
            "verdict": "trusted" if self.trusted else "untrusted",
            "verdict_reasons": "\n".join(self.reasons),
            "remarks": "\n".join(self.remarks),
        }


def judge(checks: Iterable[Check]) -> Verdict:
    """Trust an answer only if something was checked, and every check passed.

    >>> judge([Check("r_hat", False, "R-hat is 1.2"), remark("edge", "a is at its bound")])
    Verdict(reasons=('R-hat is 1.2',), remarks=('a is at its bound',))
    """
    checks = list(checks)
    binding = [check for check in checks if not check.remark]
    reasons = [check.message for check in binding if not check.passed]
    remarks = [check.message for check in checks if check.remark]
    return Verdict(
        tuple(dict.fromkeys(reasons if binding else ["nothing was checked"])),
        tuple(dict.fromkeys(remarks)),
    )


def as_dataset(checks: Iterable[Check]) -> xr.Dataset:
    """A result's group ``checks``: a variable for each field, along ``check``."""
    checks = list(checks)
    kinds: dict[Any, Any] = {str: object, bool: np.int8, float: float}
    columns = {
        field.name: ("check", np.array([getattr(x, field.name) for x in checks], kinds[field.type]))
        for field in fields(Check)
    }
    return xr.Dataset(columns, {"check": np.arange(len(checks))})
