"""From the options and the response to its domain, axis and basis."""

import math

import numpy as np

from trams.core.axes import Axis
from trams.core.bases import Basis, BernsteinBasis, LinearBasis, OrdinalBasis
from trams.core.default_basis import default_basis
from trams.core.domain import Domain
from trams.core.errors import InputError
from trams.core.links import LINKS
from trams.core.marginal import Marginal
from trams.data.outcome import Outcome
from trams.data.response import is_categorical, looks_like_times, ordinal_domain
from trams.data.table import Table
from trams.models.spec import Spec

_DEFAULT_ORDER = 6


def choose_domain(spec: Spec, outcome: Outcome, table: Table) -> Domain:
    if spec.basis == "ordinal" or (spec.basis == "default" and is_categorical(outcome)):
        return ordinal_domain(outcome, table)
    return Domain("count" if outcome.kind == "Count" else "continuous")


def choose_axis(spec: Spec, domain: Domain, is_time: bool) -> Axis:
    logarithmic = spec.log_first or spec.basis == "log"
    if domain.is_discrete:
        if spec.bounds or (domain.kind == "ordinal" and logarithmic):
            raise InputError(f"bounds and log_first do not apply to this {domain.kind} response.")
        shifted_log = domain.kind == "count" and (logarithmic or spec.basis == "default")
        return Axis(lower=-1.0) if shifted_log else Axis()
    if spec.bounds:
        if logarithmic and math.isinf(spec.bounds[0]):
            raise InputError(
                f"A log scale needs a finite lower bound, but bounds is {spec.bounds}."
            )
        return Axis(*spec.bounds)
    return Axis(lower=0.0) if logarithmic or (is_time and spec.basis == "default") else Axis()


def is_time(outcome: Outcome, table: Table) -> bool:
    return outcome.kind == "Surv" or (
        outcome.kind == "Interval" and looks_like_times(outcome, table)
    )


@np.errstate(all="ignore")
def choose_basis(spec: Spec, domain: Domain, axis: Axis, marginal: Marginal | None) -> Basis:
    """Without a marginal, the options alone must settle the basis."""
    if domain.kind == "ordinal":
        return OrdinalBasis(len(domain.levels))
    span = spec.support or (marginal and (marginal.lowest, marginal.highest))
    if spec.basis in ("linear", "log"):
        varies = span and span[0] < span[1]
        return LinearBasis(axis, axis.forward(np.array(span)) if varies else np.array([0.0, 1.0]))
    if spec.basis == "default" and marginal:
        return default_basis(marginal, axis, LINKS[spec.link])
    if not span:
        raise InputError(
            "The default basis is learned from data. Without data, give basis='bernstein' "
            "with its order and support."
        )
    knots = axis.forward(np.array(span))
    if not np.isfinite(knots).all():
        raise InputError(
            f"support {span} must lie strictly inside the response's range "
            f"({axis.lower:g}, {axis.upper:g}); on a log scale it starts above 0."
        )
    return BernsteinBasis(axis, knots, spec.order or _DEFAULT_ORDER)
