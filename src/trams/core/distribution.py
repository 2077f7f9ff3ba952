"""The distribution object: what every estimator predicts, one distribution for each row."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trams.core import moments
from trams.core.arrays import Bools, Floats, Ints, log1mexp
from trams.core.axes import Axis
from trams.core.domain import Domain, as_floats
from trams.core.errors import InputError, check_choice
from trams.core.response import Intervals, Kind, Response
from trams.core.shift_grid import ShiftGrid
from trams.core.threads import for_slices

if TYPE_CHECKING:
    import pandas as pd

_BLOCK_VALUES, _SEARCHED_VALUES = 300_000, 32_768
_MOST_STARTS = 8  # that become breaks
_CURVES = (
    *("cdf", "sf", "pdf", "hazard", "cumhazard", "odds"),
    *("logcdf", "logsf", "logpdf", "loghazard", "logcumhazard", "logodds"),
    *("transformation", "extrapolated"),
)


class Distribution(ABC):
    """The distributions of n rows.

    A method turns a scalar into shape (n,) and k values into (n, k), also when k equals n. With
    `paired=True` it takes n values, or an (n, k) array, and pairs them with the rows. A row with
    a missing covariate gives NaN.

    Subclasses supply the underscored methods, which take (1, k) or (n, k) arrays of encoded
    values and return (n, k).
    """

    domain: Domain

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def _axis(self) -> Axis:
        """The scale on which the distribution is smooth."""

    @property
    @abstractmethod
    def _breaks(self) -> Floats:
        """Points on that scale between which it is."""

    @property
    @abstractmethod
    def _extrapolated_rows(self) -> Bools: ...

    @abstractmethod
    def _take(self, rows: Ints | slice) -> "Distribution": ...

    @abstractmethod
    def _logsf(self, y: Floats) -> Floats: ...

    @abstractmethod
    def _logpdf(self, y: Floats) -> Floats: ...

    @abstractmethod
    def _invert(self, log_p: Floats, upper: bool) -> Floats:
        """The quantile with log-probability `log_p` in the upper or the lower tail."""

    def _transformation(self, y: Floats) -> Floats:
        raise InputError("This distribution is built from others, so it has no one transformation.")

    def _logcdf(self, y: Floats) -> Floats:
        return log1mexp(self._logsf(y))

    def _loghazard(self, y: Floats) -> Floats:
        logpdf = self._logpdf(y)
        at_risk = self._logsf(y - 1 if self.domain.is_discrete else y)
        return np.where(np.isneginf(logpdf), logpdf, logpdf - at_risk)

    def _logpdf_from_hazard(self, y: Floats) -> Floats:
        """For a subclass that supplies `_loghazard`."""
        logsf = self._logsf(y)
        return np.where(np.isneginf(logsf), logsf, self._loghazard(y) + logsf)

    @np.errstate(all="ignore")
    def log_likelihood(self, response: Response) -> Floats:
        """Each row's log-likelihood, on the response's own scale."""
        total = 0 * self._logsf(np.full((1, 1), self._axis.lower))[:, 0]
        for kind, rows, bounds, sign in response.terms():
            part, own = self._take(rows), bounds.take(rows)
            if kind is Kind.EXACT:
                total[rows] += part._logpdf(own.lower[:, None])[:, 0]
            else:
                lower, upper = part._log_survival_at(own)
                inside = np.where(lower > upper, lower + log1mexp(upper - lower), -np.inf)
                total[rows] += sign * inside
        return total

    def _clipped_mean(self, low: float, high: Floats) -> Floats:
        return moments.clipped_mean(self, low, high)

    def _log_survival_at(self, bounds: Intervals) -> tuple[Floats, Floats]:
        """At each row's two bounds. An open bound also takes in any mass at infinity."""
        lower, upper = (
            np.where(np.isinf(bound), if_open, self._logsf(bound[:, None])[:, 0])
            for bound, if_open in ((bounds.lower, 0.0), (bounds.upper, -np.inf))
        )
        return lower, upper

    def __getitem__(self, rows: Any) -> "Distribution":
        return self._take(np.atleast_1d(np.arange(len(self))[rows]))

    def __repr__(self) -> str:
        return f"<{len(self):,} {self.domain.kind} distributions>"

    def _shaped(self, function: Callable[[Floats], Any], values: Floats, paired: bool) -> Any:
        if paired and values.ndim:
            if len(values) != len(self) or values.ndim > 2:
                raise InputError(
                    f"paired=True needs one value, or one line of values, for each of the "
                    f"{len(self):,} rows, but got shape {values.shape}."
                )
            grid = values[:, None] if values.ndim == 1 else values
        elif values.ndim > 1:
            raise InputError("Give a scalar or a list, or pass paired=True for one line per row.")
        else:
            grid = values.reshape(1, -1)
        with np.errstate(all="ignore"):
            result = function(grid)
        return result[:, 0] if values.ndim == 0 or (paired and values.ndim == 1) else result

    def _at(self, function: Callable[[Floats], Any], y: ArrayLike, paired: bool) -> Any:
        return self._shaped(function, self.domain.encode(y), paired)

    def _in_blocks(
        self, fill: Callable[["Distribution", Floats, Floats], None], n_values: int, grid: Floats
    ) -> Floats:
        """`fill` takes rows, their grid and the room for its result. Many rows go in threads."""
        found, size = (
            np.empty((len(self), grid.shape[1])),
            max(n_values // max(grid.shape[1], 1), 1),
        )
        if len(self) < 2 * size:
            fill(self, grid, found)
            return found

        def fill_rows(rows: slice) -> None:
            fill(self._take(rows), grid[rows] if len(grid) > 1 else grid, found[rows])

        for_slices(fill_rows, len(self), size)
        return found

    def _exp_at(self, name: str, y: ArrayLike, paired: bool) -> Any:
        def fill(part: Distribution, grid: Floats, out: Floats) -> None:
            np.exp(getattr(part, name)(grid), out=out)

        return self._at(partial(self._in_blocks, fill, _BLOCK_VALUES), y, paired)

    def transformation(self, y: ArrayLike, *, paired: bool = False) -> Floats:
        """h(y | x), the argument of the link."""
        return self._at(self._transformation, y, paired)

    def logcdf(self, y: ArrayLike, *, paired: bool = False) -> Floats:
        return self._at(self._logcdf, y, paired)

    def cdf(self, y: ArrayLike, *, paired: bool = False) -> Floats:
        """P(Y <= y)."""
        return self._exp_at("_logcdf", y, paired)

    def logsf(self, y: ArrayLike, *, paired: bool = False) -> Floats:
        return self._at(self._logsf, y, paired)

    def sf(self, y: ArrayLike, *, paired: bool = False) -> Floats:
        """P(Y > y), the survivor function."""
        return self._exp_at("_logsf", y, paired)

    def logpdf(self, y: ArrayLike, *, paired: bool = False) -> Floats:
        return self._at(self._logpdf, y, paired)

    def pdf(self, y: ArrayLike, *, paired: bool = False) -> Floats:
        """The density; for a discrete response, P(Y = y)."""
        return self._exp_at("_logpdf", y, paired)

    def loghazard(self, y: ArrayLike, *, paired: bool = False) -> Floats:
        return self._at(self._loghazard, y, paired)

    def hazard(self, y: ArrayLike, *, paired: bool = False) -> Floats:
        """pdf / sf; for a discrete response, P(Y = y | Y >= y)."""
        return self._exp_at("_loghazard", y, paired)

    def cumhazard(self, y: ArrayLike, *, paired: bool = False) -> Floats:
        """-log sf."""
        return 0.0 - self.logsf(y, paired=paired)

    def logcumhazard(self, y: ArrayLike, *, paired: bool = False) -> Floats:
        def log_of_hazard(y: Floats) -> Floats:
            logsf = self._logsf(y)  # where it underflows, the cumulative hazard is the CDF
            return np.where(logsf > -1e-100, self._logcdf(y), np.log(-logsf))

        return self._at(log_of_hazard, y, paired)

    def logodds(self, y: ArrayLike, *, paired: bool = False) -> Floats:
        return self.logcdf(y, paired=paired) - self.logsf(y, paired=paired)

    def odds(self, y: ArrayLike, *, paired: bool = False) -> Floats:
        """cdf / sf."""
        with np.errstate(over="ignore"):
            return np.exp(self.logodds(y, paired=paired))

    def extrapolated(self, y: ArrayLike, *, paired: bool = False) -> Bools:
        """Whether y, or one of the row's interacting variables, lies beyond the training data."""

        def beyond(y: Floats) -> Bools:
            outside = (y < self.domain.lowest) | (y > self.domain.highest)
            return outside | self._extrapolated_rows[:, None]

        return self._at(beyond, y, paired)

    def quantile(self, p: ArrayLike, *, paired: bool = False) -> NDArray[Any]:
        """The least y with cdf(y) >= p."""
        p = as_floats(p, "Probabilities")
        if ((p < 0) | (p > 1)).any():
            raise InputError("Probabilities must lie between 0 and 1.")
        if self.domain.is_discrete:  # so that rounding in p = cdf(y) does not skip past y
            p = np.where(p < 1, p * (1 - 1e-13), p)

        def fill(part: Distribution, p: Floats, out: Floats) -> None:
            out[...] = part._invert(np.log(p), False)

        return self.domain.decode(
            self._shaped(partial(self._in_blocks, fill, _SEARCHED_VALUES), p, paired)
        )

    def median(self) -> NDArray[Any]:
        return self.quantile(0.5)

    def sample(self, size: int | None = None, random_state: Any = None) -> NDArray[Any]:
        """Draws by inversion, of shape (n, size), or (n,) without a size."""
        if size is not None and (not isinstance(size, Integral) or size < 0):
            raise InputError(f"size is the number of draws for each row, not {size!r}.")
        shape = (len(self),) if size is None else (len(self), size)
        return self.quantile(np.random.default_rng(random_state).random(shape), paired=True)

    def _statuses(self, times: Floats, is_event: Bools, rng: np.random.Generator) -> NDArray[Any]:
        """What a `Surv` would hold beside these drawn times."""
        return is_event.astype(int)

    def mean(self) -> Floats:
        """E[Y], which is infinite where a tail is too heavy or mass lies at infinity."""
        return self.restricted_mean(np.inf)

    def restricted_mean(self, horizon: ArrayLike, *, paired: bool = False) -> Floats:
        """E[min(Y, horizon)]; for times, the area under the survival curve up to the horizon."""
        if self.domain.level_values is None:
            raise InputError("Levels that are not numbers have no mean. Use quantile or pdf.")
        horizon = as_floats(horizon, "Horizons")
        return self._shaped(lambda high: self._clipped_mean(-np.inf, high), horizon, paired)

    def risk(self) -> Floats:
        """Minus the mean restricted to the training data's largest value, for concordance."""
        with np.errstate(all="ignore"):
            high = np.array([[np.inf if self.domain.kind == "ordinal" else self.domain.highest]])
            mean = self._clipped_mean(-np.inf, high)
            if np.isneginf(mean).any():  # an endless lower tail would make every risk equal
                mean = self._clipped_mean(self.domain.lowest, high)
        return -mean[:, 0]

    @property
    def _shift_alone(self) -> Floats | None:
        """If the rows differ only by a shift of h, that: no curves cross, and it orders them."""
        return None

    def _shift_grids(self) -> Iterable[ShiftGrid]:
        """For those of very many rows that differ from others only by a shift of h."""
        return ()

    def _risk_order(self) -> Floats:
        """Numbers in the order of `risk`."""
        shift = self._shift_alone
        return self.risk() if shift is None else shift

    def mass_at_infinity(self) -> Floats:
        """(n, 2): the mass that a flat end leaves at the lower and the upper end of the range."""
        with np.errstate(all="ignore"):
            lower = self._logcdf(
                np.array([[-np.inf if self.domain.is_discrete else self._axis.lower]])
            )
            upper = self._logsf(np.array([[self._axis.upper]]))
        return np.exp(np.column_stack([lower, upper]))

    def given_survival(self, time: ArrayLike) -> "Distribution":
        """The distribution of Y given Y > time, for one time or one for each row."""
        start = self._at(lambda y: np.broadcast_to(y, (len(self), y.shape[1])), time, True)
        if start.ndim != 1:
            raise InputError("Give one time, or one for each row.")
        with np.errstate(all="ignore"):
            log_survival = self._logsf(start[:, None])
        if (rows := np.flatnonzero(np.isneginf(log_survival))).size:
            raise InputError(
                f"Survival past this time is impossible for {rows.size:,} of the rows. The first "
                f"is at position {rows[0]}; check its time and covariates."
            )
        return _GivenSurvival(self, start[:, None], log_survival, self.domain)

    def curves(
        self,
        y: ArrayLike,
        quantities: Sequence[str] = ("cdf", "sf", "pdf", "hazard", "extrapolated"),
    ) -> "pd.DataFrame":
        """A tidy table: a line for each row and value of y, and a column for each quantity."""
        import pandas as pd

        quantities = [quantities] if isinstance(quantities, str) else quantities
        for quantity in quantities:
            check_choice("quantity", quantity, _CURVES)
        y = np.atleast_1d(y)
        table = {"row": np.repeat(np.arange(len(self)), len(y)), "y": np.tile(y, len(self))}
        return pd.DataFrame(table | {name: getattr(self, name)(y).ravel() for name in quantities})


@dataclass(frozen=True, eq=False, repr=False)
class _GivenSurvival(Distribution):
    base: Distribution
    start: Floats  # (n, 1)
    log_survival: Floats
    domain: Domain

    def __len__(self) -> int:
        return len(self.base)

    @property
    def _axis(self) -> Axis:
        return self.base._axis

    @property
    def _breaks(self) -> Floats:
        starts = np.unique(self.start[self.start > self._axis.lower])
        if len(starts) > _MOST_STARTS:
            return self.base._breaks
        return np.union1d(self.base._breaks, self._axis.forward(starts))

    @property
    def _extrapolated_rows(self) -> Bools:
        return self.base._extrapolated_rows | (self.start[:, 0] > self.domain.highest)

    def _take(self, rows: Ints | slice) -> Distribution:
        base = self.base._take(rows)
        return _GivenSurvival(base, self.start[rows], self.log_survival[rows], self.domain)

    def _logsf(self, y: Floats) -> Floats:
        logsf = np.minimum(self.base._logsf(y) - self.log_survival, 0.0)
        return np.where((y <= self.start) & ~np.isnan(logsf), 0.0, logsf)

    def log_likelihood(self, response: Response) -> Floats:
        start = self.start[:, 0]

        def later(bounds: Intervals) -> Intervals:
            return Intervals(np.maximum(bounds.lower, start), np.maximum(bounds.upper, start))

        seen_if = response.truncation or Intervals(start, np.full(len(start), np.inf))
        values = self.base.log_likelihood(Response(later(response.observed), later(seen_if)))
        return np.where(response.observed.upper <= start, -np.inf, values)

    def _after_start(self, y: Floats, values: Floats) -> Floats:
        before = y <= self.start if self.domain.is_discrete else y < self.start
        return np.where(before, -np.inf, values) + 0 * self.log_survival

    def _logpdf(self, y: Floats) -> Floats:
        return self._after_start(y, self.base._logpdf(y) - self.log_survival)

    def _loghazard(self, y: Floats) -> Floats:
        return self._after_start(y, self.base._loghazard(y))

    def _invert(self, log_p: Floats, upper: bool) -> Floats:
        log_sf = (log_p if upper else log1mexp(log_p)) + self.log_survival
        least = np.floor(self.start) + 1 if self.domain.is_discrete else self.start
        return np.maximum(self.base._invert(log_sf, True), least)
