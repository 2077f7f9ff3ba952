"""Semi-synthetic data: real covariates, with times drawn from a fitted model."""

from typing import Any

import numpy as np
import pandas as pd

from trams.core.errors import InputError, check_count
from trams.data.expressions import parse
from trams.data.table import as_frame
from trams.models.base import Estimator


def semi_synthetic(
    model: Estimator,
    data: Any,
    k: int = 10,
    *,
    follow_up: float | None = None,
    random_state: Any = None,
) -> pd.DataFrame:
    """Each row k times, with a drawn `time` and `event` in place of the response's columns.

    A draw beyond `follow_up`, by default the largest training time, is censored there. The column
    `source_row` holds the row's position in `data`: pass it as `groups`, so that no split parts
    the copies of one row.
    """
    frame = as_frame(data)
    check_count("k", k, most=10**9 // max(len(frame), 1))
    distribution, columns = model.predict_distribution(data), model._columns
    if distribution.domain.kind == "ordinal":
        raise InputError("Levels cannot be censored. Draw them with the distribution's sample().")
    observed = parse(columns.response).variables if columns.response else ()
    frame = frame.drop(columns=list({*observed} - {*columns.variables}), errors="ignore")
    for name in {"time", "event", "source_row"} & {*columns.variables}:
        raise InputError(f"The draws would overwrite the covariate {name!r}. Rename it.")
    end = distribution.domain.highest if follow_up is None else follow_up
    draws = distribution.sample(k, random_state).ravel()
    source = np.repeat(np.arange(len(frame)), k)
    return (
        frame.iloc[source]
        .reset_index(drop=True)
        .assign(time=np.minimum(draws, end), event=(draws <= end).astype(int), source_row=source)
    )
