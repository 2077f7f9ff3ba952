"""The maximum-likelihood estimator and the named models."""
