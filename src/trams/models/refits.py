"""A fitted model joined to its rows again, for what needs more than the estimates."""

from dataclasses import replace
from typing import Any

import numpy as np

from trams.core.arrays import Ints
from trams.core.errors import InputError
from trams.core.likelihood import Likelihood
from trams.core.penalty import Roughness
from trams.data.columns import as_labels, is_missing
from trams.data.rows import Rows, beside
from trams.data.table import Table
from trams.inference.covariance import Information, count_groups
from trams.inference.optimum import Optimum
from trams.models.fitted import Fitted
from trams.models.fitting import working_weights
from trams.models.results import evidence_of, information_of


def log_likelihood(fitted: Fitted, rows: Rows) -> float:
    return Likelihood(fitted.predictor, fitted.sample(rows))(fitted.params).value


def check_training_rows(fitted: Fitted, rows: Rows) -> None:
    """The log-likelihood tells them from any others."""
    evidence = evidence_of(fitted)
    used, problem = evidence.row_counts["used"], None
    if evidence.total_weight is not None and rows.weights is None:
        problem = "The fit had weights; pass them again as sample_weight="
    elif evidence.n_groups and (
        rows.groups is None or len(np.unique(rows.groups)) != evidence.n_groups
    ):
        problem = f"The fit had {evidence.n_groups:,} groups; pass them again as groups="
    elif len(rows.table) != used:
        problem = f"It has {len(rows.table):,} usable rows, and the fit had {used:,}"
    elif not np.isclose(log_likelihood(fitted, rows), evidence.loglik, rtol=1e-8, atol=1e-6):
        problem = "Its values or weights differ"
    if problem:
        raise InputError(f"data must be the rows that the model was fitted to. {problem}.")


def optimum_of(fitted: Fitted, rows: Rows) -> Optimum:
    information, smoothing = evidence_of(fitted).information, evidence_of(fitted).smoothing
    predictor, spec = fitted.predictor, fitted.spec
    sample = replace(fitted.sample(rows), weights=working_weights(rows.weights, spec.weight_type))
    return Optimum(
        Likelihood(predictor, sample),
        Roughness(predictor.steps, predictor.basis.anchors, smoothing) if smoothing else None,
        fitted.params,
        information.free,
        spec.max_iter,
        information.meat is not None,
        rows.groups,
        spec.weight_type == "frequency",
    )


def cluster_codes(source: Table, rows: Rows, cluster: Any) -> Ints:
    column = beside(source, cluster, "cluster")
    column = column if rows.positions is None else column[rows.positions]
    rows.table.refuse(
        is_missing(column), "cluster is missing", "Fill it in, or fit without these rows."
    )
    return as_labels(column).codes


def sandwich(fitted: Fitted, rows: Rows, clusters: Ints | None) -> Information:
    if clusters is not None:
        count_groups(clusters, fitted.free[fitted.predictor.n_theta :].sum())
    meat = replace(optimum_of(fitted, rows), groups=clusters).meat(fitted.params)
    return replace(information_of(fitted), meat=meat)
