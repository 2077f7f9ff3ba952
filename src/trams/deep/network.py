"""Encoders, a head and the linear terms, joined."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from trams.core.arrays import Floats
from trams.deep.branches import Source
from trams.deep.layers import Dense, Members
from trams.deep.linear_terms import Adjustment


class Network(nn.Module):
    """The head's first output is the level of h, to which linear terms and offsets add."""

    mixed_precision = False  # whether the encoders train in bfloat16; all else keeps its precision

    def __init__(
        self,
        encoders: Sequence[nn.Module],
        width: int,
        head: nn.Module,
        beta: Floats,
        members: Members,
    ) -> None:
        super().__init__()
        self.encoders, self.head = nn.ModuleList(encoders), head
        self.beta = nn.Parameter(torch.tensor(beta).float()[:, None].repeat(*members, 1, 1))
        # Set after training; linear_terms.py says why.
        self.adjustment = Dense(members, width, 1, zero=True).requires_grad_(False)

    @torch.no_grad()
    def adjust(self, by: Adjustment) -> None:
        targets = self.beta, self.adjustment.weight, self.adjustment.bias
        for target, change in zip(targets, (by.beta, by.weight, by.bias), strict=True):
            target.add_(torch.tensor(change).float().to(target.device).view(target.shape))

    def features(self, inputs: Sequence[tuple[Any, ...]], linear: Tensor) -> Tensor:
        is_mixed = self.mixed_precision and self.training
        with torch.autocast(linear.device.type, torch.bfloat16) if is_mixed else nullcontext():
            parts = [encoder(*own) for encoder, own in zip(self.encoders, inputs, strict=True)]
        parts = [own.float() for own in parts] if is_mixed else parts
        return parts[0] if len(parts) == 1 else torch.cat([linear[..., :0], *parts], dim=-1)

    def forward(self, inputs: Sequence[tuple[Any, ...]], linear: Tensor) -> Tensor:
        """`linear` holds the linear terms' columns and then the offset, or has no columns."""
        features = self.features(inputs, linear)
        outputs = self.head(features)
        if not linear.shape[-1]:
            return outputs
        shift = linear[..., :-1] @ self.beta + linear[..., -1:] + self.adjustment(features)
        return outputs + nn.functional.pad(shift, (0, outputs.shape[-1] - 1))


@dataclass(frozen=True)
class Inputs:
    """A network's arguments for all rows of a table."""

    sources: Sequence[Source]
    linear: Tensor

    def __len__(self) -> int:
        return len(self.linear)

    def batch(self, rows: Tensor, device: torch.device) -> tuple[list[tuple[Any, ...]], Tensor]:
        parts = [source.batch(rows) for source in self.sources]
        linear = self.linear[rows] if self.linear.shape[1] else torch.empty(*rows.shape, 0)
        if device.type == "cpu":
            return parts, linear
        moved = [tuple(p.to(device) if isinstance(p, Tensor) else p for p in own) for own in parts]
        return moved, linear.to(device)


def weights_of(module: nn.Module) -> bytes:
    return to_safetensors(module.state_dict())


def to_safetensors(tensors: dict[str, Tensor]) -> bytes:
    # Copies, since safetensors refuses tensors that share memory.
    layout = torch.contiguous_format
    return safetensors.torch.save(
        {name: t.detach().cpu().clone(memory_format=layout) for name, t in tensors.items()}
    )
