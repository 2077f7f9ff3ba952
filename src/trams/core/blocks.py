"""The design matrices of a sample's blocks, built when they are first needed."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from trams.core.arrays import Bools, Floats, Ints
from trams.core.banded import Windows
from trams.core.block_plans import BlockPlan, plan_blocks
from trams.core.predictor import Predictor, Sample
from trams.core.response import Kind

# Blocks are kept up to this multiple of the data's size, and past it rebuilt on every pass.
_CACHE_MULTIPLE = 2.2
_CACHE_FLOOR = 2**21  # values


@dataclass(frozen=True)
class Block:
    """Matrices hold one row of data per column."""

    kind: Kind
    sign: float
    rows: Ints
    is_own: Bools | None  # False for a row that only fills up a tile
    censored: Ints | None  # the right-censored among exact rows
    places: Ints  # (tiles, lines): the parameters of a tile's window, then β and γ
    windows: Windows
    n_theta: int  # in a window
    design: Floats  # the window of a(y) ⊗ b(x), then the signed shift columns
    rise: Floats | None  # the same window of the slope, or of the gain across an interval
    scale: Floats
    offset: Floats | None
    weights: Floats | None
    log_jacobian: float  # of the axis, summed over exact rows

    @property
    def tile_length(self) -> int:
        return len(self.rows) // len(self.places)

    def by_kind(self) -> list[tuple[Kind, Ints]]:
        """The columns of the rows of each kind, without those that fill up a tile."""
        own = np.arange(len(self.rows)) if self.is_own is None else np.flatnonzero(self.is_own)
        if self.censored is None:
            return [(self.kind, own)]
        is_censored = np.isin(own, self.censored)
        return [(self.kind, own[~is_censored]), (Kind.RIGHT, own[is_censored])]


class Blocks:
    def __init__(self, predictor: Predictor, sample: Sample, keeps: bool) -> None:
        self._predictor, self._sample, self._keeps = predictor, sample, keeps
        self._plans = list(plan_blocks(predictor, sample))
        self._shapes = [_matrix_shape(predictor, plan) for plan in self._plans]
        room = max(
            _CACHE_MULTIPLE * (1 + len(sample.covariates.columns)) * len(sample), _CACHE_FLOOR
        )
        edges = [0, *accumulate(map(math.prod, self._shapes))]
        self._edges = edges[: bisect_right(edges, room * keeps)]
        # In one piece, memory comes in huge pages, which are far quicker to get and to give back.
        self._store = np.empty(self._edges[-1])
        self._kept: dict[int, Block] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Blocks, (self._predictor, self._sample, self._keeps)

    def __len__(self) -> int:
        return len(self._plans)

    def __getitem__(self, index: int) -> Block:
        if index in self._kept:
            return self._kept[index]
        build = partial(_build, self._predictor, self._sample, self._plans[index])
        if index + 1 >= len(self._edges):
            return build(np.empty(self._shapes[index]))
        room = self._store[self._edges[index] : self._edges[index + 1]]
        return self._kept.setdefault(index, build(room.reshape(self._shapes[index])))


def _matrix_shape(predictor: Predictor, plan: BlockPlan) -> tuple[int, int]:
    """Of a block's design, scale and rise, one below the other."""
    n_windows = 2 if plan.kind in (Kind.EXACT, Kind.INTERVAL) else 1
    n_coefficients = predictor.n_params - predictor.n_theta
    n_lines = n_windows * plan.width * len(predictor.mixing) + n_coefficients
    n_rows = len(plan.rows) if plan.sizes is None else len(plan.sizes) * int(plan.sizes.max())
    return n_lines, n_rows


def _build(predictor: Predictor, sample: Sample, plan: BlockPlan, matrix: Floats) -> Block:
    """`matrix` is the room for its design, scale and rise."""
    basis, covariates, n_mixed = predictor.basis, sample.covariates, len(predictor.mixing)
    rows, is_own = _filled_up(plan)
    bounds, first = plan.bounds.take(rows), plan.firsts % basis.size
    by_row = first if len(first) == 1 else first.repeat(len(rows) // len(first))
    at = partial(basis.design, first=by_row, width=plan.width)
    value, rise = basis.bound_terms(plan.kind, bounds, at)
    if covariates.interacting:
        mixed = predictor.mixing @ np.stack([column[rows] for column in covariates.interacting])
        value = (value[:, None] * mixed).reshape(-1, len(rows))
        rise = None if rise is None else (rise[:, None] * mixed).reshape(-1, len(rows))

    end = len(value) + len(predictor.shift)
    design, scale = matrix[:end], matrix[end : end + len(predictor.scale)]
    design[: len(value)] = value
    if rise is not None:
        matrix[-len(rise) :] = rise
        rise = matrix[-len(rise) :]
    predictor.shift.gather(covariates.shift, rows, design[len(value) :], predictor.sign)
    if len(scale):
        predictor.scale.gather(covariates.scale, rows, scale)
    places = np.empty((len(plan.firsts), len(design) + len(scale)), np.intp)
    within = (n_mixed * first[:, None] + np.arange(len(value))) % (n_mixed * basis.size)
    places[:, : len(value)] = theta = within + n_mixed * (plan.firsts - first)[:, None]
    places[:, len(value) :] = np.arange(predictor.n_theta, predictor.n_params)
    windows = Windows.of(theta, predictor.steps.depth, predictor.n_params - predictor.n_theta)

    weights = None if sample.weights is None else plan.sign * sample.weights[rows]
    if is_own is not None:
        weights = is_own * (plan.sign if weights is None else weights)
    elif weights is None and plan.sign < 0:
        weights = np.full(len(rows), plan.sign)
    log_jacobian = 0.0
    censored = np.isinf(bounds.upper).nonzero()[0] if plan.has_censored else None
    if plan.kind is Kind.EXACT and not basis.axis.is_identity:
        log_slopes = np.log(basis.axis.slope(bounds.lower))
        if censored is not None:
            log_slopes[censored] = 0.0
        log_jacobian = weighted_sum(log_slopes, weights)
    offset = None if covariates.offset is None else predictor.sign * covariates.offset[rows]
    layout = plan.kind, plan.sign, rows, is_own, censored, places, windows, len(value)
    return Block(*layout, design, rise, scale, offset, weights, log_jacobian)


def _filled_up(plan: BlockPlan) -> tuple[Ints, Bools | None]:
    if plan.sizes is None or (length := plan.sizes.max()) == plan.sizes.min():
        return plan.rows, None
    ends = plan.sizes.cumsum()[:, None]
    places = (ends - plan.sizes[:, None]) + np.arange(length)
    return plan.rows[np.minimum(places, ends - 1).ravel()], (places < ends).ravel()


def weighted_sum(values: Floats, weights: Floats | None) -> float:
    return float(values.sum() if weights is None else values.dot(weights))
