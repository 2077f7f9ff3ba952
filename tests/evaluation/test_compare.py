import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold
from support import simulated

import trams

MODELS = {name: trams.Survreg(f"Surv(time, event) ~ {name}") for name in ("z", "x + group")}


def test_values_and_errors_are_those_of_the_held_out_rows(data):
    table = trams.compare(MODELS, data, cv=KFold(3))
    null, full = (
        np.concatenate(
            [m.fit(data.iloc[a]).score_samples(data.iloc[b]) for a, b in KFold(3).split(data)]
        )
        for m in MODELS.values()
    )
    line, root = table.loc["log_score", "x + group"], len(data) ** 0.5
    assert (line.value, line.se) == pytest.approx((full.mean(), full.std() / root))
    assert line.difference == pytest.approx((full - null).mean())
    assert line.difference_se == pytest.approx((full - null).std() / root)
    assert table.index.unique("score").tolist() == ["log_score", "crps", "concordance"]


def test_error_of_concordance_matches_its_spread():
    fixed = {"theta[0]": -3.7, "theta[1]": 1.6, "x": 0.5}
    model = trams.Survreg("Surv(time, event) ~ x", fixed=fixed)
    lines = pd.concat(
        trams.compare([model], simulated(150, s), cv=2, scores="concordance") for s in range(60)
    )
    assert lines.se.mean() == pytest.approx(lines.value.std(), rel=0.25)


def test_parallel_run_gives_the_same_table(data):
    one, two = (trams.compare(MODELS, data, n_jobs=n).drop(columns="fit_seconds") for n in (1, 2))
    pd.testing.assert_frame_equal(one, two)


def test_copies_of_a_row_do_not_shrink_the_errors(data):
    once = trams.compare(MODELS, data, scores="log_score")
    copies = data.loc[data.index.repeat(4)].assign(subject=lambda t: t.index)
    grouped = trams.compare(MODELS, copies, groups="subject", scores="log_score")
    assert grouped.difference_se.iloc[1] == pytest.approx(once.difference_se.iloc[1])


def test_rare_levels_and_missing_values_do_not_end_the_run(data):
    data.loc[0, "group"], data.loc[1, "grade"], data.loc[2, "x"] = "rare", 9, np.nan
    data.loc[0, "grade"] = 2
    table = trams.compare([trams.Polr("grade ~ z"), trams.Polr("grade ~ x + group")], data)
    assert (table.rows == len(data) - 3).all()
    assert np.isfinite(table).all(axis=None)


def test_arrays(data):
    y = trams.Surv(data.time, data.event)
    on_arrays = trams.compare([trams.Survreg()], data[["z"]].to_numpy(), y)
    assert on_arrays.value.tolist() == trams.compare([MODELS["z"]], data).value.tolist()


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ([trams.Lm("y ~ x"), trams.Lm("log(z) ~ x")], {}, "one response"),
        ([trams.Lm("grade ~ x"), trams.Polr("grade ~ x")], {}, "do not compare"),
        (MODELS, {"scores": ["concordence"]}, "Did you mean 'concordance'"),
        (MODELS, {"cv": np.arange(300) % 5, "groups": "group"}, "would leak"),
        ({"odd": trams.Lm("y ~ x + I(2 * x)")}, {}, "In a fold of 'odd'.*collinear"),
    ],
)
def test_refusals(models, options, message, data):
    with pytest.raises(trams.InputError, match=message):
        trams.compare(models, data, **options)


def test_folds_as_a_column_or_as_splits(data):
    table = data[["y", "x"]].assign(fold=data.index // 100)
    by_column = trams.compare([trams.Lm("y ~ .")], table, cv="fold")
    by_splits = trams.compare([trams.Lm("y ~ x")], table, cv=list(KFold(3).split(table)))
    assert by_column.value.tolist() == by_splits.value.tolist()
