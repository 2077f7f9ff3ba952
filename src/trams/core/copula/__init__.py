"""Several margins joined by a Gaussian copula."""
