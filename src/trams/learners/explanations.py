"""What a learner found: which features matter, and how its predictions follow them."""

from typing import Any

import numpy as np
import pandas as pd

from trams.core.errors import InputError, check_choice, check_count
from trams.core.seeds import seed_of
from trams.data.columns import Labels, as_labels, is_missing
from trams.data.profiles import quantiles_of
from trams.data.resampling import at_most

_EXPLAINED_ROWS = 2_000
_AVERAGED_ROWS = 200


def permutation_importance(
    learner: Any, data: Any, y: Any, n_repeats: int, random_state: Any
) -> pd.DataFrame:
    check_count("n_repeats", n_repeats, most=1000)
    rows, rng = learner._rows(data, y), np.random.default_rng(seed_of(random_state))
    kept = at_most(len(rows.table), _EXPLAINED_ROWS)
    table, scores = rows.table.only(kept), learner._scores_for_importance(rows, kept, data is None)
    usual, lines = scores(table), {}
    known = np.flatnonzero(np.isfinite(usual))
    weights = np.ones(len(known)) if rows.weights is None else rows.weights[kept[known]]
    for name in learner._learned.features.variables:
        shuffled = (
            table.replacing(name, table[name][rng.permutation(len(kept))]) for _ in range(n_repeats)
        )
        falls = np.nan_to_num(usual - np.mean([scores(own) for own in shuffled], axis=0))[known]
        mean = np.average(falls, weights=weights)
        lines[name] = mean, np.linalg.norm((falls - mean) * weights) / weights.sum()
    return pd.DataFrame.from_dict(lines, "index", columns=["importance", "se"]).sort_values(
        "importance", ascending=False
    )


def partial_dependence(
    learner: Any, feature: str, statistic: Any, data: Any, values: Any
) -> "pd.Series[float]":
    check_choice("feature", feature, learner._columns.variables)
    whole, names = learner._whole(data), learner._learned.fitted.encoder.shift.names
    if not callable(statistic):
        check_choice("statistic", statistic, ["median", "mean", "risk", *names])
    column = whole[feature]
    if values is None:
        values = as_labels(column).without_unused().levels
        if not isinstance(column, Labels) and len(values) > 20:
            values = np.unique(
                quantiles_of(column.values[~is_missing(column)], np.linspace(0.025, 0.975, 20))
            )
    rows = at_most(len(whole), _AVERAGED_ROWS)
    grid = whole.only(np.tile(rows, len(values))).replacing(
        feature, pd.Series(np.repeat(list(values), len(rows)))
    )  # type: ignore[arg-type]
    if not callable(statistic) and statistic in names:
        found = learner._coefficients(grid)[:, names.index(statistic)]
    else:
        distribution = learner.predict_distribution(grid)
        found = (
            statistic(distribution) if callable(statistic) else getattr(distribution, statistic)()
        )
    if np.shape(found) != (len(grid),) or np.asarray(found).dtype.kind not in "biuf":
        raise InputError(
            "The statistic must give one number for each row, as lambda d: d.sf(y) does."
        )
    weights = learner._training.weights if data is None and learner._training else None
    means = np.ma.average(
        np.ma.masked_where(np.isnan(found), found).reshape(len(values), -1),
        1,
        None if weights is None else weights[rows],
    )
    return pd.Series(
        np.ma.filled(means, np.nan),
        pd.Index(values, name=feature),
        name=None if callable(statistic) else statistic,
    )
