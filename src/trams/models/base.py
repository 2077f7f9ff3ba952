"""What every estimator of one response shares: prediction and scoring, through distributions."""

import warnings
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trams.core.arrays import Bools, Floats, Ints
from trams.core.distribution import Distribution
from trams.core.errors import InputError, UnseenLevelError
from trams.core.paths import along
from trams.data.columns import Column
from trams.data.episodes import ordered_episodes
from trams.data.formula import Formula
from trams.data.outcome import Outcome
from trams.data.response import to_response
from trams.data.rows import Rows, outcome_in, select_rows
from trams.data.table import Table, is_stack
from trams.models.model import Model

# Rows outside a bootstrap sample keep this weight, so that no member loses a rare level.
OUT_OF_BAG_WEIGHT = 1e-4


@dataclass(frozen=True)
class Columns:
    """What a fitted estimator reads from a table."""

    response: str | None  # its source in the formula
    variables: tuple[str, ...]
    text: tuple[str, ...]  # the variables that hold text
    by_position: bool  # there was no formula


class Estimator(Model):
    @abstractmethod
    def predict_distribution(self, X: Any) -> Distribution:
        """One distribution for each row. The response need not be among the columns."""

    @property
    @abstractmethod
    def _columns(self) -> Columns: ...

    @abstractmethod
    def _formula(self, table: Table, *beside: Any) -> Formula:
        """The formula for this table. A dot skips the columns that are named in `beside`."""

    @abstractmethod
    def _factors(self, table: Table, outcome: Outcome, groups: Any) -> tuple[list[Column], Bools]:
        """The columns of which a fit must see every level, and the rows that it could use."""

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

    def response(self, X: Any) -> Outcome:
        """The formula's response in these rows, for `trams.metrics`."""
        return outcome_in(Table.of(X), self._columns.response, None, training=False)

    def score_samples(self, X: Any, y: Any = None) -> Floats:
        """Each row's log-likelihood; NaN for a row with a missing value."""
        table = self._table(X)
        rows = select_rows(table, [], self._columns.response, y)
        return rows.spread(self._log_likelihood(table, rows.outcome, rows.positions))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood of the complete rows. Higher is better.

        Rows with a level that training lacked are left out, with a warning, so that a fold that
        loses a rare level does not void a grid search.
        """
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

    def _table(self, X: Any) -> Table:
        """A plain array's columns stand for those of a fit without a formula, in order."""
        columns, table = self._columns, Table.of(X)
        is_plain = is_stack(X) or (isinstance(X, np.ndarray | list) and np.ndim(X) == 2)
        if not columns.by_position or not is_plain:
            return table
        if len(table.names) != len(columns.variables):
            raise InputError(
                f"X has {len(table.names)} features, but the model was fitted to "
                f"{len(columns.variables)}."
            )
        return Table(
            dict(zip(columns.variables, map(table.raw, table.names), strict=True)), table.index
        )

    @property
    def n_features_in_(self) -> int:
        if not self._columns.by_position:
            raise AttributeError("A model with a formula takes its columns by name.")
        return len(self._columns.variables)


def mean_score(values: Floats, weights: Floats | None) -> float:
    complete = ~np.isnan(values)
    if not complete.any():
        raise InputError("No row is complete, so there is nothing to score.")
    return float(
        np.average(values[complete], weights=None if weights is None else weights[complete])
    )
