"""The lasso, ridge regression and the elastic net, on chosen terms of any model's shift."""

import copy
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from trams.core.arrays import Floats
from trams.core.distribution import Distribution
from trams.core.domain import as_floats
from trams.core.errors import InputError, check_choice, check_count, listing, suggestion
from trams.core.seeds import seed_of
from trams.data import limits
from trams.data.expressions import parse
from trams.data.formula import Formula, Term, parse_formula
from trams.data.table import Table
from trams.learners.base import Learner, Problem
from trams.learners.path import Path, PathOptions, fit_path

if TYPE_CHECKING:
    from trams.display.learner_summary import PathSummary


@dataclass(eq=False, repr=False)
class PenalisedModel(Learner):
    """Options of the penalised models.

    Parameters
    ----------
    features
        The terms to penalise, in the model's shift or not. Left out, all of its shift, or if it has
        none, every column that it does not use.
    unpenalised
        Terms of the shift to leave free, such as a treatment.
    alpha
        The penalty's strength. Left out, the cross-validated log score chooses it.
    alphas
        The path's strengths, or how many.
    cv
        The number of folds. With `groups`, whole groups are held out.
    rule
        "best", or "1se" for the strongest penalty within one standard error of the best score.
    """

    _: KW_ONLY
    unpenalised: Sequence[str] | str | None = None
    alpha: float | None = None
    alphas: Any = 100
    cv: int = 5
    rule: str = "best"
    random_state: Any = 0
    progress: bool | None = None

    _kept: ClassVar[str] = "path_fit_"
    _takes_smooth: ClassVar[bool] = True
    _most_features: ClassVar[int] = limits.PENALISED_COLUMNS

    @property
    def _l1_ratio(self) -> float:
        raise NotImplementedError

    def _check_options_of_fit(self) -> None:
        check_count("cv", self.cv, least=2, most=1000)
        check_choice("rule", self.rule, ("best", "1se"))
        if not isinstance(self._l1_ratio, Real) or not 0 <= self._l1_ratio <= 1:
            raise InputError(f"l1_ratio lies between 0 and 1, not at {self._l1_ratio!r}.")
        if self.alpha is not None and not (
            isinstance(self.alpha, Real) and 0 < self.alpha < np.inf
        ):
            raise InputError(f"alpha must be above 0, not {self.alpha!r}. For 0, fit the model.")
        if isinstance(self.alphas, Integral):
            check_count("alphas", self.alphas, least=2, most=limits.PATH_STEPS)
            return
        given = as_floats(self.alphas, "alphas")
        if given.ndim != 1 or not given.size or not ((given > 0) & (given < np.inf)).all():
            raise InputError("alphas is a whole number, or a list of strengths above 0.")
        limits.check_limit("alphas", len(given), limits.PATH_STEPS)

    def _parts(self, table: Table, *beside: Any) -> tuple[Formula, list[Term]]:
        formula = self._model_formula(table, *beside)
        in_shift = [term for term in formula.shift if term]
        terms = in_shift
        if self.features is not None or not in_shift:
            terms = self._feature_terms(formula, table, beside)
        known = {_normal(term): term for term in (*in_shift, *terms)}
        listed = [self.unpenalised] if isinstance(self.unpenalised, str) else self.unpenalised or ()
        free = {}
        for text in listed:
            own = [(f"`{text}`",)] if text in table.names else parse_formula(f"~ {text}").shift[1:]
            for term in own:
                if _normal(term) not in known:
                    names = [":".join(sorted(name)) for name in known]
                    raise InputError(f"There is no term {text!r}. {suggestion(text, names)}")
                free[_normal(term)] = term
        # A smooth term has a penalty of its own.
        plain = (term for term in terms if not any(parse(source).is_smooth for source in term))
        penalised = set(map(_normal, plain)) - free.keys()
        shift = [term for name, term in known.items() if name not in penalised]
        return replace(formula, shift=((), *shift)), [t for t in terms if _normal(t) in penalised]

    def _learn(self, problem: Problem) -> Path:
        options = self._l1_ratio, self.alpha, self.alphas, self.cv, self.rule
        return fit_path(problem, PathOptions(*options, seed_of(self.random_state), self.progress))

    @property
    def _path(self) -> Path:
        return self._learned  # type: ignore[no-any-return]

    def _predict(self, table: Table) -> Distribution:
        return self._path.distribution(table)

    def _coefficients(self, table: Table) -> Floats:
        size = len(self._path.fitted.predictor.shift)
        return np.tile(self.coef_.to_numpy()[:size], (len(table), 1))

    @property
    def alpha_(self) -> float:
        return float(self._path.alphas[self._path.chosen])

    @property
    def coef_(self) -> "pd.Series[float]":
        """The free terms' coefficients and then the penalised ones', for the columns as given."""
        return self.path_.iloc[self._path.chosen].rename(None)

    @property
    def path_(self) -> pd.DataFrame:
        """`coef_` at each strength."""
        return self._path.table()

    @property
    def scores_(self) -> pd.DataFrame:
        """At each strength, the columns in use and the cross-validated log score.

        `se` is the standard error of its gap to the best score.
        """
        path = self._path
        columns = {"nonzero": np.count_nonzero(path.coefficients, axis=1)}
        columns |= {"log_score": path.scores[0], "se": path.scores[1]}
        return pd.DataFrame(columns, pd.Index(path.alphas, name="alpha"))

    def at(self, alpha: float) -> Self:
        """The model at another of the path's strengths, which are `path_.index`."""
        path, alphas = self._path, self._path.alphas
        nearest = np.argsort(np.abs(np.log(alphas / np.maximum(as_floats(alpha, "alpha"), 1e-300))))
        if not np.isclose(alphas[nearest[0]], alpha, rtol=1e-3, atol=0):
            shown = listing(f"{own:.4g}" for own in alphas[nearest[:2]])
            raise InputError(f"The path's nearest strengths are {shown}. Fit again for another.")
        model = copy.copy(self)
        model.path_fit_ = replace(path, chosen=int(nearest[0]), choice="given")
        return model

    def summary(self) -> "PathSummary":
        """The model, its penalty and the coefficients that are not 0. Print it."""
        from trams.display.learner_summary import PathSummary

        return PathSummary.of(type(self).__name__, self.model, self._path, self.coef_)


def _normal(term: Term) -> frozenset[str]:
    return frozenset(parse(source).text for source in term)


class Lasso(PenalisedModel):
    """A model whose penalised coefficients are shrunk, and many of them to 0."""

    _l1_ratio = 1.0


class Ridge(PenalisedModel):
    """A model whose penalised coefficients are all shrunk, and none to 0."""

    _l1_ratio = 0.0


@dataclass(eq=False, repr=False, kw_only=True)
class ElasticNet(PenalisedModel):
    """Between the two: `l1_ratio` is the lasso's share of the penalty."""

    l1_ratio: float = 0.5

    @property
    def _l1_ratio(self) -> float:
        return self.l1_ratio
