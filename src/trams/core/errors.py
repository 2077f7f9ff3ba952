"""Refusals, and the wording that they share."""

import difflib
import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any


class InputError(ValueError):
    """The input cannot be used. The message names the cause and a remedy."""


class FormulaError(InputError):
    """The formula is malformed, too large, or uses something that is not allowed."""


class ModelFileError(InputError):
    """The file is damaged, too large, from a newer release or not a model."""


class UnseenLevelError(InputError):
    """A level did not occur in training. `rows` holds the labels of the rows that have it."""

    rows: Any = ()


class NotTrainingRowsError(InputError):
    """The rows are not those that the model was fitted to."""


class ConvergenceError(InputError):
    """The solver found no optimum. `convergence` holds its record, if it ran."""

    def __init__(self, message: str, convergence: Any = None) -> None:
        super().__init__(message)
        self.convergence = convergence


class NoFiniteEstimateError(ConvergenceError):
    """The likelihood has no maximum at finite parameters."""


class MissingExtraError(InputError, ImportError):
    """An optional dependency is not installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs the package {error.name}. In your clone of trams, run: "
            f'pip install ".[{extra}]"'
        ) from None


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


def check_count(what: str, value: Any, least: int = 1, most: float = math.inf) -> None:
    if (
        not isinstance(value, Integral)
        or isinstance(value, bool)
        or not least <= int(value) <= most
    ):
        top = f" to {most:,}" if math.isfinite(most) else ""
        raise InputError(f"{what} must be a whole number from {least}{top}, not {value!r}.")


def check_level(level: Any) -> None:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise InputError(f"level is a probability, such as 0.95, not {level!r}.")


def check_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or not n_jobs):
        raise InputError(f"n_jobs is a number of workers, or -1 for all cores, not {n_jobs!r}.")
