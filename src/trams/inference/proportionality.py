"""Score tests of whether the shift's effects are the same at every value of the response.

Under the alternative a column's effect is b + c₁ g(y) + c₂ g(y)² + …, where g is about the
baseline's CDF. In a Cox model it thus varies on the log cumulative hazard, where Grambsch and
Therneau's test has it vary on the log hazard.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from trams.core.arrays import Floats, Ints
from trams.core.bases import LinearBasis
from trams.core.blocks import Block
from trams.core.likelihood import Likelihood
from trams.core.predictor import Predictor, Standardiser
from trams.core.tile_sums import Linearised, combined
from trams.inference.chi_squared import ChiSquaredTest
from trams.inference.optimum import Optimum


class _Varying(Likelihood):
    """The shift's last columns are multiplied by functions of y. Their coefficients must be 0."""

    def __init__(self, base: Likelihood, columns: Ints, shapes: Floats) -> None:
        """`shapes` holds, for each of the added columns, the θ of its function."""
        predictor, sample = base.predictor, base.sample
        every = np.r_[np.arange(len(predictor.shift)), columns]
        shift = Standardiser(predictor.shift.centre[every], predictor.shift.spread[every])
        covariates = replace(sample.covariates, shift=[sample.covariates.shift[i] for i in every])
        super().__init__(replace(predictor, shift=shift), replace(sample, covariates=covariates))
        self._shapes = shapes
        if base.ridge is not None:
            end = predictor.n_theta + len(predictor.shift)
            self.ridge = np.insert(base.ridge, end, np.zeros(len(columns)))

    def _linearise(self, block: Block, params: Floats) -> Linearised:
        terms, by_h, by_rise = super()._linearise(block, params)
        theta, end = slice(block.n_theta), len(block.design)
        shapes = self._shapes[:, block.places[:, theta]]
        added = slice(end - len(shapes), end)
        by_h, columns = by_h.copy(), block.design[added]
        by_h[added] = columns * [combined(own, by_h[theta]) for own in shapes]
        if by_rise is not None:
            by_rise = np.pad(by_rise, ((0, len(by_h) - len(by_rise)), (0, 0)))
            by_rise[added] = columns * [combined(own, by_rise[theta]) for own in shapes]
        return Linearised(terms, by_h, by_rise)


def _shapes(predictor: Predictor, params: Floats, degree: int) -> Floats:
    """(degree, θ): Legendre polynomials in each stratum's baseline CDF; or a linear h itself."""
    curves = predictor.split(params)[0] @ predictor.points.mean(axis=0)
    if isinstance(predictor.basis, LinearBasis):
        shapes = curves[None]
    else:
        with np.errstate(all="ignore"):
            cdf = np.exp(predictor.link.log_cdf(curves))
        centred = 2 * (cdf - cdf.min()) / np.ptp(cdf) - 1
        shapes = np.moveaxis(np.polynomial.legendre.legvander(centred, degree)[..., 1:], -1, 0)
    return (shapes[..., None] * predictor.constant).reshape(degree, -1)


def proportionality_tests(
    optimum: Optimum, terms: Sequence[Ints], degree: int
) -> list[ChiSquaredTest]:
    """A test for each term, given as its shift columns, and then one of all terms together."""
    predictor, columns = optimum.likelihood.predictor, np.concatenate(terms)
    shapes = np.tile(_shapes(predictor, optimum.params, degree), (len(columns), 1))
    first = predictor.n_theta + len(predictor.shift)
    varying = replace(
        optimum,
        likelihood=_Varying(optimum.likelihood, np.repeat(columns, degree), shapes),
        params=np.insert(optimum.params, first, np.zeros(len(shapes))),
        free=np.insert(optimum.free, first, np.zeros(len(shapes), bool)),
    )
    score, covariance = varying.score(varying.estimate, first + np.arange(len(shapes)))
    ends = degree * np.cumsum([0, *map(len, terms)])
    parts = [*(slice(*pair) for pair in pairwise(ends)), slice(None)]
    return [ChiSquaredTest.of("Score", score[own], covariance[own, own]) for own in parts]
