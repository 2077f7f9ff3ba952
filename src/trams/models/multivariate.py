"""Several outcomes, each with a model of its own, joined by a Gaussian copula."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import scipy.linalg
from sklearn.base import clone

from trams.core.arrays import Floats
from trams.core.copula.dependence import root_of
from trams.core.errors import FormulaError, InputError, check_count, quoted
from trams.core.newton import Convergence
from trams.data import limits
from trams.data.expressions import parse
from trams.data.formula import Formula, parse_formula
from trams.data.outcome import Outcome, response_name
from trams.data.rows import Rows, chained_episodes, outcome_in, select_rows
from trams.data.table import Table, is_partitioned
from trams.models import results
from trams.models.base import mean_score
from trams.models.estimator import LinearEstimator
from trams.models.fitting import fit_model
from trams.models.joint_distribution import JointDistribution
from trams.models.joint_fitting import Dependence, fit_jointly
from trams.models.model import Columns, Model
from trams.models.partitioned import prediction

if TYPE_CHECKING:
    from trams.display.sheet import Sections

_NUDGE = 1e-6


@dataclass(eq=False, repr=False)
class Multivariate(Model):
    """The margins and the correlations of their normal scores, fitted together.

    Parameters
    ----------
    margins
        Maximum-likelihood models, in a list or in a mapping that names their outcomes.
    correlation
        Terms on which the correlations depend, such as "~ age + sex".
    """

    margins: Any
    correlation: str = "~ 1"
    _: KW_ONLY
    max_iter: int = 100

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Rows with a missing value are left out. `y` is a list with each margin's response."""
        self._forget()
        check_count("max_iter", self.max_iter)
        templates, table = self._templates(), Table.of(X)
        responses = [own._formula(table).response for own in templates]
        used = [name for own in responses if own for name in parse(own).variables]
        formulas = [own._formula(table, sample_weight, groups, *used) for own in templates]
        terms = self._terms()
        if any(own.random for own in formulas):
            raise FormulaError("A margin takes no random effects.")
        for name in {name for own in (*formulas, terms) for name in own.covariates} & {*used}:
            raise InputError(f"{name!r} is in a response, so it cannot be a term. Use conditional.")
        given = self._given(y)
        outcomes = [
            outcome_in(table, *own, training=True) for own in zip(responses, given, strict=True)
        ]
        if any(chained_episodes(own) is not None for own in outcomes):
            raise InputError(
                "A joint model needs one row for each subject, but these are episodes."
            )
        variables = list(dict.fromkeys(v for own in (*formulas, terms) for v in own.covariates))
        shared = _shared_rows(table, variables, outcomes, sample_weight, groups)
        kept = slice(None) if shared.positions is None else shared.positions
        rows = [replace(shared, outcome=own[kept]) for own in outcomes]
        specs = [own._spec() for own in templates]
        meanings = {spec.weight_type for spec in specs} - {None}
        if len(meanings) > 1:
            raise InputError("The margins share their weights, so give them one weight_type.")
        specs = [replace(spec, weight_type=next(iter(meanings), None)) for spec in specs]
        alone = [fit_model(*own)[0] for own in zip(specs, formulas, rows, strict=True)]
        names = self._names(responses, outcomes)
        fits, dependence = fit_jointly(names, alone, rows, terms.shift, shared.table, self.max_iter)
        margins = [clone(own)._holding(fitted) for own, fitted in zip(templates, fits, strict=True)]
        for margin in margins:
            margin._training = None
        self.margins_: dict[str, Any] = dict(zip(names, margins, strict=True))
        self.dependence_ = dependence
        return self

    def _templates(self) -> list[LinearEstimator]:
        own = list(self.margins.values()) if isinstance(self.margins, Mapping) else self.margins
        is_valid = isinstance(own, list | tuple) and all(
            isinstance(m, LinearEstimator) for m in own
        )
        if not is_valid or len(own) < 2:
            raise InputError(
                "Multivariate takes a list of two or more models such as trams.BoxCox('y ~ x'), "
                f"not {self.margins!r}."
            )
        limits.check_limit("outcomes", len(own), limits.OUTCOMES)
        return list(own)

    def _terms(self) -> Formula:
        text = self.correlation
        terms = parse_formula(f"~ {text}" if isinstance(text, str) and "~" not in text else text)
        terms.require_plain("The correlation")
        if terms.response or terms.interacting != ((),) or any(terms.scale) or terms.offsets:
            raise FormulaError(f"correlation holds only terms, as in '~ age', not {text!r}.")
        return terms

    def _names(
        self, responses: Sequence[str | None], outcomes: Sequence[Outcome]
    ) -> tuple[str, ...]:
        if isinstance(self.margins, Mapping):
            return tuple(map(str, self.margins))
        pairs = list(zip(responses, outcomes, strict=True))
        names = [response_name(source) if source else own.label for source, own in pairs]
        if len(set(names)) == len(names):
            return tuple(names)
        if not any(responses):
            return tuple(f"y{j}" for j in range(len(names)))
        raise InputError(f"The outcomes {quoted(names)} need names of their own. Pass a mapping.")

    @property
    def _dependence(self) -> Dependence:
        return self._fitted_attribute("dependence_")  # type: ignore[no-any-return]

    @property
    def _columns(self) -> Columns:
        design, every = self._dependence.design, [own._columns for own in self.margins_.values()]
        text = [
            f.variables[0]
            for f in design.factors
            if f.name in f.variables and isinstance((f.levels or [0])[0], str)
        ]
        return Columns.joined(None, [*every, Columns(None, (*design.variables,), (*text,), False)])

    @property
    def _response_variables(self) -> list[str]:
        return [name for own in self.margins_.values() for name in own._response_variables]

    def _given(self, y: Any) -> list[Any]:
        return _listed(y, len(self._templates()))

    def _draws(
        self, table: Table, size: int, rng: np.random.Generator, follow_up: Any
    ) -> dict[str, Any]:
        if follow_up is not None:
            raise InputError("follow_up is for a model of one time.")
        return {
            name: own.to_numpy()
            for name, own in self.predict_distribution(table).sample(size, rng).items()
        }

    def _fisher(self, table: Table) -> tuple[Floats, Floats]:
        """Each row's columns of the correlation's terms, or one for all; and its Fisher's z."""
        dependence, variables = self._dependence, self._dependence.design.variables
        rows = np.flatnonzero(table.complete(variables))
        columns = np.ones((1, 1))
        if variables:
            columns = np.full((dependence.coefficients.shape[1], len(table)), np.nan)
            columns[:, rows] = dependence.columns(table.take(variables, rows))
        return columns, (dependence.coefficients @ columns).T

    def predict_distribution(self, X: Any) -> JointDistribution:
        """Each row's joint distribution. The responses need not be among the columns."""
        table, names = self._table(X), self._dependence.names
        margins = [own._fitted.distribution(table) for own in self.margins_.values()]
        fisher = self._fisher(table)[1]
        missing = 0 * (fisher[:, 0] + sum(own.shift for own in margins))
        margins = [replace(own, shift=own.shift + missing) for own in margins]
        return JointDistribution(names, margins, root_of(np.nan_to_num(fisher), len(names)))

    def predict(self, X: Any) -> pd.DataFrame:
        """Each outcome's median."""
        if is_partitioned(X):
            return prediction.predictions(self, X)
        joint, index = self.predict_distribution(X), self._table(X).index
        return pd.DataFrame({name: joint.marginal(name).median() for name in joint.names}, index)

    def score_samples(self, X: Any, y: Any = None) -> Floats:
        """Each row's joint log-likelihood; NaN for a row with a missing value."""
        if is_partitioned(X):
            return prediction.scores(self, X, y)
        table, given = self._table(X), self._given(y)
        outcomes = {
            name: margin._outcome(table, own)
            for (name, margin), own in zip(self.margins_.items(), given, strict=True)
        }
        return self.predict_distribution(table).logpdf(outcomes)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean joint log-likelihood of the complete rows. Higher is better."""
        if is_partitioned(X):
            return prediction.mean_score(self, X, y, sample_weight)
        values = self.score_samples(X, y)
        rows = select_rows(self._table(X), [], None, np.zeros(len(values)), weights=sample_weight)
        return mean_score(
            values if rows.positions is None else values[rows.positions], rows.weights
        )

    def _correlations(self, columns: Floats, level: float) -> pd.DataFrame:
        dependence = self._dependence
        size, own = len(dependence.names), dependence.coefficients
        j, k = np.tril_indices(size, -1)

        def scaled(fisher: Floats) -> Floats:
            root = root_of(fisher, size)
            return np.arctanh((root @ root.mT)[:, j, k])

        fisher = (own @ columns).T
        slopes = [
            (scaled(fisher + d) - scaled(fisher - d)) / (2 * _NUDGE)
            for d in _NUDGE * np.eye(len(j))
        ]
        lines = np.einsum("anp,cn->npac", slopes, columns).reshape(-1, own.size)
        errors = np.sqrt(((lines @ self._covariance()) * lines).sum(axis=1))
        table = results.wald_table(pd.Series(scaled(fisher).ravel()), errors, level)
        table[["estimate", "lower", "upper"]] = np.tanh(table[["estimate", "lower", "upper"]])
        table["se"] *= 1 - table["estimate"] ** 2
        labels = {"row": np.arange(len(fisher)).repeat(len(j)), "pair": self._pairs * len(fisher)}
        return pd.DataFrame(labels).join(table)

    def predict_correlation(self, X: Any, level: float = 0.95) -> pd.DataFrame:
        """A tidy table of each row's correlations, with their confidence limits."""
        table = self._table(X)
        columns = self._fisher(table)[0]
        every = np.broadcast_to(columns, (len(columns), len(table)))
        return self._correlations(every, level).drop(columns=["z", "p"])

    @property
    def _pairs(self) -> list[str]:
        names = self._dependence.names
        return [
            f"{names[k]}, {names[j]}" for j, k in zip(*np.tril_indices(len(names), -1), strict=True)
        ]

    @property
    def _information(self) -> Any:
        first = self._dependence.names[0]
        results.information_of(self.margins_[first]._fitted)  # refuses weights of unknown meaning
        return self._dependence.information

    def _covariance(self) -> Floats:
        own = np.arange(len(self._information.free))[-self._dependence.coefficients.size :]
        return self._information.covariance_of(own)  # type: ignore[no-any-return]

    @property
    def correlation_(self) -> pd.DataFrame:
        """Of the normal scores. With terms, it is that at the means of their columns."""
        dependence = self._dependence
        root = root_of(dependence.coefficients[:, :1].T, len(dependence.names))[0]
        matrix = root @ root.T
        np.fill_diagonal(matrix, 1.0)
        return pd.DataFrame(matrix, list(dependence.names), list(dependence.names))

    @property
    def correlation_coef_(self) -> "pd.Series[float]":
        """On Fisher's z. A pair's correlation is partial, given the outcomes before both."""
        dependence = self._dependence
        columns = ["Intercept", *dependence.design.names]
        names = [f"cor({pair}): {column}" for pair in self._pairs for column in columns]
        return pd.Series(dependence.to_user @ dependence.coefficients.ravel(), names)

    @property
    def params_(self) -> "pd.Series[float]":
        """Each margin's `params_` after its outcome's name, and then `correlation_coef_`."""
        last = self.correlation_coef_
        return pd.concat(
            [*(m.params_.add_prefix(f"{n}: ") for n, m in self.margins_.items()), last]
        )

    def vcov(self) -> pd.DataFrame:
        """The covariance of `params_`."""
        names = self.params_.index
        parts = [own._fitted.free_jacobian() for own in self.margins_.values()]
        jacobian = scipy.linalg.block_diag(*parts, self._dependence.to_user)
        return pd.DataFrame(self._information.covariance(jacobian), names, names)

    @property
    def loglik_(self) -> float:
        return self._dependence.loglik

    @property
    def df_(self) -> float:
        return self._dependence.df

    @property
    def aic_(self) -> float:
        return 2 * (self.df_ - self.loglik_)

    @property
    def convergence_(self) -> Convergence:
        return self._dependence.convergence

    def summary(self, level: float = 0.95) -> "Sections":
        """The correlations and each margin, with intervals from the joint fit. Print it."""
        from trams.display.joint_summary import joint_summary

        dependence = self._dependence
        at_means = self._correlations(np.eye(dependence.coefficients.shape[1], 1), level)
        errors = np.sqrt(
            (dependence.to_user @ self._covariance() @ dependence.to_user.T).diagonal()
        )
        coefficients = results.wald_table(self.correlation_coef_, errors, level)
        margins = {name: own.summary(level) for name, own in self.margins_.items()}
        return joint_summary(dependence, at_means.set_index("pair"), coefficients, margins)

    def _options(self) -> dict[str, Any]:
        return super()._options() | {"margins": clone(self).margins}

    def _state(self) -> dict[str, Any]:
        return {"dependence_": self._dependence, "margins_": self.margins_}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._terms()
        if not np.isfinite(self.params_).all() or tuple(self.margins_) != self._dependence.names:
            raise ValueError("its correlations do not match its margins")


def _listed(y: Any, n_margins: int) -> list[Any]:
    if y is None:
        return [None] * n_margins
    if isinstance(y, pd.DataFrame):
        y = [y[name] for name in y]
    elif isinstance(y, np.ndarray) and y.ndim == 2:
        y = list(y.T)
    if not isinstance(y, list | tuple) or len(y) != n_margins:
        raise InputError(f"y must be a list of {n_margins} responses, or have as many columns.")
    return list(y)


def _shared_rows(
    table: Table, variables: list[str], outcomes: Sequence[Outcome], weights: Any, groups: Any
) -> Rows:
    """Under one mask, for which a stand-in response is missing wherever any outcome is."""
    is_missing = np.logical_or.reduce([own.missing() for own in outcomes])
    stand_in = np.where(is_missing, np.nan, 0.0)
    return select_rows(
        table, variables, None, stand_in, weights=weights, groups=groups, training=True
    )
