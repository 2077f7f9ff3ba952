"""Predictions and scores for a Dask data frame, which stay lazy and keep its index."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from trams.core.distribution import Distribution
from trams.core.errors import InputError
from trams.data.rows import weights_of
from trams.data.table import Table


@dataclass(frozen=True, eq=False)
class _Task:
    model: Any
    function: Callable[[Any, pd.DataFrame], Any]

    def __call__(self, frame: pd.DataFrame) -> Any:
        values = self.function(self.model, frame)
        if isinstance(values, pd.DataFrame):
            return values.set_axis(frame.index)
        return pd.Series(values, frame.index)


def by_partition(model: Any, frame: Any, function: Callable[[Any, pd.DataFrame], Any]) -> Any:
    """`function` takes the model and a partition, and gives a value or a line for each row."""
    light = copy.copy(model)
    light._training = None  # the workers need no training rows
    task = _Task(light, function)
    return frame.map_partitions(task, meta=task(frame._meta), enforce_metadata=False)


def _read(model: Any, frame: Any, *further: str) -> Any:
    names = dict.fromkeys([*model._columns.variables, *further])
    return frame[[name for name in names if name in frame.columns]]


def predictions(model: Any, frame: Any) -> Any:
    return by_partition(model, _read(model, frame), lambda own, part: own.predict(part))


def scores(model: Any, frame: Any, y: Any) -> Any:
    if y is not None:
        raise InputError("With a Dask data frame, the response is that of the model's formula.")
    columns = _read(model, frame, *model._response_variables)
    return by_partition(model, columns, lambda own, part: own.score_samples(part))


def mean_score(model: Any, frame: Any, y: Any, weights: Any) -> float:
    if y is not None or not (weights is None or isinstance(weights, str)):
        raise InputError(
            "With a Dask data frame, give no y, and the weights by their column's name."
        )

    def weighted(own: Any, part: pd.DataFrame) -> pd.DataFrame:
        values = own.score_samples(part)
        counts = np.where(
            np.isnan(values), 0.0, 1 if weights is None else weights_of(Table.of(part), weights)
        )
        return pd.DataFrame({"sum": values * counts, "count": counts})

    columns = _read(model, frame, *model._response_variables, *filter(None, [weights]))
    total, count = by_partition(model, columns, weighted).sum().compute()[["sum", "count"]]
    if not count:
        raise InputError("No row is complete, so there is nothing to score.")
    return float(total / count)


class PartitionedDistribution:
    """A distribution's methods give a Dask series for one value, and a data frame for several."""

    def __init__(self, model: Any, frame: Any) -> None:
        self._model, self._frame = model, _read(model, frame)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or not (hasattr(Distribution, name) or name == "incidence"):
            raise AttributeError(name)
        if name in ("sample", "curves", "given_survival", "log_likelihood", "mass_at_infinity"):
            raise InputError(f"{name} is not offered by partition. Use the frame's map_partitions.")
        return lambda *arguments, **named: by_partition(
            self._model, self._frame, partial(_ask, name, arguments, named)
        )


def _ask(name: str, arguments: Any, named: Any, model: Any, part: pd.DataFrame) -> Any:
    values = getattr(model.predict_distribution(part), name)(*arguments, **named)
    if values.ndim == 1:
        return values
    at = [*arguments, *named.values()][0]
    return pd.DataFrame(values, columns=[f"{name}({own})" for own in at])
