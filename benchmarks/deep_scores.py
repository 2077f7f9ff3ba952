"""How well the networks predict, how stably they train, and how honest their linear terms are.

Usage: python benchmarks/deep_scores.py FOLDER

FOLDER holds metabric.csv and support.csv. Needs the `deep` extra.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import trams
from trams.core.links import LINKS
from trams.deep import DCTM, HEADS, DeepSurv

FORMULA = "Surv(time, event) ~ ."


def held_out_scores(data: pd.DataFrame) -> pd.DataFrame:
    models = {"Coxph": trams.Coxph(FORMULA), "DCTM": DCTM(FORMULA, random_state=0)}
    models |= {
        f"Ensemble, seed {s}": trams.Ensemble(DCTM(FORMULA), random_state=s) for s in range(3)
    }
    scores = ["antolini_concordance", "integrated_brier_score", "log_score"]
    return trams.compare(models, data, cv=np.arange(len(data)) % 5, scores=scores, n_jobs=-1)


def is_stable(data: pd.DataFrame, head: str, link: str, seed: int) -> bool:
    """Odd seeds take the paper's SGD at its highest rate."""
    sgd = {"optimizer": "sgd", "head_learning_rate": 0.1} if seed % 2 else {}
    model = DCTM(FORMULA, head=head, link=link, validation_fraction=0.2, random_state=seed, **sgd)
    try:
        history = model.set_params(max_epochs=20, patience=20).fit(data).history_
    except trams.ConvergenceError:
        return False
    return bool(np.isfinite(history[1:]).all(axis=None))


def linear_effect(kind: str, n_rows: int, seed: int) -> tuple[float, float]:
    """The error of a confounded treatment's log hazard ratio, and its standard error."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, 5))
    risk = np.minimum(x[:, 0] ** 2, 3) / 2 + np.sin(2 * x[:, 1]) / 2
    arm = 1 * (rng.random(n_rows) < 1 / (1 + np.exp(0.5 - risk)))
    onset, end = rng.exponential(size=n_rows) / np.exp(risk - 0.5 * arm), rng.uniform(0, 3, n_rows)
    data = pd.DataFrame(x).assign(arm=arm, time=np.minimum(onset, end), event=onset < end)
    model = DeepSurv(FORMULA) if kind == "DeepSurv" else DCTM(FORMULA, link="cloglog")
    model.set_params(linear="arm", random_state=seed).fit(data)
    return model.coef_["arm"] + 0.5, model.se_["arm"]


def report_linear_effects() -> None:
    for kind in ("DCTM", "DeepSurv"):
        for n_rows in (400, 2000):
            runs = Parallel(-1)(delayed(linear_effect)(kind, n_rows, seed) for seed in range(200))
            error, se = np.array(runs).T
            print(
                f"{kind}, {n_rows} rows: bias {error.mean():.3f}, spread {error.std():.3f}, "
                f"mean se {se.mean():.3f}, coverage {np.mean(abs(error) < 1.96 * se):.1%}"
            )


if __name__ == "__main__":
    tables = {
        name: pd.read_csv(Path(sys.argv[1]) / f"{name}.csv").drop(columns="split", errors="ignore")
        for name in ("metabric", "support")
    }
    for name, table in tables.items():
        print(name, held_out_scores(table).round(4).to_string(), sep="\n", flush=True)
    runs = [(head, link, seed) for head in HEADS for link in LINKS for seed in range(40)]
    stable = Parallel(-1)(delayed(is_stable)(tables["metabric"], *run) for run in runs)
    print(f"{sum(stable)} of {len(runs)} runs had only finite losses")
    print([run for run, fine in zip(runs, stable, strict=True) if not fine])
    report_linear_effects()
