"""The learners' time and memory beside their peers', in one run.

Usage: python benchmarks/learner_speed.py [FOLDER | --million]

FOLDER holds concrete.csv. Needs the `boost` and `bench` extras. Both sides get one thread.
"""

import resource
import sys
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from ngboost import NGBRegressor
from peers import best_of
from quantile_forest import RandomForestQuantileRegressor
from simulate import COVARIATES, simulate
from threadpoolctl import threadpool_limits

import trams

RESPONSES = {"exact": trams.BoxCox("y ~ 1"), "censored": trams.Coxph("Surv(time, event) ~ 1")}


def versus(name: str, ours, theirs, repeats: int = 3) -> None:
    """In turns, so that a slow spell of the machine meets both."""
    rounds = [(best_of(1, ours)[0], best_of(1, theirs)[0]) for _ in range(repeats)]
    own, other = np.min(rounds, axis=0)
    print(f"{name:<62}{own:7.2f} s, {own / other:5.2f} of the peer's {other:.2f} s", flush=True)


def forest(model, **options) -> trams.TransformationForest:
    return trams.TransformationForest(model, random_state=0, n_jobs=1, **options)


def on_concrete(folder: Path) -> None:
    data = pd.read_csv(folder / "concrete.csv")
    train, test = data[data.index % 5 > 0], data[data.index % 5 == 0]
    X, y, model = train.iloc[:, :-1], train.iloc[:, -1], trams.BoxCox("compressive_strength ~ 1")
    versus(
        "concrete: forest's fit and medians, quantile-forest's fit",
        lambda: forest(model).fit(train).predict(test),
        lambda: RandomForestQuantileRegressor().fit(X, y),
    )
    for kind in (trams.ShiftBoosting, trams.ConditionalBoosting):
        for steps in (250, None):
            booster = kind(model, None, "tree", 0, n_steps=steps, n_jobs=1)
            versus(
                f"concrete: {kind.__name__}, {steps or 'chosen'} steps, NGBoost",
                lambda booster=booster: booster.fit(train),
                lambda: NGBRegressor(verbose=False).fit(X, y),
                2,
            )


def on_simulated() -> None:
    data, new = simulate(10_000), simulate(10_000, seed=1)
    peer = RandomForestQuantileRegressor(min_samples_leaf=20, max_features="sqrt")
    for name, model in RESPONSES.items():
        own = forest(model, features=COVARIATES, min_samples_leaf=20)
        versus(
            f"10,000 {name} rows: forest's fit, quantile-forest's",
            lambda own=own: own.fit(data),
            lambda: peer.fit(data[COVARIATES], data.y),
        )
        versus(
            "  their medians for 10,000 rows",
            lambda own=own: own.predict(new),
            lambda: peer.predict(new[COVARIATES]),
            1,
        )
    data = simulate(100_000)
    same = {
        "max_depth": 4,
        "num_leaves": 16,
        "min_data_in_leaf": 10,
        "feature_fraction_bynode": 0.5,
    }
    same |= {"num_threads": 1, "verbosity": -1}
    for name, model in RESPONSES.items():
        booster = trams.ShiftBoosting(model, COVARIATES, "tree", 0, n_steps=250, n_jobs=1)
        versus(
            f"100,000 {name} rows: 250 steps, LightGBM's regression",
            lambda booster=booster: booster.fit(data),
            lambda: lightgbm.train(same, lightgbm.Dataset(data[COVARIATES], data.y), 250),
        )
    booster = trams.ConditionalBoosting(
        RESPONSES["exact"], COVARIATES, "tree", 0, n_steps=250, n_jobs=1
    )
    versus(
        "100,000 exact rows: 250 conditional steps, LightGBM's 1,250",
        lambda: booster.fit(data),
        lambda: lightgbm.train(same, lightgbm.Dataset(data[COVARIATES], data.y), 1250),
        2,
    )


def growth() -> None:
    for n_rows in (10_000, 100_000, 1_000_000):
        data = simulate(n_rows)
        model = forest(RESPONSES["censored"], features=COVARIATES, min_samples_leaf=20)
        model.set_params(n_jobs=2)
        seconds = best_of(1, lambda model=model, data=data: model.fit(data))[0]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        per_unit = 1e6 * seconds / (n_rows * np.log2(n_rows))
        print(f"{n_rows:,} rows: {seconds:.1f} s, {per_unit:.1f} µs per n log n, {peak:.1f} GB")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    forest(RESPONSES["exact"], features=COVARIATES).fit(simulate(200)).predict(simulate(5))
    if "--million" in sys.argv:
        growth()
    else:
        with threadpool_limits(1):
            if sys.argv[1:]:
                on_concrete(Path(sys.argv[1]))
            on_simulated()
