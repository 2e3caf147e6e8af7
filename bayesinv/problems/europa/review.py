"""What is checked and reported after a flyby is inverted."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.checks.review import Review
from bayesinv.checks.verdict import Check, remark
from bayesinv.core.prior import Arrays, Prior
from bayesinv.execution.parallel import map_cores
from bayesinv.physics.plasma import mhd
from bayesinv.problems.europa.design import RANGES
from bayesinv.problems.europa.flybys import NEAR, Flyby, conditions
from bayesinv.problems.europa.surrogate import Surrogate

TOLERANCE = 2.0
"""nT RMS. The surrogate may differ from the solver by this, or by half the data's misfit."""


class Fitted(NamedTuple):
    """One flyby, and the posterior's models of it."""

    flyby: Flyby
    suffix: str
    """Of its names in the result."""
    dropped: int
    """Points outside the volume that the surrogate was trained in."""
    background: NDArray
    fields: NDArray
    """Shape ``(draws, points, 3)``."""


def review(
    surrogate: Surrogate,
    solver: mhd.Solver,
    fits: Sequence[Fitted],
    prior: Prior,
    values: Arrays,
    checks: int,
) -> Review:
    """Report each flyby's residuals, and rerun the MHD solver at ``checks`` of the draws."""
    found = []
    notes: dict[str, Any] = {}
    # The draws to rerun are spread over the plasma density, which the flow is most sensitive to.
    order = np.argsort(values["plasma_density"])
    chosen = order[((np.arange(checks) + 0.5) / max(checks, 1) * len(order)).astype(int)]
    if not (surrogate.domain.solver and checks):
        cause = (
            "solver_checks is 0"
            if surrogate.domain.solver
            else "another code made its training runs"
        )
        found.append(
            Check("solver", False, f"no exact check of the surrogate was possible: {cause}")
        )
    for flyby, suffix, dropped, background, fields in fits:
        typical = flyby.residual(fields.mean(axis=0))
        best = min(map(flyby.residual, fields[:: max(1, len(fields) // 500)]), key=np.linalg.norm)
        notes |= {f"residual_rms{suffix}": typical, f"best_residual_rms{suffix}": best}
        notes |= {f"background{suffix}": background, f"points_dropped{suffix}": dropped}
        found.append(
            remark(
                "flyby",
                f"{flyby.name}: {len(flyby.time)} points, and {dropped} dropped "
                "outside the trained volume; "
                f"background {_listed(background, 0)} nT; RMS residual inside {NEAR} radii "
                f"{_listed(typical)} nT for the mean model and {_listed(best)} for the best draw",
            )
        )
        if surrogate.domain.solver and checks:
            points = [
                conditions({name: x[i] for name, x in values.items()}, background) for i in chosen
            ]
            volumes = map_cores(lambda point: mhd.solve(solver, point), points)
            exact = [
                mhd.perturbation(solver, p, v, flyby.position)
                for p, v in zip(points, volumes, strict=True)
            ]
            gap = float(
                np.sqrt(
                    ((fields[chosen] - exact)[:, flyby.radius < NEAR] ** 2).mean(axis=(1, 2))
                ).max()
            )
            allowed = max(TOLERANCE, 0.5 * float(np.sqrt(np.mean(typical**2))))
            notes[f"solver_rms{suffix}"] = gap
            text = (
                f"{flyby.name}: rerun at {checks} draws, the MHD solver differs from the "
                f"surrogate by {gap:.1f} nT RMS"
            )
            text = f"{text}; {allowed:.1f} is allowed"
            found.append(Check("solver", gap <= allowed, text, gap, allowed, remark=gap <= allowed))
    if not (exponents := fixed_combination(prior, values)):
        return Review(found, notes)

    middle = {name: np.median(x) for name, x in prior.sample(4000, 0).items()}

    def combination(draws: Arrays) -> NDArray:
        """Relative to the prior's medians."""
        return np.sum(
            [k * np.log10(draws[name] / middle[name]) for name, k in exponents.items()], axis=0
        )

    formula = " ".join(f"{name}^{power:.2f}" for name, power in exponents.items())
    found.append(
        remark(
            "flyby",
            f"the combination best fixed is {formula}, to a factor of "
            f"{10 ** combination(values).std():.2f}",
        )
    )
    return Review(found, notes | {"combination": formula}, {"log10_combination": combination})


def fixed_combination(prior: Prior, values: Arrays) -> dict[str, float]:
    """The exponents of the product whose spread fell most from the prior's; the first is 1."""
    from scipy.linalg import eigh

    if len(names := [name for name in list(RANGES)[:3] if name in prior.free]) < 2:
        return {}
    spreads = (
        np.cov(np.log([draws[name] for name in names])) for draws in (values, prior.sample(4000, 0))
    )
    direction = eigh(*spreads)[1][:, 0]
    lead = (
        direction[0]
        if abs(direction[0]) > 0.2 * np.abs(direction).max()
        else max(direction, key=abs)
    )
    return dict(zip(names, (direction / lead).round(2).tolist(), strict=True))


def _listed(values: NDArray, places: int = 1) -> str:
    return f"({', '.join(f'{x:.{places}f}' for x in values)})"
