"""The newer kinds of prior under each method, against closed forms and quadratures."""

import numpy as np
import pytest
from scipy import stats

from bayesinv import Normal, Prior, Uniform, prior_from


def test_the_symbolic_graph_matches_numpy_in_values_and_gradients():
    import pytensor
    import pytensor.tensor as pt

    from bayesinv.methods.mcmc import graph

    rng = np.random.default_rng(0)
    first = np.abs(rng.normal(size=1500)) + 4 * (rng.random(1500) < 0.3)
    draws = {"f": first, "v": first[:, None] + rng.normal(size=(1500, 2))}
    prior = Prior(
        {
            "a": Uniform(1, 2),
            "x": Normal([0, 1, 2], "a"),
            "u": Uniform("x[0]", "x[0] + a", shape=(2, 2)),
            "angle": stats.vonmises([1, 2], loc=[0, 3]),
            "g": stats.gamma([2, 3]),
            "t": stats.multivariate_t([0, 1], [[1, 0.5], [0.5, 1]], df=4),
            "w": stats.dirichlet([1, 2, 3]),
            "d": "sum(diff(sort(x)) * g) + arctan2(t[0], a) + max(cumsum(w)[:2]) + mean(u) % 1",
            **prior_from(draws, ["f", "v"]),
        }
    )
    unbounded = pt.vector(shape=(prior.dimension,))
    values = graph.parameters(prior, unbounded)
    outputs = [values[name] for name in prior.names]
    slope = pt.grad(sum(x.sum() for x in outputs), unbounded)
    compiled = pytensor.function([unbounded], [*outputs, slope], mode="FAST_COMPILE")

    def total(z):
        found = prior.parameters(prior.from_unbounded(z))
        return sum(x.reshape(len(x), -1).sum(axis=1) for x in found.values())

    for z in rng.normal(size=(5, prior.dimension, 1)):
        *found, gradient = compiled(z[:, 0])
        expected = prior.parameters(prior.from_unbounded(z))
        for name, x in zip(prior.names, found, strict=True):
            np.testing.assert_allclose(x, expected[name][0], atol=1e-4, strict=True)
        step = 1e-4 * np.eye(prior.dimension)
        numerical = (total(z + step) - total(z - step)) / 2e-4
        assert gradient == pytest.approx(numerical, rel=0.01, abs=0.01)
