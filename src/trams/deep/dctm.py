"""The deep conditional transformation model of Campanella et al. (2022)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trams.core.arrays import Floats
from trams.core.distribution import Distribution
from trams.core.errors import check_choice
from trams.data.response import is_categorical
from trams.data.rows import Rows
from trams.data.table import Table
from trams.deep.branches import Branch
from trams.deep.estimator import DeepEstimator
from trams.deep.heads import HEADS, Head
from trams.deep.layers import Members
from trams.deep.layout import Layout
from trams.deep.linear_terms import standard_errors
from trams.deep.loss import NegativeLogLikelihood, row_losses
from trams.deep.network import Network, weights_of
from trams.deep.problem import Problem
from trams.deep.trained import Trained, inputs_of
from trams.deep.training import Objective
from trams.models.basis_choice import is_time
from trams.models.fitted import Fitted
from trams.models.results import evidence_of
from trams.models.spec import Spec, checked_spec

_BASIS_OPTIONS = ("basis", "order", "support", "log_first", "smoothing", "bounds")


@dataclass(eq=False, repr=False, kw_only=True)
class DCTM(DeepEstimator):
    """P(Y <= y | x) = F(h(y | x)), where a network gives each row's h.

    `head` is one of `trams.deep.HEADS`; `Head` has their equations. The basis's options are those
    of `trams.TransformationModel`: the "bernstein" heads use the default basis unless `order`,
    `support` or `basis="bernstein"` is given.
    """

    head: str = "bernstein"
    link: str = "logit"
    basis: str | None = None
    order: int | None = None
    support: tuple[float, float] | None = None
    log_first: bool | None = None
    smoothing: float | None = None
    bounds: tuple[float, float] | None = None

    def _spec(self, rows: Rows) -> Spec:
        check_choice("head", self.head, HEADS)
        options = {name: getattr(self, name) for name in _BASIS_OPTIONS}
        if is_categorical(rows.outcome) or self.basis == "ordinal":
            options |= {"basis": self.basis or "ordinal", "log_first": bool(self.log_first)}
        elif self.log_first is None:  # times are modelled on the log scale, as in the paper
            logarithmic = rows.outcome.kind == "Count" or is_time(rows.outcome, rows.table)
            options["log_first"] = logarithmic and self.basis != "linear" and not self.bounds
        if self.head.startswith("linear") and options["basis"] != "ordinal":
            options["basis"] = self.basis or "linear"
            check_choice(f"basis for the head {self.head!r}", options["basis"], ("linear", "log"))
        title = f"Deep transformation model, {self.head} head"
        return checked_spec(title, self.link, 1.0, **options)

    def _branches(self, layout: Layout, table: Table) -> list[Branch]:
        return [] if self.head == "baseline" else super()._branches(layout, table)

    def _head(self, width: int, baseline: Fitted, members: Members) -> Head:
        return Head(self.head, width, baseline, members)

    def _objective(self, problem: Problem, network: Network) -> Objective:
        head: Any = network.head
        loss = NegativeLogLikelihood(self.link, "none")
        strength = (evidence_of(problem.baseline).smoothing or 0.0) / problem.weights.sum()
        return Objective(
            head.encode(problem.response),
            lambda outputs, targets, _: loss(outputs, targets),
            (lambda: strength * head.roughness()) if strength else None,
        )

    def _finished(self, problem: Problem, weights: Floats) -> Trained:
        spread = problem.baseline.predictor.shift.spread
        if not len(spread):
            return self._trained
        network = self.network_
        head: Any = network.head
        expected = self._adjust(problem, head.distribution(self._outputs(problem.inputs)), weights)
        coef = network.beta[:, 0].detach().cpu().double().numpy()
        errors = coef * np.nan
        if (weights == 1).all():
            outputs, targets = (
                self._outputs(problem.inputs).numpy(),
                head.encode(problem.response).numpy(),
            )
            scores = row_losses(head.link, outputs, targets, np.inf)[1].astype(float)
            errors = standard_errors(scores, problem.linear_columns, expected, problem.rows.groups)
        effects = np.array([coef, errors]) / spread
        return replace(self._trained, weights=weights_of(network), effects=effects)

    def _predict(self, table: Table) -> Distribution:
        inputs = inputs_of(self._trained.baseline, self._trained.branches, table)
        head: Any = self.network_.head
        return head.distribution(self._outputs(inputs))
