"""Generated responses, formulas and model files give a valid result or a refusal."""

import json
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from support import read, simulated

import trams
from trams.storage import model_file

DATA = simulated(60, seed=4)
MODELS = [trams.Lm, trams.BoxCox, trams.Colr, trams.Coxph, trams.Lehmann, trams.Polr, trams.Survreg]
many = settings(max_examples=200)


def check_valid(model, table):
    """Each complete row has a distribution, and the rows that were fitted have a likelihood."""
    found = model.predict_distribution(table)
    is_complete = table[list(model._columns.variables)].notna().all(axis=1).to_numpy()
    quantiles = found[is_complete].quantile([0.1, 0.5, 0.9])
    assert not pd.isna(quantiles).any()
    cdf = found[is_complete].cdf(quantiles, paired=True)
    assert ((cdf >= 0) & (cdf <= 1)).all()
    assert (np.diff(cdf) >= 0).all()


def check_fit(estimator, table):
    try:
        model = estimator.fit(table)
    except trams.InputError:
        return
    check_valid(model, table)
    assert np.isfinite(model.score(table))
    assert "nan" not in str(model.summary()).lower().split()


@st.composite
def responses(draw):
    rng, n = np.random.default_rng(draw(st.integers(0, 999))), draw(st.sampled_from([1, 3, 12, 60]))
    shapes = [
        rng.exponential(size=n),
        rng.normal(size=n),
        rng.poisson(1, n),
        rng.pareto(0.3, n),
        np.ones(n),
    ]
    y = draw(st.sampled_from(shapes)) * draw(st.sampled_from([1, 1, 1e-9, 1e12])) + draw(
        st.sampled_from([0.0, 1, 2020])
    )
    if draw(st.booleans()):
        y[rng.integers(n)] = draw(st.sampled_from([0, -1, np.nan, np.inf, 1e300, 1e-300]))
    is_seen, width = (
        rng.random(n) < draw(st.sampled_from([0, 0.1, 0.7, 1])),
        draw(st.sampled_from([0, 1e-13, 0.5, 99])),
    )
    upper = np.where(is_seen, y + width, np.nan)
    entry = np.nan_to_num(y) * rng.random(n) * draw(st.sampled_from([0.5, 1]))
    return DATA[:n].assign(y=y, event=is_seen, upper=upper, entry=entry)


WRAPPERS = [
    lambda model: model,
    lambda model: model,
    lambda model: trams.Lasso(model, ["z", "site"], alphas=4, cv=2),
    lambda model: trams.TransformationTree(model, ["z"]),
    lambda model: trams.TransformationForest(model, ["z"], 4, random_state=0),
    lambda model: trams.ShiftBoosting(model, ["z"], n_steps=2),
    lambda model: trams.Ensemble(model, 2, random_state=0),
]


@many
@given(
    responses(),
    st.sampled_from(
        [
            "y",
            "Count(y)",
            "Surv(y, event)",
            "Surv(entry, y, event)",
            "Interval(y, upper)",
            "Interval(y, upper, entry)",
        ]
    ),
    st.sampled_from(["~ 1", "~ x + group", "| group ~ x", "~ x | z", "~ s(x)", "~ x + (1 | site)"]),
    st.sampled_from(MODELS),
    st.sampled_from(WRAPPERS),
)
def test_any_response(table, response, terms, model, wrap):
    check_fit(wrap(model(f"{response} {terms}")), table)


CALLS = [
    "log({})",
    "I({} > 0)",
    "C({})",
    "s({})",
    "poly({}, 2)",
    "bs({}, df=4)",
    "cr({}, df=3)",
    "scale({})",
    "offset({})",
    "({})",
    "days({}, x)",
]
OPERATIONS = [
    "{} + {}",
    "{} + {}",
    "{}:{}",
    "{} * {}",
    "{} - {}",
    "{} / {}",
    "{} | {}",
    "({} | {})",
    "({} || {})",
    "I({} * {})",
    "({} + {})**2",
]
TERMS = st.recursive(
    st.sampled_from(["x", "z", "group", "label", "site", "event", "visits", "1", "0", "."]),
    lambda inner: (
        st.builds(str.format, st.sampled_from(CALLS), inner)
        | st.builds(str.format, st.sampled_from(OPERATIONS), inner, inner)
    ),
    max_leaves=4,
)


@many
@given(
    st.sampled_from(["y", "grade", "Surv(time, event)"]),
    st.none() | TERMS,
    TERMS,
    st.sampled_from([trams.Lm, trams.Coxph]),
)
def test_any_formula(response, interacting, terms, model):
    left = response if interacting is None else f"{response} | {interacting}"
    check_fit(model(f"{left} ~ {terms}"), DATA)


@many
@given(
    st.lists(
        st.sampled_from(
            [
                *"xz1 ()[]{}|~+-*/:,.'\"`=<\\é\n\0",
                "group",
                "s(",
                "C(",
                "Surv(",
                "**",
                "lambda",
                "1e999",
            ]
        ),
        max_size=9,
    )
)
def test_any_text_as_a_formula(pieces):
    check_fit(trams.Lm("y ~ " + "".join(pieces)), DATA)
    check_fit(trams.Lm("".join(pieces) + " ~ x"), DATA)


FILES = [
    own
    for own in sorted((Path(__file__).parent / "storage" / "released").glob("*.trams"))
    if "deep" not in own.name
]


@many
@given(st.sampled_from(FILES), st.floats(0, 1), st.integers(0, 40), st.binary(max_size=40))
def test_any_damage_to_a_file_is_refused(tmp_path_factory, file, place, n_cut, inserted):
    content, path = file.read_bytes(), tmp_path_factory.getbasetemp() / "damaged.trams"
    start = int(place * len(content))
    path.write_bytes(content[:start] + inserted + content[start + n_cut :])
    with suppress(trams.ModelFileError):
        trams.load(path)
        assert path.read_bytes() == content


def places(node):
    for key, child in enumerate(node) if isinstance(node, list) else node.items():
        yield node, key
        if isinstance(child, list | dict):
            yield from places(child)


@many
@given(
    st.sampled_from(FILES),
    st.integers(0, 10**6),
    st.sampled_from([None, -1, 0, 1, 2, 10**12, 0.5, "x", [], True]),
)
def test_a_file_that_was_edited_and_sealed_again(tmp_path_factory, file, place, value):
    with zipfile.ZipFile(file) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["model.json"])
    every = list(places(manifest))
    node, key = every[place % len(every)]
    node[key] = value
    path = tmp_path_factory.getbasetemp() / "edited.trams"
    path.write_bytes(model_file.pack(members | {"model.json": json.dumps(manifest).encode()}))
    with suppress(trams.InputError):
        model = trams.load(path)
        table = read(json.loads(file.with_suffix(".json").read_text())["data"])[:3]
        assert not pd.DataFrame(model.predict(table)).isna().any(axis=None)
