import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support import read, simulated

import trams
from trams.data.resampling import hold_out
from trams.data.table import Table
from trams.deep import CNN, DCTM, HEADS, MLP, DeepSurv
from trams.deep.layers import BatchNorm
from trams.deep.training import Trainer

TIMES = "Surv(time, event)"
BERNSTEIN = {"order": 6, "log_first": True}


@pytest.mark.parametrize("link", ["logit", "cloglog"])
@pytest.mark.parametrize(
    ("head", "terms", "options", "twin"),
    [
        ("baseline", "hormon", BERNSTEIN, "~ 1"),
        ("linear_shift", "hormon + nodes + C(grade)", {"basis": "log"}, None),
        ("bernstein_shift", "hormon * nodes + pgr", BERNSTEIN, None),
        ("bernstein_shift", "hormon + age + pgr", {}, None),
        ("bernstein_shift_scale", "hormon", BERNSTEIN, "~ hormon | hormon"),
        ("bernstein", "C(grade)", BERNSTEIN, "| C(grade) ~ 1"),
    ],
)
def test_linear_encoder_reaches_the_maximum_likelihood(head, terms, options, twin, link):
    data, response = read("gbsg"), "Surv(rfstime, status)"
    deep = DCTM(f"{response} ~ {terms}", head=head, link=link, encoder="linear", random_state=0)
    exact = trams.TransformationModel(f"{response} {twin or f'~ {terms}'}", link=link, **options)
    found = deep.set_params(**options).fit(data).score(data)
    assert found == pytest.approx(exact.fit(data).score(data), abs=1e-3)


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("link", ["cloglog", "loglog", "cauchit"])
def test_papers_fastest_sgd_stays_finite(head, link, data):
    model = DCTM(f"{TIMES} ~ x + z", head=head, link=link, optimizer="sgd", head_learning_rate=0.1)
    history = (
        model.set_params(max_epochs=4, validation_fraction=0.2, random_state=0).fit(data).history_
    )
    assert np.isfinite(history[1:]).all(axis=None)


