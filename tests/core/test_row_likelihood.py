"""Links and row terms against 400-digit arithmetic."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from trams.core.links import LINKS
from trams.core.response import Kind
from trams.core.row_likelihood import row_terms

TAILS = {  # the CDF and the survivor function, each without cancellation in its own tail
    "probit": (lambda z: mp.ncdf(z), lambda z: mp.ncdf(-z)),
    "logit": (lambda z: 1 / (1 + mp.exp(-z)), lambda z: 1 / (1 + mp.exp(z))),
    "cloglog": (lambda z: -mp.expm1(-mp.exp(z)), lambda z: mp.exp(-mp.exp(z))),
    "loglog": (lambda z: mp.exp(-mp.exp(-z)), lambda z: -mp.expm1(-mp.exp(-z))),
    "cauchit": (lambda z: 0.5 + mp.atan(z) / mp.pi, lambda z: 0.5 - mp.atan(z) / mp.pi),
}
H = np.array([-40, -9, -2.5, -0.3, 0, 0.8, 3, 9, 40.0])
CASES = [(Kind.LEFT, 1.0), (Kind.RIGHT, 1.0), (Kind.EXACT, 0.7)]
CASES += [(Kind.INTERVAL, rise) for rise in (1e-12, 1e-6, 1e-3, 0.5, 30.0)]

each_link = pytest.mark.parametrize("link", LINKS.values(), ids=LINKS)
each_case = pytest.mark.parametrize(("kind", "rise"), CASES)


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


def exact_value(link, kind, h, rise):
    cdf, sf = TAILS[link.name]

    def mass(width):
        return cdf(h + width) - cdf(h) if h < 0 else sf(h) - sf(h + width)

    if kind is Kind.EXACT:
        width = mp.mpf(10) ** -120
        return mp.log(rise * mass(width) / width)
    return mp.log({Kind.LEFT: cdf(h), Kind.RIGHT: sf(h), Kind.INTERVAL: mass(rise)}[kind])


@mp.workdps(260)
def exact_terms(link, kind, h, rise):
    step = mp.mpf(10) ** -45
    f = {
        (i, j): exact_value(link, kind, mp.mpf(h) + i * step, mp.mpf(rise) + j * step)
        for i, j in [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1), (1, 1)]
    }
    return [
        float(term)
        for term in (
            f[0, 0],
            (f[1, 0] - f[-1, 0]) / (2 * step),
            (f[1, 0] - 2 * f[0, 0] + f[-1, 0]) / step**2,
            (f[0, 1] - f[0, -1]) / (2 * step),
            (f[0, 1] - 2 * f[0, 0] + f[0, -1]) / step**2,
            (f[1, 1] - f[1, 0] - f[0, 1] + f[0, 0]) / step**2,
        )
    ]


@each_link
@each_case
def test_terms_are_accurate_in_the_far_tails(link, kind, rise):
    terms = row_terms(link, kind, H.copy(), np.full(len(H), rise))
    found = np.array([0 * H if term is None else term for term in terms])
    expected = np.array([exact_terms(link, kind, h, rise) for h in H]).T
    assert np.isfinite(found).all()
    assert_allclose(found[0], expected[0], rtol=1e-9, atol=1e-100)
    assert_allclose(found[[1, 3]], expected[[1, 3]], rtol=1e-6, atol=1e-6)
    # The Hessian only steers the solver and gives errors, which need fewer digits.
    moderate = np.abs(H) < 10
    assert_allclose(found[:, moderate], expected[:, moderate], rtol=1e-4, atol=1e-3)


@each_link
def test_inverse_undoes_both_tails(link):
    z = np.array([-6, -1, 0.2, 3, 6.0])
    assert_allclose(link.inverse_log_sf(link.log_sf(np.r_[z, 40])), np.r_[z, 40], rtol=1e-9)
    assert_allclose(link.inverse_log_cdf(link.log_cdf(np.r_[z, -40])), np.r_[z, -40], rtol=1e-9)


@each_link
@each_case
def test_torch_runs_the_same_lines(link, kind, rise):
    torch = pytest.importorskip("torch")
    arguments = H.copy(), np.full(len(H), rise)
    expected = row_terms(link, kind, *arguments)
    found = row_terms(link, kind, *map(torch.tensor, arguments))
    assert_allclose(found.value.numpy(), expected.value, rtol=1e-9)
    assert_allclose(found.d_h.numpy(), expected.d_h, rtol=1e-6, atol=1e-9)
