"""The values that a response can take."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trams.core.arrays import Floats
from trams.core.errors import InputError, quoted


@dataclass(frozen=True)
class Domain:
    """`kind` is "continuous", "count" or "ordinal". Arrays hold a level as its position from 0.

    `lowest` and `highest` bound the training data, beyond which predictions are extrapolated.
    """

    kind: str
    levels: tuple[str | float, ...] = ()
    lowest: float = -math.inf
    highest: float = math.inf
    causes: tuple[Any, ...] = ()  # of competing events
    censored: Any = None  # with causes, the status of a censored row

    @property
    def is_discrete(self) -> bool:
        return self.kind != "continuous"

    @cached_property
    def level_values(self) -> Floats | None:
        """The levels as numbers, if they are numbers in increasing order."""
        if not all(isinstance(level, Real) for level in self.levels):
            return None
        values = np.array(self.levels, dtype=float)
        return values if (np.diff(values) > 0).all() else None

    def cause_code(self, cause: Any) -> int:
        """Counted from 1."""
        if not self.causes:
            raise InputError("Only the predictions of trams.CompetingRisks have causes.")
        if np.ndim(cause) or cause not in self.causes:
            raise InputError(f"There is no cause {cause!r}. Choose from {quoted(self.causes, 20)}.")
        return self.causes.index(cause) + 1

    def encode(self, y: Any) -> Floats:
        """Users' values as floats. A number between two levels lands between their positions."""
        values = self.level_values
        if values is None:
            positions = {level: float(index) for index, level in enumerate(self.levels)}
            given = np.asarray(y, dtype=object)
            unknown = {value for value in given.flat if value not in positions and value == value}
            if unknown:
                levels = quoted(self.levels, 12)
                raise InputError(f"{quoted(unknown)} is not among the response's levels {levels}.")
            return np.array([positions.get(value, np.nan) for value in given.flat]).reshape(
                given.shape
            )
        numbers = as_floats(y, "Response values")
        if self.kind != "ordinal":
            return numbers
        below, up_to = np.searchsorted(values, numbers), np.searchsorted(values, numbers, "right")
        return np.where(np.isnan(numbers), np.nan, (below + up_to - 1) / 2)

    def grid(self, size: int = 100) -> NDArray[Any]:
        """Values that span the training data, to draw curves along."""
        if self.kind == "ordinal":
            return self.decode(np.arange(float(len(self.levels))))
        if not math.isfinite(self.highest - self.lowest):
            raise InputError("The model has no training data to take a range from. Give y.")
        y = np.linspace(self.lowest, self.highest, size)
        return np.unique(y.round()) if self.is_discrete else y

    def decode(self, y: Floats) -> NDArray[Any]:
        if self.kind != "ordinal":
            return y
        values: NDArray[Any] | None = self.level_values
        if values is None:
            values = np.array(self.levels, dtype=object)
        positions = np.where(np.isnan(y), len(values), y).astype(np.intp)
        return np.append(values, np.nan)[positions]


def as_floats(values: Any, what: str) -> Floats:
    try:
        if np.asarray(values).dtype.kind in "mM":
            raise TypeError("dates and durations have no unit here")
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be numbers: {error}.") from None
