"""The sweep's cases. Each job gives a measure of quality, such as the mean log-likelihood."""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial

import lifelines
import numpy as np
import pandas as pd
import peers
import scipy.stats
import sksurv.metrics
import statsmodels.formula.api
from peers import TERMS
from quantile_forest import RandomForestQuantileRegressor
from simulate import COVARIATES, simulate
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

import trams

TIME = "Surv(time, event)"
GIVEN = {"order": 6, "log_first": True}
TIMES = np.linspace(0.05, 3, 50)


@dataclass(frozen=True)
class Case:
    name: str
    ours: Callable[[], object]
    peers: dict[str, Callable[[], object]] = field(default_factory=dict)


def fit(model, *data) -> float:
    model.fit(*data).se_  # noqa: B018 - the peers compute errors too
    return model.loglik_ / model.row_counts_["used"]


def in_r(data: pd.DataFrame, call: str, setup: str = "") -> Callable[[], tuple[float, float]]:
    repeats = 15 if data.size <= 200_000 else 3 if data.size <= 2_000_000 else 1
    job = f"logLik({call}) / nrow(data)"
    return cache(lambda: peers.time_in_r(data, setup, job, repeats))


def survival_peers(data: pd.DataFrame, terms: str = TERMS) -> dict:
    """The quality of coxph is its partial likelihood, which does not compare."""
    return {
        name: in_r(data, f"{name}({TIME} ~ {terms}, data = data)") for name in ("survreg", "coxph")
    }


def least_squares(data: pd.DataFrame) -> float:
    found = statsmodels.formula.api.ols(f"y ~ {TERMS}", data).fit()
    found.bse  # noqa: B018
    return found.llf / len(data)


def clm(data: pd.DataFrame) -> dict:
    return {
        "clm": in_r(
            data, f"ordinal::clm(grade ~ {TERMS}, data = data)", "data$grade <- ordered(data$grade)"
        )
    }


def fits(sizes=(100, 1_000, 10_000, 100_000, 1_000_000)) -> Iterator[Case]:
    for n in sizes:
        data = simulate(n, seed=n + 1)
        X, surv = (
            data[COVARIATES].to_numpy().copy(),
            trams.Surv(data.time.values, data.event.values),
        )
        normal = {
            "survreg": in_r(data, f"survreg(Surv(y) ~ {TERMS}, data = data, dist = 'gaussian')")
        }
        smooth = [trams.BoxCox, trams.Colr, trams.Lehmann]
        for response, y, others, models in [
            (
                "y",
                data.y.values,
                normal,
                [trams.Lm(), *(m(order=6) for m in smooth), *(m() for m in smooth)],
            ),
            (
                TIME,
                surv,
                survival_peers(data),
                [trams.Survreg(), trams.Coxph(**GIVEN), trams.Coxph()],
            ),
            ("grade", data.grade.values, clm(data), [trams.Polr()]),
        ]:
            for model in models:
                name = f"{n:,}: {type(model).__name__}" + " of order 6" * bool(
                    getattr(model, "order", 0)
                )
                named = type(model)(
                    f"{response} ~ {TERMS}",
                    **{k: v for k, v in model.get_params().items() if k != "formula"},
                )
                yield Case(name, partial(fit, named, data), others)
                if isinstance(model, trams.Lm):
                    ols = {"statsmodels": partial(least_squares, data)}
                    yield Case(f"{name}, against least squares", partial(fit, named, data), ols)
                if isinstance(model, trams.Coxph | trams.Polr):
                    yield Case(f"{name}, arrays", partial(fit, model, X, y), others)


def floor() -> Iterator[Case]:
    rng, data = np.random.default_rng(0), simulate(1_000_000, seed=2)
    matrix, weights = rng.normal(size=(1_000_000, 17)), rng.random((1_000_000, 1))

    def one_pass() -> None:
        total = np.zeros((17, 17))
        for start in range(0, len(matrix), 4096):
            block = matrix[start : start + 4096]
            total += block.T @ (block * weights[start : start + 4096])

    model = trams.Coxph(f"{TIME} ~ {TERMS}", **GIVEN)
    yield Case("a million rows, order 6", partial(fit, model, data), {"one pass": one_pass})


def shapes() -> Iterator[Case]:
    rng, data = np.random.default_rng(3), simulate(20_000, seed=3)
    n, names = len(data), [f"w{j}" for j in range(490)]
    wide = data[:5000].join(pd.DataFrame(rng.normal(size=(5000, 490)), columns=names))
    terms = " + ".join([*COVARIATES, *names])
    yield Case(
        "500 covariates",
        partial(fit, trams.Coxph(f"{TIME} ~ {terms}"), wide),
        survival_peers(wide, terms),
    )
    levels = data.assign(site=np.arange(n) % 1000)
    # Here and with 10,000 levels of Polr, R's fits take minutes.
    yield Case("1,000 levels", partial(fit, trams.Coxph(f"{TIME} ~ {TERMS} + C(site)"), levels))
    strata = data.assign(site=np.arange(n) % 200)
    cox = {"coxph": in_r(strata, f"coxph({TIME} ~ {TERMS} + strata(site), data = data)")}
    for basis, name in (({}, "200 strata"), (GIVEN, "200 strata, order 6")):
        yield Case(
            name, partial(fit, trams.Coxph(f"{TIME} | 0 + C(site) ~ {TERMS}", **basis), strata), cox
        )
    model = trams.Coxph(f"{TIME} ~ {TERMS}", order=30, log_first=True)
    yield Case("order 30", partial(fit, model, data), survival_peers(data))
    ranks = data.assign(grade=data.y.rank() // 2)
    yield Case("10,000 levels of Polr", partial(fit, trams.Polr(f"grade ~ {TERMS}"), ranks))
    rare = simulate(100_000, seed=4)
    end = rare.time[rare.event == 1].quantile(0.015)
    rare = rare.assign(time=rare.time.clip(upper=end), event=rare.event * (rare.time < end))
    yield Case(
        "99% censored", partial(fit, trams.Coxph(f"{TIME} ~ {TERMS}"), rare), survival_peers(rare)
    )
    visits = data.assign(entry=0.2 * data.time, lower=0.7 * data.time, upper=1.3 * data.time)
    bounds = {"lower_bound_col": "lower", "upper_bound_col": "upper", "entry_col": "entry"}

    def weibull() -> float:
        model = lifelines.WeibullAFTFitter().fit_interval_censoring(visits, formula=TERMS, **bounds)
        return model.log_likelihood_ / n

    for model in (trams.Survreg, trams.Coxph):
        job = partial(fit, model(f"Interval(lower, upper, entry) ~ {TERMS}"), visits)
        yield Case(f"intervals and truncation, {model.__name__}", job, {"lifelines": weibull})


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
    """Inference, the learners' fits, the networks and the extensions have scripts of their own."""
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


PARTS = {
    own.__name__: own for own in (fits, floor, shapes, predictions, features, commands, scaling)
}
