"""What a multivariate model predicts: for each row, the joint distribution of its outcomes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from trams.core.arrays import Bools, Floats, Ints
from trams.core.copula.conditional import Conditional, response_at, scores_at
from trams.core.copula.dependence import NARROW, boxes, log_ratio
from trams.core.distribution import Distribution
from trams.core.errors import InputError, check_choice, check_count
from trams.core.mixture import Mixture
from trams.core.response import Intervals, Response
from trams.core.transformed import TransformedDistribution
from trams.data import limits
from trams.data.outcome import Outcome, outcome_of_argument
from trams.data.response import to_response
from trams.data.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class JointDistribution:
    """Values are given as a mapping or a table, by the outcomes' `names`.

    Each is one value, or one for each row. Outcomes that are left out are averaged over. A row with
    a missing covariate or value gives NaN.
    """

    names: Sequence[str]
    _margins: Sequence[TransformedDistribution]
    _root: Floats  # of the correlations, for each row or for all

    def __len__(self) -> int:
        return len(self._margins[0])

    def __repr__(self) -> str:
        return f"<{len(self):,} joint distributions of {', '.join(self.names)}>"

    def __getitem__(self, rows: Any) -> "JointDistribution":
        rows = np.atleast_1d(np.arange(len(self))[rows])
        root = self._root[rows] if len(self._root) > 1 else self._root
        return JointDistribution(self.names, [own._take(rows) for own in self._margins], root)

    def _position(self, name: Any) -> int:
        if isinstance(name, int) and name in range(len(self.names)):
            return name
        check_choice("outcome", name, self.names)
        return self.names.index(name)

    @property
    def _is_complete(self) -> Bools:
        return ~np.isnan(self._margins[0].shift)

    def correlation(self) -> Floats:
        """(n, outcomes, outcomes), of the normal scores."""
        return np.where(self._is_complete[:, None, None], self._root @ self._root.mT, np.nan)

    def marginal(self, name: str | int) -> Distribution:
        """One outcome's distribution, whatever the others are."""
        return self._margins[self._position(name)]

    def _by_position(self, values: Any) -> dict[int, Any]:
        if isinstance(values, pd.DataFrame):
            values = {name: values[name] for name in self.names if name in values}
        if not isinstance(values, Mapping) or not values:
            raise InputError(f"Give values by outcome, as in {{{self.names[0]!r}: ...}}.")
        found = {}
        for name, own in values.items():
            is_one = not isinstance(own, Outcome) and not np.ndim(own)
            own = [own] if is_one else own
            if len(own) not in (1, len(self)):
                raise InputError(f"Give {name!r} one value, or one for each of {len(self):,} rows.")
            found[self._position(name)] = own
        return found

    def _responses(self, values: Any) -> tuple[Ints, dict[int, Response]]:
        """The complete rows, and their responses."""
        outcomes = {
            j: outcome_of_argument(own)[np.arange(len(self)) % len(own)]
            for j, own in self._by_position(values).items()
        }
        is_missing = np.logical_or.reduce([own.missing() for own in outcomes.values()])
        rows = np.flatnonzero(self._is_complete & ~is_missing)
        table, margins = Table({}, pd.Index(rows)), self._margins
        return rows, {
            j: to_response(own[rows], margins[j].domain, margins[j]._axis, table)
            for j, own in outcomes.items()
        }

    def _scores(self, bounds: Mapping[int, Intervals]) -> tuple[Floats, Floats, Bools]:
        ends = np.array([[own.lower, own.upper] for own in bounds.values()])
        scores = [scores_at(self._margins[j], own.T).T for j, own in zip(bounds, ends, strict=True)]
        lower, upper = np.where(np.isinf(ends), ends, scores).transpose(1, 2, 0)
        is_exact = upper - lower < NARROW
        return np.where(is_exact, (lower + upper) / 2, lower), upper, is_exact

    def _root_of(self, positions: Sequence[int]) -> Floats:
        own = self._root[:, list(positions)]
        return np.linalg.cholesky(own @ own.mT)

    @np.errstate(all="ignore")
    def _log_likelihood(self, rows: Ints, responses: Mapping[int, Response]) -> Floats:
        part, values = self[rows], np.full(len(self), np.nan)
        alone = np.sum(
            [part._margins[j].log_likelihood(own) for j, own in responses.items()], axis=0
        )
        root = part._root_of(list(responses))
        joint = alone + log_ratio(
            *part._scores({j: r.observed for j, r in responses.items()}), root
        )
        if any(own.truncation for own in responses.values()):
            joint -= log_ratio(
                *part._scores({j: r.seen_within for j, r in responses.items()}), root
            )
        values[rows] = np.where(np.isneginf(alone), alone, joint)
        return values

    def logpdf(self, values: Any) -> Floats:
        """The joint log density or mass. A value may also be a `trams.Surv` or `trams.Interval`."""
        return self._log_likelihood(*self._responses(values))

    def pdf(self, values: Any) -> Floats:
        return np.exp(self.logpdf(values))

    def cdf(self, values: Any) -> Floats:
        """The chance that every given outcome is at most its value."""
        return self._orthant(values, is_below=True)

    def sf(self, values: Any) -> Floats:
        """The chance that every given outcome is above its value."""
        return self._orthant(values, is_below=False)

    @np.errstate(all="ignore")
    def _orthant(self, values: Any, is_below: bool) -> Floats:
        given = self._by_position(values)
        at = (self._margins[j].domain.encode(own)[:, None] for j, own in given.items())
        scores = np.hstack([scores_at(self._margins[j], y) for j, y in zip(given, at, strict=True)])
        upper, chances = scores if is_below else -scores, np.zeros(len(self))
        lower, is_exact = np.full(upper.shape, -np.inf), np.zeros(upper.shape, bool)
        for rows, _, box in boxes(lower, upper, is_exact, self._root_of(list(given))):
            chances[rows] = np.nan_to_num(np.exp(box.log_probability))
        return np.where(np.isnan(scores).any(axis=1), np.nan, chances)

    @np.errstate(all="ignore")
    def conditional(self, name: str | int, given: Any) -> Distribution:
        """One outcome's distribution, given others' values, or their `Surv` or `Interval`."""
        target = self._position(name)
        others = {j: own for j, own in self._by_position(given).items() if j != target}
        if not others:
            raise InputError("Give the value of at least one other outcome.")
        rows, responses = self._responses(others)
        part, margin = self[rows], self._margins[target]
        scores = part._scores({j: own.observed for j, own in responses.items()})
        found = list(boxes(*scores, part._root_of([*responses, target])))
        n_points = max((box.log_shares.shape[1] for *_, box in found), default=1)
        means, spreads = np.full((n_points, len(self), 1), np.nan), np.ones((len(self), 1))
        log_weights = np.full((n_points, len(self)), -np.inf)
        for own, _, box in found:
            (mean, spreads[rows[own]]), size = box.following(), box.log_shares.shape[1]
            means[:, rows[own], 0] = mean.T[np.arange(n_points) % mean.shape[1]]
            log_weights[:size, rows[own]] = box.log_shares.T
        members = [Conditional(margin, mean, spreads, margin.domain) for mean in means]
        return members[0] if n_points == 1 else Mixture(members, margin.domain, log_weights)

    @np.errstate(all="ignore")
    def sample(self, size: int = 1, random_state: Any = None) -> pd.DataFrame:
        """A table with a column for each outcome, indexed by row and draw."""
        check_count("size", size, most=limits.DRAWS // max(len(self), 1))
        rng = np.random.default_rng(random_state)
        scores = self._root @ rng.standard_normal((len(self), len(self.names), size))
        draws = {
            name: margin.domain.decode(response_at(margin, scores[:, j])).ravel()
            for j, (name, margin) in enumerate(zip(self.names, self._margins, strict=True))
        }
        index = pd.MultiIndex.from_product([range(len(self)), range(size)], names=["row", "draw"])
        return pd.DataFrame(draws, index)
