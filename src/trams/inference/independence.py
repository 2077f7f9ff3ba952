"""Tests of whether scores, such as a model's residuals, depend on a variable."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.special

from trams.core.arrays import Floats, Ints
from trams.core.errors import InputError, check_choice, check_count, check_jobs
from trams.core.seeds import seed_of
from trams.data import limits
from trams.data.columns import Column, Labels, as_labels, is_missing
from trams.data.outcome import Outcome
from trams.data.rows import beside
from trams.data.table import Table
from trams.data.text_columns import check_categories, numbers_of
from trams.inference.chi_squared import whitener
from trams.inference.linear_statistic import LinearStatistic, centred
from trams.inference.max_normal import MaxNormal

_MONTE_CARLO_LEVEL = 0.99


@dataclass(frozen=True)
class IndependenceTest:
    """`kind` says what the statistic is: "z", "chi-squared" or "max |z|".

    A p-value from permutations has a 99% interval for the one that all permutations would give.
    """

    kind: str
    statistic: float
    df: int | None
    pvalue: float
    pvalue_interval: tuple[float, float] | None
    n_rows: int


@dataclass(frozen=True)
class Paired:
    """The complete rows, with scores that are centred within strata."""

    scores: Floats
    x: Column
    strata: Ints

    @classmethod
    def of(cls, scores: Any, x: Any, strata: Any, counts: Any) -> "Paired":
        if isinstance(scores, Outcome) or np.ndim(scores) not in (1, 2):
            raise InputError("scores must be a column or a table of numbers, as from residuals().")
        frame = pd.DataFrame(scores)
        given = [own for own in (scores, x, strata) if isinstance(own, pd.Series | pd.DataFrame)]
        index = given[0].index if given and len(given[0]) == len(frame) else frame.index
        table = Table({}, index, bool(given))
        for name, own in (("x", x), ("strata", strata), ("sample_weight", counts)):
            if isinstance(own, str):
                raise InputError(f"{name} must be the column itself, as in data[{own!r}].")

        def numbers(values: Any, name: str) -> Floats:
            found = numbers_of(beside(table, values, name), name, table)
            table.refuse(np.isinf(found), f"{name} is infinite", "Correct or drop these rows.")
            return found

        values = np.column_stack([numbers(own.array, "scores") for _, own in frame.items()])
        column = beside(table, x, "x")
        if isinstance(column, Labels):
            check_categories(column, "x", table)
        else:
            numbers(x, "x")
        codes: Ints = np.zeros(len(table), np.intp)
        if strata is not None:
            codes = as_labels(beside(table, strata, "strata")).codes
        rows = np.flatnonzero(~(np.isnan(values).any(axis=1) | is_missing(column) | (codes < 0)))
        if counts is not None:
            repeats = np.nan_to_num(numbers(counts, "sample_weight"))
            table.refuse(
                (repeats < 0) | (repeats % 1 > 0),
                "sample_weight is not a count",
                "Only rows can be permuted; under sampling weights use the model's score test.",
            )
            limits.check_limit("repeated rows", repeats.sum(), limits.REPEATED_ROWS)
            rows = np.repeat(rows, repeats[rows].astype(np.intp))
        if len(rows) < 2:
            raise InputError("Fewer than two rows are complete, so there is nothing to test.")
        codes = np.unique(codes[rows], return_inverse=True)[1]
        values = np.column_stack([centred(own, codes) for own in values[rows].T])
        if not values.any():
            raise InputError("The scores are constant within strata, so there is nothing to test.")
        column = column[rows].without_unused() if isinstance(column, Labels) else column[rows]  # type: ignore[union-attr]
        return cls(values / np.maximum(np.abs(values).max(axis=0), 1e-300), column, codes)

    def by_group(self, groups: Ints, n_columns: int) -> LinearStatistic:
        """Groups from `n_columns` on get no sum of their own."""
        columns = np.where(groups < n_columns, groups.astype(np.int64), LinearStatistic.NO_COLUMN)
        return LinearStatistic(self.scores, self.strata, columns, np.ones(len(groups)), n_columns)


@dataclass(frozen=True)
class Resampling:
    n_resamples: int | None
    random_state: Any
    n_jobs: int | None

    def __post_init__(self) -> None:
        if self.n_resamples is not None:
            whole = isinstance(self.n_resamples, float) and self.n_resamples % 1 == 0  # as in 1e6
            object.__setattr__(
                self, "n_resamples", int(self.n_resamples) if whole else self.n_resamples
            )
            check_count("n_resamples", self.n_resamples, most=limits.PERMUTATIONS)
        check_jobs(self.n_jobs)

    def pvalue(
        self,
        statistic: LinearStatistic,
        extremeness: Callable[[Floats], Floats],
        asymptotic: Callable[[], float],
    ) -> tuple[float, tuple[float, float] | None]:
        if self.n_resamples is None:
            return float(asymptotic()), None
        from trams.inference.permutations import count_as_extreme  # Numba is slow to import

        n, seed = self.n_resamples, seed_of(self.random_state)
        count, tail = (
            count_as_extreme(statistic, extremeness, n, seed, self.n_jobs),
            (1 - _MONTE_CARLO_LEVEL) / 2,
        )
        lower = scipy.special.betaincinv(count, n - count + 1, tail) if count else 0.0
        upper = scipy.special.betaincinv(count + 1, n - count, 1 - tail) if count < n else 1.0
        return (count + 1) / (n + 1), (float(lower), float(upper))


def _linear_statistic(paired: Paired, every_group: bool) -> tuple[LinearStatistic, float]:
    """And the sign that makes a single sum that of the second group, or of the larger x."""
    x = paired.x
    if not isinstance(x, Labels) and np.isin(x.values, (x.values.min(), x.values.max())).all():
        x = x.as_labels()
    if not isinstance(x, Labels):
        factors = centred(x.values / np.abs(x.values).max(), paired.strata)
        return LinearStatistic(paired.scores, paired.strata, 0 * paired.strata, factors, 1), 1.0
    n_groups = len(x.levels)
    limits.check_limit("groups times scores", n_groups * paired.scores.shape[1], limits.CONTRASTS)
    if every_group and n_groups > 2:
        return paired.by_group(x.codes, n_groups), 1.0
    # The largest group's sum follows from the others', so its rows need no shuffling.
    largest = int(np.bincount(x.codes).argmax())
    rotated = (x.codes.astype(np.int64) - largest - 1) % n_groups
    return paired.by_group(rotated, max(n_groups - 1, 1)), -1.0 if largest else 1.0


def check_varies(variances: Floats, paired: Paired) -> None:
    if not variances.max(initial=0.0) > 1e-24 * len(paired.strata):
        raise InputError("x does not vary within any stratum where the scores do.")


def independence_test(
    scores: Any,
    x: Any,
    strata: Any = None,
    n_resamples: int | None = None,
    random_state: Any = None,
    *,
    alternative: str = "two-sided",
    combine: str = "quadratic",
    sample_weight: Any = None,
    n_jobs: int | None = None,
) -> IndependenceTest:
    """Test scores against groups or a number, by permuting them within strata.

    Without `n_resamples` the p-value is asymptotic. One score against a number or two groups gives
    z, which is positive if scores are higher for a larger x or in the second group. Several groups
    or scores `combine` into a "quadratic" form, or into their "max" absolute z.
    """
    check_choice("alternative", alternative, ("two-sided", "less", "greater"))
    check_choice("combine", combine, ("quadratic", "max"))
    resampling = Resampling(n_resamples, random_state, n_jobs)
    paired = Paired.of(scores, x, strata, sample_weight)
    statistic, sign = _linear_statistic(paired, combine == "max")
    covariance, n_rows = statistic.covariance, len(paired.strata)
    check_varies(covariance.diagonal(), paired)
    errors = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), np.inf))
    if len(errors) == 1:
        sides = {"two-sided": np.abs, "less": np.negative, "greater": np.positive}
        z, side = float(sign * statistic.observed[0] / errors[0]), sides[alternative]
        found = resampling.pvalue(
            statistic,
            lambda sums: side(sign * sums[:, 0] / errors[0]),
            lambda: scipy.special.ndtr(-side(z)) * (2 if side is np.abs else 1),
        )
        return IndependenceTest("z", z, None, *found, n_rows)
    if alternative != "two-sided":
        raise InputError("A one-sided test needs one score, and two groups or a number.")
    if combine == "max":
        size = float(np.abs(statistic.observed / errors).max())
        found = resampling.pvalue(
            statistic,
            lambda sums: np.abs(sums / errors).max(axis=1),
            lambda: MaxNormal(covariance).sf(size),
        )
        return IndependenceTest("max |z|", size, None, *found, n_rows)
    whiten = whitener(covariance)
    size, df = float(np.square(statistic.observed @ whiten).sum()), whiten.shape[1]
    found = resampling.pvalue(
        statistic,
        lambda sums: np.square(sums @ whiten).sum(axis=1),
        lambda: scipy.special.chdtrc(df, size),
    )
    return IndependenceTest("chi-squared", size, df, *found, n_rows)
