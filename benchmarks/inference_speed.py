"""Tests, intervals and nonparametric estimates beside R's, in one run.

Usage: python benchmarks/inference_speed.py [ROWS ...]

Needs the `bench` extra, and R with coin, multcomp, ordinal and sandwich. Models are fitted before
the clock starts. Each job gives one number, which shows that both sides did about the same.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.stats
from peers import TERMS, best_of, time_in_r
from simulate import COVARIATES, simulate

import trams

TRIAL = Path(__file__).parent.parent / "examples" / "data" / "cao.csv"
TIMES = f"Surv(time, event) ~ {TERMS}"
WEIBULL = f"model <- survreg({TIMES}, data)"


def line(name: str, ours, theirs: tuple[float, float], repeats: int) -> None:
    seconds, value = best_of(repeats, ours)
    print(
        f"{name:<42}{1e3 * seconds:>10.1f} ms{theirs[0] / seconds:>8.1f} x peer   "
        f"{value:.6g} and {theirs[1]:.6g}",
        flush=True,
    )


def trials_permutations() -> None:
    trial = pd.read_csv(TRIAL)
    model = trams.Coxph("Interval(dfs_lower, dfs_upper) ~ 1", support=(228, 2204), log_first=True)
    data = pd.DataFrame({"score": model.fit(trial).residuals(), "arm": trial.arm == "FUOX"})
    job = "pvalue(independence_test(score ~ factor(arm), data, distribution = approximate(1e6)))"
    coin = time_in_r(data, "library(coin)", job, 2)
    for name, n_jobs, repeats in (("first call", 2, 1), ("2 threads", 2, 3), ("1 thread", 1, 3)):
        line(
            f"a million permutations, {name}",
            lambda n_jobs=n_jobs: (
                trams.independence_test(data.score, data.arm, None, 10**6, 0, n_jobs=n_jobs).pvalue
            ),
            coin,
            repeats,
        )


def simulated_jobs(n_rows: int) -> None:
    data = simulate(n_rows)
    gap = np.random.default_rng(2).uniform(0.1, 0.4, n_rows)  # between visits
    last_visit = np.floor(data.time / gap) * gap
    data = data.assign(
        site=np.arange(n_rows) % 200,
        age=data.x0.round(2),
        noise=np.random.default_rng(1).normal(size=n_rows),
        lower=(last_visit + 0.01).round(2),
        upper=np.where(data.event, (last_visit + gap + 0.01).round(2), np.nan),
    )
    weibull, cox = trams.Survreg(TIMES).fit(data), trams.Coxph(TIMES).fit(data)
    ordinal, times = trams.Polr(f"grade ~ {TERMS}").fit(data), trams.Surv(data.time, data.event)
    grid, new, n_samples = (
        np.linspace(0.1, 2, 100),
        data[COVARIATES][:100],
        max(200_000 // n_rows, 20),
    )
    jobs = {
        "clustered errors (sandwich)": (
            lambda: (
                weibull.vcov(cluster="site").loc["x0", "x0"] ** 0.5 / weibull.params_["theta[1]"]
            ),
            f"library(sandwich); {WEIBULL}",
            "vcovCL(model, data$site, type = 'HC0', cadjust = FALSE)[2, 2] ^ 0.5",
        ),
        "ten profile intervals (ordinal)": (
            lambda: ordinal.confint("profile").iloc[0, 0],
            f"model <- ordinal::clm(ordered(grade) ~ {TERMS}, data = data)",
            "confint(model)[1, 1]",
        ),
        "ten simultaneous intervals (multcomp)": (
            lambda: weibull.contrast(np.eye(10)).attrs["critical_value"],
            f"library(multcomp); {WEIBULL}",
            "attr(confint(glht(model, cbind(0, diag(10))))$confint, 'calpha')",
        ),
        "proportional hazards (cox.zph)": (
            lambda: cox.proportionality_test()["statistic"].iloc[-1],
            f"model <- coxph({TIMES}, data, x = TRUE)",
            "cox.zph(model)$table['GLOBAL', 1]",
        ),
        "100 survival bands (survfit)": (
            lambda: cox.confband(new, grid)["lower"][49],
            f"model <- coxph({TIMES}, data, x = TRUE)",
            "summary(survfit(model, data[1:100, ], conf.type = 'log-log'), "
            "seq(0.1, 2, length = 100))$lower[50, 1]",
        ),
        f"{n_samples} bootstrap samples (survreg)": (
            lambda: (
                weibull.bootstrap(n_samples, random_state=0).se["x0"] / weibull.params_["theta[1]"]
            ),
            WEIBULL,
            f"sd(replicate({n_samples}, "
            "coef(update(model, data = data[sample(rows, replace = TRUE), ]))['x0']))",
        ),
        "maxstat (coin)": (
            lambda: trams.maxstat_test(data.noise, data.age).pvalue,
            "library(coin)",
            "pvalue(maxstat_test(noise ~ age, data))",
        ),
        "Kaplan-Meier (survfit)": (
            lambda: trams.kaplan_meier(times).sf(1),
            "",
            "summary(survfit(Surv(time, event) ~ 1, data), 1)$surv",
        ),
        "Turnbull (survfit)": (
            lambda: trams.turnbull(trams.Interval(data.lower, data.upper)).sf(1),
            "",
            "summary(survfit(Surv(lower, upper, type = 'interval2') ~ 1, data), 1)$surv",
        ),
    }
    print(f"\n{n_rows:,} rows")
    repeats = 3 if n_rows <= 10_000 else 1
    for name, (ours, setup, job) in jobs.items():
        if n_rows <= 10_000 or not name.startswith("Turnbull"):  # R's would take many minutes
            line(name, ours, time_in_r(data, setup, job, repeats), repeats + 1)
    censored = scipy.stats.CensoredData.right_censored(data.time, data.event == 0)
    in_scipy = best_of(3, lambda: float(scipy.stats.ecdf(censored).sf.evaluate(1)))
    line("Kaplan-Meier (SciPy)", lambda: trams.kaplan_meier(times).sf(1), in_scipy, 3)


if __name__ == "__main__":
    trials_permutations()
    for size in map(int, sys.argv[1:] or (1000, 100_000)):
        simulated_jobs(size)
