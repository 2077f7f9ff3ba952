"""What every estimator must do. A new estimator adds its lines to `ESTIMATORS`."""

import importlib.util
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import tanhsinh
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import simulated

import trams

ESTIMATORS = {
    "lm": trams.Lm("y ~ x + group"),
    "lm-scale": trams.Lm("y ~ x + group | z"),
    "boxcox": trams.BoxCox("y ~ poly(x, 2) + group"),
    "boxcox-tensor": trams.BoxCox("y | bs(z, df=3) ~ x", order=4),
    "colr-bounded": trams.Colr("share ~ x + offset(z / 5)", bounds=(0, 1)),
    "colr-interval": trams.Colr("Interval(lower, upper) ~ x + C(group, contr.sum)"),
    "colr-count": trams.Colr("Count(visits) ~ x"),
    "coxph-strata": trams.Coxph("Surv(time, event) | 0 + group ~ x"),
    "coxph-varying": trams.Coxph("Surv(time, event) | z ~ x"),
    "coxph-entry": trams.Coxph("Surv(entry, time, event) ~ x | group"),
    "coxph-flat-end": trams.Coxph(
        "Surv(time + 40 * (1 - event), event) ~ x", order=6, support=(1, 60), log_first=True
    ),
    "lehmann-fixed": trams.Lehmann("y ~ x + cr(z, df=3)", order=5, fixed={"x": 0.3}),
    "polr-numbers": trams.Polr("grade ~ x * group"),
    "polr-words": trams.Polr("label | group ~ x", link="cloglog"),
    "survreg": trams.Survreg("Surv(time, event) ~ x + group"),
    "survreg-exponential": trams.Survreg("Surv(time, event) | group ~ x", dist="exponential"),
    "general-cauchit": trams.TransformationModel("y ~ x", link="cauchit", sign="-"),
}
ESTIMATORS |= {
    "ensemble-coxph": trams.Ensemble(
        trams.Coxph("Surv(entry, time, event) ~ x + group"), 3, None, 0
    ),
    "ensemble-polr": trams.Ensemble(trams.Polr("label ~ x"), 4, top=2, random_state=0),
    "ensemble-count": trams.Ensemble(trams.Coxph("Count(visits) ~ x"), 3, random_state=0),
}
FEATURES = ["z", "group"]
ESTIMATORS |= {
    "tree": trams.TransformationTree(trams.Coxph("Surv(entry, time, event) ~ x"), FEATURES),
    "tree-levels": trams.TransformationTree(
        trams.Polr("grade ~ x"), FEATURES, max_depth=1, alpha=1
    ),
    "forest": trams.TransformationForest(
        trams.Colr("Interval(lower, upper) ~ x"), FEATURES, 30, random_state=0
    ),
    "forest-strata": trams.TransformationForest(
        trams.Survreg("Surv(entry, time, event) | 0 + group ~ x"),
        ["z"],
        30,
        random_state=0,
        honest=True,
    ),
    "forest-levels": trams.TransformationForest(
        trams.Polr("label ~ x"), FEATURES, 30, random_state=0
    ),
    "shift-linear": trams.ShiftBoosting(trams.Colr("Count(visits) ~ x"), FEATURES, random_state=0),
    "shift-trees": trams.ShiftBoosting(trams.BoxCox("y ~ x | z"), FEATURES, "tree", 0, n_steps=5),
    "conditional-splines": trams.ConditionalBoosting(
        trams.Coxph("Surv(entry, time, event) | z ~ x"), FEATURES, "spline", 0, n_steps=10
    ),
    "conditional-trees": trams.ConditionalBoosting(
        trams.Polr("grade ~ x"), FEATURES, "tree", 0, n_steps=5
    ),
    "ensemble-tree": trams.Ensemble(
        trams.TransformationTree(trams.Lm("y ~ x"), FEATURES), 2, None, 0
    ),
}
ESTIMATORS |= {
    "mixed-lm": trams.Lm("y ~ x + (x | site)"),
    "mixed-frailty": trams.Coxph("Surv(entry, time, event) ~ x + (1 | site)"),
    "mixed-crossed": trams.Polr("grade ~ x + (1 | site) + (1 | group)"),
    "smooth": trams.Colr("Interval(lower, upper) ~ s(x) + s(z):group"),
    "lasso": trams.Lasso(trams.Coxph("Surv(entry, time, event) ~ x"), FEATURES, alphas=10),
    "ridge": trams.Ridge(trams.Polr("label ~ x + z * group"), unpenalised="x", alpha=0.1, alphas=3),
    "elastic-net": trams.ElasticNet(trams.Lm("y ~ x | z"), FEATURES, alphas=10),
    "competing": trams.CompetingRisks(trams.Coxph("Surv(entry, time, cause) ~ x")),
    "conformal": trams.Conformal(trams.Lm("y ~ x + group")),
}
if HAS_TORCH := bool(importlib.util.find_spec("torch")):
    QUICK = {"max_epochs": 12, "linear": "x", "random_state": 0}
    ESTIMATORS |= {
        "dctm": trams.deep.DCTM("Interval(lower, upper) ~ z + group", **QUICK),
        "dctm-scale": trams.deep.DCTM(
            "y ~ z", head="bernstein_shift_scale", link="probit", order=5, **QUICK
        ),
        "dctm-ordinal": trams.deep.DCTM("label ~ z", **QUICK),
        "deepsurv": trams.deep.DeepSurv("Surv(entry, time, event) ~ z + group", **QUICK),
        "ensemble-dctm": trams.Ensemble(
            trams.deep.DCTM("Surv(time, event) ~ z", **QUICK), 3, None, 0
        ),
    }
