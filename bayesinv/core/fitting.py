"""From draws to the joint prior of `bayesinv.core.fitted`, refusing draws that have no density."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.circular import unwrap
from bayesinv.core.distributions import MAX_PARAMETERS
from bayesinv.core.elements import scalars
from bayesinv.core.errors import InputError, check_count
from bayesinv.core.expressions import Period, digest
from bayesinv.core.fitted import Fitted, JointPrior, Mixture
from bayesinv.core.margins import Margin

LEAST_DRAWS = 100
MOST_FITTED = 20_000
COMPONENTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48)
_PATIENCE = 2  # larger mixtures that must fail to do better before the search ends


class Draws(NamedTuple):
    """One parameter's draws, of shape ``(draws, *shape)``, and what else is known of it."""

    values: NDArray
    unit: str = ""
    bounds: Period | None = None
    period: Period | None = None


def fit_prior(draws: Mapping[str, Draws]) -> JointPrior:
    owners: list[Draws] = []
    columns: dict[str, NDArray] = {}
    for name, given in draws.items():
        if len(given.values) < LEAST_DRAWS:
            raise InputError(
                f"{name} has {len(given.values)} draws along its first axis; "
                f"give at least {LEAST_DRAWS}, and better thousands"
            )
        elements = scalars({name: given.values})
        columns |= {label: unwrap(x, given.period) for label, x in elements.items()}
        owners += [given] * len(elements)
    check_count("the number of columns", len(columns), 1, MAX_PARAMETERS)
    if len({len(x) for x in columns.values()}) > 1:
        counts = ", ".join(f"{len(given.values)} of {name}" for name, given in draws.items())
        raise InputError(f"give equally many draws of each parameter, not {counts}")
    table, rng = np.column_stack(list(columns.values())), np.random.default_rng(0)
    for (label, x), owner in zip(columns.items(), owners, strict=True):
        _check_column(label, x, owner)
    distinct = _check_table(table, list(columns))
    known = [[*(o.bounds or (np.nan, np.nan)), *(o.period or (0, 0))] for o in owners]
    source = f"{len(table):,} draws, {digest(table, known)}"

    table = _dithered(table, rng)
    margins = [Margin.fit(x, o.bounds, o.period) for x, o in zip(table.T, owners, strict=True)]
    table = table[rng.permutation(len(table))[:MOST_FITTED]]
    scores = np.column_stack([m.score(x)[0] for m, x in zip(margins, table.T, strict=True)])
    on_a_bound = (table[:, :, None] == np.array([m.bounds for m in margins])).any(axis=(1, 2))
    mixture = Mixture(margins, *_gaussians(scores[~on_a_bound], min(distinct, len(table))))
    _check_fit(mixture, scores, list(columns), min(distinct, len(table)))
    shapes = {name: given.values.shape[1:] for name, given in draws.items()}
    return JointPrior({n: Fitted(mixture, shapes, n, x.unit, source) for n, x in draws.items()})


def _check_column(label: str, x: NDArray, owner: Draws) -> None:
    if not np.isfinite(x).all():
        raise InputError(
            f"{label}: draw {np.isfinite(x).argmin() + 1} is missing or not finite; drop such rows"
        )
    if np.ptp(x) <= 1e-14 * np.abs(x).max():
        raise InputError(f"{label} is constant; leave it out, and fix it at {x[0]:.10g}")
    values, counts = np.unique(x, return_counts=True)
    if len(values) < 15 or counts.max() > 0.2 * len(x):
        raise InputError(
            f"{label} is not continuous: it takes {len(values)} values, and {counts.max()} draws "
            f"are {values[counts.argmax()]:g}; leave it out, or give it with more digits"
        )
    low, high = (not owner.period and owner.bounds) or (-np.inf, np.inf)
    slack = 1e-12 * np.abs(values).max()
    if values[0] < low - slack or values[-1] > high + slack:
        raise InputError(f"{label} has draws outside its bounds, {low:g} to {high:g}; widen them")


