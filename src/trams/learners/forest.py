"""Transformation forests: nearest-neighbour weights from trees, then a local fit for each row."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from trams.core.arrays import Bools, Floats, Ints
from trams.core.distribution import Distribution
from trams.core.errors import InputError, check_count, check_jobs
from trams.core.seeds import seed_of
from trams.core.threads import in_threads
from trams.data.encoder import are_whole
from trams.data.features import Features
from trams.data.resampling import at_most, hold_out
from trams.data.response import to_response
from trams.data.rows import Rows
from trams.data.table import Table
from trams.learners.base import Learner, Problem, driving
from trams.learners.batch import Batch
from trams.learners.binning import Binning, Codes
from trams.learners.family import Family, Terms, theta_at_events
from trams.learners.growing import Grower, Members
from trams.learners.neighbours import Neighbours
from trams.learners.trees import LEAF, Trees
from trams.models.fitted import Fitted
from trams.models.model import Columns

if TYPE_CHECKING:
    from trams.display.learner_summary import LearnerSummary

_BINS = 255
_SAMPLED = 0.632
_ENTRIES_GROWN_TOGETHER = 20_000
_NEIGHBOURS_FITTED_TOGETHER = 150_000
_PILOT_ROWS = 20_000
_JUDGING_ROWS = 1_000
_LEAST_GAIN = 0.003  # fewer trees judge a row than will predict it, which favours large leaves
_SPREADS_EMPHASIS = 0.5  # a change of spread is the rarer kind, and its score the noisier


@dataclass(frozen=True, eq=False)
class Forest:
    columns: Columns
    fitted: Fitted
    binning: Binning
    trees: Trees
    members: Members
    family: Family
    terms: Terms
    counts: Floats
    min_samples_leaf: int

    @property
    def features(self) -> Features:
        return self.binning.features

    @cached_property
    def neighbours(self) -> Neighbours:
        return Neighbours(self.members, self.counts)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "neighbours"}

    def check(self) -> None:
        self.trees.check(self.binning)
        shape = *self.terms.kinds.shape, 2, self.family.size + 1
        if (self.terms.design.shape, len(self.counts), len(self.members.starts) - 1) != (
            shape,
            shape[1],
            len(self.trees.nodes),
        ):
            raise ValueError("its trees do not match its training rows")
        self.neighbours  # noqa: B018 - checks the members' indices

    def local_fits(
        self, codes: Codes, used: Bools | None, n_jobs: int | None, progress: bool | None
    ) -> Floats:
        """(rows, parameters). A row without neighbours keeps the fit to all rows."""
        leaves, neighbours = self.trees.leaves(self.binning, codes), self.neighbours
        n_leaves = np.count_nonzero(self.trees.nodes[:, 0] == LEAF)
        size = max(
            1,
            int(
                _NEIGHBOURS_FITTED_TOGETHER * n_leaves / (len(self.members.rows) + 1) / len(leaves)
            ),
        )

        def fit(start: int) -> Floats:
            own = slice(start, start + size)
            weights = neighbours.weights(leaves[:, own], None if used is None else used[:, own])
            params = np.tile(self.family.start, (weights.shape[0], 1))
            if weights.nnz:
                owners = np.repeat(np.arange(weights.shape[0]), np.diff(weights.indptr))
                rows, link = weights.indices.astype(np.int64), self.fitted.predictor.link
                found = Batch(link, self.family, self.terms, rows, owners, weights.data).maximise()
                params[: len(found)] = found
            return params

        starts = range(0, max(codes.shape[1], 1), size)
        return np.concatenate(in_threads(fit, starts, n_jobs, progress, "batch"))


@dataclass(eq=False, repr=False)
class TransformationForest(Learner):
    """Each row gets the model's fit to its nearest neighbours, as many trees define them.

    Parameters
    ----------
    n_estimators, min_samples_leaf, max_depth
        The trees, each on 63% of the rows, and their limits. Left out, the leaves' size is chosen
        out of bag.
    max_features
        How many features, or which share of them, each split tries.
    honest
        Whether half of a tree's rows place its splits, and only the others fill its leaves.
    split_on
        What drives the splits: "location", "shape", or terms of the model. Left out, all do.
    flexibility
        The stretches of h whose slopes a local fit sets apart; 1 changes only its scale.
    n_jobs, progress
        Threads, by default on all cores; and whether long work shows a bar.
    """

    n_estimators: int = 100
    min_samples_leaf: int | None = None
    n_jobs: int | None = None
    random_state: Any = None
    _: KW_ONLY
    max_features: float = 0.5
    max_depth: int | None = None
    honest: bool = False
    split_on: Any = None
    flexibility: int = 3
    progress: bool | None = None

    _kept = "forest_"

    def _check_options_of_fit(self) -> None:
        check_count("n_estimators", self.n_estimators, most=100_000)
        check_count("flexibility", self.flexibility, most=20)
        for name in ("min_samples_leaf", "max_depth"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        if not (isinstance(self.max_features, float) and 0 < self.max_features <= 1):
            check_count("max_features, unless it is a share,", self.max_features)
        check_jobs(self.n_jobs)

    def _learn(self, problem: Problem) -> Forest:
        fitted, table, response = problem.fitted, problem.rows.table, problem.sample.response
        events = theta_at_events(fitted.distribution(table), response)
        binning = Binning.learn(problem.features, table, _BINS)
        codes, simple = binning.codes(table), Family.of(fitted, 1, events, own_strata=False)
        emphasis = driving(self.split_on, fitted, simple).astype(float)
        emphasis[simple.slopes] *= _SPREADS_EMPHASIS
        is_share = isinstance(self.max_features, float)
        grower = Grower(
            fitted.predictor.link,
            simple,
            simple.terms(simple.base(fitted, table), response),
            binning,
            codes,
            emphasis,
            math.ceil(self.max_features * (len(codes) if is_share else 1)),
            self.min_samples_leaf or _least_leaf(problem, simple),
            self.max_depth or 10_000,
        )
        family, seed = Family.of(fitted, self.flexibility, events), seed_of(self.random_state)
        terms = family.terms(family.base(fitted, table), response)
        counts = problem.weights.copy() if are_whole(problem.weights) else np.ones(len(table))

        def grown(leaf: float, weights: Floats) -> tuple[Forest, Ints]:
            own = replace(grower, least_weight=leaf)
            trees, members, in_bag = self._grow(problem, own, weights, seed)
            parts = binning, trees, members, family, terms, counts, round(leaf)
            return Forest(problem.columns, fitted, *parts), in_bag

        leaf, found = grower.least_weight, None
        if self.min_samples_leaf is None:
            leaf, found = self._best_leaf(problem, codes, leaf, grown)
        forest, self._in_bag = found or grown(leaf, problem.weights)
        return forest

    def _grow(
        self, problem: Problem, grower: Grower, weights: Floats, seed: int
    ) -> tuple[Trees, Members, Ints]:
        """Also gives, as packed bits, the rows that each tree drew."""
        together = max(1, _ENTRIES_GROWN_TOGETHER // len(weights))

        def parted(own: Floats, share: float, seed: int) -> tuple[Floats, Floats]:
            return hold_out(problem.units, own, share, seed, problem.is_grouped)

        def grow(first: int) -> tuple[Trees, Members, Ints]:
            rng = np.random.default_rng([seed, first])
            seeds = rng.integers(2**31, size=(min(together, self.n_estimators - first), 2))
            samples = [parted(weights, _SAMPLED, own)[1] for own in seeds[:, 0]]
            in_bag = np.packbits(np.array(samples) > 0, axis=1)
            if not self.honest:
                return *grower.grow(samples, rng), in_bag
            halves = np.array([*map(parted, samples, repeat(0.5), seeds[:, 1])])
            trees, found = grower.grow(list(halves[:, 0]), rng)[0], halves[:, 1].nonzero()
            leaves = trees.leaves(grower.binning, grower.codes)[found]
            return (
                trees,
                Members.of(leaves, found[1], halves[:, 1][found], len(trees.nodes)),
                in_bag,
            )

        firsts = range(0, self.n_estimators, together)
        parts = in_threads(grow, firsts, self.n_jobs, self.progress, "batch")
        trees, members, in_bag = map(list, zip(*parts, strict=True))
        return Trees.joined(trees, grower.binning), Members.joined(members), np.concatenate(in_bag)

    def _best_leaf(
        self, problem: Problem, codes: Codes, leaf: float, grown: Callable[..., tuple[Forest, Ints]]
    ) -> tuple[float, tuple[Forest, Ints] | None]:
        """Triple it while the out-of-bag score gains. Also its forest, if that had all rows."""
        drawn = at_most(len(problem.weights), _PILOT_ROWS)
        weights, judges = np.zeros(len(problem.weights)), drawn[at_most(len(drawn), _JUDGING_ROWS)]
        weights[drawn] = problem.weights[drawn]
        response, table = problem.sample.response.take(judges), problem.rows.table.only(judges)

        def scored(leaf: float) -> tuple[float, tuple[Forest, Ints]]:
            forest, in_bag = grown(leaf, weights)
            used, base = _left_out(in_bag, judges), forest.family.base(forest.fitted, table)
            params = forest.local_fits(codes[:, judges], used, self.n_jobs, False)
            scores = forest.family.distribution(base, params).log_likelihood(response)
            return float(np.average(scores, weights=weights[judges])), (forest, in_bag)

        best = scored(leaf)
        while 12 * leaf < weights.sum() and (trial := scored(3 * leaf))[0] > best[0] + _LEAST_GAIN:
            leaf, best = 3 * leaf, trial
        return leaf, best[1] if len(drawn) == len(weights) else None

    def _local(self, table: Table, used: Bools | None = None) -> Floats:
        forest = self._learned
        return forest.local_fits(forest.binning.codes(table), used, self.n_jobs, self.progress)

    def _distribution(self, table: Table, used: Bools | None = None) -> Distribution:
        forest = self._learned
        return forest.family.distribution(
            forest.family.base(forest.fitted, table), self._local(table, used)
        )  # type: ignore[no-any-return]

    def _predict(self, table: Table) -> Distribution:
        return self._distribution(table)

    def _coefficients(self, table: Table) -> Floats:
        return self._learned.family.coefficients(self._learned.fitted, self._local(table))

    def _out_of_bag(self, kept: Ints) -> Bools:
        """(trees, rows)."""
        if not self._learned or self._training is None:
            raise InputError(
                "A loaded forest holds no features of its training rows. Score new rows."
            )
        return _left_out(self._in_bag, kept)

    def oob_distribution(self) -> Distribution:
        """Of the training rows that were used, each from the trees that did not draw it."""
        used = self._out_of_bag(np.arange(len(self._learned.counts)))
        distribution = self._distribution(self._whole(None), used)
        return distribution if self._places is None else distribution[self._places]

    def oob_score(self) -> float:
        """The training rows' mean log-likelihood, each under the trees that did not draw it."""
        kept = np.arange(len(self._learned.counts))
        self._out_of_bag(kept[:0])
        rows = self._rows(None)
        scores = self._scores_for_importance(rows, kept, True)(rows.table)
        known = ~np.isnan(scores)
        if not known.any():
            raise InputError("Every tree drew every row. Score new rows instead.")
        return float(
            np.average(scores[known], weights=None if rows.weights is None else rows.weights[known])
        )

    def _scores_for_importance(
        self, rows: Rows, kept: Ints, is_training: bool
    ) -> Callable[[Table], Floats]:
        if not is_training:
            return super()._scores_for_importance(rows, kept, is_training)
        fitted, used = self._learned.fitted, self._out_of_bag(kept)
        response = to_response(
            rows.outcome[kept], fitted.domain, fitted.predictor.basis.axis, rows.table.only(kept)
        )
        return lambda table: np.where(
            used.any(axis=0), self._distribution(table, used).log_likelihood(response), np.nan
        )

    def summary(self) -> "LearnerSummary":
        """The model, the trees, and how often they split on each feature. Print it."""
        from trams.display.learner_summary import LearnerSummary

        forest = self._learned
        features = forest.trees.nodes[:, 0]
        n_trees, n_leaves = len(forest.trees.roots), np.count_nonzero(features == LEAF)
        kind = " honest" * self.honest
        trees = f"{n_trees:,}{kind}, with {n_leaves / n_trees:,.0f} leaves on average"
        trees += f", of at least {forest.min_samples_leaf:,} rows"
        splits = np.bincount(features[features != LEAF], minlength=len(forest.features.names))
        return LearnerSummary.of(
            "Transformation forest", self.model, forest, {"Trees": trees}, ("splits", splits)
        )


def _left_out(in_bag: Ints, rows: Ints) -> Bools:
    return (in_bag[:, rows // 8] >> (7 - rows % 8) & 1) == 0


def _least_leaf(problem: Problem, family: Family) -> int:
    """Censored and discrete rows say less, and each coefficient needs rows of its own."""
    observed = problem.sample.response.observed
    is_sharp = np.isfinite(observed.lower) & np.isfinite(observed.upper)
    share = np.average(is_sharp, weights=problem.weights)
    return round((5 + 15 * min(1, 2 * (1 - share))) + 5 * len(family.free_shift))
