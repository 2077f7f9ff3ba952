"""Mixed models beside R's ordinal, the lasso beside Coxnet, and how the other extensions scale.

Usage: python benchmarks/extension_speed.py [mixed] [lasso] [others]
"""

import sys

import numpy as np
import pandas as pd
from peers import best_of, time_in_r
from simulate import COVARIATES, simulate
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.util import Surv

import trams


def clustered(n_groups: int, size: int = 10, seed: int = 0) -> pd.DataFrame:
    rng, n = np.random.default_rng(seed), n_groups * size
    group, x = np.repeat(np.arange(n_groups), size), rng.normal(size=(n, 3))
    effects = rng.normal(size=(n_groups, 2))[group] * [1.0, 0.5]
    latent = x @ [0.5, -0.3, 0.2] + effects[:, 0] + effects[:, 1] * x[:, 0] + rng.logistic(size=n)
    grade = np.digitize(latent, [-2, -0.5, 0.5, 2])
    rater = rng.integers(30, size=n)
    return pd.DataFrame(x, columns=["a", "b", "c"]).assign(group=group, rater=rater, grade=grade)


def mixed() -> None:
    setup = "data$grade <- ordered(data$grade); data$group <- factor(data$group)"
    setup += "; data$rater <- factor(data$rater)"
    for random, nodes in [
        ("(1 | group)", (1, 11)),
        ("(a | group)", (1,)),
        ("(1 | group) + (1 | rater)", (1,)),
    ]:
        formula, data = f"grade ~ a + b + c + {random}", clustered(1000)
        ours = best_of(3, lambda f=formula, d=data: trams.Polr(f).fit(d).loglik_)
        print(f"{random}, 1,000 groups: {ours[0]:.2f} s, log-likelihood {ours[1]:.3f}")
        for n in nodes:
            job = f"logLik(ordinal::clmm({formula}, data = data, nAGQ = {n}))"
            seconds, loglik = time_in_r(data, setup, job, 1)
            print(f"  clmm, nAGQ = {n}: {seconds / ours[0]:.0f} times as long, {loglik:.3f}")
    for n_groups in (1_000, 10_000, 100_000):
        model, data = trams.Polr("grade ~ a + b + c + (1 | group)"), clustered(n_groups, seed=1)
        print(
            f"{n_groups:,} groups: {best_of(2, lambda m=model, d=data: m.fit(d).loglik_)[0]:.2f} s"
        )


def wide(n_rows: int, n_columns: int, correlation: float, seed: int):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, n_columns)) * np.sqrt(1 - correlation)
    x += rng.normal(size=(n_rows, 1)) * np.sqrt(correlation)
    onset = np.exp(-x[:, :20] @ np.resize([0.4, -0.4], 20) / 1.5) * rng.weibull(1.5, n_rows)
    end = rng.exponential(2.5, n_rows)
    return x, Surv.from_arrays(onset <= end, np.minimum(onset, end))


def lasso() -> None:
    """Both run the whole of Coxnet's own path, and are judged on new rows at the best strength."""
    trams.Lasso(trams.Coxph(), alpha=0.1).fit(*wide(100, 20, 0, 0))  # loads the compiled code
    for shape in [(10_000, 1000, 0.0), (10_000, 1000, 0.5), (300, 5000, 0.2), (1000, 50, 0.2)]:
        (x, y), (new_x, new_y) = wide(*shape, seed=0), wide(*shape, seed=1)
        peer = CoxnetSurvivalAnalysis(l1_ratio=1.0)
        theirs = best_of(2, lambda p=peer, x=x, y=y: p.fit(x, y))[0]
        model = trams.Lasso(trams.Coxph(), alphas=peer.alphas_, alpha=peer.alphas_[-1])
        ours = best_of(2, lambda m=model, x=x, y=y: m.fit(x, y))[0]
        own, other = (
            max(trams.metrics.concordance(risk, new_y) for risk in (new_x @ path).T[5::3])
            for path in (model.path_.to_numpy().T, peer.coef_)
        )
        default = best_of(1, lambda x=x, y=y: trams.Lasso(trams.Coxph()).fit(x, y))[0]
        print(
            f"{shape}: {len(peer.alphas_)} strengths in {ours:.2f} s; Coxnet {theirs / ours:.2f} "
            f"times as long; concordance {own:.4f} and {other:.4f}; with folds {default:.1f} s"
        )


def others() -> None:
    terms = " + ".join(COVARIATES[3:])
    cox = trams.Coxph(f"Surv(time, status) ~ {terms}")
    for n_rows in (1_000, 10_000, 100_000):
        data = simulate(n_rows).assign(status=lambda d: d.event * (1 + d.index % 2))
        margins = [trams.Colr(f"y ~ {terms}"), trams.Coxph(f"Surv(time, event) ~ {terms}")]
        causes = trams.CompetingRisks(cox).fit(data)
        jobs = {
            "three smooth terms": trams.Colr(f"y ~ s(x0) + s(x1) + s(x2) + {terms}").fit,
            "two margins": trams.Multivariate(margins).fit,
            "with levels": trams.Multivariate([*margins, trams.Polr(f"grade ~ {terms}")]).fit,
            "two causes": trams.CompetingRisks(cox).fit,
            "incidences": lambda d, m=causes: m.predict_distribution(d).incidence([0.5, 1, 2], 1),
        }
        times = {name: best_of(1, lambda j=job, d=data: j(d))[0] for name, job in jobs.items()}
        print(f"{n_rows:,} rows: " + "; ".join(f"{name} {t:.2f} s" for name, t in times.items()))


if __name__ == "__main__":
    for part in sys.argv[1:] or ("mixed", "lasso", "others"):
        {"mixed": mixed, "lasso": lasso, "others": others}[part]()
