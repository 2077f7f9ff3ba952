"""The benchmarks' table: ten normal covariates, and one response of each kind."""

import numpy as np
import pandas as pd

COVARIATES = [f"x{j}" for j in range(10)]


def simulate(n_rows: int, seed: int = 0, effects_seed: int | None = None) -> pd.DataFrame:
    """`y` is skewed, `time` is Weibull with a third censored, and `grade` has five levels."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n_rows, len(COVARIATES)))
    of_effects = rng if effects_seed is None else np.random.default_rng(effects_seed)
    effect = x @ of_effects.uniform(-0.5, 0.5, len(COVARIATES))
    onset = np.exp(effect / 1.5) * rng.weibull(1.5, n_rows)
    censoring = rng.exponential(2.5, n_rows)
    return pd.DataFrame(x, columns=COVARIATES).assign(
        y=np.exp((effect + rng.logistic(size=n_rows)) / 6),
        time=np.minimum(onset, censoring),
        event=(onset <= censoring).astype(int),
        grade=np.digitize(effect + rng.logistic(size=n_rows), [-2, -0.5, 0.5, 2]),
    )
