"""Terms as a network's or a learner's inputs, which may be missing, constant or collinear."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trams.core.arrays import Floats, Ints
from trams.core.errors import InputError
from trams.data import limits
from trams.data.columns import Labels
from trams.data.design import Design
from trams.data.formula import Term, variables_of
from trams.data.table import Table

_FREE_TEXT = 3  # words in the average level


@dataclass(frozen=True)
class Features:
    """One design for each term, so that a missing value costs a row only that term."""

    numeric: tuple[Design, ...]
    factors: tuple[Design, ...]

    @classmethod
    def learn(
        cls, terms: Sequence[Term], table: Table, most: int = limits.DESIGN_COLUMNS
    ) -> "Features":
        numeric: list[Design] = []
        factors: list[Design] = []
        for term in terms:
            names = variables_of(term)
            for name in names:
                _refuse_free_text(name, table)
            rows, part = _complete(names, table)
            if rows.size:
                design = Design.learn([(), term], part, None, intercept=False)
                is_factor = len(term) == 1 and design.factors[0].levels is not None
                (factors if is_factor else numeric).append(design)
        n_columns = sum(len(design.names) for design in numeric)
        limits.check_limit("numeric features", n_columns, most)
        return cls(tuple(numeric), tuple(factors))

    @property
    def names(self) -> list[str]:
        """Of the numeric columns and then the factors, without the quotes of a formula."""
        numeric = [name for design in self.numeric for name in design.names]
        return [name.strip("`") for name in numeric + [own.factors[0].name for own in self.factors]]

    @property
    def variables(self) -> list[str]:
        designs = (*self.numeric, *self.factors)
        return list(dict.fromkeys(name for design in designs for name in design.variables))

    @property
    def n_levels(self) -> list[int]:
        return [len(design.factors[0].levels or ()) for design in self.factors]

    def lines(self, table: Table) -> Floats:
        """(columns, rows), with NaN where a value is missing."""
        lines = np.empty((sum(len(design.names) for design in self.numeric), len(table)))
        free = iter(lines)
        for design in self.numeric:
            rows, part = _complete(design.variables, table)
            for column, line in zip(design.columns(part), free, strict=False):
                if len(rows) == len(table):
                    line[:] = column
                else:
                    line[:], line[rows] = np.nan, column
        return lines

    def numbers(self, table: Table) -> Floats:
        """The same as (rows, columns)."""
        return np.ascontiguousarray(self.lines(table).T)

    def codes(self, table: Table) -> Ints:
        """(rows, factors), with -1 where a level is missing."""
        codes = np.full((len(table), len(self.factors)), -1)
        for column, design in zip(codes.T, self.factors, strict=True):
            rows, part = _complete(design.variables, table)
            if rows.size:
                column[rows] = design.factors[0].codes(design.values(part)[0], part)
        return codes


def _complete(names: list[str], table: Table) -> tuple[Ints, Table]:
    rows = np.flatnonzero(table.complete(names))
    return rows, table.take(names, None if len(rows) == len(table) else rows)


def _refuse_free_text(name: str, table: Table) -> None:
    column = table[name]
    levels = column.levels if isinstance(column, Labels) and not column.declared else ()
    words = [len(str(level).split()) for level in levels]
    if len(levels) > max(20, len(table) / 2) and np.mean(words) > _FREE_TEXT:
        raise InputError(
            f"Column {name!r} holds free text. In a network, give it an encoder, as in "
            f"inputs={{{name!r}: Pretrained('sentence-transformers/all-MiniLM-L6-v2')}}."
        )
