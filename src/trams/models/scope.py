"""What a fit needs from all of its rows. Here they are in memory."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from trams.core.arrays import Bools, Floats
from trams.core.axes import Axis
from trams.core.domain import Domain
from trams.core.estimation import Estimate, estimate
from trams.core.predictor import Predictor, Sample
from trams.core.response import Response
from trams.data.encoder import Encoder, are_whole
from trams.data.response import to_response
from trams.data.rows import Rows
from trams.inference.covariance import count_groups, score_covariance
from trams.models.collinearity import Moments
from trams.models.random_effects import independent_units
from trams.models.spec import Spec


@dataclass(frozen=True)
class Encoding:
    """What turns rows into a sample."""

    domain: Domain
    axis: Axis
    encoder: Encoder
    as_strata: bool

    def sample(self, rows: Rows, weights: Floats | None) -> Sample:
        response = to_response(rows.outcome, self.domain, self.axis, rows.table)
        return Sample(response, self.encoder.encode(rows.table, self.as_strata)[0], weights)


class Scope:
    """`rows` are those from which the terms, the basis and the start are learned."""

    def __init__(self, spec: Spec, rows: Rows) -> None:
        self.spec, self.rows = spec, rows
        self.weights = working_weights(rows.weights, spec.weight_type)
        self.total_weight = None if rows.weights is None else float(rows.weights.sum())

    def moments(self, encoding: Encoding, sample: Sample) -> Moments:
        covariates = sample.covariates
        return Moments.of(covariates.columns, sample.weights, covariates.stratum)

    def estimate(
        self,
        encoding: Encoding,
        predictor: Predictor,
        sample: Sample,
        start: Floats,
        free: Bools,
        smoothing: float | None,
        ridge: Floats | None,
    ) -> Estimate:
        max_iter = self.spec.max_iter
        return estimate(
            predictor, sample, start, free, smoothing=smoothing, max_iter=max_iter, ridge=ridge
        )

    def row_counts(self, sample: Sample, domain: Domain) -> dict[str, int]:
        return dict(count_rows(sample.response, domain, self.rows))

    def meat(self, result: Estimate, n_coefficients: int) -> tuple[Floats, int | None]:
        """The sandwich's, and the number of clusters if there are any."""
        sample = result.likelihood.sample
        units = independent_units(sample.covariates.groupings, self.rows.groups)
        n_groups = None if units is None else count_groups(units, n_coefficients)
        scores = result.likelihood.scores(result.solution.params)
        return score_covariance(scores, sample.weights, units), n_groups


def count_as_rows(weight_type: str | None, is_whole: bool) -> bool:
    return weight_type == "frequency" or (weight_type is None and is_whole)


def working_weights(weights: Floats | None, weight_type: str | None) -> Floats | None:
    """Weights that add up to the amount of information, which sets how flexible the fit is."""
    if weights is None or count_as_rows(weight_type, are_whole(weights)):
        return weights
    relative = weights / weights.max()
    return relative * (relative.sum() / (relative @ relative))  # Kish's effective sample size


def count_rows(response: Response, domain: Domain, rows: Rows) -> Counter[str]:
    counts = Counter(used=len(response))
    if not domain.is_discrete:
        counts.update({kind.value: len(found) for kind, found in response.observed.by_kind.items()})
        counts["uninformative"] = 2 * len(response) - counts.total()
    if response.truncation is not None:
        counts["left-truncated"] = int(np.isfinite(response.truncation.lower).sum())
        counts["right-truncated"] = int(np.isfinite(response.truncation.upper).sum())
    counts["missing"] = rows.n_missing
    counts["zero weight"] = len(rows.index) - len(response) - rows.n_missing
    return +counts
