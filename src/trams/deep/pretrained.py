"""Pretrained text and image models from Hugging Face, frozen or fine-tuned."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from trams.core.arrays import Floats
from trams.core.errors import check_count, needs_extra
from trams.data.table import Table
from trams.deep.branches import Branch, Source, Tensors
from trams.deep.layers import Dropout, Members

if TYPE_CHECKING:
    from trams.deep.backbone import Backbone


@dataclass(frozen=True)
class Pretrained:
    """A model by its name on the Hugging Face hub, or its folder.

    Frozen, it encodes each row once. A text is read up to `max_tokens`, in windows of the model's
    own length, and its tokens' outputs are averaged.
    """

    name: str
    fine_tune: bool = False
    max_tokens: int = 512

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", str(self.name))
        check_count("max_tokens", self.max_tokens, least=8, most=1_000_000)

    def learn(self, table: Table, name: str) -> Branch:
        with needs_extra("text"):
            from trams.deep.backbone import Backbone

        backbone = Backbone.download(self.name, self.max_tokens)
        if self.fine_tune:
            return TunedBranch(name, backbone)
        vectors = backbone.encode(table, name)
        centre = vectors.mean(dim=0)
        spread = float((vectors - centre).square().mean().sqrt()) or 1.0
        return FrozenBranch(name, backbone, centre.numpy(), spread)


@dataclass(frozen=True, eq=False)
class FrozenBranch(Branch):
    name: str
    backbone: "Backbone"
    centre: Floats
    spread: float

    stacks = True
    batch_size = 256
    learning_rate = 3e-3

    @property
    def width(self) -> int:
        return len(self.centre)

    def source(self, table: Table) -> Tensors:
        vectors = self.backbone.encode(table, self.name) - torch.tensor(self.centre)
        return Tensors((vectors * (_feature_size(self.width) / self.spread),))

    def module(self, members: Members, own: dict[str, nn.Module]) -> nn.Module:
        return Dropout(0.2)


def _feature_size(width: int) -> float:
    """Hundreds of features of size 1 would move the head far more than a table's few do."""
    return 2 / width**0.5


@dataclass(frozen=True, eq=False)
class TunedBranch(Branch):
    name: str
    backbone: "Backbone"

    learning_rate = 3e-5

    @property
    def width(self) -> int:
        return self.backbone.width

    def source(self, table: Table) -> Source:
        return self.backbone.source(table, self.name)

    def module(self, members: Members, own: dict[str, nn.Module]) -> nn.Module:
        return _Tuned(self.backbone.module(), self.width)


class _Tuned(nn.Module):
    def __init__(self, backbone: nn.Module, width: int) -> None:
        super().__init__()
        self.backbone, self.normal = backbone, nn.BatchNorm1d(width, affine=False)

    def forward(self, *arguments: Tensor) -> Tensor:
        vectors = self.normal(self.backbone(*arguments))
        return vectors * _feature_size(vectors.shape[1])
