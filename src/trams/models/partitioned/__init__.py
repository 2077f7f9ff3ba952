"""Fits and predictions for a Dask data frame, one partition at a time."""
