"""Cross-validation of several estimators on the same folds."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone

from trams.core.arrays import Floats, Ints
from trams.core.distribution import Distribution
from trams.core.errors import InputError, check_choice
from trams.core.response import Response
from trams.data.outcome import Outcome, outcome_of_argument
from trams.data.rows import chained_episodes, outcome_in, same_outcome, units_of
from trams.data.table import Table, as_frame
from trams.evaluation import squared_errors
from trams.evaluation.censoring import Times
from trams.evaluation.concordance import antolini, harrell
from trams.evaluation.folds import ALWAYS_TRAIN, fold_numbers, keeping_levels
from trams.evaluation.held_out import Tally, is_predicted, response_of
from trams.models.base import Estimator

# Each takes a fold's distributions and responses, and the responses of all rows.
_SCORES: dict[str, Callable[[Distribution, Response, Response], Tally]] = {
    "log_score": lambda d, y, _: Tally.of_rows(d.log_likelihood(y)),
    "crps": lambda d, y, whole: Tally.of_rows(squared_errors.proper_crps(d, y, whole, None)),
    "survival_crps": lambda d, y, _: Tally.of_rows(squared_errors.unweighted_crps(d, y)),
    "integrated_brier_score": lambda d, y, whole: Tally.of_rows(
        squared_errors.integrated_brier(d, y, whole, None)
    ),
    "concordance": lambda d, y, _: harrell(d.risk(), y),
    "antolini_concordance": lambda d, y, _: antolini(d, y),
}


def compare(
    estimators: Mapping[str, Any] | Sequence[Any],
    X: Any,
    y: Any = None,
    *,
    cv: Any = 5,
    groups: Any = None,
    scores: Sequence[str] | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Cross-validated scores, in a table indexed by score and estimator.

    `difference` is from the first estimator. Errors are over rows, or over `groups`, and take the
    fitted models as given. `cv` is a number of folds, a scikit-learn splitter or each row's fold.
    `scores` names functions of `trams.metrics`.
    """
    named, frame = _named(estimators), as_frame(X)
    table = Table.of(frame)
    scores = [scores] if isinstance(scores, str) else scores
    for score in scores or ():
        if score in ("uno_concordance", "brier_score"):
            raise InputError(f"compare does not offer {score}. Choose from {list(_SCORES)}.")
        check_choice("score", score, _SCORES)
    outcome = _shared_outcome(named, Table.of(X), y)
    units = units_of(table, chained_episodes(outcome) if groups is None else groups)
    if isinstance(cv, str):  # the column must not become a covariate through a dot
        cv, frame = units_of(table, cv), frame.drop(columns=cv)
        table = Table.of(frame)
    folds = fold_numbers(cv, units, random_state)
    for estimator in named.values():
        factors, complete = estimator._factors(table, outcome, groups)
        folds = keeping_levels(folds, units, factors, complete & ~outcome.missing())
    tests = [np.flatnonzero(folds == fold) for fold in np.unique(folds[folds != ALWAYS_TRAIN])]
    if not tests:
        raise InputError("Every row has a level that only its own fold holds. Is an ID a term?")

    given = None if y is None else outcome_of_argument(y)
    grouping = groups if groups is None or isinstance(groups, str) else units
    fits = Parallel(n_jobs)(
        delayed(_fit_fold)(name, estimator, frame, given, grouping, test)
        for name, estimator in named.items()
        for test in tests
    )
    by_name = {name: fits[i * len(tests) : (i + 1) * len(tests)] for i, name in enumerate(named)}
    return _score_table(by_name, tests, outcome, units, scores, n_jobs)


def _named(estimators: Mapping[str, Any] | Sequence[Any]) -> dict[str, Any]:
    if not isinstance(estimators, Mapping):
        listed = [estimators] if isinstance(estimators, Estimator) else estimators
        estimators = {f"{i}: {type(item).__name__}": item for i, item in enumerate(listed)}
    if not estimators or not all(isinstance(item, Estimator) for item in estimators.values()):
        raise InputError(
            "compare takes a dictionary or a list of trams estimators of one response."
        )
    return dict(estimators)


