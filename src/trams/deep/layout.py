"""Which of a formula's terms stay linear, and which encoder each of the others goes to."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from torch import nn

from trams.core.errors import FormulaError, InputError, check_choice, quoted, suggestion
from trams.data.expressions import parse
from trams.data.features import Features
from trams.data.formula import Formula, Term, parse_formula, variables_of
from trams.data.table import Table
from trams.deep.branches import Branch
from trams.deep.cnn import CNN
from trams.deep.images import holds_images
from trams.deep.mlp import MLP, TableBranch
from trams.deep.own_modules import OwnBranch
from trams.deep.pretrained import Pretrained

_NAMED = {"mlp": MLP(), "linear": MLP(hidden=())}


@dataclass(frozen=True)
class Layout:
    linear: Formula  # the response, the linear terms and the offsets
    tabular: tuple[Term, ...]
    encoder: Any  # of those terms, or of the only input if there are none
    inputs: dict[str, Any]  # columns of images or text, with their encoders

    @classmethod
    def of(cls, formula: Formula, table: Table, linear: Any, encoder: Any, inputs: Any) -> "Layout":
        if formula.interacting != ((),) or any(formula.scale):
            raise FormulaError(
                "A network's formula is `response ~ terms`. Its head decides whether the terms "
                "shift h, scale it or change its shape."
            )
        if inputs is not None and not isinstance(inputs, Mapping):
            raise InputError("inputs maps columns to encoders, as in {'scan': CNN()}.")
        text = linear if isinstance(linear, str) else " + ".join(linear or ())
        plain = parse_formula(f"~ {text or 1}")
        for own in (formula, plain):
            own.require_plain("A network")
        straight = {_normal(term) for term in plain.shift}
        terms = [term for term in formula.shift if _normal(term) not in straight]
        for name in {name for term in terms for name in variables_of(term)} & {*plain.covariates}:
            raise InputError(
                f"{name!r} is in a linear term and also in the network, which could absorb its "
                "effect. Keep all of its terms linear, or none."
            )
        columns = {parse(term[0]).text: term for term in terms if _is_column(term)}
        for name in {*(inputs or ())} - {*columns}:
            raise InputError(
                f"inputs names {name!r}, which is no term. {suggestion(name, columns)}"
            )
        chosen = {name: CNN() for name in columns if holds_images(table, name)} | dict(inputs or {})
        is_module, reads_column = (
            isinstance(encoder, nn.Module),
            isinstance(encoder, CNN | Pretrained),
        )
        is_only_input = len(terms) == len(columns) == 1 and not inputs
        if is_only_input and (reads_column or (is_module and chosen)):
            chosen = dict.fromkeys(columns, encoder)
        tabular = tuple(term for term in terms if term not in map(columns.get, chosen))
        is_used = any(own is encoder for own in chosen.values())
        if not is_used and (reads_column or (is_module and not tabular)):
            raise InputError("Say which column this encoder is for, as in inputs={'scan': ...}.")
        offsets = (*formula.offsets, *plain.offsets)
        return cls(
            replace(plain, response=formula.response, offsets=offsets), tabular, encoder, chosen
        )

    @property
    def table_variables(self) -> list[str]:
        names = (name for term in self.tabular for name in variables_of(term))
        return list(dict.fromkeys([*self.linear.covariates, *names]))

    def branches(self, table: Table) -> list[Branch]:
        branches = [_table_branch(self.encoder, self.tabular, table)] if self.tabular else []
        for name, own in self.inputs.items():
            if isinstance(own, nn.Module):
                branches.append(
                    OwnBranch.learn(own, "encoder" if own is self.encoder else name, table, name)
                )
            elif isinstance(own, CNN | Pretrained):
                branches.append(own.learn(table, name))
            else:
                raise InputError(
                    f"The encoder of {name!r} must be a CNN, a Pretrained or a torch module, not "
                    f"{quoted([own])}."
                )
        return branches


def _normal(term: Term) -> frozenset[str]:
    return frozenset(parse(source).text for source in term)


def _is_column(term: Term) -> bool:
    return len(term) == 1 and parse(term[0]).variables == (parse(term[0]).text,)


def _table_branch(encoder: Any, terms: tuple[Term, ...], table: Table) -> Branch:
    features = Features.learn(terms, table)
    if isinstance(encoder, nn.Module):
        columns = TableBranch.learn(_NAMED["linear"], features, table)
        return OwnBranch.learn(encoder, "encoder", table, "encoder", columns)
    if not isinstance(encoder, MLP):
        check_choice("encoder", encoder, _NAMED)
        encoder = _NAMED[encoder]
    return TableBranch.learn(encoder, features, table)
