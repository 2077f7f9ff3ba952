"""The sweep's predictions, scores, files and commands."""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial

import lifelines
import numpy as np
import pandas as pd
import scipy.stats
import sksurv.metrics
from peers import TERMS
from quantile_forest import RandomForestQuantileRegressor
from simulate import COVARIATES, simulate
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv
from sweep_case import TIME, TIMES, Case, fit

import trams


def predictions() -> Iterator[Case]:
    train, million = simulate(2000, 5, effects_seed=5), simulate(1_000_000, 6, effects_seed=5)
    many, one, y = million[:100_000], million[:1], Surv.from_arrays(train.event == 1, train.time)
    model = trams.Coxph(f"{TIME} ~ {TERMS}").fit(train)
    cox = lifelines.CoxPHFitter().fit(train[[*COVARIATES, "time", "event"]], "time", "event")
    other = CoxPHSurvivalAnalysis().fit(train[COVARIATES], y)

    def steps(rows):
        return other.predict_survival_function(rows[COVARIATES], return_array=True)

    for rows, size in ((many, "100,000 rows"), (one, "one row")):
        curves = {
            "lifelines": lambda r=rows: (
                cox.predict_survival_function(r, TIMES).to_numpy()[9].mean()
            ),
            "scikit-survival": lambda r=rows: steps(r)[
                :, np.searchsorted(other.unique_times_, TIMES)
            ][:, 9].mean(),
        }
        yield Case(
            f"curves, {size}",
            lambda r=rows: model.predict_distribution(r).sf(TIMES)[:, 9].mean(),
            curves,
        )
        medians = {
            "scikit-survival": lambda r=rows: np.median(
                other.unique_times_[(steps(r) > 0.5).sum(axis=1).clip(max=len(train) - 1)]
            ),
            "lifelines": lambda r=rows: np.median(cox.predict_median(r)),
        }
        yield Case(f"medians, {size}", lambda r=rows: np.median(model.predict(r)), medians)
    weibull = lifelines.WeibullAFTFitter().fit(train, "time", "event", formula=TERMS)
    dist = model.predict_distribution(million)
    peer = {
        "lifelines, Weibull": lambda: [
            weibull.predict_percentile(million, p=p) for p in (0.1, 0.5, 0.9)
        ]
    }
    yield Case(
        "3 quantiles, a million rows",
        lambda: model.predict_distribution(million).quantile([0.1, 0.5, 0.9]),
        peer,
    )
    yield Case("samples, a million rows", lambda: dist.sample(random_state=0))
    yield Case("CRPS, a million rows", lambda: trams.metrics.crps(dist, model.response(million)))
    yield Case("restricted means, 100,000 rows", lambda: dist[:100_000].restricted_mean(2.0).mean())
    yield Case(
        "log score, a million rows",
        lambda: model.score(million),
        {"lifelines, Weibull": lambda: weibull.score(million)},
    )

    def error(medians) -> float:
        return float(np.abs(medians - many.y).mean())

    forest = trams.TransformationForest(trams.Colr("y ~ 1"), COVARIATES, random_state=0).fit(train)
    quantiles = RandomForestQuantileRegressor(
        min_samples_leaf=5, max_samples_leaf=None, n_jobs=-1
    ).fit(train[COVARIATES], train.y)
    peer = {"quantile-forest": lambda: error(quantiles.predict(many[COVARIATES]))}
    yield Case("forest, 100,000 rows", lambda: error(forest.predict(many)), peer)
    forest = trams.TransformationForest(trams.Coxph(f"{TIME} ~ 1"), COVARIATES, random_state=0).fit(
        train
    )
    survival = RandomSurvivalForest(min_samples_leaf=15, n_jobs=-1).fit(train[COVARIATES], y)
    peer = {
        "scikit-survival": lambda: survival.predict_survival_function(
            many[COVARIATES], return_array=True
        )
    }
    yield Case(
        "survival forest, 100,000 rows", lambda: forest.predict_distribution(many).sf(TIMES), peer
    )
    for name, member in (("models", model), ("networks", trams.deep.DCTM(model.formula))):
        ensemble = trams.Ensemble(member, random_state=0).fit(train)
        yield Case(
            f"medians of 10 {name}, 100,000 rows", lambda e=ensemble: np.median(e.predict(many))
        )


