"""Rows cut into cache-sized blocks of one kind, each row dense over only the θ that it touches.

A block is a run of equally long *tiles*. A tile's rows share a window of θ, so that one stacked
product serves many knots, strata or cut-points. A short tile repeats its last row at no weight.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from trams.core.arrays import Bools, Floats, Ints
from trams.core.bases import Basis
from trams.core.predictor import Predictor, Sample
from trams.core.response import Intervals, Kind

_BLOCK_ROWS = 8192
_LONGEST_TILE = 128
# Of the calls that any block or tile needs, in multiplications.
_BLOCK_COST, _TILE_COST = 5e5, 8e3


@dataclass(frozen=True)
class BlockPlan:
    kind: Kind
    bounds: Intervals  # of all rows
    sign: float
    rows: Ints
    width: int  # of the windows, in basis functions
    firsts: Ints  # where each tile's window starts, counting basis functions across strata
    sizes: Ints | None  # how many of the rows each tile has; None for a single tile


@dataclass(frozen=True)
class Block:
    """Matrices hold one row of data per column."""

    kind: Kind
    sign: float
    rows: Ints
    is_own: Bools | None  # False for a row that only fills up a tile
    places: Ints  # (tiles, lines): the parameters of a tile's window, then β and γ
    n_theta: int  # in a window
    design: Floats  # the window of a(y) ⊗ b(x), then the signed shift columns
    rise: Floats | None  # the same window of the slope, or of the gain across an interval
    scale: Floats
    offset: Floats | None
    weights: Floats | None
    log_jacobian: float  # of the axis, summed over exact rows

    @property
    def n_values(self) -> int:
        return self.design.size + self.scale.size + (0 if self.rise is None else self.rise.size)

    @property
    def tile_length(self) -> int:
        return len(self.rows) // len(self.places)


def plan_blocks(predictor: Predictor, sample: Sample) -> Iterator[BlockPlan]:
    basis, stratum = predictor.basis, sample.covariates.stratum
    for kind, rows, bounds, sign in sample.response.terms():
        for own, first, width in _windows(predictor, kind, bounds, rows):
            if stratum is not None:
                first = first + stratum[own] * basis.size
            row_cost = _row_cost(predictor, width)
            for part in _cut(own, first, row_cost):
                yield BlockPlan(kind, bounds, sign, part[0], width, *part[1:])


def _row_cost(predictor: Predictor, width: int | Ints) -> float | Floats:
    return (width * float(len(predictor.mixing)) + len(predictor.shift) + 8) ** 2


def _windows(
    predictor: Predictor, kind: Kind, bounds: Intervals, rows: Ints
) -> Iterator[tuple[Ints, Ints | int, int]]:
    """Rows, where their windows start, and the windows' width. A few wide rows are set apart."""
    basis = predictor.basis
    if basis.is_dense:
        yield rows, 0, basis.size
        return
    first, stop = _span(basis, kind, bounds, rows)
    widths = stop - first
    narrow = widest = int(widths.max())
    if widths.min() < widest:
        within, costs = np.bincount(widths).cumsum(), _row_cost(predictor, np.arange(widest + 1))
        gain = within * (costs[-1] - costs)  # type: ignore[index]
        narrow = int(gain.argmax()) if gain.max() > _BLOCK_COST else widest
    if narrow < widest:
        wide = widths > narrow
        yield rows[wide], np.minimum(first[wide], basis.size - widest), widest
        rows, first = rows[~wide], first[~wide]
    yield rows, np.minimum(first, basis.size - narrow), narrow


def _span(basis: Basis, kind: Kind, bounds: Intervals, rows: Ints) -> tuple[Ints, Ints]:
    bound = bounds.upper if kind is Kind.LEFT else bounds.lower
    first, stop = basis.span(basis.axis.forward(bound[rows]))
    if kind is Kind.INTERVAL:
        top_first, top_stop = basis.span(basis.axis.forward(bounds.upper[rows]))
        first, stop = np.minimum(first, top_first), np.maximum(stop, top_stop)
    return first, stop


def _cut(
    rows: Ints, first: Ints | int, row_cost: float | Floats
) -> Iterator[tuple[Ints, Ints, Ints | None]]:
    """Each block's rows, and its tiles' first basis functions and sizes."""
    counts = np.array([len(rows)]) if isinstance(first, int) else np.bincount(first)
    firsts = counts.nonzero()[0]
    if len(firsts) == 1:
        size = _even_size(len(rows), _BLOCK_ROWS)
        yield from ((rows[i : i + size], firsts, None) for i in range(0, len(rows), size))
        return
    # NumPy sorts 16-bit keys in linear time.
    key = np.asarray(first, np.int16 if len(counts) < 2**15 else np.int32)
    rows, counts, mean = rows[key.argsort(kind="stable")], counts[firsts], len(rows) / len(firsts)
    # Longer tiles need fewer calls, but more filling.
    length = math.ceil(min(math.sqrt(2 * mean * _TILE_COST / row_cost), mean, _LONGEST_TILE))
    n_tiles = (counts + length - 1) // length
    firsts, sizes = firsts.repeat(n_tiles), np.full(n_tiles.sum(), length)
    sizes[n_tiles.cumsum() - 1] = counts - length * (n_tiles - 1)
    size, begin = _even_size(len(sizes), _BLOCK_ROWS // length), 0
    for tiles in (slice(i, i + size) for i in range(0, len(sizes), size)):
        end = begin + int(sizes[tiles].sum())
        yield rows[begin:end], firsts[tiles], sizes[tiles]
        begin = end


def _even_size(total: int, most: int) -> int:
    return math.ceil(total / math.ceil(total / most))


def build_block(predictor: Predictor, sample: Sample, plan: BlockPlan) -> Block:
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

    design = np.empty((len(value) + len(predictor.shift), len(rows)))
    design[: len(value)] = value
    predictor.shift.gather(covariates.shift, rows, design[len(value) :], predictor.sign)
    scale = np.empty((len(predictor.scale), len(rows)))
    if len(scale):
        predictor.scale.gather(covariates.scale, rows, scale)
    places = np.empty((len(plan.firsts), len(design) + len(scale)), np.intp)
    places[:, : len(value)] = n_mixed * plan.firsts[:, None] + np.arange(len(value))
    places[:, len(value) :] = np.arange(predictor.n_theta, predictor.n_params)

    weights = None if sample.weights is None else plan.sign * sample.weights[rows]
    if is_own is not None:
        weights = is_own * (plan.sign if weights is None else weights)
    elif weights is None and plan.sign < 0:
        weights = np.full(len(rows), plan.sign)
    log_jacobian = 0.0
    if plan.kind is Kind.EXACT and not basis.axis.is_identity:
        log_jacobian = weighted_sum(np.log(basis.axis.slope(bounds.lower)), weights)
    offset = None if covariates.offset is None else predictor.sign * covariates.offset[rows]
    layout = plan.kind, plan.sign, rows, is_own, places, len(value)
    return Block(*layout, design, rise, scale, offset, weights, log_jacobian)


def _filled_up(plan: BlockPlan) -> tuple[Ints, Bools | None]:
    if plan.sizes is None or (length := plan.sizes.max()) == plan.sizes.min():
        return plan.rows, None
    ends = plan.sizes.cumsum()[:, None]
    places = (ends - plan.sizes[:, None]) + np.arange(length)
    return plan.rows[np.minimum(places, ends - 1).ravel()], (places < ends).ravel()


def weighted_sum(values: Floats, weights: Floats | None) -> float:
    return float(values.sum() if weights is None else values.dot(weights))
