"""Users' seeds."""

from typing import Any

import numpy as np

from trams.core.errors import InputError


def seed_of(random_state: Any) -> int:
    try:
        return int(np.random.default_rng(random_state).integers(2**31))
    except (TypeError, ValueError):
        raise InputError(
            f"random_state must be a whole number from 0, not {random_state!r}."
        ) from None
