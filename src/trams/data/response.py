"""From an outcome to intervals, refusing what cannot be meant."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from trams.core.arrays import Bools, Floats, Ints
from trams.core.axes import Axis
from trams.core.domain import Domain
from trams.core.errors import InputError, NoFiniteEstimateError, quoted
from trams.core.response import Intervals, Response
from trams.data import limits
from trams.data.columns import Labels, Numbers, as_labels
from trams.data.outcome import Outcome
from trams.data.table import Table
from trams.data.text_columns import check_categories, numbers_of

INTERVAL_REMEDY = ", or state what is known with Interval, such as (0, 1] for the first day"


def is_categorical(outcome: Outcome) -> bool:
    """Levels, or numbers with only two values, for which a density makes no sense."""
    column = outcome.columns.get("y")
    if outcome.kind != "column" or not isinstance(column, Numbers):
        return outcome.kind == "column"
    if column.dtype == "b":
        return True
    values, first = column.values, {own for own in column.values[:20].tolist() if own == own}
    return len(first) <= 2 and len(pd.unique(values[values == values])) <= 2


def ordinal_domain(outcome: Outcome, table: Table) -> Domain:
    if "y" not in outcome.columns:
        raise InputError(
            f"An ordinal model needs one column of levels, not {outcome.label}. "
            "For censored values use Colr, which has the same link as Polr."
        )
    name, labels = outcome.names["y"], as_labels(outcome.columns["y"]).without_unused()
    levels = labels.levels
    if not labels.ordered and not any(isinstance(level, str) for level in levels):
        levels = tuple(sorted(levels))
    elif not labels.ordered:
        check_categories(labels, name, table)
        if len(levels) > 2:
            bare = name[2:-1] if name.startswith("C(") else name
            raise InputError(
                f"The levels of {name!r}, {quoted(levels, 8)}, have no order. Give it in the "
                f"formula, as C({bare}, levels=['lowest', ..., 'highest']), or use an ordered "
                "pandas Categorical."
            )
    if len(levels) < 2:
        raise NoFiniteEstimateError(f"No finite estimate: the response {name!r} is constant.")
    limits.check_limit(
        f"levels in {name!r}", len(levels), limits.ORDINAL_LEVELS, "Use Colr instead."
    )
    return Domain("ordinal", levels, 0.0, len(levels) - 1.0)


def looks_like_times(outcome: Outcome, table: Table) -> bool:
    """Whether an Interval fits on (0, ∞): nothing is negative and no row ends at 0."""
    bounds = {
        role: numbers_of(column, outcome.names[role], table)
        for role, column in outcome.columns.items()
    }
    negative = any(((values < 0) & np.isfinite(values)).any() for values in bounds.values())
    return not negative and not (bounds["upper"] == 0).any()


def to_response(outcome: Outcome, domain: Domain, axis: Axis, table: Table) -> Response:
    """`outcome` has no missing row, and `table` holds the rows' labels."""
    if domain.kind == "ordinal":
        return Response(
            Intervals.of_steps(_positions(outcome, domain, table), len(domain.levels) - 1)
        )
    names = outcome.names
    if outcome.kind == "Surv" and domain.causes:
        cause = _cause_codes(outcome, domain, table)
        return replace(_survival(outcome, cause > 0, axis, table), cause=cause)
    if outcome.kind == "Surv":
        return _survival(outcome, _events(outcome, table), axis, table)
    numbers = {
        role: numbers_of(column, names[role], table) for role, column in outcome.columns.items()
    }
    if outcome.kind == "Interval":
        return _intervals(numbers, names, axis, table)
    y = numbers["y"]
    table.refuse(
        np.isinf(y), f"{names['y']!r} is infinite", "State censoring with Interval or Surv."
    )
    if domain.kind == "count":
        table.refuse(
            (y < 0) | (y != np.floor(y)),
            f"The count {names['y']!r} is negative or not whole",
            "Correct these rows, or leave out Count.",
        )
        limits.check_limit(
            f"counted in {names['y']!r}", y.max(initial=0), limits.COUNT, "Leave out Count."
        )
        return Response(Intervals.of_steps(y, math.inf))
    _refuse_outside(y, np.ones(len(y), bool), names["y"], axis, table)
    return Response(Intervals(y, y))


