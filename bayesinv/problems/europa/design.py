"""A resumable set of MHD runs that fills the space of conditions."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from bayesinv.core.errors import InputError, check_count
from bayesinv.execution.parallel import check_cancelled, map_cores
from bayesinv.execution.progress import progress
from bayesinv.io.files import atomic
from bayesinv.physics.plasma import mhd

MOST_RUNS = 16_384
RANGES = {
    "plasma_density": (100.0, 2400.0),
    "surface_density": (5e6, 1e8),
    "scale_height": (33.0, 330.0),
    "induction_amplitude": (0.0, 1.0),
}
BACKGROUND = np.array([[0.0, 100.0], [-260.0, 0.0], [-500.0, -340.0]])
"""nT. Two exact mirror symmetries give the other signs of Bx and By."""
_MARGIN = 0.02  # of each range, so that the edges of a prior are not the edges of the training


def conditions(runs: int) -> list[mhd.Conditions]:
    """The first ``runs`` points of one Sobol sequence, logarithmic in the first three."""
    from scipy.stats import qmc

    check_count("runs", runs, 1, MOST_RUNS)
    ends = np.vstack([list(RANGES.values()), BACKGROUND])
    ends[:3] = np.log(ends[:3])
    unit = qmc.Sobol(7, rng=0).random_base2(runs.bit_length())[:runs] * (1 + 2 * _MARGIN) - _MARGIN
    points = ends[:, 0] + unit * (ends[:, 1] - ends[:, 0])
    points[:, :3] = np.exp(points[:, :3])
    return [mhd.Conditions(a, b, c, d, (x, y, z)) for a, b, c, d, x, y, z in points.tolist()]


def run_design(folder: Path, runs: int, solver: mhd.Solver) -> None:
    """Solve whichever runs ``folder`` does not hold yet. Each is saved as soon as it ends."""
    record, settings = folder / "solver.json", msgspec.json.encode(solver._asdict())
    if record.exists() and record.read_bytes() != settings:
        raise InputError(f"{folder}: holds runs with other solver settings; choose another folder")
    pending = [
        (i, point) for i, point in enumerate(conditions(runs)) if not _path(folder, i).exists()
    ]
    with atomic(record) as partial:
        partial.write_bytes(settings)
    with progress("MHD runs", len(pending)) as advance:

        def run(task: tuple[int, mhd.Conditions]) -> None:
            check_cancelled()
            volume = mhd.solve(solver, task[1])
            if not np.isfinite(volume).all():
                raise InputError(f"the solver is unstable for {task[1]}; use milder rates")
            with atomic(_path(folder, task[0])) as partial:
                save_file({"b": volume}, partial)
            advance(1)

        map_cores(run, pending)


def volumes(folder: Path, runs: int) -> Iterator[tuple[mhd.Conditions, NDArray]]:
    for i, point in enumerate(conditions(runs)):
        try:
            yield point, load_file(_path(folder, i))["b"]
        except (OSError, SafetensorError, KeyError):
            raise InputError(f"{_path(folder, i)}: is damaged; delete it and run again") from None


def _path(folder: Path, run: int) -> Path:
    return folder / f"run-{run:05}.safetensors"
