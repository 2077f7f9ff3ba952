"""How often 95% intervals cover the truth, and 5% tests reject a true null.

Usage: python benchmarks/error_rates.py [--runs 4000] [--rows 500] [--bootstrap] [SCENARIO ...]

Each run has its own seed. `arm` and `x` have effects, and `z` and `site` have none.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import trams

EFFECTS = {"arm": -0.4, "x": 0.5, "z": 0.0}
TERMS = " + ".join(EFFECTS)
NEW = pd.DataFrame({"arm": [0, 1], "x": 0.3, "z": 0.0})
CONTROL, TREATED = NEW[:1], NEW[1:]
BERNSTEIN = {"order": 6, "support": (0.2, 5.0), "log_first": True}
FLAT_STEPS = [-2.6, -1.5, -0.9, -0.9, -0.9, 0.1, 0.7]


def bernstein_truth(model, theta, **basis):
    params = {f"theta[{k}]": value for k, value in enumerate(theta)}
    return model.from_params(f"time ~ {TERMS}", params | EFFECTS, **basis)


@dataclass(frozen=True)
class Scenario:
    truth: trams.TransformationModel
    model: Callable[..., trams.TransformationModel]
    options: dict
    visits: bool = False  # whether events are only found at visits, and some rows enter late

    def data(self, n_rows: int, rng: np.random.Generator) -> pd.DataFrame:
        data = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["x", "z"])
        data = data.assign(arm=rng.integers(2, size=n_rows), site=np.arange(n_rows) % 100)
        distribution = self.truth.predict_distribution(data)
        entry = rng.uniform(0, 0.5, n_rows) * (rng.random(n_rows) < 0.3 * self.visits)
        time = distribution.given_survival(entry).sample(random_state=rng)
        end = np.minimum(entry + rng.exponential(8, n_rows), 5.0)
        lower = upper = time
        if self.visits:
            gap = rng.uniform(0.1, 0.5, n_rows)
            lower = entry + np.floor((time - entry) / gap) * gap
            upper, end = lower + gap, entry + np.ceil((end - entry) / gap) * gap - 1e-9
        seen = time <= end
        return data.assign(
            entry=entry, lower=np.where(seen, lower, end), upper=np.where(seen, upper, np.nan)
        )

    def fit(self, data: pd.DataFrame, right: str = f"~ {TERMS}"):
        return self.model(f"Interval(lower, upper, entry) {right}", **self.options).fit(data)


# The default basis meets truths that it does not hold exactly: curves of order 8 on a wider range.
WIDE = {"order": 8, "support": (0.02, 8.0), "log_first": True}
HUMP = [-7.0, -5.6, -4.2, -2.6, -0.9, -0.2, 0.1, 0.4, 0.9]
PEAK = [-7, -6, -5, -4.3, -3.8, -3.5, -3.3, -3.2, -3.1, -2, -1.1, -1, -0.95, -0.9, -0.8, 0, 0.6]
SCENARIOS = {
    "Weibull": Scenario(
        trams.Survreg.from_params(f"time ~ {TERMS}", {"theta[0]": -1, "theta[1]": 1.3} | EFFECTS),
        trams.Survreg,
        {},
    ),
    "default": Scenario(bernstein_truth(trams.Coxph, HUMP, **WIDE), trams.Coxph, {}),
    "visits": Scenario(
        bernstein_truth(trams.Colr, np.add(HUMP, np.linspace(0, 1.2, 9)), **WIDE),
        trams.Colr,
        {},
        visits=True,
    ),
    "constraints": Scenario(
        bernstein_truth(trams.Coxph, FLAT_STEPS, **BERNSTEIN), trams.Coxph, BERNSTEIN
    ),
    "peak": Scenario(bernstein_truth(trams.Coxph, PEAK, **WIDE | {"order": 16}), trams.Coxph, {}),
}


def covers(table: pd.DataFrame, truth) -> np.ndarray:
    return (table["lower"].to_numpy() <= truth) & (truth <= table["upper"].to_numpy())


def true_index(control, treated) -> float:
    return float(treated.sf(control.quantile((np.arange(4000) + 0.5) / 4000)[0]).mean())


def intervals(model, truth) -> dict[str, bool]:
    control, treated = (truth.predict_distribution(row) for row in (CONTROL, TREATED))
    arm, both = EFFECTS["arm"], {"new": TREATED, "versus": CONTROL}
    found = {
        method: covers(model.confint(method, terms="arm"), arm)[0]
        for method in ("wald", "profile", "score")
    }
    for name, cluster in (("sandwich", None), ("clustered", "site")):
        found[name] = covers(model.confint(vcov=model.vcov("sandwich", cluster)), arm)[0]
    matrix = np.array([[1, 0, 0], [1, 1, 0], [0, 1, -1], [0, 0, 1]])
    found["contrasts"] = covers(model.contrast(matrix), matrix @ [*EFFECTS.values()]).all()

    p = [0.1, 0.3, 0.6]
    times, grid = control.quantile(p)[0], np.linspace(*control.quantile([0.05, 0.7])[0], 50)
    for quantity in ("sf", "hazard"):
        true_curve = getattr(control, quantity)
        inside = covers(model.confband(CONTROL, times, quantity), true_curve(times)[0])
        found |= {f"{quantity} at {share:.0%}": own for share, own in zip(p, inside, strict=True)}
        band = model.confband(CONTROL, grid, quantity, simultaneous=True)
        found[f"{quantity}, simultaneous"] = covers(band, true_curve(grid)[0]).all()
    band = model.confband(y=grid, simultaneous=True, **both)
    found["sf difference, simultaneous"] = covers(
        band, (treated.sf(grid) - control.sf(grid))[0]
    ).all()
    for name, method, at, function in (
        ("median", model.quantile_interval, 0.5, "quantile"),
        ("restricted mean", model.restricted_mean_interval, 4.0, "restricted_mean"),
    ):
        own, other = (getattr(rows, function)(at)[0] for rows in (treated, control))
        found[name] = covers(method(CONTROL, at), other)[0]
        found[f"{name} difference"] = covers(method(TREATED, at, versus=CONTROL), own - other)[0]
    index = model.probabilistic_index(**both)
    found["probabilistic index"] = covers(index, true_index(control, treated))[0]
    return found


def pvalues(scenario: Scenario, model, data: pd.DataFrame, seed: int) -> dict[str, float]:
    smaller = scenario.fit(data, "~ arm + x")
    found = {method: model.test("z", method).pvalue for method in ("wald", "score")}
    found["likelihood ratio"] = trams.lr_test(smaller, model).pvalue
    stratified = scenario.fit(data, "| arm ~ x + z")
    found["likelihood ratio of strata"] = trams.lr_test(model, stratified).pvalue
    found["proportionality"] = model.proportionality_test()["p"].iloc[-1]
    residuals = smaller.residuals()
    found["independence"] = trams.independence_test(residuals, data.z, data.arm).pvalue
    permuted = trams.independence_test(residuals, data.z > 0, data.arm, 999, seed, n_jobs=1)
    found["permutation"] = permuted.pvalue
    found["maxstat"] = trams.maxstat_test(residuals, data.z.round(1), data.arm).pvalue
    return found


def one_run(name: str, n_rows: int, seed: int, bootstrap: bool) -> dict[tuple[str, str], float]:
    scenario = SCENARIOS[name]
    data = scenario.data(n_rows, np.random.default_rng([seed, list(SCENARIOS).index(name)]))
    model = scenario.fit(data)
    if bootstrap:
        draws = {kind: model.bootstrap(199, kind, seed) for kind in ("case", "parametric")}
        return {
            ("covers", f"{kind} bootstrap"): covers(own.confint(), EFFECTS["arm"])[0]
            for kind, own in draws.items()
        }
    return {
        **{("covers", k): v for k, v in intervals(model, scenario.truth).items()},
        **{("rejects", k): p <= 0.05 for k, p in pvalues(scenario, model, data, seed).items()},
        ("data", "right-censored"): data["upper"].isna().mean(),
        ("data", "fits with an active constraint"): model.convergence_.active_constraints > 0,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS)[:4])
    parser.add_argument("--runs", type=int, default=4000)
    parser.add_argument("--rows", type=int, default=500)
    parser.add_argument("--bootstrap", action="store_true", help="only the bootstrap's intervals")
    parser.add_argument("--jobs", type=int, default=-1)
    given = parser.parse_args()
    shares = {}
    for name in given.scenarios:
        runs = Parallel(given.jobs)(
            delayed(one_run)(name, given.rows, seed, given.bootstrap) for seed in range(given.runs)
        )
        shares[name] = 100 * pd.DataFrame(runs).astype(float).mean()
    table = pd.DataFrame(shares).round(2)
    aims = table.index.map(lambda key: {"covers": 95, "rejects": 5}.get(key[0], np.nan))
    missed = table.sub(np.asarray(aims, float), axis=0).abs() > 1.5 + 1e-9
    print((table.map("{:.1f}".format) + missed.map(lambda own: "*" if own else " ")).to_string())
    print(f"{missed.to_numpy().sum()} shares, marked *, lie more than 1.5 points from their aim.")
