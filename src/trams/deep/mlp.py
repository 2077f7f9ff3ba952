"""The encoder for tables."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from trams.core.arrays import Floats, Ints
from trams.core.errors import InputError, check_count
from trams.data.features import Features
from trams.data.table import Table
from trams.deep.branches import Branch, Tensors
from trams.deep.layers import Embedding, Members, perceptron

_ONE_HOT_LEVELS = 12  # factors with more are embedded
_RAMP_EDGES = np.linspace(0.02, 0.98, 7)  # quantiles
_MOST_RAMPED_COLUMNS = 200
_REACH = 3.0  # standard deviations, towards which larger values are squeezed


@dataclass(frozen=True)
class MLP:
    """A multilayer perceptron. With no hidden layer it is linear in the formula's terms.

    Factors with more than 12 levels get embeddings of width `embedding`. `ramps` adds six inputs
    for each number, one between each two of its quantiles, from which curves are easier to learn.
    """

    hidden: tuple[int, ...] = (64, 64)
    dropout: float = 0.1
    batch_norm: bool = False
    embedding: int = 8
    ramps: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "hidden", checked_widths("hidden", self.hidden))
        check_count("embedding", self.embedding, most=1024)
        check_dropout(self.dropout)


def checked_widths(what: str, widths: tuple[int, ...]) -> tuple[int, ...]:
    if np.ndim(widths) != 1 or len(widths) > 100:
        raise InputError(f"{what} lists the widths of up to 100 layers, such as (64, 64).")
    for width in widths:
        check_count(f"Each of {what}", width, most=16_384)
    return tuple(map(int, widths))


def check_dropout(dropout: float) -> None:
    if not isinstance(dropout, int | float) or not 0 <= dropout < 1:
        raise InputError(f"dropout is a probability below 1, not {dropout!r}.")


@dataclass(frozen=True, eq=False)
class TableBranch(Branch):
    """Numbers are standardised; a missing one becomes 0, with a flag if training had any such."""

    options: MLP
    features: Features
    centre: Floats
    spread: Floats
    flagged: Ints  # the columns with missing values
    ramps: Floats  # three lines: a column, and where a ramp along it starts and ends

    stacks = True
    batch_size = 256
    learning_rate = 3e-3

    @classmethod
    def learn(cls, options: MLP, features: Features, table: Table) -> "TableBranch":
        numbers = features.numbers(table)
        centre, spread = np.nanmean(numbers, axis=0), np.nanstd(numbers, axis=0)
        if options.hidden:  # so that one wild value does not flatten all the others
            low, centre, high = np.nanquantile(numbers, [0.05, 0.5, 0.95], axis=0).reshape(3, -1)
            spread = np.where(high > low, np.minimum(spread, high - low), spread)
        spread = np.where(spread > 1e-15 * np.abs(centre), spread, np.inf)
        ramped = options.ramps and options.hidden and len(centre) <= _MOST_RAMPED_COLUMNS
        ramps = _ramps((numbers - centre) / spread) if ramped else np.empty((3, 0))
        flagged = np.flatnonzero(np.isnan(numbers).any(axis=0))
        return cls(options, features, centre, spread, flagged, ramps)

    @property
    def _embedded(self) -> list[bool]:
        return [bool(self.options.hidden) and n > _ONE_HOT_LEVELS for n in self.features.n_levels]

    @property
    def n_columns(self) -> int:
        levels = zip(self.features.n_levels, self._embedded, strict=True)
        return (
            self.ramps.shape[1]
            + len(self.centre)
            + len(self.flagged)
            + sum(n for n, embedded in levels if not embedded)
        )

    @property
    def width(self) -> int:
        return self.options.hidden[-1] if self.options.hidden else self.n_columns

    def source(self, table: Table) -> Tensors:
        numbers = (self.features.numbers(table) - self.centre) / self.spread
        column, start, end = self.ramps
        ramps = np.clip((numbers[:, column.astype(int)] - start) / (end - start), 0, 1) - 0.5
        if self.options.hidden:
            numbers /= np.hypot(1, numbers / _REACH)
        blocks = [np.nan_to_num(numbers), np.isnan(numbers[:, self.flagged]), np.nan_to_num(ramps)]
        embedded, first = [np.empty((len(table), 0), np.int64)], 1
        factors = zip(
            self.features.codes(table).T, self.features.n_levels, self._embedded, strict=True
        )
        for codes, n_levels, is_embedded in factors:
            if is_embedded:
                embedded.append(np.where(codes < 0, 0, first + codes)[:, None])
                first += n_levels
            else:
                blocks.append(codes[:, None] == np.arange(n_levels))
        columns = torch.from_numpy(np.hstack(blocks, dtype=np.float32))
        return Tensors(
            (columns, torch.from_numpy(np.hstack(embedded))) if first > 1 else (columns,)
        )

    def module(self, members: Members, own: dict[str, nn.Module]) -> nn.Module:
        options, sizes = self.options, np.compress(self._embedded, self.features.n_levels)
        n_in = self.n_columns + len(sizes) * options.embedding
        layers = perceptron(members, n_in, options.hidden, options.dropout, options.batch_norm)
        if not len(sizes):
            return layers
        return _WithEmbeddings(Embedding(members, 1 + int(sizes.sum()), options.embedding), layers)


def _ramps(numbers: Floats) -> Floats:
    ramps = []
    for column, values in enumerate(numbers.T):
        edges = np.unique(np.nanquantile(values, _RAMP_EDGES))
        if len(edges) > 2:
            ramps += [(column, *pair) for pair in pairwise(edges)]
    return np.reshape(ramps, (-1, 3)).T


class _WithEmbeddings(nn.Module):
    def __init__(self, embedding: Embedding, layers: nn.Module) -> None:
        super().__init__()
        self.embedding, self.layers = embedding, layers

    def forward(self, columns: Tensor, codes: Tensor) -> Tensor:
        return self.layers(torch.cat([columns, self.embedding(codes)], dim=-1))