def curved(n, seed):
    """The effect of x is U-shaped, z changes the spread, and `arm` follows x."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, n))
    arm = 1 * (rng.random(n) < 1 / (1 + np.exp(1 - x**2)))
    hazard = np.exp(np.minimum(x**2, 3) - 0.7 * arm)
    onset = (rng.exponential(size=n) / hazard) ** np.exp(0.4 * np.tanh(z))
    return pd.DataFrame(
        {"x": x, "z": z, "arm": arm, "time": np.minimum(onset, 2), "event": onset < 2}
    )


def test_richer_heads_learn_what_a_linear_model_cannot():
    train, test, formula = curved(2500, 0), curved(3000, 1), f"{TIMES} ~ x + z + arm"
    models = [trams.Coxph(formula), DeepSurv(formula), DCTM(formula, link="cloglog")]
    for model in models[1:]:
        model.set_params(random_state=0)
    linear, proportional, flexible = (model.fit(train).score(test) for model in models)
    assert linear + 0.1 < proportional < flexible - 0.03


@pytest.mark.parametrize("model", [DeepSurv(), DCTM(link="cloglog")], ids=["deepsurv", "dctm"])
def test_linear_term_beside_the_network_is_a_hazard_ratio(model):
    data = curved(3000, 2)
    model.set_params(formula=f"{TIMES} ~ .", linear="arm", random_state=0).fit(data)
    summary = model.summary()
    assert abs(model.coef_["arm"] + 0.7) < 3 * model.se_["arm"] < 0.2
    control, treated = model.predict_distribution({"x": [1, 1], "z": [0, 0], "arm": [0, 1]}).hazard(
        1
    )
    assert summary.ratios["estimate"]["arm"] == pytest.approx(treated / control, rel=1e-5)
    assert "hazard ratio" in str(summary)


def test_offset_shifts_h(data):
    model = DCTM(f"{TIMES} ~ x + offset(z)", max_epochs=2).fit(data)
    h = model.predict_distribution({"x": [0, 0], "z": [1, 2.5]}).transformation(5)
    assert h[1] - h[0] == pytest.approx(1.5, abs=1e-5)


def test_seed_reproduces_and_leaves_the_global_stream_alone(data):
    state = torch.get_rng_state()
    one, again, other = (
        DCTM(f"{TIMES} ~ x", max_epochs=5, random_state=s).fit(data) for s in (1, 1, 2)
    )
    assert_array_equal(one.predict(data), again.predict(data))
    assert not np.array_equal(one.predict(data), other.predict(data))
    assert torch.equal(state, torch.get_rng_state())


def test_early_stopping_keeps_the_best_epoch(data):
    model = DCTM(f"{TIMES} ~ x + z", patience=4, learning_rate=0.03, random_state=0).fit(data)
    losses = model.history_["validation_loss"]
    assert losses.idxmin() == len(losses) - 5
    shorter = DCTM(**model.get_params() | {"max_epochs": int(losses.idxmin())}).fit(data)
    assert_array_equal(shorter.predict(data), model.predict(data))


@pytest.mark.parametrize(
    ("patience", "rate", "waited"), [(None, 0.05, 5), (8, 0.05, 8), (None, 0.0, 10)]
)
def test_members_stop_soon_after_a_rise_but_not_on_a_plateau(data, patience, rate, waited):
    rates = {"learning_rate": rate, "head_learning_rate": rate}
    model = DCTM(f"{TIMES} ~ x + z", patience=patience, **rates)
    members = trams.Ensemble(model, 3, random_state=0).fit(data).members_
    losses = sum(member.history_["validation_loss"] for member in members)
    assert len(losses) - 1 - losses.idxmin() == waited


def test_stacked_batch_norm_predicts_as_each_member_does():
    stack, x = BatchNorm((3,), 4), torch.randn(3, 20, 4, generator=torch.manual_seed(0))
    stack(2 * x + 1)
    single = BatchNorm((), 4)
    single.load_state_dict({name: tensor[1] for name, tensor in stack.state_dict().items()})
    torch.testing.assert_close(stack.eval()(x)[1], single.eval()(x[1]))


def test_encoder_and_head_have_their_own_rates(data):
    options = {
        "formula": f"{TIMES} ~ x",
        "learning_rate": 0,
        "validation_fraction": 0,
        "random_state": 0,
    }
    start, end = (DCTM(**options, max_epochs=n).fit(data).network_ for n in (0, 3))
    assert torch.equal(start.encoders[0][0].weight, end.encoders[0][0].weight)
    assert not torch.equal(start.head.weight, end.head.weight)


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: trams.Ensemble(m, 3, random_state=0)])
def test_interrupted_run_resumes_to_the_same_model(wrap, data, tmp_path, monkeypatch):
    def fit(table, **options):
        encoder = MLP(batch_norm=True)
        return wrap(
            DCTM(f"{TIMES} ~ x", encoder=encoder, max_epochs=8, random_state=3, **options)
        ).fit(table)

    expected, train, epochs = fit(data).predict(data), Trainer._train, []

    def interrupted(trainer, epoch):
        epochs.append(epoch)
        if len(epochs) == 5:
            raise KeyboardInterrupt
        return train(trainer, epoch)

    monkeypatch.setattr(Trainer, "_train", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit(data, checkpoint=tmp_path)
    assert_array_equal(fit(data, checkpoint=tmp_path).predict(data), expected)
    assert epochs == [1, 2, 3, 4, 5, 5, 6, 7, 8]
    fit(data.assign(x=data.z), checkpoint=tmp_path)
    assert epochs[9] == 1  # other data start afresh


@pytest.mark.parametrize("kind", [DCTM, DeepSurv])
def test_stacked_members_are_separate_networks(kind, data):
    """Each member's held-out loss must come back when it runs on its own."""
    data["site"] = (data.index % 20).map("site {}".format)
    template = kind(f"{TIMES} ~ x + site", encoder=MLP(batch_norm=True), max_epochs=6)
    counts = np.random.default_rng(0).poisson(size=(3, len(data)))
    fits = template._fit_members(Table.of(data), None, None, None, counts, counts == 0, [0], None)
    assert len({member.score(data) for member, _ in fits}) == 3
    for (member, loss), own in zip(fits, counts, strict=True) if kind is DCTM else ():
        assert member.score(data[own == 0]) == pytest.approx(-loss, abs=1e-5)


