"""The fit to a Dask data frame. Workers return each partition's sums to the usual solver."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from trams.core.arrays import Bools, Floats
from trams.core.domain import Domain
from trams.core.errors import FormulaError, InputError, suggestion
from trams.core.estimation import Estimate, settle_after
from trams.core.likelihood import Likelihood
from trams.core.newton import Evaluation
from trams.core.predictor import Predictor, Sample
from trams.core.threads import progress_bar
from trams.data.formula import Formula
from trams.data.rows import Rows
from trams.inference.covariance import count_groups, score_covariance
from trams.models.collinearity import Moments, Sums
from trams.models.fitted import Fitted
from trams.models.fitting import fit_in
from trams.models.partitioned.sketch import Selection, joined, sketch_of
from trams.models.scope import Encoding, Scope, count_as_rows, count_rows
from trams.models.spec import Spec


def fit_partitions(
    spec: Spec, formula: Formula, frame: Any, y: Any, weights: Any, groups: Any
) -> Fitted:
    if (
        y is not None
        or not formula.response
        or not all(own is None or isinstance(own, str) for own in (weights, groups))
    ):
        raise InputError(
            "With a Dask data frame, give the response in a formula, and any weights and groups "
            "by the names of their columns."
        )
    if formula.random:
        raise FormulaError("Random effects need the rows in memory. Pass data.compute().")
    selection = Selection(formula, weights, groups, spec.basis == "ordinal")
    for name in (name for name in selection.columns if name not in frame.columns):
        raise InputError(f"The data have no column {name!r}. {suggestion(name, frame.columns)}")
    with progress_bar(None, "pass", None) as bar:
        # In the frame's order, since another one would copy each partition on each pass.
        used = [name for name in frame.columns if name in selection.columns]
        partitions = _Partitions(frame[used].to_delayed(), bar)
        return fit_in(_PartitionedScope(spec, selection, partitions), formula)[0]


@dataclass(frozen=True)
class _Partitions:
    frames: list[Any]
    bar: Any

    def map(
        self, function: Callable[..., Any], *arguments: Any, numbered: bool = False
    ) -> list[Any]:
        """In order, so that no sum depends on the workers. Dask repeats what a lost one held."""
        import dask

        shared = dask.delayed(_Opaque(arguments), traverse=False)
        calls = (
            dask.delayed(_call)(function, frame, shared, (number, len(self.frames)) * numbered)
            for number, frame in enumerate(self.frames)
        )
        results = list(dask.compute(*calls))
        self.bar.update()
        return results


class _Opaque:
    """So that Dask neither searches the arguments for tasks nor sends them with each one."""

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        self.arguments = arguments


def _call(function: Callable[..., Any], frame: pd.DataFrame, shared: _Opaque, place: Any) -> Any:
    return function(frame, *shared.arguments, *place)


@dataclass(frozen=True)
class _Reader:
    selection: Selection
    encoding: Encoding
    weight_factor: float

    def read(self, frame: pd.DataFrame) -> tuple[Rows, Sample]:
        rows = self.selection.rows(frame)
        weights = None if rows.weights is None else self.weight_factor * rows.weights
        return rows, self.encoding.sample(rows, weights)

    def likelihood(self, frame: pd.DataFrame, predictor: Predictor) -> Likelihood:
        return Likelihood(predictor, self.read(frame)[1], keeps_blocks=False)


def _survey(
    frame: pd.DataFrame, reader: _Reader, origin: Floats, n_strata: int
) -> tuple[Sums, Counter[str]]:
    rows, sample = reader.read(frame)
    own = sample.covariates
    sums = Sums.of(own.columns, sample.weights, own.stratum, origin, n_strata, len(sample))
    return sums, count_rows(sample.response, reader.encoding.domain, rows)


def _evaluation(
    frame: pd.DataFrame, reader: _Reader, predictor: Predictor, params: Floats
) -> Evaluation:
    return reader.likelihood(frame, predictor)(params)


def _change(
    frame: pd.DataFrame, reader: _Reader, predictor: Predictor, params: Floats, step: Floats
) -> float:
    return reader.likelihood(frame, predictor).largest_change(params, step)


def _scores(frame: pd.DataFrame, reader: _Reader, predictor: Predictor, params: Floats) -> Any:
    """Their products; or with groups, which may span partitions, each group's total."""
    rows, sample = reader.read(frame)
    if not len(sample):
        return None
    scores = Likelihood(predictor, sample, keeps_blocks=False).scores(params)
    if reader.selection.groups is None:
        return score_covariance(scores, sample.weights, None)
    names = frame[reader.selection.groups].to_numpy()
    codes, groups = pd.factorize(names if rows.positions is None else names[rows.positions])
    weights = np.ones(len(codes)) if sample.weights is None else sample.weights
    totals = scipy.sparse.csr_array((weights, (codes, np.arange(len(codes))))) @ scores
    return pd.DataFrame(totals.toarray(), groups)


