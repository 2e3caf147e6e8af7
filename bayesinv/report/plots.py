"""Figures of results, comparisons and calibrations."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from bayesinv.checks.comparison import Grade
from bayesinv.core.circular import unwrapped
from bayesinv.core.result import elements, group, measured_points
from bayesinv.io import arviz
from bayesinv.report.summary import unit_of

BLUE, GREY, RED = "#1f6fb2", "#b8b8b8", "#c1272d"
METHOD_COLOURS = ["#0072b2", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#d55e00", "#000000"]
_MOST_PANELS = 24
_MOST_PAIRED = 12
_MOST_POINTS, _MOST_REPEATS = 2000, 30  # of a series, and of a scalar measured many times
_KINDS = {0: ("observed", "."), 1: ("upper limit", "v"), -1: ("lower limit", "^")}
_SHOWN_DRAWS = 500  # in each chain, for plots that draw every point


def label(name: str, variable: xr.DataArray | xr.Variable, between: str = " ") -> str:
    unit = unit_of(variable)
    return (f"{name}{between}({unit})" if unit else name).replace("$", r"\$")


def panels(count: int, columns: int = 4, height: float = 2.2) -> tuple[Figure, list[Axes]]:
    columns = max(1, min(columns, count))
    rows = max(1, -(-count // columns))
    figure = Figure(figsize=(max(2.8 * columns, 5), height * rows + 0.4), layout="constrained")
    axes = [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
        axis.tick_params(labelsize=8)
        axis.locator_params(nbins=5)
    return figure, axes


def legend(figure: Figure) -> Figure:
    entries: dict[str, Any] = {}
    for axis in figure.axes:
        handles, names = axis.get_legend_handles_labels()
        entries |= dict(zip(names, handles, strict=True))
    figure.legend(
        list(entries.values()), list(entries), loc="outside upper center", ncols=8, frameon=False
    )
    return figure


def result_figures(result: xr.DataTree) -> dict[str, Callable[[xr.DataTree], Figure]]:
    """The figures that suit a result, by title."""
    figures: list[tuple[str, Callable[[xr.DataTree], Figure], bool]] = [
        ("Prior and posterior", marginals, True),
        ("Fit to each observable", fit, bool(measured_points(result))),
        ("Profiles", profiles, "profiles" in result.children),
        ("Pairs", pairs, len(_varying(result)) > 1),
        ("Traces", partial(chains, "trace", most=_SHOWN_DRAWS), True),
        ("Ranks", partial(chains, "rank", most=10 * _SHOWN_DRAWS), True),
    ]
    return {title: draw for title, draw, suits in figures if suits}


def pairs(result: xr.DataTree) -> Figure:
    shown = _thinned(result, _SHOWN_DRAWS).items()
    figure = arviz.plot(
        "pair", {label(n.replace("_", "\n", 1), x, "\n"): x.values for n, x in shown}
    )
    figure.set_layout_engine("none")  # which is many times faster for so many panels
    edge = 0.9 / figure.get_figwidth()
    figure.subplots_adjust(edge, edge, 0.99, 0.99, 0.12, 0.12)
    return figure


def chains(kind: str, result: xr.DataTree, most: int) -> Figure:
    figure = arviz.plot(kind, {label(n, x): x.values for n, x in _thinned(result, most).items()})
    figure.set_layout_engine("tight")
    return figure


def _thinned(result: xr.DataTree, most: int) -> dict[str, xr.Variable]:
    every = max(1, result["posterior"].sizes["draw"] // most)
    return {name: x[:, ::every] for name, x in list(_varying(result).items())[:_MOST_PAIRED]}


def _varying(result: xr.DataTree) -> dict[str, xr.Variable]:
    """The parameters to draw. Scalars come first, so that a long vector cannot crowd them out."""
    found = sorted(elements(result, "posterior").items(), key=lambda item: "[" in item[0])
    varying = [(name, x) for name, x in found if np.ptp(x.values) > 1e-13 * abs(x.values).max()]
    return {name: unwrapped(x) for name, x in varying[:_MOST_PANELS]}


def histogram(axis: Axes, draws: NDArray, span: tuple[float, float], **style: Any) -> None:
    """A density scaled to a peak of 1, so that a narrow one does not flatten the others."""
    draws = draws[np.isfinite(draws)]
    low, high = np.quantile(draws, [0.0005, 0.9995])
    low, high = max(low, span[0]), min(high, span[1])
    if high - low > 1e-12 * abs(high):
        bins = int(np.clip(((low <= draws) & (draws <= high)).sum() // 60, 1, 32))
        counts, edges = np.histogram(draws, bins, (low, high))
        axis.stairs(counts / max(counts.max(), 1), edges, **style)
    axis.set(yticks=[], ylim=(0, 1.08))
    axis.spines["left"].set_visible(False)


def _span(draws: Sequence[NDArray], margin: float = 0.0) -> tuple[float, float]:
    ends = np.array([np.nanquantile(x, [0.001, 0.999]) for x in draws])
    low, high = ends.min(), ends.max()
    return low - margin * (high - low), high + margin * (high - low)


def marginals(result: xr.DataTree) -> Figure:
    shown, prior = _varying(result), elements(result, "prior")
    figure, axes = panels(len(shown))
    for axis, (name, variable) in zip(axes, shown.items(), strict=True):
        # The view widens toward the prior, but not so far that the posterior becomes a line.
        span = _span([variable.values], 4)
        before = unwrapped(prior[name], variable).values
        histogram(axis, before, span, fill=True, color=GREY, alpha=0.6, label="prior")
        histogram(axis, variable.values, span, color=BLUE, linewidth=1.6, label="posterior")
        axis.set_xlabel(label(name, variable))
    return legend(figure)


def fit(result: xr.DataTree) -> Figure:
    """A histogram of the models for each scalar observable, and a band for each vector."""
    shown, predicted = (
        list(measured_points(result).items())[:_MOST_PANELS],
        group(result, "predictions"),
    )
    series = any(predicted[name].ndim > 2 for name, _ in shown)
    figure, axes = panels(len(shown), 1 if series else 4)
    if series:
        figure.set_figwidth(10)
    for axis, (name, points) in zip(axes, shown, strict=True):
        model = predicted[name]
        if model.ndim > 2:
            _series(axis, model, points)
            axis.set_ylabel(label(name, model))
            continue
        histogram(axis, model.values, (-np.inf, np.inf), color=BLUE, linewidth=1.6, label="models")
        few = points.isel(point=slice(_MOST_REPEATS))
        for value, sigma, limit in zip(
            *(few[key].values for key in ("value", "sigma", "limit")), strict=True
        ):
            shade = 0.15 / np.sqrt(few.sizes["point"])
            axis.axvspan(
                value - sigma, value + sigma, color=RED, alpha=shade, lw=0, label="1 sigma"
            )
            axis.axvline(value, color=RED, ls="--" if limit else "-", label=_KINDS[int(limit)][0])
        axis.set_xlabel(label(name, model))
    return legend(figure)


def _series(axis: Axes, model: xr.DataArray, points: xr.Dataset) -> None:
    curves = model.values.reshape(model.shape[0] * model.shape[1], -1)
    along = model[model.dims[2]]
    numeric = model.ndim == 3 and along.dtype.kind in "iuf"
    x = along.values if numeric else np.arange(curves.shape[1])
    every = -(-points.sizes["point"] // _MOST_POINTS)
    for side, (text, marker) in _KINDS.items():
        some = points.isel(point=np.flatnonzero(points["limit"] == side)[::every])
        if some.sizes["point"]:
            text += f" (one in {every})" if every > 1 else ""
            place, value, sigma = (
                x[some["element"].values],
                some["value"].values,
                some["sigma"].values,
            )
            axis.errorbar(
                place, value, sigma, fmt=marker, color=RED, ms=5 if side else 3, lw=0.5, label=text
            )
    order = np.argsort(x)[:: -(-len(x) // _MOST_POINTS)]
    low, median, high = np.quantile(curves[:, order], [0.05, 0.5, 0.95], axis=0)
    axis.fill_between(
        x[order], low, high, color=BLUE, alpha=0.3, linewidth=0, label="models, 5 to 95%"
    )
    axis.plot(x[order], median, color=BLUE, zorder=3)
    axis.set_xlabel(label(along.attrs.get("long_name", "element"), along) if numeric else "element")


def profiles(result: xr.DataTree) -> Figure:
    found = result["profiles"].data_vars
    figure, axes = panels(len(found), 2 if len(found) == 4 else 3, 3.6)
    figure.set_figwidth(min(max(7, 3.8 * len(found)), 11.4))
    for axis, (name, bands) in zip(axes, found.items(), strict=True):
        grid, (low, lower, median, upper, high) = bands[bands.dims[1]], bands.values
        axis.fill_between(grid, low, high, color=BLUE, alpha=0.2, linewidth=0, label="95%")
        axis.fill_between(grid, lower, upper, color=BLUE, alpha=0.4, linewidth=0, label="68%")
        axis.plot(grid, median, color=BLUE, label="median")
        axis.set(xlabel=label(str(grid.name), grid), ylabel=label(str(name), bands))
        if labels := bands.attrs.get("labels"):
            axis.set_yticks(*zip(*enumerate(labels.split(", ")), strict=True))
        else:
            axis.set_ylim(0, None)
        if grid.name == "depth":  # where the thin outer layers matter most
            axis.set_xscale("function", functions=(lambda x: np.sqrt(x.clip(0)), np.square))
            ticks = grid.values[-1] * np.array([0, 0.02, 0.08, 0.2, 0.4, 0.7])
            axis.set(xticks=[float(f"{x:.1g}") for x in ticks], xlim=(0, grid.values[-1]))
    return legend(figure)


def overlay(grades: Sequence[Grade], names: Sequence[str] = ()) -> Figure:
    """The marginals of ``grades`` over those of the first, which is the exact posterior."""
    exact, *results = (grade.result for grade in grades if grade.result is not None)
    others = [grade for grade in grades[1:] if grade.result is not None]
    shown = {name: x for name, x in _varying(exact).items() if name in names or not names}
    draws = [elements(result, "posterior") for result in results]
    figure, axes = panels(len(shown))
    for axis, (name, variable) in zip(axes, shown.items(), strict=True):
        span = _span([variable.values], 3)
        histogram(
            axis, variable.values, span, fill=True, color=GREY, alpha=0.7, label="exact (smc)"
        )
        for grade, found, colour in zip(others, draws, METHOD_COLOURS, strict=False):
            theirs = unwrapped(found[name], variable).values
            histogram(axis, theirs, span, color=colour, linewidth=1.4, label=grade.label)
        axis.set_xlabel(label(name, variable))
    return legend(figure)


def ranks(calibration: xr.Dataset) -> Figure:
    from scipy.stats import binom

    rank, bins = calibration["rank"][:_MOST_PANELS], 10
    figure, axes = panels(len(rank))
    for axis, row in zip(axes, rank, strict=True):
        allowed = binom.interval(0.99, len(row), 1 / bins)
        axis.axhspan(*allowed, color=GREY, alpha=0.5, linewidth=0, label="99% range if calibrated")
        axis.stairs(*np.histogram(row, bins, (0, 1)), color=BLUE, linewidth=1.6, label="found")
        axis.set(xlabel=f"rank of {row['parameter'].item()}", ylabel="truths")
    return legend(figure)


def coverage(calibration: xr.Dataset) -> Figure:
    level, covered = calibration["level"].values, calibration["coverage"].transpose("level", ...)
    figure, (axis,) = panels(1, height=4.2)
    error = 2.576 * np.sqrt(level * (1 - level) / calibration.sizes["truth"])
    axis.fill_between(
        level, level - error, level + error, color=GREY, label="99% range if calibrated"
    )
    axis.plot(level, covered, color=BLUE, linewidth=0.8)[0].set_label("each parameter")
    axis.set(xlabel="credible level of the interval", ylabel="share of truths inside it")
    return legend(figure)
