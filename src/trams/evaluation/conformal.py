"""Prediction intervals whose coverage holds whether or not the model is right."""

import copy
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from trams.core.arrays import Bools, Floats
from trams.core.distribution import Distribution
from trams.core.errors import InputError, check_choice, check_level
from trams.core.seeds import seed_of
from trams.data.columns import Column, Numbers
from trams.data.encoder import are_whole
from trams.data.formula import Formula
from trams.data.outcome import Outcome, outcome_of_argument
from trams.data.resampling import hold_out
from trams.data.response import to_response
from trams.data.rows import outcome_in, same_outcome, select_rows, units_of
from trams.data.table import Table
from trams.evaluation.folds import ALWAYS_TRAIN, keeping_levels
from trams.evaluation.held_out import is_predicted
from trams.models.base import Estimator
from trams.models.model import Columns

if TYPE_CHECKING:
    from trams.display.sheet import Sections


@dataclass(eq=False, repr=False)
class Conformal(Estimator):
    """An estimator fitted to some rows, with the tails of its distributions checked on the others.

    Parameters
    ----------
    calibration_fraction
        The share of the rows, or of the `groups`, that is held out for the check.
    """

    estimator: Any
    _: KW_ONLY
    calibration_fraction: float = 0.25
    random_state: Any = 0

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """With `groups`, the coverage is for a row of a new group."""
        self._forget()
        share, table = self.calibration_fraction, Table.of(X)
        if not isinstance(share, Real) or not 0 < share < 1:
            raise InputError(f"calibration_fraction lies between 0 and 1, not at {share!r}.")
        response = self._formula(table, sample_weight, groups).response
        rows = select_rows(
            table, [], response, y, weights=sample_weight, groups=groups, training=True
        )
        weights = np.nan_to_num(rows.spread(_counts(rows.weights, len(rows.table))))
        _check_weight_type(self.estimator, sample_weight)
        units, seed = units_of(table, groups), seed_of(self.random_state)
        held = hold_out(units, weights, float(share), seed, groups is not None)[1]
        outcome = outcome_in(table, response, y, training=True)
        factors, usable = self.estimator._factors(table, outcome, groups)
        held *= usable  # so that the fit counts the incomplete rows
        folds = 1 * (held < weights)
        is_needed = keeping_levels(folds, units, factors, usable & (weights > 0)) == ALWAYS_TRAIN
        held[is_needed & (folds == 0)] = 0
        self.estimator_: Any = _fitted(
            self.estimator, table, y, sample_weight, groups, weights - held, weights == 0
        )
        self.tails_: Floats = self._tails(table, y, held, groups)
        return self

    @classmethod
    def calibrated(
        cls, model: Any, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """For a model that is already fitted, from rows that it has never seen."""
        conformal, training = cls(clone(_checked(model))), getattr(model, "_training", None)
        _check_weight_type(model, sample_weight)
        if training and same_outcome(model._rows(None).outcome, model._rows(X, y).outcome):
            raise InputError(
                "These are the model's training rows, which it fits too well to check."
            )
        conformal.estimator_ = copy.copy(model)
        conformal.tails_ = conformal._tails(model._table(X), y, sample_weight, groups)
        return conformal

    @np.errstate(all="ignore")
    def _tails(self, table: Table, y: Any, weights: Any, groups: Any) -> Floats:
        """(2, 2, rows): for each side, the sorted log tail chances and their running count."""
        rows = self.estimator_._rows(table, y, weights, groups)
        distribution = self.estimator_.predict_distribution(rows.table)
        response = to_response(rows.outcome, distribution.domain, distribution._axis, rows.table)
        limits = response.seen_within
        if np.isfinite(limits.lower).any() or np.isfinite(limits.upper).any():
            raise InputError("Truncated rows are no sample of new ones, so they cannot calibrate.")
        kept = np.flatnonzero(is_predicted(distribution))
        counts = _counts(rows.weights, len(rows.table))
        if rows.groups is not None:  # only whole groups are exchangeable, so each gives one row
            rng = np.random.default_rng(seed_of(self.random_state))
            kept = kept[np.argsort(rng.exponential(1 / counts[kept]))]
            kept, counts = kept[np.unique(rows.groups[kept], return_index=True)[1]], counts * 0 + 1
        if not kept.size:
            raise InputError("No complete row is left to calibrate on.")
        distribution, bounds = distribution._take(kept), response.observed.take(kept)
        least, most = bounds.lower[:, None], bounds.upper[:, None]
        if distribution.domain.is_discrete:  # P(Y <= y) and P(Y >= y)
            least, most = most, least
        # A censored value counts as lying as far out as it could.
        logs = np.array([distribution._logcdf(least), distribution._logsf(most)])[:, :, 0]
        order = np.argsort(logs, axis=1)
        return np.stack([np.take_along_axis(logs, order, 1), counts[kept][order].cumsum(axis=1)], 1)

    @np.errstate(all="ignore")
    def predict_interval(self, X: Any, level: float = 0.9, side: str = "both") -> pd.DataFrame:
        """Limits that hold a new row's response, ends included, with a chance of at least `level`.

        The chance is over rows like the calibration ones, not for each row. `side` may be "lower"
        or "upper" for one limit. A limit that the rows cannot support is the end of the range.
        """
        check_level(level)
        check_choice("side", side, ("both", "lower", "upper"))
        table = self._table(X)
        distribution, ends = self.predict_distribution(table), {}
        for name, (logs, counts) in zip(("lower", "upper"), self.tails_, strict=True):
            miss = (1 - level) * {"both": 0.5, name: 1.0}.get(side, 0.0)
            rank = np.floor(miss * (counts[-1] + 1) + 1e-9)
            log_p = logs[np.searchsorted(counts, rank)] if rank else -np.inf
            # A little further out, so that rounding cannot drop a tied value.
            log_p = np.array([[log_p * (1 + 1e-12) - 1e-12]])
            ends[name] = distribution.domain.decode(
                distribution._invert(log_p, name == "upper")[:, 0]
            )
        return pd.DataFrame(ends, table.index)

    @property
    def _model(self) -> Any:
        return self._fitted_attribute("estimator_")

    def _predict(self, table: Table) -> Distribution:
        return self._model.predict_distribution(table)  # type: ignore[no-any-return]

    def _episodes(self, table: Table) -> Distribution:
        return self._model._episodes(table)  # type: ignore[no-any-return]

    def summary(self, level: float = 0.95) -> "Sections":
        """The estimator's summary, and how far its own 90% intervals were off."""
        from trams.display.sheet import Sections

        model, total = self._model, self.tails_[0, 1, -1]
        below, above = (
            np.r_[0, counts][np.searchsorted(logs, np.log(0.05))] / total
            for logs, counts in self.tails_
        )
        note = (
            f"Of {total:,.0f} calibration rows, {below:.1%} may lie below the model's own 5% "
            f"quantile and {above:.1%} above its 95% quantile. predict_interval corrects for that."
        )
        own = model._summary_at(level)
        return Sections("Conformal prediction", {"Estimator": own}, (note,))

    @property
    def _columns(self) -> Columns:
        return self._model._columns  # type: ignore[no-any-return]

    @property
    def row_counts_(self) -> dict[str, int]:
        return dict(self._model.row_counts_)

    def _formula(self, table: Table, *beside: Any) -> Formula:
        return _checked(self.estimator)._formula(table, *beside)

    def _factors(self, table: Table, outcome: Outcome, groups: Any) -> tuple[list[Column], Bools]:
        return _checked(self.estimator)._factors(table, outcome, groups)

    def _options(self) -> dict[str, Any]:
        return super()._options() | {"estimator": clone(self.estimator)}

    def _state(self) -> dict[str, Any]:
        return {"estimator_": self._model, "tails_": self.tails_}

    def _attach(self, modules: Mapping[str, Any]) -> None:
        for estimator in filter(None, (self.estimator, vars(self).get("estimator_"))):
            estimator._attach(modules)


def _checked(estimator: Any) -> Estimator:
    if not isinstance(estimator, Estimator):
        raise InputError(f"Conformal takes a trams estimator of one response, not {estimator!r}.")
    return estimator


def _check_weight_type(estimator: Any, weights: Any) -> None:
    meanings = (v for name, v in estimator.get_params().items() if name.endswith("weight_type"))
    if weights is not None and "sampling" in meanings:
        raise InputError("Conformal takes only weights that count rows, and no sampling weights.")


def _counts(weights: Floats | None, n_rows: int) -> Floats:
    if weights is not None and not are_whole(weights):
        raise InputError("Conformal takes only weights that count rows, as whole numbers.")
    return np.ones(n_rows) if weights is None else weights


def _fitted(
    estimator: Any,
    table: Table,
    y: Any,
    weights: Any,
    groups: Any,
    kept: Floats,
    is_incomplete: Bools,
) -> Any:
    if isinstance(weights, str):  # by name again, so that a dot in the formula skips it
        return clone(estimator).fit(table.replacing(weights, Numbers(kept)), y, weights, groups)
    if weights is not None:
        return clone(estimator).fit(table, y, kept, groups)
    rows = np.flatnonzero((kept > 0) | is_incomplete)
    own_y = None if y is None else outcome_of_argument(y)[rows]
    own_groups = (
        groups if groups is None or isinstance(groups, str) else units_of(table, groups)[rows]
    )
    return clone(estimator).fit(table.only(rows), own_y, None, own_groups)
