"""From a fit without random effects to one with them, with enough nodes for its integrals."""

import numpy as np

from trams.core.arrays import Bools, Floats
from trams.core.estimation import Estimate, refine, settle
from trams.core.mixed.likelihood import MixedLikelihood
from trams.core.predictor import Predictor, Sample

# Nodes along each effect, by the effects of a group. With more effects there is one node.
_LADDERS = {1: (9, 17, 33, 65, 129), 2: (5, 9, 15, 25), 3: (4, 6, 9), 4: (3, 5), 5: (3, 4)}
_ACCURACY = 1e-4  # of the log-likelihood
_ACCURACY_PER_GROUP = 1e-6
_FIRST_SPREAD = 0.7
_MOST_DIFFERENCED = 200  # parameters; past it the determinant's small curvature is left out


def mixed_estimate(
    plain: Estimate, free: Bools, smoothing: float | None, n_nodes: int | None, max_iter: int
) -> tuple[Estimate, Bools]:
    """The estimate, and which of its parameters are free."""
    predictor, sample = plain.likelihood.predictor, plain.likelihood.sample
    groupings = sample.covariates.groupings
    factors = [np.eye(len(own.pattern))[own.pattern] * _FIRST_SPREAD for own in groupings]
    start: Floats = np.concatenate([plain.solution.params, *factors])
    free = np.pad(free, (0, len(start) - len(free)), constant_values=True)
    tolerance = _ACCURACY + _ACCURACY_PER_GROUP * groupings[0].codes.max()

    def with_nodes(n_nodes: int) -> MixedLikelihood:
        return MixedLikelihood(predictor, sample, n_nodes).with_ridge(plain.likelihood.ridge)

    first, *finer = _ladder(predictor, sample) if n_nodes is None else (n_nodes,)
    likelihood = with_nodes(first)
    result = settle(likelihood, start, free, smoothing, max_iter)
    for better in map(with_nodes, finer):
        params = result.solution.params
        if not result.solution.convergence.converged:
            result = settle(better, start, free, smoothing, max_iter)
        elif abs(better.value(params) - likelihood.value(params)) > tolerance:
            result = refine(better, params, free, result.penalty, max_iter)
        else:
            break
        likelihood = better
    return result, free


def with_exact_hessian(result: Estimate, free: Bools, max_iter: int) -> Estimate:
    own = result.likelihood
    assert isinstance(own, MixedLikelihood)
    if own.n_nodes > 1 or _is_normal(own.predictor, own.sample) or len(free) > _MOST_DIFFERENCED:
        return result
    exact = MixedLikelihood(own.predictor, own.sample, 1, differenced=0).with_ridge(own.ridge)
    refined = refine(exact, result.solution.params, free, result.penalty, max_iter)
    return refined if refined.solution.convergence.converged else result


def _ladder(predictor: Predictor, sample: Sample) -> tuple[int, ...]:
    groupings = sample.covariates.groupings
    width = len(groupings[0].columns)
    if len(groupings) > 1 or width not in _LADDERS:
        return (1,)
    if _is_normal(predictor, sample):  # one node is exact, and three give the Hessian too
        return (3,) if width < 3 else (1,)
    return _LADDERS[width]


def _is_normal(predictor: Predictor, sample: Sample) -> bool:
    observed = sample.response.observed
    is_exact = sample.response.truncation is None and bool((observed.lower == observed.upper).all())
    return is_exact and predictor.link_name == "probit"
