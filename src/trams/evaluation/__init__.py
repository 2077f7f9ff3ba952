"""Scores, cross-validated comparison and ensembles, for any estimator."""
