"""Simulation-based calibration (Talts et al. 2018): where truths fall within their posteriors."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from bayesinv.checks.verdict import Check, judge

FALSE_ALARMS = 0.01  # for all the parameters together
LEVELS = np.round(np.arange(0.05, 1, 0.05), 2)


def assess(ranks: Mapping[str, NDArray]) -> xr.Dataset:
    """Coverage and a test of uniformity, from each truth's share of posterior draws below it."""
    from scipy.stats import ks_1samp, uniform

    rank = xr.DataArray(list(ranks.values()), {"parameter": list(ranks)}, ("parameter", "truth"))
    level = xr.DataArray(LEVELS, {"level": LEVELS})
    p_values = ks_1samp(rank.values, uniform.cdf, axis=1).pvalue
    limit = FALSE_ALARMS / len(ranks)
    checks = [
        Check(
            "ranks",
            p >= limit,
            f"the ranks of {name} are {'' if p >= limit else 'not '}uniform",
            p,
            limit,
        )
        for name, p in zip(ranks, p_values, strict=True)
    ]
    return xr.Dataset(
        {
            "rank": rank,
            "coverage": (abs(rank - 0.5) <= level / 2).mean("truth"),
            "p_value": ("parameter", p_values),
        },
        attrs=judge(checks).attrs,
    )
