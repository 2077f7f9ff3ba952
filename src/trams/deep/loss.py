"""The core's row likelihood as a PyTorch loss, and Cox's partial likelihood."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from trams.core.arrays import Array, Floats, namespace
from trams.core.bases import Basis
from trams.core.errors import check_choice
from trams.core.links import LINKS, Link
from trams.core.response import Kind, Response
from trams.core.row_likelihood import row_terms
from trams.data import limits

_CODES = {kind: code for code, kind in enumerate(Kind, start=1)}
_CHUNK_ROWS = 20_000


@np.errstate(all="ignore")
def encode_targets(basis: Basis, to_theta: Floats, response: Response) -> Tensor:
    """(rows, terms, 2, K + 1), where the terms are the observation and any truncation.

    A term's two lines turn a head's coefficients into the row likelihood's `h` and `rise`. The
    last column holds the term's kind, or 0 for none, and the log of the axis's slope.
    """
    shape = len(response), 1 + (response.truncation is not None), 2, basis.size + 1
    limits.check_limit("values in the encoded response", math.prod(shape), limits.DEEP_TARGETS)
    targets = np.zeros(shape, np.float32)
    for kind, found, bounds, sign in response.terms():
        for rows in np.array_split(found, 1 + len(found) // _CHUNK_ROWS):
            own, term = bounds.take(rows), targets[:, int(sign < 0)]
            value, rise = basis.bound_terms(kind, own, lambda t: basis.design(t, 0, basis.size))
            term[rows, 0, :-1], term[rows, 0, -1] = value.T @ to_theta, _CODES[kind]
            if rise is not None:
                term[rows, 1, 1:-1] = np.maximum(rise.T @ to_theta[:, 1:], 0)
            if kind is Kind.EXACT:
                term[rows, 1, -1] = np.log(basis.axis.slope(own.lower))
    return torch.from_numpy(targets)


class NegativeLogLikelihood(nn.Module):
    """`loss(head(features), targets)`, on the response's own scale and in double precision.

    `link` must be the head's. With `reduction="none"` it gives each row's loss. A row whose
    derivative by h exceeds `max_row_gradient` has its gradient scaled down to that, since under
    the cloglog link it grows as exp(h). The loss itself is never clipped.
    """

    def __init__(
        self, link: str | Link, reduction: str = "mean", max_row_gradient: float = 100.0
    ) -> None:
        super().__init__()
        name = link.name if isinstance(link, Link) else link
        check_choice("link", name, LINKS)
        check_choice("reduction", reduction, ("mean", "sum", "none"))
        self.link, self.reduction, self.max_row_gradient = LINKS[name], reduction, max_row_gradient

    def forward(self, coefficients: Tensor, targets: Tensor) -> Tensor:
        if coefficients.dtype != torch.float64:  # half precision, as under autocast, is too coarse
            coefficients = coefficients.float()
        most = self.max_row_gradient if coefficients.requires_grad else None
        losses = _RowLosses.apply(coefficients, targets, self.link, most)  # type: ignore[no-untyped-call]
        return losses if self.reduction == "none" else getattr(losses, self.reduction)()


class _RowLosses(torch.autograd.Function):
    """The derivatives are the core's own: autograd would meet NaN in its unused branches."""

    @staticmethod
    def forward(
        ctx: Any, coefficients: Tensor, targets: Tensor, link: Link, most: float | None
    ) -> Tensor:
        pair = coefficients.flatten(0, -2), targets.flatten(0, -4)
        if coefficients.is_cuda:
            losses, gradient = row_losses(link, *pair, most)
        else:  # NumPy spends far less on each call
            found = row_losses(link, pair[0].detach().cpu().numpy(), pair[1].cpu().numpy(), most)
            losses, gradient = map(torch.from_numpy, found)
        if coefficients.is_mps:  # which has no double precision
            losses, gradient = losses.float().to("mps"), gradient.to("mps")
        if most is not None:
            ctx.save_for_backward(gradient.view(coefficients.shape))
        return losses.view(coefficients.shape[:-1])

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, by_loss: Tensor) -> tuple[Tensor, None, None, None]:
        (gradient,) = ctx.saved_tensors
        return gradient * by_loss.unsqueeze(-1).to(gradient.dtype), None, None, None


