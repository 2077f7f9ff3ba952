"""What can be asked of a maximum-likelihood fit: covariances, intervals, tests and bands."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from trams.core.errors import InputError, check_choice, check_count, check_jobs
from trams.core.seeds import seed_of
from trams.data import limits
from trams.data.rows import Rows, reweighted, select_rows
from trams.data.table import Table
from trams.inference.chi_squared import ChiSquaredTest
from trams.inference.functionals import index_of_shift
from trams.inference.optimum import Optimum
from trams.models import hypotheses, refits, results
from trams.models.bands import Predictions
from trams.models.base import Estimator
from trams.models.bootstrap import Bootstrap, bootstrap
from trams.models.contrasts import Contrasts
from trams.models.fitted import Fitted
from trams.models.fitting import Training
from trams.models.given import with_values


class InferenceMethods(Estimator):
    """Methods that need rows take `data`, which after `fit` defaults to the training rows.

    With `data` go any `y`, `sample_weight` and `groups`, as they went to `fit`.
    """

    _training: Training | None

    @property
    def _fitted(self) -> Fitted:
        return self._fitted_attribute("fitted_")

    def _whole(self, data: Any) -> Table:
        if data is None and self._fitted and self._training:
            return self._training.whole
        return super()._whole(data)

    def _rows(
        self, data: Any, y: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Rows:
        fitted, whole = self._fitted, self._whole(data)
        if data is not None or self._training is None:
            variables = fitted.variables()
            return select_rows(
                whole, variables, fitted.response, y, weights=sample_weight, groups=groups
            )
        if y is not None or groups is not None:
            raise InputError("y and groups belong to a table. Pass it as data=.")
        rows = self._training.rows
        return rows if sample_weight is None else reweighted(rows, whole, sample_weight)

    def _training_rows(self, data: Any, beside: dict[str, Any]) -> Rows:
        _check_beside(beside)
        results.information_of(self._fitted)  # refuses weights of unknown meaning
        if results.evidence_of(self._fitted).is_margin:
            raise InputError(
                "This model is a margin of a joint fit, so it cannot be refitted alone. It has "
                "Wald's tests and intervals, which are the sandwich's under weight_type='sampling'."
            )
        rows = self._rows(data, **beside)
        if data is not None or beside:
            refits.check_training_rows(self._fitted, rows)
        return rows

    def _optimum(self, data: Any, beside: dict[str, Any]) -> Optimum:
        return refits.optimum_of(self._fitted, self._training_rows(data, beside))

    def _holding(self, fitted: Fitted) -> Self:
        model = copy.copy(self)
        model.fitted_ = fitted
        return model

    def with_params(self, params: Any) -> Self:
        """A copy with some of `params_` at other values, to predict, score or simulate from."""
        return self._holding(with_values(self._fitted, params))

    def _at(self, params: Any) -> Fitted:
        return self._fitted if params is None else with_values(self._fitted, params)

    def loglik(
        self, data: Any = None, y: Any = None, sample_weight: Any = None, *, params: Any = None
    ) -> float:
        """The log-likelihood of the complete rows, at other data, weights or parameters."""
        return refits.log_likelihood(self._at(params), self._rows(data, y, sample_weight))

    def residuals(
        self, data: Any = None, y: Any = None, *, params: Any = None
    ) -> "pd.Series[float]":
        """Each row's score for α in F(h - α), unweighted; NaN for a row that was left out."""
        rows = self._rows(data, y)
        return pd.Series(rows.spread(results.residuals(self._at(params), rows)), rows.index)

    def estfun(
        self, data: Any = None, y: Any = None, sample_weight: Any = None, *, params: Any = None
    ) -> pd.DataFrame:
        """Each row's score for `params_`, times any weight given here; NaN for a row left out."""
        rows, fitted = self._rows(data, y, sample_weight), self._at(params)
        scores = results.scores(fitted, rows)
        if sample_weight is not None and rows.weights is not None:
            scores *= rows.weights[:, None]
        return pd.DataFrame(rows.spread(scores), rows.index, fitted.free_names)

    def vcov(
        self, kind: str | None = None, cluster: Any = None, data: Any = None, **beside: Any
    ) -> pd.DataFrame:
        """The covariance of `params_`: from the "hessian", the "sandwich", or else that of `se_`.

        `cluster`, a column or its name, makes the sandwich clustered. It defaults to the `groups`.
        """
        fitted, kind = self._fitted, "sandwich" if kind is None and cluster is not None else kind
        information = results.information_of(fitted)
        _check_beside(beside)
        if kind is not None:
            check_choice("kind", kind, ("hessian", "sandwich"))
        if kind == "hessian":
            if cluster is not None:
                raise InputError("cluster belongs to kind='sandwich'.")
            if information.meat is not None and results.evidence_of(fitted).total_weight:
                raise InputError("Under sampling weights only the sandwich is a covariance.")
            information = replace(information, meat=None)
        elif kind and (cluster is not None or information.meat is None):
            rows = self._training_rows(data, beside)
            clusters = rows.groups
            if cluster is not None:
                clusters = refits.cluster_codes(self._whole(data), rows, cluster)
            information = refits.sandwich(fitted, rows, clusters)
        covariance = information.covariance(fitted.free_jacobian())
        return pd.DataFrame(covariance, fitted.free_names, fitted.free_names)

    def confint(
        self,
        method: str = "wald",
        level: float = 0.95,
        data: Any = None,
        *,
        terms: Any = None,
        vcov: Any = None,
        **beside: Any,
    ) -> pd.DataFrame:
        """Intervals for `coef_` or for `terms`, by the method "wald", "profile" or "score".

        Wald's can take another covariance, such as `vcov(cluster=...)` or a bootstrap's.
        """
        if isinstance(method, float):
            raise InputError(f"Name the level, as in confint(level={method}).")
        _check_method(method, ("wald", "profile", "score"), vcov, beside)
        fitted = self._fitted
        which = (
            np.arange(len(fitted.predictor.shift))
            if terms is None
            else hypotheses.chosen(fitted, terms)
        )
        ends = ["lower", "upper"]
        if method == "wald":
            return results.coefficient_table(fitted, level, vcov).iloc[which][ends]
        found = hypotheses.refitted_limits(
            fitted, self._optimum(data, beside), which, method, level
        )
        return pd.DataFrame(found, [fitted.coefficient_names[i] for i in which], ends)

    def test(
        self,
        hypothesis: Any = None,
        method: str = "wald",
        data: Any = None,
        *,
        vcov: Any = None,
        **beside: Any,
    ) -> ChiSquaredTest:
        """A "wald", "lr" or "score" test that coefficients are 0; by default, that all are.

        `hypothesis` names a term or a coefficient, lists several, or maps them to other values.
        """
        _check_method(method, ("wald", "lr", "profile", "score"), vcov, beside)
        fitted = self._fitted
        if method != "wald":
            return hypotheses.refitted_test(fitted, self._optimum(data, beside), hypothesis, method)
        return hypotheses.wald_test(fitted, hypothesis, vcov)

    def contrast(
        self,
        matrix: Any = None,
        level: float = 0.95,
        *,
        pairwise: str | None = None,
        simultaneous: bool = True,
        vcov: Any = None,
    ) -> pd.DataFrame:
        """Combinations of `coef_`, with intervals and p-values that hold for all of them at once.

        Give a matrix; sums of names, such as "a + a:b"; a mapping of labels to those; or a factor
        whose levels to compare `pairwise`.
        """
        if (matrix is None) == (pairwise is None):
            raise InputError("Give either contrasts or a factor as pairwise=.")
        fitted = self._fitted
        own = (
            Contrasts.of(fitted, matrix)
            if pairwise is None
            else Contrasts.pairwise(fitted, pairwise)
        )
        return own.table(fitted, results.coefficient_covariance(fitted, vcov), level, simultaneous)

    def proportionality_test(
        self, data: Any = None, *, degree: int | None = None, **beside: Any
    ) -> pd.DataFrame:
        """Score tests of proportional hazards or odds: for each shift term, and for all.

        The alternative is an effect that follows a polynomial of this `degree` along the baseline
        CDF: by default a line, and for levels up to a cubic.
        """
        return hypotheses.proportionality_table(self._fitted, self._optimum(data, beside), degree)

    def bootstrap(
        self,
        n_resamples: int = 999,
        kind: str = "case",
        random_state: Any = None,
        *,
        n_jobs: int | None = None,
        data: Any = None,
        **beside: Any,
    ) -> Bootstrap:
        """Refit to resampled rows or groups ("case"), or to drawn responses ("parametric")."""
        check_count("n_resamples", n_resamples, 2, limits.BOOTSTRAP_SAMPLES)
        check_choice("kind", kind, ("case", "parametric"))
        check_jobs(n_jobs)
        rows, seed = self._training_rows(data, beside), seed_of(random_state)
        return bootstrap(
            self._fitted, rows, kind, n_resamples, seed, n_jobs, copy.copy(self)._holding
        )

    def _predictions(self, new: Any, versus: Any, level: float) -> Predictions:
        if self._fitted.random and self._fitted.random.effects != "zero":
            raise InputError(
                "A mixed model has limits for a group whose effects are 0. Ask "
                "model.with_effects('zero') for them, or bootstrap any other prediction."
            )
        other = None if versus is None else self._table(versus)
        return Predictions(self._fitted, self._table(new), other, level)

    def confband(
        self,
        new: Any,
        y: Any = None,
        quantity: str = "sf",
        level: float = 0.95,
        *,
        simultaneous: bool = False,
        versus: Any = None,
        given_survival: Any = None,
    ) -> pd.DataFrame:
        """Each row's curve with its limits, pointwise or `simultaneous` over the values of y.

        `quantity` names a method of the distribution. With `versus`, one row or one for each, the
        result is for the difference from that row's curve. With `given_survival`, a time, it is
        for rows that have lasted that long.
        """
        return self._predictions(new, versus, level).curve(
            y, quantity, simultaneous, given_survival
        )

    def quantile_interval(
        self, new: Any, p: Any = 0.5, level: float = 0.95, *, versus: Any = None
    ) -> pd.DataFrame:
        """Each row's quantiles with confidence limits, or their differences from `versus`."""
        return self._predictions(new, versus, level).quantiles(p)

    def restricted_mean_interval(
        self, new: Any, horizon: Any, level: float = 0.95, *, versus: Any = None
    ) -> pd.DataFrame:
        """Each row's E[min(Y, horizon)] with confidence limits, or its difference from `versus`."""
        return self._predictions(new, versus, level).restricted_means(horizon)

    def probabilistic_index(
        self, new: Any = None, versus: Any = None, level: float = 0.95
    ) -> pd.DataFrame:
        """The chance that a row's response exceeds that of `versus`, with ties counting half.

        Without rows, it is for one unit more of each shift column, before any rounding to levels.
        """
        if (new is None) != (versus is None):
            raise InputError("Give both new and versus, or neither.")
        if new is not None:
            return self._predictions(new, versus, level).probabilistic_index()
        predictor = self._fitted.predictor
        if len(predictor.scale):
            raise InputError(
                "With a scale part the index depends on the rows. Give new and versus."
            )
        table = results.coefficient_table(self._fitted, level)[["estimate", "lower", "upper"]]
        shifts = (
            -predictor.sign * table.to_numpy()[:, [0, 2, 1] if predictor.sign > 0 else [0, 1, 2]]
        )
        return pd.DataFrame(index_of_shift(predictor.link, shifts), table.index, table.columns)


def _check_beside(beside: dict[str, Any]) -> None:
    for name in beside:
        check_choice("argument", name, ("y", "sample_weight", "groups"))


def _check_method(method: str, choices: tuple[str, ...], vcov: Any, beside: dict[str, Any]) -> None:
    check_choice("method", method, choices)
    _check_beside(beside)
    if vcov is not None and method != "wald":
        raise InputError("vcov belongs to method='wald'.")
