"""Plots in Matplotlib. Each draws on `ax`, or on new axes, and returns them."""

from trams.display.check_plots import against_data, calibration, nonparametric, pit, qq
from trams.display.curve_plots import coefficients, curves, effects, quantiles, transformation
from trams.display.learner_plots import importance, partial_dependence, risk_path, tree

__all__ = [
    "against_data",
    "calibration",
    "coefficients",
    "curves",
    "effects",
    "importance",
    "nonparametric",
    "partial_dependence",
    "pit",
    "qq",
    "quantiles",
    "risk_path",
    "transformation",
    "tree",
]
