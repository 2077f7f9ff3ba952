"""The linear transformation model on arrays: from one parameter vector to each row's h."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trams.core.arrays import Bools, Floats, Ints
from trams.core.bases import Basis
from trams.core.links import LINKS, Link
from trams.core.monotone import Steps
from trams.core.response import Response

_FLAT = 1e-9  # a step of θ below this is an active constraint, up to the solver's rounding


@dataclass(frozen=True)
class Grouping:
    """Each row's group, and the columns, one to a line, that the group's effects multiply."""

    codes: Ints
    columns: Floats
    pattern: Bools  # which entries of the effects' lower Cholesky factor are free
    is_weighted: bool = False  # whether a weight is its group's, and does not repeat a row in it

    def take(self, rows: Ints) -> "Grouping":
        return replace(self, codes=self.codes[rows], columns=self.columns[:, rows])


@dataclass(frozen=True)
class Covariates:
    """Design columns, kept apart so that a table's own columns need no copy."""

    n_rows: int
    shift: Sequence[Floats] = ()
    scale: Sequence[Floats] = ()
    interacting: Sequence[Floats] = ()
    stratum: Ints | None = None
    offset: Floats | None = None
    groupings: Sequence[Grouping] = ()

    @property
    def columns(self) -> list[Floats]:
        return [*self.interacting, *self.shift, *self.scale]

    def take(self, rows: Ints) -> "Covariates":
        return Covariates(
            len(rows),
            [column[rows] for column in self.shift],
            [column[rows] for column in self.scale],
            [column[rows] for column in self.interacting],
            None if self.stratum is None else self.stratum[rows],
            None if self.offset is None else self.offset[rows],
            [grouping.take(rows) for grouping in self.groupings],
        )


@dataclass(frozen=True)
class Sample:
    response: Response
    covariates: Covariates
    weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.response)

    @property
    def total_weight(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum())

    def take(self, rows: Ints) -> "Sample":
        weights = None if self.weights is None else self.weights[rows]
        return Sample(self.response.take(rows), self.covariates.take(rows), weights)


@dataclass(frozen=True)
class Standardiser:
    centre: Floats
    spread: Floats

    @classmethod
    def identity(cls, size: int) -> "Standardiser":
        return cls(np.zeros(size), np.ones(size))

    def __len__(self) -> int:
        return len(self.centre)

    def gather(
        self, columns: Sequence[Floats], rows: Ints, out: Floats, sign: float = 1.0
    ) -> Floats:
        """Write the standardised rows of the columns into `out`, one column to a line."""
        for line, column in zip(out, columns, strict=True):
            if column.flags.c_contiguous:
                column.take(rows, out=line, mode="clip")  # "raise" would buffer the output
            else:
                line[:] = column[rows]  # `take` would first copy the whole column
        out -= self.centre[:, None]
        out *= sign / self.spread[:, None]
        return out

    def combine(self, columns: Sequence[Floats], coefficients: Floats, n_rows: int) -> Floats:
        total = np.zeros(n_rows)
        for column, centre, factor in zip(
            columns, self.centre, coefficients / self.spread, strict=True
        ):
            total += (column - centre) * factor
        return total


@dataclass(frozen=True, eq=False)
class Predictor:
    """h = exp(zᵀγ / 2) · a(y)ᵀθ(x) + sign · (xᵀβ + offset), in well-scaled coordinates.

    The parameter vector is (θ, β, γ), with θ of shape (strata, basis, interacting columns).
    x and z are standardised, and the interacting columns b enter as `mixing @ b`. `points`
    holds the mixed columns at which h must rise.
    """

    link_name: str
    basis: Basis
    sign: float
    n_strata: int
    mixing: Floats
    points: Floats
    shift: Standardiser
    scale: Standardiser

    @cached_property
    def link(self) -> Link:
        return LINKS[self.link_name]

    @cached_property
    def theta_shape(self) -> tuple[int, int, int]:
        return self.n_strata, self.basis.size, len(self.mixing)

    @cached_property
    def n_theta(self) -> int:
        return self.n_strata * self.basis.size * len(self.mixing)

    @cached_property
    def n_params(self) -> int:
        return self.n_theta + len(self.shift) + len(self.scale)

    @property
    def spreads(self) -> Floats:
        """What turns the users' β and γ into these."""
        return np.concatenate([self.shift.spread, self.scale.spread])

    @cached_property
    def constant(self) -> Floats:
        """The combination of the mixed interacting columns that comes closest to 1."""
        if len(self.mixing) == 1:
            return self.points.sum(axis=0) / (self.points**2).sum()
        return np.linalg.lstsq(self.points, np.ones(len(self.points)))[0]

    @cached_property
    def steps(self) -> Steps:
        depth = self.basis.reach * len(self.mixing)
        return Steps(self.theta_shape, self.points, self.basis.step_base, depth)

    def split(self, params: Floats) -> tuple[Floats, Floats, Floats]:
        end = self.n_theta + len(self.shift)
        return (
            params[: self.n_theta].reshape(self.theta_shape),
            params[self.n_theta : end],
            params[end:],
        )

    def keeping(self, shift: Ints, scale: Ints) -> "Predictor":
        """The same model with only the given shift and scale columns."""
        return replace(
            self,
            shift=Standardiser(self.shift.centre[shift], self.shift.spread[shift]),
            scale=Standardiser(self.scale.centre[scale], self.scale.spread[scale]),
        )

    def row_parameters(
        self, params: Floats, covariates: Covariates
    ) -> tuple[Floats, Ints, Floats, Floats]:
        """The distinct θ(x), and for each row which of them it has, its shift and its scale."""
        theta, beta, gamma = self.split(params)
        n = covariates.n_rows
        curve: Ints
        if covariates.interacting:
            curves, curve = (
                (theta[0] @ (self.mixing @ np.stack(covariates.interacting))).T,
                np.arange(n),
            )
        else:
            stratum = covariates.stratum
            curves, curve = theta[:, :, 0], np.zeros(n, np.intp) if stratum is None else stratum
        if self.basis.step_base:
            # Make flat steps exactly flat, and mend any dip between two of the points.
            steps = np.diff(curves, axis=1)
            steps[steps < _FLAT] = self.basis.least_step
            climb = np.cumsum(np.pad(steps, ((0, 0), (1, 0))), axis=1)
            # The middle stays put, so that a dip in a tail moves only that tail.
            middle = [climb.shape[1] // 2]
            curves = climb + (curves[:, middle] - climb[:, middle])
        shift = self.shift.combine(covariates.shift, beta, n)
        if covariates.offset is not None:
            shift += covariates.offset
        return (
            curves,
            curve,
            self.sign * shift,
            np.exp(self.scale.combine(covariates.scale, gamma, n) / 2),
        )
