"""Simulation-based calibration (Talts et al. 2018): where truths fall within their posteriors."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from numpy.typing import NDArray

FALSE_ALARMS = 0.01  # for all the parameters together
LEVELS = np.round(np.arange(0.05, 1, 0.05), 2)


def assess(ranks: Mapping[str, NDArray]) -> xr.Dataset:
    """Coverage and a test of uniformity, from each truth's share of posterior draws below it."""
    from scipy.stats import ks_1samp, uniform

    rank = xr.DataArray(list(ranks.values()), {"parameter": list(ranks)}, ("parameter", "truth"))
    level = xr.DataArray(LEVELS, {"level": LEVELS})
    p_values = ks_1samp(rank.values, uniform.cdf, axis=1).pvalue
    failed = [
        name for name, p in zip(ranks, p_values, strict=True) if p < FALSE_ALARMS / len(ranks)
    ]
    return xr.Dataset(
        {
            "rank": rank,
            "coverage": (abs(rank - 0.5) <= level / 2).mean("truth"),
            "p_value": ("parameter", p_values),
        },
        attrs={
            "verdict": "untrusted" if failed else "trusted",
            "verdict_reasons": "\n".join(f"the ranks of {name} are not uniform" for name in failed),
        },
    )
