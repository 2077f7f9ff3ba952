"""How a row's predictions move with the parameters, for the delta method.

Each method takes encoded values of shape (n, k), and gives a sparse line for each, row by row.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse
import scipy.special
from scipy.sparse import csr_array

from trams.core.arrays import Floats, Ints
from trams.core.likelihood import Likelihood
from trams.core.predictor import Covariates, Predictor, Sample
from trams.core.response import Intervals, Response
from trams.core.transformed import TransformedDistribution

# Probabilities at whose quantiles the integrals below are cut.
_LOG_CUTS = scipy.special.log_expit(np.sinh(np.linspace(-3.6, 3.6, 241)))[None]
_GAUSS = 0.5 + np.array([-1, 1]) / np.sqrt(12)


@dataclass(frozen=True, eq=False)
class Gradients:
    predictor: Predictor
    params: Floats
    covariates: Covariates
    distribution: TransformedDistribution

    def take(self, rows: Ints) -> "Gradients":
        covariates, distribution = self.covariates.take(rows), self.distribution._take(rows)
        return Gradients(self.predictor, self.params, covariates, distribution)

    def _likelihood(self, lower: Floats, upper: Floats, entry: Floats | None = None) -> Likelihood:
        """Of made-up observations, whose scores are the wanted gradients."""
        late = None if entry is None else Intervals(entry.ravel(), np.full(entry.size, np.inf))
        covariates = self.covariates.take(np.repeat(np.arange(len(lower)), lower.shape[1]))
        response = Response(Intervals(lower.ravel(), upper.ravel()), late)
        return Likelihood(self.predictor, Sample(response, covariates))

    def _bound(self, y: Floats, if_open: float) -> Floats:
        inside = np.isfinite(self.distribution._transformation(y))
        return np.where(inside, np.floor(y) if self.distribution.domain.is_discrete else y, if_open)

    def of_transformation(self, y: Floats) -> csr_array:
        return self._likelihood(self._bound(y, -np.inf), y * 0 + np.inf).jacobian(self.params)

    def of_log_density(self, y: Floats, given_survival: bool = False) -> csr_array:
        """Given survival up to y, the density is the hazard."""
        possible = np.isfinite(self.distribution._logpdf(y))
        below = self._bound(y - self.distribution.domain.is_discrete, -np.inf)
        lower, upper = np.where(possible, below, -np.inf), self._bound(y, np.inf)
        observed = lower, np.where(possible, upper, np.inf)
        return self._likelihood(*observed, lower if given_survival else None).scores(self.params)

    def of_log_survival(self, y: Floats, start: Floats) -> csr_array:
        """Given survival past `start`."""
        lower, entry = (self._bound(np.maximum(own, start), -np.inf) for own in (y, 0 * y + start))
        return self._likelihood(lower, y * 0 + np.inf, entry).scores(self.params)

    def of_summed_cdf(self, y: Floats, weights: Floats) -> csr_array:
        """Of Σₖ weights[i, k] · cdf(y[i, k]): one line for each row."""
        h = self.distribution._transformation(y)
        density = np.where(np.isfinite(h), np.exp(self.predictor.link.log_pdf(h)), 0.0)
        factors = np.where(density > 0, weights * density, 0.0).ravel()
        sums = csr_array((factors, np.arange(y.size), np.arange(len(y) + 1) * y.shape[1]))
        return sums @ self.of_transformation(y)

    def of_quantile(self, quantiles: Floats) -> csr_array:
        h = self.distribution._transformation(quantiles)
        inverse_slope = np.exp(
            self.predictor.link.log_pdf(h) - self.distribution._logpdf(quantiles)
        )
        return scaled(self.of_transformation(quantiles), -inverse_slope)

    def of_restricted_mean(self, horizons: Floats) -> csr_array:
        """Minus the integral of the CDF's gradient up to the horizon."""
        distribution, cuts = self.distribution, quantile_cuts(self.distribution)
        lines = []
        for horizon in horizons.T:
            if distribution.domain.is_discrete:
                y, weights = _discrete_nodes(distribution, cuts, horizon[:, None])
            else:
                y, weights = _continuous_nodes(distribution, cuts, horizon[:, None])
            lines.append(self.of_summed_cdf(y, -weights))
        by_row = np.arange(horizons.size).reshape(horizons.shape[::-1]).T.ravel()
        return scipy.sparse.vstack(lines, format="csr")[by_row]


def scaled(lines: csr_array, factors: Floats) -> csr_array:
    return csr_array(scipy.sparse.diags_array(factors.ravel()) @ lines)


def quantile_cuts(distribution: TransformedDistribution) -> Floats:
    return distribution._invert(_LOG_CUTS, False)


def _continuous_nodes(
    distribution: TransformedDistribution, cuts: Floats, horizon: Floats
) -> tuple[Floats, Floats]:
    axis = distribution._axis
    breaks = np.tile(distribution._breaks, (len(cuts), 1))
    top = np.clip(axis.forward(horizon), -axis.farthest, axis.farthest)
    edges = np.sort(np.clip(np.hstack([axis.forward(cuts), breaks]), -axis.farthest, top), axis=1)
    widths = np.diff(edges, axis=1)
    y = axis.inverse(np.hstack([edges[:, :-1] + share * widths for share in _GAUSS]))
    return y, np.hstack([widths, widths]) / 2 / axis.slope(y)


def _discrete_nodes(
    distribution: TransformedDistribution, cuts: Floats, horizon: Floats
) -> tuple[Floats, Floats]:
    """The CDF is flat from each value to the next. Where cuts skip values, take their middle."""
    values = np.minimum(distribution.domain.decode(cuts), horizon)
    return np.floor((cuts[:, :-1] + np.maximum(cuts[:, 1:] - 1, cuts[:, :-1])) / 2), np.diff(values)
