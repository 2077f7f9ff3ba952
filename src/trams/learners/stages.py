"""What a booster climbs: the likelihood as a function of each row's boosted values.

Values have the shape (folds, outputs, rows). The parameters that all rows share are estimated
from each row's value in the fold that holds it out, so that overfitting does not narrow them.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trams.core.arrays import Floats, Ints
from trams.core.estimation import estimate
from trams.core.response import Kind
from trams.core.row_likelihood import row_terms
from trams.core.start import opened
from trams.core.transformed import TransformedDistribution
from trams.data.resampling import at_most
from trams.learners.base import Problem
from trams.learners.batch import Batch
from trams.learners.family import KINDS, Family, Terms
from trams.models.fitted import Fitted
from trams.models.results import evidence_of

_REFITTED_ROWS = 10_000  # between the steps; the last refit takes all
_BLOCK_ROWS = 5_000  # whose temporaries stay in the cache
_LEAST_CURVATURE = 1e-3
_LOG_SLOPES = -2.0, 5.0  # a far flatter tail would have no useful mean


@dataclass(frozen=True)
class Derivatives:
    loglik: Floats  # (folds, rows)
    gradient: Floats
    curvature: Floats


class ShiftStage:
    """One output, which adds to h."""

    n_outputs, shares_of_rate = 1, np.ones(1)

    def __init__(self, problem: Problem) -> None:
        self.problem, fitted = problem, problem.fitted
        self._free = evidence_of(fitted).information.free
        is_tied = not fitted.free.all() or fitted.encoder.offsets or fitted.domain.is_discrete
        self._stretches, self._stretch = not is_tied, 1.0
        self.params = fitted.params
        self._prepare()

    @np.errstate(all="ignore")
    def _prepare(self) -> None:
        """h and its rise without the boosted values."""
        fitted, sample = self.problem.fitted, self.problem.sample
        predictor, held = fitted.predictor, np.zeros(len(sample), bool)
        by_row = predictor.row_parameters(self.params, sample.covariates)
        own = TransformedDistribution(predictor.link, predictor.basis, fitted.domain, *by_row, held)
        self._parts = [
            (kind, sign, _as_slice(rows), h, rise)
            for kind, sign, rows, h, rise in own._row_arguments(sample.response)
        ]

    @np.errstate(all="ignore")
    def derivatives(self, values: Floats, judges: Floats | None) -> Derivatives:
        """With `judges`, the (folds, rows) weights for the shared parameters, plan a stretch."""
        loglik, gradient, curvature = np.zeros((3, *values[:, 0].shape))
        pull = bend = 0.0
        for kind, sign, rows, h, rise in self._parts:
            h = h + values[:, 0, rows]
            if rise is not None and kind is Kind.INTERVAL:
                rise = np.broadcast_to(rise, h.shape)
            terms, add = (
                row_terms(self.problem.fitted.predictor.link, kind, h, rise),
                np.add if sign > 0 else np.subtract,
            )
            loglik[:, rows], gradient[:, rows] = (
                add(loglik[:, rows], terms.value),
                add(gradient[:, rows], terms.d_h),
            )
            if sign > 0:
                curvature[:, rows] = np.maximum(-terms.d_hh, _LEAST_CURVATURE)
            if judges is not None and self._stretches:
                first, second = terms.d_h * h, terms.d_hh * h * h
                if rise is not None:
                    first, second = first + terms.d_r * rise, second + terms.d_rr * rise**2
                    second = second if terms.d_hr is None else second + 2 * terms.d_hr * h * rise
                pull += sign * np.vdot(judges[:, rows], first)
                bend -= sign * np.vdot(judges[:, rows], second)
        self._stretch = 1 + float(np.clip(pull / bend, -0.2, 0.2)) if bend > 0 else 1.0
        return Derivatives(loglik, gradient[:, None], curvature[:, None])

    def stretch(self) -> float:
        """Multiply all of h by the planned factor, which the boosted values must follow.

        As the values explain more, the baseline steepens. Alone it could do so only slowly.
        """
        if self._stretch != 1:
            predictor = self.problem.fitted.predictor
            self.params = self.params.copy()
            self.params[: predictor.n_theta + len(predictor.shift)] *= self._stretch
            for *_, h, rise in self._parts:
                h *= self._stretch
                if rise is not None:
                    rise *= self._stretch
        return self._stretch

    def refit(self, values: Floats, is_last: bool = False) -> None:
        """From the (outputs, rows) values. Without an optimum, the parameters stay."""
        fitted, sample = self.problem.fitted, self.problem.sample
        predictor, given = fitted.predictor, sample.covariates.offset
        offset = predictor.sign * values[0] + (0 if given is None else given)
        sample = replace(sample, covariates=replace(sample.covariates, offset=offset))
        smoothing: float | None = evidence_of(fitted).smoothing or 0.0
        if not is_last:
            sample = sample.take(
                at_most(len(sample), max(_REFITTED_ROWS, 200 * predictor.n_params))
            )
        elif smoothing:
            smoothing = fitted.spec.smoothing
        start = opened(predictor, self.params, self._free)
        result = estimate(
            predictor,
            sample,
            start,
            self._free,
            smoothing=smoothing,
            max_iter=fitted.spec.max_iter if is_last else 12,
        )
        solution = result.solution
        if solution.convergence.converged:
            # Rows outside the sample need a slope too.
            self.params = (
                solution.params
                if len(sample) == len(offset)
                else opened(predictor, solution.params, self._free)
            )
            if not is_last:
                self._prepare()


class ShapeStage:
    """Outputs for the level, and for cosine waves in the log of the family's slopes.

    The first wave is flat, so it is h's scale. `params` is what all rows share.
    """

    def __init__(self, problem: Problem, fitted: Fitted, family: Family, location: Floats) -> None:
        self.family, self._link, self._weights = family, fitted.predictor.link, problem.weights
        base = family.base(fitted, problem.rows.table, location)
        self._terms, self.params = family.terms(base, problem.sample.response), family.start
        self.n_outputs = 1 + len(family.knots)
        self.shares_of_rate = np.r_[0.5, 1.0, np.full(len(family.knots), 0.3)][: self.n_outputs]
        self._parts = [
            (
                kind,
                -1.0 if term else 1.0,
                _as_slice(rows),
                self._terms.design[term, rows].transpose(1, 2, 0).copy(),
            )
            for term, kinds in enumerate(self._terms.kinds)
            for code, kind in enumerate(KINDS)
            if len(found := np.flatnonzero(kinds == code))
            for rows in np.array_split(found, 1 + len(found) // _BLOCK_ROWS)
        ]
        self._constant = 0.0
        found = self.derivatives(np.zeros((1, self.n_outputs, len(location))), None).loglik[0]
        self._constant = (
            family.distribution(base, np.tile(self.params, (len(location), 1))).log_likelihood(
                problem.sample.response
            )
            - found
        )  # type: ignore[assignment]

    @np.errstate(all="ignore")
    def derivatives(self, values: Floats, judges: Floats | None) -> Derivatives:
        family, waves = self.family, cosine_waves(len(self.family.knots))
        loglik, (gradient, curvature) = np.zeros(values[:, 0].shape), np.zeros((2, *values.shape))
        rest = np.r_[self.params, 1.0]
        rest[family.slopes] = 0
        for kind, sign, rows, design in self._parts:
            own = values[:, :, rows]
            slopes = slopes_of(own, self.params[family.slopes])
            # The first wave is flat, so its derivative is the slopes' whole part in h or the rise.
            by_h, by_rise = (waves @ (slopes * lines[family.slopes]) for lines in design)
            h, rise = by_h[:, 0] + rest @ design[0] + own[:, 0], by_rise[:, 0] + rest @ design[1]
            terms = row_terms(self._link, kind, h, rise)
            first, second = np.empty((2, *own.shape))
            first[:, 0], first[:, 1:] = terms.d_h, terms.d_h[:, None] * by_h
            second[:, 0], second[:, 1:] = terms.d_hh, terms.d_hh[:, None] * by_h**2
            if terms.d_r is not None:
                first[:, 1:] += terms.d_r[:, None] * by_rise
                second[:, 1:] += terms.d_rr[:, None] * by_rise**2
            if terms.d_hr is not None:
                second[:, 1:] += 2 * terms.d_hr[:, None] * by_h * by_rise
            loglik[:, rows] += sign * terms.value
            gradient[:, :, rows] += first if sign > 0 else -first
            if sign > 0:
                curvature[:, :, rows] = np.maximum(-second, _LEAST_CURVATURE)
        return Derivatives(loglik + self._constant, gradient, curvature)

    def stretch(self) -> float:
        return 1.0

    def refit(self, values: Floats, is_last: bool = False) -> None:
        design, every = self._terms.design.copy(), np.arange(values.shape[1])
        design[..., self.family.slopes] *= slopes_of(values, np.ones(len(self.family.knots))).T[
            :, None
        ]
        design[:, :, 0, -1] += values[0]
        batch = Batch(
            self._link,
            self.family,
            Terms(self._terms.kinds, design),
            every,
            0 * every,
            self._weights,
        )
        self.params = batch.maximise()[0]


def _as_slice(rows: Ints) -> Ints | slice:
    """Increasing rows with no gap, which then need no copy."""
    return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < len(rows) else rows


def cosine_waves(size: int) -> Floats:
    return np.cos(np.pi * np.outer(np.arange(size), np.arange(size) + 0.5) / max(size, 1))


def slopes_of(values: Any, shared: Floats) -> Floats:
    """(..., slopes, rows), from values of shape (..., outputs, rows)."""
    logs = cosine_waves(len(shared)).T @ values[..., 1:, :]
    return shared[:, None] * np.exp(np.clip(logs, *_LOG_SLOPES))
