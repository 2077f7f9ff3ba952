"""What training learned about the covariates, and how new rows become design columns."""

from dataclasses import dataclass

import numpy as np

from trams.core.arrays import Bools, Floats, Ints
from trams.core.errors import InputError
from trams.core.predictor import Covariates
from trams.data import limits
from trams.data.columns import Column, Labels, Numbers, holds_text
from trams.data.design import Design, check_finite
from trams.data.expressions import evaluate, parse
from trams.data.formula import Formula, offset_argument
from trams.data.interacting import Interacting
from trams.data.table import Table
from trams.data.text_columns import numbers_of
from trams.data.transforms import Coded, Learned


@dataclass(frozen=True)
class Encoder:
    interacting: Interacting
    shift: Design
    scale: Design
    offsets: tuple[str, ...]
    text_variables: tuple[str, ...]

    @classmethod
    def learn(cls, formula: Formula, table: Table, weights: Floats | None = None) -> "Encoder":
        repeats: Ints | None = None
        if weights is not None and are_whole(weights) and weights.sum() <= limits.REPEATED_ROWS:
            repeats = weights.astype(np.intp)
        shift = Design.learn(formula.shift, table, repeats, intercept=False)
        scale = Design.learn(formula.scale, table, repeats, intercept=False)
        for factor in (*shift.factors, *scale.factors):
            if factor.levels is not None and len(factor.levels) < 2:
                raise InputError(
                    f"{factor.name!r} is constant: it is always {factor.levels[0]!r} in the rows "
                    "used. Remove it from the formula."
                )
        interacting = Interacting.learn(formula.interacting, table, repeats)
        text = tuple(name for name in formula.covariates if holds_text(table[name]))
        return cls(interacting, shift, scale, formula.offsets, text)

    @property
    def variables(self) -> list[str]:
        names = [name for text in self.offsets for name in parse(text).variables]
        for design in self.designs:
            names += design.variables
        return list(dict.fromkeys(names))

    @property
    def designs(self) -> tuple[Design, Design, Design]:
        return self.interacting.design, self.shift, self.scale

    @property
    def penalised(self) -> list[Ints]:
        """For each curve of a smooth term, its curved columns among the shift's and the scale's."""
        in_scale = self.scale.penalised
        return [*self.shift.penalised, *(len(self.shift.names) + own for own in in_scale)]

    def encode(self, table: Table, as_strata: bool) -> tuple[Covariates, Bools]:
        """The design of complete rows, and which were held at the edge of an interacting range."""
        stratum, held = None, np.zeros(len(table), bool)
        interacting: list[Floats] = []
        if as_strata:
            stratum = self.interacting.strata(table)
        else:
            interacting, held = self.interacting.columns(table)
        offset = sum(_offset(text, table) for text in self.offsets) if self.offsets else None
        shift, scale = self.shift.columns(table), self.scale.columns(table)
        return Covariates(len(table), shift, scale, interacting, stratum, offset), held  # type: ignore[arg-type]


def factor_columns(formula: Formula, table: Table) -> list[Column]:
    """The values of the formula's categorical and two-valued terms."""
    plain = (parse(text) for text in formula.factors)
    values = (evaluate(term, table, Learned()) for term in plain if not term.is_learned)
    columns = (value.labels if isinstance(value, Coded) else value for value in values)
    return [
        column
        for column in columns
        if isinstance(column, Labels)
        or (isinstance(column, Numbers) and len(column.as_labels().levels) == 2)
    ]


def are_whole(weights: Floats) -> bool:
    return bool((weights == np.round(weights)).all())


def _offset(text: str, table: Table) -> Floats:
    argument = offset_argument(text)
    value = evaluate(argument, table)
    if not isinstance(value, Column):
        raise InputError(f"{text} must hold one numeric column.")
    values = numbers_of(value, argument.text, table)
    check_finite(values, text, table)
    return values
