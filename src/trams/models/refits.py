"""A fitted model joined to its rows again, for what needs more than the estimates."""

from dataclasses import replace
from typing import Any

import numpy as np

from trams.core.arrays import Ints
from trams.core.errors import NotTrainingRowsError
from trams.data.columns import as_labels, is_missing
from trams.data.rows import Rows, beside
from trams.data.table import Table
from trams.inference.covariance import Information, count_groups
from trams.inference.optimum import Optimum
from trams.models.fitted import Fitted
from trams.models.random_effects import independent_units
from trams.models.results import evidence_of, information_of
from trams.models.scope import working_weights


def log_likelihood(fitted: Fitted, rows: Rows) -> float:
    return fitted.likelihood(fitted.sample(rows))(fitted.all_params).value


def check_training_rows(fitted: Fitted, rows: Rows) -> None:
    """The log-likelihood tells them from any others."""
    evidence = evidence_of(fitted)
    used, problem = evidence.row_counts["used"], None
    if evidence.total_weight is not None and rows.weights is None:
        problem = "The fit had weights; pass them again as sample_weight="
    elif evidence.n_groups and (
        len(np.unique(rows.groups)) != evidence.n_groups
        if rows.groups is not None
        else fitted.random is None
    ):
        problem = f"The fit had {evidence.n_groups:,} groups; pass them again as groups="
    elif len(rows.table) != used:
        problem = f"It has {len(rows.table):,} usable rows, and the fit had {used:,}"
    elif not np.isclose(log_likelihood(fitted, rows), evidence.loglik, rtol=1e-8, atol=1e-6):
        problem = "Its values or weights differ"
    if problem:
        raise NotTrainingRowsError(
            f"data must be the rows that the model was fitted to. {problem}."
        )


def optimum_of(fitted: Fitted, rows: Rows) -> Optimum:
    information, spec = evidence_of(fitted).information, fitted.spec
    sample = replace(fitted.sample(rows), weights=working_weights(rows.weights, spec.weight_type))
    return Optimum(
        fitted.likelihood(sample, is_penalised=True),
        fitted.penalty,
        fitted.all_params,
        information.free,
        spec.max_iter,
        information.meat is not None,
        independent_units(sample.covariates.groupings, rows.groups)
        if information.meat is not None
        else rows.groups,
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
    optimum = optimum_of(fitted, rows)
    clusters = independent_units(optimum.likelihood.sample.covariates.groupings, clusters)
    if clusters is not None:
        count_groups(clusters, optimum.free[fitted.predictor.n_theta :].sum())
    meat = replace(optimum, groups=clusters).meat(optimum.params)
    return replace(information_of(fitted), meat=meat)
