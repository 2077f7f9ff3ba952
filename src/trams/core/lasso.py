"""The elastic net's path, by proximal Newton steps on the profile likelihood.

For given coefficients b of the penalised columns, the core's solver finds all other parameters. The
curvature by b learns from each step, and is computed anew only when it no longer serves. The
columns are in single precision, since reading them is most of the work.
"""

from dataclasses import dataclass, replace

import numpy as np

from trams.core.arrays import Bools, Floats, Ints
from trams.core.coordinate_descent import cost, learn_secant, penalised_step, violation
from trams.core.errors import ConvergenceError
from trams.core.likelihood import Likelihood
from trams.core.newton import Solution, maximise, typical_size
from trams.core.penalty import Roughness, penalised

_ITERATIONS = 200
_INNER_TOLERANCE = 1e-9
_POOR_PROGRESS = 0.25  # of the violation that is left after a step
# A column whose gradient is above this share of the penalty will soon enter. Among more columns
# than rows, most never do.
_LOOK_AHEAD = {"long": 0.6, "wide": 0.93}
_JITTER = 1e-5  # on the curvature, which covers its rounding
_MOST_IN_USE = 8_000


@dataclass(frozen=True)
class _Point:
    b: Floats  # of the working columns
    shift: Floats
    likelihood: Likelihood
    solution: Solution

    @property
    def value(self) -> float:
        return self.solution.convergence.objective[-1] / self.likelihood.total_weight


