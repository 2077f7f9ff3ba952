"""The sweep's fits of named models, beside R's."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import lifelines
import numpy as np
import pandas as pd
import peers
import statsmodels.formula.api
from peers import TERMS
from simulate import COVARIATES, simulate
from sweep_case import GIVEN, TIME, Case, fit
from threadpoolctl import threadpool_limits

import trams

_CLOSE_RACES, _TURNS = (1_000, 10_000), 4  # rows, and the turns that each side takes there


def in_r(data: pd.DataFrame, call: str, setup: str = "") -> Callable[[], tuple[float, float]]:
    repeats = 15 if data.size <= 200_000 else 3 if data.size <= 2_000_000 else 1
    job = f"logLik({call}) / nrow(data)"
    timing = partial(peers.time_in_r, data, setup, job, repeats)
    return timing if len(data) in _CLOSE_RACES else cache(timing)


def survival_peers(data: pd.DataFrame, terms: str = TERMS) -> dict:
    """The quality of coxph is its partial likelihood, which does not compare."""
    return {
        name: in_r(data, f"{name}({TIME} ~ {terms}, data = data)") for name in ("survreg", "coxph")
    }


def normal_peer(data: pd.DataFrame) -> dict:
    return {"survreg": in_r(data, f"survreg(Surv(y) ~ {TERMS}, data = data, dist = 'gaussian')")}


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
        data, turns = simulate(n, seed=n + 1), _TURNS if n in _CLOSE_RACES else 1
        X, surv = (
            data[COVARIATES].to_numpy().copy(),
            trams.Surv(data.time.values, data.event.values),
        )
        normal = normal_peer(data)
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
                yield Case(name, partial(fit, named, data), others, turns)
                if isinstance(model, trams.Lm):
                    ols = {"statsmodels": partial(least_squares, data)}
                    yield Case(f"{name}, against least squares", partial(fit, named, data), ols)
                if isinstance(model, trams.Coxph | trams.Polr):
                    yield Case(f"{name}, arrays", partial(fit, model, X, y), others, turns)


def tables() -> Iterator[Case]:
    """The default basis's steps vary with the data, which shows most at 1,000 rows."""
    for seed in range(100, 108):
        data = simulate(1_000, seed)
        for model, response, others in [
            (trams.Coxph, TIME, survival_peers(data)),
            *((own, "y", normal_peer(data)) for own in (trams.BoxCox, trams.Colr, trams.Lehmann)),
        ]:
            job = partial(fit, model(f"{response} ~ {TERMS}"), data)
            yield Case(f"{model.__name__}, seed {seed}", job, others, _TURNS)


def floor() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    matrix, weights = rng.normal(size=(1_000_000, 17)), rng.random((1_000_000, 1))

    def one_pass() -> None:
        total = np.zeros((17, 17))
        for start in range(0, len(matrix), 4096):
            block = matrix[start : start + 4096]
            total += block.T @ (block * weights[start : start + 4096])

    model = trams.Coxph(f"{TIME} ~ {TERMS}", **GIVEN)
    passes = {"one pass": one_pass, "one pass, one thread": threadpool_limits.wrap(1)(one_pass)}
    for seed in range(2, 7):
        job = partial(fit, model, simulate(1_000_000, seed))
        yield Case(f"a million rows, order 6, seed {seed}", job, passes, _TURNS)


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
