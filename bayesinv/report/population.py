"""One quantity against another, for every object of a catalogue."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayesinv.core.problem import Problem
from bayesinv.io.files import atomic

_STYLES: dict[str, dict[str, Any]] = {
    "trusted": {"fmt": "o", "color": "#1f6fb2", "ecolor": "#1f6fb233", "markersize": 3},
    "untrusted": {"fmt": "x", "color": "#c1272d", "ecolor": "#c1272d33", "markersize": 5},
}


def plot_population(
    problem: Problem, records: Sequence[Mapping[str, Any]], x: str, y: str, path: Path
) -> None:
    figure = Figure(figsize=(7.5, 5.5), layout="constrained")
    axis = figure.subplots(subplot_kw={"xscale": "log", "yscale": "log"})
    for verdict, style in _STYLES.items():
        if shown := [record for record in records if record["verdict"] == verdict]:
            across, up = (
                np.array(
                    [[record[f"{name}_{q}"] for record in shown] for q in ("16%", "median", "84%")]
                )
                for name in (x, y)
            )
            errors = np.diff(up, axis=0), np.diff(across, axis=0)
            axis.errorbar(
                across[1], up[1], *errors, linewidth=0.7, label=f"{verdict} ({len(shown)})", **style
            )
    axis.set(xlabel=f"{x} ({problem.units[x]})", ylabel=f"{y} ({problem.units[y]})")
    axis.legend(title="median and 68% interval", frameon=False)
    with atomic(path) as partial:
        figure.savefig(partial, format="png", dpi=120)
