"""Uncertainty of a fitted model."""
