"""Transformation trees: one model for each leaf."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trams.core.arrays import Floats, Ints
from trams.core.distribution import Distribution
from trams.core.errors import InputError, check_count
from trams.data.table import Table
from trams.learners.base import Learner, Problem
from trams.learners.partitioning import Partitioner, Tree
from trams.learners.trees import LEAF

if TYPE_CHECKING:
    from trams.display.learner_summary import TreeSummary


@dataclass(eq=False, repr=False)
class TransformationTree(Learner):
    """Splits the rows wherever a test finds that the model's parameters differ.

    Parameters
    ----------
    alpha
        The level of a node's test, over all features together.
    min_samples_leaf, max_depth
        Further limits on the splits.
    split_on
        What drives the splits: "location", "shape", or terms of the model. Left out, all do.
    """

    _: KW_ONLY
    alpha: float = 0.05
    min_samples_leaf: int = 20
    max_depth: int | None = None
    split_on: Any = None

    _kept = "tree_"

    def _check_options_of_fit(self) -> None:
        if not isinstance(self.alpha, int | float) or not 0 < self.alpha <= 1:
            raise InputError(f"alpha is a probability, such as 0.05, not {self.alpha!r}.")
        check_count("min_samples_leaf", self.min_samples_leaf)
        if self.max_depth is not None:
            check_count("max_depth", self.max_depth)

    def _learn(self, problem: Problem) -> Tree:
        limits = self.alpha, self.min_samples_leaf, self.max_depth or math.inf
        return Partitioner(problem, *limits, self.split_on).grow()

    def apply(self, X: Any) -> Ints:
        """The number of each row's leaf."""
        tree = self._learned
        return tree.trees.leaves(tree.binning, tree.binning.codes(self._table(X)))[0]  # type: ignore[no-any-return]

    def _predict(self, table: Table) -> Distribution:
        tree = self._learned
        leaves, whole = self.apply(table), tree.fitted.distribution(table)
        curves, curve, shift, scale = (
            [whole.theta[:1]],
            0 * whole.curve,
            whole.shift.copy(),
            whole.scale.copy(),
        )
        for leaf in np.unique(leaves):
            rows = np.flatnonzero(leaves == leaf)
            own = tree.model_at(leaf).distribution(table.take(tree.fitted.encoder.variables, rows))
            curve[rows], shift[rows], scale[rows] = (
                own.curve + sum(map(len, curves)),
                own.shift,
                own.scale,
            )
            curves.append(own.theta)
        return replace(whole, theta=np.concatenate(curves), curve=curve, shift=shift, scale=scale)  # type: ignore[no-any-return]

    @property
    def nodes_(self) -> pd.DataFrame:
        """Each node's rule and size, the feature that splits it, and that test's p-value."""
        tree = self._learned
        names, features = [*tree.features.names, None], tree.trees.nodes[:, 0]
        lines = [
            (
                own.depth,
                own.rule,
                own.weight,
                names[feature],
                own.pvalue,
                feature == LEAF,
                own.is_shrunk,
            )
            for own, feature in zip(tree.nodes, features, strict=True)
        ]
        columns = ["depth", "rule", "rows", "feature", "p", "is_leaf", "is_shrunk"]
        return pd.DataFrame(lines, columns=columns).rename_axis("node")

    def _values(self) -> pd.DataFrame:
        tree = self._learned
        leaves = np.flatnonzero(tree.trees.nodes[:, 0] == LEAF)
        values = [tree.model_at(leaf).values for leaf in leaves]
        return pd.DataFrame(values, pd.Index(leaves, name="leaf"), tree.fitted.names)

    @property
    def params_(self) -> pd.DataFrame:
        """The model's `params_` in each leaf."""
        return self._values().loc[:, self._learned.fitted.free]

    @property
    def coef_(self) -> pd.DataFrame:
        """The model's `coef_` in each leaf."""
        return self._values().iloc[:, self._learned.fitted.shift_part]

    def _coefficients(self, table: Table) -> Floats:
        return self.coef_.loc[self.apply(table)].to_numpy()

    def summary(self) -> "TreeSummary":
        """The splits, and each leaf's coefficients. Print it."""
        from trams.display.learner_summary import TreeSummary

        return TreeSummary.of(self.model, self._learned.fitted, self.nodes_, self.coef_)

    def __str__(self) -> str:
        return str(self.summary()) if "tree_" in vars(self) else repr(self)
