import contextlib

import numpy as np
import pytest
from formulaic import model_matrix
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import simulated

import trams
from trams.data.encoder import Encoder
from trams.data.formula import parse_formula
from trams.data.table import Table


@pytest.mark.parametrize(
    "terms",
    [
        "x * group",
        "group:x + label",
        "group / label",
        "(x + z + group) ** 2 - x:z",
        "C(grade) + np.log(z) + I(x ** 2)",
        "C(group, contr.treatment('b')) + C(grade, contr.sum)",
        "C(grade, contr.poly) + C(group, contr.helmert):x",
        "center(x) + scale(z)",
        "poly(x, 3) + bs(z, df=4):group",
    ],
)
def test_columns_and_names_are_formulaics(terms, data):
    data = data.astype({"group": object})
    expected = model_matrix(terms, data).drop(columns="Intercept")
    design = Encoder.learn(parse_formula(f"y ~ {terms}"), Table.of(data)).shift
    assert design.names == expected.columns.tolist()
    assert_allclose(np.column_stack(design.columns(Table.of(data))), expected, atol=1e-12)


def test_factor_keeps_its_levels_in_every_part(data):
    model = trams.Lm("y ~ 0 + group | group").fit(data)
    assert [*model.coef_.index, *model.scale_coef_.index] == ["group[T.b]", "group[T.c]"] * 2


def test_dot_and_awkward_names(data):
    table = data[["y", "x", "z"]].set_axis(["größe", "dose (mg)", "x.1"], axis=1)
    dot = trams.Lm("größe ~ .").fit(table).coef_
    assert dot.index.tolist() == ["dose (mg)", "x.1"]
    assert_allclose(trams.Lm("größe ~ `dose (mg)` + x.1").fit(table).coef_, dot)


def test_variables_of_the_caller_are_not_seen(data):
    outside = data.x  # noqa: F841
    with pytest.raises(trams.InputError, match="no column 'outside'"):
        trams.Lm("y ~ outside").fit(data)


@pytest.mark.parametrize("place", ["y ~ {}", "y ~ I({})", "y | {} ~ x", "Surv(time, {}) ~ x"])
@pytest.mark.parametrize(
    "code",
    [
        "open('touched', 'w')",
        "np.save('touched', x)",
        "x.to_csv('touched')",
        "log([open('touched', 'w') for _ in x])",
        "log((lambda: open('touched', 'w'))())",
        'log(f\'{open("touched", "w")}\')',
    ],
)
def test_code_is_refused_without_running(place, code, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(trams.FormulaError):
        trams.Lm(place.format(code)).fit(data)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y + x", "one ~"),
        ("y ~ ", "empty"),
        ("y ~ x +", "Cannot read"),
        ("y ~ log(x", "closing"),
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y ~ x > 1", r"inside I\(\)"),
        ("y ~ x + strata(group)", r"0 \+ C\(stratum\)"),
        ("y | 0 + grade ~ x", r"For strata write `0 \+ C\(grade\)`"),
        ("y ~ . - gruop", "Did you mean 'group'"),
        ("y ~ x - offset(z)", "cannot be subtracted"),
        ("y ~ x + y", "both the response and a term"),
        ("y ~ factor(grade)", r"Write C\(x\)"),
        ("y ~ lgo(z)", "Did you mean 'log'"),
        ("y ~ x | offset(z)", "shift part"),
        ("y ~ I(group == 'A ')", "never 'A '"),
        pytest.param("y ~ " + "x + " * 30_000 + "x", "longer than", id="long"),
        pytest.param("y ~ " + "(" * 99 + "x" + ")" * 99, "nests more", id="nested"),
        pytest.param("y ~ " + "*".join(f"x{i}" for i in range(40)), "too many", id="crossed"),
        ("y ~ bs(x, df=10**9)", "the limit is 100"),
        ("y ~ C(x):C(z)", "Too many design columns"),
    ],
)
def test_bad_formulas_say_what_is_wrong(formula, message, data):
    with pytest.raises(trams.InputError, match=message):
        trams.Lm(formula).fit(data)


WORDS = "x z group label 0 1 2 . + + + - * : / ** | ( ) ) log( C( I( bs( offset( poly( , == 'a' df="


@settings(max_examples=400)
@given(st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=7))
def test_any_formula_fits_or_is_refused(words):
    table = simulated(60)[["y", "x", "z", "group", "label"]]
    with contextlib.suppress(trams.InputError):
        assert np.isfinite(trams.Lm(f"y ~ {' '.join(words)}").fit(table).loglik_)
