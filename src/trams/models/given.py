"""A model from given parameters, with no data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from trams.core.arrays import Floats
from trams.core.domain import Domain
from trams.core.errors import InputError, quoted, suggestion
from trams.core.predictor import Standardiser
from trams.data.columns import Column, Labels, Numbers
from trams.data.encoder import Encoder
from trams.data.expressions import parse
from trams.data.formula import Formula
from trams.data.table import Table
from trams.models.basis_choice import choose_axis, choose_basis
from trams.models.coordinates import Coordinates, parameter_names
from trams.models.fitted import Fitted
from trams.models.parametrisation import Held, plain_coordinates
from trams.models.spec import Spec, checked_values


def model_from_params(
    spec: Spec,
    formula: Formula,
    params: Mapping[str, float],
    levels: Mapping[str, Sequence[Any]],
    ranges: Mapping[str, tuple[float, float]],
) -> Fitted:
    formula.require_plain("from_params")
    response = parse(formula.response or "y")
    for name in (*levels, *ranges):
        known = [*formula.covariates, response.text]
        if name not in known:
            raise InputError(f"The formula has no variable {name!r}. {suggestion(name, known)}")
    domain = Domain("count" if response.wrapper == "Count" else "continuous")
    if spec.basis == "ordinal" or response.text in levels:
        if len(levels.get(response.text, ())) < 2:
            raise InputError(
                f"Give the response's levels in order, as levels={{{response.text!r}: [...]}}."
            )
        domain = Domain("ordinal", Labels.in_order(levels[response.text]).levels)
    basis = choose_basis(spec, domain, choose_axis(spec, domain, False), None)
    encoder = Encoder.learn(formula, _stand_in_table(formula, levels, ranges))

    names = parameter_names(encoder, domain, basis.size)
    held, given = Held.of(spec, names, encoder), checked_values("params", params)
    wanted = [name for name, free in zip(names, held.free, strict=True) if free]
    for name in given.keys() - set(wanted):
        hint = suggestion(name, wanted) + " A factor needs its levels=." * ("[T." in name)
        raise InputError(f"The model has no free parameter {name!r}. {hint}")
    if len(given) < len(wanted):
        raise InputError(
            f"params lacks {quoted([name for name in wanted if name not in given], 20)}."
        )
    values = held.values.copy()
    values[held.free] = [given[name] for name in wanted]

    shift = Standardiser.identity(len(encoder.shift.names))
    coordinates = plain_coordinates(spec, encoder, basis, shift, np.ones(len(encoder.scale.names)))
    solver_params = _rising(coordinates, values)
    kind = response.wrapper or "column"
    return Fitted(
        spec,
        formula.response,
        response.text,
        kind,
        domain,
        encoder,
        coordinates,
        solver_params,
        held.free,
        None,
    )


def with_values(fitted: Fitted, params: Any) -> Fitted:
    """The same model with some parameters, or an array of all free ones, at other values."""
    free_names = fitted.free_names
    if not hasattr(params, "items"):
        if np.shape(params) != (len(free_names),):
            raise InputError(f"params must map names to values, or hold all {len(free_names)}.")
        params = dict(zip(free_names, params, strict=True))
    values, position = fitted.free_values, {name: i for i, name in enumerate(free_names)}
    for name, value in checked_values("params", params).items():
        if name not in free_names:
            raise InputError(
                f"The model has no free parameter {name!r}. {suggestion(name, free_names)}"
            )
        values[position[name]] = value
    fixed_part = fitted.values.copy()
    fixed_part[fitted.free], spreads = np.split(values, [fitted.free.sum()])
    random = fitted.random and fitted.random.with_values(spreads)
    params = _rising(fitted.coordinates, fixed_part)
    return replace(fitted, params=params, evidence=None, random=random)


def _rising(coordinates: Coordinates, values: Floats) -> Floats:
    """The solver's parameters for the users' values, which must make a distribution."""
    solver_params = coordinates.from_user(values)
    steps = coordinates.predictor.steps.of(solver_params)
    if steps.size and (steps.min() < -1e-9 or steps.max(axis=1).min() <= 0):
        raise InputError(
            "With these parameters the transformation does not rise with the response. The theta "
            "values must not decrease, and a linear basis needs a positive slope."
        )
    return solver_params


def _stand_in_table(
    formula: Formula, levels: Mapping[str, Sequence[Any]], ranges: Mapping[str, tuple[float, float]]
) -> Table:
    """Rows with every level, every combination of the interacting ones, and every range."""
    for source in (
        source for term in (*formula.interacting, *formula.shift, *formula.scale) for source in term
    ):
        if parse(source).is_learned:
            raise InputError(
                f"{source} learns from data, so it needs a fit. Write the terms out instead."
            )
    interacting = {
        name for term in formula.interacting for source in term for name in parse(source).variables
    }
    for name in interacting - {*levels, *ranges}:
        raise InputError(f"Give the interacting variable {name!r} its levels or its range.")
    crossed = [name for name in levels if name in interacting]
    sizes = [len(levels[name]) for name in crossed]
    n = max([64, int(np.prod(sizes)), *map(len, levels.values())])
    codes = (
        dict(zip(crossed, np.indices(sizes).reshape(len(sizes), -1), strict=True))
        if crossed
        else {}
    )
    columns: dict[str, Column] = {}
    for name in formula.covariates:
        if name in levels:
            labels = Labels.in_order(levels[name])
            columns[name] = labels[np.resize(codes.get(name, np.arange(len(labels))), n)]
        else:
            columns[name] = Numbers(np.linspace(*ranges.get(name, (1.0, 2.0)), n))
    return Table.of_columns(columns)
