"""What an estimator's options mean, checked once before any data are read."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from trams.core.errors import InputError, check_choice, check_count
from trams.core.links import LINKS
from trams.data import limits

BASES = ("default", "bernstein", "linear", "log", "ordinal")
WEIGHT_TYPES = ("frequency", "sampling")


@dataclass(frozen=True)
class Spec:
    title: str
    link: str
    sign: float
    basis: str = "default"
    order: int | None = None
    support: tuple[float, float] | None = None
    log_first: bool = False
    smoothing: float | None = None
    bounds: tuple[float, float] | None = None
    slope: float | None = None  # of a linear or log basis, if the distribution sets it
    center: bool = True
    fixed: dict[str, float] = field(default_factory=dict)
    weight_type: str | None = None
    max_iter: int = 200
    n_nodes: int | None = None


def checked_spec(title: str, link: Any, sign: float, **options: Any) -> Spec:
    check_choice("link", link, LINKS)
    bernstein_options = [name for name in ("order", "support") if options.get(name) is not None]
    basis = options.pop("basis", None)
    if basis is None:
        basis = "bernstein" if bernstein_options else "default"
    check_choice("basis", basis, BASES)
    if bernstein_options and basis != "bernstein":
        raise InputError(f"{bernstein_options[0]} belongs to basis='bernstein', not to {basis!r}.")
    if options.get("smoothing") is not None:
        if basis != "default":
            raise InputError(f"smoothing belongs to the default basis; {basis!r} has no penalty.")
        if not _is_finite(options["smoothing"]) or not 1e-3 <= options["smoothing"] <= 1e6:
            raise InputError(
                f"smoothing must lie between 0.001 and 1e6, not {options['smoothing']!r}."
            )
        options["smoothing"] = float(options["smoothing"])
    for name in ("order", "max_iter", "n_nodes"):
        value = options.get(name)
        if value is not None or (name == "max_iter" and name in options):
            check_count(name, value)
            options[name] = int(options[name])
    limits.check_limit("degrees in the basis", options.get("order") or 0, limits.BASIS_ORDER)
    check_count("n_nodes", options.get("n_nodes") or 1, most=200)
    if options.get("n_nodes") == 2:
        raise InputError("n_nodes is 1, for Laplace's approximation, or at least 3.")
    for name in ("log_first", "center"):
        if not isinstance(options.setdefault(name, name == "center"), bool | np.bool_):
            raise InputError(f"{name} must be True or False, not {options[name]!r}.")
        options[name] = bool(options[name])
    if options.get("weight_type") is not None:
        check_choice("weight_type", options["weight_type"], WEIGHT_TYPES)
    options["bounds"] = _range("bounds", options.get("bounds"))
    options["support"] = support = _range("support", options.get("support"))
    if support and not all(map(math.isfinite, support)):
        raise InputError(f"support must be finite, not {support}.")
    options["fixed"] = checked_values("fixed", options.get("fixed"))
    return Spec(title, link, sign, basis, **options)


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _range(name: str, pair: Any) -> tuple[float, float] | None:
    if pair is None:
        return None
    try:
        low, high = [pair] if isinstance(pair, str) else pair
        low, high = (
            -math.inf if low is None else float(low),
            math.inf if high is None else float(high),
        )
    except (TypeError, ValueError):
        low = high = math.nan
    if not low < high:
        raise InputError(f"{name} must be two increasing numbers, such as (0, 100), not {pair!r}.")
    return low, high


def checked_values(what: str, values: Mapping[str, float] | None) -> dict[str, float]:
    if values is None:
        return {}
    if not hasattr(values, "items") or not all(_is_finite(value) for _, value in values.items()):
        raise InputError(f"{what} must map names to finite numbers, as in {{'age': 0.5}}.")
    return {str(name): float(value) for name, value in values.items()}
