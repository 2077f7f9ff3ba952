"""Whether two models were fitted to the same rows, and one is a special case of the other."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trams.core.arrays import Floats, Ints
from trams.core.bases import LinearBasis
from trams.core.errors import InputError
from trams.data.columns import Column, Labels
from trams.data.rows import Rows
from trams.inference.optimum import Optimum
from trams.models.fitted import Fitted


@dataclass(frozen=True)
class Fit:
    fitted: Fitted
    rows: Rows
    optimum: Optimum

    def part(self, scale: bool) -> tuple[list[Floats], Floats]:
        """The free columns of the shift or the scale, and what the fixed ones add up to."""
        predictor, covariates = self.fitted.predictor, self.optimum.likelihood.sample.covariates
        own = self.fitted.scale_part if scale else self.fitted.shift_part
        columns = covariates.scale if scale else covariates.shift
        if not scale and len(predictor.scale):  # then centring is part of the model
            columns = [x - mean for x, mean in zip(columns, predictor.shift.centre, strict=True)]
        known = np.zeros(covariates.n_rows)
        if not scale and covariates.offset is not None:
            known += covariates.offset
        free = []
        for x, value, is_free in zip(
            columns, self.fitted.values[own], self.fitted.free[own], strict=True
        ):
            if is_free:
                free.append(x)
            else:
                known += value * x
        return free, known * (1.0 if scale else predictor.sign)

    @property
    def components(self) -> set[tuple[frozenset[str], frozenset[str]]]:
        """Each variance and covariance of the random effects: its grouping, and its columns."""
        return {
            (frozenset(own.name.split(":")), frozenset((own.names[j], own.names[k])))
            for own in (self.fitted.random.designs if self.fitted.random else ())
            for j, k in zip(*np.nonzero(own.pattern), strict=True)
        }

    @property
    def interacting(self) -> list[Floats]:
        return self.fitted.encoder.interacting.design.columns(self.rows.table)


def aligned(one: Fit, other: Fit) -> tuple[Ints, Ints]:
    """An order for each model's rows under which they are the same."""
    sizes = len(one.rows.table), len(other.rows.table)
    if sizes[0] != sizes[1]:
        raise InputError(
            f"The models were fitted to different rows: {sizes[0]:,} and {sizes[1]:,}. If missing "
            "values dropped some, fit both to the rows that are complete for the larger model."
        )
    shared = [name for name in one.rows.table.names if name in other.rows.table.names]
    keys = [_row_keys(fit, shared) for fit in (one, other)]
    first, second = (np.argsort(own, kind="stable") for own in keys)
    if not np.array_equal(keys[0][first], keys[1][second]):
        raise InputError(
            "The models were fitted to different rows: their responses, weights or shared columns "
            "differ. Fit both to one table."
        )
    return first, second


def _row_keys(fit: Fit, names: list[str]) -> Ints:
    def values(column: Column) -> Any:
        if isinstance(column, Labels):
            return pd.Categorical.from_codes(column.codes, pd.Index(column.levels, dtype=object))
        return column.values

    response = fit.optimum.likelihood.sample.response
    # A lower bound of 0 is open on a log scale alone, and such models are told apart later.
    bounds = [
        b for own in (response.observed, response.seen_within) for b in (own.lower, own.upper)
    ]
    columns = [np.where(bound == 0, -np.inf, bound) for bound in bounds]
    columns += [np.ones(len(response)) if fit.rows.weights is None else fit.rows.weights]
    columns += [values(fit.rows.table[name]) for name in names]
    return pd.util.hash_pandas_object(
        pd.DataFrame(dict(enumerate(columns))), index=False
    ).to_numpy()


def _spans(outer: Sequence[Floats], inner: Sequence[Floats], with_constant: bool = False) -> bool:
    def scaled(columns: Sequence[Floats]) -> Floats:
        matrix = np.column_stack([np.zeros(len(inner[0])), *columns])
        if with_constant:
            matrix -= matrix[0].copy()
        return matrix / np.maximum(np.abs(matrix).max(axis=0), 1e-300)

    given, wanted = scaled(outer), scaled(inner)
    given[:, 0] = with_constant
    return bool(np.abs(wanted - given @ np.linalg.lstsq(given, wanted)[0]).max() < 1e-7)


def unnested(small: Fit, large: Fit, orders: tuple[Ints, Ints]) -> str | None:
    """Why the smaller model is not a special case of the larger one."""
    one, other = small.fitted, large.fitted
    if one.spec.link != other.spec.link:
        return f"their links are {one.spec.link} and {other.spec.link}"
    if not small.components <= large.components:
        return "the larger one lacks a random effect of the smaller one"
    if not _basis_is_nested(one, other):
        return "the larger one's basis does not hold the smaller one's; try basis='bernstein'"

    def in_order(fit: Fit, columns: Sequence[Floats]) -> list[Floats]:
        return [column[orders[fit is large]] for column in columns]

    interacting = in_order(large, large.interacting)
    if not _spans(interacting, in_order(small, small.interacting), with_constant=True):
        return "the larger one lacks an interacting term of the smaller one"
    for name in ("shift", "scale"):
        (own, known), (others, other_known) = (fit.part(name == "scale") for fit in (small, large))
        gap = known[orders[0]] - other_known[orders[1]]
        gap *= np.abs(gap).max() > 1e-9
        # θ can take over a shift, unless a scale part multiplies it.
        absorbs = name == "shift" and not len(one.predictor.scale)
        outer = in_order(large, others) + interacting * absorbs
        if not _spans(outer, [*in_order(small, own), gap], absorbs or name == "scale"):
            return f"the larger one lacks a {name} term, offset or fixed value of the smaller one"
    return None


@np.errstate(all="ignore")
def _basis_is_nested(small: Fitted, large: Fitted) -> bool:
    own, other = small.predictor.basis, large.predictor.basis
    if (small.domain.kind, small.domain.levels) != (large.domain.kind, large.domain.levels):
        return False
    held = {name: v for name, v in large.spec.fixed.items() if name.startswith("theta[")}
    if not held.items() <= small.spec.fixed.items() or large.spec.slope not in (
        None,
        small.spec.slope,
    ):
        return False
    if small.domain.kind == "ordinal":
        return True
    # A penalty leaves straight lines alone, but would hold back any other smaller basis.
    if (
        large.spec.basis == "default"
        and not isinstance(own, LinearBasis)
        and type(own) is not type(other)
    ):
        return False
    ends = other.axis.forward(np.array([large.domain.lowest, large.domain.highest]))
    y = other.axis.inverse(np.linspace(ends[0], ends[1], 4 * (own.size + other.size) + 200))
    inner, outer = (basis.design(basis.axis.forward(y), 0, basis.size)[0] for basis in (own, other))
    return bool(np.isfinite(inner).all()) and _spans(list(outer), list(inner))