TRAIN, NEW = simulated(300, seed=1), simulated(12, seed=2)
PROBABILITIES = [0.05, 0.3, 0.5]


@pytest.fixture(scope="module")
def fits():
    return {name: clone(estimator).fit(TRAIN) for name, estimator in ESTIMATORS.items()}


@pytest.fixture(params=ESTIMATORS)
def model(request, fits):
    return fits[request.param]


def answers(model):
    distribution = model.predict_distribution(NEW)
    return model.score_samples(NEW).tolist(), distribution.quantile(PROBABILITIES).tolist()


def options(model):
    return {name: value for name, value in model.get_params().items() if not hasattr(value, "fit")}


def is_randomised(model):
    return "random_state" in model.get_params()


def test_every_public_estimator_is_listed():
    public = {getattr(trams, name) for name in trams.__all__}
    public |= {getattr(trams.deep, name) for name in trams.deep.__all__} if HAS_TORCH else set()
    of_one_response = {item for item in public if hasattr(item, "fit")} - {trams.Multivariate}
    assert of_one_response == set(map(type, ESTIMATORS.values()))


def test_clone_is_unfitted_and_refits_alike(model):
    copy = clone(model)
    assert options(copy) == options(model)
    with pytest.raises(NotFittedError):
        copy.predict(NEW)
    assert answers(copy.fit(TRAIN)) == answers(model)


def test_pipeline(model):
    pipeline = make_pipeline(FunctionTransformer(pd.DataFrame.copy), clone(model)).fit(TRAIN)
    assert_array_equal(pipeline.predict(NEW), model.predict(NEW))
    assert pipeline.score(NEW) == model.score(NEW)


def test_grid_search(model):
    ((name, formula),) = (item for item in options(model).items() if item[0].endswith("formula"))
    grid = {name: [formula, formula.replace("~", "~ sin(9 * z) +")]}
    search = GridSearchCV(model, grid, cv=KFold(3), error_score="raise").fit(TRAIN)
    first_fold = clone(model).fit(TRAIN[100:]).score(TRAIN[:100])
    assert search.cv_results_["split0_test_score"][0] == first_fold


def test_pickle(model):
    assert answers(pickle.loads(pickle.dumps(model))) == answers(model)


@pytest.fixture(scope="module")
def reloaded(fits, tmp_path_factory):
    """Each model's file, and what a fresh process answers from it."""
    folder = tmp_path_factory.mktemp("models")
    for name, model in fits.items():
        model.save(folder / f"{name}.trams")
    script = f"""
import pathlib, pickle, sys, trams
new, found = pickle.load(sys.stdin.buffer), dict()
for path in pathlib.Path().glob("*.trams"):
    model = trams.load(path)
    quantiles = model.predict_distribution(new).quantile({PROBABILITIES}).tolist()
    found[path.stem] = (model.score_samples(new).tolist(), quantiles), model
pickle.dump(found, sys.stdout.buffer)
"""
    run = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(NEW), cwd=folder, capture_output=True
    )
    assert run.returncode == 0, run.stderr.decode()
    return folder, pickle.loads(run.stdout)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_save_and_load_in_a_fresh_process(name, fits, reloaded):
    found, model = reloaded[1][name]
    assert (found, options(model)) == (answers(fits[name]), options(fits[name]))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_file_holds_no_training_rows(name, reloaded):
    with zipfile.ZipFile(reloaded[0] / f"{name}.trams") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    for column in ("x", "y", "z", "time"):
        held = sum(
            v.tobytes() in content or str(v).encode() in content for v in TRAIN[column].values
        )
        assert held <= 3  # the range, and perhaps a knot


