"""Choosing the coordinates that the solver works in, and which of them are free."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from trams.core.arrays import Bools, Floats
from trams.core.bases import Basis, LinearBasis
from trams.core.errors import InputError, suggestion
from trams.core.predictor import Predictor, Standardiser
from trams.data import limits
from trams.data.encoder import Encoder
from trams.models.collinearity import Moments, check_independent
from trams.models.coordinates import Coordinates
from trams.models.spec import Spec


@dataclass(frozen=True)
class Held:
    """Which of the users' parameters are fixed, and at what."""

    free: Bools
    values: Floats

    @classmethod
    def of(cls, spec: Spec, names: list[str], encoder: Encoder) -> "Held":
        free, values = np.ones(len(names), bool), np.zeros(len(names))
        position = {name: index for index, name in enumerate(names)} if spec.fixed else {}
        for name, value in spec.fixed.items():
            if name not in position:
                raise InputError(f"The model has no parameter {name!r}. {suggestion(name, names)}")
            free[position[name]], values[position[name]] = False, value
        if spec.slope is not None:
            constant = _constant(encoder)
            slopes = slice(1, 2 * len(constant), 2)
            if not free[slopes].all():
                raise InputError(
                    "This distribution sets the slope itself. Use dist='weibull' instead."
                )
            free[slopes], values[slopes] = False, spec.slope * constant
        return cls(free, values)


def _constant(encoder: Encoder) -> Floats:
    """The combination of the interacting columns that is 1."""
    points = encoder.interacting.points
    if not encoder.interacting.design.factors:
        return np.ones(1)
    ones = (points == 1).all(axis=0)
    if ones.any() or (points.sum(axis=1) == 1).all():
        return ones * 1.0 if ones.any() else np.ones(points.shape[1])
    sizes = np.abs(points).max(axis=0) + 1e-300
    combination = np.linalg.lstsq(points / sizes, np.ones(len(points)))[0] / sizes
    if not np.allclose(points @ combination, 1, rtol=0, atol=1e-9):
        name = encoder.interacting.design.factors[0].name
        raise InputError(
            f"{name!r} is numeric, so after `0 +` it would only multiply h. For strata write "
            f"`0 + C({name})`; for a response-varying effect leave out `0 +`."
        )
    return combination


def plain_coordinates(
    spec: Spec, encoder: Encoder, basis: Basis, shift: Standardiser, scale_spread: Floats
) -> Coordinates:
    """Coordinates whose θ is the users' own, so that any of it can be fixed."""
    points = encoder.interacting.points
    if isinstance(basis, LinearBasis):
        basis = LinearBasis(basis.axis, np.array([0.0, 1.0]))
    if not len(scale_spread):
        shift = Standardiser(0 * shift.centre, shift.spread)
    scale, identity = Standardiser(0 * scale_spread, scale_spread), np.eye(points.shape[1])
    limits.check_limit(
        "theta parameters",
        basis.size * len(identity),
        limits.THETA if len(identity) == 1 else limits.DENSE_THETA,
    )
    predictor = Predictor(spec.link, basis, spec.sign, 1, identity, points, shift, scale)
    return Coordinates(predictor, identity, _constant(encoder))


def scaled_coordinates(
    spec: Spec, encoder: Encoder, basis: Basis, every: Moments, free: Bools
) -> tuple[Coordinates, Floats]:
    """Centred and scaled coordinates, and the covariance of the free β and γ columns in them.

    `every` is of the interacting columns unless they are strata, the shift's and the scale's.
    Refuses columns that are constant or collinear.
    """
    points, n_scale = encoder.interacting.points, len(encoder.scale.names)
    constant = _constant(encoder)
    n_theta = basis.size * len(constant)
    dense = not encoder.interacting.is_strata
    limits.check_limit("theta parameters", n_theta, limits.DENSE_THETA if dense else limits.THETA)
    # One interacting column stands for the intercept, and centring takes its place.
    own = np.arange(len(constant)) != np.abs(constant).argmax()
    leading = np.flatnonzero(own & dense)
    leading_names = [
        f"{name} (interacting)"
        for name, keep in zip(encoder.interacting.design.names, own, strict=True)
        if keep and dense
    ]

    standardisers, grams, first = [], [], len(own) * dense
    places, n_shift = np.arange(first, len(every.mean)), len(every.mean) - first - n_scale
    for part, design in ((slice(n_shift), encoder.shift), (slice(n_shift, None), encoder.scale)):
        if design is encoder.scale and not n_scale:
            standardisers.append(Standardiser.identity(0))
            continue
        moments = every.take(np.concatenate([leading, places[part]]))
        checked = np.concatenate([np.ones(len(leading), bool), free[n_theta:][part]])
        has_intercept = (
            design is encoder.scale or bool(free[:n_theta].any()) or bool(n_scale and spec.center)
        )
        gram = check_independent(moments, leading_names + design.names, checked, has_intercept)
        grams.append(gram[len(leading) :, len(leading) :])
        standardisers.append(
            Standardiser(moments.mean[len(leading) :], moments.spread[len(leading) :])
        )
    shift, scale = standardisers
    if n_scale and not spec.center:
        shift = replace(shift, centre=0 * shift.centre)
    if spec.slope is not None:
        scale = replace(scale, centre=0 * scale.centre)

    if dense:
        size = len(leading)
        mixing = _whitening(moments.mean[:size], moments.covariance[:size, :size], own, constant)
        predictor = Predictor(
            spec.link, basis, spec.sign, 1, mixing, points @ mixing.T, shift, scale
        )
        by_column = mixing
    else:
        one = np.ones((1, 1))
        predictor = Predictor(spec.link, basis, spec.sign, len(points), one, one, shift, scale)
        by_column = np.linalg.inv(points.T) if len(points) > 1 else 1 / points
    gram = scipy.linalg.block_diag(*grams) if n_scale else grams[0]
    return Coordinates(predictor, by_column, constant), gram


def _whitening(mean: Floats, covariance: Floats, own: Bools, constant: Floats) -> Floats:
    """The matrix that turns the interacting columns into 1 and uncorrelated unit-variance ones."""
    selection = np.eye(len(own))[own]
    root = np.linalg.cholesky(covariance)
    return np.vstack([constant, np.linalg.solve(root, selection - np.outer(mean, constant))])
