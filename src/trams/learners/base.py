"""What the learners share: a model, further variables, and ways to see what they learned."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from trams.core.arrays import Bools, Floats, Ints
from trams.core.errors import InputError, suggestion
from trams.core.predictor import Sample
from trams.data import limits
from trams.data.columns import Column, Labels, holds_text
from trams.data.copies import merged_copies
from trams.data.encoder import factor_columns
from trams.data.expressions import parse, quote
from trams.data.features import Features
from trams.data.formula import Formula, Term, parse_formula, variables_of
from trams.data.outcome import Outcome
from trams.data.rows import Rows, select_rows, units_of
from trams.data.table import Table
from trams.learners import explanations
from trams.learners.family import Family
from trams.models import hypotheses
from trams.models.base import Estimator
from trams.models.estimator import LinearEstimator
from trams.models.fitted import Fitted
from trams.models.fitting import fit_model
from trams.models.model import Columns
from trams.models.results import evidence_of
from trams.models.scope import working_weights


@dataclass(frozen=True)
class Problem:
    """The model's fit to all usable rows, with the features beside it."""

    fitted: Fitted
    rows: Rows  # whose table holds the model's variables and the features'
    features: Features
    columns: Columns
    sizes: Floats  # the rows' weights as they were given

    @cached_property
    def sample(self) -> Sample:
        return self.fitted.sample(self.rows)

    @cached_property
    def weights(self) -> Floats:
        """Which add up to what the rows are worth."""
        return np.ones(len(self.sizes)) if self.rows.weights is None else self.rows.weights

    @cached_property
    def units(self) -> Ints:
        return units_of(self.rows.table, self.rows.groups)

    @property
    def is_grouped(self) -> bool:
        return self.rows.groups is not None


