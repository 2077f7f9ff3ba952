"""Bootstrap ensembles of any estimator."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from joblib import delayed
from sklearn.base import clone

from trams.core.arrays import Bools, Floats
from trams.core.distribution import Distribution
from trams.core.errors import InputError, check_count
from trams.core.mixture import Mixture
from trams.core.seeds import seed_of
from trams.core.threads import in_processes
from trams.data.columns import Column, Numbers
from trams.data.formula import Formula
from trams.data.outcome import Outcome
from trams.data.random_terms import groups_of
from trams.data.resampling import bootstrap, thinned
from trams.data.rows import select_rows, units_of
from trams.data.table import Table
from trams.models.base import OUT_OF_BAG_WEIGHT, Estimator
from trams.models.competing import CompetingRisks
from trams.models.model import Columns

if TYPE_CHECKING:
    from trams.display.learner_summary import EnsembleSummary

_VALIDATION_ROWS = 6_000


@dataclass(eq=False, repr=False)
class Ensemble(Estimator):
    """The average CDF of an estimator's fits to bootstrap samples.

    Parameters
    ----------
    n_members
        How many fits to make. With `groups`, whole groups are drawn.
    top
        How many to keep: those with the lowest loss on the rows outside their sample.
    n_jobs
        Processes to fit in. Networks on tables ignore it, and train as one batch.
    """

    estimator: Any
    n_members: int = 10
    top: int | None = None
    random_state: Any = None
    _: KW_ONLY
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        self._forget()
        if not isinstance(self.estimator, Estimator):
            raise InputError(
                f"Ensemble takes a trams estimator of one response, not {self.estimator!r}."
            )
        if isinstance(self.estimator, CompetingRisks):
            raise InputError("Put the ensemble inside, as in CompetingRisks(Ensemble(model)).")
        check_count("n_members", self.n_members, most=10_000)
        if self.top is not None:
            check_count("top", self.top, most=self.n_members)
        table, rng = Table.of(X), np.random.default_rng(seed_of(self.random_state))
        formula = self._formula(table, sample_weight, groups)
        rows = select_rows(
            table,
            formula.covariates if formula.random else [],
            formula.response,
            y,
            weights=sample_weight,
            groups=groups,
            training=True,
        )
        weights = rows.spread(np.ones(len(rows.table)) if rows.weights is None else rows.weights)
        weights = np.nan_to_num(weights)
        subjects: Any = rows.subjects
        if formula.random and groups is None:
            subjects = groups_of(formula.random[0].group, rows.table)[0]
        subjects = None if subjects is None else rows.spread(subjects * 1.0)
        drawn, missed = bootstrap(
            units_of(table, subjects), weights, self.n_members, rng, subjects is not None
        )
        seeds = rng.integers(2**31, size=self.n_members).tolist()
        if self.top is None:  # then the losses choose no members, and need not be as precise
            missed = thinned(missed, _VALIDATION_ROWS, rng)
        arguments = table, y, sample_weight, groups
        if hasattr(self.estimator, "_fit_members"):
            fits = self.estimator._fit_members(*arguments, drawn, missed, seeds, self.n_jobs)
        else:
            jobs = (
                delayed(_fit_member)(self.estimator, *arguments, *own)
                for own in zip(
                    np.maximum(drawn, OUT_OF_BAG_WEIGHT * weights), missed, seeds, strict=True
                )
            )
            fits = in_processes(list(jobs), self.n_jobs, "member")
        losses = np.array([loss for _, loss in fits])
        if self.top is not None and np.isnan(losses).all():
            raise InputError("top needs validation losses, but no member held any rows out.")
        kept = np.argsort(losses, kind="stable")[: self.top]
        self.members_: list[Any] = [fits[index][0] for index in kept]
        self.validation_losses_ = losses[kept]
        return self

    def _formula(self, table: Table, *beside: Any) -> Formula:
        return self.estimator._formula(table, *beside)

    def _factors(self, table: Table, outcome: Outcome, groups: Any) -> tuple[list[Column], Bools]:
        return self.estimator._factors(table, outcome, groups)

    @property
    def _columns(self) -> Columns:
        return self._fitted_attribute("members_")[0]._columns

    def _predict(self, table: Table) -> Distribution:
        members = [member.predict_distribution(table) for member in self.members_]
        return Mixture(members, members[0].domain)

    def summary(self) -> "EnsembleSummary":
        """The members and their losses. Print it."""
        from trams.display.learner_summary import EnsembleSummary

        counts = self.row_counts_
        losses = pd.Series(self.validation_losses_, name="loss").rename_axis("member")
        return EnsembleSummary(" ".join(repr(self.estimator).split()), counts, losses)

    def _episodes(self, table: Table) -> Distribution:
        members = [member._episodes(table) for member in self.members_]
        return Mixture(members, members[0].domain)

    @property
    def row_counts_(self) -> dict[str, int]:
        return dict(self._fitted_attribute("members_")[0].row_counts_)

    def _attach(self, modules: Mapping[str, Any]) -> None:
        for estimator in (self.estimator, *vars(self).get("members_", ())):
            estimator._attach(modules)

    def _state(self) -> dict[str, Any]:
        return {
            "members_": self._fitted_attribute("members_"),
            "validation_losses_": self.validation_losses_,
        }


def _fit_member(
    estimator: Any,
    table: Table,
    y: Any,
    sample_weight: Any,
    groups: Any,
    drawn: Floats,
    missed: Floats,
    seed: int,
) -> tuple[Any, float]:
    member = clone(estimator)
    if "random_state" in member.get_params(deep=False):
        member.set_params(random_state=seed)
    if isinstance(sample_weight, str):  # by name again, so that a dot in the formula skips it
        member.fit(table.replacing(sample_weight, Numbers(drawn)), y, sample_weight, groups)
    else:
        member.fit(table, y, drawn, groups)
    return member, -member.score(table, y, missed) if missed.any() else np.nan
