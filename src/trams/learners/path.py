"""A penalised model at each strength of its penalty, and the choice among them."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from trams.core.arrays import Floats
from trams.core.distribution import Distribution
from trams.core.errors import ConvergenceError
from trams.core.lasso import LassoPath
from trams.core.likelihood import Likelihood
from trams.core.start import opened
from trams.core.threads import progress_bar
from trams.data.features import Features
from trams.data.resampling import fold_weights
from trams.data.table import Table
from trams.learners.base import Problem
from trams.learners.standardised import Standardised
from trams.models.base import OUT_OF_BAG_WEIGHT
from trams.models.fitted import Fitted
from trams.models.model import Columns
from trams.models.results import evidence_of

_TOLERANCE = 1e-5  # of the optimality conditions, on the mean log-likelihood's gradient
_FOLD_TOLERANCE = 3e-4
_ROUNDING = 5e-7
_PATIENCE = 12  # strengths past the best score


@dataclass(frozen=True)
class PathOptions:
    l1_ratio: float
    alpha: float | None
    alphas: Any
    n_folds: int
    rule: str
    seed: int
    progress: bool | None


@dataclass(frozen=True, eq=False)
class Path:
    columns: Columns
    fitted: Fitted  # without the penalised terms
    standardised: Standardised
    alphas: Floats
    params: Floats  # (alphas, the solver's parameters)
    coefficients: Floats  # (alphas, standardised columns), which add to h
    scores: Floats  # (2, alphas): the cross-validated log score and the error of its gap, or NaN
    chosen: int
    choice: str

    @property
    def features(self) -> Features:
        return self.standardised.features

    def distribution(self, table: Table) -> Distribution:
        base = replace(self.fitted, params=self.params[self.chosen]).distribution(table)
        shift = self.standardised.combine(table, self.coefficients[self.chosen])
        return replace(base, shift=base.shift + shift)

    def table(self) -> pd.DataFrame:
        predictor = self.fitted.predictor
        free = self.params[:, self.fitted.shift_part] / predictor.shift.spread
        penalised = predictor.sign * self.coefficients / self.standardised.spreads + 0.0
        names = [*self.fitted.encoder.shift.names, *self.standardised.names]
        return pd.DataFrame(
            np.hstack([free, penalised]), pd.Index(self.alphas, name="alpha"), names
        )

    def check(self) -> None:
        replace(self.fitted, params=self.params[self.chosen]).check()
        if not np.isfinite(self.table().to_numpy()).all():
            raise ValueError("its coefficients are not usable")


def fit_path(problem: Problem, options: PathOptions) -> Path:
    fitted, sample, evidence = problem.fitted, problem.sample, evidence_of(problem.fitted)
    standardised, lines = Standardised.learn(problem.features, problem.rows.table, problem.weights)
    is_wide, axes = len(lines) >= len(sample), None
    if is_wide and not options.l1_ratio:  # a ridge's solution lies in the span of the rows
        axes, lines = np.linalg.qr(lines)
    predictor, free = fitted.predictor, evidence.information.free

    def solver(weights: Floats | None) -> LassoPath:
        likelihood = fitted.likelihood(replace(sample, weights=weights), is_penalised=True)
        start = opened(predictor, fitted.params, free)
        return LassoPath(likelihood, fitted.penalty, start, free, lines, options.l1_ratio)

    whole = solver(sample.weights)
    steepest = np.abs(whole.gradient if axes is None else axes @ whole.gradient).max()
    wanted, steps = _strengths(max(float(steepest), 1e-12), is_wide, options), []
    with progress_bar(len(wanted), "strength", options.progress) as bar:
        for alpha in wanted:
            if not whole.advance(alpha, float(np.clip(1e-2 * alpha, _ROUNDING, _TOLERANCE))):
                break
            steps.append((whole.params, whole.coefficients))
            bar.update()
    alphas = wanted[: len(steps)]
    if not steps or (options.alpha is not None and options.alpha not in alphas):
        raise ConvergenceError(
            f"The solver found no optimum at alpha={wanted[len(steps)]:.3g}, where the fit nearly "
            "reproduces the data or uses too many columns. Use a stronger penalty."
        )
    scores = np.full((2, len(alphas)), np.nan)
    if options.alpha is None:
        found = _cross_validated(problem, solver, alphas, options)
        scores[:, : found.shape[1]] = found
        chosen = int(np.nanargmax(scores[0]))
        if options.rule == "1se":
            chosen = int(np.argmax(scores[0] + scores[1] >= scores[0, chosen]))
    else:
        chosen = int(np.argmax(alphas == options.alpha))
    params, coefficients = map(np.array, zip(*steps, strict=True))
    coefficients = coefficients if axes is None else coefficients @ axes.T
    choice = "given" if options.alpha else f"by {options.n_folds}-fold cross-validation"
    return Path(
        problem.columns, fitted, standardised, alphas, params, coefficients, scores, chosen, choice
    )


def _strengths(steepest: float, is_wide: bool, options: PathOptions) -> Floats:
    """Falling, from where the lasso keeps no column."""
    given = [] if options.alpha is None else [options.alpha]
    if not isinstance(options.alphas, Integral):
        return np.unique(np.r_[np.asarray(options.alphas, float), given])[::-1]
    ends = steepest / max(options.l1_ratio, 1e-3), steepest * (1e-2 if is_wide else 1e-4)
    grid = np.geomspace(*ends, int(options.alphas))
    return np.r_[grid[grid > (options.alpha or 0)], given]


def _cross_validated(problem: Problem, solver: Any, alphas: Floats, options: PathOptions) -> Floats:
    """The folds go down the path together, and stop when the score has clearly turned."""
    sample = problem.sample
    held = fold_weights(
        problem.units, problem.weights, options.n_folds, options.seed, problem.is_grouped
    )
    held = held[held.any(axis=1)]
    kept = np.maximum(problem.weights - held, OUT_OF_BAG_WEIGHT * problem.weights)
    folds, rows = [solver(own) for own in kept], [np.flatnonzero(own) for own in held]
    checks = [
        Likelihood(problem.fitted.predictor, replace(sample.take(own), weights=weights[own]))
        for own, weights in zip(rows, held, strict=True)
    ]
    totals, scores = held.sum(axis=1), []
    with progress_bar(len(alphas), "strength", options.progress) as bar:
        for alpha in alphas:
            tolerance = float(np.clip(3e-2 * alpha, _ROUNDING, _FOLD_TOLERANCE))
            if not all(fold.advance(alpha, tolerance) for fold in folds):
                break
            parts = zip(folds, checks, rows, strict=True)
            means = [
                check.shifted(f.shift[own])(f.params).value for f, check, own in parts
            ] / totals
            if not np.isfinite(means).all():
                break
            scores.append(means)
            mean, error = _against_best(np.array(scores), totals)
            if len(mean) - mean.argmax() > _PATIENCE and mean[-1] < mean.max() - error[-1]:
                break
            bar.update()
    if not scores:
        raise ConvergenceError("A fold's fit cannot score its held-out rows. Give alpha instead.")
    return _against_best(np.array(scores), totals)


def _against_best(scores: Floats, totals: Floats) -> Floats:
    """The mean over folds, and the error of its gap to the best, in which luck cancels."""
    mean = np.average(scores, axis=1, weights=totals)
    gaps = scores - scores[mean.argmax()] - (mean - mean.max())[:, None]
    variance = np.average(gaps**2, axis=1, weights=totals) / max(len(totals) - 1, 1)
    return np.array([mean, np.sqrt(variance)])
