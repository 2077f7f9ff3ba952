"""A cheap stand-in for a likelihood near a point where all its rows were summed."""

from dataclasses import dataclass

from trams.core.arrays import Floats
from trams.core.newton import Evaluation, Objective


@dataclass(frozen=True)
class Expansion:
    """Exact to second order. A weighted part of the rows, if given, supplies the higher orders."""

    centre: Floats
    rest: Evaluation  # at the centre, of what the part leaves
    part: Objective | None
    total_weight: float
    keeps_steps_positive = False

    @classmethod
    def of(cls, whole: Objective, part: Objective | None, centre: Floats) -> "Expansion":
        rest = whole(centre)
        if part is not None:
            value, gradient, curvature, _ = part(centre)
            rest = Evaluation.sum_of([rest, Evaluation(-value, -gradient, -curvature)])
        return cls(centre, rest, part, whole.total_weight)

    def __call__(self, params: Floats) -> Evaluation:
        value, gradient, curvature, _ = self.rest
        step = params - self.centre
        bent = curvature @ step
        rest = Evaluation(value + float((gradient - bent / 2) @ step), gradient - bent, curvature)
        return rest if self.part is None else Evaluation.sum_of([rest, self.part(params)])

    def largest_change(self, params: Floats, step: Floats) -> float:
        return 0.0