@np.errstate(all="ignore")
def row_losses(
    link: Link, coefficients: Array, targets: Array, most: float | None
) -> tuple[Array, Array]:
    """Each row's loss, and its gradient by the coefficients unless `most` is None."""
    xp = namespace(targets)
    design, notes = targets[..., :-1], targets[..., -1]
    arguments = xp.einsum("ntak,nk->ant", design, xp.astype(coefficients, design.dtype, copy=False))
    h, rise = xp.reshape(xp.astype(arguments, xp.float64), (2, -1))
    codes = xp.reshape(notes[..., 0], (-1,))
    value, by_h, by_rise = (xp.zeros_like(h) for _ in range(3))
    for kind, code in _CODES.items():
        (rows,) = xp.nonzero(codes == code)
        if len(rows):
            terms = row_terms(link, kind, h[rows], rise[rows])
            value[rows], by_h[rows] = terms.value, terms.d_h
            if terms.d_r is not None:
                by_rise[rows] = terms.d_r
    value, by_h, by_rise = (xp.reshape(a, targets.shape[:2]) for a in (value, by_h, by_rise))
    is_truncated = targets.shape[1] > 1
    losses = -(value[:, 0] + notes[:, 0, 1] - (value[:, 1] if is_truncated else 0))
    if most is None:
        return losses, losses[:0]
    slopes, size = xp.stack([-by_h, -by_rise], axis=-1), xp.abs(by_h[:, 0])
    if is_truncated:
        size = xp.maximum(size, xp.abs(by_h[:, 1]))
        slopes[:, 1] *= -1
    if xp.any(size > most):
        slopes *= xp.where(size > most, most / size, 1.0)[:, None, None]
    return losses, xp.einsum("nta,ntak->nk", xp.astype(slopes, design.dtype), design)


def partial_likelihood_losses(risk: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Each row's part in minus Efron's log partial likelihood, with the batch as the risk set.

    `targets` holds the ranks of each row's entry and exit, and whether it ends in an event.
    """
    risk, weights, entry, exit_, event = torch.broadcast_tensors(risk, weights, *targets.unbind(-1))  # type: ignore[no-untyped-call]
    # Sums over late entries are subtracted, which takes double precision wherever there is any.
    precise = risk if risk.is_mps else risk.double()
    centred = precise - precise.detach().amax(-1, keepdim=True)
    mass = weights * centred.exp()

    def from_on(keys: Tensor, *firsts: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        """The rows' order, and for each of `firsts` its place and the mass from that key on."""
        ordered, order = keys.contiguous().sort(stable=True)
        sums = nn.functional.pad(mass.gather(-1, order), (0, 1)).flip(-1).cumsum(-1).flip(-1)
        places = [torch.searchsorted(ordered, own.contiguous()) for own in firsts]
        return order, places, [sums.gather(-1, own) for own in places]

    ends = event > 0
    keys = 2 * exit_ + ~(ends & (weights > 0))  # at a tie, the events come first
    order, (first, stop), (with_tied, without) = from_on(keys, 2 * exit_, 2 * exit_ + 1)
    # Of d tied events, the k-th finds the share k / d of each of them gone.
    gone = ((order.argsort() - first).to(mass.dtype) / (stop - first).clamp(min=1)).clamp(max=1)
    rivals = torch.lerp(with_tied, without, gone) - from_on(entry, exit_)[2][0]
    least = (mass * (1 - gone)).clamp(min=torch.finfo(mass.dtype).tiny ** 0.5)
    return torch.where(ends, torch.maximum(rivals, least).log() - centred, 0.0).to(risk.dtype)
