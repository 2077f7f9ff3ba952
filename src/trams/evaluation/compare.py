"""Cross-validation of several estimators on the same folds."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone

from trams.core.arrays import Ints
from trams.core.distribution import Distribution
from trams.core.errors import InputError
from trams.core.response import Response
from trams.core.threads import in_processes
from trams.data.outcome import Outcome, outcome_of_argument
from trams.data.rows import chained_episodes, outcome_in, same_outcome, units_of
from trams.data.table import Table, as_frame
from trams.evaluation.folds import ALWAYS_TRAIN, fold_numbers, keeping_levels
from trams.evaluation.held_out import Tally, is_predicted, response_of
from trams.evaluation.scoring import SCORES, checked_scores, clustered_error, usual_scores
from trams.models.base import Estimator
from trams.models.model import Model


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
    scores = checked_scores(scores)
    if not all(isinstance(own, Estimator) for own in named.values()):
        return _joint_table(named, frame, y, cv, groups, scores, n_jobs, random_state)
    outcome = _shared_outcome(named, Table.of(X), y)
    units = units_of(table, chained_episodes(outcome) if groups is None else groups)
    if isinstance(cv, str):  # the column must not become a covariate through a dot
        cv, frame = units_of(table, cv), frame.drop(columns=cv)
        table = Table.of(frame)
    folds = fold_numbers(cv, units, random_state)
    folds = _keeping_levels(folds, units, named, table, outcome, groups)
    given = None if y is None else outcome_of_argument(y)
    tests, fits = _fit_folds(named, frame, given, groups, units, folds, n_jobs)
    return _score_table(fits, tests, outcome, units, scores, n_jobs)


def _keeping_levels(
    folds: Ints, units: Ints, named: dict[str, Any], table: Table, outcome: Outcome, groups: Any
) -> Ints:
    for estimator in named.values():
        factors, complete = estimator._factors(table, outcome, groups)
        folds = keeping_levels(folds, units, factors, complete & ~outcome.missing())
    return folds


def _fit_folds(
    named: dict[str, Any],
    frame: pd.DataFrame,
    y: Outcome | None,
    groups: Any,
    units: Ints,
    folds: Ints,
    n_jobs: int | None,
) -> tuple[list[Ints], dict[str, list[Any]]]:
    """Each fold's rows; and for each estimator and fold, their predictions and the fit's time."""
    tests: list[Ints] = [
        np.flatnonzero(folds == fold) for fold in np.unique(folds[folds != ALWAYS_TRAIN])
    ]
    if not tests:
        raise InputError("Every row has a level that only its own fold holds. Is an ID a term?")
    grouping = groups if groups is None or isinstance(groups, str) else units
    jobs = [
        delayed(_fit_fold)(name, estimator, frame, y, grouping, test)
        for name, estimator in named.items()
        for test in tests
    ]
    fits = in_processes(jobs, n_jobs, "fit")
    return tests, {
        name: fits[i * len(tests) : (i + 1) * len(tests)] for i, name in enumerate(named)
    }


def _named(estimators: Mapping[str, Any] | Sequence[Any]) -> dict[str, Any]:
    if not isinstance(estimators, Mapping):
        listed = [estimators] if isinstance(estimators, Model) else estimators
        estimators = {f"{i}: {type(item).__name__}": item for i, item in enumerate(listed)}
    if not estimators or not all(isinstance(item, Model) for item in estimators.values()):
        raise InputError("compare takes a dictionary or a list of trams estimators.")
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
    scores = scores or usual_scores(discrete, whole)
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
    seconds = [np.mean([own for _, own in fit]) for fit in fits.values()]
    return _table(dict(zip(fits, tallies, strict=True)), seconds, units[np.concatenate(rows)])


@np.errstate(invalid="ignore")
def _table(tallies: dict[str, dict[str, Tally]], seconds: Any, clusters: Ints) -> pd.DataFrame:
    lines = {
        (score, name): {
            "value": found[score].value,
            "se": clustered_error(found[score].influence, clusters),
            "difference": found[score].value - first.value,
            "difference_se": clustered_error(found[score].influence - first.influence, clusters),
            "rows": len(clusters),
            "fit_seconds": own,
        }
        for score, first in next(iter(tallies.values())).items()
        for (name, found), own in zip(tallies.items(), seconds, strict=True)
    }
    return pd.DataFrame.from_dict(lines, orient="index").rename_axis(["score", "estimator"])


def _joint_table(
    named: dict[str, Any],
    frame: pd.DataFrame,
    y: Any,
    cv: Any,
    groups: Any,
    scores: Sequence[str],
    n_jobs: int | None,
    random_state: Any,
) -> pd.DataFrame:
    """Multivariate models, which have the log score alone."""
    table = Table.of(frame)
    if (
        y is not None
        or {*scores} - {"log_score"}
        or any(isinstance(own, Estimator) for own in named.values())
    ):
        raise InputError(
            "Multivariate models compare only with each other, by their formulas' log score."
        )
    margins = [own._templates() for own in named.values()]
    if len({len(own) for own in margins}) > 1:
        raise InputError("Scores compare only on the same outcomes, in the same order.")
    units = units_of(table, groups)
    folds = fold_numbers(cv, units, random_state)
    for same in zip(*margins, strict=True):
        own = dict(zip(named, same, strict=True))
        folds = _keeping_levels(folds, units, own, table, _shared_outcome(own, table, None), groups)
    tests, fits = _fit_folds(named, frame, None, groups, units, folds, n_jobs)
    rows, first = np.concatenate(tests), margins[0]
    outcomes = [outcome_in(table, own._formula(table).response, None, False) for own in first]
    values = np.array(
        [
            np.concatenate(
                [
                    d.logpdf({j: o[test] for j, o in enumerate(outcomes)})
                    for (d, _), test in zip(own, tests, strict=True)
                ]
            )
            for own in fits.values()
        ]
    )
    known = ~np.isnan(values).any(axis=0)
    tallies = {
        name: {"log_score": Tally.of_rows(own[known])}
        for name, own in zip(named, values, strict=True)
    }
    return _table(
        tallies, [np.mean([s for _, s in own]) for own in fits.values()], units[rows[known]]
    )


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
        parts = [SCORES[score](distribution, response, whole) for distribution, response in folds]
        gains, counts = np.hstack([[part.gains, part.counts] for part in parts])
        tallies[score] = Tally(gains, counts, parts[0].order)
    return tallies
