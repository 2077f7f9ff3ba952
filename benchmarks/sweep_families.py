"""The sweep's cases for every family of estimator through each interface, and for every method."""

import contextlib
import io
import shlex
import tempfile
from collections.abc import Iterator
from functools import partial

import matplotlib
import numpy as np
import pandas as pd
from peers import TERMS
from simulate import COVARIATES, simulate
from sklearn.base import clone
from sweep_case import TIME, Case

import trams
from trams import metrics, plot
from trams.cli.app import app

matplotlib.use("agg")
FEATURES = f"--features {','.join(COVARIATES)}"


def _families(cox, alone) -> dict[str, tuple]:
    """Each estimator, around a model with the covariates or without, and its command's options."""
    seeded = {"random_state": 0}
    return {
        "Coxph": (cox, ""),
        "tree": (trams.TransformationTree(alone, COVARIATES), "--learner tree"),
        "forest": (trams.TransformationForest(alone, COVARIATES, **seeded), "--learner forest"),
        **{
            f"{name} boosting, {learner}": (
                kind(alone, COVARIATES, learner, n_steps=100, **seeded),
                f"--learner {name}-boosting --base-learner {learner} --steps 100",
            )
            for name, kind, learner in (
                ("shift", trams.ShiftBoosting, "linear"),
                ("shift", trams.ShiftBoosting, "tree"),
                ("conditional", trams.ConditionalBoosting, "spline"),
            )
        },
        "lasso": (trams.Lasso(alone, COVARIATES, **seeded), "--learner lasso"),
        "ridge": (trams.Ridge(alone, COVARIATES, **seeded), "--learner ridge"),
        "elastic net": (trams.ElasticNet(alone, COVARIATES, **seeded), "--learner elastic-net"),
        "ensemble": (trams.Ensemble(cox, **seeded), "--ensemble 10"),
        "conformal": (trams.Conformal(cox, **seeded), "--conformal"),
        "DCTM": (trams.deep.DCTM(cox.formula, max_epochs=10, **seeded), "-m dctm --epochs 10"),
        "DeepSurv": (
            trams.deep.DeepSurv(cox.formula, max_epochs=10, **seeded),
            "-m deepsurv --epochs 10",
        ),
    }


def _command(words: str) -> None:
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())):
        app(shlex.split(words), standalone_mode=False)


def families() -> Iterator[Case]:
    """The commands run in this process. The part `commands` has what starting one adds."""
    full = f"{TIME} ~ {TERMS}"
    by_formula = _families(trams.Coxph(full), trams.Coxph(f"{TIME} ~ 1"))
    by_arrays = _families(trams.Coxph(), trams.Coxph())
    for n in (1_000, 20_000):
        data, new = (simulate(n, seed, effects_seed=9) for seed in (9, 10))
        arrays = data[COVARIATES].to_numpy(), trams.Surv(data.time.values, data.event.values)
        with tempfile.TemporaryDirectory() as folder:
            data.to_csv(f"{folder}/t.csv", index=False)
            for name, (model, options) in by_formula.items():
                formula = f"'{TIME} ~ 1' {FEATURES}" if "learner" in options else f"'{full}'"
                words = f"fit {folder}/t.csv {formula} -m coxph {options} -o {folder}/m"
                yield Case(f"{n:,}: {name}, formula", partial(model.fit, data))
                yield Case(f"{n:,}: {name}, arrays", partial(by_arrays[name][0].fit, *arrays))
                yield Case(f"{n:,}: {name}, command", partial(_command, words))
                yield Case(f"{n:,}: {name}, medians", partial(model.predict, new))
                yield Case(f"{n:,}: {name}, log score", partial(model.score, new))
                yield Case(f"{n:,}: {name}, evaluate", partial(trams.evaluate, model, new))