def response_alone(outcome: Outcome, table: Table) -> tuple[Response, Domain]:
    """Where no model says what the response's range is."""
    domain = ordinal_domain(outcome, table) if is_categorical(outcome) else Domain("continuous")
    return to_response(outcome, domain, Axis(), table), domain


def _positions(outcome: Outcome, domain: Domain, table: Table) -> Floats:
    if "y" not in outcome.columns:
        raise InputError(f"This model needs one column of levels, not {outcome.label}.")
    labels = as_labels(outcome.columns["y"])
    codes = labels.recoded(domain.levels).codes
    if codes.min(initial=0) < 0:
        unseen = labels[codes < 0].without_unused().levels
        table.refuse_unseen(
            codes < 0,
            f"{outcome.names['y']!r} has the level {quoted(unseen)}",
            f"The model's levels are {quoted(domain.levels, 12)}.",
        )
    return codes.astype(float)


def _range_of(axis: Axis) -> str:
    if axis.lower == 0 and math.isinf(axis.upper):
        return "the model works on the log scale, so it must be above 0"
    return f"it must lie strictly inside the bounds ({axis.lower:g}, {axis.upper:g})"


def _refuse_outside(y: Floats, exact: Bools, name: str, axis: Axis, table: Table) -> None:
    """An exact value must lie inside the range; a censoring bound may lie on its edge."""
    size = np.abs(y)
    if (
        np.fmax.reduce(size, initial=1) > limits.MAGNITUDE
        or np.fmin.reduce(size, initial=1) < 1 / limits.MAGNITUDE
    ):
        table.refuse(
            np.isfinite(y) & (y != 0) & ((size > limits.MAGNITUDE) | (size < 1 / limits.MAGNITUDE)),
            f"{name!r} is too large or too small to compute with",
            "Correct these rows, or rescale it.",
        )
    if axis.lower > -math.inf or axis.upper < math.inf:
        outside = np.isfinite(y) & ((y < axis.lower) | (y > axis.upper))
        outside |= exact & ((y == axis.lower) | (y == axis.upper))
        table.refuse(
            outside,
            f"{name!r} is {y[outside.argmax()] if len(y) else 0:g} or otherwise out of range",
            f"For an observed value {_range_of(axis)}. Correct these rows{INTERVAL_REMEDY}.",
        )


def _events(outcome: Outcome, table: Table) -> Bools:
    name, column = outcome.names["event"], outcome.columns["event"]
    if isinstance(column, Numbers):
        seen = column.values == 1
        if (seen | (column.values == 0)).all():
            return seen
    labels = as_labels(column).without_unused()
    valid = np.array([level in (0, 1) for level in labels.levels], bool)
    if valid.all():
        return numbers_of(labels, name, table) == 1
    levels = _statuses(labels)
    example = f"Surv({outcome.names['time']}, {name} == {levels[-1]!r})"
    remedy = f"Say which value is the event, as in {example}."
    if len(levels) > 2:
        remedy += " For competing events, use trams.CompetingRisks."
    if len(levels) > 20:
        remedy = "The order is Surv(time, event); for two bounds, write Interval(lower, upper)."
    raise InputError(
        f"The event {name!r} must be 0/1 or boolean, but holds {quoted(levels)} "
        f"({table.rows(~valid[labels.codes])}). {remedy}"
    )


def causes_in(outcome: Outcome, censored: Any) -> tuple[Any, ...]:
    if outcome.kind != "Surv":
        raise InputError(f"Competing risks need Surv(time, status), not {outcome.label}.")
    name, levels = outcome.names["event"], _statuses(as_labels(outcome.columns["event"]))
    if censored is not None and censored not in levels:
        raise InputError(
            f"{name!r} holds {quoted(levels)}, and never {censored!r}. Say which of them marks a "
            "censored row with censored=, or pass censored=None if no row is censored."
        )
    causes = tuple(level for level in levels if level != censored)
    limits.check_limit(f"causes in {name!r}", len(causes), limits.CAUSES, "Is it the status?")
    if len(causes) < 2:
        raise InputError(
            f"Competing risks need two causes or more, but {name!r} has only {quoted(causes)}."
        )
    return causes


