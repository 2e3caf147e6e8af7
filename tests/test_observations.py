import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesinv
from bayesinv import InputError

CLEAN = "observable,value,sigma\nk2,0.54,0.0001\nk2_lag,2.5,0.25\nlibration,2440.5,10\n"
VARIANTS = {
    "semicolons": "observable;value;sigma\nk2;0,54;0,0001\nk2_lag;2,5;0,25\nlibration;2440,5;10\n",
    "quoted commas": 'observable,value,sigma\nk2,"0,54","1E-4"\nk2_lag,"2,5","0,25"\nlibration,"2440,5",10',
    "thousands": CLEAN.replace("2440.5", '"2,440.5"'),
    "title": "Ganymede; observable value and sigma, 2031\n\n,,\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "case": CLEAN.upper().replace("K2_LAG", "K2 Lag"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": CLEAN.replace(",", "    "),
    "padded": CLEAN.replace(",", " , ").replace("\n", ",,\n"),
    "comments": "# from Juice\n# " + CLEAN + "# moi,0.31,0.01\n",
    "reordered": "sigma,note,Observable,value\n0.0001,a,k2,0.54\n0.25,,k2_lag,2.5\n10,c,libration,2440.5",
    "units": "observable,value,sigma,unit\nk2,54,0.01,%\nk2_lag,150,15,arcmin\nlibration,2.4405,0.01,KM",
    "own units": "observable,value,sigma,Units\nk2,0.54,1e-4,-\nk2_lag,2.5,.25,°\nlibration,2440.5,10,M",
}


def read(problem, tmp_path, text):
    path = tmp_path / "observed.csv"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return bayesinv.observe(problem, path)


@pytest.mark.parametrize("variant", VARIANTS)
def test_files_as_people_save_them(ganymede, tmp_path, variant):
    observed = read(ganymede, tmp_path, VARIANTS[variant])
    assert observed.names == ("k2", "k2_lag", "libration")
    np.testing.assert_allclose(observed.values, [0.54, 2.5, 2440.5], rtol=1e-14)
    np.testing.assert_allclose(observed.sigmas, [1e-4, 0.25, 10], rtol=1e-14)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("k3,0.5,0.1", "line 3: unknown observable 'k3'"),
        ("k2,nan,0.1", "line 3: the value of k2.*not a finite number"),
        ("k2,inf,0.1", "line 3: the value of k2.*not a finite number"),
        ("k2,1e999,0.1", "line 3: the value of k2 is inf"),
        ("k2,0.5,0", "line 3: the sigma of k2 is 0"),
        ("k2,0.5,-0.1", "line 3: the sigma of k2 is -0.1"),
        ("k2,0.5,", "line 3: the sigma of k2 is empty"),
        ("k2,0.5,2%", "line 3: the sigma of k2.*no unit"),
        ("k2,0.5,0.1,deg", "line 3: k2: the unit 'deg' does not fit"),
        ("k2,0,5,0,1", "line 3 has more cells"),
        ("libration,7,1,kg", "line 3: libration: the unit 'kg' does not fit; give it in m"),
        ("libration,7,1,m**9**9**9", "does not fit"),
        ('libration,"2,440",10', "could mark decimals or thousands"),
        ("moi,0.32,0.01", "line 3: moi is given twice"),
        ('k2,"0.5,0.1', "check the quotes"),
    ],
)
def test_a_bad_row_is_named(ganymede, tmp_path, row, words):
    with pytest.raises(InputError, match=f"observed.csv: .*{words}"):
        read(ganymede, tmp_path, f"observable,value,sigma,unit\nmoi,0.31,0.01\n{row}\n")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "no header"),
        ("moi,0.31,0.01\n", "no header"),
        ("observable,value,sigma\n", "no measurement"),
        ("observable,value,sigma,value\nmoi,1,1,2", "two columns"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("\n" * 6_000_000, "limit"),
    ],
    ids=lambda x: str(x)[:12],
)
def test_a_bad_file_is_named(ganymede, tmp_path, content, words):
    with pytest.raises(InputError, match=f"observed.csv: .*{words}"):
        read(ganymede, tmp_path, content)


def test_an_empty_value_is_missing_and_said_so(ganymede, tmp_path, caplog):
    observed = read(ganymede, tmp_path, CLEAN + "moi,,0.01\n")
    assert (len(observed.names), observed.missing) == (3, ("moi",))
    assert "line 5: moi has no value" in caplog.text


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.integers(0, len(CLEAN)), st.text(',;\t "\n\r#.-e0k\0é', max_size=4))
def test_a_damaged_table_is_read_or_refused(ganymede, tmp_path_factory, at, junk):
    try:
        observed = read(ganymede, tmp_path_factory.getbasetemp(), CLEAN[:at] + junk + CLEAN[at:])
    except InputError as error:
        assert "observed.csv" in str(error)
    else:
        assert np.isfinite(observed.values).all() and (observed.sigmas > 0).all()


@pytest.mark.parametrize("given", [0.31, (0.31,), ("a", 1), (np.nan, 1), (0.31, 0), ([1, 2], 1)])
def test_a_bad_mapping_is_named(ganymede, given):
    with pytest.raises(InputError, match="moi"):
        bayesinv.observe(ganymede, {"moi": given})


def test_noise_densities_match_scipy():
    rng = np.random.default_rng(0)
    r, matrix = rng.normal(size=(3, 5)), np.array([[1, 0.8, 0], [0.8, 1, 0.3], [0, 0.3, 1]])
    times = np.array([0.0, 1.0, 5.0])
    drift = np.eye(3) + 4 * np.exp(-abs(times - times[:, None]) / 3)
    for noise, expected in [
        (bayesinv.Gaussian(), scipy.stats.norm.logpdf(r).sum(axis=0)),
        (bayesinv.StudentT(4), scipy.stats.t(4).logpdf(r).sum(axis=0)),
        (
            bayesinv.CorrelatedGaussian(matrix),
            scipy.stats.multivariate_normal(cov=matrix).logpdf(r.T),
        ),
        (
            bayesinv.CorrelatedInTime(times, (3, 3), (2, 2)),
            scipy.stats.multivariate_normal(cov=drift).logpdf(r.T),
        ),
    ]:
        np.testing.assert_allclose(noise.log_density(r), expected)


def test_noise_of_unknown_scale_draws_what_its_density_says():
    noise = bayesinv.CorrelatedInTime([0, 1, 3], (0.5, 20), (0.5, 3))
    draws = noise.sample(np.random.default_rng(0), 3, 40_000)
    np.testing.assert_allclose(np.cov(draws), noise.covariance(3), atol=0.15)
    ratio = np.exp(bayesinv.Gaussian().log_density(draws) - noise.log_density(draws))
    assert ratio.mean() == pytest.approx(1, abs=0.03)


def test_a_noise_matrix_must_fit(ganymede):
    with pytest.raises(InputError, match="positive definite"):
        bayesinv.CorrelatedGaussian([[1, 2], [2, 1]])
    with pytest.raises(InputError, match="for 2 observations, but 1"):
        bayesinv.observe(ganymede, {"moi": (0.3, 1)}, bayesinv.CorrelatedGaussian(np.eye(2)))
