"""One margin's distribution when its normal score has another mean and spread."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from trams.core.arrays import Bools, Floats, Ints
from trams.core.axes import Axis
from trams.core.copula.boxes import Side, log_phi
from trams.core.copula.dependence import normal_scores
from trams.core.distribution import Distribution
from trams.core.domain import Domain
from trams.core.transformed import TransformedDistribution


def scores_at(margin: TransformedDistribution, y: Floats) -> Floats:
    h = margin._transformation(y)
    return normal_scores(margin.link.log_cdf(h), margin.link.log_sf(h))


def response_at(margin: TransformedDistribution, scores: Floats) -> Floats:
    log_tail, link = log_ndtr(-np.abs(scores)), margin.link
    h = np.where(scores < 0, link.inverse_log_cdf(log_tail), link.inverse_log_sf(log_tail))
    return margin._response_at(h)


@dataclass(frozen=True, eq=False, repr=False)
class Conditional(Distribution):
    margin: TransformedDistribution
    mean_score: Floats  # (n, 1)
    spread: Floats
    domain: Domain

    def __len__(self) -> int:
        return len(self.margin)

    @property
    def _axis(self) -> Axis:
        return self.margin._axis

    @property
    def _breaks(self) -> Floats:
        return self.margin._breaks

    @property
    def _extrapolated_rows(self) -> Bools:
        return self.margin._extrapolated_rows

    def _take(self, rows: Ints | slice) -> "Conditional":
        margin = self.margin._take(rows)
        return replace(
            self, margin=margin, mean_score=self.mean_score[rows], spread=self.spread[rows]
        )

    def _transformation(self, y: Floats) -> Floats:
        return (scores_at(self.margin, y) - self.mean_score) / self.spread

    def _logcdf(self, y: Floats) -> Floats:
        return log_ndtr(self._transformation(y))

    def _logsf(self, y: Floats) -> Floats:
        return log_ndtr(-self._transformation(y))

    def _logpdf(self, y: Floats) -> Floats:
        own, z = self.margin._logpdf(y), self._transformation(y)
        if self.domain.is_discrete:
            found = Side(self._transformation(y - 1), z).log_probability
        else:
            found = (
                own + log_phi(z) - log_phi(self.mean_score + self.spread * z) - np.log(self.spread)
            )
        return np.where(np.isneginf(own), own + 0 * self.mean_score, found)

    def _invert(self, log_p: Floats, upper: bool) -> Floats:
        z = ndtri_exp(log_p) * (-1 if upper else 1)
        return response_at(self.margin, self.mean_score + self.spread * z)
