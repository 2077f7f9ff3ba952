"""A case of the sweep. Each job gives a measure of quality, such as the mean log-likelihood."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

TIME = "Surv(time, event)"
GIVEN = {"order": 6, "log_first": True}
TIMES = np.linspace(0.05, 3, 50)


@dataclass(frozen=True)
class Case:
    name: str
    ours: Callable[[], object]
    peers: dict[str, Callable[[], object]] = field(default_factory=dict)
    turns: int = 1  # that each side takes; in a close race, the machine's slow spells decide one


def fit(model, *data) -> float:
    model.fit(*data).se_  # noqa: B018 - the peers compute errors too
    return model.loglik_ / model.row_counts_["used"]
