"""Plots in Matplotlib. Each draws on `ax`, or on new axes, and returns them."""

from trams.display.check_plots import against_data, calibration, nonparametric, pit, qq
from trams.display.curve_plots import coefficients, curves, effects, quantiles, transformation

__all__ = [
    "against_data",
    "calibration",
    "coefficients",
    "curves",
    "effects",
    "nonparametric",
    "pit",
    "qq",
    "quantiles",
    "transformation",
]
