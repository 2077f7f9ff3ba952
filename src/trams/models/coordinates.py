"""The exact map between the solver's well-scaled parameters and the ones that users see."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from trams.core.arrays import Floats
from trams.core.bases import LinearBasis
from trams.core.domain import Domain
from trams.core.errors import InputError, quoted
from trams.core.predictor import Predictor
from trams.data.encoder import Encoder


def parameter_names(encoder: Encoder, domain: Domain, basis_size: int) -> list[str]:
    """θ by interacting column and then by basis function, then β, then γ."""
    labels = [str(k) for k in range(basis_size)]
    if domain.kind == "ordinal":
        labels = [f"{a}|{b}" for a, b in zip(domain.levels, domain.levels[1:], strict=False)]
    names = [
        f"theta[{label}]" + ("" if column == "Intercept" else f":{column}")
        for column in encoder.interacting.design.names
        for label in labels
    ]
    names += [*encoder.shift.names, *(f"scale[{name}]" for name in encoder.scale.names)]
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(
            f"Two parameters would be named {quoted(repeated)}. Rename a column or level."
        )
    return names


@dataclass(frozen=True)
class Coordinates:
    """Users' θ is `by_basis @ Θ @ by_column`, less the centring that Θ has absorbed.

    Θ is the solver's θ with one line per basis function. A scale part's centre multiplies it.
    The shift's centre adds to it, unless there is a scale part, where centring is the model.
    """

    predictor: Predictor
    by_column: Floats
    constant: Floats  # the combination of the interacting columns that is 1

    def _by_basis(self, lines: Floats, inverse: bool = False) -> Floats:
        basis = self.predictor.basis
        if not isinstance(basis, LinearBasis):
            return lines
        start, width = basis.knots[0], basis.knots[1] - basis.knots[0]
        matrix = [[1, start], [0, width]] if inverse else [[1, -start / width], [0, 1 / width]]
        return np.tensordot(matrix, lines, axes=1)

    @property
    def _unit(self) -> Floats:
        """Users' θ of the constant function 1, negated for a negative shift, or zero."""
        predictor = self.predictor
        unit = np.outer(predictor.basis.through(np.ones(predictor.basis.size)), self.constant)
        return unit * (0.0 if len(predictor.scale) else predictor.sign)

    def _theta_to_user(self, theta: Floats) -> Floats:
        """(..., strata, basis, columns) to (basis, ..., users' columns)."""
        lines = np.moveaxis(theta, -2, 0)
        return self._by_basis(lines.reshape(*lines.shape[:-2], -1) @ self.by_column)

    @np.errstate(over="ignore", invalid="ignore")
    def to_user(self, params: Floats) -> Floats:
        shift, scale = self.predictor.shift, self.predictor.scale
        theta, beta, gamma = self.predictor.split(params)
        beta, gamma = beta / shift.spread, gamma / scale.spread
        theta = self._theta_to_user(theta) * np.exp(-scale.centre @ gamma / 2)
        return np.concatenate([(theta - self._unit * (shift.centre @ beta)).T.ravel(), beta, gamma])

    def from_user(self, values: Floats) -> Floats:
        predictor = self.predictor
        strata, size, columns = predictor.theta_shape
        _, beta, gamma = predictor.split(values)
        theta = values[: predictor.n_theta].reshape(-1, size).T
        theta = theta + self._unit * (predictor.shift.centre @ beta)
        theta = self._by_basis(theta * np.exp(predictor.scale.centre @ gamma / 2), inverse=True)
        lines = np.linalg.solve(self.by_column.T, theta.T).reshape(strata, columns, size)
        standardised = beta * predictor.shift.spread, gamma * predictor.scale.spread
        return np.concatenate([lines.transpose(0, 2, 1).ravel(), *standardised])

    @np.errstate(over="ignore", invalid="ignore")
    def jacobian(self, params: Floats) -> Floats:
        """The derivative of `to_user`."""
        predictor, n = self.predictor, self.predictor.n_theta
        shift, scale = predictor.shift, predictor.scale
        factor = np.exp(-scale.centre @ (predictor.split(params)[2] / scale.spread) / 2)
        jacobian = np.diag(np.r_[np.zeros(n), 1 / shift.spread, 1 / scale.spread])
        by_theta = self._theta_to_user(np.eye(n).reshape(n, *predictor.theta_shape))
        jacobian[:n, :n] = factor * by_theta.transpose(2, 0, 1).reshape(n, n)
        by_beta = -np.outer(self._unit.T.ravel(), shift.centre / shift.spread)
        by_gamma = -np.outer(self.to_user(params)[:n], scale.centre / scale.spread / 2)
        jacobian[:n, n:] = np.hstack([by_beta, by_gamma])
        return jacobian
