"""Several methods' results, each measured against the exact posterior."""

from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from bayesinv.checks.agreement import ks_distance
from bayesinv.core.circular import unwrapped
from bayesinv.core.result import elements


@dataclass(frozen=True)
class Grade:
    """One row of a comparison. A method that failed has only its reasons."""

    method: str
    answer: str
    """"exact", "corrected" or "raw"."""
    verdict: str
    """"trusted", "untrusted" or "failed"."""
    reasons: str
    ks_to_exact: float | None = None
    """The largest among the marginals."""
    importance_efficiency: float | None = None
    forward_calls: int | None = None
    seconds: float | None = None
    widths: dict[str, float] = field(default_factory=dict)
    """Each 90% interval's width, over the exact posterior's."""
    result: xr.DataTree | None = field(default=None, repr=False)

    @property
    def label(self) -> str:
        return (
            f"{self.method}-raw"
            if self.answer == "raw" and self.method != "mc-dropout"
            else self.method
        )


def grade(result: xr.DataTree, answer: str, exact: xr.DataTree) -> Grade:
    ours, theirs = (elements(tree, "posterior") for tree in (result, exact))
    pairs = {
        name: (unwrapped(ours[name], x).values, unwrapped(x).values)
        for name, x in theirs.items()
        if _width(x.values)
    }
    attrs = result.attrs
    return Grade(
        attrs["method"],
        answer,
        attrs["verdict"],
        attrs["verdict_reasons"],
        max((ks_distance(*pair) for pair in pairs.values()), default=None),
        attrs.get("importance_efficiency"),
        attrs["forward_calls"],
        attrs["seconds"],
        {name: _width(a) / _width(b) for name, (a, b) in pairs.items()},
        result,
    )


def _width(draws: np.ndarray) -> float:
    width = float(np.ptp(np.quantile(draws, [0.05, 0.95])))
    return width if width > 1e-14 * np.abs(draws).max() else 0.0