def _check_table(table: NDArray, labels: list[str]) -> int:
    """Refuse columns that follow from the others, and count the distinct rows."""
    distinct, least = len(np.unique(table, axis=0)), max(LEAST_DRAWS, 10 * len(labels))
    if (np.ptp(table, axis=0) < len(table) * _steps(table)).all():
        distinct = len(table)  # they are alike through rounding, and are not one draw repeated
    if distinct < least:
        raise InputError(
            f"there are {distinct} distinct draws; give at least {least}, or thousands"
        )
    logs = np.where((table > 0).all(axis=0), np.log(np.maximum(table, 1e-300)), table)
    ranks = np.column_stack([np.unique(x, return_inverse=True)[1] for x in table.T])
    for form in (table, logs, ranks):
        variances, axes = np.linalg.eigh(np.atleast_2d(np.corrcoef(form.T)))
        if variances[0] < 1e-12:
            tied = [label for label, x in zip(labels, axes[:, 0], strict=True) if abs(x) > 1e-4]
            raise InputError(
                f"{', '.join(tied)} are collinear: one follows from the rest, so they have no "
                "joint density; leave one out, and derive it with a formula"
            )
    return distinct


def _steps(table: NDArray) -> NDArray:
    return np.array([np.diff(np.unique(x)).min() for x in table.T])


def _dithered(table: NDArray, rng: np.random.Generator) -> NDArray:
    """Rounded draws spread over their last digit, lest a component settle on one value."""
    low, high = table.min(axis=0), table.max(axis=0)
    moved = table + _steps(table) * rng.uniform(-0.5, 0.5, table.shape)
    return np.where((low <= moved) & (moved <= high), moved, 2 * table - moved)


def _gaussians(scores: NDArray, distinct: int) -> tuple[NDArray, NDArray, NDArray]:
    """The weights, means and whitening of the mixture that Schwarz's criterion prefers."""
    from sklearn.mixture import GaussianMixture

    d, centre = scores.shape[1], scores.mean(axis=0)
    factor = np.linalg.cholesky(np.atleast_2d(np.cov(scores.T)))
    white = np.linalg.solve(factor, (scores - centre).T).T
    best: Any = None
    best_merit, failures = -np.inf, 0
    for k in COMPONENTS:
        failures += 1
        for start in ("kmeans", "k-means++")[:k]:
            model = GaussianMixture(
                k, tol=2e-4, reg_covar=1e-10, max_iter=150, init_params=start, random_state=0
            )
            with warnings.catch_warnings(action="ignore"):  # an unfinished fit is still a density
                model.fit(white)
            merit = distinct * model.score(white) - k * (d + 1) * (d + 2) / 4 * np.log(distinct)
            # A component that rests on a few draws would be a spike of their own making.
            if merit > best_merit and model.weights_.min() * distinct >= 2 * (d + 2):
                best, best_merit, failures = model, merit, 0
        if failures > _PATIENCE:
            break
    whitening = best.precisions_cholesky_.transpose(0, 2, 1) @ np.linalg.inv(factor)
    return best.weights_, centre + best.means_ @ factor.T, np.tril(whitening)


def _check_fit(mixture: Mixture, scores: NDArray, labels: list[str], distinct: int) -> None:
    """Refuse a fit whose marginal distributions stray from the draws' by more than chance."""
    from scipy.special import ndtr

    shares = np.linspace(0.005, 0.995, 199)
    sigmas = np.linalg.norm(np.linalg.inv(mixture.whitening), axis=2)
    for i, label in enumerate(labels):
        y = np.quantile(scores[:, i], shares)[:, None]
        miss = np.abs(ndtr((y - mixture.means[:, i]) / sigmas[:, i]) @ mixture.weights - shares)
        if miss.max() > 0.03 + 2 / np.sqrt(distinct):
            raise InputError(
                f"no smooth density follows the draws of {label}: the best misplaces "
                f"{miss.max():.0%} of them; give more draws or fewer parameters, "
                "or invert the earlier data together with the new"
            )
