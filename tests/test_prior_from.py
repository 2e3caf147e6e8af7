"""A joint prior fitted to draws, against the densities that made the draws."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

from bayesinv import InputError, Prior, Uniform, prior_from
from bayesinv.core.margins import Margin


def correlated(rng, n):
    a, noise = rng.normal(10, 1, n), rng.normal(0, 1, n)
    return a, 1e-6 * (a - 13 + 0.1 * noise), stats.norm.logpdf([a - 10, noise]).sum(0) + np.log(1e7)


def curved(rng, n):
    a, noise = rng.normal(size=(2, n))
    return a, a**2 + 0.5 * noise, stats.norm.logpdf([a, noise]).sum(axis=0) + np.log(2)


def two_modes(rng, n):
    narrow, (x, y) = rng.random(n) < 0.2, rng.normal(size=(2, n))
    density = stats.norm.logpdf([x, y]).sum(axis=0) + np.log(np.where(narrow, 0.2 / 0.01, 0.8))
    return np.where(narrow, 30 + 0.01 * x, x), y + 4 * narrow, density


def bounded_and_skewed(rng, n):
    a, b = 2 + rng.exponential(1, n), rng.lognormal(0, 1, n)
    return a, b, 2 - a + stats.lognorm(1).logpdf(b)


@pytest.mark.parametrize("make", [correlated, curved, two_modes, bounded_and_skewed])
def test_the_density_follows_the_draws(make):
    rng = np.random.default_rng(0)
    a, b, _ = make(rng, 4000)
    given = pd.DataFrame({"a": a, "b": b})
    fitted = prior_from(given)
    a, b, exact = make(rng, 4000)
    assert abs(np.mean(exact - fitted.log_prob({"a": a, "b": b}))) < 0.06  # the KL divergence
    prior = Prior(fitted)
    coordinates = prior.sample_coordinates(20_000, seed=0)
    p = prior.parameters(coordinates)
    assert max(stats.ks_2samp(p[name], given[name]).statistic for name in given) < 0.025
    np.testing.assert_allclose(prior.coordinates(p), coordinates, atol=1e-5)
    if make is not bounded_and_skewed:  # whose two columns are independent
        assert np.mean(exact - fitted.log_prob({"a": a, "b": b[::-1]})) > 1


def test_the_density_is_normalised_within_its_bounds_and_around_its_circle():
    rng = np.random.default_rng(0)
    depth = 5 - np.abs(rng.normal(0, 1, 4000))
    angle = (20 * rng.normal(size=4000) + 30 * (5 - depth) ** 2 - 20) % 360
    fitted = prior_from(
        {"depth": depth, "angle": angle}, ["depth", "angle"], periodic={"angle": (0, 360)}
    )
    d, a = np.meshgrid(np.arange(-1.995, 6, 0.01), np.arange(0.5, 360))
    density = np.exp(fitted.log_prob({"depth": d, "angle": a}))
    assert density.sum() * 0.01 == pytest.approx(1, abs=0.005) and not density[d > 5].any()
    assert density[0].sum() == pytest.approx(density[-1].sum(), rel=0.05)
    p = fitted.sample(20_000, seed=0)
    assert p["depth"].max() <= 5 and p["angle"].min() >= 0 and p["angle"].max() < 360
    assert np.mean(p["angle"] > 300) == pytest.approx(0.01 * density[300:].sum(), abs=0.01)
    assert np.mean(p["angle"] > 300) == pytest.approx(np.mean(angle > 300), abs=0.02)
    assert Prior(fitted).periods == {"angle": (0, 360)}


def test_a_normal_tail_is_not_taken_for_an_edge():
    rng = np.random.default_rng(0)
    bounds = [Margin.fit(rng.normal(size=1000), None, None).bounds for _ in range(60)]
    assert np.isinf(bounds).all()
    assert all(
        Margin.fit(rng.uniform(-3, 4, 4000), None, None).bounds == (-3, 4) for _ in range(20)
    )


def test_a_result_gives_its_vectors_units_and_bounds():
    rng, axes = np.random.default_rng(0), ("chain", "draw")
    x = rng.normal([1, 2, 3], 0.1, (4, 500, 3))
    posterior = xr.Dataset(
        {
            "x": ((*axes, "x_dim_0"), x, {"units": "km"}),
            "total": (
                axes,
                x.sum(axis=2) + rng.normal(0, 0.1, (4, 500)),
                {"prior_bounds": [-1, 7]},
            ),
        }
    )
    result = xr.DataTree.from_dict({"posterior": posterior})
    prior = Prior(
        {"c": Uniform(0, "total"), **prior_from(result, ["total", "x"], units={"x": "m"})}
    )
    p = prior.sample(4000, seed=0)
    assert prior.units["x"] == "m" and prior.bounds["total"] == (-1, 7)
    assert p["x"].mean(axis=0) == pytest.approx([1000, 2000, 3000], abs=10)
    assert np.std(p["total"] - p["x"].sum(axis=1) / 1000) == pytest.approx(0.1, rel=0.07)
    assert prior_from(result, {"top": "x[2]"}).sample(500, 0)["top"].mean() == pytest.approx(
        3, 0.01
    )
    with pytest.raises(InputError, match="draws are in km"):
        Prior(prior_from(result, "x"), units={"x": "m"})
    with pytest.raises(InputError, match="one joint prior"):
        Prior(prior_from(result, ["total", "x"]) | {"total": Uniform(0, 1)})
    result.attrs["verdict"] = "untrusted"
    with pytest.warns(UserWarning, match="untrusted"):
        prior_from(result, "total")


def test_a_table_is_known_by_its_content(tmp_path):
    x = np.random.default_rng(0).normal(size=(500, 2))
    frame = pd.DataFrame({"label": "run", "x[0]": x[:, 0], "x[1]": x[:, 1]})
    frame.to_csv(tmp_path / "draws.csv")
    texts = [
        repr(prior_from(s, ["x"])) for s in (tmp_path / "draws.csv", frame, {"x": x}, {"x": -x})
    ]
    assert texts[0] == texts[1] == texts[2] != texts[3]


def test_rounded_draws_give_a_smooth_density():
    fitted = prior_from({"a": np.random.default_rng(0).normal(size=4000).round(1)})
    a = np.linspace(-2, 2, 81)
    assert Prior({"b": fitted}).log_prob({"b": a}) == pytest.approx(stats.norm.logpdf(a), abs=0.1)


def test_a_column_of_units_is_used():
    metres = np.random.default_rng(0).normal(5000, 100, 500)
    in_km = np.arange(500) % 2 == 0
    columns = {"r": np.where(in_km, metres / 1000, metres), "r_unit": np.where(in_km, "km", "m")}
    fitted = prior_from(pd.DataFrame(columns), "r", units={"r": "cm"})
    assert fitted.sample(500, seed=0)["r"].mean() == pytest.approx(5e5, rel=0.005)


A, B = np.random.default_rng(0).lognormal(size=(2, 500))


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"c": 2 * A - B}, "a, b, c are collinear"),
        ({"c": A / B**3}, "a, b, c are collinear"),
        ({"c": np.tanh(A / 10)}, "a, c are collinear"),
        ({"c": np.full(500, 4.5)}, "c is constant.*4.5"),
        ({"c": np.arange(500) % 3}, "c is not continuous"),
        ({"c": np.where(np.arange(500) == 6, np.nan, A)}, "c: draw 7 is missing"),
        ({"c": np.ma.masked_greater(A, 3)}, "c: draw .* is missing"),
        ({"c": A[:200]}, "equally many"),
        ({"a": A[:50], "b": B[:50], "c": B[50:100]}, "at least 100"),
        ({"c": ["x"] * 500}, "c: .*numbers"),
        ({"cc": A}, "Did you mean 'cc'"),
        ({"c": A[::-1], "log_weight": B}, "unequal weights"),
    ],
)
def test_draws_without_a_density_are_refused(columns, words):
    with pytest.raises(InputError, match=words):
        prior_from({"a": A, "b": B} | columns, ["a", "b", "c"])
