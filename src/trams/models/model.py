"""What everything that is fitted shares: its options and columns, saving and reports."""

import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from trams.core.errors import InputError, check_count, suggestion
from trams.core.seeds import seed_of
from trams.data import limits
from trams.data.atomic import write_atomically
from trams.data.expressions import parse
from trams.data.table import Table, is_stack


@dataclass(frozen=True)
class Columns:
    """What a fitted estimator reads from a table."""

    response: str | None  # its source in the formula
    variables: tuple[str, ...]
    text: tuple[str, ...]  # the variables that hold text
    by_position: bool  # there was no formula

    @classmethod
    def joined(cls, response: str | None, parts: Sequence["Columns"]) -> "Columns":
        variables = tuple(dict.fromkeys(name for own in parts for name in own.variables))
        text = tuple(dict.fromkeys(name for own in parts for name in own.text))
        return cls(response, variables, text, parts[0].by_position)


class Model(BaseEstimator, ABC):  # type: ignore[misc]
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

    @property
    @abstractmethod
    def _columns(self) -> Columns: ...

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

    @property
    def _response_variables(self) -> list[str]:
        return list(parse(self._columns.response or "1").variables)

    @abstractmethod
    def _draws(
        self, table: Table, size: int, rng: np.random.Generator, follow_up: float | None
    ) -> dict[str, Any]:
        """Columns with `size` draws for the first row, then for the second, and so on."""

    def simulate(
        self, X: Any, size: int = 1, random_state: Any = None, *, follow_up: float | None = None
    ) -> pd.DataFrame:
        """New responses for these rows, in a table that is indexed by row and draw.

        Times past `follow_up` are censored there. Within a draw, a group's rows share its effects.
        """
        table, rng = self._table(X), np.random.default_rng(seed_of(random_state))
        check_count("size", size, most=limits.DRAWS // max(len(table), 1))
        if follow_up is not None and not (isinstance(follow_up, Real) and follow_up == follow_up):
            raise InputError(f"follow_up is a time, not {follow_up!r}.")
        index = pd.MultiIndex.from_product([range(len(table)), range(size)], names=["row", "draw"])
        return pd.DataFrame(self._draws(table, size, rng, follow_up), index)

    def _summary_at(self, level: float) -> Any:
        """A summary without intervals takes no level."""
        has_level = "level" in inspect.signature(self.summary).parameters
        return self.summary(level) if has_level else self.summary()

    def validation_report(
        self,
        path: str | os.PathLike[str],
        data: Any,
        *,
        y: Any = None,
        by: str | None = None,
        times: Any = None,
        title: str | None = None,
    ) -> None:
        """Write one HTML page with the summary, and scores and checks on these rows.

        `by` splits the check against the data by a column, and `times` adds Brier scores.
        """
        from trams.display.validation_report import validation_page

        write_atomically(
            path, validation_page(self, self._table(data), y, by, times, title).encode()
        )

    def report(self, path: str | os.PathLike[str], data: Any, **options: Any) -> None:
        """Write the `validation_report`."""
        self.validation_report(path, data, **options)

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
        from trams.storage.model_file import save

        self._state()  # refuses a model that is not fitted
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
