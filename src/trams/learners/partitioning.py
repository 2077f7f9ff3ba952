"""Growing one tree, with the model refitted in each node and splits that must pass a test."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trams.core.arrays import Bools, Floats, Ints
from trams.core.errors import ConvergenceError
from trams.core.estimation import refine
from trams.core.likelihood import Likelihood
from trams.core.start import opened
from trams.data.encoder import are_whole
from trams.data.features import Features
from trams.inference.covariance import Information, information_at
from trams.learners.association import association, orthonormal, tamed
from trams.learners.base import Problem, driving
from trams.learners.batch import Batch
from trams.learners.binning import Binning
from trams.learners.family import Family, theta_at_events
from trams.learners.splits import Splits
from trams.learners.trees import LEAF, Trees
from trams.models.fitted import Fitted
from trams.models.model import Columns
from trams.models.refits import optimum_of

_BINS = 10_000
_TESTED_SLOPES = 2
_VAGUE = 100.0  # a variance on the scale of h, at which the rows have said nothing


@dataclass(frozen=True)
class Node:
    rule: str  # that leads to it from its parent
    depth: int
    weight: float
    params: Floats  # in the solver's coordinates
    is_shrunk: bool
    pvalue: float  # of its best feature, adjusted for their number


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes are numbered depth first."""

    columns: Columns
    fitted: Fitted
    binning: Binning
    trees: Trees
    nodes: tuple[Node, ...]

    @property
    def features(self) -> Features:
        return self.binning.features

    def model_at(self, node: int) -> Fitted:
        return replace(self.fitted, params=self.nodes[node].params, evidence=None)

    def check(self) -> None:
        self.trees.check(self.binning)
        for node in range(len(self.trees.nodes)):
            self.model_at(node).check()


