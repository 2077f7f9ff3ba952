"""A user's own module as an encoder."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trams.core.errors import InputError
from trams.data.table import Table
from trams.deep.branches import Branch, Source
from trams.deep.images import Images, cells_of, holds_images, read_image, resized
from trams.deep.layers import Members
from trams.deep.mlp import TableBranch


@dataclass(frozen=True)
class OwnModule:
    """What a model file holds in place of a user's module, since it holds no code."""

    description: str


@dataclass(frozen=True)
class Texts:
    texts: list[str]

    @classmethod
    def of(cls, table: Table, name: str) -> "Texts":
        return cls(["" if cell is None else str(cell) for cell in cells_of(table, name)])

    def batch(self, rows: Tensor) -> tuple[list[str]]:
        return ([self.texts[row] for row in rows.tolist()],)

    def identity(self) -> bytes:
        return repr(self.texts).encode()


@dataclass(frozen=True, eq=False)
class OwnBranch(Branch):
    """`key` finds the module: "encoder", or a column. It reads the column `name`, or `columns`."""

    key: str
    name: str
    n_features: int
    columns: TableBranch | None = None
    shape: tuple[int, ...] | None = None  # of an array or an image; None for text

    @classmethod
    def learn(
        cls,
        module: nn.Module,
        key: str,
        table: Table,
        name: str,
        columns: TableBranch | None = None,
    ) -> "OwnBranch":
        shape = None
        if columns is None and holds_images(table, name):
            shape = tuple(Images.of(table, name, (), _as_given).sample(1)[0].shape)
        arguments = (
            cls(key, name, 0, columns, shape).source(table).batch(torch.tensor([0, len(table) - 1]))
        )
        given = f"shape {tuple(arguments[0].shape)}" if columns or shape else "a list of texts"
        try:
            with torch.no_grad():
                features = copy.deepcopy(module).cpu().eval()(*arguments)
        except RuntimeError as error:
            raise InputError(
                f"The module for {name!r} fails on a batch of {given}: {error}"
            ) from error
        if not isinstance(features, Tensor) or features.ndim != 2:
            raise InputError(f"The module for {name!r} must return a tensor of rows by features.")
        return cls(key, name, features.shape[1], columns, shape)

    @property
    def width(self) -> int:
        return self.n_features

    @property
    def batch_size(self) -> int:  # type: ignore[override]
        return (self.columns or Branch).batch_size

    def source(self, table: Table) -> Source:
        if self.columns:
            return self.columns.source(table)
        shape = self.shape
        if shape is None:
            return Texts.of(table, self.name)
        return Images.of(table, self.name, shape, lambda cell: _as_given(cell, shape))

    def module(self, members: Members, own: dict[str, nn.Module]) -> nn.Module:
        return copy.deepcopy(own[self.key])


def _as_given(cell: Any, shape: tuple[int, ...] | None = None) -> Tensor:
    """An array keeps its layout. A file comes channels first, in the size of the first one."""
    if not hasattr(cell, "__len__") or isinstance(cell, str):
        return read_image(cell) if shape is None else resized(read_image(cell), shape)
    if shape is not None and np.shape(cell) != shape:
        raise ValueError(f"its shape {np.shape(cell)} is not the others' {shape}")
    values = np.asarray(cell)
    are_tokens = values.dtype.kind == "i" and values.dtype.itemsize >= 4
    return torch.from_numpy(values.astype(np.int64 if are_tokens else np.float32))
