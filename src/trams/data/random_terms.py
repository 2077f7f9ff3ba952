"""The terms `(x | group)` of one grouping: its levels, and the columns of its effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg

from trams.core.arrays import Bools, Floats, Ints
from trams.core.errors import FormulaError, InputError, quoted
from trams.core.predictor import Grouping
from trams.data import limits
from trams.data.columns import Column, Labels, as_labels
from trams.data.design import Design
from trams.data.expressions import evaluate, parse
from trams.data.formula import RandomTerm, Term
from trams.data.table import Table
from trams.data.text_columns import check_spellings
from trams.data.transforms import Coded


@dataclass(frozen=True, eq=False)
class RandomDesign:
    """`whitening @ columns` are of mean square 1, and orthogonal where effects may correlate."""

    group: Term
    levels: tuple[Any, ...]  # a tuple for each, if the group is an interaction
    designs: tuple[Design, ...]
    whitening: Floats
    pattern: Bools  # the free entries of the effects' lower Cholesky factor
    is_weighted: bool  # whether the weights are the groups'

    @classmethod
    def learn(
        cls, terms: Sequence[RandomTerm], table: Table, weights: Floats | None, is_weighted: bool
    ) -> "RandomDesign":
        group = terms[0].group
        for source in group:
            check_spellings(_labels(source, table), parse(source).text, table)
        levels = groups_of(group, table)[1]
        name = _name(group)
        if len(levels) < 2:
            raise InputError(f"{name!r} has one group, so the groups' spread cannot be estimated.")
        designs = tuple(Design.learn(own.terms, table, None, intercept=True) for own in terms)
        names = [column for design in designs for column in design.names]
        limits.check_limit(f"random effects of {name!r}", len(names), limits.RANDOM_COLUMNS)
        if len(set(names)) < len(names):
            raise FormulaError(
                f"Two terms give {name!r} the same effect. Leave the intercept out of the second, "
                f"as in (0 + x | {name})."
            )
        blocks, patterns = [], []
        for design, own in zip(designs, terms, strict=True):
            block = _whitening(design, table, weights, name)
            scaling = np.diag(1 / np.linalg.norm(np.linalg.inv(block), axis=1))
            blocks.append(block if own.is_correlated else scaling)
            patterns.append((np.tri if own.is_correlated else np.eye)(len(block), dtype=bool))
        whitening, pattern = (scipy.linalg.block_diag(*own) for own in (blocks, patterns))
        return cls(group, levels, designs, whitening, pattern, is_weighted)

    @property
    def name(self) -> str:
        return _name(self.group)

    @property
    def names(self) -> list[str]:
        return [name for design in self.designs for name in design.names]

    @property
    def slope_variables(self) -> list[str]:
        return [name for design in self.designs for name in design.variables]

    def columns(self, table: Table) -> Floats:
        return self.whitening @ np.array([x for own in self.designs for x in own.columns(table)])

    def grouping(self, table: Table, weights: Floats | None = None) -> Grouping:
        """With the groups numbered as this table has them."""
        codes = groups_of(self.group, table)[0]
        if self.is_weighted and weights is not None:
            table.refuse(
                weights != weights[np.unique(codes, return_index=True)[1]][codes],
                f"The weight differs from that of the first row of its {self.name!r}",
                "A mixed model takes one sampling weight for each group, or whole numbers that "
                "count rows. For other weights, fit no random effects and cluster the errors.",
            )
        return Grouping(codes, self.columns(table), self.pattern, self.is_weighted)

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {level: index for index, level in enumerate(self.levels)}

    def known(self, table: Table) -> Ints:
        """Each row's group among the training ones; -1 for a new group."""
        codes, levels = groups_of(self.group, table)
        found = np.array([self._positions.get(level, -1) for level in levels], np.intp)
        if (found < 0).any():
            spelt = {_spelling(level) for level in self.levels}
            alike = (found < 0) & np.array([_spelling(level) in spelt for level in levels])
            table.refuse(
                alike[codes],
                f"{self.name!r} has {quoted(levels[i] for i in np.flatnonzero(alike))}, which "
                "training had with another type or spelling,",
                "Write them as in training, or they would pass for new groups.",
            )
        return found[codes]


def random_designs(
    terms: Sequence[RandomTerm], table: Table, weights: Floats | None, are_counts: bool
) -> tuple[RandomDesign, ...]:
    by_group: dict[frozenset[str], list[RandomTerm]] = {}
    for term in terms:
        by_group.setdefault(frozenset(parse(text).text for text in term.group), []).append(term)
    is_weighted = weights is not None and not are_counts
    if is_weighted and len(by_group) > 1:
        raise InputError(
            "With several groupings, weights must be whole numbers that count rows. That rules out "
            "sampling weights and ensembles."
        )
    return tuple(RandomDesign.learn(own, table, weights, is_weighted) for own in by_group.values())


def _name(group: Term) -> str:
    return ":".join(parse(source).text for source in group)


def _spelling(level: Any) -> Any:
    if isinstance(level, tuple):
        return tuple(map(_spelling, level))
    return str(level).strip().lower().removesuffix(".0").lstrip("0")


def _labels(source: str, table: Table) -> Labels:
    value = evaluate(parse(source), table)
    value = value.labels if isinstance(value, Coded) else value
    if not isinstance(value, Column):
        raise FormulaError(f"The group {source} must be one column.")
    labels = as_labels(value).without_unused()
    table.refuse(labels.codes < 0, f"{source} is undefined", "Correct or drop these rows.")
    return labels


def groups_of(group: Term, table: Table) -> tuple[Ints, tuple[Any, ...]]:
    parts = [_labels(source, table) for source in group]
    if len(parts) == 1:
        return parts[0].codes.astype(np.intp), parts[0].levels
    found, codes = np.unique([own.codes for own in parts], axis=1, return_inverse=True)
    named = [[own.levels[i] for i in line] for own, line in zip(parts, found, strict=True)]
    return codes.ravel(), tuple(zip(*named, strict=True))


def _whitening(design: Design, table: Table, weights: Floats | None, group: str) -> Floats:
    shares = np.ones(len(table)) if weights is None else weights
    columns = np.array(design.columns(table)) * np.sqrt(shares / shares.sum())
    root: Any = np.linalg.qr(np.pad(columns.T, ((0, len(columns)), (0, 0))), mode="r")
    dependent = np.abs(root.diagonal()) <= 1e-10 * np.linalg.norm(columns, axis=1)
    if dependent.any():
        raise InputError(
            f"The random effect {design.names[dependent.argmax()]!r} of {group!r} is constant or "
            "collinear with the others. Remove it."
        )
    return scipy.linalg.solve_triangular(
        root * np.sign(root.diagonal())[:, None], np.eye(len(root))
    ).T
