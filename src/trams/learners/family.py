"""The few ways in which a local model may differ from a fitted one.

Its parameters are (level, slopes, effects). The level moves h. Each slope multiplies h's rise
over one stretch of its values, so that positive slopes keep it rising whatever the basis. The
effects add to the strata's levels and to the shift's coefficients. h is linear in all of them.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from trams.core.arrays import Floats, Ints
from trams.core.bases import LinearBasis
from trams.core.response import Kind, Response
from trams.core.transformed import TransformedDistribution
from trams.data.table import Table
from trams.models.fitted import Fitted

KINDS = tuple(Kind)
_MOST_STRATA = 20  # with levels of their own
_CHUNK_ROWS = 20_000
_KNOT_ROWS = 5_000


@dataclass(frozen=True, eq=False)
class Base:
    """The fitted model at some rows. A `location` moves each row's θ before the slopes act."""

    distribution: TransformedDistribution
    columns: Floats  # (rows, effects)
    location: Floats | None = None

    def take(self, rows: Ints) -> "Base":
        location = None if self.location is None else self.location[rows]
        return Base(self.distribution._take(rows), self.columns[rows], location)

    @property
    def curves(self) -> tuple[Floats, Ints]:
        own = self.distribution
        if self.location is None:
            return own.theta, own.curve
        moves = np.outer(self.location / own.scale, own.basis.through(np.ones(own.basis.size)))
        return own.theta[own.curve] + moves, np.arange(len(own))


@dataclass(frozen=True, eq=False)
class Terms:
    """Each row's observation and any truncation, as linear functions of the local parameters.

    `design` is (terms, rows, 2, parameters + 1): h and the rise, each with a constant last.
    `kinds` holds positions in KINDS, or -1 where a row has no such term.
    """

    kinds: Ints
    design: Floats


