"""A fitted model as plain data: all that predictions and summaries need, and no rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import scipy.linalg

from trams.core.arrays import Bools, Floats
from trams.core.domain import Domain
from trams.core.likelihood import Likelihood
from trams.core.links import LINKS
from trams.core.mixed.likelihood import MixedLikelihood
from trams.core.newton import Convergence
from trams.core.penalty import Roughness
from trams.core.predictor import Predictor, Sample
from trams.core.transformed import TransformedDistribution
from trams.data.encoder import Encoder
from trams.data.expressions import parse
from trams.data.response import to_response
from trams.data.rows import Rows
from trams.data.table import Table
from trams.inference.covariance import Information
from trams.models.coordinates import Coordinates, parameter_names
from trams.models.random_effects import RandomEffects
from trams.models.spec import Spec


@dataclass(frozen=True)
class LikelihoodRatio:
    """Against the same model without its free shift and scale terms."""

    statistic: float
    df: int


@dataclass(frozen=True)
class Evidence:
    """What the data said, beyond the estimates."""

    loglik: float
    penalty: float
    smoothing: float | None
    df: float  # the effective number of parameters
    information: Information
    convergence: Convergence
    row_counts: dict[str, int]
    total_weight: float | None  # None if the fit had no weights
    n_groups: int | None  # of clustered errors
    likelihood_ratio: LikelihoodRatio | None = None
    ridge: Floats | None = None  # on the parameters of smooth terms
    pressure: Floats | None = None  # the gradient that is left where constraints are active
    is_margin: bool = False  # of a joint fit, so that these rows alone have another optimum


@dataclass(frozen=True, eq=False)
class Fitted:
    spec: Spec
    response: str | None  # its source in the formula, if it has one
    response_label: str
    response_kind: str
    domain: Domain
    encoder: Encoder
    coordinates: Coordinates
    params: Floats  # in the solver's coordinates and order
    free: Bools  # in the users' order
    evidence: Evidence | None  # None if the parameters were given
    random: RandomEffects | None = None

    @property
    def predictor(self) -> Predictor:
        return self.coordinates.predictor

    @property
    def as_strata(self) -> bool:
        return self.encoder.interacting.is_strata and len(self.predictor.mixing) == 1

    @cached_property
    def names(self) -> list[str]:
        return parameter_names(self.encoder, self.domain, self.predictor.basis.size)

    @cached_property
    def values(self) -> Floats:
        """Every parameter as users see it, the fixed ones too."""
        values = self.coordinates.to_user(self.params)
        for name, value in self.spec.fixed.items():  # exactly as given, not as rounded
            values[self.names.index(name)] = value
        return values

    @property
    def free_names(self) -> list[str]:
        """Those of `params_`, which end with any of the random effects."""
        return [*compress(self.names, self.free), *(self.random.names if self.random else ())]

    @property
    def free_values(self) -> Floats:
        return np.r_[self.values[self.free], self.random.values if self.random else ()]

    @property
    def all_params(self) -> Floats:
        """The solver's, with those of the random effects."""
        return np.r_[self.params, self.random.params] if self.random else self.params

    def at(self, all_params: Floats) -> "Fitted":
        """The same model at other parameters, for which there is no evidence."""
        params, rest = np.split(all_params, [len(self.params)])
        return replace(
            self, params=params, evidence=None, random=self.random and self.random.at(rest)
        )

    def free_jacobian(self) -> Floats:
        """Of `free_values` by `all_params`."""
        own = self.coordinates.jacobian(self.params)[self.free]
        return scipy.linalg.block_diag(own, self.random.jacobian()) if self.random else own

    @property
    def penalty(self) -> Roughness | None:
        strength, predictor = self.evidence and self.evidence.smoothing, self.predictor
        return Roughness(predictor.steps, predictor.basis.anchors, strength) if strength else None

    @property
    def ridge(self) -> Floats:
        own = self.evidence and self.evidence.ridge
        return own if isinstance(own, np.ndarray) else np.zeros(len(self.params))

    def variables(self, effects: str = "predictive") -> list[str]:
        """Those that a fit reads, or predictions with these `effects`."""
        random = self.random.variables(effects) if self.random else ()
        return list(dict.fromkeys([*self.encoder.variables, *random]))

    @property
    def coefficient_names(self) -> list[str]:
        """Of β and γ."""
        return self.names[self.predictor.n_theta :]

    @property
    def coefficients(self) -> Floats:
        return self.values[self.predictor.n_theta :]

    @property
    def shift_part(self) -> slice:
        return slice(self.predictor.n_theta, self.predictor.n_theta + len(self.predictor.shift))

    @property
    def scale_part(self) -> slice:
        return slice(self.shift_part.stop, self.predictor.n_params)

    def check(self) -> None:
        """Raise unless the parts fit together, as those from a file need not."""
        factors = (factor.source for design in self.encoder.designs for factor in design.factors)
        for text in (*factors, *self.encoder.offsets, self.response or "y"):
            parse(text)
        predictor = self.predictor
        if self.random:
            self.random.check()
        if self.domain.kind == "ordinal" and not predictor.basis.axis.is_identity:
            raise ValueError("its levels have bounds")
        sizes = {len(self.names), len(self.free), len(self.values), predictor.n_params}
        if len(sizes) > 1 or not np.isfinite(self.params).all():
            raise ValueError("its parameters do not match its terms")
        if (
            predictor.steps.of(self.params).min(initial=0.0) < -1e-6
            or predictor.link_name not in LINKS
        ):
            raise ValueError("its parameters do not make a distribution")

    def distribution(self, table: Table) -> TransformedDistribution:
        """With any random effects at 0."""
        variables, n = self.encoder.variables, len(table)
        complete = table.complete(variables)
        rows = None if complete.all() else np.flatnonzero(complete)
        covariates, held = self.encoder.encode(table.take(variables, rows), self.as_strata)
        theta, *by_row = *self.predictor.row_parameters(self.params, covariates), held
        if rows is not None:
            filled = np.zeros(n, np.intp), np.full(n, np.nan), np.ones(n), np.zeros(n, bool)
            for target, values in zip(filled, by_row, strict=True):
                target[rows] = values
            by_row = list(filled)
            theta = theta if len(theta) else np.arange(float(theta.shape[1]))[None]
        predictor = self.predictor
        return TransformedDistribution(predictor.link, predictor.basis, self.domain, theta, *by_row)  # type: ignore[arg-type]

    def sample(self, rows: Rows) -> Sample:
        response = to_response(rows.outcome, self.domain, self.predictor.basis.axis, rows.table)
        covariates = self.encoder.encode(rows.table, self.as_strata)[0]
        if self.random:
            groupings = [
                design.grouping(rows.table, rows.weights) for design in self.random.designs
            ]
            covariates = replace(covariates, groupings=groupings)
        return Sample(response, covariates, rows.weights)

    def likelihood(self, sample: Sample, is_penalised: bool = False) -> Likelihood:
        """Over `all_params`. `is_penalised` puts the ridge on the smooth terms."""
        plain = (
            MixedLikelihood(self.predictor, sample, self.random.n_nodes)
            if self.random
            else Likelihood(self.predictor, sample)
        )
        return plain.with_ridge(self.ridge) if is_penalised and self.ridge.any() else plain
