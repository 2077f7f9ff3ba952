"""Plots in Matplotlib. Each draws on `ax`, or on new axes, and returns them."""

from trams.display.check_plots import against_data, calibration, nonparametric, pit, qq
from trams.display.curve_plots import coefficients, curves, effects, quantiles, transformation
from trams.display.extension_plots import (
    incidence,
    incidence_against_data,
    intervals,
    joint,
    paths,
    penalty_path,
    penalty_scores,
    random_effects,
    smooth,
)
from trams.display.learner_plots import importance, partial_dependence, risk_path, training, tree

__all__ = [
    "against_data",
    "calibration",
    "coefficients",
    "curves",
    "effects",
    "importance",
    "incidence",
    "incidence_against_data",
    "intervals",
    "joint",
    "nonparametric",
    "partial_dependence",
    "paths",
    "penalty_path",
    "penalty_scores",
    "pit",
    "qq",
    "quantiles",
    "random_effects",
    "risk_path",
    "smooth",
    "training",
    "transformation",
    "tree",
]
