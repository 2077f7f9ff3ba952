"""Refits of a model to resampled rows, or to responses drawn from it."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from joblib import delayed

from trams.core.arrays import Bools, Floats
from trams.core.errors import ConvergenceError, InputError, check_level, quoted
from trams.core.estimation import Estimate, refine
from trams.core.mixed.likelihood import resampled
from trams.core.predictor import Sample
from trams.core.response import Intervals, Response
from trams.core.start import opened
from trams.core.threads import in_processes
from trams.data import limits
from trams.data.encoder import are_whole
from trams.data.rows import Rows
from trams.inference.covariance import Information, information_at
from trams.inference.optimum import Optimum
from trams.inference.simulation import Simulator
from trams.models.base import OUT_OF_BAG_WEIGHT
from trams.models.fitted import Fitted
from trams.models.random_effects import independent_units
from trams.models.refits import optimum_of
from trams.models.results import information_of

_CHUNK = 50  # samples in one job
_TOLERATED_FAILURES = 0.05
_UNDETERMINED = 100.0  # times the fit's variance: only the tiny weights hold such a coefficient

Draw = Callable[[np.random.Generator], Sample]


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """The estimates from each sample. In `n_failed` more, the solver found no optimum.

    A sample can lose a rare level, or all its events. That coefficient is then NaN in the tables,
    and an interval whose end falls on such a sample is infinite.
    """

    kind: str
    n_failed: int
    _fitted: Fitted
    _draws: Floats  # in the solver's coordinates
    _determined: Bools  # (samples, coefficients)
    _model_of: Callable[[Fitted], Any]

    def __repr__(self) -> str:
        return f"<{self.kind} bootstrap of {len(self._draws):,} samples>"

    @cached_property
    def _raw(self) -> Floats:
        size = len(self._fitted.params)
        return np.array([self._fitted.coordinates.to_user(draw[:size]) for draw in self._draws])

    @cached_property
    def _values(self) -> pd.DataFrame:
        n_theta = self._fitted.predictor.n_theta
        known = np.pad(self._determined, ((0, 0), (n_theta, 0)), constant_values=True)
        return pd.DataFrame(np.where(known, self._raw, np.nan), columns=self._fitted.names)

    @property
    def params(self) -> pd.DataFrame:
        """A line for each sample, over the model's `params_`."""
        table, random = self._values.loc[:, self._fitted.free].copy(), self._fitted.random
        if random:
            size = len(self._fitted.params)
            table[random.names] = [random.to_user(draw[size:]) for draw in self._draws]
        return table

    @property
    def coef(self) -> pd.DataFrame:
        return self._values.iloc[:, self._fitted.shift_part].copy()

    @property
    def se(self) -> "pd.Series[float]":
        return self.coef.std().where(self._fitted.free[self._fitted.shift_part])

    def vcov(self) -> pd.DataFrame:
        return self.params.cov()

    def apply(self, statistic: Callable[[Any], Any]) -> pd.DataFrame:
        """A number or several from each sample's model, such as a predicted median."""
        found = [statistic(self._model_of(self._fitted.at(own))) for own in self._draws]
        labels = found[0].index if isinstance(found[0], pd.Series) else None
        return pd.DataFrame([np.ravel(values) for values in found], columns=labels)

    def confint(
        self, statistic: Callable[[Any], Any] | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Percentile intervals for `coef_`, or for what `statistic` gives for a model."""
        if isinstance(statistic, float):
            raise InputError(f"Name the level, as in confint(level={statistic}).")
        check_level(level)
        values = self.coef if statistic is None else self.apply(statistic)
        shown = values.to_numpy(float)
        ranked = self._raw[:, self._fitted.shift_part] if statistic is None else shown
        # Order statistics, not blends of two, so that infinite values do no harm.
        rank = max(int((len(values) + 1) * (1 - level) / 2 + 1e-9), 1)
        ends = np.take_along_axis(shown, np.argsort(ranked, axis=0)[[rank - 1, -rank]], 0).T
        ends = np.where(np.isnan(ends), [-np.inf, np.inf], ends)
        ends[self.se.isna() if statistic is None else np.isnan(shown).any(axis=0)] = np.nan
        return pd.DataFrame(ends, values.columns, ["lower", "upper"])


def bootstrap(
    fitted: Fitted,
    rows: Rows,
    kind: str,
    n_resamples: int,
    seed: int,
    n_jobs: int | None,
    model_of: Callable[[Fitted], Any],
) -> Bootstrap:
    chunks = (
        range(start, min(start + _CHUNK, n_resamples)) for start in range(0, n_resamples, _CHUNK)
    )
    jobs = [delayed(_refits)(fitted, rows, kind, seed, own) for own in chunks]
    found = in_processes(jobs, n_jobs, "batch")
    refits = [refit for chunk in found for refit in chunk]
    n_failed = n_resamples - len(refits)
    message = f"The solver found no optimum in {n_failed:,} of {n_resamples:,} bootstrap samples"
    if n_failed > _TOLERATED_FAILURES * n_resamples:
        raise ConvergenceError(f"{message}. Simplify the model, or use profile intervals.")
    if n_failed:
        warnings.warn(f"{message}. They are left out.", stacklevel=3)
    draws, determined = map(np.array, zip(*refits, strict=True))
    if not determined.all():
        names = compress(fitted.coefficient_names, np.ravel(~determined.all(axis=0)))
        warnings.warn(
            f"In {(~determined).any(axis=1).sum():,} of {n_resamples:,} bootstrap samples there is "
            f"no finite estimate for {quoted(names)}. Its error is from the other samples.",
            stacklevel=3,
        )
    return Bootstrap(kind, n_failed, fitted, draws, determined, model_of)


def _refits(
    fitted: Fitted, rows: Rows, kind: str, seed: int, numbers: range
) -> list[tuple[Floats, Bools]]:
    optimum = optimum_of(fitted, rows)
    draw = (_cases if kind == "case" else _responses)(fitted, rows, optimum)
    start, free = opened(fitted.predictor, optimum.params, optimum.free), optimum.free
    coefficients = np.arange(fitted.predictor.n_theta, fitted.predictor.n_params)
    usual = Information(information_of(fitted).matrix, free).covariance_of(coefficients).diagonal()

    def fit(sample: Sample) -> Estimate:
        likelihood = fitted.likelihood(sample, is_penalised=True)
        return refine(likelihood, start, free, optimum.penalty, optimum.max_iter)

    refits = []
    for number in numbers:  # each with its own seed, so that the jobs do not change it
        sample = draw(np.random.default_rng([seed, number]))
        result = fit(sample)
        if kind == "parametric" and not result.solution.convergence.converged and not fitted.random:
            result = fit(_with_trace_of(sample, optimum.likelihood.sample))
        if result.solution.convergence.converged:
            with suppress(ConvergenceError):
                own = Information(information_at(result, free), free).covariance_of(coefficients)
                refits.append((result.solution.params, own.diagonal() <= _UNDETERMINED * usual))
    return refits


def _with_trace_of(drawn: Sample, real: Sample) -> Sample:
    """With the real rows at a tiny weight, which keeps every estimate finite."""
    weights = np.ones(len(real)) if real.weights is None else real.weights
    source = np.r_[np.repeat(np.arange(len(real)), weights.astype(np.intp)), : len(real)]

    def joined(one: Intervals, other: Intervals) -> Intervals:
        return Intervals(np.r_[one.lower, other.lower], np.r_[one.upper, other.upper])

    one, other = drawn.response, real.response
    return Sample(
        Response(joined(one.observed, other.observed), joined(one.seen_within, other.seen_within)),
        real.covariates.take(source),
        np.r_[np.ones(len(drawn)), OUT_OF_BAG_WEIGHT * weights],
    )


def _cases(fitted: Fitted, rows: Rows, optimum: Optimum) -> Draw:
    sample = optimum.likelihood.sample
    weights = np.ones(len(sample)) if sample.weights is None else sample.weights
    groups = independent_units(sample.covariates.groupings, rows.subjects)
    units = np.unique(np.arange(len(sample)) if groups is None else groups, return_inverse=True)[1]
    size, total = units.max() + 1, round(weights.sum())
    counts_rows = groups is None and fitted.spec.weight_type == "frequency"

    def draw(rng: np.random.Generator) -> Sample:
        drawn: Any
        if fitted.random:  # a group that is drawn twice is two groups, not one of twice the weight
            return resampled(sample, units, rng.integers(size, size=size))
        if counts_rows:
            drawn = rng.multinomial(total, weights / weights.sum())
        else:
            drawn = weights * np.bincount(rng.integers(size, size=size), minlength=size)[units]
        return replace(sample, weights=np.maximum(drawn, OUT_OF_BAG_WEIGHT * weights))

    return draw


def _responses(fitted: Fitted, rows: Rows, optimum: Optimum) -> Draw:
    sample, distribution = optimum.likelihood.sample, fitted.distribution(rows.table)
    if optimum.sandwich or (sample.weights is not None and not are_whole(sample.weights)):
        raise InputError(
            "A parametric bootstrap takes the rows as independent draws from the model, which "
            "sampling weights deny. Use kind='case'."
        )
    if sample.weights is not None:
        limits.check_limit(
            "repeated rows", sample.total_weight, limits.REPEATED_ROWS, "Use kind='case'."
        )
        repeated = np.repeat(np.arange(len(sample)), sample.weights.astype(np.intp))
        sample, distribution = (
            replace(sample.take(repeated), weights=None),
            distribution._take(repeated),
        )
    if not fitted.random:
        simulator = Simulator(distribution, sample.response)
        return lambda rng: replace(sample, response=simulator.draw(rng))
    groupings = list(zip(sample.covariates.groupings, fitted.random.factors(), strict=True))

    def draw(rng: np.random.Generator) -> Sample:
        shift = distribution.shift.copy()
        for own, factor in groupings:
            effects = factor @ rng.standard_normal((len(factor), own.codes.max() + 1))
            shift += (own.columns * effects[:, own.codes]).sum(axis=0)
        response = Simulator(replace(distribution, shift=shift), sample.response).draw(rng)
        return replace(sample, response=response)

    return draw
