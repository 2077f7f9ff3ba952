"""The interacting part: strata where it is only that, and the points at which h must rise."""

import ast
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trams.core.arrays import Bools, Floats, Ints
from trams.core.errors import InputError, quoted
from trams.data import limits
from trams.data.columns import Column, Labels, Numbers
from trams.data.design import Design
from trams.data.expressions import parse
from trams.data.formula import Term
from trams.data.table import Table
from trams.data.text_columns import numbers_of

# Points along a variable that does not enter linearly: as many as keep all combinations few.
_GRIDS = (129, 65, 33, 17)
_FEW_POINTS = 1200


@dataclass(frozen=True)
class Interacting:
    """`points` holds the design's rows over every level and across every numeric range.

    If it has as many points as columns and all variables are factors, the points are strata.
    """

    design: Design
    points: Floats
    ranges: dict[str, tuple[float, float]]
    is_strata: bool

    @classmethod
    def learn(cls, terms: Sequence[Term], table: Table, repeats: Ints | None) -> "Interacting":
        design = Design.learn(terms, table, repeats, intercept=True)
        if not design.factors:
            return cls(design, np.ones((1, 1)), {}, True)
        sizes = [len(factor.levels or ()) for factor in design.factors]
        if math.prod(sizes) == len(design.names):
            return cls(design, _strata_points(design, table), {}, True)
        design.columns(table)  # refuses an infinite value by its row, before the grid meets it
        grid, ranges = _covering_grid(design, table)
        return cls(design, np.unique(np.column_stack(design.columns(grid)), axis=0), ranges, False)

    def strata(self, table: Table) -> Ints | None:
        return _strata(self.design, table) if self.design.factors else None

    def columns(self, table: Table) -> tuple[list[Floats], Bools]:
        """The columns, with numeric variables held inside their range, and the rows so held."""
        held, clipped = np.zeros(len(table), bool), {}
        for name, (low, high) in self.ranges.items():
            values = numbers_of(table[name], name, table)
            finite = np.isfinite(values)
            held |= (values < low) | (values > high)
            clipped[name] = Numbers(np.where(finite, np.clip(values, low, high), values))
        return self.design.columns(table.with_columns(clipped, self.design.variables)), held


def _strata(design: Design, table: Table) -> Ints:
    if not len(table):
        return np.empty(0, np.intp)
    codes = [
        f.codes(value, table) for f, value in zip(design.factors, design.values(table), strict=True)
    ]
    return np.ravel_multi_index(codes, [len(factor.levels or ()) for factor in design.factors])


def stratum_name(design: Design, stratum: int) -> str:
    codes = np.unravel_index(stratum, [len(factor.levels or ()) for factor in design.factors])
    return ":".join(factor.full[code] for factor, code in zip(design.factors, codes, strict=True))


def _strata_points(design: Design, table: Table) -> Floats:
    example = np.full(len(design.names), -1)
    example[_strata(design, table)] = np.arange(len(table))
    if example.min() < 0:
        empty = [stratum_name(design, int(stratum)) for stratum in np.flatnonzero(example < 0)]
        raise InputError(f"No row is in the stratum {quoted(empty)}. Merge levels, or drop a term.")
    return np.column_stack(design.columns(table.take(design.variables, example)))


def _covering_grid(design: Design, table: Table) -> tuple[Table, dict[str, tuple[float, float]]]:
    for n_points in _GRIDS:
        axes, ranges = _axes(design, table, n_points)
        sizes = [len(axis) for axis in axes.values()]
        if math.prod(sizes) <= _FEW_POINTS:
            break
    limits.check_limit(
        "combinations of the interacting variables at which h must rise",
        math.prod(sizes),
        limits.CONSTRAINT_POINTS,
        "Move some terms to the shift or the scale part.",
    )
    rows = np.array(list(itertools.product(*map(range, sizes)))).T
    columns = {name: axis[index] for (name, axis), index in zip(axes.items(), rows, strict=True)}
    return Table.of_columns(columns), ranges


def _axes(
    design: Design, table: Table, n_points: int
) -> tuple[dict[str, Column], dict[str, tuple[float, float]]]:
    """Every level, both ends of a variable that enters linearly, and a grid along any other."""
    axes: dict[str, Column] = {}
    ranges = {}
    for name in design.variables:
        column = table[name]
        if isinstance(column, Labels):
            used = column.without_unused()
            axes[name] = Labels(np.arange(len(used.levels)), used.levels, used.ordered, True)
            continue
        values = np.unique(column.values)
        uses = [factor for factor in design.factors if name in factor.variables]
        if not any(factor.levels for factor in uses):
            ranges[name] = float(values[0]), float(values[-1])
        if all(isinstance(parse(factor.source).tree, ast.Name) for factor in uses):
            values = values[[0, -1]]
        elif len(values) > n_points or (name in ranges and len(values) > 2):
            spread = np.linspace(0, 1, n_points // 2 + 1)
            evenly = values[0] + spread * (values[-1] - values[0])
            ranked = values[np.round(spread * (len(values) - 1)).astype(int)]
            values = (
                np.union1d(ranked, evenly[1:-1])
                if name in ranges
                else _each_class(design, table, name, ranked)
            )
        axes[name] = Numbers(values, column.dtype)
    return axes, ranges


def _each_class(design: Design, table: Table, name: str, grid: Floats) -> Floats:
    """The grid, and one observed value for each level of the factors that are made from `name`."""
    values = numbers_of(table[name], name, table)
    for factor, value in zip(design.factors, design.values(table), strict=True):
        if factor.levels and name in factor.variables:
            grid = np.union1d(
                grid, values[np.unique(factor.codes(value, table), return_index=True)[1]]
            )
    return grid
