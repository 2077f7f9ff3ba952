"""Predictions lined up with what was observed, and a score as a sum over rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trams.core.arrays import Bools, Floats, Ints
from trams.core.axes import Axis
from trams.core.distribution import Distribution
from trams.core.domain import Domain
from trams.core.errors import InputError
from trams.core.response import Response
from trams.data.outcome import outcome_of_argument
from trams.data.response import response_alone, to_response
from trams.data.table import Table


@dataclass(frozen=True)
class Tally:
    """A score of sum(gains) / sum(counts). `order` is 2 if each pair of rows counts for both."""

    gains: Floats
    counts: Floats
    order: int = 1

    @classmethod
    def of_rows(cls, values: Floats) -> "Tally":
        return cls(values, np.ones(len(values)))

    @property
    def value(self) -> float:
        if not self.counts.any():
            raise InputError("No two rows are comparable: none is known to outlast another.")
        return float(self.gains.sum() / self.counts.sum())

    @property
    def influence(self) -> Floats:
        """Each row's part in the score's error."""
        return self.order * (self.gains - self.value * self.counts) / self.counts.sum()


def response_of(
    y: Any, like: Distribution | None = None, causes_of: Domain | None = None
) -> tuple[Response, Ints]:
    """The response of the rows that have one, and their positions."""
    outcome = outcome_of_argument(y)
    if like is not None and len(like) != len(outcome):
        raise InputError(f"There are {len(like):,} predictions, but y has {len(outcome):,} rows.")
    rows = np.flatnonzero(~outcome.missing())
    index = pd.RangeIndex(len(outcome)) if outcome.index is None else outcome.index
    outcome, table = outcome[rows], Table({}, index[rows])
    if like is not None:
        return to_response(outcome, like.domain, like._axis, table), rows
    if causes_of is not None and causes_of.causes:
        return to_response(outcome, causes_of, Axis(), table), rows
    return response_alone(outcome, table)[0], rows


def checked_distribution(distribution: Any) -> Distribution:
    if not isinstance(distribution, Distribution):
        raise InputError(
            f"Scores need model.predict_distribution(...), not a {type(distribution).__name__}."
        )
    return distribution


def complete_rows(distribution: Any, y: Any) -> tuple[Distribution, Response]:
    """Of the rows that have both a prediction and a response."""
    response, rows = response_of(y, checked_distribution(distribution))
    predicted = np.flatnonzero(is_predicted(distribution)[rows])
    if not predicted.size:
        raise InputError("No row is complete, so there is nothing to score.")
    return distribution._take(rows[predicted]), response.take(predicted)


@np.errstate(all="ignore")
def is_predicted(distribution: Distribution) -> Bools:
    return ~np.isnan(distribution._logsf(np.ones((1, 1)))[:, 0])
