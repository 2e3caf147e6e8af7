"""Results as tables of text, for the terminal and for the pages."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from bayesinv.checks.comparison import Grade
from bayesinv.core.circular import unwrapped
from bayesinv.core.result import elements, group, measured_points


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __str__(self) -> str:
        """
        >>> print(Table(["name", "x"], [["a", "10"]]))
        name   x
        a     10
        """
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join(
            "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
            for first, *rest in lines
        )


def unit_of(variable: xr.DataArray | xr.Variable) -> str:
    unit = str(variable.attrs.get("units", ""))
    return "" if unit == "1" else unit


def rounded(value: float, precision: float) -> str:
    """``value`` to the second digit of ``precision``.

    >>> rounded(1196.77, 2.9), rounded(6295.2, 858), rounded(2.5e23, 1e21)
    ('1196.8', '6300', '2.500e+23')
    """
    if not (0 < precision < math.inf and math.isfinite(value)):
        return f"{value:.6g}"
    places, size = 1 - math.floor(math.log10(precision)), max(abs(value), precision)
    if 1e-4 <= size < 1e7:
        return f"{round(value, places):.{min(max(places, 0), 14)}f}"
    return f"{value:.{min(places + math.floor(math.log10(size)), 15)}e}"


def parameter_table(result: xr.DataTree) -> Table:
    """A periodic parameter's intervals run around its circle, so they may pass its ends."""
    prior, rows = elements(result, "prior"), []
    for name, variable in elements(result, "posterior").items():
        low, lower, median, upper, high = np.quantile(
            unwrapped(variable).values, [0.025, 0.16, 0.5, 0.84, 0.975]
        )
        before = np.ptp(np.nanquantile(unwrapped(prior[name]).values, [0.025, 0.975]))
        texts = [rounded(x, (upper - lower) / 2) for x in (median, lower, upper, low, high)]
        narrowed = f"{before / (high - low):.1f}x" if high - low > 1e-14 * abs(median) else "fixed"
        intervals = [" to ".join(texts[1:3]), " to ".join(texts[3:])]
        rows.append([name, unit_of(variable), texts[0], *intervals, narrowed])
    return Table(["parameter", "unit", "median", "68%", "95%", "narrowed"], rows)


def fit_table(result: xr.DataTree) -> Table:
    """A row for each observable. One with many points gives their mean sigma and RMS residual."""
    predicted, rows = group(result, "predictions"), []
    for name, points in measured_points(result).items():
        value, sigma, limit, element = (
            points[key].values for key in ("value", "sigma", "limit", "element")
        )
        model = np.median(predicted[name].values, axis=(0, 1)).ravel()[element]
        with np.errstate(all="ignore"):
            misses = np.where(limit * (value - model) > 0, 0.0, (value - model) / sigma)
        if len(value) > 1:
            error = float(sigma.mean())
            misfit = f"{np.sqrt(np.mean(misses**2)):.1f} RMS" if sigma.all() else ""
            cells = [f"{len(value):,} values", rounded(error, error), "", misfit]
        else:
            cells = [rounded(float(x[0]), float(sigma[0])) for x in (value, sigma, model)]
            cells[0] = ("", "< ", "> ")[int(limit[0])] + cells[0]
            cells.append(f"{misses[0]:+.1f}" if sigma.all() else "")
        rows.append([name, unit_of(points["value"]), *cells])
    return Table(["observable", "unit", "observed", "sigma", "model", "residual/sigma"], rows)


def facts(result: xr.DataTree) -> list[str]:
    """How the result was made."""
    attrs, sizes = result.attrs, result["posterior"].sizes
    failed = attrs["failed_forward_calls"]
    lines = [
        f"{sizes['chain']} independent runs of {sizes['draw']:,} draws; seed {attrs['seed']}; "
        f"R-hat {attrs['r_hat']:.3f}; bulk ESS {attrs['ess_bulk']:,.0f}",
        f"{attrs['forward_calls']:,} forward calls"
        + (f" ({failed:,} with no solution)" if failed else "")
        + f" in {attrs['seconds']:.1f} s",
    ]
    if "log_evidence" in attrs:
        error = f" +- {attrs['log_evidence_error']:.2f}" if "log_evidence_error" in attrs else ""
        lines.append(f"log evidence {attrs['log_evidence']:.2f}{error}")
    optional = {
        "importance_efficiency": "the network's importance efficiency is {:.1%}",
        "correction": "corrected to the exact posterior by {}",
        "divergent_share": "{:.2%} of NUTS transitions diverged",
        "stand_in": "these draws are from {}",
        "model_error": "model error, added in quadrature to the error bars: {}",
        "missing_observables": "listed without a value, and not used: {}",
    }
    if "has no value" in attrs["remarks"]:  # which says it more fully
        del optional["missing_observables"]
    lines += attrs["remarks"].splitlines()
    return lines + [
        text.format(attrs[key]) for key, text in optional.items() if attrs.get(key, "") != ""
    ]


def heading(result: xr.DataTree | xr.Dataset) -> str:
    attrs = result.attrs
    return f"{attrs['problem']} by {attrs['method']}{', raw' if attrs['raw'] else ''}"


def verdict(result: xr.DataTree | xr.Dataset) -> str:
    reasons = [f"  - {reason}" for reason in result.attrs["verdict_reasons"].splitlines()]
    return "\n".join([f"Verdict: {result.attrs['verdict']}", *reasons])


def summarise(result: xr.DataTree) -> str:
    """Intervals, the fit and the verdict. "narrowed" is the prior's 95% width over the result's."""
    parts = [heading(result), parameter_table(result), fit_table(result), "\n".join(facts(result))]
    shown = [part for part in parts if not isinstance(part, Table) or part.rows]
    return "\n\n".join(map(str, [*shown, verdict(result)]))


def comparison_table(grades: Sequence[Grade]) -> Table:
    def cell(value: float | None, form: str) -> str:
        return "" if value is None else format(value, form)

    rows = [
        [
            grade.method,
            grade.answer,
            cell(grade.ks_to_exact, ".3f"),
            f"{min(widths):.2f} to {max(widths):.2f}" if (widths := grade.widths.values()) else "",
            cell(grade.importance_efficiency, ".1%"),
            cell(grade.forward_calls, ","),
            cell(grade.seconds, ".1f"),
            grade.verdict,
        ]
        for grade in grades
    ]
    header = ["method", "answer", "KS to exact", "90% width/exact", "efficiency", "forward calls"]
    return Table([*header, "seconds", "verdict"], rows)


def width_table(grades: Sequence[Grade]) -> Table:
    graded = [grade for grade in grades if grade.widths]
    rows = [[name, *(f"{grade.widths[name]:.2f}" for grade in graded)] for name in grades[0].widths]
    return Table(["parameter", *(grade.label for grade in graded)], rows)


def calibration_table(calibration: xr.Dataset) -> Table:
    coverage = calibration["coverage"].sel(level=[0.5, 0.9]).transpose("parameter", "level").values
    columns = zip(
        calibration["parameter"].values, coverage, calibration["p_value"].values, strict=True
    )
    rows = [
        [str(name), f"{half:.1%}", f"{most:.1%}", f"{p:.3f}"] for name, (half, most), p in columns
    ]
    return Table(["parameter", "50% covers", "90% covers", "p of uniform ranks"], rows)
