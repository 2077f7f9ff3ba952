"""The boosting loop, for all folds side by side."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from trams.core.arrays import Floats, Ints
from trams.core.errors import ConvergenceError
from trams.core.threads import progress_bar
from trams.learners.boosted_trees import TreeSum
from trams.learners.components import Additive

_MOST_STEPS = 5_000
_PATIENCE = 30  # steps, and a fifth more of those up to the best
_LEAST_GAIN = 1e-4  # in the mean log-likelihood, that counts as progress
_STRETCH_EVERY = 3
_REFIT_GROWTH = 1.7


@dataclass(frozen=True, eq=False)
class Boosted:
    function: Additive | TreeSum
    n_steps: int
    path: Floats  # (steps + 1, 2): the mean loss of the fitted and of the held-out rows
    usage: Ints


def boost(
    stage: Any,
    learner: Any,
    fitted: Floats,
    held: Floats | None,
    n_steps: int | None,
    rate: float,
    progress: bool | None,
) -> tuple[Boosted, Floats]:
    """The result, and each row's held-out values. The weights are (folds, rows)."""
    judges = fitted if held is None else held
    values, shares = (
        np.zeros((len(fitted), stage.n_outputs, fitted.shape[1])),
        judges / judges.sum(axis=0),
    )
    is_plain, totals = bool((fitted == 1).all()), (fitted.sum(), judges.sum())
    path: list[tuple[float, float]] = []
    best, scale, next_refit, progressed = None, 1.0, 4, 0

    def pooled() -> Floats:
        return np.einsum("fon,fn->on", values, shares)

    with progress_bar(n_steps, "step", progress) as bar:
        for step in range((_MOST_STEPS if n_steps is None else n_steps) + 1):
            if step == next_refit:
                stage.refit(pooled())
                next_refit = round(_REFIT_GROWTH * step)
            found = stage.derivatives(values, judges if step % _STRETCH_EVERY == 1 else None)
            loss, judged = (
                -np.vdot(own, found.loglik) / total
                for own, total in zip((fitted, judges), totals, strict=True)
            )
            if not np.isfinite(loss + judged):
                if held is not None and best:
                    break
                raise ConvergenceError(
                    f"The loss is not finite in step {step}. Lower the learning_rate."
                )
            path.append((loss, np.nan if held is None else judged))
            if step == n_steps or (
                held is not None and (best is None or judged < path[best[0]][1])
            ):
                best = step, scale, stage.params, pooled()
            if held is not None and judged < path[progressed][1] - _LEAST_GAIN:
                progressed = step
            if step == n_steps or (held is not None and step > _PATIENCE + 1.2 * progressed):
                break
            pair = found.gradient, found.curvature
            values += learner.step(
                *(own if is_plain else own * fitted[:, None] for own in pair),
                rate * stage.shares_of_rate,
            )
            factor = stage.stretch()
            if factor != 1:
                values *= factor
                scale *= factor
                learner.rescale(factor)
            bar.update()
    assert best is not None
    step, scale, stage.params, values = best
    stage.refit(values, is_last=True)
    function, usage = learner.result(step, scale)
    return Boosted(function, step, np.array(path), usage), values
