"""What every estimator shares: prediction, scoring and saving, all through its distributions."""

import inspect
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from trams.core.arrays import Bools, Floats, Ints
from trams.core.distribution import Distribution
from trams.core.errors import InputError, UnseenLevelError, suggestion
from trams.data.columns import Column
from trams.data.formula import Formula
from trams.data.outcome import Outcome
from trams.data.response import to_response
from trams.data.rows import Rows, outcome_in, select_rows
from trams.data.table import Table, is_stack
from trams.storage.model_file import save

# Rows outside a bootstrap sample keep this weight, so that no member loses a rare level.
OUT_OF_BAG_WEIGHT = 1e-4


@dataclass(frozen=True)
class Columns:
    """What a fitted estimator reads from a table."""

    response: str | None  # its source in the formula
    variables: tuple[str, ...]
    text: tuple[str, ...]  # the variables that hold text
    by_position: bool  # there was no formula


class Estimator(BaseEstimator, ABC):  # type: ignore[misc]
    def __new__(cls, *args: Any, **options: Any) -> Self:
        cls._check_options(options)
        return super().__new__(cls)  # type: ignore[no-any-return]

    @classmethod
    def _check_options(cls, names: Iterable[str]) -> None:
        known = list(inspect.signature(cls.__init__).parameters)[1:] if names else []
        for name in names:
            if name.partition("__")[0] not in known:
                raise InputError(
                    f"{cls.__name__} has no option {name!r}. {suggestion(name, known)}"
                )

    def set_params(self, **options: Any) -> Self:
        self._check_options(options)
        super().set_params(**options)
        return self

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

    @abstractmethod
    def _state(self) -> dict[str, Any]:
        """The fitted attributes that a model file holds."""

    def _options(self) -> dict[str, Any]:
        """The options that a model file holds."""
        return dict(self.get_params(deep=False))

    def _attach(self, modules: Mapping[str, Any]) -> None:
        """After loading, take the user's own modules, which no file holds."""

    def _restore(self, state: dict[str, Any]) -> None:
        """Take on a state from a file, raising if it is not one that a fit could have left."""
        self.__dict__.update(state)

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's median."""
        return self.predict_distribution(X).median()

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
        complete = ~np.isnan(values)
        if not complete.any():
            raise InputError("No row is complete, so there is nothing to score.")
        weights = None if rows.weights is None else rows.weights[seen][complete]
        return float(np.average(values[complete], weights=weights))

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

    def _fitted_attribute(self, name: str) -> Any:
        if name not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return vars(self)[name]

    def _forget(self) -> None:
        """So that a fit that fails does not leave the previous one looking current."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, without its training rows, to a file that `trams.load` opens."""
        self._columns  # noqa: B018 - refuses a model that is not fitted
        save(self, path)

    def __dir__(self) -> list[str]:
        """scikit-learn reads every listed attribute, and some refuse, as `se_` may."""
        names = []
        for name in object.__dir__(self):
            with suppress(AttributeError, InputError):
                getattr(self, name)
                names.append(name)
        return names

    def _repr_html_inner(self) -> str:
        """In a notebook, a fitted model shows its summary if it has one."""
        try:
            return str(self.summary()._repr_html_())
        except (AttributeError, InputError):  # NotFittedError is the first of these
            return str(super()._repr_html_inner())

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        as_html = {"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {}
        return {"text/plain": repr(self)} | as_html

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags
