"""All of a sample's likelihood terms side by side, for models in which rows are not independent."""

from dataclasses import dataclass

import numpy as np

from trams.core.arrays import Floats, Ints
from trams.core.likelihood import Likelihood
from trams.core.links import Link
from trams.core.response import Kind
from trams.core.row_likelihood import RowTerms, row_terms
from trams.core.tile_sums import Linearised, summed


@dataclass(frozen=True)
class DenseTerms:
    """A truncated row has two terms. The Jacobians have a line for each parameter."""

    link: Link
    n_theta: int
    runs: list[tuple[Kind, slice]]
    rows: Ints
    signs: Floats
    weights: Floats  # with their signs
    h: Floats
    rise: Floats
    by_h: Floats
    by_rise: Floats  # without a scale part, over θ alone
    scale: Floats
    log_jacobian: float

    @classmethod
    def of(cls, likelihood: Likelihood, params: Floats) -> "DenseTerms":
        predictor, blocks = likelihood.predictor, list(likelihood.arguments(params))
        parts = [(block, own, *part) for block, own in blocks for part in block.by_kind()]
        n_theta, size = predictor.n_theta, sum(len(used) for *_, used in parts)
        h, rise, signs = np.zeros((3, size))
        rows, by_h = np.zeros(size, np.intp), np.zeros((len(params), size))
        by_rise = np.zeros((len(params) if len(predictor.scale) else n_theta, size))
        scale, end = np.zeros((len(predictor.scale), size)), 0
        runs: list[tuple[Kind, slice]] = []
        for block, own, kind, used in parts:
            run, width = slice(end, end + len(used)), block.n_theta
            rows[run], signs[run], h[run] = block.rows[used], block.sign, own.h[used]
            scale[:, run] = block.scale[:, used]
            windows = block.places[used // block.tile_length, :width].T, np.arange(end, run.stop)
            by_h[windows], by_h[n_theta:, run] = np.split(own.by_h[:, used], [width])
            if own.rise is not None and own.by_rise is not None and kind is not Kind.RIGHT:
                rise[run] = own.rise[used]
                by_rise[windows], by_rise[n_theta:, run] = np.split(own.by_rise[:, used], [width])
            is_same_kind = bool(runs) and runs[-1][0] is kind
            runs.append((kind, slice(runs.pop()[1].start if is_same_kind else end, run.stop)))
            end = run.stop
        weights = likelihood.sample.weights
        signed = signs if weights is None else signs * weights[rows]
        log_jacobian = sum(block.log_jacobian for block, _ in blocks)
        link = predictor.link
        return cls(
            link, n_theta, runs, rows, signs, signed, h, rise, by_h, by_rise, scale, log_jacobian
        )

    def at(self, moves: Floats) -> RowTerms:
        """Unweighted, with h moved by each of the columns of `moves`."""
        found = np.zeros((len(RowTerms._fields), *moves.shape))
        for kind, run in self.runs:
            h, rise = self.h[run, None] + moves[run], self.rise[run, None]
            if kind is Kind.INTERVAL:
                rise = np.broadcast_to(rise, h.shape)
            for target, values in zip(found, row_terms(self.link, kind, h, rise), strict=True):
                if values is not None:
                    target[run] = values
        return RowTerms(*found)

    def summed(self, terms: RowTerms) -> tuple[Floats, Floats]:
        """The gradient and the Hessian, from one unweighted value of each derivative."""
        weighted = RowTerms(*(self.weights * own for own in terms))
        return summed(
            Linearised(weighted, self.by_h, self.by_rise), self.scale, self.n_theta
        ).dense()
