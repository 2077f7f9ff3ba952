"""Refusals, and the wording that they share."""

import difflib
from collections.abc import Collection, Iterable
from typing import Any


class InputError(ValueError):
    """The input cannot be used. The message names the cause and a remedy."""


class FormulaError(InputError):
    """The formula is malformed, too large, or uses something that is not allowed."""


class ModelFileError(InputError):
    """The file is damaged, too large, from a newer release or not a model."""


class ConvergenceError(InputError):
    """The solver found no optimum. `convergence` holds its record, if it ran."""

    def __init__(self, message: str, convergence: Any = None) -> None:
        super().__init__(message)
        self.convergence = convergence


class NoFiniteEstimateError(ConvergenceError):
    """The likelihood has no maximum at finite parameters."""


def listing(items: Iterable[Any], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    items = list(items)
    shown = ", ".join(str(item) for item in items[:most])
    return shown + (f" and {len(items) - most:,} more" if len(items) > most else "")


def quoted(items: Iterable[Any], most: int = 5) -> str:
    return listing((repr(item) for item in items), most)


def suggestion(name: Any, known: Iterable[Any]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = {str(item).lower(): str(item) for item in known}
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1)
    if nearest:
        return f"Did you mean {names[nearest[0]]!r}?"
    return f"Choose from {quoted(names.values(), 12)}." if names else ""


def check_choice(what: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {what} {value!r}. {suggestion(value, choices)}")
