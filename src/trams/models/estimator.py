"""The maximum-likelihood estimator behind every named model."""

import os
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from trams.core.arrays import Bools
from trams.core.distribution import Distribution
from trams.core.errors import InputError, NotTrainingRowsError
from trams.core.newton import Convergence
from trams.data.atomic import write_atomically
from trams.data.columns import Column
from trams.data.encoder import factor_columns
from trams.data.formula import Formula, formula_for, parse_formula
from trams.data.outcome import Outcome
from trams.data.response import is_categorical
from trams.data.rows import select_rows
from trams.data.table import Table, is_partitioned
from trams.models import results
from trams.models.fitted import Fitted
from trams.models.fitting import Training, fit_model, with_likelihood_ratio
from trams.models.given import model_from_params
from trams.models.model import Columns
from trams.models.partitioned.fitting import fit_partitions
from trams.models.spec import Spec, checked_spec
from trams.models.term_methods import TermMethods

if TYPE_CHECKING:
    from trams.display.summary import Summary


@dataclass(eq=False, repr=False)
class LinearEstimator(TermMethods):
    """Options of every model.

    Parameters
    ----------
    formula
        `response | interacting ~ shift | scale`. Without one, `fit(X, y)` shifts by every column.
    fixed
        Parameters to hold at given values, by their names in `params_`.
    center
        With a scale part, whether the shift's columns are centred at their training means.
    weight_type
        What `sample_weight` means: "frequency" for counts of rows, "sampling" for survey or
        inverse-probability weights. Errors and tests of a weighted fit need it.
    max_iter
        The most Newton steps.
    n_nodes
        Quadrature nodes along each random effect; 1 is Laplace's approximation. Left out, as many
        as the log-likelihood needs to settle.
    """

    formula: str | None = None
    _: KW_ONLY
    fixed: Mapping[str, float] | None = None
    center: bool = True
    weight_type: str | None = None
    max_iter: int = 200
    n_nodes: int | None = None

    @abstractmethod
    def _model(self) -> dict[str, Any]:
        """The title, link, sign and whatever else of a `Spec` the model's name settles."""

    def _spec(self) -> Spec:
        options = {
            name: value for name, value in vars(self).items() if name in Spec.__annotations__
        }
        return checked_spec(**(options | self._model()))

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit by maximum likelihood, leaving out rows with a missing value.

        `sample_weight` and `groups` are arrays or column names. `groups` names each row's subject
        or cluster, which sandwich errors then respect.
        """
        self._forget()
        if is_partitioned(X):
            return self._fit_partitions(X, y, sample_weight, groups)
        spec, table = self._spec(), Table.of(X)
        formula = self._formula(table, sample_weight, groups)
        rows = select_rows(
            table,
            formula.covariates,
            formula.response,
            y,
            weights=sample_weight,
            groups=groups,
            training=True,
        )
        self.fitted_, start = fit_model(spec, formula, rows)
        # Copied last, the rows take the memory that the fit's blocks have left.
        self._training = Training(rows.copy(), start, table.detached())
        return self

    def _fit_partitions(self, frame: Any, y: Any, weights: Any, groups: Any) -> Self:
        formula = self._formula(Table.of(frame._meta), weights, groups)
        self.fitted_ = fit_partitions(self._spec(), formula, frame, y, weights, groups)
        self._training = None
        return self

    def _formula(self, table: Table, *beside: Any) -> Formula:
        return formula_for(self.formula, table.names, beside)

    def _factors(self, table: Table, outcome: Outcome, groups: Any) -> tuple[list[Column], Bools]:
        formula = self._formula(table, groups)
        factors = factor_columns(formula, table)
        if self._spec().basis == "ordinal" or is_categorical(outcome):
            factors += outcome.columns.values()
        return factors, table.complete(formula.covariates)

    @property
    def _columns(self) -> Columns:
        fitted = self._fitted
        variables = tuple(fitted.variables(fitted.random.effects if fitted.random else "zero"))
        text = tuple(name for name in fitted.encoder.text_variables if name in variables)
        return Columns(fitted.response, variables, text, self.formula is None)

    @classmethod
    def from_params(
        cls,
        formula: str,
        params: Mapping[str, float],
        *,
        levels: Mapping[str, Sequence[Any]] | None = None,
        ranges: Mapping[str, tuple[float, float]] | None = None,
        **options: Any,
    ) -> Self:
        """A model with the given parameters, named as in `params_`, to predict or simulate from.

        `levels` lists the levels of each factor and of an ordinal response, and `ranges` the range
        of each numeric interacting variable. Other variables are numbers.
        """
        model = cls(formula, **options)
        model.fitted_ = model_from_params(
            model._spec(), parse_formula(formula), params, levels or {}, ranges or {}
        )
        model._training = None
        return model

    def _tested(self) -> Fitted:
        """The fitted model with its likelihood-ratio test, which costs a second fit."""
        if self._fitted.evidence and self._training is not None:
            self.fitted_ = with_likelihood_ratio(self.fitted_, self._training)
        return self.fitted_

    def _state(self) -> dict[str, Any]:
        return {"fitted": self._tested()}

    def _restore(self, state: dict[str, Any]) -> None:
        self.fitted_, self._training = state["fitted"], None
        if self.formula is not None:
            parse_formula(self.formula, self.fitted_.variables())
        self.fitted_.check()

    def _predict(self, table: Table) -> Distribution:
        fitted = self._fitted
        distribution = fitted.distribution(table)
        return fitted.random.added_to(distribution, table) if fitted.random else distribution

    def _to_draw_from(self, table: Table, size: int, rng: np.random.Generator) -> Distribution:
        random = self._fitted.random
        if (
            random is None
            or random.effects == "zero"
            or not {*random.variables()} <= {*table.names}
        ):
            return super()._to_draw_from(table, size, rng)
        own = self._fitted.distribution(table)._take(np.arange(len(table)).repeat(size))
        return replace(own, shift=own.shift + random.drawn(table, size, rng).ravel())

    def _episodes(self, table: Table) -> Distribution:
        fitted = self._fitted
        if fitted.random is None:
            return fitted.distribution(table)
        has_slopes = any(design.slope_variables for design in fitted.random.designs)
        if has_slopes and fitted.random.effects in ("predictive", "marginal"):
            raise InputError(
                "A path cannot average over random slopes. Ask model.with_effects('conditional') "
                "for a known group, or model.with_effects('zero')."
            )
        return fitted.random.added_to(fitted.distribution(table), table, as_mixture=True)

    @property
    def params_(self) -> "pd.Series[float]":
        """Every free parameter: θ, then the shift's coefficients, the scale's and any spreads."""
        return pd.Series(self._fitted.free_values, self._fitted.free_names)

    @property
    def coef_(self) -> "pd.Series[float]":
        """The shift's coefficients, fixed ones too."""
        fitted = self._fitted
        return pd.Series(fitted.values[fitted.shift_part], fitted.encoder.shift.names, copy=True)

    @property
    def scale_coef_(self) -> "pd.Series[float]":
        fitted = self._fitted
        return pd.Series(fitted.values[fitted.scale_part], fitted.encoder.scale.names, copy=True)

    @property
    def se_(self) -> "pd.Series[float]":
        """The standard errors of `coef_`; NaN for a fixed coefficient."""
        names = self._fitted.encoder.shift.names
        return pd.Series(results.coefficient_errors(self._fitted)[: len(names)], names)

    @property
    def loglik_(self) -> float:
        """The log-likelihood on the response's own scale, without any penalty."""
        return results.evidence_of(self._fitted).loglik

    @property
    def df_(self) -> float:
        """The number of free parameters; under a penalty, the effective number."""
        return results.evidence_of(self._fitted).df

    @property
    def aic_(self) -> float:
        return 2 * (self.df_ - self.loglik_)

    @property
    def convergence_(self) -> Convergence:
        return results.evidence_of(self._fitted).convergence

    @property
    def row_counts_(self) -> dict[str, int]:
        """The rows used, by kind, and those left out as "missing" or for "zero weight"."""
        return dict(results.evidence_of(self._fitted).row_counts)

    def summary(self, level: float = 0.95) -> "Summary":
        """The model, its rows, its coefficients with intervals, and its fit. Print it."""
        from trams.display.summary import summarise

        return summarise(self._tested(), self.formula, level)

    def report(  # type: ignore[override]
        self,
        path: str | os.PathLike[str],
        data: Any = None,
        *,
        by: str | None = None,
        at: Any = None,
        times: Any = None,
        title: str | None = None,
        level: float = 0.95,
        **beside: Any,
    ) -> None:
        """Write one self-contained HTML page: the data's counts, the model, effects and checks.

        Its curves compare the values of the variable `by`; left out, of the shift's first one.
        `at` holds values for other variables, and `times` those of the response to tabulate.
        """
        from trams.display.report import report_page  # Matplotlib is slow to import

        try:
            rows = self._training_rows(data, beside)
        except NotTrainingRowsError as error:
            hint = "For other rows, use validation_report, or on the command line --validate."
            raise InputError(f"{error} {hint}") from None
        page = report_page(self, rows, by, at, times, title, level)
        write_atomically(path, page.encode())
