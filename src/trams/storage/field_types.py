"""Whether a value from a file has the type that its record declares."""

import types
import typing
from collections.abc import Sequence
from functools import cache
from numbers import Integral, Real
from typing import Any

import numpy as np

_NUMBERS = {float: Real, int: Integral}


@cache
def _declared(record: type) -> dict[str, Any]:
    # Importing Backbone needs the text extra. Its own fields are checked as any record's are.
    return typing.get_type_hints(record, localns={"Backbone": object})


def check_fields(record: type, fields: dict[str, Any]) -> None:
    for name, value in fields.items():
        if not _is_a(value, _declared(record)[name]):
            raise ValueError(f"the {name} of its {record.__name__} has the wrong type")


def _is_a(value: Any, kind: Any) -> bool:
    origin, parts = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return any(_is_a(value, part) for part in parts)
    if origin is dict:
        pairs = value.items() if isinstance(value, dict) else [None]
        return all(_is_a(pair, tuple[*parts]) for pair in pairs)  # type: ignore[valid-type]
    if origin in (tuple, list, Sequence):
        if not isinstance(value, tuple | list):
            return False
        is_fixed = origin is tuple and parts[-1] is not ...
        each = parts if is_fixed else parts[:1] * len(value)
        return len(each) == len(value) and all(map(_is_a, value, each))
    if getattr(origin, "__name__", "") == "NDArray":
        origin = np.ndarray
    is_checked = (
        isinstance(origin, type)
        and origin is not Any
        and not getattr(origin, "_is_protocol", False)
    )
    return not is_checked or isinstance(value, _NUMBERS.get(origin, origin))
