"""Scores by name, with their errors: of one fitted model, or summed over folds."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg

from trams.core.arrays import Floats, Ints
from trams.core.distribution import Distribution
from trams.core.domain import as_floats
from trams.core.errors import InputError, check_choice
from trams.core.response import Response
from trams.data.rows import chained_episodes, units_of
from trams.data.table import is_partitioned
from trams.evaluation import squared_errors
from trams.evaluation.censoring import Times
from trams.evaluation.concordance import antolini, harrell
from trams.evaluation.crps import proper_crps, unweighted_crps
from trams.evaluation.held_out import Tally, is_predicted, response_of
from trams.models.base import Estimator
from trams.models.model import Model

# Each takes some rows' distributions and responses, and the responses of all rows.
Score = Callable[[Distribution, Response, Response], Tally]
SCORES: dict[str, Score] = {
    "log_score": lambda d, y, _: Tally.of_rows(d.log_likelihood(y)),
    "crps": lambda d, y, whole: Tally.of_rows(proper_crps(d, y, whole, None)),
    "survival_crps": lambda d, y, _: Tally.of_rows(unweighted_crps(d, y)),
    "integrated_brier_score": lambda d, y, whole: Tally.of_rows(
        squared_errors.integrated_brier(d, y, whole, None)
    ),
    "concordance": lambda d, y, _: harrell(d._risk_order(), y),
    "antolini_concordance": lambda d, y, _: antolini(d, y),
}


def checked_scores(scores: Sequence[str] | str | None) -> list[str]:
    names = [scores] if isinstance(scores, str) else list(scores or ())
    for name in names:
        if name in ("uno_concordance", "brier_score"):
            raise InputError(f"This table does not offer {name}. Choose from {list(SCORES)}.")
        check_choice("score", name, SCORES)
    return names


def usual_scores(is_discrete: bool, whole: Response) -> list[str]:
    has_order = not np.isfinite(whole.seen_within.upper).any()
    return [
        "log_score",
        *["crps"] * (is_discrete or Times.describe(whole)),
        *["concordance"] * has_order,
    ]


def clustered_error(influence: Floats, clusters: Ints) -> float:
    return float(scipy.linalg.norm(np.bincount(clusters, influence), check_finite=False))


def evaluate(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    scores: Sequence[str] | str | None = None,
    times: Any = None,
    groups: Any = None,
) -> pd.DataFrame:
    """A fitted model's scores on these rows, with standard errors over rows or over `groups`.

    `scores` is as in `compare`. `times` adds the Brier score at each, and under competing risks
    that of each cause. A multivariate model has the log score alone.
    """
    names = checked_scores(scores)
    if not isinstance(model, Model):
        raise InputError(f"evaluate takes a fitted trams model, not a {type(model).__name__}.")
    if is_partitioned(X):
        if times is not None or groups is not None or set(names) - {"log_score"}:
            raise InputError("By partition there is only the log score. For others, use a sample.")
        scored: Any = model.score_samples(X, y)  # type: ignore[attr-defined]
        line = {"value": scored.mean(), "se": scored.sem(ddof=0), "rows": scored.count()}
        import dask

        return pd.DataFrame(dask.compute(line), pd.Index(["log_score"], name="score"))
    table = model._table(X)
    if not isinstance(model, Estimator):
        if times is not None or set(names) - {"log_score"}:
            raise InputError("A multivariate model has only the log score. Evaluate its margins_.")
        values = model.score_samples(table, y)
        rows: Ints = np.flatnonzero(~np.isnan(values))
        return _table({"log_score": Tally.of_rows(values[rows])}, units_of(table, groups)[rows])
    outcome, distribution = model._outcome(table, y), model.predict_distribution(table)
    response, rows = response_of(outcome, distribution)
    known = np.flatnonzero(is_predicted(distribution)[rows])
    rows, response, domain = rows[known], response.take(known), distribution.domain
    chosen = {name: SCORES[name] for name in names or usual_scores(domain.is_discrete, response)}
    for time in np.ravel(as_floats([] if times is None else times, "times")):
        for cause in (None, *domain.causes):
            name = f"brier_score({time:g}{'' if cause is None else f', {cause}'})"
            chosen[name] = partial(_brier, float(time), cause)
    units = units_of(table, chained_episodes(outcome) if groups is None else groups)[rows]
    part = distribution._take(rows)
    return _table(
        {name: own(part, response, response) for name, own in chosen.items() if len(rows)}, units
    )


def _brier(time: float, cause: Any, predicted: Distribution, y: Response, whole: Response) -> Tally:
    return Tally.of_rows(squared_errors.brier(predicted, y, whole, np.array([time]), cause)[:, 0])


@np.errstate(invalid="ignore")
def _table(tallies: dict[str, Tally], units: Ints) -> pd.DataFrame:
    if not len(units):
        raise InputError("No row is complete, so there is nothing to score.")
    lines = [
        (own.value, clustered_error(own.influence, units), len(units)) for own in tallies.values()
    ]
    return pd.DataFrame(lines, pd.Index(list(tallies), name="score"), ["value", "se", "rows"])
