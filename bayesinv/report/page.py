"""Self-contained HTML pages."""

import base64
import io
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import jinja2
import xarray as xr
from matplotlib.figure import Figure

from bayesinv.checks.comparison import Grade
from bayesinv.io.files import PathLike, atomic, check_writable
from bayesinv.io.netcdf import write_netcdf
from bayesinv.io.tables import write_rows
from bayesinv.report import plots, summary


class Section(NamedTuple):
    title: str
    note: str = ""
    table: summary.Table | None = None
    points: Sequence[str] = ()
    image: str = ""
    code: str = ""


def write_report(result: xr.DataTree, path: PathLike, figures: PathLike | None = None) -> None:
    """One page with the verdict, tables and plots. The folder ``figures`` also gets each as PNG."""
    check_writable(path)
    attrs = result.attrs
    wanted = plots.result_figures(result)
    drawn = [_figure(title, draw(result), figures) for title, draw in wanted.items()]
    narrowed = "Narrowed is the width of the prior's 95% interval over the posterior's."
    sections = [
        Section("Parameters", narrowed, summary.parameter_table(result)),
        Section("Observations", table=summary.fit_table(result)),
        *drawn,
        Section("How it was made", points=summary.facts(result)),
        Section(
            "Assumptions and prior",
            points=attrs["assumptions"].splitlines(),
            code=attrs["prior_text"],
        ),
    ]
    _write(path, summary.heading(result), attrs["title"], sections, attrs)


def write_comparison(grades: Sequence[Grade], folder: Path) -> None:
    numbers = ("ks_to_exact", "importance_efficiency", "forward_calls", "seconds")
    rows = [
        {
            name: getattr(grade, name)
            for name in ("method", "answer", "verdict", *numbers, "reasons")
        }
        | {f"width_ratio_{name}": ratio for name, ratio in grade.widths.items()}
        for grade in grades
    ]
    write_rows(folder / "comparison.csv", rows)
    note = (
        "KS is the largest distance between a marginal and that of smc. A raw answer's forward "
        "calls and seconds include the exact check behind its verdict."
    )
    sections = [Section("Methods", note, summary.comparison_table(grades))]
    for title, kinds in (
        ("Raw answers", {"raw"}),
        ("Exact and corrected answers", {"exact", "corrected"}),
    ):
        if shown := [grade for grade in grades[1:] if grade.answer in kinds]:
            sections.append(_figure(title, plots.overlay([grades[0], *shown]), folder))
    reasons = [f"{g.label}: {line}" for g in grades for line in g.reasons.splitlines()]
    sections.append(
        Section("Width of each 90% interval, over the exact one", table=summary.width_table(grades))
    )
    sections += [Section("Reasons for doubt", points=reasons)] if reasons else []
    attrs = grades[0].result.attrs  # type: ignore[union-attr]
    _write(
        folder / "comparison.html",
        f"{attrs['problem']}: methods compared",
        attrs["title"],
        sections,
    )


def write_calibration(calibration: xr.Dataset, folder: Path) -> None:
    write_netcdf({"/": calibration}, folder / "calibration.nc")
    sections = [
        Section("Coverage of central intervals", table=summary.calibration_table(calibration)),
        _figure("Ranks", plots.ranks(calibration), folder),
        _figure("Coverage", plots.coverage(calibration), folder),
    ]
    subtitle = f"Calibration on {calibration.sizes['truth']} synthetic data sets"
    _write(
        folder / "calibration.html",
        summary.heading(calibration),
        subtitle,
        sections,
        calibration.attrs,
    )


def _figure(title: str, figure: Figure, folder: PathLike | None) -> Section:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=100)
    if folder:
        with atomic(Path(folder, f"{title.lower().replace(' ', '-')}.png")) as partial:
            partial.write_bytes(image.getvalue())
    return Section(title, image=base64.b64encode(image.getvalue()).decode())


def _write(
    path: PathLike,
    title: str,
    subtitle: str,
    sections: Sequence[Section],
    attrs: dict | None = None,
) -> None:
    source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = jinja2.Template(source, autoescape=True, trim_blocks=True).render(
        title=title,
        subtitle=subtitle,
        sections=sections,
        verdict=attrs and attrs["verdict"],
        reasons=attrs and attrs["verdict_reasons"].splitlines(),
    )
    with atomic(path) as partial:
        partial.write_text(page, encoding="utf-8")
