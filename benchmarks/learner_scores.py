"""The learners' held-out scores beside their peers', with no option set on either side.

Usage: python benchmarks/learner_scores.py FOLDER

FOLDER holds the CSV files named below. Needs the `boost` and `bench` extras.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.stats
from joblib import Parallel, delayed
from ngboost import NGBRegressor
from quantile_forest import RandomForestQuantileRegressor
from sksurv.ensemble import RandomSurvivalForest
from sksurv.metrics import integrated_brier_score
from sksurv.util import Surv

import trams

EXACT = {"concrete": "compressive_strength", "ames": "price", "cps1988": "wage", "yrbss": "weight"}
CENSORED = {"gbsg": ("rfstime", "status"), "metabric": ("time", "event"), "nwtco": ("edrel", "rel")}
UNUSED = ["pid", "split", "bmi", "seqno", "in_subcohort"]
MOST_ROWS = 3000
P = (np.arange(200) + 0.5) / 200


def learners(model) -> dict:
    found = {
        "tree": trams.TransformationTree(model),
        "forest": trams.TransformationForest(model, random_state=0),
    }
    for name, kind in (("shift", trams.ShiftBoosting), ("conditional", trams.ConditionalBoosting)):
        for learner in ("linear", "spline", "tree"):
            found[f"{name}, {learner}"] = kind(model, learner=learner, random_state=0)
    return found


def crps(quantiles: np.ndarray, y: pd.Series) -> float:
    """From 200 quantiles, which every peer can give."""
    gaps = y.to_numpy()[:, None] - quantiles
    return float(2 * np.maximum(P * gaps, (P - 1) * gaps).mean())


def as_numbers(data: pd.DataFrame, response: list[str]) -> pd.DataFrame:
    return pd.get_dummies(data.drop(columns=response), dtype=float).pipe(
        lambda x: x.fillna(x.median())
    )


def exact_scores(data: pd.DataFrame, name: str, test: np.ndarray) -> dict:
    X, y, found = as_numbers(data, [name]), data[name], {}
    for label, model in learners(trams.BoxCox(f"{name} ~ 1")).items():
        found["log score", label] = model.fit(data[~test]).score(data[test])
        found["CRPS", label] = crps(model.predict_distribution(data[test]).quantile(P), y[test])
    normal = (
        NGBRegressor(verbose=False, random_state=0)
        .fit(X[~test], y[~test])
        .pred_dist(X[test])
        .params
    )
    found["log score", "NGBoost"] = scipy.stats.norm(**normal).logpdf(y[test]).mean()
    found["CRPS", "NGBoost"] = crps(scipy.stats.norm(**normal).ppf(P[:, None]).T, y[test])
    forest = RandomForestQuantileRegressor(random_state=0).fit(X[~test], y[~test])
    return found | {("CRPS", "quantile-forest"): crps(forest.predict(X[test], list(P)), y[test])}


def censored_scores(data: pd.DataFrame, time: str, event: str, test: np.ndarray) -> dict:
    X, y, found = as_numbers(data, [time, event]), Surv.from_dataframe(event, time, data), {}
    times = np.linspace(*data[time].quantile([0.05, 0.9]), 100)

    def brier(survival: np.ndarray) -> float:
        return integrated_brier_score(y, y[test], survival, times)

    for label, model in learners(trams.Coxph(f"Surv({time}, {event}) ~ 1")).items():
        found["log score", label] = model.fit(data[~test]).score(data[test])
        found["IBS", label] = brier(model.predict_distribution(data[test]).sf(times))
    forest = RandomSurvivalForest(random_state=0).fit(X[~test], y[~test])
    curves = forest.predict_survival_function(X[test])
    return found | {("IBS", "survival forest"): brier(np.array([own(times) for own in curves]))}


def one_fold(folder: Path, name: str, fold: int) -> dict:
    warnings.simplefilter("ignore")
    data = pd.read_csv(folder / f"{name}.csv").drop(columns=UNUSED, errors="ignore")
    data = data[:: -(-len(data) // MOST_ROWS)]
    if name in EXACT:
        return exact_scores(data, EXACT[name], np.arange(len(data)) % 5 == fold)
    data = data[data[CENSORED[name][0]] > 0]
    return censored_scores(data, *CENSORED[name], np.arange(len(data)) % 5 == fold)


def splits_noise(seed: int, is_censored: bool) -> bool:
    """With the trial's features, among them rare levels and missing values."""
    trial = pd.read_csv(Path(__file__).parent.parent / "examples" / "data" / "cao.csv")
    rng, features = np.random.default_rng(seed), list(trial.loc[:, "age":"surgery"])
    trial[features] = trial[features].iloc[rng.permutation(len(trial))].set_axis(trial.index)
    model = trams.Survreg("Interval(dfs_lower, dfs_upper) | 0 + stratum ~ arm")
    if not is_censored:
        model, trial = trams.BoxCox("noise ~ 1"), trial.assign(noise=rng.lognormal(size=len(trial)))
    return len(trams.TransformationTree(model, features, max_depth=1).fit(trial).nodes_) > 1


if __name__ == "__main__":
    for censored in (False, True):
        share = np.mean(Parallel(-1)(delayed(splits_noise)(seed, censored) for seed in range(1000)))
        print(
            f"Censored {censored}: a tree splits on noise in {share:.1%} of 1,000 runs", flush=True
        )
    columns = {}
    for data_set in (*EXACT, *CENSORED):
        folds = pd.DataFrame(
            Parallel(-1)(delayed(one_fold)(Path(sys.argv[1]), data_set, k) for k in range(5))
        )
        columns[data_set] = folds.mean()
        if data_set in ("concrete", "gbsg"):
            columns[f"{data_set}, fold 0"] = folds.iloc[0]
    print(pd.DataFrame(columns).map("{:.4f}".format).to_string())
