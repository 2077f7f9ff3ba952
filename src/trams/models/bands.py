"""Intervals for predictions, from a table of new rows to a tidy table of limits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from trams.core.arrays import Floats, Ints
from trams.core.domain import as_floats
from trams.core.errors import InputError, check_choice, check_level
from trams.data import limits
from trams.data.table import Table
from trams.inference import functionals
from trams.inference.functionals import Confidence, Limits
from trams.inference.gradients import Gradients
from trams.inference.undersmoothing import undersmoothed
from trams.models.fitted import Fitted
from trams.models.results import evidence_of, information_of

_CHUNK_POINTS = 50_000
_QUADRATURE_POINTS = 600


@dataclass(frozen=True)
class Predictions:
    """Of the rows of `table`; or with `versus`, their differences from its one row or its n."""

    fitted: Fitted
    table: Table
    versus: Table | None
    level: float

    def __post_init__(self) -> None:
        check_level(self.level)
        if self.versus is not None and len(self.versus) not in (1, len(self.table)):
            raise InputError(
                f"versus needs one row, or one for each of the {len(self.table):,} new rows, but "
                f"has {len(self.versus):,}."
            )

    def curve(self, y: Any, quantity: str, simultaneous: bool, start: Any) -> pd.DataFrame:
        check_choice("quantity", quantity, functionals.CURVES)
        domain = self.fitted.domain
        y = domain.grid() if y is None else _listed(y, "y")
        if not np.isfinite(domain.encode(y)).all():
            raise InputError("y must hold finite values of the response.")
        if start is not None:
            check_choice("quantity given survival", quantity, functionals.CURVES_GIVEN_SURVIVAL)
            if np.ndim(start) or not np.isfinite(domain.encode(start)):
                raise InputError(f"given_survival is one value of the response, not {start!r}.")
        if simultaneous:
            limits.check_limit("points in a simultaneous band", len(y), limits.CONTRASTS)
        band = partial(functionals.curve_band, y=y, quantity=quantity, start=start)
        information, step = information_of(self.fitted), None
        if quantity in functionals.DENSITIES and self.versus is None:
            fitted, pressure = self.fitted, evidence_of(self.fitted).pressure
            information, step = undersmoothed(information, fitted.penalty, fitted.params, pressure)
        confidence = Confidence(information, self.level, simultaneous, step)
        return self._tidy(band, {"y": y}, len(y), confidence)

    def quantiles(self, p: Any) -> pd.DataFrame:
        p = as_floats(_listed(p, "p"), "Probabilities")
        if not ((p > 0) & (p < 1)).all():
            raise InputError("Probabilities must lie strictly between 0 and 1.")
        if self.versus is not None and self.fitted.domain.is_discrete:
            raise InputError(
                "Quantiles of levels or counts move in jumps, so their difference has no standard "
                "error. Compare restricted means or the CDF, or use the bootstrap."
            )
        return self._tidy(partial(functionals.quantile_interval, p=p), {"p": p}, 20 * len(p))

    def restricted_means(self, horizon: Any) -> pd.DataFrame:
        horizons = as_floats(_listed(horizon, "horizon"), "Horizons")
        if not (horizons > -np.inf).all():
            raise InputError("A horizon must be a number, or infinity for the mean.")
        interval = partial(functionals.restricted_mean_interval, horizons=horizons)
        return self._tidy(interval, {"horizon": horizons}, _QUADRATURE_POINTS)

    def probabilistic_index(self) -> pd.DataFrame:
        return self._tidy(functionals.probabilistic_index, {}, _QUADRATURE_POINTS)

    @np.errstate(all="ignore")
    def _tidy(
        self,
        function: Callable[..., Limits],
        at: dict[str, Any],
        points_per_row: int,
        confidence: Confidence | None = None,
    ) -> pd.DataFrame:
        """An incomplete row gives NaN."""
        confidence = confidence or Confidence(information_of(self.fitted), self.level)
        variables, n = self.fitted.encoder.variables, len(self.table)
        k, complete = max(map(len, at.values()), default=1), self.table.complete(variables)
        if self.versus is not None:
            complete &= self.versus.complete(variables)
        rows, size = np.flatnonzero(complete), max(1, _CHUNK_POINTS // points_per_row)
        found: list[Floats] = [np.empty((3, 0, k))]
        for own in (rows[start : start + size] for start in range(0, len(rows), size)):
            versus = self.versus and gradients_of(self.fitted, self.versus, own % len(self.versus))
            found.append(
                np.array(function(gradients_of(self.fitted, self.table, own), versus, confidence))
            )
        values = np.concatenate(found, axis=1)
        filled = np.full((3, n, k), np.nan, values.dtype)
        filled[:, rows] = values
        columns = {"row": np.repeat(np.arange(n), k)} | {
            name: np.tile(v, n) for name, v in at.items()
        }
        names = "estimate", "lower", "upper"
        return pd.DataFrame(columns | dict(zip(names, filled.reshape(3, -1), strict=True)))


def gradients_of(fitted: Fitted, table: Table, rows: Ints) -> Gradients:
    own = table.take(fitted.encoder.variables, rows)
    covariates = fitted.encoder.encode(own, fitted.as_strata)[0]
    return Gradients(fitted.predictor, fitted.params, covariates, fitted.distribution(own))


def _listed(values: Any, name: str) -> Any:
    if np.ndim(values) > 1 or not np.size(values):
        raise InputError(f"{name} must be one value or a list of them.")
    return np.atleast_1d(values)
