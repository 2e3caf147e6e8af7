import numpy as np
import pytest

from bayesinv import InputError
from bayesinv.physics.plasma import mhd
from bayesinv.problems.europa import design, flybys, surrogate, tracks

COARSE = mhd.Solver(dx=1 / 6, box=10)
NOMINAL = mhd.Conditions(320, 2.5e7, 100, 1, (55, -173, -412))
PASSES = tracks.straight_passes(40, np.random.default_rng(0)).reshape(-1, 3)
PASSES = PASSES[np.linalg.norm(PASSES, axis=1) < 3.5]


def field(conditions=NOMINAL, solver=COARSE, points=PASSES):
    return mhd.perturbation(solver, conditions, mhd.solve(solver, conditions), points)


def rms(x):
    return np.sqrt(np.mean(x**2))


@pytest.fixture(scope="module")
def volume():
    return mhd.solve(COARSE, NOMINAL)


def test_another_implementation_of_the_scheme_agrees(volume):
    found = mhd.grid_of(COARSE).interpolate(
        volume, np.array([[-1.5, 0, 0], [0, 0, 1.5], [1.5, 0, 0]])
    )
    np.testing.assert_allclose(
        found, [[1.9, -3.6, -28.9], [-59.4, -3.7, 4.4], [0.8, -10.9, 34.5]], atol=0.7
    )


def test_the_field_has_no_divergence(volume):
    grid, core = mhd.grid_of(COARSE), slice(10, 34)
    parts = [
        np.moveaxis(np.diff(np.moveaxis(volume[k], k, -1), append=0) / grid.widths, -1, k)
        for k in range(3)
    ]
    assert (
        np.abs(sum(parts)[core, core, core]).max() < 1e-3 * np.abs(parts[0][core, core, core]).max()
    )


def test_the_alfven_wing_stays_under_its_limit(volume):
    wing = np.stack(np.meshgrid(np.linspace(-1, 2, 20), np.linspace(-3, 3, 30), [-3, 3]), axis=-1)
    strongest = np.linalg.norm(mhd.grid_of(COARSE).interpolate(volume, wing), axis=-1).max()
    limit = 100 / (21.81 / np.sqrt(320))  # (u0 / vA) |B0|
    assert 0.5 * limit < strongest < limit


def test_no_atmosphere_and_no_ocean_leave_almost_no_field():
    bare = NOMINAL._replace(surface_density=0, induction_amplitude=0)
    vacuum = field(bare, COARSE._replace(corona_density=0))
    assert rms(vacuum) < 0.05 * rms(field())


def test_the_field_is_linear_in_the_oceans_response():
    e4 = flybys.planned_flyby(700, 45, 0).position
    none, half, full = (
        field(NOMINAL._replace(induction_amplitude=a), points=e4) for a in (0, 0.5, 1)
    )
    assert rms(half - (none + full) / 2) < 0.4 < 0.1 * rms(full - none)


@pytest.mark.parametrize("background", [(55, 173, -412), (-55, 173, -412), (-55, -173, -412)])
def test_the_mirrors_hold(background):
    """A face takes the sponge of the cell above it, which costs 1 nT where the wings leave in z."""
    positions, fields = surrogate.mirror(np.array(background))
    mirrored = field(NOMINAL._replace(background=background))
    assert rms(mirrored - fields * field(points=PASSES * positions)) < (
        0.1 if positions[2] > 0 else 1.2
    )
    assert rms(mirrored - field()) > 5


def test_refinement_converges():
    coarse, middle, fine = (field(solver=mhd.Solver(1 / n, 10)) for n in (6, 8, 12))
    assert rms(middle - fine) < 0.75 * rms(coarse - fine) < 3


def test_the_rotations_are_a_cubes():
    assert len(np.unique(tracks.ROTATIONS, axis=0)) == 24
    np.testing.assert_allclose(np.linalg.det(tracks.ROTATIONS), 1)


def test_a_design_resumes_and_keeps_to_one_solver(tmp_path):
    quick = COARSE._replace(duration=1)
    design.run_design(tmp_path, 2, quick)
    stamps = {path: path.stat().st_mtime_ns for path in tmp_path.glob("run-*")}
    design.run_design(tmp_path, 3, quick)
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in stamps.items())
    point, saved = list(design.volumes(tmp_path, 3))[1]
    np.testing.assert_array_equal(saved, mhd.solve(quick, point))
    with pytest.raises(InputError, match="other solver settings"):
        design.run_design(tmp_path, 3, COARSE)
