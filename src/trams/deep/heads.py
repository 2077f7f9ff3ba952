"""Heads: from a row's features to the coefficients of its transformation."""

import math
from typing import Any

import numpy as np
import torch
from scipy.linalg import block_diag
from torch import Tensor, nn
from torch.nn.functional import softplus

from trams.core.arrays import Floats
from trams.core.bases import Basis, LinearBasis
from trams.core.errors import InputError, check_choice
from trams.core.response import Response
from trams.core.transformed import TransformedDistribution
from trams.data.outcome import outcome_of_argument
from trams.data.response import to_response
from trams.data.table import Table
from trams.deep.layers import Members, affine
from trams.deep.loss import encode_targets
from trams.models.fitted import Fitted

HEADS = (
    "baseline",
    "linear_shift",
    "linear_scale",
    "bernstein_shift",
    "bernstein_shift_scale",
    "bernstein",
)
_SOFTPLUS_OF_ONE = math.log(math.e - 1)
_LEAST_UNIT = 0.1  # of the mean step, so that a flat stretch of the baseline can still open
_LEAST_START = 1e-2  # of a step's unit, since softplus never reaches 0
_SMOOTH_REACH = 0.15  # of the steps, over which the flexible head's outputs move together


class Head(nn.Module):
    """Maps features φ, (n, in_features), to the coefficients of h, (n, K).

    * baseline: h(t) = a(t)ᵀθ
    * linear_shift, bernstein_shift: a(t)ᵀθ + φᵀw
    * linear_scale: θ₀ + softplus(φᵀw) · scaled log t
    * bernstein_shift_scale: softplus(φᵀv) · a(t)ᵀθ + φᵀw
    * bernstein: a(t)ᵀθ(φ)

    These are equations 12 to 16 of Campanella et al. (2022). `baseline` is a fitted model without
    covariates, such as `trams.Coxph("Surv(time, event) ~ 1")`. It gives the link and the basis,
    and the head starts at its distribution.

    The coefficients are θ's middle entry and then its steps, which softplus keeps positive. Sums
    of positive steps do not cancel, so single precision is enough.
    """

    units: Tensor
    mixing: Tensor
    log_widths: Tensor

    def __init__(self, kind: str, in_features: int, baseline: Any, members: Members = ()) -> None:
        super().__init__()
        check_choice("head", kind, HEADS)
        fitted = baseline if isinstance(baseline, Fitted) else _checked_baseline(baseline, kind)
        self.kind, self.domain, self.link = kind, fitted.domain, fitted.predictor.link
        self.basis = fitted.predictor.basis
        self.to_theta = _to_theta(self.basis)
        level, *steps = np.linalg.solve(self.to_theta, fitted.params[: self.basis.size])
        if kind == "linear_scale" and not steps:
            raise InputError("A binary response has no scale. Use the head 'linear_shift'.")
        units = np.maximum(steps, _LEAST_UNIT * sum(steps) / max(len(steps), 1))
        start = np.log(np.expm1(np.maximum(steps / units, _LEAST_START)))
        # What spreads the outputs over the coefficients.
        mixing = {
            "baseline": np.empty((0, self.basis.size)),
            "linear_scale": 1 - np.eye(1, self.basis.size),
            "bernstein": block_diag(1.0, _smoother(len(steps))) if steps else np.ones((1, 1)),
        }.get(kind, np.eye(1, self.basis.size))
        constants = {
            "mixing": mixing,
            "units": np.r_[1.0, units],
            "log_widths": np.log(np.diff(self.basis.anchors) / units),
        }
        for name, values in constants.items():
            self.register_buffer(name, torch.tensor(values).float(), persistent=False)
        self.bias = nn.Parameter(torch.tensor([level, *start]).float().repeat(*members, 1, 1))
        n_outputs = len(mixing) + (kind == "bernstein_shift_scale")
        self.weight = nn.Parameter(torch.zeros(*members, in_features, n_outputs))

    def forward(self, features: Tensor) -> Tensor:
        if self.kind in ("bernstein", "linear_scale"):
            return self._with_positive_steps(affine(features, self.weight @ self.mixing, self.bias))
        shared = self._with_positive_steps(self.bias)
        if self.kind != "bernstein_shift_scale":
            return affine(
                features @ self.weight, self.mixing.expand(*self.bias.shape[:-2], -1, -1), shared
            )
        shift, scale = (features @ self.weight).chunk(2, dim=-1)
        return torch.addcmul(shift * self.mixing, softplus(scale + _SOFTPLUS_OF_ONE), shared)

    def _with_positive_steps(self, free: Tensor) -> Tensor:
        coefficients = softplus(free).mul_(self.units)
        coefficients[..., 0] = free[..., 0]
        return coefficients

    def roughness(self) -> Tensor:
        """The default basis's penalty at strength 1, on the steps that all rows share."""
        return (softplus(self.bias[..., 1:]).log() - self.log_widths).diff().square().sum() / 2

    def targets(self, y: Any) -> Tensor:
        """The response as one tensor for the loss. Its first axis is the rows', to batch along."""
        outcome = outcome_of_argument(y)
        rows = Table.of({"row": np.arange(len(outcome))})
        rows.refuse(outcome.missing(), "The response is missing", "Drop these rows.")
        return self.encode(to_response(outcome, self.domain, self.basis.axis, rows))

    def encode(self, response: Response) -> Tensor:
        return encode_targets(self.basis, self.to_theta, response)

    def distribution(self, coefficients: Tensor) -> TransformedDistribution:
        """The distributions that the head's output stands for."""
        values = coefficients.detach().cpu().double().numpy()
        level, n = values[:, 0].copy(), len(values)
        theta = values[:, 1:] @ self.to_theta[:, 1:].T
        curve = np.arange(n)
        if n and (values[:, 1:] == values[0, 1:]).all():  # one curve is far quicker to evaluate
            theta, curve = theta[:1], 0 * curve
        return TransformedDistribution(
            self.link, self.basis, self.domain, theta, curve, level, np.ones(n), np.zeros(n, bool)
        )


def _checked_baseline(model: Any, kind: str) -> Fitted:
    fitted = getattr(model, "fitted_", None)
    if not isinstance(fitted, Fitted) or fitted.encoder.variables:
        raise InputError("baseline must be a fitted model without covariates, as from 'y ~ 1'.")
    if kind.startswith("linear") and not isinstance(fitted.predictor.basis, LinearBasis):
        raise InputError(f"The head {kind!r} needs a linear baseline, such as Survreg or Lm.")
    return fitted


def _to_theta(basis: Basis) -> Floats:
    """The matrix from a head's coefficients to θ."""
    if not basis.step_base:
        return np.eye(basis.size)
    sums = np.tril(np.ones((basis.size, basis.size)))
    sums[:, 1:] -= sums[basis.size // 2, 1:].copy()
    return sums


def _smoother(size: int) -> Floats:
    """An invertible mixing of neighbouring steps, under which smooth changes are learned first."""
    place = np.linspace(0, 1, size)
    kernel = np.exp(-np.abs(place[:, None] - place) / _SMOOTH_REACH)
    return kernel / kernel.sum(axis=0)