class LassoPath:
    """Maximises loglik / weight - alpha · (l1_ratio · |b|₁ + (1 - l1_ratio) · |b|² / 2).

    `lines` holds one standardised column to a line, and h is shifted by `b @ lines`.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        penalty: Roughness | None,
        start: Floats,
        free: Bools,
        lines: Floats,
        l1_ratio: float,
    ) -> None:
        self._likelihood, self._penalty, self._free = likelihood, penalty, free
        self._lines, self._l1_ratio, sample = lines, l1_ratio, likelihood.sample
        self._shares = (1.0 if sample.weights is None else sample.weights) / sample.total_weight
        self._is_concave = sample.response.truncation is None and (
            likelihood.predictor.link_name != "cauchit" and not len(likelihood.predictor.scale)
        )
        self._look_ahead = _LOOK_AHEAD["long" if 2 * len(lines) < len(sample) else "wide"]
        self._working: Ints = np.empty(0, np.intp)
        self._store = lines[:0]
        point = self._at(np.empty(0), np.zeros(len(sample)), start)
        if point is None:
            raise ConvergenceError("Without the penalised terms, the solver found no optimum.")
        self._accept(point)
        self._renew()
        self.gradient: Floats = (lines @ self._by_shift).astype(float)

    @property
    def params(self) -> Floats:
        return self._point.solution.params

    @property
    def shift(self) -> Floats:
        return self._point.shift

    @property
    def coefficients(self) -> Floats:
        b = np.zeros(len(self._lines))
        b[self._working] = self._point.b
        return b

    def advance(self, alpha: float, tolerance: float) -> bool:
        """Move to the optimum for `alpha`, and say whether its conditions hold to `tolerance`."""
        l1, l2 = alpha * self._l1_ratio, alpha * (1 - self._l1_ratio)
        is_solved = False
        self._dismiss(l1)
        while True:
            excess = np.abs(self.gradient) - l1
            excess[self._working] = -np.inf
            if excess.max() > tolerance:
                # Columns join in batches, but most of very many drop out once the best are in.
                entering = np.flatnonzero(excess >= (self._look_ahead - 1) * l1)
                most = 100 + len(self._working) if l1 else None
                entering = entering[np.argsort(-excess[entering])[:most]]
                if len(self._working) + len(entering) > _MOST_IN_USE:
                    return False
                self._admit(entering)
            elif is_solved:
                return True
            is_solved = self._solve(l1, l2, tolerance)
            if not is_solved:
                return False

    @property
    def _packed(self) -> Floats:
        return self._store[: len(self._working)]

    def _at(self, b: Floats, shift: Floats, start: Floats) -> _Point | None:
        likelihood = self._likelihood.shifted(shift)
        objective = penalised(likelihood, self._penalty)
        steps = likelihood.predictor.steps
        solution = maximise(
            objective, start, steps, self._free, max_iter=50, tolerance=_INNER_TOLERANCE
        )
        return _Point(b, shift, likelihood, solution) if solution.convergence.converged else None

    def _accept(self, point: _Point) -> None:
        self._point, self._is_fresh = point, False
        residuals = point.likelihood.residuals(point.solution.params)
        self._by_shift = (-self._shares * residuals).astype(np.float32)

    def _renew(self) -> None:
        point, weight = self._point, self._likelihood.total_weight
        information, crossing = point.likelihood.shift_curvature(point.solution.evaluated)
        self._information = (self._shares * np.maximum(information, 0)).astype(np.float32)
        crossing = (crossing.T * (self._shares * weight)).astype(np.float32)
        self._crossing = crossing.toarray() if crossing.shape[0] <= 100 else crossing
        curvature = point.solution.last.curvature.plus_band(point.solution.binding_band)
        size = typical_size(curvature, weight)
        factors = (curvature.plus_diagonal(r * size).factor(self._free) for r in (1e-12, 1e-6, 1))
        self._factor = next(filter(None, factors))
        scaled = self._packed * np.sqrt(self._information)
        self._links = (self._crossing @ self._packed.T).astype(float)
        self._drifts = self._factor.solve(self._links) if len(scaled) else self._links
        self._set_gram(scaled @ scaled.T - self._links.T @ self._drifts / weight, 0)
        self._is_fresh = True

    def _set_gram(self, gram: Floats, first_new: int) -> None:
        self._gram = gram = gram.astype(np.float32, copy=False)
        new = np.arange(first_new, len(gram))
        gram[new, new] += _JITTER * self._information.sum()
        if not self._is_concave and len(gram):
            gram[np.diag_indices(len(gram))] -= 1.5 * min(np.linalg.eigvalsh(gram)[0], 0)

    def _dismiss(self, l1: float) -> None:
        is_near = np.abs(self.gradient[self._working]) >= 0.9 * self._look_ahead * l1
        kept = np.flatnonzero(is_near | (self._point.b != 0))
        if len(kept) < 0.9 * len(self._working):
            self._store[: len(kept)], self._working = self._store[kept], self._working[kept]
            self._links, self._drifts = self._links[:, kept], self._drifts[:, kept]
            self._gram = np.ascontiguousarray(self._gram[kept][:, kept])
            self._point = replace(self._point, b=self._point.b[kept])

    def _admit(self, entering: Ints) -> None:
        before, new = len(self._working), self._lines[entering]
        if before + len(new) > len(self._store):
            size = min(8 * (before + len(new)), len(self._lines))
            store = np.empty((size, new.shape[1]), np.float32)
            store[:before], self._store = self._packed, store
        self._store[before : before + len(new)] = new
        self._working, links = (
            np.r_[self._working, entering],
            (self._crossing @ new.T).astype(float),
        )
        self._links = np.hstack([self._links, links])
        self._drifts = np.hstack([self._drifts, self._factor.solve(links)])
        added = (new * self._information) @ self._packed.T
        added -= links.T @ self._drifts / self._likelihood.total_weight
        self._set_gram(np.block([[self._gram, added[:, :before].T], [added]]), before)
        self._point = replace(self._point, b=np.pad(self._point.b, (0, len(new))))

    def _solve(self, l1: float, l2: float, tolerance: float) -> bool:
        gradient, previous = self.gradient[self._working], np.inf
        for _ in range(_ITERATIONS):
            b = self._point.b
            gap = violation(gradient, b, l1, l2)
            if gap <= tolerance:
                outside = np.ones(len(self._lines), bool)
                outside[self._working] = False
                if 4 * outside.sum() > len(outside):
                    self.gradient[:] = self._lines @ self._by_shift
                else:
                    self.gradient[outside] = self._lines[outside] @ self._by_shift
                self.gradient[self._working] = gradient
                return True
            if gap > _POOR_PROGRESS * previous and not self._is_fresh:
                self._renew()
            accuracy = max(tolerance / 2, gap / 100)
            step = penalised_step(self._gram, gradient, b, l1, l2, accuracy)
            found = self._search(step, float(gradient @ step), l1, l2)
            if found is None and self._is_fresh:
                return False
            if found is not None:
                self._accept(found)
                before, gradient = gradient, (self._packed @ self._by_shift).astype(float)
                learn_secant(self._gram, found.b - b, before - gradient)
            previous = gap
        return False

    def _search(self, step: Floats, slope: float, l1: float, l2: float) -> _Point | None:
        point, steps = self._point, self._likelihood.predictor.steps
        moves, drift = step.astype(np.float32) @ self._packed, -self._drifts @ step
        gain = slope - cost(point.b + step, l1, l2) + cost(point.b, l1, l2)
        for length in 0.3 ** np.arange(8 if self._is_fresh else 1):
            start = self.params + length * drift
            if not (steps.of(start) >= steps.of(self.params) / 2 - 1e-12).all():
                start = self.params
            trial = self._at(
                point.b + length * step, point.shift + length * moves.astype(float), start
            )
            wanted = point.value - cost(point.b, l1, l2) + 1e-3 * length * gain - 1e-10
            if trial is not None and trial.value - cost(trial.b, l1, l2) >= wanted:
                return trial
        return None
