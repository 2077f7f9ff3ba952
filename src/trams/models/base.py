"""What every estimator of one response shares: prediction and scoring, through distributions."""

import warnings
from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from trams.core.arrays import Bools, Floats, Ints
from trams.core.distribution import Distribution
from trams.core.errors import InputError, UnseenLevelError
from trams.core.paths import along
from trams.data.columns import Column
from trams.data.episodes import ordered_episodes
from trams.data.formula import Formula
from trams.data.outcome import Outcome, response_name
from trams.data.response import to_response
from trams.data.rows import Rows, outcome_in, select_rows
from trams.data.table import Table, is_partitioned
from trams.models.model import Model
from trams.models.partitioned import prediction

# Rows outside a bootstrap sample keep this weight, so that no member loses a rare level.
OUT_OF_BAG_WEIGHT = 1e-4


class Estimator(Model):
    @abstractmethod
    def _predict(self, table: Table) -> Distribution: ...

    @abstractmethod
    def _formula(self, table: Table, *beside: Any) -> Formula:
        """The formula for this table. A dot skips the columns that are named in `beside`."""

    @abstractmethod
    def _factors(self, table: Table, outcome: Outcome, groups: Any) -> tuple[list[Column], Bools]:
        """The columns of which a fit must see every level, and the rows that it could use."""

    def predict_distribution(self, X: Any) -> Distribution:
        """One distribution for each row. The response need not be among the columns."""
        if is_partitioned(X):
            return prediction.PartitionedDistribution(self, X)  # type: ignore[return-value]
        return self._predict(self._table(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's median."""
        return self.predict_distribution(X).median()

    def predict_path(self, X: Any, groups: Any = None, *, start: Any = None) -> Distribution:
        """One distribution for each subject, in order of first appearance, along its episodes.

        Each row's covariates hold from its start to the next one, and the last row's for ever.
        `start` defaults to the entry of the formula's `Surv`. `groups` names each row's subject;
        without it, all rows are one subject's.
        """
        table = self._table(X)
        order, starts, sizes = ordered_episodes(table, self._columns.response, groups, start)
        episodes = self._episodes(table)._take(order)
        if episodes.domain.is_discrete:
            raise InputError("A path needs a model of continuous time, not of levels or counts.")
        return along(episodes, starts, sizes)

    def _episodes(self, table: Table) -> Distribution:
        """The rows' distributions, with whatever a subject's rows share left as a mixture."""
        return self.predict_distribution(table)

    def _draws(
        self, table: Table, size: int, rng: np.random.Generator, follow_up: float | None
    ) -> dict[str, Any]:
        distribution = self._to_draw_from(table, size, rng)
        values, name = distribution.sample(None, rng), response_name(self._columns.response or "y")
        if distribution.domain.is_discrete and follow_up is not None:
            raise InputError("Levels and counts cannot be censored. Leave out the follow-up.")
        if follow_up is None and not distribution.domain.causes:
            return {name: values}
        end = np.inf if follow_up is None else follow_up
        status = pd.Series(distribution._statuses(values, values <= end, rng)).convert_dtypes()
        label = "status" if name == "event" or distribution.domain.causes else "event"
        return {name: np.minimum(values, end), label: status.mask(np.isnan(values)).array}

    def _to_draw_from(self, table: Table, size: int, rng: np.random.Generator) -> Distribution:
        return self.predict_distribution(table)._take(np.arange(len(table)).repeat(size))

    def _outcome(self, table: Table, y: Any) -> Outcome:
        return outcome_in(table, self._columns.response, y, training=False)

    def response(self, X: Any) -> Outcome:
        """The formula's response in these rows, for `trams.metrics`."""
        return self._outcome(Table.of(X), None)

    def score_samples(self, X: Any, y: Any = None) -> Floats:
        """Each row's log-likelihood; NaN for a row with a missing value."""
        if is_partitioned(X):
            return prediction.scores(self, X, y)
        table = self._table(X)
        rows = select_rows(table, [], self._columns.response, y)
        return rows.spread(self._log_likelihood(table, rows.outcome, rows.positions))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood of the complete rows. Higher is better.

        Rows with a level that training lacked are left out, with a warning, so that a fold that
        loses a rare level does not void a grid search.
        """
        if is_partitioned(X):
            return prediction.mean_score(self, X, y, sample_weight)
        table = self._table(X)
        rows = select_rows(table, [], self._columns.response, y, weights=sample_weight)
        positions = np.arange(len(table)) if rows.positions is None else rows.positions
        seen = np.arange(len(positions))
        table = table if table.index.is_unique else table.numbered()
        while True:
            try:
                values = self._log_likelihood(table, rows.outcome[seen], positions[seen])
                break
            except UnseenLevelError as error:
                seen = seen[~table.index[positions[seen]].isin(error.rows)]
                if not seen.size:
                    raise
                warnings.warn(f"The score leaves out these rows: {error}", stacklevel=2)
        return mean_score(values, None if rows.weights is None else rows.weights[seen])

    def _whole(self, data: Any) -> Table:
        """With every column. An estimator that keeps its training rows gives those for None."""
        if data is None:
            raise InputError("This model holds no training rows. Pass them as data=.")
        return self._table(data)

    def _rows(
        self, data: Any, y: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Rows:
        table = self._whole(data)
        rows = select_rows(
            table, [], self._columns.response, y, weights=sample_weight, groups=groups
        )
        return replace(rows, table=table if rows.positions is None else table.only(rows.positions))

    def _log_likelihood(self, table: Table, outcome: Outcome, rows: Ints | None) -> Floats:
        part = table if rows is None else table.only(rows)
        distribution = self.predict_distribution(part)
        response = to_response(outcome, distribution.domain, distribution._axis, part)
        return distribution.log_likelihood(response)


def mean_score(values: Floats, weights: Floats | None) -> float:
    complete = ~np.isnan(values)
    if not complete.any():
        raise InputError("No row is complete, so there is nothing to score.")
    return float(
        np.average(values[complete], weights=None if weights is None else weights[complete])
    )
