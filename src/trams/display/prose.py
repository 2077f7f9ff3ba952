"""A model and its effects in sentences, for readers who are no statisticians."""

import ast

import numpy as np

from trams.core.bases import LinearBasis
from trams.core.errors import listing
from trams.data.columns import Numbers
from trams.data.design import Factor
from trams.data.expressions import parse
from trams.data.table import Table
from trams.display.summary import Summary
from trams.display.text import number, p_equals
from trams.models.fitted import Fitted

_MOST_SENTENCES = 12
_ASSUMPTIONS = {
    "cloglog": "multiplies the hazard by one factor throughout (proportional hazards)",
    "logit": "multiplies the odds of exceeding any value by one factor (proportional odds)",
    "loglog": "raises the chance of not exceeding any value to one power",
}


def assumption(fitted: Fitted) -> str:
    names = {"cloglog": "proportional hazards", "logit": "proportional odds"}
    return names.get(fitted.predictor.link_name, "constant effects")


def model_in_words(fitted: Fitted, response: str, is_time: bool) -> str:
    encoder, predictor = fitted.encoder, fitted.predictor
    subject = f"the time to the event, measured by {response}" if is_time else response
    sentences = [f"The model describes the whole distribution of {subject}."]
    if fitted.domain.kind == "ordinal":
        sentences.append("It uses only the order of the levels.")
    elif isinstance(predictor.basis, LinearBasis):
        sentences.append("It takes the distribution's shape as given by the model's name.")
    else:
        sentences.append("It estimates the distribution's shape from the data, as a smooth curve.")
    constant = [name for name in encoder.shift.terms if name not in encoder.scale.terms]
    if constant:
        effect = _ASSUMPTIONS.get(
            predictor.link_name, "moves the transformed response by one amount"
        )
        terms = listing(constant, 12)
        subject = f"each of the terms {terms}" if len(constant) > 1 else terms
        sentences.append(f"It assumes that {subject} {effect}.")
    own = listing(encoder.interacting.design.variables)
    if own and encoder.interacting.is_strata:
        sentences.append(f"Each group of {own} has a baseline curve of its own.")
    elif own:
        sentences.append(f"The effect of {own} may change along {response}.")
    if encoder.scale.terms:
        sentences.append(f"The spread depends on {listing(encoder.scale.variables)}.")
    if fitted.random:
        groupings = listing(design.name for design in fitted.random.designs)
        sentences.append(f"The groups of {groupings} have effects of their own, which are normal.")
    return " ".join(sentences)


def effect_sentences(fitted: Fitted, summary: Summary, table: Table, is_time: bool) -> list[str]:
    """For the terms whose coefficient can be read alone: those whose variables are in no other."""
    encoder, design = fitted.encoder, fitted.encoder.shift
    used = [
        name
        for own in encoder.designs
        for product in own.products
        for index, _ in product
        for name in own.factors[index].variables
    ]
    used += [name for text in encoder.offsets for name in parse(text).variables]
    used += fitted.random.variables() if fitted.random else []
    sentences = []
    for product in design.products:
        factor = design.factors[product[0][0]]
        if len(product) == 1 and all(used.count(name) == 1 for name in factor.variables):
            for change, column in zip(
                _changes(factor, table), design.terms[factor.name], strict=False
            ):
                if fitted.free[fitted.shift_part][column]:
                    sentences.append(f"{change}, {_effect(fitted, summary, column, is_time)}.")
    return sentences[:_MOST_SENTENCES]


def _changes(factor: Factor, table: Table) -> list[str]:
    column = table[factor.variables[0]]
    if (
        isinstance(parse(factor.source).tree, ast.Name)
        and isinstance(column, Numbers)
        and np.isin(column.values, (0, 1)).all()
    ):
        return [
            f"With {factor.name} "
            + ("true rather than false" if column.dtype == "b" else "1 rather than 0")
        ]
    if factor.levels is None:
        return [f"For each unit more of {factor.name}"] if len(factor.full) == 1 else []
    if not isinstance(factor.coding, int):
        return []
    reference, variables = factor.levels[factor.coding], factor.variables
    name = (
        variables[0] if parse(factor.source).text.startswith(f"C({variables[0]}") else factor.name
    )
    others = (level for level in factor.levels if level != reference)
    return [f"With {name} {level} rather than {reference}" for level in others]


def _effect(fitted: Fitted, summary: Summary, column: int, is_time: bool) -> str:
    link, sign = fitted.predictor.link_name, fitted.predictor.sign
    name = fitted.encoder.shift.names[column]
    row, classical = summary.coefficients.loc[name], summary.classical
    values, near = row[["estimate", "lower", "upper"]].to_numpy(float), 1
    with np.errstate(over="ignore"):
        if link == "cloglog":
            values, claim = np.exp(sign * values), "the hazard is {} times as high"
        elif link == "logit":
            events = (
                ("a later time", "an earlier time")
                if is_time
                else ("a higher value", "a lower value")
            )
            if len(levels := fitted.domain.levels) == 2:
                events = (
                    f"{levels[1]} rather than {levels[0]}",
                    f"{levels[0]} rather than {levels[1]}",
                )
            values, claim = np.exp(values), f"the odds of {events[sign > 0]} are {{}} times as high"
        elif classical is not None and fitted.predictor.basis.axis.is_identity:
            row, claim, near = classical.loc[name], "the response moves by {} on average", 0
            values = row[["estimate", "lower", "upper"]].to_numpy(float)
        elif classical is not None and "time ratio" in classical:
            row, claim = classical.loc[name], "the response is {} times as large"
            values = np.exp(row[["estimate", "lower", "upper"]].to_numpy(float))
        else:
            unit = "standard deviations" if link == "probit" else "units"
            values, near = -sign * values, 0
            claim = f"the transformed response moves by {{}} {unit}"
    estimate, lower, upper = (number(value, near) for value in (values[0], *np.sort(values[1:])))
    interval = f"{100 * summary.level:g}% confidence interval {lower} to {upper}"
    return f"{claim.format(estimate)} ({interval}; {p_equals(row['p'])})"
