"""DeepSurv (Katzman et al. 2018): a network's log hazard ratio, by Cox's partial likelihood."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import nn

from trams.core.arrays import Floats
from trams.core.distribution import Distribution
from trams.core.errors import InputError
from trams.data.columns import Numbers
from trams.data.rows import Rows
from trams.data.table import Table
from trams.deep.estimator import DeepEstimator
from trams.deep.layers import Dense, Members
from trams.deep.linear_terms import standard_errors
from trams.deep.loss import partial_likelihood_losses
from trams.deep.network import Inputs, Network, weights_of
from trams.deep.problem import Problem
from trams.deep.trained import Trained, inputs_of
from trams.deep.training import Objective
from trams.models import results
from trams.models.base import OUT_OF_BAG_WEIGHT
from trams.models.fitted import Fitted
from trams.models.fitting import fit_model
from trams.models.spec import Spec, checked_spec

_RISK = "network output"  # the name of an offset
_MOST_ROWS_AT_RISK = 1024


@dataclass(eq=False, repr=False)
class DeepSurv(DeepEstimator):
    """A Cox model whose log hazard ratio is a network, for `Surv` responses.

    The partial likelihood leaves the baseline open. So after training, a `Coxph` with the network
    as its offset fits a smooth one, and the model predicts whole distributions like any other.
    """

    def _spec(self, rows: Rows) -> Spec:
        if rows.outcome.kind != "Surv":
            raise InputError("DeepSurv needs a Surv response. For any other, use DCTM.")
        return checked_spec("DeepSurv", "cloglog", 1.0)

    def _head(self, width: int, baseline: Fitted, members: Members) -> nn.Module:
        return Dense(members, width, 1, zero=True)

    def _objective(self, problem: Problem, network: Network) -> Objective:
        response = problem.response
        exit_ = response.observed.lower
        entry = response.truncation.lower if response.truncation else np.full(len(exit_), -np.inf)
        ranks = np.unique([entry, exit_], return_inverse=True)[1].reshape(2, -1)
        targets = torch.from_numpy(np.column_stack([*ranks, np.isfinite(response.observed.upper)]))
        return Objective(
            targets,
            lambda outputs, own, weights: partial_likelihood_losses(outputs[..., 0], own, weights),
            most_rows=_MOST_ROWS_AT_RISK,
        )

    def _with_risk(self, table: Table, inputs: Inputs) -> Table:
        risk = self._outputs(replace(inputs, linear=torch.zeros_like(inputs.linear)))
        return table.replacing(_RISK, Numbers(risk[:, 0].double().numpy()))

    def _refit(self, problem: Problem, weights: Floats) -> tuple[Fitted, Rows]:
        linear = problem.layout.linear
        formula = replace(linear, offsets=(*linear.offsets, f"offset(`{_RISK}`)"))
        rows = replace(problem.rows, table=self._with_risk(problem.rows.table, problem.inputs))
        if (weights != 1).any():
            rows = replace(rows, weights=np.maximum(weights, OUT_OF_BAG_WEIGHT * problem.weights))
        return fit_model(problem.baseline.spec, formula, rows)[0], rows

    def _finished(self, problem: Problem, weights: Floats) -> Trained:
        fitted, rows = self._refit(problem, weights)
        spread = problem.baseline.predictor.shift.spread
        if not len(spread):
            return replace(self._trained, refitted=fitted)
        expected = self._adjust(problem, fitted.distribution(rows.table), weights)
        fitted, rows = self._refit(problem, weights)
        errors = spread * np.nan
        if rows.weights is None:
            by_theta = results.scores(fitted, rows)[:, : fitted.predictor.n_theta]
            scores = np.column_stack([results.residuals(fitted, rows), by_theta])
            errors = standard_errors(scores, problem.linear_columns, expected, rows.groups) / spread
        effects = np.array([fitted.values[fitted.shift_part], errors])
        return replace(
            self._trained, weights=weights_of(self.network_), refitted=fitted, effects=effects
        )

    def _predict(self, table: Table) -> Distribution:
        trained = self._trained
        assert trained.refitted is not None
        inputs = inputs_of(trained.baseline, trained.branches, table)
        return trained.refitted.distribution(self._with_risk(table, inputs))
