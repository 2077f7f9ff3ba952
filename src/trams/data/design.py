"""One part of a formula as design columns, named and coded as formulaic does."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula
from formulaic.materializers import PandasMaterializer
from formulaic.transforms.contrasts import TreatmentContrasts

from trams.core.arrays import Floats, Ints
from trams.core.errors import FormulaError, InputError, quoted, suggestion
from trams.data import limits
from trams.data.columns import Labels, Numbers, as_labels
from trams.data.expressions import evaluate, parse
from trams.data.formula import Term
from trams.data.table import Table
from trams.data.text_columns import check_categories, numbers_of
from trams.data.transforms import Coded, Columns, Learned

_MOST_FACTORS_IN_A_TERM = 10  # formulaic's work doubles with each
Product = tuple[tuple[int, bool], ...]  # factors by position, each with whether it drops a level


@dataclass(frozen=True)
class Factor:
    """One expression of a term, and what training showed it to be.

    A categorical factor has `levels`; `coding` turns them into its reduced columns, and is a
    level's position where that level is simply dropped. A spline or polynomial has `full` names.
    """

    source: str
    levels: tuple[str | float, ...] | None = None
    full: tuple[str, ...] = ()
    reduced: tuple[str, ...] | None = None  # None unless the full columns sum to one
    coding: Floats | int = 0

    @property
    def name(self) -> str:
        return parse(self.source).text

    @property
    def variables(self) -> tuple[str, ...]:
        return parse(self.source).variables

    def codes(self, value: Any, table: Table) -> Ints:
        assert self.levels is not None
        labels = value.labels if isinstance(value, Coded) else as_labels(value)
        codes = labels.codes if labels.levels == self.levels else labels.recoded(self.levels).codes
        if codes.min(initial=0) < 0:
            unseen = labels[codes < 0].without_unused().levels
            found = "the number" if isinstance(value, Numbers) else "the level"
            remedy = suggestion(unseen[0], self.levels) if unseen else ""
            if unseen and str(unseen[0]) in map(str, self.levels):
                remedy = f"Training had {quoted(self.levels)}: one is text and the other a number."
            table.refuse_unseen(codes < 0, f"{self.name!r} has {found} {quoted(unseen)}", remedy)
        return codes

    def columns(self, value: Any, table: Table, reduced: bool) -> list[Floats]:
        if self.levels is not None:
            codes = self.codes(value, table)
            if reduced and not isinstance(self.coding, int):
                return [column[codes] for column in self.coding.T]
            kept = [i for i in range(len(self.levels)) if not (reduced and i == self.coding)]
            return [(codes == level).astype(float) for level in kept]
        if isinstance(value, Columns):
            columns = list(value.by_name.values())[reduced:]
        else:
            columns = [numbers_of(value, self.name, table)]
        if isinstance(value, Numbers) and value.is_finite:
            return columns
        for column in columns:
            check_finite(column, self.name, table)
        return columns


def check_finite(column: Floats, name: str, table: Table) -> None:
    if not np.isfinite(column).all():
        table.refuse(
            ~np.isfinite(column),
            f"{name!r} is infinite or undefined",
            "Correct or drop these rows. A common cause is the log of 0 or of a negative number.",
        )


@dataclass(frozen=True)
class Design:
    factors: tuple[Factor, ...] = ()
    products: tuple[Product, ...] = ()
    states: dict[str, dict[Any, Any]] = field(default_factory=dict)
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)  # of smooth variables

    @classmethod
    def learn(
        cls, terms: Sequence[Term], table: Table, repeats: Ints | None, intercept: bool
    ) -> "Design":
        """`intercept` says whether the intercept, if the terms have one, stays a column."""
        learned = Learned(learning=True, repeats=repeats)
        sources = list(dict.fromkeys(source for term in terms for source in term))
        factors = tuple(_learn_factor(source, table, learned) for source in sources)
        products = tuple(product for product in _products(terms, factors) if product or intercept)
        smooth = (name for f in factors if parse(f.source).is_smooth for name in f.variables)
        numbers = {name: table[name] for name in smooth}
        ranges = {
            name: (float(own.values.min()), float(own.values.max()))
            for name, own in numbers.items()
            if isinstance(own, Numbers)
        }
        design = cls(factors, products, learned.states, ranges)
        limits.check_limit(
            "design columns",
            sum(math.prod(len(part) for part in design._names(product)) for product in products),
            limits.DESIGN_COLUMNS,
            "Is an identifier or free text among the terms?",
        )
        return design

    def with_products(self, products: Sequence[Product]) -> "Design":
        used = sorted({index for product in products for index, _ in product})
        return replace(
            self,
            factors=tuple(self.factors[index] for index in used),
            products=tuple(tuple((used.index(i), drops) for i, drops in own) for own in products),
        )

    def _names(self, product: Product) -> list[tuple[str, ...]]:
        return [
            (self.factors[index].reduced or ()) if reduced else self.factors[index].full
            for index, reduced in product
        ]

    @cached_property
    def names(self) -> list[str]:
        return [
            ":".join(parts) or "Intercept"
            for product in self.products
            for parts in _first_fastest(self._names(product))
        ]

    @property
    def terms(self) -> dict[str, list[int]]:
        """The positions of each term's columns."""
        terms: dict[str, list[int]] = {}
        position = itertools.count()
        for product in self.products:
            name = ":".join(self.factors[index].name for index, _ in product) or "Intercept"
            size = math.prod(map(len, self._names(product)))
            terms.setdefault(name, []).extend(itertools.islice(position, size))
        return terms

    @property
    def penalised(self) -> list[Ints]:
        """For each curve of a smooth term, the positions of its columns but the straight one."""
        if not self.ranges:
            return []
        curves: dict[tuple[Any, ...], list[int]] = {}
        position = itertools.count()
        for product in self.products:
            smooth = [parse(self.factors[index].source).is_smooth for index, _ in product]
            for parts in _first_fastest([range(len(own)) for own in self._names(product)]):
                column = next(position)
                if any(itertools.compress(parts, smooth)):
                    others = (k for k, is_own in zip(parts, smooth, strict=True) if not is_own)
                    curves.setdefault((product, *others), []).append(column)
        return [np.array(own) for own in curves.values()]

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for f in self.factors for name in f.variables))

    def values(self, table: Table) -> list[Any]:
        learned = Learned(self.states)
        return [evaluate(parse(factor.source), table, learned) for factor in self.factors]

    def columns(self, table: Table) -> list[Floats]:
        """The design's columns for complete rows."""
        if not len(table):
            return [np.empty(0) for _ in self.names]
        values, columns = self.values(table), []
        for product in self.products:
            parts = [self.factors[i].columns(values[i], table, reduced) for i, reduced in product]
            for members in _first_fastest(parts):
                columns.append(reduce(np.multiply, members) if members else np.ones(len(table)))
        return columns


