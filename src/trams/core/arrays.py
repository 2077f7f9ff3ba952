"""Array types, and the few functions that differ between NumPy and PyTorch."""

import math
from collections.abc import Callable
from contextvars import Context
from functools import wraps
from typing import Any, ParamSpec, TypeAlias, TypeVar

import numpy as np
import scipy.special
from array_api_compat import array_namespace
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = Any  # a NumPy array or a PyTorch tensor
P = ParamSpec("P")
T = TypeVar("T")


def namespace(x: Array) -> Any:
    return np if isinstance(x, np.ndarray) else array_namespace(x)


def _quiet_context() -> Context:
    context = Context()
    context.run(np.seterr, all="ignore")
    context.run(np.setbufsize, 256)  # the default buffer copies lines shorter than itself
    return context


_QUIET = _quiet_context()


def quietly(function: Callable[P, T]) -> Callable[P, T]:
    """Without NumPy's warnings, for inner loops, in which `np.errstate` takes too long."""

    @wraps(function)
    def call(*arguments: P.args, **named: P.kwargs) -> T:
        return _QUIET.copy().run(function, *arguments, **named)

    return call


def special(name: str, x: Array) -> Array:
    """Apply a special function that the array API lacks; both backends name them alike."""
    table = scipy.special if isinstance(x, np.ndarray) else namespace(x).special
    function: Callable[[Array], Array] = getattr(table, name)
    return function(x)


def log1mexp(x: Array) -> Array:
    """log(1 - exp(x)) for x <= 0. Each branch cancels on the other's side of -log 2."""
    xp = namespace(x)
    return xp.where(x > -math.log(2), xp.log(-xp.expm1(x)), xp.log1p(-xp.exp(x)))
