"""Bootstrap ensembles of any estimator."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import clone

from trams.core.arrays import Bools, Floats, Ints
from trams.core.distribution import Distribution
from trams.core.errors import InputError, check_count
from trams.core.mixture import Mixture
from trams.data.columns import Column, Numbers
from trams.data.formula import Formula
from trams.data.outcome import Outcome
from trams.data.rows import beside, units_of
from trams.data.table import Table
from trams.data.text_columns import numbers_of
from trams.models.base import OUT_OF_BAG_WEIGHT, Columns, Estimator, seed_of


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
            raise InputError(f"Ensemble takes a trams estimator, not {self.estimator!r}.")
        check_count("n_members", self.n_members, most=10_000)
        if self.top is not None:
            check_count("top", self.top, most=self.n_members)
        table, rng = Table.of(X), np.random.default_rng(seed_of(self.random_state))
        counts = _bootstrap_counts(units_of(table, groups), self.n_members, rng)
        seeds = rng.integers(2**31, size=self.n_members).tolist()
        arguments = table, y, sample_weight, groups
        if hasattr(self.estimator, "_fit_members"):
            fits = self.estimator._fit_members(*arguments, counts, seeds, self.n_jobs)
        else:
            fits = Parallel(self.n_jobs)(
                delayed(_fit_member)(self.estimator, *arguments, *own)
                for own in zip(counts, seeds, strict=True)
            )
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

    def predict_distribution(self, X: Any) -> Distribution:
        """One distribution for each row. The response need not be among the columns."""
        table = self._table(X)
        members = [member.predict_distribution(table) for member in self.members_]
        return Mixture(members, members[0].domain)

    def _attach(self, modules: Mapping[str, Any]) -> None:
        for estimator in (self.estimator, *vars(self).get("members_", ())):
            estimator._attach(modules)

    def _state(self) -> dict[str, Any]:
        return {
            "members_": self._fitted_attribute("members_"),
            "validation_losses_": self.validation_losses_,
        }


def _bootstrap_counts(units: Ints, n_members: int, rng: np.random.Generator) -> Ints:
    """A balanced bootstrap: over all members, each unit is drawn equally often."""
    size = int(units.max(initial=0)) + 1
    draws = rng.permutation(n_members * size).reshape(n_members, size) % size
    if n_members < 3:  # so few cannot be balanced and still leave rows out
        draws = rng.integers(size, size=draws.shape)
    return np.stack([np.bincount(own, minlength=size)[units].astype(np.int16) for own in draws])


def _fit_member(
    estimator: Any, table: Table, y: Any, sample_weight: Any, groups: Any, counts: Ints, seed: int
) -> tuple[Any, float]:
    member = clone(estimator)
    weights: Floats = np.ones(len(table))
    if "random_state" in member.get_params(deep=False):
        member.set_params(random_state=seed)
    if sample_weight is not None:
        weights = numbers_of(beside(table, sample_weight, "sample_weight"), "sample_weight", table)
    drawn: Floats = weights * np.maximum(counts, OUT_OF_BAG_WEIGHT)
    if isinstance(sample_weight, str):  # by name again, so that a dot in the formula skips it
        member.fit(table.replacing(sample_weight, Numbers(drawn)), y, sample_weight, groups)
    else:
        member.fit(table, y, drawn, groups)
    scores = member.score_samples(table, y)
    held_out = (counts == 0) & (weights > 0) & ~np.isnan(scores)
    if not held_out.any():
        return member, np.nan
    return member, -float(np.average(scores[held_out], weights=weights[held_out]))