def test_features_may_be_missing_constant_collinear_or_wild(data):
    table = data.assign(one=1, twice=2 * data.z, empty=np.nan, x=data.x.mask(data.index < 30))
    table.loc[40, ["z", "group"]] = 1e12, None
    model = DCTM(f"{TIMES} ~ x + z + group + one + twice + empty", random_state=0).fit(table)
    assert np.isfinite(model.score_samples(table.assign(twice=np.nan))).all()
    assert model.score(table) > trams.Colr(f"{TIMES} ~ 1").fit(table).score(table)


def test_unit_of_a_feature_does_not_matter(data):
    moved = data.assign(x=1.7e9 + 3e7 * data.x)
    one, other = (
        DCTM(f"{TIMES} ~ x", max_epochs=5, random_state=0).fit(t).score(t) for t in (data, moved)
    )
    assert_allclose(one, other, atol=1e-5)


def test_held_out_rows_keep_groups_together():
    assert set(hold_out(np.arange(300), np.full(300, 2.0), 0.2, 0, True)[1]) == {0, 2}
    held = hold_out(np.arange(300) // 3, np.full(300, 2.0), 0.2, 0, True)[1].reshape(-1, 3)
    assert held.all(axis=1).sum() == held.any(axis=1).sum() == 20


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: trams.Ensemble(m, random_state=0)])
def test_counts_in_a_table_of_cells_are_held_out_one_by_one(wrap):
    cells, formula = (
        read("housing"),
        "C(Sat, levels=['Low', 'Medium', 'High']) ~ Infl + Type + Cont",
    )
    network, linear = (
        model.fit(cells, sample_weight="Freq").score(cells, sample_weight="Freq")
        for model in (wrap(DCTM(formula, random_state=0)), trams.Polr(formula))
    )
    assert network > linear - 0.005


@pytest.mark.parametrize("head", ["linear_shift", "linear_scale"])
def test_linear_heads_keep_levels_as_levels(head, data):
    distribution = DCTM("label ~ x", head=head, max_epochs=2).fit(data).predict_distribution(data)
    assert_allclose(distribution.pdf(["low", "mid", "high"]).sum(axis=1), 1)


def test_checkpoint_of_an_edited_module_is_not_resumed(data, tmp_path):
    class Scaled(torch.nn.Module):
        def forward(self, x):
            return self.factor * x

    for Scaled.factor in (1, 2):
        DCTM("y ~ x", encoder=Scaled(), max_epochs=1, checkpoint=tmp_path).fit(data)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (DCTM("y ~ x", head="bernstien"), "Did you mean 'bernstein'"),
        (DCTM("y | group ~ x"), "Its head decides"),
        (DCTM("y ~ x * z", linear="z"), "'z' is in a linear term and also in the network"),
        (DCTM("y ~ x", linear="z + I(2 * z)"), "collinear"),
        (DCTM("y ~ x", inputs={"z": None}), "no term"),
        (DCTM("y ~ x", encoder="mpl"), "Did you mean 'mlp'"),
        (DCTM("y ~ x", validation_fraction=1), "below 1"),
        (DCTM("y ~ log(visits)"), "infinite"),
        (DCTM("y ~ note"), "free text"),
        (DCTM("y ~ x + z", encoder=CNN()), "which column"),
        (DCTM("y ~ x", device="gpu"), "no device 'gpu'"),
        (DeepSurv("y ~ x"), "needs a Surv"),
    ],
)
def test_refusals(model, message):
    data = simulated(60)
    with pytest.raises(trams.InputError, match=message):
        model.fit(data.assign(note=data.x.map(lambda x: f"The value was {x}. " * 4)))