def test_weights_equal_repeated_rows(model):
    weights = np.random.default_rng(0).integers(0, 4, len(TRAIN))
    weighted = clone(model).fit(TRAIN, sample_weight=weights)
    repeated = clone(model).fit(TRAIN.loc[TRAIN.index.repeat(weights)])
    gaps = weighted.score_samples(NEW) - repeated.score_samples(NEW)
    assert np.abs(gaps).mean() < 0.15 if is_randomised(model) else np.abs(gaps).max() < 1e-5


def test_total_mass_is_one(model):
    distribution = model.predict_distribution(NEW[:3])
    if distribution.domain.is_discrete:
        values = distribution.domain.levels or np.arange(200_000)
        assert_allclose(distribution.pdf(values).sum(axis=1), 1, atol=1e-8)
        return
    for row, (low, high) in enumerate(distribution.mass_at_infinity()):
        one, tail = distribution[row], 1e-7
        cuts = one.quantile(np.linspace(low + tail, 1 - high - tail, 200))[0]
        parts = tanhsinh(
            lambda y, one=one: one.pdf(y.ravel()).reshape(y.shape), cuts[:-1], cuts[1:]
        )
        assert parts.integral.sum() + low + high + 2 * tail == pytest.approx(1, abs=1e-6)


def test_only_the_flat_bernstein_fit_leaves_mass_at_infinity(fits):
    masses = {name: fit.predict_distribution(NEW).mass_at_infinity() for name, fit in fits.items()}
    assert masses["coxph-flat-end"][:, 1].min() > 0.001
    assert not any(
        mass.any() for name, mass in masses.items() if not getattr(fits[name], "order", 0)
    )


def test_quantile_inverts_cdf(model):
    distribution = model.predict_distribution(NEW)
    p = np.array([1e-9, 0.01, 0.2, 0.5, 0.6, 0.99, 1 - 1e-9])
    y = distribution.quantile(p)
    cdf = distribution.cdf(y, paired=True)
    if distribution.domain.is_discrete:
        assert (cdf >= p - 1e-12).all()
        assert (cdf - distribution.pdf(y, paired=True) < p).all()
        return
    low, high = distribution.mass_at_infinity().T[:, :, None]
    reachable = (p > low) & (p < 1 - high)
    assert_allclose(cdf[reachable], np.broadcast_to(p, y.shape)[reachable], rtol=1e-6)


def test_incomplete_rows_come_back_as_nan(model):
    holed = NEW.assign(x=NEW.x.mask(NEW.index == 4)).set_axis([7] * len(NEW))
    scores, expected = model.score_samples(holed), model.score_samples(NEW)
    expected[4] = np.nan
    assert_allclose(scores, expected, atol=1e-5 if is_randomised(model) else 1e-12)
    assert pd.isna(model.predict(holed)).tolist() == [row == 4 for row in range(len(NEW))]


def test_prediction_needs_no_response_and_no_other_rows(model):
    alone = model.predict_distribution(NEW[["x", "z", "group", "site"]][5:6])
    at = model.predict(NEW)[5]
    assert_allclose(alone.cdf(at), model.predict_distribution(NEW).cdf(at)[5], rtol=1e-5)
    assert len(model.predict(NEW[:0])) == 0


def test_fit_leaves_its_input_alone_and_keeps_no_view_of_it(model):
    table = TRAIN.copy()
    fitted = clone(model).fit(table)
    pd.testing.assert_frame_equal(table, TRAIN)
    table.loc[:, ["x", "y", "time"]] = 1.0
    assert answers(fitted) == answers(model)


def test_misspelt_option_is_refused(model):
    name = max(model.get_params(deep=False), key=len)
    with pytest.raises(trams.InputError, match=f"Did you mean '{name}'"):
        clone(model).set_params(**{name[:-1]: 1})
