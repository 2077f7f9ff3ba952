"""The penalty on smooth terms: a ridge on their curved columns, as strong as the data ask."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trams.core.arrays import Bools, Floats, Ints
from trams.core.estimation import Estimate, refine

_FIRST_STRENGTH = 0.5  # it lets a curve's smoothest part move h by about 1.4
_ROUNDS = 8
_STEPS_IN_AN_OCTAVE = 4


@dataclass(frozen=True)
class Ridge:
    """`curves` holds each curve's parameters. A strength is the ridge on its smoothest column."""

    curves: Sequence[Ints]
    spreads: Floats  # of every parameter's column, by which the solver divides it

    def at(self, strengths: Floats) -> Floats:
        ridge = np.zeros(len(self.spreads))
        for own, strength in zip(self.curves, strengths, strict=True):
            ridge[own] = strength * (self.spreads[own].max() / self.spreads[own]) ** 2
        return ridge

    @property
    def first(self) -> Floats | None:
        return self.at(np.full(len(self.curves), _FIRST_STRENGTH)) if self.curves else None

    def chosen(self, result: Estimate, free: Bools, max_iter: int) -> Estimate:
        """Refit from the `first` ridge until the strengths maximise the marginal likelihood."""
        strengths = np.full(len(self.curves), _FIRST_STRENGTH)
        for _ in range(_ROUNDS if self.curves else 0):
            if not result.solution.convergence.converged:
                break
            # Rounded, they do not depend on the solver's path.
            octaves = np.log2(self._best(result, strengths, free)) * _STEPS_IN_AN_OCTAVE
            best = 2.0 ** (np.round(octaves) / _STEPS_IN_AN_OCTAVE)
            if np.array_equal(best, strengths):
                break
            strengths, likelihood = best, result.likelihood.with_ridge(self.at(best))
            result = refine(likelihood, result.solution.params, free, result.penalty, max_iter)
        return result

    def _best(self, result: Estimate, strengths: Floats, free: Bools) -> Floats:
        """Fellner and Schall's iteration, on the likelihood's quadratic expansion."""
        solution, columns = result.solution, np.concatenate(self.curves)
        factor = solution.last.curvature.plus_band(solution.binding_band).factor(free)
        if factor is None:
            return strengths
        units = np.zeros((len(free), len(columns)))
        units[columns, np.arange(len(columns))] = 1
        precision = np.linalg.inv(factor.solve(units)[columns])
        pull = precision @ solution.params[columns]
        information = precision - np.diag(self.at(strengths)[columns])
        curve = np.repeat(np.arange(len(self.curves)), [len(own) for own in self.curves])
        strongest = 1e3 * result.likelihood.total_weight  # where a curve is a line
        for _ in range(500):
            ridge = self.at(strengths)[columns]
            covariance = np.linalg.inv(information + np.diag(ridge))
            freedom = np.bincount(curve, 1 - ridge * covariance.diagonal())
            roughness = np.bincount(curve, ridge * (covariance @ pull) ** 2)
            wanted = strengths * np.where(freedom > 0, freedom / (roughness + 1e-300), 2.0)
            previous, strengths = strengths, np.clip(wanted, 1e-8, strongest)
            if np.abs(np.log(strengths / previous)).max() < 1e-3:
                break
        return strengths
