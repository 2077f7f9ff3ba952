"""What every kind of input supplies to a network."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from torch import Tensor, nn

from trams.data.table import Table
from trams.deep.layers import Members


class Source(Protocol):
    """One input's values for all rows of a table."""

    def batch(self, rows: Tensor) -> tuple[Any, ...]:
        """The arguments of the input's module."""

    def identity(self) -> bytes:
        """Bytes that change when the values do, so that no checkpoint is resumed on other data."""


@dataclass(frozen=True)
class Tensors:
    tensors: tuple[Tensor, ...]

    def batch(self, rows: Tensor) -> tuple[Tensor, ...]:
        flat = rows.flatten()
        return tuple(t.index_select(0, flat).view(*rows.shape, *t.shape[1:]) for t in self.tensors)

    def identity(self) -> bytes:
        return b"".join(tensor.numpy().tobytes() for tensor in self.tensors)


class Branch(ABC):
    """What training learned about one input, as plain data that a model file can hold."""

    stacks: ClassVar[bool] = False  # whether its module can hold several members
    batch_size: ClassVar[int] = 16
    learning_rate: ClassVar[float] = 1e-3

    @property
    @abstractmethod
    def width(self) -> int:
        """How many features its module gives."""

    @abstractmethod
    def source(self, table: Table) -> Source: ...

    @abstractmethod
    def module(self, members: Members, own: dict[str, nn.Module]) -> nn.Module:
        """A fresh module. `own` holds the user's modules, by input."""
