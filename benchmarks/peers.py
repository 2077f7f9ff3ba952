"""One adapter for each peer. Each gives its best time and its log-likelihood."""

import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import lifelines
import pandas as pd
import statsmodels.formula.api as smf
from simulate import COVARIATES
from statsmodels.miscmodels.ordinal_model import OrderedModel

TERMS = " + ".join(COVARIATES)
Timing = tuple[float, float]


def best_of(repeats: int, fit: Callable[[], float]) -> Timing:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        loglik = fit()
        times.append(time.perf_counter() - start)
    return min(times), loglik


def in_r(data: pd.DataFrame, response: str, dist: str, repeats: int) -> Timing:
    terms = f"{response} ~ {TERMS}"
    if dist == "clm":
        return time_in_r(
            data,
            "data$grade <- ordered(data$grade)",
            f"logLik(ordinal::clm({terms}, data = data))",
            repeats,
        )
    return time_in_r(data, "", f"logLik(survreg({terms}, data = data, dist = '{dist}'))", repeats)


def time_in_r(data: pd.DataFrame, setup: str, job: str, repeats: int) -> Timing:
    """R times itself, so neither its start nor the table's transfer counts."""
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder) / "table.bin"
        data.to_numpy(float).T.copy().tofile(table)
        arguments = [table, len(data), ",".join(data.columns), setup or "NULL", job, repeats]
        command = ["Rscript", Path(__file__).with_suffix(".R"), *map(str, arguments)]
        seconds, loglik = subprocess.check_output(command, text=True).split()
    return float(seconds), float(loglik)


def lifelines_weibull(data: pd.DataFrame) -> float:
    return lifelines.WeibullAFTFitter().fit(data, "time", "event", formula=TERMS).log_likelihood_


def lifelines_spline_cox(data: pd.DataFrame) -> float:
    model = lifelines.CoxPHFitter(baseline_estimation_method="spline", n_baseline_knots=4)
    return model.fit(data, "time", "event", formula=TERMS).log_likelihood_


def statsmodels_ols(data: pd.DataFrame) -> float:
    return smf.ols(f"y ~ {TERMS}", data).fit().llf


def statsmodels_ordered_logit(data: pd.DataFrame) -> float:
    model = OrderedModel.from_formula(f"grade ~ {TERMS}", data, distr="logit")
    return model.fit(method="bfgs", disp=False).llf