def features() -> Iterator[Case]:
    for n in (1_000, 100_000):
        data = simulate(n, seed=6)
        model, y = (
            trams.Coxph(f"{TIME} ~ {TERMS}").fit(data),
            Surv.from_arrays(data.event == 1, data.time),
        )
        cox = lifelines.CoxPHFitter().fit(data[[*COVARIATES, "time", "event"]], "time", "event")
        with tempfile.TemporaryDirectory() as folder:
            yield from _features_of(model, cox, data, y, folder)


def _features_of(model, cox, data, y, folder) -> Iterator[Case]:
    size, dist, X = f"{len(data):,}", model.predict_distribution(data), data[COVARIATES]
    risk, at = X.to_numpy() @ model.coef_.to_numpy(), TIMES[:20]
    peer = {"lifelines": lambda: lifelines.utils.concordance_index(data.time, -risk, data.event)}
    yield Case(f"{size}: concordance", lambda: trams.metrics.concordance(risk, y), peer)
    yield Case(
        f"{size}: concordance of distributions", lambda: trams.metrics.concordance(dist, y), peer
    )
    peer = {"scikit-survival": lambda: sksurv.metrics.integrated_brier_score(y, y, dist.sf(at), at)}
    yield Case(
        f"{size}: integrated Brier score",
        lambda: trams.metrics.integrated_brier_score(dist, y, at),
        peer,
    )
    peer = {
        "SciPy": lambda: scipy.stats.ecdf(
            scipy.stats.CensoredData.right_censored(data.time, data.event == 0)
        )
    }
    yield Case(f"{size}: Kaplan-Meier", lambda: trams.kaplan_meier(y), peer)
    if len(data) < 10_000:
        folds = partial(
            lifelines.utils.k_fold_cross_validation,
            lifelines.CoxPHFitter(),
            X.assign(t=data.time, e=data.event),
            "t",
            "e",
        )
    yield Case(
        f"{size}: cross-validation",
        lambda: trams.compare([model], data),
        {"lifelines": folds} if len(data) < 10_000 else {},
    )

    def saved() -> None:
        model.save(f"{folder}/model")
        trams.load(f"{folder}/model")

    yield Case(
        f"{size}: save and load",
        saved,
        {"pickle of lifelines": lambda: pickle.loads(pickle.dumps(cox))},
    )
    yield Case(f"{size}: report", lambda: model.report(f"{folder}/page.html"))
    data.to_csv(f"{folder}/table.csv", index=False)
    yield Case(
        f"{size}: read CSV",
        lambda: trams.read_table(f"{folder}/table.csv"),
        {"pandas": lambda: pd.read_csv(f"{folder}/table.csv")},
    )


def commands() -> Iterator[Case]:
    """From start to exit, so memory is not measured."""
    formula = f"{TIME} ~ {TERMS}"
    with tempfile.TemporaryDirectory() as folder:

        def run(*words: str) -> Callable[[], object]:
            return partial(subprocess.check_output, words, cwd=folder)

        command = partial(run, sys.executable, "-m", "trams")
        yield Case("--help", command("--help"))
        for n in (1_000, 1_000_000):
            simulate(n, seed=7).to_csv(f"{folder}/t.csv", index=False)
            script = f"library(survival); summary(coxph({formula}, read.csv('t.csv')))"
            yield Case(
                f"{n:,}: fit",
                command("fit", "t.csv", formula, "-m", "coxph", "-o", "m"),
                {"Rscript": run("Rscript", "-e", script)},
            )
            for name, *options in (["predict", "--sf", "1"], ["evaluate"], ["simulate"]):
                yield Case(f"{n:,}: {name}", command(name, "m", "t.csv", *options))


def scaling() -> Iterator[Case]:
    """Pairs of cases, of which the second has ten times the rows."""
    cox = trams.Coxph(f"{TIME} ~ {TERMS}")
    fitted = trams.Coxph(cox.formula).fit(simulate(1000))
    for name, n, job in [
        ("fit", 100_000, partial(fit, cox)),
        ("medians", 100_000, fitted.predict),
        ("scores", 10_000, partial(trams.evaluate, fitted)),
        (
            "mixed model",
            10_000,
            lambda d: fit(trams.Polr("grade ~ x0 + (1 | g)"), d.assign(g=d.index // 10)),
        ),
        ("forest", 10_000, trams.TransformationForest(trams.Colr("y ~ 1"), COVARIATES, 20, 20).fit),
        ("lasso", 10_000, trams.Lasso(cox, alpha=0.001, alphas=20).fit),
    ]:
        small, large = (partial(job, simulate(size, seed=8)) for size in (n, 10 * n))
        yield Case(f"{n:,}: {name}", small)
        yield Case(f"{10 * n:,}: {name}", large)