def _statuses(labels: Labels) -> list[Any]:
    levels = labels.without_unused().levels
    return [int(own) if isinstance(own, float) and own % 1 == 0 else own for own in levels]


def _cause_codes(outcome: Outcome, domain: Domain, table: Table) -> Ints:
    labels = as_labels(outcome.columns["event"])
    codes = labels.recoded([domain.censored, *domain.causes]).codes
    table.refuse_unseen(
        codes < 0,
        f"{outcome.names['event']!r} has the status {quoted(_statuses(labels[codes < 0]))}",
        f"The causes are {quoted(domain.causes, 20)}.",
    )
    return codes


def _survival(outcome: Outcome, event: Bools, axis: Axis, table: Table) -> Response:
    names = outcome.names
    time = numbers_of(outcome.columns["time"], names["time"], table)
    table.refuse(np.isinf(time), f"{names['time']!r} is infinite", "Give the time of censoring.")
    _refuse_outside(time, event | (time == axis.upper), names["time"], axis, table)
    observed = Intervals(_opened(time, axis.lower, -np.inf), np.where(event, time, np.inf))
    if "entry" not in names:
        return Response(observed)
    entry = numbers_of(outcome.columns["entry"], names["entry"], table)
    _refuse_outside(
        np.where(entry == 0, np.nan, entry), np.zeros_like(event), names["entry"], axis, table
    )
    table.refuse(
        (entry >= time) & (entry != 0),
        f"The entry {names['entry']!r} is not before the exit {names['time']!r}",
        "Such a row was never at risk; correct or drop it.",
    )
    table.refuse(
        time < entry, f"{names['time']!r} is before its entry", "Correct or drop these rows."
    )
    start = np.where((entry == 0) | (entry <= axis.lower), -np.inf, entry)
    return Response(observed, Intervals(start, np.broadcast_to(np.inf, start.shape)))


def _opened(bound: Floats, edge: float, infinity: float) -> Floats:
    """With an open bound wherever it is missing or at the edge of the range."""
    open_ = ~(bound > edge if infinity < 0 else bound < edge)
    return np.where(open_, infinity, bound) if open_.any() else bound


def _intervals(
    bounds: dict[str, Floats], names: dict[str, str], axis: Axis, table: Table
) -> Response:
    lower, upper = bounds["lower"], bounds["upper"]
    table.refuse(
        (lower > upper) | np.isposinf(lower) | np.isneginf(upper),
        f"The lower bound {names['lower']!r} is above the upper bound {names['upper']!r}",
        "Correct these rows. Leave a bound empty where it is open.",
    )
    _refuse_outside(lower, lower == axis.upper, names["lower"], axis, table)
    _refuse_outside(upper, (upper == axis.lower) | (upper == lower), names["upper"], axis, table)
    observed = Intervals(_opened(lower, axis.lower, -np.inf), _opened(upper, axis.upper, np.inf))
    if len(bounds) == 2:
        return Response(observed)
    nothing = np.full(len(lower), np.nan)
    below = _opened(bounds.get("truncated_below", nothing), axis.lower, -np.inf)
    above = _opened(bounds.get("truncated_above", nothing), axis.upper, np.inf)
    # An open bound only reaches as far as the truncation lets it.
    lower = np.where(np.isinf(observed.lower), below, observed.lower)
    upper = np.where(np.isinf(observed.upper), above, observed.upper)
    exact = observed.lower == observed.upper
    table.refuse(
        (lower < below) | (upper > above) | (upper <= below) | ((lower >= above) & ~exact),
        f"The response ({names['lower']}, {names['upper']}] is outside its truncation interval",
        "A row is only seen after truncated_below and up to truncated_above; correct or drop it.",
    )
    return Response(Intervals(lower, upper), Intervals(below, above))
