"""On a cluster of worker processes."""

import os
import shlex
import signal
from pathlib import Path

import dask
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from sklearn.base import clone
from support import simulated

import trams
from trams.models.partitioned import sketch

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)

DATA = simulated(3000, seed=7).assign(id=lambda d: d.index % 97, w=lambda d: d.z.round(1))
DATA.loc[2950:, "group"] = "only last"
DATA.loc[[5, 1500], "x"] = np.nan
EDGES = [0, 900, 900, 1500, 1501, 2200, 3000]  # one is empty, and one has no complete row
BASIS = {"order": 6, "support": (0.5, 30), "log_first": True}
MODELS = [
    (trams.Coxph("Surv(entry, time, event) ~ x + group", **BASIS), {}),
    (trams.Colr("Interval(lower, upper) | 0 + group ~ x | z", **BASIS), {}),
    (trams.Polr("label ~ x + C(site > 5)", weight_type="frequency"), {"sample_weight": "visits"}),
    (trams.Polr("visits ~ x", weight_type="sampling"), {"sample_weight": "w"}),
    (trams.Lm("y | z ~ x", weight_type="sampling"), {"sample_weight": "w", "groups": "id"}),
]


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, silence_logs=50, **options) as cluster, Client(cluster) as own:
        yield own


def partitioned(table=DATA, read=None):
    def part(k):
        return (read or (lambda own: own))(table.iloc[EDGES[k] : EDGES[k + 1]])

    return dd.from_map(part, range(len(EDGES) - 1), meta=table[:0])


def assert_same(found, expected):
    assert_allclose(found.params_[expected.params_.index], expected.params_, atol=1e-8, rtol=1e-8)
    assert_allclose(found.se_, expected.se_, rtol=1e-6)
    assert found.loglik_ == pytest.approx(expected.loglik_, abs=1e-8)
    assert found.row_counts_ == expected.row_counts_


@pytest.mark.parametrize(("model", "beside"), MODELS, ids=lambda own: getattr(own, "formula", ""))
def test_fit_equals_that_in_memory(model, beside, client):
    assert_same(clone(model).fit(partitioned(), **beside), clone(model).fit(DATA, **beside))


@pytest.mark.parametrize(("model", "beside"), MODELS, ids=lambda own: getattr(own, "formula", ""))
def test_so_does_one_whose_first_pass_keeps_few_rows(model, beside, monkeypatch):
    monkeypatch.setattr(sketch, "_SAMPLED_ROWS", 150)
    with dask.config.set(scheduler="synchronous"):
        assert_same(clone(model).fit(partitioned(), **beside), clone(model).fit(DATA, **beside))


def test_a_small_frame_gives_the_same_default_basis_and_smooth_terms(client):
    model = trams.Coxph("Surv(time, event) ~ s(x) + group")
    assert_same(clone(model).fit(partitioned()), clone(model).fit(DATA))


def test_a_worker_is_killed_during_the_fit(client, tmp_path):
    def read(part):
        reads = tmp_path / "reads"
        with reads.open("a") as file:
            file.write(".")
        if reads.stat().st_size > 15 and not (tmp_path / "killed").exists():  # in the third pass
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    model = MODELS[0][0]
    assert_same(clone(model).fit(partitioned(read=read)), clone(model).fit(DATA))
    assert (tmp_path / "killed").exists()
    client.wait_for_workers(2)


def test_predictions_and_scores_by_partition(client):
    model, frame = trams.Coxph("Surv(time, event) ~ x + group").fit(DATA), partitioned()
    assert_allclose(model.predict(frame).compute(), model.predict(DATA))
    assert_allclose(
        model.predict_distribution(frame).sf([2, 9]).compute(),
        model.predict_distribution(DATA).sf([2, 9]),
    )
    assert model.score(frame, sample_weight="w") == pytest.approx(
        model.score(DATA, sample_weight="w")
    )
    assert_allclose(trams.evaluate(model, frame), trams.evaluate(model, DATA, scores="log_score"))


def test_forests_ensembles_bootstraps_and_comparisons_run_on_the_workers(client):
    model, some = trams.Survreg("Surv(time, event) ~ x"), DATA[:600]

    def results():
        forest = trams.TransformationForest(model, ["z"], 40, 50, random_state=0).fit(some)
        yield forest.predict(some)
        yield trams.Ensemble(model, 3, random_state=0).fit(some).predict(some)
        yield clone(model).fit(some).bootstrap(60, random_state=0).coef
        yield trams.compare([model], some, cv=3)["value"]

    expected, found = list(results()), results()
    with joblib.parallel_config(backend="dask"):
        for own in expected:
            before = client.run(lambda dask_worker: dask_worker.state.executed_count)
            assert_allclose(next(found), own, rtol=1e-9)
            assert client.run(lambda dask_worker: dask_worker.state.executed_count) != before


def test_command_line_takes_a_folder_and_a_scheduler(client, run):
    Path("rows").mkdir()
    for k in range(3):
        DATA[1000 * k : 1000 * (k + 1)].to_parquet(f"rows/{k}.parquet", index=False)
    at = f"--scheduler {client.scheduler.address}"
    assert "2,998 used" in run(*shlex.split(f"fit rows 'y ~ x + group' -m lm --save m.trams {at}"))
    assert run(*shlex.split(f"predict m.trams rows --sf 0 --keep id -o out {at}")) == ""
    found = pd.read_parquet("out")
    assert_allclose(found["median"], trams.Lm("y ~ x + group").fit(DATA).predict(DATA))
    assert list(found) == ["id", "median", "sf(0)", "extrapolated"]
    assert "2998" in run(*shlex.split(f"evaluate m.trams rows {at}"))
    assert "already exists" in run("predict", "m.trams", "rows", "-o", "out")
    assert "new folder" in run("predict", "m.trams", "rows", "-o", "out.csv")
    DATA[:9].assign(group=" A").to_parquet("rows/3.PARQUET", index=False)
    assert "look like one level" in run("fit", "rows", "Y ~ group", "-m", "lm")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (trams.Lm("y ~ x + I(2 * x)"), "collinear"),
        (trams.Lm("y ~ grup"), "Did you mean 'group'"),
        (trams.Lm("y ~ log(visits)"), "infinite"),
        (trams.Coxph("Surv(time, event * (group != 'b')) ~ group", **BASIS), "no events"),
        (trams.Lm("y ~ (1 | site)"), "in memory"),
        (trams.Lasso(trams.Lm("y ~ x")), "in memory"),
    ],
)
def test_refusals(model, message, client):
    with pytest.raises(trams.InputError, match=message):
        model.fit(partitioned())
