"""The distributions of `scipy.stats` as priors: classic, joint, and of its newer interface."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesinv.core.distributions import MAX_PARAMETERS, Distribution, LogUniform, Normal, Uniform
from bayesinv.core.errors import InputError, check_count
from bayesinv.core.expressions import Expression, digest, numbers
from bayesinv.core.joint import Dirichlet, MultivariateNormal, MultivariateT
from bayesinv.core.quantiles import Circular, Quantiles, Tails
from bayesinv.core.tabulated import Tabulated

JOINT = ("multivariate_normal", "multivariate_t", "dirichlet")
_SLOW_QUANTILES = {"ksone", "kstwo"}  # besides those that have no quantile function of their own
_SEED_SHARES = np.array([0.001, 0.02, 0.15, 0.33, 0.5, 0.67, 0.85, 0.98, 0.999])
_MOST_WRAPPING_KAPPA = 4.0  # past this, a von Mises density falls 3,000-fold before it wraps


def from_scipy(given: Any) -> Distribution:
    """The `Distribution` that a scipy one stands for.

    >>> import scipy.stats
    >>> from_scipy(scipy.stats.uniform(-1, 2))
    Uniform(-1.0, 1.0)
    """
    import scipy.stats

    kinds = {kind.__name__ for kind in type(given).__mro__ if kind.__module__.startswith("scipy")}
    classic = scipy.stats.rv_continuous
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # of densities that are tried far out in their tails
        if isinstance(getattr(given, "dist", None), classic):
            return _classic(given, named=True)
        # A histogram, or a class of the user's own, may have no arguments to give.
        if isinstance(given, classic) and not (given.numargs or hasattr(scipy.stats, given.name)):
            return _classic(given(), named=False)
        if kinds & {"ContinuousDistribution", "Mixture"}:
            return _newer(given)
    if "multivariate_normal_frozen" in kinds:
        return MultivariateNormal(given.mean, given.cov)
    if "multivariate_t_frozen" in kinds:
        return MultivariateT(given.loc, given.shape, float(given.df))
    if "dirichlet_frozen" in kinds:
        return Dirichlet(given.alpha)
    if kinds & {"multi_rv_frozen", "gaussian_kde"}:
        raise InputError(
            f"of scipy's joint distributions only {', '.join(JOINT)} can be priors; "
            "for another, pass its draws to prior_from"
        )
    raise InputError(
        "give one continuous distribution with its arguments, such as scipy.stats.norm(0, 1); "
        "a number to fix the parameter; or a formula to derive it"
    )


def _classic(frozen: Any, named: bool) -> Distribution:
    """``named`` says whether its name and arguments are to stand for it in a prior's text."""
    from scipy.stats import rv_continuous, vonmises

    family, name = frozen.dist, frozen.dist.name
    arguments = _arguments(frozen)
    shape = arguments["loc"].shape
    check_count("the number of elements", arguments["loc"].size, 1, MAX_PARAMETERS)
    low, high = frozen.support()
    if not np.all(low < high):
        raise InputError(f"scipy.stats.{name} needs valid arguments; see its documentation")
    own = type(family).__module__.startswith("scipy")
    match name if own else "":
        case "uniform":
            return Uniform(_plain(low), _plain(high))
        case "loguniform" | "reciprocal" if not arguments["loc"].any():
            return LogUniform(_plain(low), _plain(high))
        case "norm":
            return Normal(_plain(frozen.mean()), _plain(frozen.std()))
    circular = isinstance(family, type(vonmises)) and name == "vonmises"
    if circular:
        low, high = (arguments["loc"] + end * arguments["scale"] for end in (-np.pi, np.pi))
    tails = _beta(Tails.of(frozen), **arguments) if own and name == "beta" else Tails.of(frozen)
    if type(family)._ppf is rv_continuous._ppf or name in _SLOW_QUANTILES:
        elements = []
        for i in np.ndindex(shape):
            one = family(**{key: x[i] for key, x in arguments.items()})
            support = tuple(np.broadcast_to(end, shape)[i] for end in (low, high))
            elements.append(_tabulated(Tails.of(one), one.logpdf, support, [one.ppf], trusted=own))
        tails = Tails.stacked(elements, shape)
    listed = [f"{Expression(_plain(x)) if np.ndim(x) else float(x)!r}" for x in frozen.args]
    listed += [
        f"{key}={Expression(_plain(x)) if np.ndim(x) else float(x)!r}"
        for key, x in sorted(frozen.kwds.items())
    ]
    content = _content(tails, shape)
    text = f"{name}({', '.join(listed)})" if named else f"{type(family).__name__}({content})"
    parts = (text, tails, frozen.logpdf, (low, high), shape)
    if not (circular or name == "wrapcauchy"):
        return Quantiles(*parts)
    if np.ptp(arguments["scale"]):
        raise InputError(f"the elements of a {name} vector must share one scale")
    return Circular(*parts, wraps=bool(np.max(arguments.get("kappa", 0)) <= _MOST_WRAPPING_KAPPA))


