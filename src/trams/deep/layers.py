"""Layers that can hold all the members of an ensemble at once.

`members` is () for one network and (m,) for m of them. It leads the shape of every parameter and
every activation, so one matrix product serves all members, and member i's state is `tensor[i]`.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm

Members = tuple[int, ...]

_EPSILON = 1e-5  # as in PyTorch's batch_norm
_part: ContextVar[tuple[int, int] | None] = ContextVar("part", default=None)


@contextmanager
def part_of_batch(first: int, n_rows: int) -> Iterator[None]:
    """Rows that start at `first` in a batch of `n_rows` drop out as they would in the whole."""
    token = _part.set((first, n_rows))
    try:
        yield
    finally:
        _part.reset(token)


class Dense(nn.Module):
    def __init__(self, members: Members, n_in: int, n_out: int, zero: bool = False) -> None:
        super().__init__()
        reach = 0.0 if zero else max(n_in, 1) ** -0.5
        self.weight = nn.Parameter(torch.empty(*members, n_in, n_out).uniform_(-reach, reach))
        self.bias = nn.Parameter(torch.empty(*members, 1, n_out).uniform_(-reach, reach))

    def forward(self, x: Tensor) -> Tensor:
        return affine(x, self.weight, self.bias)


def affine(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return torch.addmm(bias, x, weight) if x.ndim == 2 else torch.baddbmm(bias, x, weight)


class Dropout(nn.Module):
    """Its mask is a random stretch of one long one. Drawing a new mask costs more than a layer."""

    def __init__(self, p: float) -> None:
        super().__init__()
        self.p = p

    def extra_repr(self) -> str:
        return str(self.p)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.p:
            return x
        first, n_rows = _part.get() or (0, x.shape[-2])
        shape = *x.shape[:-2], n_rows, x.shape[-1]
        size = math.prod(shape)
        long = _long_mask(self.p, max(size.bit_length() + 1, 17), x.device)
        start = int(torch.randint(len(long) - size, ()))
        return x * long[start : start + size].view(shape).narrow(-2, first, x.shape[-2])


@lru_cache(maxsize=8)
def _long_mask(p: float, log2_size: int, device: torch.device) -> Tensor:
    draws = torch.rand(2**log2_size, generator=torch.Generator().manual_seed(0))
    return ((draws >= p) / (1 - p)).to(device)


class BatchNorm(nn.Module):
    mean: Tensor
    variance: Tensor

    def __init__(self, members: Members, width: int) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(*members, width))
        self.bias = nn.Parameter(torch.zeros(*members, width))
        self.register_buffer("mean", torch.zeros(*members, width))
        self.register_buffer("variance", torch.ones(*members, width))

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim == 2:
            return batch_norm(x, self.mean, self.variance, self.gain, self.bias, self.training)
        if not self.training:  # which needs no copy into rows
            factor = self.gain * (self.variance + _EPSILON).rsqrt()
            return torch.addcmul((self.bias - self.mean * factor)[:, None], x, factor[:, None])
        by_row = x.movedim(-2, 0)
        mean, variance, gain, bias = (
            t.view(-1) for t in (self.mean, self.variance, self.gain, self.bias)
        )
        normal = batch_norm(by_row.flatten(1), mean, variance, gain, bias, training=True)
        return normal.view(by_row.shape).movedim(0, -2)


class Embedding(nn.Module):
    """One table for several factors, whose codes do not overlap. Code 0 is a missing value."""

    def __init__(self, members: Members, n_codes: int, width: int) -> None:
        super().__init__()
        # From zero, a level that a member never sees predicts as the average level.
        self.weight = nn.Parameter(torch.zeros(*members, n_codes, width))

    def forward(self, codes: Tensor) -> Tensor:
        index = codes.flatten(-2).unsqueeze(-1).expand(*codes.shape[:-2], -1, self.weight.shape[-1])
        return self.weight.gather(-2, index).view(*codes.shape[:-1], -1)


def perceptron(
    members: Members, n_in: int, hidden: tuple[int, ...], dropout: float, normalised: bool
) -> nn.Sequential:
    layers = nn.Sequential()
    for before, width in zip((n_in, *hidden), hidden, strict=False):
        layers.extend([Dense(members, before, width), nn.ReLU(inplace=True)])
        layers.extend([BatchNorm(members, width)] if normalised else [])
        layers.append(Dropout(dropout))
    return layers
