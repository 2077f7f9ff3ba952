import numpy as np
import pandas as pd
import pytest
import scipy.integrate
from numpy.testing import assert_allclose
from scipy.stats import norm
from support import read

import trams
from trams.inference.max_normal import MaxNormal

ARM, BOTH = "arm[T.FUOX]", "arm[T.FUOX]:I(age > 69)"


@pytest.fixture(scope="module")
def model(cox):
    return cox("| 0 + stratum ~ arm * I(age > 69)")


def test_hazard_ratios_agree_with_multcomp(model):
    table = model.contrast([[1, 0, 0], [1, 0, 1]])
    expected = [[0.6434, 0.4789, 0.8644], [1.2350, 0.8140, 1.8736]]
    assert_allclose(np.exp(table[["estimate", "lower", "upper"]]), expected, atol=5e-4)
    assert table.attrs["critical_value"] == pytest.approx(2.2364, abs=2e-4)


def test_pairwise_comparisons_agree_with_multcomp():
    for term in ("C(grade)", "C(grade, contr.sum)"):
        table = trams.Polr(f"status ~ {term} + age").fit(read("gbsg")).contrast(pairwise=term)
        assert list(table.index) == ["2 - 1", "3 - 1", "3 - 2"]
        assert_allclose(table["estimate"], [1.072513, 1.216983, 0.144470], atol=1e-5)
        assert_allclose(table["lower"], [0.413257, 0.494964, -0.284503], atol=1e-3)
        assert_allclose(table["p"], [0.000441, 0.000248, 0.706486], atol=6e-5)


@pytest.mark.parametrize(
    "given",
    [
        [ARM, f"{ARM} + {BOTH}"],
        {"young": f"2*{ARM}-{ARM}", "old": {ARM: 1, BOTH: 1}},
        pd.DataFrame({BOTH: [0, 1], ARM: [1, 1]}),
        pd.DataFrame([[1, 0, 0], [1, 0, 1]]),
    ],
)
def test_names_give_the_matrix(model, given):
    assert_allclose(model.contrast(given), model.contrast([[1, 0, 0], [1, 0, 1]]))


def test_one_contrast_or_no_adjustment_is_walds(model):
    columns = ["lower", "upper"]
    assert_allclose(model.contrast(np.eye(3), simultaneous=False)[columns], model.confint())
    assert_allclose(model.contrast([[1, 0, 0], [-2, 0, 0]])[columns][:1], model.confint()[:1])
    assert model.contrast(f"{ARM} = -0.2")["p"].item() == pytest.approx(
        model.test({ARM: -0.2}).pvalue
    )


def test_adjusted_p_value_is_the_level_at_which_the_interval_touches_zero(model):
    p = model.contrast(np.eye(3))["p"].iloc[2]
    assert model.contrast(np.eye(3), level=1 - p)["lower"].iloc[2] == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([[1, 0]], "needs 3 finite numbers"),
        ([[0, 0, 0]], "no free coefficient"),
        ("arm[T.FUX]", r"Did you mean 'arm\[T.FUOX\]'"),
        (f"{ARM} * {ARM}", "Cannot read"),
        (f"{ARM} +", "Cannot read"),
        ("__import__('os')", "no coefficient"),
        ({"arm": 1}, "no coefficient 'arm'"),
        (np.ones((1001, 3)), "Too many contrasts"),
    ],
)
def test_bad_contrasts_are_refused(model, given, message):
    with pytest.raises(trams.InputError, match=message):
        model.contrast(given)


def test_levels_in_an_interaction_have_no_pairwise_difference(model):
    with pytest.raises(trams.InputError, match="interaction"):
        model.contrast(pairwise="arm")


@pytest.mark.parametrize(("count", "correlation"), [(2, 0.3), (10, 0.0), (10, 0.9), (60, 0.5)])
@pytest.mark.parametrize("size", [1.5, 2.8, 4.0, 6.0])
def test_maximum_of_equally_correlated_values(count, correlation, size):
    own, shared = np.sqrt(1 - correlation), np.sqrt(correlation)

    def outside(z):
        tails = norm.sf((size - shared * z) / own) + norm.cdf((-size - shared * z) / own)
        return -np.expm1(count * np.log1p(-min(tails, 1 - 1e-16))) * norm.pdf(z)

    expected = scipy.integrate.quad(outside, -12, 12, epsabs=0, points=[-6, 0, 6])[0]
    covariance = correlation + (1 - correlation) * np.eye(count)
    assert MaxNormal(1e-9 * covariance).sf(size) == pytest.approx(expected, rel=0.03)
