"""Four tasks of Lueckmann et al. (2021), written as a user would write them.

Usage: python examples/sbibm_tasks.py [FOLDER]    inverts synthetic data for each

Each is a problem for the command line too, such as ``examples/sbibm_tasks.py:two_moons``.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.stats import norm, uniform

import bayesinv


def moon_centre(p):
    return np.stack([0.25 - abs(p["a"] + p["b"]) / 2**0.5, (p["b"] - p["a"]) / 2**0.5], axis=-1)


def moons_log_likelihood(p, data):
    u, v = (data["x"] - moon_centre(p)).T
    r = np.hypot(u, v)
    return np.where(u > 0, norm.logpdf(r, 0.1, 0.01) - np.log(np.pi * r), -np.inf)


def moons_simulator(p, rng):
    angle, r = rng.uniform(-np.pi / 2, np.pi / 2), rng.normal(0.1, 0.01)
    return {"x": moon_centre(p) + r * np.array([np.cos(angle), np.sin(angle)])}


two_moons = bayesinv.likelihood_problem(
    dict.fromkeys("ab", uniform(-1, 2)), moons_log_likelihood, moons_simulator
)


def slcp_moments(p):
    """The first coordinate's sigma, the second's slope on it, and the sigma that is left."""
    first, second = p["c"] ** 4 + 1e-6, p["d"] ** 4 + 1e-6
    slope = np.tanh(p["e"]) * p["c"] ** 2 * p["d"] ** 2 / first
    return np.sqrt(first), slope, np.sqrt(second - slope**2 * first)


def slcp_log_likelihood(p, data):
    (x, y), (sigma, slope, rest) = data["x"].reshape(4, 2, 1).swapaxes(0, 1), slcp_moments(p)
    return (
        norm.logpdf(x, p["a"], sigma) + norm.logpdf(y, p["b"] + slope * (x - p["a"]), rest)
    ).sum(axis=0)


def slcp_simulator(p, rng):
    sigma, slope, rest = slcp_moments(p)
    x = rng.normal(0, sigma, 4)
    return {"x": np.column_stack([p["a"] + x, rng.normal(p["b"] + slope * x, rest)]).ravel()}


slcp = bayesinv.likelihood_problem(
    dict.fromkeys("abcde", uniform(-3, 6)), slcp_log_likelihood, slcp_simulator
)


def mixture_log_likelihood(p, data):
    wide, narrow = (
        norm.logpdf(data["x"][0], p["a"], s) + norm.logpdf(data["x"][1], p["b"], s)
        for s in (1, 0.1)
    )
    return np.logaddexp(wide, narrow) - np.log(2)


gaussian_mixture = bayesinv.likelihood_problem(
    dict.fromkeys("ab", uniform(-10, 20)),
    mixture_log_likelihood,
    lambda p, rng: {"x": rng.normal([p["a"], p["b"]], rng.choice([1, 0.1]))},
)

# This one is a forward model with error bars: observe {"x": (values, 0.1**0.5)}.
gaussian_linear_uniform = bayesinv.Problem(
    {f"t{i}": uniform(-1, 2) for i in range(10)}, lambda p: {"x": np.column_stack(list(p.values()))}
)

if __name__ == "__main__":
    out = Path(sys.argv[1] if len(sys.argv) > 1 else "out/sbibm")
    for name in ("two_moons", "slcp", "gaussian_mixture", "gaussian_linear_uniform"):
        problem = globals()[name]
        x = problem.forward(problem.prior.sample(1, seed=1))["x"][0]
        observed = {"x": (x, 0.1**0.5) if problem is gaussian_linear_uniform else x}
        result = bayesinv.invert(problem, observed, seed=1)
        result.attrs["title"] = f"SYNTHETIC data for {name}"
        bayesinv.save_result(result, out / f"{name}.nc")
        bayesinv.write_report(result, out / f"{name}.html", figures=out / name)
        print(f"== {name}\n{bayesinv.summarise(result)}\n")