def methods() -> Iterator[Case]:
    """Those that no other part times."""
    for n in (1_000, 50_000):
        data = simulate(n, seed=11)
        data = data.assign(site=data.index // 10, status=data.event * (1 + data.index % 2))
        for jobs in (_of_a_model, _of_extensions, _of_learners):
            yield from (Case(f"{n:,}: {name}", job) for name, job in jobs(data).items())


def _drawn(function, *arguments) -> None:
    from matplotlib.figure import Figure

    figure = Figure()
    function(*arguments, ax=figure.add_subplot())
    figure.savefig(io.BytesIO())


def _plots(*jobs) -> dict:
    return {
        f"plot.{function.__name__}": partial(_drawn, function, *rest) for function, *rest in jobs
    }


def _of_a_model(data: pd.DataFrame) -> dict:
    model = trams.Coxph(f"{TIME} ~ {TERMS}").fit(data)
    smaller, few = trams.Coxph(f"{TIME} ~ x0").fit(data), data[:10]
    dist, y = model.predict_distribution(data), model.response(data)
    scores = [metrics.antolini_concordance, metrics.uno_concordance, metrics.survival_crps]
    scores += [metrics.d_calibration, metrics.pit]
    return {
        "fit and summary": lambda: str(clone(model).fit(data).summary()),
        "residuals": model.residuals,
        "estfun": model.estfun,
        "sandwich": partial(model.vcov, "sandwich"),
        "score intervals": partial(model.confint, "score"),
        "likelihood-ratio test": partial(trams.lr_test, smaller, model),
        "20 parametric samples": partial(model.bootstrap, 20, "parametric", 0),
        "simultaneous band": partial(model.confband, few[:1], simultaneous=True),
        "quantile intervals": partial(model.quantile_interval, few),
        "restricted mean intervals": partial(model.restricted_mean_interval, few, 2.0),
        "probabilistic index": model.probabilistic_index,
        "simulate": partial(model.simulate, data, 10, 0),
        "semi-synthetic rows": partial(trams.semi_synthetic, model, data),
        "means": dist.mean,
        "medians given survival": lambda: dist.given_survival(0.5).median(),
        "tidy curves": partial(dist.curves, np.linspace(0.1, 2, 20)),
        "calibration": partial(metrics.calibration, dist, y, 1.0),
        **{score.__name__: partial(score, dist, y) for score in scores},
        "ecdf": partial(trams.ecdf, data.y),
        **_plots(
            (plot.curves, model, few),
            (plot.transformation, model, few),
            (plot.quantiles, model, "x0"),
            (plot.effects, model, "x0"),
            (plot.coefficients, model),
            *((own, model) for own in (plot.against_data, plot.calibration, plot.pit, plot.qq)),
            (plot.nonparametric, trams.kaplan_meier(y)),
        ),
    }


def _of_extensions(data: pd.DataFrame) -> dict:
    mixed = trams.Colr("y ~ x0 + x1 + (1 | site)").fit(data)
    smooth = trams.Colr("y ~ s(x0) + x1").fit(data)
    causes = trams.CompetingRisks(trams.Coxph(f"Surv(time, status) ~ {TERMS}")).fit(data)
    joint = trams.Multivariate([trams.Colr("y ~ x0"), trams.Coxph(f"{TIME} ~ x0")]).fit(data)
    conformal = trams.Conformal(trams.Colr(f"y ~ {TERMS}"), random_state=0).fit(data)
    cox, episodes = trams.Coxph(f"{TIME} ~ {TERMS}").fit(data), data.assign(at=data.index % 10 / 5)
    dist, status = causes.predict_distribution(data), causes.response(data)
    return {
        "mixed model's medians": partial(mixed.predict, data),
        "random effects": mixed.random_effects,
        "smooth effect": partial(smooth.smooth_effect, "s(x0)"),
        "causes' medians": partial(causes.predict, data),
        "incidence_concordance": partial(metrics.incidence_concordance, dist, status, 1.0, 1),
        "Aalen-Johansen": partial(trams.aalen_johansen, status),
        "joint log score": partial(joint.score, data),
        "conformal intervals": partial(conformal.predict_interval, data),
        "paths' medians": lambda: cox.predict_path(episodes, "site", start="at").median(),
        **_plots(
            (plot.random_effects, mixed),
            (plot.smooth, smooth, "s(x0)"),
            (plot.incidence, causes, data[:3]),
            (plot.incidence_against_data, causes, data),
            (plot.joint, joint, data[:1]),
            (plot.intervals, conformal, "x0", data),
        ),
    }


def _of_learners(data: pd.DataFrame) -> dict:
    alone = trams.Coxph(f"{TIME} ~ 1")
    tree = trams.TransformationTree(alone, COVARIATES, max_depth=3).fit(data)
    forest = trams.TransformationForest(alone, COVARIATES, 20, 20, random_state=0).fit(data)
    booster = trams.ShiftBoosting(alone, COVARIATES, random_state=0).fit(data)
    lasso = trams.Lasso(alone, COVARIATES, random_state=0).fit(data)
    return {
        "forest's out-of-bag score": forest.oob_score,
        "forest's partial dependence": partial(forest.partial_dependence, "x0"),
        "forest's importance": partial(forest.permutation_importance, random_state=0),
        "boosting's importance": partial(booster.permutation_importance, data, random_state=0),
        **_plots(
            (plot.tree, tree),
            (plot.partial_dependence, booster, "x0"),
            (plot.risk_path, booster),
            (plot.penalty_path, lasso),
            (plot.penalty_scores, lasso),
        ),
    }
