"""Data and checks that several test files share."""

from pathlib import Path

import numpy as np
import pandas as pd

from trams.core.likelihood import Likelihood

DATA = Path(__file__).parent.parent / "examples" / "data"
TRIAL = "Interval(dfs_lower, dfs_upper)"
TRIAL_BASIS = {"order": 6, "support": (228, 2204), "log_first": True}


def read(name):
    return pd.read_csv(DATA / f"{name}.csv")


def simulated(n=300, seed=0):
    """Covariates of each type, and one response of each kind."""
    rng = np.random.default_rng(seed)
    x, z, group = rng.normal(size=n), rng.uniform(1, 3, n), rng.choice(["a", "b", "c"], n)
    effect = 0.6 * x + 0.5 * (group == "b")
    onset, censoring = 10 * np.exp(effect / 2) * rng.weibull(1.6, n), rng.exponential(25, n)
    time, event = np.minimum(onset, censoring), onset <= censoring
    latent = effect + rng.logistic(size=n)
    style = rng.integers(4, size=n)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "group": group,
            "y": np.sinh(latent / 3) * 5 - 1,
            "share": 1 / (1 + np.exp(-latent / 2)),
            "time": time,
            "event": event.astype(int),
            "entry": time * rng.uniform(0, 0.8, n) * (rng.random(n) < 0.6),
            "lower": np.choose(style, [onset, np.floor(onset), 0 * onset, 0.7 * onset]),
            "upper": np.choose(style, [onset, np.ceil(onset), 1.5 * onset, np.nan * onset]),
            "visits": rng.poisson(np.exp(0.8 + effect / 2)),
            "grade": np.digitize(latent, [-1, 0.3, 1.5]) + 1,
            "label": pd.Categorical.from_codes(
                np.digitize(latent, [-0.5, 1]), ["low", "mid", "high"], ordered=True
            ),
            "site": np.digitize(latent + 3 * rng.normal(size=n), np.linspace(-5, 5, 11)),
            "cause": event * rng.integers(1, 3, n),
        }
    )


def likelihood_of(model):
    return Likelihood(model.fitted_.predictor, model.fitted_.sample(model._training.rows))


def derivative(function, at, step=1e-5):
    """Central differences; the last axis is that of `at`."""
    steps = step * np.eye(len(at))
    return np.stack([(function(at + s) - function(at - s)) / (2 * step) for s in steps], axis=-1)
