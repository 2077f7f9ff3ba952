"""Rows cut into cache-sized blocks of one kind, each row dense over only the θ that it touches.

A block is a run of equally long *tiles*. A tile's rows share a window of θ, so that one stacked
product serves many knots, strata or cut-points. A short tile repeats its last row at no weight.
A window that starts at a curve's last θ goes on with its first.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from trams.core.arrays import Floats, Ints
from trams.core.bases import Basis
from trams.core.predictor import Predictor, Sample
from trams.core.response import Intervals, Kind

# Short blocks stay in the cache. Threads need long ones, to seldom wait for the interpreter's lock.
_SHORT, _LONG, _LONG_VALUES = 4096, 20_000, 500_000
THREADED_ROWS = 24_000
_SMALL_PRODUCT = 1_000_000  # multiplications, up to which OpenBLAS has a quicker kernel for AVX-512
_LONGEST_TILE = 128
_JOINED_ROWS = 3000  # up to which one block for two kinds is cheaper, for all its idle work
# In multiplications: the calls that any block or tile needs, and each of a tile's sums.
_BLOCK_COST, _TILE_COST, _SUM_COST = 5e5, 1e3, 60


@dataclass(frozen=True)
class BlockPlan:
    kind: Kind
    bounds: Intervals  # of all rows
    sign: float
    has_censored: bool  # whether right-censored rows ride along with the exact ones
    rows: Ints
    width: int  # of the windows, in basis functions
    firsts: Ints  # where each tile's window starts, counting basis functions across strata
    sizes: Ints | None  # how many of the rows each tile has; None for a single tile


def plan_blocks(predictor: Predictor, sample: Sample) -> Iterator[BlockPlan]:
    basis, stratum = predictor.basis, sample.covariates.stratum
    for kind, rows, bounds, sign, has_censored in _terms(sample):
        for own, first, width in _windows(predictor, kind, bounds, rows):
            first, width = _widened(predictor, first, width, len(own))
            first = 0 if width == basis.size else first % basis.size
            if stratum is not None:
                first = first + stratum[own] * basis.size
            row_cost, most = float(_row_cost(predictor, width)), _short_length(predictor, width)
            if len(sample) >= THREADED_ROWS:
                most = max(_SHORT, min(int(_LONG_VALUES / math.sqrt(row_cost)), _LONG))
            for part in _cut(own, first, _tile_cost(predictor, width) / row_cost, most):
                yield BlockPlan(kind, bounds, sign, has_censored, part[0], width, *part[1:])


def _terms(sample: Sample) -> Iterator[tuple[Kind, Ints, Intervals, float, bool]]:
    kinds = sample.response.observed.by_kind
    joins = len(sample) <= _JOINED_ROWS and Kind.EXACT in kinds and Kind.RIGHT in kinds
    for kind, rows, bounds, sign in sample.response.terms():
        if not joins or sign < 0 or kind not in (Kind.EXACT, Kind.RIGHT):
            yield kind, rows, bounds, sign, False
        elif kind is Kind.EXACT:
            yield kind, np.concatenate([rows, kinds[Kind.RIGHT]]), bounds, sign, True


def _short_length(predictor: Predictor, width: int) -> int:
    n_lines = width * len(predictor.mixing) + predictor.n_params - predictor.n_theta
    length = _SMALL_PRODUCT // (n_lines * (n_lines + 1))
    return length if _SHORT // 2 < length < _SHORT else _SHORT


def _row_cost(predictor: Predictor, width: int | Ints) -> float | Floats:
    return (width * float(len(predictor.mixing)) + len(predictor.shift) + 8) ** 2


def _tile_cost(predictor: Predictor, width: int) -> float:
    size = width * len(predictor.mixing)
    return _TILE_COST + _SUM_COST * size * (size + len(predictor.shift))


def _windows(
    predictor: Predictor, kind: Kind, bounds: Intervals, rows: Ints
) -> Iterator[tuple[Ints, Ints | int, int]]:
    """Rows, where their windows start, and the windows' width. A few wide rows are set apart."""
    basis = predictor.basis
    if basis.is_dense:
        yield rows, 0, basis.size
        return
    first, stop = _span(basis, kind, bounds, rows)
    widths = np.minimum(stop - first, basis.size)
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


def _widened(
    predictor: Predictor, first: Ints | int, width: int, n_rows: int
) -> tuple[Ints | int, int]:
    """Where each window has only a few rows, fewer and wider ones are cheaper."""
    n_windows = predictor.basis.size - width + 1
    rows_each = n_rows / min(n_rows, n_windows * predictor.n_strata)
    growth = _row_cost(predictor, width + 1) - _row_cost(predictor, width)
    stride = min(int(math.sqrt(_tile_cost(predictor, width) / (rows_each * growth))), n_windows)
    if stride < 3:
        return first, width
    first = np.minimum(np.maximum(first - first % stride, -1), n_windows - stride)
    return first, width + stride - 1


def _span(basis: Basis, kind: Kind, bounds: Intervals, rows: Ints) -> tuple[Ints, Ints]:
    bound = bounds.upper if kind is Kind.LEFT else bounds.lower
    first, stop = basis.span(basis.axis.forward(bound[rows]))
    if kind is Kind.INTERVAL:
        top_first, top_stop = basis.span(basis.axis.forward(bounds.upper[rows]))
        first, stop = np.minimum(first, top_first), np.maximum(stop, top_stop)
    return first, stop


def _cut(
    rows: Ints, first: Ints | int, tile_cost: float, most_rows: int
) -> Iterator[tuple[Ints, Ints, Ints | None]]:
    """Each block's rows, and its tiles' first basis functions and sizes. The cost is in rows."""
    counts = np.array([len(rows)]) if isinstance(first, int) else np.bincount(first)
    firsts = counts.nonzero()[0]
    if len(firsts) == 1:
        size = _even_size(len(rows), most_rows)
        yield from ((rows[i : i + size], firsts, None) for i in range(0, len(rows), size))
        return
    # NumPy sorts 16-bit keys in linear time.
    key = np.asarray(first, np.int16 if len(counts) < 2**15 else np.int32)
    rows, counts, mean = rows[key.argsort(kind="stable")], counts[firsts], len(rows) / len(firsts)
    # Longer tiles need fewer calls, but more filling.
    length = math.ceil(min(math.sqrt(2 * mean * tile_cost), mean, _LONGEST_TILE))
    n_tiles = (counts + length - 1) // length
    firsts, sizes = firsts.repeat(n_tiles), np.full(n_tiles.sum(), length)
    sizes[n_tiles.cumsum() - 1] = counts - length * (n_tiles - 1)
    size, begin = _even_size(len(sizes), most_rows // length), 0
    for tiles in (slice(i, i + size) for i in range(0, len(sizes), size)):
        end = begin + int(sizes[tiles].sum())
        yield rows[begin:end], firsts[tiles], sizes[tiles]
        begin = end


def _even_size(total: int, most: int) -> int:
    return math.ceil(total / math.ceil(total / most))
