import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_series_equal

import trams

FORMULA = "Surv(time, event) ~ x + group + visits"


def params(table, formula=FORMULA, **arguments):
    return trams.Survreg(formula).fit(table, **arguments).params_


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame.convert_dtypes,
        lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
        lambda table: table.astype(object),
        lambda table: table.astype({"group": "string", "event": "boolean", "visits": "Int8"}),
        lambda table: table.astype({"group": pd.CategoricalDtype(["unused", "a", "b", "c"])}),
        lambda table: table.set_axis([0] * len(table)),
        lambda table: table.to_dict("list"),
        pl.from_pandas,
        lambda table: pl.from_pandas(table).cast({"group": pl.Categorical, "event": pl.Boolean}),
        pa.Table.from_pandas,
    ],
)
def test_any_kind_of_table_gives_the_same_fit(convert, data):
    data.loc[3, "x"], data.loc[5, "group"] = np.nan, None
    assert_series_equal(params(convert(data)), params(data.drop([3, 5])))


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_order_of_levels_survives_other_tables(convert, data):
    table = convert(data)
    if isinstance(table, pl.DataFrame):
        table = table.cast({"label": pl.Enum(["low", "mid", "high"])})
    expected = trams.Polr("label ~ x").fit(data).params_
    assert_series_equal(trams.Polr("label ~ x").fit(table).params_, expected)


def test_one_mask_covers_response_terms_weights_and_offset(data):
    data["w"] = 1.0
    for row, name in enumerate(["time", "event", "x", "z", "w", "y"]):
        data[name] = data[name].mask(data.index == row)
    model = trams.Survreg("Surv(time, event) ~ x + offset(z)").fit(data, sample_weight="w")
    assert_series_equal(model.params_, params(data[5:], model.formula))
    assert model.row_counts_["missing"] == 5
    assert model.residuals().isna().tolist() == [row < 5 for row in range(len(data))]
    assert model.estfun().index.equals(data.index)


def test_series_with_another_index_is_refused(data):
    with pytest.raises(trams.InputError, match="index of sample_weight differs"):
        params(data, sample_weight=data.z[::-1])
    with pytest.raises(trams.InputError, match="index of y differs"):
        trams.Lm().fit(data[["x"]], data.y[::-1])
    with pytest.raises(trams.InputError, match="different indexes"):
        trams.Surv(data.time, data.event[::-1])


@pytest.mark.parametrize(
    ("weight", "message"), [(-1, "negative"), (np.inf, "infinite"), (0, "zero for every")]
)
def test_bad_weights(weight, message, data):
    with pytest.raises(trams.InputError, match=message):
        params(data, sample_weight=np.full(len(data), weight))


@pytest.mark.parametrize("terms", ["~ group", "| group ~ 1", "~ 1 | group"])
@pytest.mark.parametrize(("value", "message"), [("d", "level 'd'"), (1, "number 1")])
def test_unseen_level_is_refused(terms, value, message, data):
    model = trams.Lm(f"y {terms}").fit(data)
    with pytest.raises(trams.InputError, match=f"'group' has the {message}.*row 0"):
        model.predict({"group": [value]})


@pytest.mark.parametrize(("origin", "unit"), [(1.7e9, 3e7), (2020, 1), (0, 1e-9), (0, 1e12)])
@pytest.mark.parametrize("formula", ["y ~ x + group", "y | x ~ z", "y ~ z | x"])
def test_origin_and_unit_of_a_covariate_do_not_matter(origin, unit, formula, data):
    moved = data.assign(x=origin + unit * data.x)
    one, other = (trams.Colr(formula).fit(table) for table in (data, moved))
    assert_allclose(other.score_samples(moved), one.score_samples(data), atol=1e-6)
    assert_allclose(other.coef_ / other.se_, one.coef_ / one.se_, rtol=1e-5)


def test_small_integers_do_not_overflow(data):
    data["a"], data["b"] = (30 * data.z).astype("int8"), (5 * data.visits).astype("int8")
    formula = "time ~ a * b + I(a ** 2)"
    assert_series_equal(
        params(data, formula), params(data.astype({"a": float, "b": float}), formula)
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("time ~ log(visits)", r"'log\(visits\)' is infinite or undefined in rows"),
        ("time ~ offset(log(visits))", "infinite"),
        ("time ~ gruop", "Did you mean 'group'"),
        ("time ~ dose", r"'dose' is mostly numbers, but holds '<0.5' in row 2\."),
        ("dose ~ x", "'<0.5' in row 2"),
        ("time ~ day", "holds dates"),
        ("time ~ height", "numbers with a unit"),
        ("time ~ dose + gap", "'<0.5' in an incomplete row"),
    ],
)
def test_unusable_columns_are_named(formula, message, data):
    data["dose"] = data.z.round(2).astype(str).mask(data.index == 2, "<0.5")
    data["height"] = (60 * data.z).round().astype(str) + " cm"
    data["gap"] = data.x.mask(data.index == 2)
    data["day"] = pd.Timestamp("2020-01-01")
    with pytest.raises(trams.InputError, match=message):
        params(data, formula)


@pytest.mark.parametrize("kind", [object, "category"])
def test_blank_text_is_missing(data, kind):
    status = pd.Series(np.where(data.event, "dead", "alive"), dtype=object)
    blank = data.assign(status=status.mask(status.index < 10, " ").astype(kind))
    model = trams.Survreg("Surv(time, status == 'dead') ~ x")
    assert model.fit(blank).row_counts_["missing"] == 10


def test_a_compared_column_that_is_coded_anew_is_refused(data):
    model = trams.Lm("y ~ I(group == 'a')").fit(data)
    assert np.isfinite(model.predict(data[data.group != "a"])).all()
    with pytest.raises(trams.InputError, match=r"'first'.*not seen in training"):
        model.predict(data.assign(group=np.where(data.group == "a", "first", "b")))
