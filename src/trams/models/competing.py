"""Competing risks, by one model for the hazard of each cause."""

import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import clone

from trams.core.arrays import Bools
from trams.core.distribution import Distribution
from trams.core.domain import Domain
from trams.core.errors import InputError, quoted
from trams.core.incidence import CompetingDistribution
from trams.data.columns import Column, Numbers, as_labels
from trams.data.formula import Formula
from trams.data.outcome import Outcome, outcome_of_argument, response_of_cause
from trams.data.response import INTERVAL_REMEDY, causes_in
from trams.data.rows import outcome_in, same_outcome
from trams.data.table import Table
from trams.models.base import Estimator
from trams.models.model import Columns

if TYPE_CHECKING:
    from trams.display.sheet import Sections


@dataclass(eq=False, repr=False)
class CompetingRisks(Estimator):
    """Cause-specific models, and the cumulative incidences that they give together.

    Parameters
    ----------
    estimator
        Any estimator of a `Surv(time, status)` whose status names each event's cause; or a mapping
        of each cause to its own estimator of that response.
    censored
        The status of a censored row, or None if no row is censored.
    """

    estimator: Any
    _: KW_ONLY
    censored: Any = 0

    @property
    def _templates(self) -> list[Any]:
        own = self.estimator
        templates = list(own.values()) if isinstance(own, Mapping) else [own]
        is_valid = (
            isinstance(e, Estimator) and not isinstance(e, CompetingRisks) for e in templates
        )
        if not templates or not all(is_valid):
            raise InputError(
                f"CompetingRisks takes a trams estimator, or one for each cause, not {own!r}."
            )
        return templates

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit each cause's model, with the events of the other causes as censored."""
        self._forget()
        table = Table.of(X)
        responses = [own._formula(table, sample_weight, groups).response for own in self._templates]
        outcome, *others = (outcome_in(table, own, y, training=True) for own in responses)
        if not all(same_outcome(outcome, other) for other in others):
            raise InputError("Every cause's estimator needs the same Surv(time, status).")
        causes = causes_in(outcome, self.censored)
        own = self.estimator
        templates = own if isinstance(own, Mapping) else dict.fromkeys(causes, own)
        if set(templates) != set(causes):
            raise InputError(
                f"The causes are {quoted(causes)}, but the estimators are for {quoted(templates)}."
            )
        models = {}
        for cause in causes:
            model, own_y = _for_cause(clone(templates[cause]), table, y, cause)
            try:
                models[cause] = model.fit(table, own_y, sample_weight, groups)
            except InputError as error:
                error.args = (f"For the cause {cause!r}: {error}".replace(INTERVAL_REMEDY, ""),)
                raise
        self.models_: dict[Any, Any] = models
        self.response_ = responses[0]
        return self

    @property
    def _models(self) -> dict[Any, Any]:
        return self._fitted_attribute("models_")  # type: ignore[no-any-return]

    @property
    def causes_(self) -> list[Any]:
        return list(self._models)

    def _predict(self, table: Table) -> CompetingDistribution:
        return self._joined(lambda model: model.predict_distribution(table))

    def _episodes(self, table: Table) -> Distribution:
        return self._joined(lambda model: model._episodes(table))

    def _joined(self, predict: Callable[[Any], Distribution]) -> CompetingDistribution:
        members = [predict(model) for model in self._models.values()]
        lowest, highest = (
            min(m.domain.lowest for m in members),
            max(m.domain.highest for m in members),
        )
        domain = Domain("continuous", (), lowest, highest, tuple(self._models), self.censored)
        return CompetingDistribution(members, domain)

    def summary(self, level: float = 0.95) -> "Sections":
        """Each cause's summary. Its hazard ratios are among those with no event so far."""
        from trams.display.sheet import Sections

        return Sections(
            "Competing risks",
            {f"Cause {cause}": model._summary_at(level) for cause, model in self._models.items()},
            ("Effects are on each cause's hazard. An incidence depends on all causes' hazards.",),
        )

    @property
    def _columns(self) -> Columns:
        parts = [model._columns for model in self._models.values()]
        return Columns.joined(self.response_, parts)

    def _formula(self, table: Table, *beside: Any) -> Formula:
        return self._templates[0]._formula(table, *beside)  # type: ignore[no-any-return]

    def _factors(self, table: Table, outcome: Outcome, groups: Any) -> tuple[list[Column], Bools]:
        found = [own._factors(table, outcome, groups) for own in self._templates]
        factors = [outcome.columns["event"], *(column for own, _ in found for column in own)]
        return factors, np.logical_or.reduce([usable for _, usable in found])

    def _options(self) -> dict[str, Any]:
        return super()._options() | {"estimator": clone(self).estimator}

    def _state(self) -> dict[str, Any]:
        return {"models_": self._models, "response_": self.response_}

    def _attach(self, modules: Mapping[str, Any]) -> None:
        for estimator in (*self._templates, *vars(self).get("models_", {}).values()):
            estimator._attach(modules)


def _for_cause(model: Any, table: Table, y: Any, cause: Any) -> tuple[Any, Outcome | None]:
    """The model and the y under which only this cause is an event."""
    source = model._formula(table).response
    if source is not None:
        for name, text in model.get_params().items():
            if name.endswith("formula"):
                text = unicodedata.normalize("NFC", text)
                model.set_params(
                    **{name: text.replace(source, response_of_cause(source, cause), 1)}
                )
        return model, None
    outcome = outcome_of_argument(y)
    status = as_labels(outcome.columns["event"])
    event = np.where(status.codes < 0, np.nan, status.recoded([cause]).codes + 1.0)
    return model, replace(outcome, columns=outcome.columns | {"event": Numbers(event, "b")})
