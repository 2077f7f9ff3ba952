"""Products over a block's tiles, and from them the gradient and the Hessian.

Two matrices meet in `np.dot`, since `@` holds the interpreter's lock if its result is small.
"""

from typing import NamedTuple

import numpy as np

from trams.core.arrays import Floats
from trams.core.row_likelihood import RowTerms

_MANY_LINES = 24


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
    return lines.reshape(len(lines), n_tiles, lines.shape[1] // n_tiles).transpose(1, 0, 2)


def combined(coefficients: Floats, lines: Floats) -> Floats:
    """For each row, the sum of the lines times its tile's coefficients."""
    if len(coefficients) == 1:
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


def _sums(
    first: Floats, parts: list[tuple[Floats, Floats]], by_own: Floats, n_theta: int, n_tiles: int
) -> Sums:
    """What one argument adds. `parts` pairs its second derivatives with their Jacobians."""
    (second, jacobian), *others = parts
    if not others and len(by_own) >= _MANY_LINES and second.max() <= 0:
        return _concave_sums(first, second, by_own, n_theta, n_tiles)
    lines = np.empty((1 + len(jacobian), len(first)))
    lines[0] = first
    np.multiply(jacobian, second, out=lines[1:])
    for second, jacobian in others:  # which are no longer than the first
        lines[1 : 1 + len(jacobian)] += jacobian * second
    if n_tiles == 1:
        whole = np.dot(by_own, lines.T)
        return Sums(whole[None, :n_theta], whole[n_theta:, 0], whole[n_theta:, 1 + n_theta :])
    of_theta, rest = _products(by_own[:n_theta], lines, n_tiles), by_own[n_theta:]
    return Sums(of_theta, np.dot(rest, first), np.dot(rest, lines[1 + n_theta :].T))


def _concave_sums(
    first: Floats, second: Floats, by_own: Floats, n_theta: int, n_tiles: int
) -> Sums:
    """BLAS does half the work for a matrix times itself."""
    top, rest = np.split(by_own * np.sqrt(-second), [n_theta])
    gradient = _products(by_own[:n_theta], first[None], n_tiles)
    hessian = [-_products(top, own, n_tiles) for own in (top, rest)]
    of_theta = np.concatenate([gradient, *hessian], axis=2)
    return Sums(of_theta, np.dot(by_own[n_theta:], first), -np.dot(rest, rest.T))


def summed(linearised: Linearised, scale: Floats, n_theta: int, n_tiles: int = 1) -> Sums:
    """From weighted terms. `scale` holds the scale's columns."""
    (_, d_h, d_hh, d_r, d_rr, d_hr), by_h, by_rise = linearised
    crossed = [] if by_rise is None or d_hr is None else [(d_hr, by_rise)]
    of_theta, gradient, corner = _sums(d_h, [(d_hh, by_h), *crossed], by_h, n_theta, n_tiles)
    if by_rise is not None:
        parts = [(d_hr, by_h), (d_rr, by_rise)] if crossed else [(d_rr, by_rise)]
        own = _sums(d_r, parts, by_rise, n_theta, n_tiles)
        of_theta[:, :, : own.of_theta.shape[2]] += own.of_theta
        if len(by_rise) > n_theta:
            gradient += own.gradient
            corner += own.corner
    if len(scale):
        # h is not linear in γ: differentiating a score for θ or γ by γ multiplies it by z / 2.
        scores, gamma = row_scores(*linearised), slice(-len(scale), None)
        of_theta[:, :, gamma] += _products(scores[:n_theta], scale, n_tiles) / 2
        corner[gamma, gamma] += np.dot(scores[gamma], scale.T) / 2
    return Sums(of_theta, gradient, corner)
