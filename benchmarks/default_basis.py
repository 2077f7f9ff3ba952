"""Held-out log scores of the default basis, beside those of R's tram with no option set.

Usage: python benchmarks/default_basis.py [FOLDER]

FOLDER holds the real data sets as CSV; one that it lacks is skipped. Simulated data follow.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import trams

# Mean log-likelihood over five folds by row number mod 5, from tram 1.4-1.
REAL = {
    "yrbss": (trams.BoxCox, "bmi ~ gender + age + physically_active_7d", -2.863995),
    "cps1988": (trams.Colr, "wage ~ education + experience + region + parttime", -6.977876),
    "ames": (trams.BoxCox, "price ~ area + Overall_Qual + Year_Built", -11.70129),
    "concrete": (
        trams.Colr,
        "compressive_strength ~ cement + blast_furnace_slag + fly_ash + water + age",
        -3.766537,
    ),
    "faithful": (trams.BoxCox, "eruptions ~ 1", -1.007825),
    "gbsg": (trams.Coxph, "Surv(rfstime, status) ~ hormon + age + size + nodes + pgr", -3.781483),
    "cao": (trams.Coxph, "Interval(dfs_lower, dfs_upper) ~ arm + age + stratum", -1.819164),
    "nwtco": (trams.Coxph, "Surv(edrel, rel) ~ histol + stage + age", -1.348616),
    "support": (trams.Coxph, "Surv(time, event) ~ x0 + x2 + x5 + x7 + x8", -4.624555),
}

# Each turns a normal variable into a response.
SHAPES = {
    "normal": lambda z, rng: z,
    "skewed": lambda z, rng: np.exp(z),
    "negative": lambda z, rng: -50 - np.exp(z / 2),
    "bimodal": lambda z, rng: z / 2 + 3 * (z > 0.3),
    "outliers": lambda z, rng: z * np.where(rng.random(len(z)) < 0.02, 30, 1),
    "heaped": lambda z, rng: np.where(rng.random(len(z)) < 0.5, np.round(z), np.round(z, 1)),
}
SMOOTH = (trams.BoxCox, trams.Colr, trams.Coxph, trams.Lehmann)


def real_scores(folder: Path) -> pd.DataFrame:
    lines = {}
    for name, (model, formula, tram) in REAL.items():
        if (folder / f"{name}.csv").exists():
            data = pd.read_csv(folder / f"{name}.csv")
            folds = [np.arange(len(data)) % 5 == k for k in range(5)]
            scores = [model(formula).fit(data[~f]).score_samples(data[f]) for f in folds]
            ours = np.nanmean(np.concatenate(scores))
            lines[name] = {"trams": ours, "tram": tram, "gain": ours - tram}
    return pd.DataFrame(lines).T


def simulated_gain(shape: str, n_rows: int, model: type, seed: int) -> float:
    """Over tram's default basis: order 6 between the 10% and 90% quantiles, fitted here."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n_rows + 2000)
    data = pd.DataFrame({"x": x, "y": SHAPES[shape](0.5 * x + rng.normal(size=len(x)), rng)})
    train, test = data[:n_rows], data[n_rows:]
    bernstein = model("y ~ x", order=6, support=train.y.quantile([0.1, 0.9]))
    return model("y ~ x").fit(train).score(test) - bernstein.fit(train).score(test)


def simulated_gains() -> pd.DataFrame:
    """Medians over four models and five seeds, since Bernstein fits can score minus infinity."""
    return pd.DataFrame(
        {
            f"{n_rows} rows": {
                shape: np.median(
                    [simulated_gain(shape, n_rows, m, seed) for m in SMOOTH for seed in range(5)]
                )
                for shape in SHAPES
            }
            for n_rows in (15, 50, 300, 3000)
        }
    )


if __name__ == "__main__":
    default = Path(__file__).parent.parent / "examples" / "data"
    real = real_scores(Path(sys.argv[1]) if len(sys.argv) > 1 else default)
    print(real.round(4), f"\nmean gain {real.gain.mean():.4f}, least {real.gain.min():.4f}\n")
    print(simulated_gains().round(3))