class Partitioner:
    def __init__(
        self, problem: Problem, alpha: float, least_weight: int, max_depth: float, split_on: Any
    ) -> None:
        self.problem, self.alpha, self.split_on = problem, alpha, split_on
        self.least_weight, self.max_depth = least_weight, max_depth
        self.optimum = optimum_of(problem.fitted, problem.rows)
        self.binning = Binning.learn(problem.features, problem.rows.table, _BINS)
        self.codes = self.binning.codes(problem.rows.table)

    def grow(self) -> Tree:
        problem, nodes, subsets = self.problem, [], np.empty(0, bool)
        lines: list[list[int]] = []
        every = np.arange(len(problem.weights))
        # Each is: its rows, the weights and the parameters of its parent's fit, and its place.
        pending: list[Any] = [(every, problem.weights, problem.fitted.params, "all rows", 0, None)]
        while pending:
            rows, weights, params, rule, depth, link = pending.pop()
            is_shrunk = False
            if link is not None:
                lines[link[0]][link[1]] = len(lines)
                params, weights, is_shrunk = self._refit(rows, weights, params)
            pvalue, split = self._split(rows, params) if depth < self.max_depth else (np.nan, None)
            nodes.append(
                Node(rule, depth, float(problem.sizes[rows].sum()), params, is_shrunk, pvalue)
            )
            lines.append([LEAF] * 4)
            if split is None:
                continue
            feature, cut = int(split.features[0]), int(split.cuts[0])
            alone = Trees(every[:1], np.array([[feature, cut, 0, 0]]), split.subsets)
            seen = np.bincount(self.codes[feature, rows], minlength=self.binning.sizes[feature]) > 0
            rules = self.binning.rules(feature, alone.goes_left(self.binning, 0), seen)
            lines[-1][:2] = feature, cut + len(subsets) * self.binning.is_unordered[feature]
            subsets, sides = (
                np.r_[subsets, split.subsets],
                np.split(rows[split.order], split.middles),
            )
            for side in (1, 0):
                pending.append(
                    (
                        sides[side],
                        weights,
                        params,
                        rules[side],
                        depth + 1,
                        (len(lines) - 1, 2 + side),
                    )
                )
        trees = Trees(every[:1], np.array(lines, np.int32), subsets)
        return Tree(problem.columns, problem.fitted, self.binning, trees, tuple(nodes))

    def _refit(self, rows: Ints, parents: Floats, start: Floats) -> tuple[Floats, Floats, bool]:
        """Where the rows alone give no proper estimate, the parent's join them as one more row."""
        own = np.zeros(len(parents))
        own[rows] = self.problem.weights[rows]
        params, is_proper = self._fit(own, start)
        if is_proper:
            return params, own, False  # type: ignore[return-value]
        own += parents / parents.sum()
        params = self._fit(own, start)[0]
        return start if params is None else params, own, True

    def _fit(self, weights: Floats, start: Floats) -> tuple[Floats | None, bool]:
        """Any optimum, and whether it is determined and has no new flat stretch."""
        optimum, rows = self.optimum, np.flatnonzero(weights)
        predictor, free = optimum.likelihood.predictor, optimum.free
        likelihood = Likelihood(
            predictor, replace(self.problem.sample.take(rows), weights=weights[rows])
        )
        result = refine(
            likelihood, opened(predictor, start, free), free, optimum.penalty, optimum.max_iter
        )
        params = result.solution.params
        if not result.solution.convergence.converged:
            return None, False
        if ((predictor.steps.of(params) < 1e-8) & (predictor.steps.of(start) > 1e-6)).any():
            return params, False
        try:
            information = Information(information_at(result, free), free)
        except ConvergenceError:
            return params, False
        middles = np.arange(predictor.n_theta).reshape(predictor.theta_shape)[
            :, (predictor.basis.size - 1) // 2
        ]
        checked = np.r_[middles.ravel(), predictor.n_theta : len(params)]
        variances = information.covariance_of(checked).diagonal()
        return params, bool((variances < _VAGUE * (1 + params[checked] ** 2 / 10)).all())

    def _scores(self, rows: Ints, params: Floats) -> tuple[Floats, Floats]:
        """Orthonormal scores of the parameters that drive the splits, and the rows' counts."""
        problem, weights = self.problem, self.problem.weights[rows]
        fitted, table = replace(problem.fitted, params=params), problem.rows.table.only(rows)
        response = problem.sample.response.take(rows)
        events = theta_at_events(fitted.distribution(table), response)
        family = Family.of(fitted, _TESTED_SLOPES, events if len(events) else np.zeros(1))
        terms, every = family.terms(family.base(fitted, table), response), np.arange(len(rows))
        batch = Batch(fitted.predictor.link, family, terms, every, 0 * every, np.ones(len(rows)))
        batch.evaluate(family.start[None])
        scores = batch.scores(np.zeros((1, family.size)), np.eye(family.size)[None])
        counts = weights if are_whole(weights) else np.ones(len(rows))
        scores *= (weights / counts)[:, None]
        chosen: Bools = driving(self.split_on, fitted, family)
        others = orthonormal(scores[:, ~chosen], counts) if not chosen.all() else scores[:, :0]
        scores = scores[:, chosen] - others @ (others.T * counts @ scores[:, chosen])
        return orthonormal(scores, counts), counts

    def _split(self, rows: Ints, params: Floats) -> tuple[float, Splits | None]:
        weights, binning = self.problem.weights[rows], self.binning
        if weights.sum() < 2 * self.least_weight:
            return np.nan, None
        scores, counts = self._scores(rows, params)
        if not scores.shape[1]:
            return np.nan, None
        tested = tamed(scores, counts)
        tests = [
            association(tested, counts, own[rows], kind)
            for own, kind in zip(self.codes, binning.is_unordered, strict=True)
        ]
        pvalues, deviates = np.array(tests).T
        adjusted = np.minimum(pvalues * max(np.isfinite(deviates).sum(), 1), 1)
        ranked = np.argsort(-deviates, kind="stable")
        passing = ranked[(adjusted[ranked] <= self.alpha) & np.isfinite(deviates[ranked])]
        starts, weighted = np.array([0, len(rows)]), np.ascontiguousarray(scores * counts[:, None])
        split = Splits.best(
            binning,
            self.codes,
            rows,
            weights,
            weighted,
            starts,
            passing[None],
            1,
            self.least_weight,
        )
        if split.features[0] == LEAF:
            return float(adjusted.min()), None
        return float(adjusted[split.features[0]]), split