def _shared_outcome(named: dict[str, Any], table: Table, y: Any) -> Outcome:
    first, *others = (
        outcome_in(table, e._formula(table).response, y, True) for e in named.values()
    )
    for name, other in zip(list(named)[1:], others, strict=True):
        if not same_outcome(first, other):
            raise InputError(
                f"Scores compare only on one response, but {name!r} has {other.label} and the "
                f"first estimator {first.label}."
            )
    return first


def _fit_fold(
    name: str, estimator: Any, frame: pd.DataFrame, y: Outcome | None, groups: Any, test: Ints
) -> tuple[Distribution, float]:
    train, start = np.setdiff1d(np.arange(len(frame)), test), time.perf_counter()
    try:
        model = clone(estimator).fit(
            frame.iloc[train],
            None if y is None else y[train],
            groups=groups[train] if isinstance(groups, np.ndarray) else groups,
        )
        seconds = time.perf_counter() - start
        return model.predict_distribution(frame.iloc[test]), seconds
    except InputError as error:
        error.args = (f"In a fold of {name!r}: {error}",)
        raise


def _score_table(
    fits: dict[str, list[tuple[Distribution, float]]],
    tests: Sequence[Ints],
    outcome: Outcome,
    units: Ints,
    scores: Sequence[str] | None,
    n_jobs: int | None,
) -> pd.DataFrame:
    domains = {(d.domain.kind, d.domain.levels) for own in fits.values() for d, _ in own}
    if len(domains) > 1:
        raise InputError(
            "Some estimators predict levels and others a density, so their scores do not compare."
        )
    scored = [
        np.logical_and.reduce([is_predicted(own[k][0]) for own in fits.values()])
        & ~outcome[test].missing()
        for k, test in enumerate(tests)
    ]
    rows = [test[mask] for test, mask in zip(tests, scored, strict=True)]
    discrete = domains.pop()[0] != "continuous"
    whole = response_of(outcome, causes_of=next(iter(fits.values()))[0][0].domain)[0]
    if scores is None:
        scores = ["log_score", *["crps"] * (discrete or Times.describe(whole))]
        scores = [*scores, *["concordance"] * ("truncated_above" not in outcome.columns)]
    tallies = Parallel(n_jobs)(
        delayed(_tallies)(
            [d[mask] for (d, _), mask in zip(own, scored, strict=True)],
            rows,
            outcome,
            whole,
            scores,
        )
        for own in fits.values()
    )
    clusters, lines = units[np.concatenate(rows)], {}
    for score in scores:
        first = tallies[0][score]
        for (name, own), found in zip(fits.items(), tallies, strict=True):
            with np.errstate(invalid="ignore"):
                lines[score, name] = {
                    "value": found[score].value,
                    "se": _error(found[score].influence, clusters),
                    "difference": found[score].value - first.value,
                    "difference_se": _error(found[score].influence - first.influence, clusters),
                    "rows": len(clusters),
                    "fit_seconds": np.mean([seconds for _, seconds in own]),
                }
    return pd.DataFrame.from_dict(lines, orient="index").rename_axis(["score", "estimator"])


def _tallies(
    distributions: list[Distribution],
    rows: list[Ints],
    outcome: Outcome,
    whole: Response,
    scores: Sequence[str],
) -> dict[str, Tally]:
    """Pairs of rows are formed within a fold, since only there do they share a model."""
    folds = [
        (d, response_of(outcome[own], d)[0])
        for d, own in zip(distributions, rows, strict=True)
        if len(own)
    ]
    tallies = {}
    for score in scores:
        parts = [_SCORES[score](distribution, response, whole) for distribution, response in folds]
        gains, counts = np.hstack([[part.gains, part.counts] for part in parts])
        tallies[score] = Tally(gains, counts, parts[0].order)
    return tallies


def _error(influence: Floats, clusters: Ints) -> float:
    return float(np.linalg.norm(np.bincount(clusters, influence)))
