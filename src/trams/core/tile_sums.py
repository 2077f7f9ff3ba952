"""Products over a block's tiles, and from them the gradient and the Hessian.

Two matrices meet in `np.dot`, since `@` holds the interpreter's lock if its result is small.
"""

from typing import NamedTuple

import numpy as np

from trams.core.arrays import Floats
from trams.core.row_likelihood import RowTerms


class Linearised(NamedTuple):
    """A block at given parameters: the row terms, and the Jacobians of their two arguments."""

    terms: RowTerms
    by_h: Floats  # over the window of θ, then β and γ
    by_rise: Floats | None  # over the window of θ; with a scale part, over all three


class Sums(NamedTuple):
    of_theta: Floats  # (tiles, window, 1 + lines): the gradient, then the Hessian's line
    gradient: Floats  # by β and γ
    corner: Floats

    def dense(self) -> tuple[Floats, Floats]:
        """The gradient and the Hessian of a single tile."""
        top, size = self.of_theta[0], self.of_theta.shape[1]
        bottom = np.concatenate([top[:, 1 + size :].T, self.corner], axis=1)
        return np.concatenate([top[:, 0], self.gradient]), np.concatenate([top[:, 1:], bottom])


def _tiled(lines: Floats, n_tiles: int) -> Floats:
    return lines.reshape(len(lines), n_tiles, -1).transpose(1, 0, 2)


def combined(coefficients: Floats, lines: Floats) -> Floats:
    """For each row, the sum of the lines times its tile's coefficients."""
    if len(coefficients) == 1 or not len(lines):
        return np.dot(coefficients[0], lines)
    return (coefficients[:, None] @ _tiled(lines, len(coefficients))).ravel()


def _products(left: Floats, right: Floats, n_tiles: int) -> Floats:
    if n_tiles == 1:
        return np.dot(left, right.T)[None]
    return _tiled(left, n_tiles) @ _tiled(right, n_tiles).mT


def row_scores(terms: RowTerms, by_h: Floats, by_rise: Floats | None) -> Floats:
    scores = by_h * terms.d_h
    if by_rise is not None:
        scores[: len(by_rise)] += by_rise * terms.d_r
    return scores


def _chained(
    first: Floats, own: Floats, by_own: Floats, cross: Floats | None, by_other: Floats | None
) -> Floats:
    """The derivative by one argument, and below it that derivative's Jacobian."""
    crossed = cross is not None and by_other is not None
    if crossed and len(by_other) > len(by_own):  # type: ignore[arg-type]
        own, by_own, cross, by_other = cross, by_other, own, by_own  # type: ignore[assignment]
    lines = np.empty((1 + len(by_own), len(first)))
    lines[0] = first
    np.multiply(by_own, own, out=lines[1:])
    if crossed:
        lines[1 : 1 + len(by_other)] += by_other * cross  # type: ignore[arg-type, operator]
    return lines


def _sums(by_argument: Floats, lines: Floats, n_theta: int, n_tiles: int) -> Sums:
    if n_tiles == 1:
        whole = np.dot(by_argument, lines.T)
        return Sums(whole[None, :n_theta], whole[n_theta:, 0], whole[n_theta:, 1 + n_theta :])
    of_theta, rest = _products(by_argument[:n_theta], lines, n_tiles), by_argument[n_theta:]
    return Sums(of_theta, np.dot(rest, lines[0]), np.dot(rest, lines[1 + n_theta :].T))


def summed(linearised: Linearised, scale: Floats, n_theta: int, n_tiles: int = 1) -> Sums:
    """From weighted terms. `scale` holds the scale's columns."""
    terms, by_h, by_rise = linearised
    lines = _chained(terms.d_h, terms.d_hh, by_h, terms.d_hr, by_rise)
    of_theta, gradient, corner = _sums(by_h, lines, n_theta, n_tiles)
    if by_rise is not None:
        lines = _chained(terms.d_r, terms.d_rr, by_rise, terms.d_hr, by_h)
        own = _sums(by_rise, lines, n_theta, n_tiles)
        of_theta[:, :, : len(lines)] += own.of_theta
        if len(by_rise) > n_theta:
            gradient += own.gradient
            corner += own.corner
    if len(scale):
        # h is not linear in γ: differentiating a score for θ or γ by γ multiplies it by z / 2.
        scores, gamma = row_scores(*linearised), slice(-len(scale), None)
        of_theta[:, :, gamma] += _products(scores[:n_theta], scale, n_tiles) / 2
        corner[gamma, gamma] += np.dot(scores[gamma], scale.T) / 2
    return Sums(of_theta, gradient, corner)
