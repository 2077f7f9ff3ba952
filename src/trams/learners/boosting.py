"""Transformation boosting: of a shift, or of the whole transformation."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from trams.core.arrays import Floats
from trams.core.distribution import Distribution
from trams.core.errors import InputError, check_choice, check_count, check_jobs
from trams.core.seeds import seed_of
from trams.core.threads import thread_count, threads_from_blas
from trams.data.features import Features
from trams.data.resampling import fold_weights
from trams.data.table import Table
from trams.learners.ascent import Boosted, boost
from trams.learners.base import Learner, Problem
from trams.learners.binning import Binning
from trams.learners.boosted_trees import BoostedTrees
from trams.learners.components import components
from trams.learners.family import Family, theta_at_events
from trams.learners.stages import ShapeStage, ShiftStage, slopes_of
from trams.models.fitted import Fitted
from trams.models.model import Columns

if TYPE_CHECKING:
    from trams.display.learner_summary import LearnerSummary

_RATES = {"linear": 0.2, "spline": 0.2, "tree": 0.1}
_BINS = 254


@dataclass(frozen=True, eq=False)
class Shape:
    boosted: Boosted
    family: Family
    params: Floats


@dataclass(frozen=True, eq=False)
class Booster:
    columns: Columns
    fitted: Fitted  # with the last baseline, and the evidence of the fit without features
    features: Features
    shift: Boosted
    shape: Shape | None

    @property
    def stages(self) -> dict[str, Boosted]:
        return {"shift": self.shift} | ({"shape": self.shape.boosted} if self.shape else {})

    def check(self) -> None:
        for stage in self.stages.values():
            stage.function.check()

    def distribution(self, table: Table) -> Distribution:
        location, shape = self.shift.function.predict(table)[:, 0], self.shape
        if shape is None:
            own = self.fitted.distribution(table)
            return replace(own, shift=own.shift + location)
        values, family = shape.boosted.function.predict(table).T, shape.family
        params = np.tile(shape.params, (len(table), 1))
        params[:, 0] += values[0]
        params[:, family.slopes] = slopes_of(values, shape.params[family.slopes]).T
        return family.distribution(family.base(self.fitted, table, location), params)


@dataclass(eq=False, repr=False)
class ShiftBoosting(Learner):
    """Adds a boosted function of the features to the model's shift.

    Parameters
    ----------
    learner
        "linear" or "spline", which take one feature in each step, or LightGBM's "tree".
    n_steps, cv
        Left out, the steps are chosen on `cv` folds, and the model is the average of the folds'.
    learning_rate
        The share of each step that is taken: 0.2, or 0.1 for trees.
    max_depth, min_samples_leaf
        Of the trees.
    n_jobs, progress
        The trees' threads, by default on all cores; and whether long work shows a bar.
    """

    learner: str = "linear"
    random_state: Any = None
    _: KW_ONLY
    n_steps: int | None = None
    cv: int = 5
    learning_rate: float | None = None
    max_depth: int = 4
    min_samples_leaf: int = 10
    n_jobs: int | None = None
    progress: bool | None = None

    _kept = "booster_"
    _title: ClassVar[str] = "Shift boosting"
    _is_tame: ClassVar[bool] = False  # whether lines are flat beyond the bulk of a feature

    def _check_options_of_fit(self) -> None:
        check_choice("learner", self.learner, _RATES)
        if self.n_steps is not None:
            check_count("n_steps", self.n_steps, 0, 10**6)
        check_count("cv", self.cv, 2, 100)
        check_count("max_depth", self.max_depth, most=16)
        check_count("min_samples_leaf", self.min_samples_leaf)
        rate = self.learning_rate
        if rate is not None and not (isinstance(rate, int | float) and 0 < rate <= 1):
            raise InputError(f"learning_rate must lie above 0 and up to 1, not {rate!r}.")
        check_jobs(self.n_jobs)

    def _learn(self, problem: Problem) -> Booster:
        seed, table, weights = seed_of(self.random_state), problem.rows.table, problem.weights
        held = (
            fold_weights(problem.units, weights, self.cv, seed, problem.is_grouped)
            if self.n_steps is None
            else None
        )
        fitted = weights[None] if held is None else weights - held
        if self.learner == "tree":
            binning = Binning.learn(problem.features, table, _BINS)
            codes = binning.codes(table)

        def run(stage: Any) -> tuple[Boosted, Floats]:
            learner: Any
            if self.learner == "tree":
                options = self._tree_options(weights.mean())
                learner = BoostedTrees(
                    binning, codes, (len(fitted), stage.n_outputs), options, seed % 2**30
                )
            else:
                learner = components(
                    problem.features,
                    table,
                    fitted,
                    stage.n_outputs,
                    self.learner == "spline",
                    self._is_tame,
                )
            rate = self.learning_rate or _RATES[self.learner]
            # BLAS's threads would spin while LightGBM's want the cores.
            with threads_from_blas() if self.learner == "tree" else nullcontext():
                return boost(stage, learner, fitted, held, self.n_steps, rate, self.progress)

        stage = ShiftStage(problem)
        shift, values = run(stage)
        model = replace(problem.fitted, params=stage.params)
        return Booster(
            problem.columns,
            model,
            problem.features,
            shift,
            self._shape(problem, model, values[0], run),
        )

    def _tree_options(self, mean_weight: float) -> dict[str, Any]:
        return {
            "max_depth": self.max_depth,
            "num_leaves": 2**self.max_depth,
            "min_data_in_leaf": max(1, round(self.min_samples_leaf / mean_weight)),
            "min_data_per_group": self.min_samples_leaf,
            "num_threads": thread_count(self.n_jobs),
            "feature_fraction_bynode": 0.5,
        }

    def _shape(
        self,
        problem: Problem,
        model: Fitted,
        location: Floats,
        run: Callable[[Any], tuple[Boosted, Floats]],
    ) -> Shape | None:
        return None

    def _predict(self, table: Table) -> Distribution:
        return self._learned.distribution(table)  # type: ignore[no-any-return]

    @property
    def coef_(self) -> "pd.Series[float]":
        """Of the model's own terms, which are not penalised."""
        fitted, shape = self._learned.fitted, self._learned.shape
        values = (
            shape.family.coefficients(fitted, shape.params[None])[0]
            if shape
            else fitted.values[fitted.shift_part]
        )
        return pd.Series(values, fitted.encoder.shift.names, copy=True)

    def _coefficients(self, table: Table) -> Floats:
        return np.tile(self.coef_.to_numpy(), (len(table), 1))

    @property
    def n_steps_(self) -> int:
        """Of all stages together."""
        return sum(stage.n_steps for stage in self._learned.stages.values())

    @property
    def risk_path_(self) -> pd.DataFrame:
        """Minus the mean log-likelihood after each step of each stage."""
        columns = ["training", "validation"]
        paths = {
            name: pd.DataFrame(own.path, columns=columns)
            for name, own in self._learned.stages.items()
        }
        return pd.concat(paths, names=["stage", "step"])

    @property
    def selected_(self) -> "pd.Series[int]":
        """How often each feature that was used at all was chosen, over all folds."""
        usage = self.summary().usage
        return usage[usage > 0]

    def summary(self) -> "LearnerSummary":
        """The model, its steps, its own coefficients and the chosen features. Print it."""
        from trams.display.learner_summary import LearnerSummary

        booster, facts = self._learned, {"Learner": self.learner}
        for name, stage in booster.stages.items():
            column = int(self.n_steps is None)
            facts[name.capitalize()] = (
                f"{stage.n_steps:,} step{'s' * (stage.n_steps != 1)}; "
                f"{('training', 'held-out')[column]} loss from "
                f"{stage.path[0, column]:.4f} to {stage.path[stage.n_steps, column]:.4f}"
            )
        usage = (
            "splits" if self.learner == "tree" else "steps",
            sum(own.usage for own in booster.stages.values()),
        )
        return LearnerSummary.of(self._title, self.model, booster, facts, usage, self.coef_)


@dataclass(eq=False, repr=False, kw_only=True)
class ConditionalBoosting(ShiftBoosting):
    """Boosts the shift, and then the level, the scale and the shape of h, which keeps rising.

    `flexibility` counts the stretches of h whose slopes are set apart; 1 changes only its scale.
    The other options are those of `ShiftBoosting`, and hold for each of the two stages.
    """

    flexibility: int = 3

    _title: ClassVar[str] = "Conditional boosting"
    _is_tame: ClassVar[bool] = True

    def _check_options_of_fit(self) -> None:
        super()._check_options_of_fit()
        check_count("flexibility", self.flexibility, most=20)

    def _shape(
        self,
        problem: Problem,
        model: Fitted,
        location: Floats,
        run: Callable[[Any], tuple[Boosted, Floats]],
    ) -> Shape | None:
        events = theta_at_events(
            model.distribution(problem.rows.table), problem.sample.response, location
        )
        family = Family.of(model, self.flexibility, events)
        if not len(family.knots):  # a binary response, or a fixed slope
            return None
        stage = ShapeStage(problem, model, family, location)
        return Shape(run(stage)[0], family, stage.params)