def _beta(tails: Tails, a: NDArray, b: NDArray, loc: NDArray, scale: NDArray) -> Tails:
    """`scipy.stats.beta` misses some quantiles near a pole, which the special functions find."""
    from scipy.special import betainccinv, betaincinv

    return tails._replace(
        ppf=lambda share: loc + scale * betaincinv(a, b, share),
        isf=lambda share: loc + scale * betainccinv(a, b, share),
    )


def _arguments(frozen: Any) -> dict[str, NDArray]:
    """Every argument by name, with the shape of the parameter."""
    names = [*(frozen.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = {"loc": 0, "scale": 1} | dict(zip(names, frozen.args, strict=False)) | frozen.kwds
    try:
        arrays = np.broadcast_arrays(*(np.asarray(x, dtype=float) for x in given.values()))
    except (ValueError, TypeError):
        raise InputError(
            f"the arguments of scipy.stats.{frozen.dist.name} must be numbers, or arrays of one "
            "length; only Uniform, LogUniform and Normal take formulas"
        ) from None
    for x in given.values():
        if hasattr(x, "unit") or hasattr(x, "to_base_units") or np.ma.is_masked(x):
            numbers(x)  # which refuses it
    return dict(zip(given, arrays, strict=True))


def _newer(given: Any) -> Distribution:
    """One of scipy's random variables, such as ``scipy.stats.Normal(mu=1, sigma=2)``."""
    import scipy.stats

    low, high = given.support()
    shape = np.shape(low)
    check_count("the number of elements", np.size(low), 1, MAX_PARAMETERS)
    if not np.all(low < high):
        raise InputError(f"{type(given).__name__} needs valid arguments; see its documentation")
    if isinstance(given, scipy.stats.Normal):
        return Normal(_plain(given.mean()), _plain(given.standard_deviation()))
    if isinstance(given, scipy.stats.Uniform):
        return Uniform(_plain(low), _plain(high))
    tails = Tails(given.cdf, given.ccdf, given.icdf, given.iccdf)
    if not shape:  # many of these search for each quantile, or lose its digits in a tail
        quantiles = [part.icdf for part in getattr(given, "components", [given])]
        tails = _tabulated(tails, given.logpdf, (low, high), quantiles, trusted=True)
    text = f"{type(given).__name__}({_content(tails, shape)})"
    return Quantiles(text, tails, given.logpdf, (low, high), shape)


def _tabulated(exact: Tails, logpdf: Any, support: Any, quantiles: list, trusted: bool) -> Tails:
    """A table in place of slow quantiles. A ``trusted`` density is known to be normalised."""
    try:
        seeds = np.concatenate([quantile(_SEED_SHARES) for quantile in quantiles])
        table = Tabulated(logpdf, support, seeds)
        if abs(table.mass - 1) < (1e-4 if trusted else 1e-3):
            return Tails.of(table)
    except (ValueError, RuntimeError, OverflowError):  # from scipy's search for a quantile
        pass
    if not trusted:
        raise InputError("its density does not integrate to 1; normalise it, and give its support")
    return exact


def _content(tails: Tails, shape: tuple[int, ...]) -> str:
    """A digest of the quantiles, rounded so that it is the same on any machine."""
    scores = np.broadcast_to(np.linspace(-4.03, 4.01, 201), (*shape, 201))
    quantiles = tails.value(scores, shape)
    if not (np.isfinite(quantiles).all() and (np.diff(quantiles) >= 0).all()):
        raise InputError("its quantiles are not finite and rising; check its arguments")
    return digest(np.array([float(f"{x:.7g}") for x in quantiles.ravel()]))


def _plain(x: Any) -> Any:
    return np.asarray(x, dtype=float) if np.ndim(x) else float(x)
