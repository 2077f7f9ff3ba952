"""Heads and loss as plain modules."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import trams
from trams.core.links import LINKS
from trams.deep import HEADS, Head, NegativeLogLikelihood
from trams.deep.loss import partial_likelihood_losses, row_losses

RESPONSES = [
    "y",
    "Surv(entry, time, event)",
    "Interval(lower, upper)",
    "Interval(time, time + 1, truncated_below=entry, truncated_above=time + 9 * z)",
    "Count(visits)",
    "grade",
]


def head_for(kind, link, response, data):
    basis = "linear" if response == "y" else "log"
    options = {
        "basis": basis if kind.startswith("linear") else "ordinal" if response == "grade" else None
    }
    baseline = trams.TransformationModel(f"{response} ~ 1", link=link, **options).fit(data)
    head = Head(kind, 2, baseline)
    return head, head.targets(baseline.response(data)), baseline


def features_of(data):
    return torch.tensor(data[["x", "z"]].to_numpy(np.float32))


def shake(head):
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        head.weight += 0.2 * torch.randn(head.weight.shape, generator=generator)


@pytest.mark.parametrize("response", RESPONSES)
@pytest.mark.parametrize("kind", HEADS)
def test_head_starts_at_the_baseline_and_its_loss_is_the_cores(kind, response, data):
    head, targets, baseline = head_for(kind, "cloglog", response, data)
    loss = NegativeLogLikelihood("cloglog", "none")
    start = loss(head(features_of(data)), targets)
    assert_allclose(-start.detach(), baseline.score_samples(data), atol=1e-4)
    shake(head)
    coefficients = head(features_of(data))
    rows = baseline.fitted_.sample(baseline._training.rows).response
    expected = head.distribution(coefficients).log_likelihood(rows)
    assert_allclose(-loss(coefficients, targets).detach(), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("response", RESPONSES)
@pytest.mark.parametrize("link", LINKS)
def test_gradient_matches_finite_differences(link, response, data):
    head, targets, _ = head_for("bernstein", link, response, data)
    shake(head)
    at = head(features_of(data[:12])).detach().double().requires_grad_()
    loss = NegativeLogLikelihood(link, "none")
    assert torch.autograd.gradcheck(
        lambda c: loss(c, targets[:12].double()), at, atol=1e-4, fast_mode=True
    )


def test_tensors_and_arrays_take_the_same_path(data):
    head, targets, _ = head_for("bernstein", "logit", RESPONSES[3], data)
    coefficients = head(features_of(data)).detach()
    on_tensors = row_losses(LINKS["logit"], coefficients, targets, 0.3)
    on_arrays = row_losses(LINKS["logit"], coefficients.numpy(), targets.numpy(), 0.3)
    for found, expected in zip(on_tensors, on_arrays, strict=True):
        assert_allclose(found.numpy(), expected, rtol=1e-4, atol=1e-4)


def test_scale_heads_have_the_papers_equations(data):
    features, y = features_of(data[:3]), [2.0, 7.0]
    for kind, pivot in (
        ("bernstein_shift_scale", None),
        ("linear_scale", data.time[data.event == 1].min()),
    ):
        head, _, baseline = head_for(kind, "logit", "Surv(time, event)", data)
        start = baseline.predict_distribution(data[:3])
        shake(head)
        h = head.distribution(head(features))
        outputs = (features @ head.weight).detach().numpy()
        scale = np.logaddexp(0, outputs[:, -1:] + np.log(np.e - 1))
        origin = start.transformation([pivot]) if pivot else 0
        shift = origin if pivot else outputs[:, :1]
        assert_allclose(
            h.transformation(y), scale * (start.transformation(y) - origin) + shift, atol=1e-4
        )


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("level", [-150, -40, 40, 150])
def test_far_tails_and_batches_without_events_stay_finite(link, level, data):
    head, targets, _ = head_for("bernstein", link, "Surv(entry, time, event)", data)
    with torch.no_grad():
        head.bias[:, 0] += level
    for rows in (data.index, data.index[data.event == 0]):
        loss = NegativeLogLikelihood(link)(head(features_of(data))[rows], targets[rows])
        gradients = torch.autograd.grad(loss, head.parameters())
        assert loss.isfinite()
        assert all(gradient.isfinite().all() for gradient in gradients)


def test_partial_likelihood_is_efrons():
    risk, weights = torch.tensor([0.1, -0.4, 0.7, 0.2]), torch.tensor([1.0, 2, 1, 1])
    targets = torch.tensor([[0, 2, 1], [0, 2, 1], [2, 4, 1], [0, 5, 0]])
    rivals = weights * risk.exp()
    expected = (
        torch.stack(
            [rivals[[0, 1, 3]].sum(), rivals[:2].sum() / 2 + rivals[3], rivals[2:].sum()]
        ).log()
        - risk[:3]
    )
    assert_allclose(partial_likelihood_losses(risk, targets, weights), [*expected, 0], rtol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_partial_likelihood_of_stacked_members_matches_a_loop(seed):
    rng = np.random.default_rng(seed)
    entry = rng.integers(4, size=(3, 30)) * (seed % 2)
    exit_, event = entry + rng.integers(1, 5, size=(3, 30)), rng.random((3, 30)) < 0.7
    risk, weights = 4 * rng.normal(size=(3, 30)), rng.integers(3, size=(3, 30)) * 1.0
    expected = np.zeros((3, 30))
    for m, i in zip(*np.nonzero(event & (weights > 0)), strict=True):
        tied = (exit_[m] == exit_[m, i]) & event[m] & (weights[m] > 0)
        at_risk = (entry[m] < exit_[m, i]) & (exit_[m] >= exit_[m, i])
        presence = at_risk - tied * tied[:i].sum() / tied.sum()
        expected[m, i] = np.log(presence @ (weights[m] * np.exp(risk[m]))) - risk[m, i]
    given = torch.tensor(risk, requires_grad=True), torch.tensor(np.dstack([entry, exit_, event]))

    def losses(risk):
        return partial_likelihood_losses(risk, given[1], torch.tensor(weights)) * torch.tensor(
            weights
        )

    assert_allclose(losses(given[0]).detach(), expected * weights, atol=1e-8)
    assert torch.autograd.gradcheck(losses, given[:1], eps=1e-4, atol=1e-4)


def test_baseline_with_covariates_is_refused(data):
    with pytest.raises(trams.InputError, match="without covariates"):
        Head("bernstein", 2, trams.Coxph("y ~ x").fit(data))