class _PartitionedLikelihood(Likelihood):
    """Its `sample` is the sketch, which serves to name the cause when there is no optimum."""

    def __init__(
        self,
        predictor: Predictor,
        sketch: Sample,
        partitions: _Partitions,
        reader: _Reader,
        total_weight: float,
    ) -> None:
        super().__init__(predictor, sketch)
        self.partitions, self.reader, self.total_weight = partitions, reader, total_weight

    def _evaluate(self, params: Floats) -> Evaluation:
        parts = self.partitions.map(_evaluation, self.reader, self.predictor, params)
        return Evaluation.sum_of(parts)

    def largest_change(self, params: Floats, step: Floats) -> float:
        return float(max(self.partitions.map(_change, self.reader, self.predictor, params, step)))


class _PartitionedScope(Scope):
    def __init__(self, spec: Spec, selection: Selection, partitions: _Partitions) -> None:
        parts = partitions.map(sketch_of, selection, numbered=True)
        super().__init__(spec, joined(parts, selection))
        self._selection, self._partitions = selection, partitions
        total, squares = np.sum([part.weight_sums for part in parts], axis=0)
        are_counts = count_as_rows(spec.weight_type, all(part.are_whole for part in parts))
        self._factor = 1.0 if are_counts else total / squares
        self._working_total = self._factor * total
        self.weights = None if self.rows.weights is None else self._factor * self.rows.weights
        self.total_weight = None if selection.weights is None else float(total)

    def moments(self, encoding: Encoding, sample: Sample) -> Moments:
        origin = super().moments(encoding, sample).mean
        n_strata = len(encoding.encoder.interacting.points) if encoding.as_strata else 1
        reader = _Reader(self._selection, encoding, self._factor)
        sums, counts = zip(*self._partitions.map(_survey, reader, origin, n_strata), strict=True)
        self._counts: Counter[str] = sum(counts, Counter())
        return Sums(*(np.sum(own, axis=0) for own in zip(*sums, strict=True))).around(origin)

    def estimate(
        self,
        encoding: Encoding,
        predictor: Predictor,
        sample: Sample,
        start: Floats,
        free: Bools,
        smoothing: float | None,
        ridge: Floats | None,
    ) -> Estimate:
        reader, max_iter = _Reader(self._selection, encoding, self._factor), self.spec.max_iter
        # A light ridge keeps a level finite that the sketch has too few rows of.
        steady = 0.1 * (np.arange(len(start)) >= predictor.n_theta) + (
            0 if ridge is None else ridge
        )
        part = Likelihood(predictor, sample).with_ridge(steady)
        whole = _PartitionedLikelihood(
            predictor, sample, self._partitions, reader, self._working_total
        )
        return settle_after(whole.with_ridge(ridge), part, start, free, smoothing, max_iter)

    def row_counts(self, sample: Sample, domain: Domain) -> dict[str, int]:
        return dict(self._counts)

    def meat(self, result: Estimate, n_coefficients: int) -> tuple[Floats, int | None]:
        own = result.likelihood
        assert isinstance(own, _PartitionedLikelihood)
        found = self._partitions.map(_scores, own.reader, own.predictor, result.solution.params)
        parts = [part for part in found if part is not None]
        if self._selection.groups is None:
            return np.sum(parts, axis=0), None
        totals = pd.concat(parts).groupby(level=0).sum().to_numpy()
        return totals.T @ totals, count_groups(np.arange(len(totals)), n_coefficients)
