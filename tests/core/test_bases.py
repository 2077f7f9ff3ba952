import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import BPoly, BSpline

from trams.core.axes import Axis
from trams.core.bases import BernsteinBasis, SplineBasis

KNOTS = np.array([-1, -0.2, 0.1, 1.5, 3])
SPLINE = SplineBasis(Axis(), KNOTS, 0.4, (0.7, 1.3))
ONE = np.zeros(1, np.intp)


def rising(size, seed):
    return np.cumsum(np.random.default_rng(seed).exponential(size=(1, size)) ** 2, axis=1)


@pytest.mark.parametrize("order", [1, 6, 60])
def test_bernstein_agrees_with_scipy_and_continues_straight(order):
    basis, theta = BernsteinBasis(Axis(), np.array([2.0, 5]), order), rising(order + 1, 0)
    polynomial, t = BPoly(theta.T, [2, 5]), np.linspace(0, 7, 29)
    inside = t.clip(2, 5)
    value, slope = basis.evaluate(t, theta, ONE)
    assert_allclose(slope, polynomial(inside, 1), rtol=1e-10)
    assert_allclose(value, polynomial(inside) + slope * (t - inside), rtol=1e-10)


def test_spline_agrees_with_scipy_and_has_the_stated_tails():
    theta, t = rising(SPLINE.size, 1), np.linspace(-1, 3, 50)
    spline = BSpline(np.pad(KNOTS, 3, "edge"), theta[0], 3)
    assert_allclose(SPLINE.evaluate(t, theta, ONE), [spline(t), spline(t, 1)], rtol=1e-11)
    slopes = SPLINE.evaluate(np.array([-9.0, 9.0]), theta, ONE)[1]
    assert_allclose(slopes, np.array([0.7, 1.3]) * np.ptp(theta) / 4)


@given(st.integers(0, 30), st.integers(0, 10**6))
def test_design_evaluate_and_invert_agree(order, seed):
    basis = BernsteinBasis(Axis(), np.array([-1.0, 3]), order) if order else SPLINE
    theta, t = rising(basis.size, seed) + 0.01 * np.arange(basis.size), np.linspace(-3, 5, 41)
    value, slope = basis.evaluate(t, theta, ONE)
    assert_allclose(theta[0] @ np.array(basis.design(t, 0, basis.size)), [value, slope], atol=1e-9)
    with np.errstate(all="ignore"):
        assert_allclose(basis.invert(value, theta, ONE), t, atol=1e-8)


@pytest.mark.parametrize(
    "axis", [Axis(), Axis(lower=0), Axis(upper=1), Axis(0, 1), Axis(centre=0.3, spread=0.1)]
)
def test_axis_has_its_slope_and_inverse(axis):
    y = np.array([0.01, 0.4, 0.95])
    assert_allclose(axis.inverse(axis.forward(y)), y)
    assert_allclose((axis.forward(y + 1e-7) - axis.forward(y - 1e-7)) / 2e-7, axis.slope(y), 1e-6)
