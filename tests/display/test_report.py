import base64
from xml.etree import ElementTree

import pytest
from bs4 import BeautifulSoup
from support import TRIAL, read

import trams


@pytest.fixture
def page(tmp_path):
    def page(model, **options):
        model.report(tmp_path / "report.html", **options)
        return BeautifulSoup((tmp_path / "report.html").read_text("utf-8"), "html.parser")

    return page


def words(soup):
    return " ".join(soup.body.get_text(" ").split())


def pictures(soup):
    sources = (image["src"].removeprefix("data:image/svg+xml;base64,") for image in soup("img"))
    return [ElementTree.fromstring(base64.b64decode(source, validate=True)) for source in sources]


def test_trials_report_has_every_part_and_needs_no_other_file(page):
    model = trams.Coxph(f"{TRIAL} | 0 + stratum ~ arm + age").fit(read("cao"))
    soup = page(model, title="The trial")
    assert [own.text for own in soup(["h1", "h2"])] == [
        "The trial",
        "Data",
        "Model",
        "Effects",
        "Curves",
        "Checks",
    ]
    assert not soup(["script", "link", "a", "iframe"])
    assert len(pictures(soup)) == 4
    ratio = model.summary().ratios.iloc[0]
    for text in (
        "interval-censored 213",
        "FU (623), FUOX (613)",
        f"With arm FUOX rather than FU, the hazard is {ratio['estimate']:.4f} times as high",
        f"{model.proportionality_test()['p'].iloc[-1]:.4f}",
        "Median time",
    ):
        assert text in words(soup)


@pytest.mark.parametrize(
    ("model", "text"),
    [
        (trams.Lm("y ~ 1"), "All rows"),
        (trams.Lm("y ~ x"), "the response moves by"),
        (trams.BoxCox("y | z ~ x | group"), "The effect of z along the response"),
        (trams.Polr("label ~ x * group"), "Chance of mid"),
        (trams.Polr("event ~ x"), "A binary response has one cut-point"),
        (trams.Colr("Count(visits) ~ x + bs(z, df=3)"), "the odds of a lower value"),
        (trams.Survreg("Surv(entry, time, event) ~ I(z > 2)", fixed={"I(z > 2)": 0}), "fixed"),
        (trams.Lm("Interval(y, y, truncated_above=y + z) ~ x"), "truncation from above"),
        (trams.Coxph("Interval(lower, upper) ~ x", order=4, weight_type="sampling"), "sandwich"),
    ],
)
def test_every_kind_of_model_has_a_report(page, data, model, text):
    found = words(page(model.fit(data)))
    assert text in found
    assert "nan" not in found.split()


def test_no_sentence_reads_a_coefficient_that_is_in_an_interaction(page, data):
    (sentence,) = page(trams.Colr("y ~ x * group + z + time + offset(time / 9)").fit(data))("li")
    assert sentence.text.startswith("For each unit more of z")


def test_table_has_the_given_times_and_the_difference_of_two_groups(page):
    model, new = (
        trams.Coxph("Surv(rfstime, status) ~ hormon + age").fit(read("gbsg")),
        {"age": [50]},
    )
    gain = model.confband(new | {"hormon": [1]}, 365, versus=new | {"hormon": [0]}).iloc[0]
    found = words(page(model, times=[365], at={"age": 50}))
    assert "{estimate:.1%} ({lower:.1%} to {upper:.1%}) Median time".format(**gain) in found
    with pytest.raises(trams.InputError, match="end at 2659"):
        page(model, times=5000)


def test_survival_counts_from_the_entries_if_all_are_late(page):
    found = words(page(trams.Coxph("Surv(ageentry, age, death) ~ gender").fit(read("channing"))))
    assert "Chances are for those with no event by" in found
    assert "Median time" not in found


def test_users_text_stays_text(page, data):
    script = "<script>alert(1)</script>"
    data["<b>&"] = data.group.map({"a": script, "b": "$_$ 組", "c": '"><img src=x>'})
    model = trams.Colr("y ~ `<b>&` + x").fit(data)
    soup, summary = page(model, title=script), BeautifulSoup(model._repr_html_(), "html.parser")
    for own in (soup, summary):
        assert not own(["script", "b"])
        assert script in own.get_text()
    assert any("$_$ 組" in "".join(picture.itertext()) for picture in pictures(soup))


def test_loaded_model_and_arrays_give_the_same_page(page, data, tmp_path):
    X, y = data[["x", "z"]].to_numpy(), trams.Surv(data.time, data.event)
    model = trams.Coxph(weight_type="frequency").fit(X, y, data.visits)
    model.save(tmp_path / "model.trams")
    loaded = trams.load(tmp_path / "model.trams")
    assert page(loaded, data=X, y=y, sample_weight=data.visits) == page(model)
    with pytest.raises(trams.InputError, match="sample_weight"):
        page(loaded, data=X, y=y)


def test_notebooks_show_a_fitted_models_summary_and_else_its_options(data):
    model = trams.Survreg("Surv(time, event) ~ x")
    assert "Log-likelihood" not in model._repr_html_()
    bundle = model.fit(data)._repr_mimebundle_()
    assert bundle == {"text/plain": repr(model), "text/html": model.summary()._repr_html_()}
    assert "time ratio" in bundle["text/html"]
    assert "Survreg" in model.with_params({"x": 0})._repr_html_()
    for other in (model.fit(data, sample_weight="z"), trams.Ensemble(model, 2).fit(data)):
        assert "Survreg" in other._repr_html_()