@dataclass(eq=False, repr=False)
class Learner(Estimator):
    """Options of every learner.

    Parameters
    ----------
    model
        A maximum-likelihood model, such as `trams.Coxph("Surv(time, event) ~ arm")`.
    features
        The columns on which its parameters may depend. Left out, all that it does not use.
    """

    model: Any
    features: Sequence[str] | str | None = None

    _kept: ClassVar[str]  # the attribute that holds what was learned
    _takes_smooth: ClassVar[bool] = False
    _most_features: ClassVar[int] = limits.DESIGN_COLUMNS

    @abstractmethod
    def _learn(self, problem: Problem) -> Any:
        """A record with `columns`, `fitted` and `features`, and a method `check`."""

    @abstractmethod
    def _check_options_of_fit(self) -> None: ...

    @abstractmethod
    def _coefficients(self, table: Table) -> Floats: ...

    @property
    def _learned(self) -> Any:
        return self._fitted_attribute(self._kept)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Rows with a missing feature are kept. With `groups`, whole groups are drawn."""
        self._forget()
        self._check_options_of_fit()
        table = Table.of(X)
        formula, terms = self._parts(table, sample_weight, groups)
        rows = select_rows(
            table,
            formula.covariates,
            formula.response,
            y,
            weights=sample_weight,
            groups=groups,
            training=True,
        )
        named = (name for term in terms for name in variables_of(term))
        variables = list(dict.fromkeys([*formula.covariates, *named]))
        rows = replace(rows, table=table.take(variables, rows.positions), groups=rows.subjects)
        rows = rows.copy()
        features = Features.learn(terms, rows.table, self._most_features)
        if not features.names:
            raise InputError("There are no features. Name columns that hold values in features=.")
        self._places: Ints | None
        rows, self._places = merged_copies(rows) or (rows, None)
        sizes = np.ones(len(rows.table)) if rows.weights is None else rows.weights
        spec = self.model._spec()
        meaning = spec.weight_type if self._places is None else "sampling"
        rows = replace(rows, weights=working_weights(rows.weights, meaning))
        fitted = fit_model(spec, formula, replace(rows, groups=None))[0]
        text = tuple(name for name in variables if holds_text(rows.table[name]))
        by_position = self.model.formula is None and self.features is None
        columns = Columns(formula.response, tuple(variables), text, by_position)
        setattr(self, self._kept, self._learn(Problem(fitted, rows, features, columns, sizes)))
        self._training: Rows | None = rows
        return self

    def _parts(self, table: Table, *beside: Any) -> tuple[Formula, list[Term]]:
        """The model's formula, and the features as terms."""
        formula = self._model_formula(table, *beside)
        return formula, self._feature_terms(formula, table, beside)

    def _model_formula(self, table: Table, *beside: Any) -> Formula:
        if not isinstance(self.model, LinearEstimator):
            raise InputError(
                f"{type(self).__name__} takes a model such as trams.Colr('y ~ 1'), "
                f"not {self.model!r}."
            )
        formula = (
            Formula.of_columns([])
            if self.model.formula is None
            else self.model._formula(table, *beside)
        )
        formula.require_plain(type(self).__name__, self._takes_smooth)
        return formula

    def _feature_terms(self, formula: Formula, table: Table, beside: Sequence[Any]) -> list[Term]:
        response = parse(formula.response).variables if formula.response else ()
        names, known = self.features, set(table.names)
        if names is None:
            used = {
                *response,
                *formula.covariates,
                *(own for own in beside if isinstance(own, str)),
            }
            names = [name for name in table.names if name not in used]
        elif isinstance(names, str) and names not in table.names:
            terms = [term for term in parse_formula(f"~ {names}").shift if term]
            names = [text for term in terms for text in term]
        terms = []
        for name in dict.fromkeys([names] if isinstance(names, str) else map(str, names)):
            is_expression = name not in known and (name[:1] == "`" or "(" in name)
            if name not in known and not is_expression:
                raise InputError(
                    f"The data have no column {name!r}. {suggestion(name, table.names)}"
                )
            terms.append((name if is_expression else quote(name),))
        for name in {name for term in terms for name in variables_of(term)} & {*response}:
            raise InputError(f"{name!r} is in the response, so it cannot be a feature.")
        return terms

    def _formula(self, table: Table, *beside: Any) -> Formula:
        return self._parts(table, *beside)[0]

    def _factors(self, table: Table, outcome: Outcome, groups: Any) -> tuple[list[Column], Bools]:
        formula, terms = self._parts(table, groups)
        own = clone(self.model).set_params(formula=self.model.formula or "~ 1")
        factors, usable = own._factors(table, outcome, groups)
        features = factor_columns(replace(formula, shift=tuple(terms)), table)
        return factors + [column for column in features if isinstance(column, Labels)], usable

    @property
    def _columns(self) -> Columns:
        return self._learned.columns  # type: ignore[no-any-return]

    @property
    def row_counts_(self) -> dict[str, int]:
        return dict(evidence_of(self._learned.fitted).row_counts)

    def _options(self) -> dict[str, Any]:
        listed = self.features is not None and not isinstance(self.features, str | list | tuple)
        features = [*map(str, self.features)] if listed else self.features  # type: ignore[arg-type]
        return super()._options() | {"model": clone(self.model), "features": features}

    def _state(self) -> dict[str, Any]:
        return {self._kept: self._learned}

    def _restore(self, state: dict[str, Any]) -> None:
        setattr(self, self._kept, state[self._kept])
        self._training = None
        self._learned.fitted.check()
        self._learned.check()

    def _whole(self, data: Any) -> Table:
        if data is None and self._learned and self._training:
            return self._training.table
        return super()._whole(data)

    def _rows(
        self, data: Any, y: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> Rows:
        if (
            data is None
            and self._learned
            and self._training
            and y is None
            and sample_weight is None
        ):
            return replace(self._training, index=self._training.table.index, positions=None)
        return Estimator._rows(self, Estimator._whole(self, data), y, sample_weight, groups)

    def predict_coef(self, X: Any) -> pd.DataFrame:
        """Each row's own `coef_` of the model, such as its log hazard ratio of a treatment."""
        table = self._table(X)
        return pd.DataFrame(
            self._coefficients(table), table.index, self._learned.fitted.encoder.shift.names
        )

    def _scores_for_importance(
        self, rows: Rows, kept: Ints, is_training: bool
    ) -> Callable[[Table], Floats]:
        if is_training:
            raise InputError(
                "Training rows would flatter every feature. Pass held-out rows as data=."
            )
        return lambda table: self._log_likelihood(table, rows.outcome[kept], None)

    def permutation_importance(
        self, data: Any = None, y: Any = None, *, n_repeats: int = 1, random_state: Any = 0
    ) -> pd.DataFrame:
        """How far the log score falls when a feature is shuffled, on up to 2,000 rows."""
        return explanations.permutation_importance(self, data, y, n_repeats, random_state)

    def partial_dependence(
        self, feature: str, statistic: Any = "median", data: Any = None, *, values: Any = None
    ) -> "pd.Series[float]":
        """A prediction's mean over up to 200 rows, with the feature set to each of some values.

        `statistic` is "median", "mean", "risk", the name of a coefficient, or a function that turns
        the rows' distributions into a number for each.
        """
        return explanations.partial_dependence(self, feature, statistic, data, values)


def driving(split_on: Any, fitted: Fitted, family: Family) -> Bools:
    """Which of the family's parameters the splits look at."""
    chosen = np.full(family.size, split_on is None)
    for name in () if split_on is None else [split_on] if isinstance(split_on, str) else split_on:
        if name == "location":
            chosen[np.r_[0, family.slopes.stop : family.shift.start]] = True
        elif name == "shape":
            chosen[family.slopes] = True
        else:
            chosen[family.shift] |= np.isin(family.free_shift, hypotheses.chosen(fitted, name))
    if not chosen.any():
        raise InputError(
            "split_on names no free parameter. It takes 'location', 'shape' and terms."
        )
    return chosen
