"""New responses from a model, observed in the way that the real ones were."""

import numpy as np

from trams.core.arrays import Bools, Floats
from trams.core.distribution import Distribution
from trams.core.response import Intervals, Response
from trams.core.risk_table import RiskTable


class Simulator:
    """Each row keeps its truncation and any limit at which it was censored.

    A limit that a row did not reach is drawn from the Kaplan-Meier curve of such limits, beyond
    the row's value. A row that was seen in an interval is seen on a grid of that width.
    """

    @np.errstate(all="ignore")
    def __init__(self, distribution: Distribution, response: Response) -> None:
        self._distribution, self._response = distribution, response
        lower, upper = response.observed.lower, response.observed.upper
        self._range = response.seen_within
        self._log_survival = distribution._log_survival_at(self._range)
        self._bounded = np.isfinite(lower) & np.isfinite(upper)
        self._tops = _Limits(lower, upper, self._range.lower)
        self._bottoms = _Limits(-upper, -lower, -self._range.upper)

    @np.errstate(all="ignore")
    def draw(self, rng: np.random.Generator) -> Response:
        distribution, (start, stop) = self._distribution, self._log_survival
        log_survival = start + np.log1p(rng.random(len(start)) * np.expm1(stop - start))
        y = distribution._invert(log_survival[:, None], True)[:, 0]
        domain = distribution.domain
        if domain.is_discrete:
            y = np.minimum(y, np.finfo(np.float32).max)
            return Response(
                Intervals.of_steps(y, len(domain.levels) - 1 if domain.levels else np.inf)
            )
        return Response(self._observed(y, rng), self._response.truncation)

    def _observed(self, y: Floats, rng: np.random.Generator) -> Intervals:
        real, axis, domain = (
            self._response.observed,
            self._distribution._axis,
            self._distribution.domain,
        )
        if self._bounded.any():
            bottom, top = -self._bottoms.draw(rng), self._tops.draw(rng)
            lower, upper = self._on_grids(y, rng)
        else:  # each row was looked at once
            bottom = top = lower = upper = np.where(np.isfinite(real.lower), real.lower, real.upper)
        # Mass at an end of the range is censored where the data end.
        top = np.where(y >= axis.upper, np.minimum(top, domain.highest), top)
        bottom = np.where(y <= axis.lower, np.maximum(bottom, domain.lowest), bottom)
        below, above = y <= bottom, y > top
        lower = np.where(above, top, np.where(below, -np.inf, np.maximum(lower, bottom)))
        upper = np.where(below, bottom, np.where(above, np.inf, np.minimum(upper, top)))
        return Intervals(
            np.maximum(np.where(lower > axis.lower, lower, -np.inf), self._range.lower),
            np.minimum(np.where(upper < axis.upper, upper, np.inf), self._range.upper),
        )

    def _on_grids(self, y: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """A censored row borrows the grid of a row that was not."""
        donors = rng.choice(np.flatnonzero(self._bounded), len(y))
        grids = self._response.observed.take(np.where(self._bounded, np.arange(len(y)), donors))
        width = grids.upper - grids.lower
        upper = np.where(width > 0, grids.lower + np.ceil((y - grids.lower) / width) * width, y)
        return upper - width, upper


class _Limits:
    """Of right-censoring; for left-censoring, the response comes mirrored."""

    def __init__(self, lower: Floats, upper: Floats, entry: Floats) -> None:
        self._known: Bools = np.isinf(upper)
        self._from = np.where(self._known, lower, upper)
        self._curve = RiskTable.of(self._from, ~self._known, entry=entry).uncensored_share()
        self._share = self._curve.before(self._from)

    def draw(self, rng: np.random.Generator) -> Floats:
        left = self._share * rng.random(len(self._share))
        drawn = np.r_[self._curve.times, np.inf][np.searchsorted(-self._curve.values[1:], -left)]
        return np.where(self._known, self._from, np.maximum(drawn, self._from))
