"""One row's log-likelihood and its derivatives, for NumPy arrays and PyTorch tensors.

A row depends on two numbers. `h` is the transformation at the exact value, at the one finite
bound, or at an interval's lower bound. `rise` is the slope of h at an exact value, and its gain
across an interval. Taking the gain as given, not as a difference of two values of h, keeps
narrow intervals accurate.
"""

from typing import NamedTuple

from trams.core.arrays import Array, log1mexp, namespace
from trams.core.links import Link
from trams.core.response import Kind

# Below this fall in log survival, the midpoint rule beats a difference of two tails.
_NARROW = 1e-5
# An interval whose upper end has less mass below it than this is measured from the lower tail.
_LOWER_TAIL = 1e-3


class RowTerms(NamedTuple):
    """The value, and derivatives by h and by the rise r. None stands for zero."""

    value: Array
    d_h: Array
    d_hh: Array
    d_r: Array = None
    d_rr: Array = None
    d_hr: Array = None


def row_terms(link: Link, kind: Kind, h: Array, rise: Array = None) -> RowTerms:
    if kind is Kind.EXACT:
        inverse = 1 / rise
        value = link.log_pdf(h) + namespace(h).log(rise)
        return RowTerms(value, *link.log_pdf_derivatives(h), inverse, -inverse * inverse)
    if kind is Kind.RIGHT:
        return _upper_tail(link, h)
    if kind is Kind.LEFT:
        mirrored = _upper_tail(link.mirror, -h)
        return RowTerms(mirrored.value, -mirrored.d_h, mirrored.d_hh)
    return _interval(link, h, rise)


def censor(link: Link, exact: RowTerms, h: Array, rows: Array) -> None:
    """Turn some rows' terms into those of right-censored ones."""
    exact.value[rows], exact.d_h[rows], exact.d_hh[rows] = _upper_tail(link, h[rows])[:3]
    exact.d_r[rows] = exact.d_rr[rows] = 0.0


def _upper_tail(link: Link, h: Array) -> RowTerms:
    value = link.log_sf(h)
    return RowTerms(value, *link.log_sf_derivatives(h, value))


def _interval(link: Link, h: Array, rise: Array) -> RowTerms:
    terms, log_sf_at_top = _between_upper_tails(link, h, rise)
    low = log_sf_at_top > -_LOWER_TAIL
    if namespace(h).any(low):
        # The mirror image starts at -(h + rise); the chain rule brings it back.
        m, _ = _between_upper_tails(link.mirror, -(h[low] + rise[low]), rise[low])
        d_rr = m.d_rr - 2 * m.d_hr + m.d_hh
        _patch(terms, low, RowTerms(m.value, -m.d_h, m.d_hh, m.d_r - m.d_h, d_rr, m.d_hh - m.d_hr))
    return terms


def _between_upper_tails(link: Link, h: Array, rise: Array) -> tuple[RowTerms, Array]:
    """log(S(h) - S(h + rise)) as log S(h) + log(1 - S(h + rise) / S(h)), and log S(h + rise)."""
    xp = namespace(h)
    bottom, top = _upper_tail(link, h), _upper_tail(link, h + rise)
    fall = bottom.value - top.value
    odds = 1 / xp.expm1(fall)  # of lying above the interval rather than in it
    top_d_h, top_d_hh = top.d_h, top.d_hh
    if xp.any(odds == 0):  # the top's derivatives may have overflowed, and count for nothing
        top_d_h, top_d_hh = xp.where(odds == 0, 0.0, top_d_h), xp.where(odds == 0, 0.0, top_d_hh)
    gap = top_d_h - bottom.d_h
    d_r = -odds * top_d_h
    shared = odds * top_d_hh
    terms = RowTerms(
        value=bottom.value + log1mexp(-fall),
        d_h=bottom.d_h - odds * gap,
        d_hh=bottom.d_hh - odds * (top_d_hh - bottom.d_hh) - odds * gap * gap * (1 + odds),
        d_r=d_r,
        d_rr=d_r * top_d_h * (1 + odds) - shared,
        d_hr=d_r * gap * (1 + odds) - shared,
    )
    narrow = (fall <= _NARROW * -bottom.value) & (fall <= _NARROW * 10) & (rise < 1e3 * _NARROW)
    if xp.any(narrow):
        _patch(terms, narrow, _midpoint(link, h[narrow], rise[narrow]))
    return terms, top.value


def _midpoint(link: Link, h: Array, rise: Array) -> RowTerms:
    m = row_terms(link, Kind.EXACT, h + rise / 2, rise)
    return RowTerms(m.value, m.d_h, m.d_hh, m.d_r + m.d_h / 2, m.d_rr + m.d_hh / 4, m.d_hh / 2)


def _patch(terms: RowTerms, rows: Array, values: RowTerms) -> None:
    for target, source in zip(terms, values, strict=True):
        target[rows] = source
