"""Arrays only: links, bases, the likelihood, the solver and the distribution."""
