"""The known posteriors are what they claim to be, and the score tells right from wrong."""

import numpy as np
import pytest
import xarray as xr
from families import FAMILIES, SLOW, as_problem, score
from scipy.special import expit
from scipy.stats import qmc
from sklearn.mixture import GaussianMixture

import bayesinv


def bridge(case):
    """The error in the log evidence, and the largest gap between two distribution functions.

    If the draws come from the normalised posterior p, and q is any other density, then weighting
    them by q / (p + q) and draws of q by p / (p + q) must give one distribution with one total
    (Meng & Wong 1996). Here q is a Gaussian mixture, which knows nothing of the family's formulas.
    """
    exact, log_evidence = case.truth()
    (fitted, exact), d = np.split(exact[:50_000], [10_000]), len(case.low)
    mean, sd = fitted.mean(axis=0), fitted.std(axis=0)
    q = GaussianMixture(1 if d > 10 else 20, tol=0.05, reg_covar=1e-9, random_state=0)
    q.fit((fitted - mean) / sd)
    x = np.vstack([exact, mean + sd * q.sample(len(exact))[0]])
    inside = ((x > case.low) & (x < case.high)).all(axis=1)
    log_likelihood = np.full(len(x), -np.inf)
    log_likelihood[inside] = case.log_likelihood(x[inside])
    log_p = log_likelihood - np.log(case.high - case.low).sum() - log_evidence
    log_ratio = log_p - q.score_samples((x - mean) / sd) + np.log(sd).sum()
    ours, theirs = expit(-log_ratio[: len(exact)]), expit(log_ratio[len(exact) :])
    signed, gaps = np.r_[ours / ours.sum(), -theirs / theirs.sum()], []
    for column in [*x.T[:10], log_likelihood]:
        gaps.append(np.abs(np.bincount(np.unique_inverse(column)[1], signed).cumsum()).max())
    return np.log(theirs.sum() / ours.sum()), max(gaps)


@pytest.mark.parametrize("name", FAMILIES | SLOW)
def test_a_familys_draws_and_evidence_are_those_of_its_likelihood(name):
    error, gap = bridge((FAMILIES | SLOW)[name](1))
    assert abs(error) < 0.03 and gap < 0.02


def test_the_bridge_notices_a_wrong_normalisation_and_wrong_weights():
    case = FAMILIES["shells-5"](1)
    raised = case._replace(log_likelihood=lambda x: case.log_likelihood(x) + 0.1)
    assert bridge(raised)[0] > 0.07
    case = FAMILIES["modes-4"](1)
    tilted = case._replace(log_likelihood=lambda x: case.log_likelihood(x) + 0.1 * np.sign(x[:, 0]))
    assert bridge(tilted)[1] > 0.03


def test_the_aliases_evidence_includes_every_lesser_peak():
    """A fitted mixture could skip peaks that the draws skip. Points spread over the box cannot."""
    case, points = FAMILIES["aliases-3"](1), qmc.Sobol(3, seed=0)
    batches = (qmc.scale(points.random(2**15), case.low, case.high) for _ in range(32))
    evidence = np.mean([np.exp(case.log_likelihood(x)) for x in batches])
    assert np.log(evidence) == pytest.approx(case.truth()[1], abs=0.1)


def test_the_score_passes_exact_draws_and_fails_a_lost_branch_or_a_wrong_evidence():
    case = FAMILIES["shells-5"](2)
    exact, log_evidence = case.draw(np.random.default_rng(1), 8000), case.truth()[1]

    def scored(draws, log_evidence):
        posterior = xr.Dataset({f"x{i}": ("draw", x) for i, x in enumerate(draws.T)})
        result = xr.DataTree.from_dict({"posterior": posterior})
        result.attrs = {"verdict": "trusted", "log_evidence": log_evidence}
        return score(case, result)

    good = scored(exact, log_evidence)
    assert good.right and good.trusted and not good.wrong
    main = exact[np.abs(exact[:, 0] - np.median(exact[:, 0])) < 2.5]
    for bad in (scored(main, log_evidence), scored(exact, log_evidence - 0.6)):
        assert bad.wrong and not bad.right


def test_a_case_becomes_a_problem():
    case = FAMILIES["gaussian-6"](0)
    found = score(case, bayesinv.invert(as_problem(case), {}, seed=0))
    assert found.right and found.trusted
