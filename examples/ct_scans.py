"""The two experiments of Campanella et al. (2022), on CT scans of 300 lung tumours.

Usage: python examples/ct_scans.py FOLDER [--quick] [--sgd] [--out FIGURES]

FOLDER holds nsclc_ct.npz and nsclc_ct.csv; docs/deep-results.md names their origin. Needs the
`deep` extra and matplotlib.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from ct_figures import draw_generation, draw_scores
from joblib import Parallel, delayed
from sklearn.model_selection import GroupShuffleSplit

import trams
from trams import metrics
from trams.deep import CNN, DCTM, HEADS, DeepSurv

TIMES = "Surv(time, event)"
CLINICAL = "source + age + histology + t_stage + n_stage + m_stage"
GENERATORS = ("linear_shift", "linear_scale", "bernstein")
# The paper's table 1: these heads have a rate of 0.1, and the others of 0.01.
FAST_HEADS = {
    "logit": ("baseline", "linear_scale", "bernstein_shift", "bernstein"),
    "cloglog": ("bernstein",),
}


def read_patients(folder: Path, side: int) -> pd.DataFrame:
    """Each scan has two channels: the CT values and the tumour's outline."""
    stored = np.load(folder / "nsclc_ct.npz")
    scans = torch.tensor(np.stack([stored["scan"], stored["mask"] > 0], axis=1)).float()
    scans = torch.nn.functional.adaptive_avg_pool3d(scans, side)
    return pd.read_csv(folder / "nsclc_ct.csv").assign(scan=list(scans.numpy()))


def network(head: str, link: str, sgd: bool = False, terms: str = "scan") -> DCTM | DeepSurv:
    options = {"inputs": {"scan": CNN(flips=True)}, "progress": False, "random_state": 0}
    if head == "DeepSurv":
        paper = {"optimizer": "sgd", "learning_rate": 5e-4, "head_learning_rate": 5e-4}
        return DeepSurv(f"{TIMES} ~ {terms}", **options, **(paper if sgd else {}))
    if sgd:
        rate = 0.1 if head in FAST_HEADS[link] else 0.01
        options |= {"optimizer": "sgd", "learning_rate": 1e-3, "head_learning_rate": rate}
    basis = None if head.startswith("linear") else "bernstein"
    return DCTM(f"{TIMES} ~ {terms}", head=head, link=link, basis=basis, **options)


def split_scores(model: DCTM | DeepSurv, train: pd.DataFrame, test: pd.DataFrame) -> dict:
    pair = model.fit(train, groups="patient_id").predict_distribution(test), model.response(test)
    return {
        "NLL": -metrics.log_score(*pair),
        "c-index": metrics.concordance(*pair),
        "CRPS (the paper's)": metrics.survival_crps(*pair, horizon=train.time.max()),
        "CRPS (proper)": metrics.crps(*pair),
    }


def experiment(tables: dict, models: dict, n_splits: int) -> pd.DataFrame:
    """Every model on the same random splits of each table, a fifth of the patients held out."""
    splitter = GroupShuffleSplit(n_splits, test_size=0.2, random_state=0)
    runs = [
        ({"data": name, "head": head, "link": link}, model, table.iloc[train], table.iloc[test])
        for name, table in tables.items()
        for train, test in splitter.split(table, groups=table.patient_id)
        for (head, link), model in models.items()
    ]
    scores = Parallel(-1)(delayed(split_scores)(*run[1:]) for run in runs)
    return pd.DataFrame(run[0] | found for run, found in zip(runs, scores, strict=True))


def what_the_scans_add(patients: pd.DataFrame) -> pd.DataFrame:
    models = {
        "baseline head": DCTM(f"{TIMES} ~ 1", head="baseline", random_state=0),
        "tumour volume": trams.Coxph(f"{TIMES} ~ log1p(mask_voxels)"),
    }
    members = {
        "clinical": DCTM(f"{TIMES} ~ {CLINICAL}"),
        "scan": DCTM(f"{TIMES} ~ scan", inputs={"scan": CNN(flips=True)}),
        "scan and clinical": DCTM(f"{TIMES} ~ scan + {CLINICAL}", inputs={"scan": CNN(flips=True)}),
    }
    models |= {name: trams.Ensemble(model, random_state=0) for name, model in members.items()}
    return trams.compare(models, patients, scores=["log_score", "concordance"], n_jobs=-1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--quick", action="store_true", help="smaller scans and fewer splits")
    parser.add_argument("--sgd", action="store_true", help="the paper's optimiser and rates")
    parser.add_argument("--out", type=Path, default=Path("figures"))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    side, real_splits, synthetic_splits = (16, 10, 3) if arguments.quick else (46, 20, 10)
    patients, sgd = read_patients(arguments.folder, side), arguments.sgd
    print(what_the_scans_add(patients).round(3).to_string(), flush=True)

    deepsurv = {("DeepSurv", "partial likelihood"): network("DeepSurv", "cloglog", sgd)}
    models = {(head, link): network(head, link, sgd) for link in FAST_HEADS for head in HEADS}
    real = experiment({"real": patients}, models | deepsurv, real_splits)
    draw_scores(real, "link", arguments.out / "figure-3.png")

    generators = {
        head: network(head, "logit", sgd).set_params(validation_fraction=0).fit(patients)
        for head in GENERATORS
    }
    tables = {
        head: trams.semi_synthetic(model, patients, 10, random_state=0)
        for head, model in generators.items()
    }
    draw_generation(patients, generators, tables, arguments.out / "figure-2.png")
    models = {(head, "logit"): network(head, "logit", sgd) for head in HEADS[1:]}
    synthetic = experiment(tables, models | deepsurv, synthetic_splits)
    draw_scores(synthetic, "data", arguments.out / "figure-4.png")

    for scores in (real, synthetic):
        print(
            scores.groupby(["data", "link", "head"], sort=False)
            .agg(["mean", "std"])
            .round(3)
            .to_string()
        )


if __name__ == "__main__":
    main()
