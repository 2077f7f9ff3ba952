"""Newton's method for many small local models at once, each with its own rows and weights.

The derivatives are the core's row likelihood. Only the sums around it are compiled.
"""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from trams.core.arrays import Bools, Floats, Ints
from trams.core.links import Link
from trams.core.response import Kind
from trams.core.row_likelihood import row_terms
from trams.learners.family import KINDS, Family, Terms

# Each is worth about so many rows, and pulls towards the fitted model.
_PULL_ON_H = 0.3
_PULL_ON_SLOPES = 0.25
_PULL_ON_STRATA = 2.0
_RIDGE = 0.02
_MOST_STEPS = 60
_LAST_GAIN = 1e-3  # twice the gain in log-likelihood


@dataclass(frozen=True, eq=False)
class _Part:
    """The entries that have one kind of term."""

    kind: Kind
    is_observed: bool
    design: Floats
    entries: Any
    rows: Ints
    owners: Ints
    weights: Floats


class Batch:
    """Entry i gives its owner the row rows[i] at weights[i]."""

    def __init__(
        self, link: Link, family: Family, terms: Terms, rows: Ints, owners: Ints, weights: Floats
    ) -> None:
        self.link, self.family, self.size = link, family, len(rows)
        self._pull = _PULL_ON_H / np.maximum(np.bincount(owners, weights), 1e-300)
        self._parts = []
        for term, kinds in enumerate(terms.kinds.take(rows, axis=1)):
            for code, kind in enumerate(KINDS):
                found = np.flatnonzero(kinds == code)
                own = slice(None) if len(found) == len(rows) else found
                if len(found):
                    signed = -weights[own] if term else weights[own]
                    self._parts.append(
                        _Part(
                            kind,
                            not term,
                            terms.design[term],
                            found,
                            rows[own],
                            owners[own],
                            signed,
                        )
                    )
        self._derivatives: list[Floats] = []

    @np.errstate(all="ignore")
    def evaluate(
        self, params: Floats, active: Bools | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """Each owner's objective, its gradient and minus its Hessian; only of `active` ones."""
        family, (n, size) = self.family, params.shape
        sums, self._derivatives = np.zeros((n, size + 1, size + 1)), []
        for part in self._parts:
            own = (
                slice(None)
                if active is None or active.all()
                else np.flatnonzero(active[part.owners])
            )
            rows, owners, weights = part.rows[own], part.owners[own], part.weights[own]
            h, rise, moved = _arguments(part.design, rows, owners, params, family.start)
            found = row_terms(self.link, part.kind, h, rise)
            lines = np.zeros((6, len(rows)))
            for line, values in zip(lines, found, strict=True):
                if values is not None:
                    line[:] = values
            pull = self._pull * part.is_observed
            _add_sums(
                part.design, rows, owners, weights, lines, moved, pull, family.slopes.stop, sums
            )
            self._derivatives.append(lines)
        value, gradient = sums[:, size, size], sums[:, size, :size]
        curvature = sums[:, :size, :size] + np.tril(sums[:, :size, :size], -1).transpose(0, 2, 1)

        ridge, slopes = np.full(size, _RIDGE), params[:, family.slopes]
        ridge[family.slopes.stop : family.shift.start], ridge[family.slopes] = _PULL_ON_STRATA, 0
        value = (
            value - params**2 @ ridge / 2 + _PULL_ON_SLOPES * (np.log(slopes) - slopes).sum(axis=1)
        )
        gradient, bends = gradient - params * ridge, np.tile(ridge, (n, 1))
        gradient[:, family.slopes] += _PULL_ON_SLOPES * (1 / slopes - 1)
        bends[:, family.slopes] = _PULL_ON_SLOPES / slopes**2
        curvature[:, range(size), range(size)] += bends
        return value, gradient, curvature

    def scores(self, step: Floats, whiten: Floats) -> Floats:
        """The entries' weighted scores, linearised to each owner's step, times its matrix."""
        scores = np.zeros((self.size, whiten.shape[1]))
        for part, lines in zip(self._parts, self._derivatives, strict=True):
            _add_scores(
                part.design,
                part.rows,
                part.owners,
                part.weights,
                lines,
                step,
                whiten,
                part.entries,
                scores,
            )
        return scores

    def maximise(self) -> Floats:
        """(owners, parameters), from the fitted model on."""
        params = np.tile(self.family.start, (len(self._pull), 1))
        value, gradient, curvature = self.evaluate(params)
        length, active = np.ones(len(params)), np.ones(len(params), bool)
        for _ in range(_MOST_STEPS):
            step = newton_step(self.family, params, gradient, definite(curvature))
            gain = np.einsum("nk,nk->n", step, gradient)
            # So near the optimum, the step is sure to be good and the next one negligible.
            last = active & (gain < _LAST_GAIN)
            params[last] += step[last]
            active &= ~last & (length > 1e-6)
            if not active.any():
                break
            trial = params + length[:, None] * step
            found = self.evaluate(trial, active)
            better = active & (found[0] > value) & np.isfinite(found[2]).all(axis=(1, 2))
            for target, source in zip(
                (params, value, gradient, curvature), (trial, *found), strict=True
            ):
                target[better] = source[better]
            length = np.where(better, 1.0, length / 4)
        return params


def definite(curvature: Floats) -> Floats:
    """Truncation and the cauchit link can make the likelihood bend the wrong way."""
    curvature = np.where(
        np.isfinite(curvature).all(axis=(1, 2), keepdims=True),
        curvature,
        np.eye(curvature.shape[1]),
    )
    try:
        np.linalg.cholesky(curvature)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(curvature)
        values = np.maximum(
            np.abs(values), _RIDGE + 1e-12 * np.abs(values).max(axis=1, keepdims=True)
        )
        return (vectors * values[:, None]) @ vectors.transpose(0, 2, 1)
    return curvature


def newton_step(family: Family, params: Floats, gradient: Floats, curvature: Floats) -> Floats:
    """Shortened so that no slope loses more than 70% of its value."""
    step = np.linalg.solve(curvature, np.nan_to_num(gradient, posinf=0, neginf=0)[..., None])[
        ..., 0
    ]
    loss = (-step[:, family.slopes] / params[:, family.slopes]).max(axis=1, initial=0.7)
    return step * (0.7 / loss)[:, None]


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _arguments(design: Any, rows: Any, owners: Any, params: Any, start: Any) -> Any:
    """h, the rise, and how far h is from the fitted model's."""
    found, size = np.empty((3, len(rows))), params.shape[1]
    for i in range(len(rows)):
        row, owner = rows[i], owners[i]
        h, rise, fitted = 0.0, 0.0, 0.0
        for k in range(size):
            h += design[row, 0, k] * params[owner, k]
            rise += design[row, 1, k] * params[owner, k]
            fitted += design[row, 0, k] * start[k]
        found[0, i], found[1, i] = h + design[row, 0, size], rise + design[row, 1, size]
        found[2, i] = h - fitted
    return found


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _add_sums(
    design: Any,
    rows: Any,
    owners: Any,
    weights: Any,
    lines: Any,
    moved: Any,
    pull: Any,
    n_rising: int,
    sums: Any,
) -> None:
    """Into each owner's lower triangle: minus the Hessian, then the gradient and the value."""
    size = sums.shape[1] - 1
    for i in range(len(rows)):
        row, owner, w = rows[i], owners[i], weights[i]
        d_h, d_hh = w * (lines[1, i] - pull[owner] * moved[i]), w * (lines[2, i] - pull[owner])
        d_r, d_rr, d_hr = w * lines[3, i], w * lines[4, i], w * lines[5, i]
        sums[owner, size, size] += w * (lines[0, i] - pull[owner] * moved[i] ** 2 / 2)
        for j in range(size):
            a, b = design[row, 0, j], design[row, 1, j] if j < n_rising else 0.0
            sums[owner, size, j] += d_h * a + d_r * b
            by_h, by_rise = d_hh * a + d_hr * b, d_hr * a + d_rr * b
            for k in range(j + 1):
                sums[owner, j, k] -= by_h * design[row, 0, k] + by_rise * design[row, 1, k]


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _add_scores(
    design: Any,
    rows: Any,
    owners: Any,
    weights: Any,
    lines: Any,
    step: Any,
    whiten: Any,
    entries: Any,
    scores: Any,
) -> None:
    size = step.shape[1]
    for i in range(len(rows)):
        row, owner = rows[i], owners[i]
        h, rise = 0.0, 0.0
        for k in range(size):
            h += design[row, 0, k] * step[owner, k]
            rise += design[row, 1, k] * step[owner, k]
        d_h = weights[i] * (lines[1, i] + lines[2, i] * h + lines[5, i] * rise)
        d_r = weights[i] * (lines[3, i] + lines[5, i] * h + lines[4, i] * rise)
        for j in range(whiten.shape[1]):
            total = 0.0
            for k in range(size):
                total += whiten[owner, j, k] * (d_h * design[row, 0, k] + d_r * design[row, 1, k])
            scores[entries[i], j] += total
