"""The audit passes exact draws, and catches draws and samplers that are spoilt on purpose."""

import numpy as np
import pytest
from densities import Box, trusted
from families import FAMILIES

from bayesinv.methods.audit import Evaluated, audit
from bayesinv.methods.smc import copula
from bayesinv.methods.smc.sampler import solve


def rng(seed=0):
    return np.random.default_rng(seed)


def chains(draws):
    return draws[:4000].T.reshape(draws.shape[1], 4, 1000)


def thinned(draws, which, kept):
    return draws[~which | (rng().random(len(draws)) < kept)]


SPOILT = {
    "a narrow mode is lost": ("modes-4", lambda x: x[x[:, 0] < 0]),
    "the main mode is lost": ("modes-8", lambda x: x[x[:, 0] < 1.2]),
    "a mode has half its weight": ("modes-4", lambda x: thinned(x, x[:, 0] > 0, 0.5)),
    "the neck is cut": ("funnel-2", lambda x: x[x[:, 0] > -4]),
    "a wider neck is cut": ("funnel-6", lambda x: x[x[:, 0] > -3]),
    "there is a hole at a bound": ("edges-2", lambda x: x[x[:, 0] > np.quantile(x[:, 0], 0.08)]),
    "the draws are too narrow": ("gaussian-6", lambda x: x.mean(0) + 0.85 * (x - x.mean(0))),
    "an arm is lost": ("banana-9", lambda x: x[x[:, 0] > -0.3]),
    "the small shell is lost": (
        "shells-5",
        lambda x: x[x[:, 0] * np.sign(np.median(x[:, 0])) > -1.2],
    ),
}


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "gaussian-30"])
def test_exact_draws_pass(name):
    case = FAMILIES[name](0)
    check, hints = audit(Box.of(case), rng(), chains(case.truth()[0]))
    assert check.passed, check.message
    assert hints is None


@pytest.mark.parametrize("fault", SPOILT)
def test_spoilt_draws_are_caught(fault):
    name, spoil = SPOILT[fault]
    case = FAMILIES[name](0)
    check, _ = audit(Box.of(case), rng(), chains(spoil(case.truth()[0])))
    assert not check.passed
    assert check.message.startswith("the audit found")


def test_a_sampler_with_no_search_is_caught_and_mended():
    case = FAMILIES["modes-8"](0)
    blind = solve(Box.of(case), rng(), audited=False)
    assert trusted(blind)  # its four runs agree
    assert case.errors(blind.flat.T, blind.log_evidence)[0] > 0.5
    check, hints = audit(Box.of(case), rng(), blind.coordinates)
    assert not check.passed
    assert check.figure == pytest.approx(0.75, abs=0.1)
    mended = solve(Box.of(case), rng(), hints=hints)
    assert trusted(mended)
    assert case.errors(mended.flat.T, mended.log_evidence)[0] < 0.05


def test_a_sampler_that_cannot_enter_a_funnel_is_caught(monkeypatch):
    case = FAMILIES["funnel-6"](0)
    with monkeypatch.context() as patch:
        patch.setattr(copula, "_WIDE_SHARE", 1e-12)
        crippled = solve(Box.of(case), rng(), budget=40_000, audited=False)
    assert case.errors(crippled.flat.T, 0.0)[0] > 0.1
    assert not audit(Box.of(case), rng(), crippled.coordinates).check.passed


def test_known_prior_draws_make_it_cheap():
    case = FAMILIES["modes-4"](0)
    x, exact = Box.of(case).prior.propose(rng(), 20_000), case.truth()[0]
    searched = Evaluated(x, *Box.of(case)(x))
    for draws, passes in ((exact, True), (exact[exact[:, 0] < 0], False)):
        check, _ = audit(box := Box.of(case), rng(), chains(draws), 4000, searched)
        assert check.passed == passes
        assert box.calls <= 4000


@pytest.mark.parametrize("budget", [0, 50, 400])
def test_an_audit_that_cannot_be_afforded_fails(budget):
    case = FAMILIES["gaussian-6"](0)
    check, _ = audit(box := Box.of(case), rng(), chains(case.truth()[0]), budget)
    assert "budget ran out" in check.message
    assert not check.passed
    assert box.calls <= budget


def test_draws_outside_the_prior_fail():
    case = FAMILIES["edges-2"](0)
    check, _ = audit(Box.of(case), rng(), chains(case.truth()[0] - 0.005))
    assert "outside the prior" in check.message