def _first_fastest(lists: Sequence[Sequence[Any]]) -> list[tuple[Any, ...]]:
    return [members[::-1] for members in itertools.product(*lists[::-1])]


def _learn_factor(source: str, table: Table, learned: Learned) -> Factor:
    name = parse(source).text
    value = evaluate(parse(source), table, learned)
    if isinstance(value, Numbers):
        if parse(source).is_learned:
            check_finite(value.values, name, table)
        return Factor(source, full=(name,))
    if isinstance(value, Columns):
        full = tuple(f"{name}[{label}]" for label in value.by_name)
        return Factor(source, full=full, reduced=full[1:] if value.spans_intercept else None)
    if isinstance(value, Labels):
        check_categories(value, name, table)
        value = Coded(value, TreatmentContrasts())
    if not isinstance(value, Coded):
        raise FormulaError(f"The term {name} is not a column.")
    levels, contrasts = list(value.labels.without_unused().levels), value.contrasts
    table.refuse(value.labels.codes < 0, f"{name!r} is undefined", "Correct or drop these rows.")
    limits.check_limit(
        f"levels in {name!r}", len(levels), limits.DESIGN_COLUMNS, "Is it an identifier?"
    )
    try:
        kept = contrasts.get_coding_column_names(levels, reduced_rank=True)
        coding: Floats | int
        if isinstance(contrasts, TreatmentContrasts):
            coding = levels.index(contrasts.get_drop_field(levels, reduced_rank=False))
        else:
            coding = np.asarray(contrasts.get_coding_matrix(levels, reduced_rank=True), dtype=float)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"Cannot code {name}, whose levels are {quoted(levels)}: {error}"
        ) from None
    pattern = contrasts.get_factor_format(levels, reduced_rank=True)
    reduced = tuple(pattern.format(name=name, field=label) for label in kept)
    return Factor(
        source, tuple(levels), tuple(f"{name}[{level}]" for level in levels), reduced, coding
    )


def _products(terms: Sequence[Term], factors: Sequence[Factor]) -> list[Product]:
    """Which factors drop a level in which term, so that the columns are independent."""
    position = {factor.source: index for index, factor in enumerate(factors)}
    limits.check_limit(
        "factors in one term", max(map(len, terms), default=0), _MOST_FACTORS_IN_A_TERM
    )
    if all(len(term) <= 1 for term in terms) and () in terms:  # main effects leave no choice
        return [
            tuple((position[s], factors[position[s]].reduced is not None) for s in term)
            for term in terms
        ]
    # Formulaic decides, on a stand-in table that shares only the factors' kinds with the data.
    stand_ins = pd.DataFrame(
        {
            f"f{index}": [0.0, 1.0] if factor.reduced is None else pd.Categorical([0, 1])
            for index, factor in enumerate(factors)
        }
    )
    algebra = [":".join(f"f{position[source]}" for source in term) or "1" for term in terms]
    matrix = PandasMaterializer(stand_ins).get_model_matrix(Formula(algebra), output="numpy")
    return [
        tuple((int(scoped.factor.expr[1:]), scoped.reduced) for scoped in product.factors)
        for term in matrix.model_spec.structure  # type: ignore[union-attr]
        for product in term.scoped_terms
    ]
