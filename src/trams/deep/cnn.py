"""The encoder for 2-D images and 3-D volumes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trams.core.arrays import Floats
from trams.core.errors import InputError
from trams.data.table import Table
from trams.deep.branches import Branch
from trams.deep.images import Images, read_image, resized
from trams.deep.layers import Members
from trams.deep.mlp import check_dropout, checked_widths

_LONGEST_SIDE = {2: 128, 3: 64}
_OTHER_UNIT = 100  # a ratio of values that suggests 8 bits against 16, or against fractions


@dataclass(frozen=True)
class CNN:
    """Convolutions that each halve the image, and then the mean over what is left.

    `size` is what images are resized to: by default the first one's, shrunk to at most 128 pixels
    or 64 voxels a side. `flips` mirrors training images at random along every axis.
    """

    channels: tuple[int, ...] = (8, 16, 32)
    size: tuple[int, ...] | None = None
    flips: bool = False
    dropout: float = 0.1

    def __post_init__(self) -> None:
        object.__setattr__(self, "channels", checked_widths("channels", self.channels))
        if self.size is not None:
            if np.ndim(self.size) != 1 or len(self.size) not in (2, 3):
                raise InputError("size has one length for each axis, such as (64, 64).")
            object.__setattr__(self, "size", checked_widths("size", self.size))
        if not self.channels:
            raise InputError("channels needs at least one layer.")
        check_dropout(self.dropout)

    def learn(self, table: Table, name: str) -> "ImageBranch":
        shapes = [image.shape for image in Images.of(table, name, (), _shape_only).sample()]
        sides = shapes[0][1:]
        shrink = min(1.0, _LONGEST_SIDE[len(sides)] / max(sides))
        size = self.size or tuple(max(1, round(side * shrink)) for side in sides)
        if len(size) != len(sides):
            raise InputError(f"size has {len(size)} axes, but {name!r} has {len(sides)}.")
        shape = (max(shape[0] for shape in shapes), *size)
        images = Images.of(table, name, shape, lambda cell: resized(read_image(cell), shape))
        values = torch.stack(images.sample(), dim=1).flatten(1)
        spread = values.std(dim=1)
        spread[spread == 0] = 1
        return ImageBranch(
            self, name, shape, values.mean(dim=1).numpy(), spread.numpy(), float(values.abs().max())
        )


def _shape_only(cell: Any) -> Tensor:
    return torch.zeros(()).expand(read_image(cell).shape)


@dataclass(frozen=True, eq=False)
class ImageBranch(Branch):
    options: CNN
    name: str
    shape: tuple[int, ...]
    centre: Floats  # of each channel
    spread: Floats
    peak: float  # the largest value in a sample of the training images

    @property
    def width(self) -> int:
        return self.options.channels[-1]

    def source(self, table: Table) -> Images:
        by_channel = (-1, *[1] * (len(self.shape) - 1))
        centre, spread = (torch.tensor(v).view(by_channel) for v in (self.centre, self.spread))

        def prepare(cell: Any) -> Tensor:
            image = read_image(cell)
            top = float(image.abs().max())
            is_fraction = top <= 1 < self.peak / _OTHER_UNIT and bool(
                (image != image.round()).any()
            )
            if is_fraction or top > _OTHER_UNIT * self.peak > 0:
                raise ValueError(
                    f"its values reach {top:.3g}, but those in training {self.peak:.3g}"
                )
            return (resized(image, self.shape) - centre) / spread

        return Images.of(table, self.name, self.shape, prepare)

    def module(self, members: Members, own: dict[str, nn.Module]) -> nn.Module:
        flat, channels = len(self.shape) == 3, self.options.channels
        convolution, pool = (
            (nn.Conv2d, nn.AdaptiveAvgPool2d) if flat else (nn.Conv3d, nn.AdaptiveAvgPool3d)
        )
        layers = nn.Sequential(_RandomFlips() if self.options.flips else nn.Identity())
        for before, width in zip((self.shape[0], *channels), channels, strict=False):
            layers.extend(
                [convolution(before, width, 3, stride=2, padding=1), nn.ReLU(inplace=True)]
            )
            nn.init.kaiming_normal_(layers[-2].weight)  # type: ignore[arg-type]
        layers.extend([pool(1), nn.Flatten()])
        # Pooled features differ little between images, and the head learns from the differences.
        layers.extend([nn.BatchNorm1d(self.width, affine=False), nn.Dropout(self.options.dropout)])
        return layers


class _RandomFlips(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        if not self.training:
            return images
        flipped = (torch.rand(len(images), images.ndim - 2) < 0.5).tolist()
        axes = ([axis + 1 for axis, flip in enumerate(own) if flip] for own in flipped)
        return torch.stack([image.flip(own) for image, own in zip(images, axes, strict=True)])
