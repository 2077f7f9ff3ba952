"""Rows cut into cache-sized blocks of one kind, each dense over only the θ that it touches."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from trams.core.arrays import Floats, Ints
from trams.core.bases import Basis
from trams.core.predictor import Predictor, Sample
from trams.core.response import Intervals, Kind

BLOCK_ROWS = 5000
_BLOCK_COST = 1e6  # of the calls that any block needs, in multiplications


@dataclass(frozen=True)
class BlockPlan:
    kind: Kind
    rows: Ints
    bounds: Intervals  # of all rows
    sign: float
    first: int  # the range that the rows touch, counting basis functions across strata
    stop: int


@dataclass(frozen=True)
class Block:
    """Matrices hold one row of data per column."""

    kind: Kind
    rows: Ints
    theta: slice
    design: Floats  # the block's part of a(y) ⊗ b(x), then the signed shift columns
    rise: Floats | None  # the same part for the slope, or for the gain across an interval
    scale: Floats
    offset: Floats | None
    weights: Floats | None
    log_jacobian: float  # of the axis, summed over exact rows

    @property
    def n_values(self) -> int:
        return self.design.size + self.scale.size + (0 if self.rise is None else self.rise.size)


def plan_blocks(predictor: Predictor, sample: Sample) -> Iterator[BlockPlan]:
    basis, stratum = predictor.basis, sample.covariates.stratum
    for kind, rows, bounds, sign in sample.response.terms():
        first, stop = _span(basis, kind, bounds, rows)
        if stratum is not None:
            start = (stratum[rows] * basis.size).astype(np.int32)
            first, stop = first + start, stop + start
        if stop.min() < stop.max():
            # Rows that touch the whole basis come last. NumPy sorts 16-bit keys in linear time.
            key = stop.astype(np.int16 if stop.max() < 2**14 else np.int32) * 2
            order = np.argsort(key + (stop - first == basis.size), kind="stable")
            rows, first, stop = rows[order], first[order], stop[order]
        begin = 0
        while begin < len(rows):
            ahead = slice(begin, begin + BLOCK_ROWS)
            end = begin + _cheapest_length(predictor, first[ahead], stop[ahead])
            lowest = int(first[begin:end].min())
            yield BlockPlan(kind, rows[begin:end], bounds, sign, lowest, int(stop[end - 1]))
            begin = end


def _cheapest_length(predictor: Predictor, first: Ints, stop: Ints) -> int:
    """A longer block shares its fixed cost among more rows, but touches more of θ."""
    if stop[0] == stop[-1]:
        return len(stop)
    ends = np.append(np.flatnonzero(stop[1:] != stop[:-1]), len(stop) - 1)
    width = (stop[ends] - np.minimum.accumulate(first)[ends]) * float(len(predictor.mixing))
    cost = _BLOCK_COST / (ends + 1) + (width + len(predictor.shift) + 8) ** 2 + width**2
    return int(ends[cost.argmin()]) + 1


def _span(basis: Basis, kind: Kind, bounds: Intervals, rows: Ints) -> tuple[Ints, Ints]:
    if basis.is_dense:
        return np.zeros(len(rows), np.int16), np.full(len(rows), basis.size, np.int16)
    bound = bounds.upper if kind is Kind.LEFT else bounds.lower
    first, stop = basis.span(basis.axis.forward(bound[rows]))
    if kind is Kind.INTERVAL:
        top_first, top_stop = basis.span(basis.axis.forward(bounds.upper[rows]))
        first, stop = np.minimum(first, top_first), np.maximum(stop, top_stop)
    return first, stop


def build_block(predictor: Predictor, sample: Sample, plan: BlockPlan) -> Block:
    basis, covariates, rows = predictor.basis, sample.covariates, plan.rows
    bounds = plan.bounds.take(rows)
    if covariates.stratum is None:
        at = partial(basis.design, first=plan.first, stop=plan.stop)
    else:
        at = partial(_stratified_design, basis, covariates.stratum[rows], plan)
    value, rise = basis.bound_terms(plan.kind, bounds, at)
    if covariates.interacting:
        mixed = predictor.mixing @ np.stack([column[rows] for column in covariates.interacting])
        value = (value[:, None] * mixed).reshape(-1, len(rows))
        rise = None if rise is None else (rise[:, None] * mixed).reshape(-1, len(rows))

    design = np.empty((len(value) + len(predictor.shift), len(rows)))
    design[: len(value)] = value
    shift = predictor.shift.gather(covariates.shift, rows, design[len(value) :])
    if predictor.sign < 0:
        np.negative(shift, out=shift)
    scale = np.empty((len(predictor.scale), len(rows)))
    predictor.scale.gather(covariates.scale, rows, scale)

    weights = None if sample.weights is None else plan.sign * sample.weights[rows]
    if weights is None and plan.sign < 0:
        weights = np.full(len(rows), plan.sign)
    log_jacobian = 0.0
    if plan.kind is Kind.EXACT and not basis.axis.is_identity:
        log_jacobian = weighted_sum(np.log(basis.axis.slope(bounds.lower)), weights)
    offset = None if covariates.offset is None else predictor.sign * covariates.offset[rows]
    theta = slice(plan.first * len(predictor.mixing), plan.stop * len(predictor.mixing))
    return Block(plan.kind, rows, theta, design, rise, scale, offset, weights, log_jacobian)


def _stratified_design(
    basis: Basis, stratum: Ints, plan: BlockPlan, t: Floats
) -> tuple[Floats, Floats]:
    value, slope = (np.zeros((plan.stop - plan.first, len(t))) for _ in range(2))
    edges = np.r_[0, np.flatnonzero(np.diff(stratum)) + 1, len(t)]
    for begin, end in pairwise(edges):
        start = int(stratum[begin]) * basis.size
        first, stop = max(plan.first, start), min(plan.stop, start + basis.size)
        part = slice(first - plan.first, stop - plan.first), slice(begin, end)
        value[part], slope[part] = basis.design(t[begin:end], first - start, stop - start)
    return value, slope


def weighted_sum(values: Floats, weights: Floats | None) -> float:
    return float(values.sum() if weights is None else values @ weights)
