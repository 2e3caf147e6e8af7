"""Reference data and problems with known answers."""

import functools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import bayesinv

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"


def shared(*parts):
    """Other people's data, which is kept beside the repository and not in it."""
    path = ROOT.parent.joinpath("shared", "data", *parts)
    if not path.exists():
        pytest.skip(f"needs third-party data that is not part of the repository: {'/'.join(parts)}")
    return path


def case(number, part):
    suffix = ".csv.gz" if part == "posterior" else ".csv"
    return DATA / "ganymede" / f"case{number}_{part}{suffix}"


def draws(result, name):
    return result["posterior"][name].values.ravel()


def worst_ks(result, reference):
    """Against a table of draws, or another result."""
    if not isinstance(reference, pd.DataFrame):
        reference = pd.DataFrame({name: draws(reference, name) for name in reference["posterior"]})
    return max(
        scipy.stats.ks_2samp(draws(result, name), reference[name], method="asymp").statistic
        for name in reference
    )


def edited(tmp_path, name, *replacements):
    """The path of a copy of a built-in prior file, with some text replaced."""
    text = (ROOT / "priors" / f"{name}.toml").read_text()
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    path = tmp_path / "edited.toml"
    path.write_text(text)
    return path


class Linear:
    """y = A x with a normal prior, so that the posterior and the evidence are closed forms."""

    matrix = np.array([[1.0, 0.5], [-0.3, 1.0], [0.7, 0.7]])
    mean, sigma = np.array([1.0, -2.0]), np.array([1.0, 2.0])
    observed = {"y0": (0.6, 0.3), "y1": (-1.9, 0.2), "y2": (0.1, 0.4)}  # noqa: RUF012

    @classmethod
    def problem(cls):
        prior = {
            n: scipy.stats.norm(m, s) for n, m, s in zip("ab", cls.mean, cls.sigma, strict=True)
        }
        return bayesinv.Problem(
            prior,
            lambda p: {f"y{i}": a * p["a"] + b * p["b"] for i, (a, b) in enumerate(cls.matrix)},
        )

    @classmethod
    def solution(cls, observed, correlation=None):
        """Each parameter's marginal, and the log evidence."""
        matrix = cls.matrix[[int(name[1]) for name in observed]]
        y, sigma = np.array(list(observed.values())).T
        noise = np.outer(sigma, sigma) * (np.eye(len(y)) if correlation is None else correlation)
        prior = np.diag(cls.sigma**2)
        total = matrix @ prior @ matrix.T + noise
        gain = prior @ matrix.T @ np.linalg.inv(total)
        mean, covariance = cls.mean + gain @ (y - matrix @ cls.mean), prior - gain @ matrix @ prior
        marginals = {
            n: scipy.stats.norm(mean[i], covariance[i, i] ** 0.5) for i, n in enumerate("ab")
        }
        return marginals, scipy.stats.multivariate_normal(matrix @ cls.mean, total).logpdf(y)

    @classmethod
    def distance(cls, result, observed, correlation=None):
        marginals, _ = cls.solution(observed, correlation)
        return max(
            scipy.stats.kstest(draws(result, n), m.cdf).statistic for n, m in marginals.items()
        )


SMALL = {"width": 48, "depth": 2, "simulations": 20_000, "steps": 500, "batch": 256}


def train_all(problem, folder, kinds=("emulator", "npe", "mdn", "dropout")):
    for kind in kinds:
        extra = {"npe": {"components": 2}, "mdn": {"components": 4}}.get(kind, {})
        bayesinv.train(problem, kind, out=folder, **SMALL, **extra)
    return folder


def assert_right(result, name, exact, allowed=0.05):
    """Trusted, and within a KS distance of a scipy distribution or a cumulative function.

    The same draws, moved by half their spread, are the negative control.
    """
    assert result.attrs["verdict"] == "trusted", result.attrs["verdict_reasons"]
    found, cdf = draws(result, name), getattr(exact, "cdf", exact)
    assert scipy.stats.kstest(found, cdf).statistic < allowed
    assert scipy.stats.kstest(found + 0.5 * found.std(), cdf).statistic > 0.1


def quadrature(log_likelihood, *ranges, points=400):
    """For uniform priors on these ranges: each marginal's cumulative function, and log evidence."""
    edges = [np.linspace(*ends, points + 1) for ends in ranges]
    grid = log_likelihood(*np.meshgrid(*((x[1:] + x[:-1]) / 2 for x in edges), indexing="ij"))
    mass, cdfs = np.exp(grid - grid.max()), []
    for axis, x in enumerate(edges):
        marginal = np.moveaxis(mass, axis, 0).reshape(points, -1).sum(axis=1) / mass.sum()
        cdfs.append(functools.partial(np.interp, xp=x, fp=np.r_[0, marginal.cumsum()]))
    return *cdfs, grid.max() + np.log(mass.mean())
