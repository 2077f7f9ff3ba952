"""A model's predictions beside the rows that they are checked against."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from trams.core.arrays import Floats, Ints
from trams.core.distribution import Distribution
from trams.core.errors import InputError
from trams.core.response import Response
from trams.data.encoder import are_whole
from trams.data.resampling import at_most
from trams.data.response import to_response
from trams.data.rows import Rows
from trams.evaluation.held_out import is_predicted
from trams.inference.nonparametric import Nonparametric
from trams.models.base import Estimator
from trams.models.scope import working_weights

_MOST_ROWS = 50_000  # a picture shows no more
_AVERAGED_ROWS = 5_000
_STEPS = 400  # closest at the start, where few rows may be at risk


@dataclass(frozen=True)
class Observed:
    distribution: Distribution
    response: Response
    weights: Floats | None
    kept: Ints  # among the rows that it was made from

    @classmethod
    def of(cls, model: Estimator, rows: Rows) -> "Observed":
        """Of the complete rows; of very many, a fixed random sample."""
        kept = at_most(len(rows.table), _MOST_ROWS)
        table = rows.table.only(kept)
        distribution = model.predict_distribution(table)
        response = to_response(rows.outcome[kept], distribution.domain, distribution._axis, table)
        found = cls(
            distribution, response, None if rows.weights is None else rows.weights[kept], kept
        )
        predicted = np.flatnonzero(is_predicted(distribution))
        if not predicted.size:
            raise InputError("No row is complete, so there is nothing to check.")
        return found.take(predicted)

    def take(self, rows: Ints) -> "Observed":
        weights = None if self.weights is None else self.weights[rows]
        return Observed(
            self.distribution._take(rows), self.response.take(rows), weights, self.kept[rows]
        )

    def unweighted(self, are_counts: bool) -> "Observed":
        """Rows in proportion to their weights, and as many as the weights are worth."""
        if self.weights is None:
            return self
        meaning = "frequency" if are_counts and are_whole(self.weights) else "sampling"
        total = np.cumsum(working_weights(self.weights, meaning))  # type: ignore[arg-type]
        size = int(np.clip(round(total[-1]), 1, _MOST_ROWS))
        rows = np.searchsorted(total, (np.arange(size) + 0.5) * total[-1] / size)
        return Observed(
            self.distribution._take(rows), self.response.take(rows), None, self.kept[rows]
        )

    def averaged(self) -> "Observed":
        """Enough of the rows for a mean curve."""
        return self.take(at_most(len(self.response), _AVERAGED_ROWS))

    def nonparametric(self) -> Nonparametric:
        return Nonparametric.of(self.response, self.distribution.domain, self.weights)

    @np.errstate(all="ignore")
    def expected_survival(self, y: Any) -> Floats:
        """What the nonparametric estimate should be at these increasing values, by the model."""
        some = self.averaged()
        limits, weights = some.response.seen_within, some.weights
        weights = np.ones(len(some.response)) if weights is None else weights
        if np.isfinite(limits.upper).any():
            raise InputError("Under truncation from above, the data give no curve to compare with.")
        lower, upper = some.response.observed.lower, some.response.observed.upper
        is_followed = np.isinf(upper).any() and ((lower == upper) | np.isinf(upper)).all()
        if not is_followed and not np.isfinite(limits.lower).any():
            return np.average(some.distribution.sf(y), axis=0, weights=weights)
        # Entry and censoring change who is followed, so each step averages over those at risk.
        wanted, ends = some.distribution.domain.encode(y), np.r_[limits.lower, lower]
        fine = np.quantile(ends[np.isfinite(ends)], np.linspace(0, 1, _STEPS) ** 2, method="lower")
        edges = np.unique(np.r_[-np.inf, fine, wanted])
        starts, entry, leaving = edges[:-1], limits.lower[:, None], lower[:, None]
        at_risk = weights[:, None] * ((entry <= starts) & ((leaving > starts) | np.isinf(starts)))
        falls = np.diff(some.distribution._logsf(edges[None]), axis=1)
        kept = np.nansum(at_risk * np.exp(falls), axis=0) / at_risk.sum(axis=0)
        survival = np.cumprod(np.nan_to_num(kept, nan=1.0))[np.searchsorted(edges, wanted) - 1]
        return np.where(wanted <= lower.max(), survival, np.nan)