@dataclass(frozen=True, eq=False)
class Family:
    """Slope j acts most where θ is near knots[j]."""

    knots: Floats
    n_strata: int
    free_shift: Ints

    @classmethod
    def of(cls, fitted: Fitted, n_slopes: int, events: Floats, own_strata: bool = True) -> "Family":
        """`events` holds values of a(y)ᵀθ where the data are."""
        predictor = fitted.predictor
        n_slopes = min(n_slopes, predictor.basis.size - 1) * bool(
            fitted.free[: predictor.n_theta].all()
        )
        knots = np.quantile(
            events, np.linspace(0.05, 0.95, n_slopes) if n_slopes > 1 else [0.5] * n_slopes
        )
        n_strata = (
            predictor.n_strata if own_strata and 1 < predictor.n_strata <= _MOST_STRATA else 0
        )
        return cls(
            np.unique(knots.round(6)), n_strata, np.flatnonzero(fitted.free[fitted.shift_part])
        )

    @property
    def size(self) -> int:
        return 1 + len(self.knots) + self.n_strata + len(self.free_shift)

    @property
    def slopes(self) -> slice:
        return slice(1, 1 + len(self.knots))

    @property
    def shift(self) -> slice:
        return slice(self.size - len(self.free_shift), self.size)

    @property
    def start(self) -> Floats:
        """The parameters of the fitted model itself."""
        start = np.zeros(self.size)
        start[self.slopes] = 1
        return start

    def base(self, fitted: Fitted, table: Table, location: Floats | None = None) -> Base:
        """An incomplete row has a NaN shift."""
        variables, predictor = fitted.encoder.variables, fitted.predictor
        rows = np.flatnonzero(table.complete(variables))
        covariates = fitted.encoder.encode(table.take(variables, rows), fitted.as_strata)[0]
        shift = predictor.shift.gather(
            covariates.shift, np.arange(len(rows)), np.empty((len(predictor.shift), len(rows)))
        )
        columns = np.zeros((len(table), self.size - self.slopes.stop))
        columns[rows, self.n_strata :] = predictor.sign * shift[self.free_shift].T
        if self.n_strata:
            columns[rows, covariates.stratum] = 1
        return Base(fitted.distribution(table), columns, location)

    def coefficients(self, fitted: Fitted, params: Floats) -> Floats:
        """(rows, shift columns), in the users' units."""
        values = np.tile(fitted.values[fitted.shift_part], (len(params), 1))
        values[:, self.free_shift] += (
            params[:, self.shift] / fitted.predictor.spreads[self.free_shift]
        )
        return values

    def _parts(self, base: Base) -> tuple[Floats, Floats, Ints]:
        """What each slope multiplies, (slopes, curves, θ); what none does; and the rows' curves."""
        (theta, curve), basis = base.curves, base.distribution.basis
        if not len(self.knots):
            return np.empty((0, *theta.shape)), theta, curve
        centre = np.median(self.knots)
        pivot = np.broadcast_to(basis.through(np.full(basis.size, centre)), theta.shape)
        if isinstance(basis, LinearBasis):
            return (theta - pivot)[None], pivot, curve
        return (
            _stretches(theta, self.knots) - _stretches(np.full((1, 1), centre), self.knots),
            pivot,
            curve,
        )

    def distribution(self, base: Base, params: Floats) -> TransformedDistribution:
        """With a line of parameters for each row."""
        parts, rest, curve = self._parts(base)
        theta = rest[curve] + np.einsum("jnk,nj->nk", parts[:, curve], params[:, self.slopes])
        if base.distribution.basis.step_base:  # rounding must not turn a flat step down
            theta = np.maximum.accumulate(theta, axis=1)
        effects = np.einsum("nk,nk->n", base.columns, params[:, self.slopes.stop :])
        shift = base.distribution.shift + params[:, 0] + effects
        return replace(base.distribution, theta=theta, curve=np.arange(len(curve)), shift=shift)

    @np.errstate(all="ignore")
    def terms(self, base: Base, response: Response) -> Terms:
        shape = 1 + (response.truncation is not None), len(response)
        kinds, design = np.full(shape, -1, np.int8), np.zeros((*shape, 2, self.size + 1))
        basis, places = base.distribution.basis, [*range(self.size)[self.slopes], self.size]
        for kind, found, bounds, sign in response.terms():
            kinds[int(sign < 0), found] = KINDS.index(kind)
            for rows in np.array_split(found, 1 + len(found) // _CHUNK_ROWS):
                own, lines = base.take(rows), np.zeros((len(rows), *design.shape[2:]))
                parts, rest, curve = self._parts(own)
                for place, theta in zip(places, [*parts, rest], strict=True):
                    value, rise = basis.bound_terms(
                        kind, bounds.take(rows), partial(basis.evaluate, theta=theta, curve=curve)
                    )
                    lines[:, 0, place], lines[:, 1, place] = (
                        value,
                        0 if rise is None else np.maximum(rise, 0),
                    )
                lines *= own.distribution.scale[:, None, None]
                lines[:, 0, 0], lines[:, 0, self.slopes.stop : -1] = 1, own.columns
                lines[:, 0, -1] += own.distribution.shift
                design[int(sign < 0), rows] = lines
        return Terms(kinds, design)


def _stretches(values: Floats, knots: Floats) -> Floats:
    """The integrals of hat functions at the knots, which are flat outside and add up to 1."""
    low, high = knots[:-1, None, None], knots[1:, None, None]
    ramps = (np.clip(values, low, high) - low) ** 2 / (2 * (high - low)) + np.maximum(
        values - high, 0
    )
    return -np.diff(np.concatenate([values[None], ramps, 0 * values[None]]), axis=0)


@np.errstate(all="ignore")
def theta_at_events(
    own: TransformedDistribution, response: Response, location: Floats | None = None
) -> Floats:
    rows = np.flatnonzero(np.isfinite(response.observed.upper))
    rows = rows[:: 1 + len(rows) // _KNOT_ROWS]
    values = own.basis.evaluate(
        own._axis.forward(response.observed.upper[rows]), own.theta, own.curve[rows]
    )[0]
    return values if location is None else values + location[rows] / own.scale[rows]
