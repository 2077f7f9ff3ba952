"""What can be asked of a fit's random effects and smooth terms."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from trams.core.errors import InputError, check_choice
from trams.models import results, smooths
from trams.models.inference_methods import InferenceMethods
from trams.models.random_effects import EFFECTS, RandomEffects


class TermMethods(InferenceMethods):
    @property
    def _random(self) -> RandomEffects:
        if self._fitted.random is None:
            raise InputError("The model has no random effects. Add a term such as (1 | centre).")
        return self._fitted.random

    def with_effects(self, effects: str) -> Self:
        """A copy whose predictions treat the random effects in another way.

        "predictive", the default, averages over what a group's training rows leave unknown of its
        effects. "conditional" takes their estimates as true. Both give a new group the "marginal"
        distribution, which is over all groups and needs no group column. "zero" is for a group
        whose effects are 0.
        """
        check_choice("effects", effects, EFFECTS)
        return self._holding(replace(self._fitted, random=replace(self._random, effects=effects)))

    def variance_components(self, level: float = 0.95) -> pd.DataFrame:
        """The random effects' standard deviations, in the units of `coef_`, and correlations."""
        return results.component_table(self._fitted, self._random, level)

    def random_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Each group's effects given its rows, in the units and sign of `coef_`."""
        random, tables = self._random, []
        for design, factor, (means, covariances) in zip(
            random.designs, random.factors(), random.moments, strict=True
        ):
            root = self._fitted.predictor.sign * design.whitening.T @ factor
            variances = np.einsum("ij,gjk,ik->gi", root, covariances, root).ravel()
            table = results.wald_table(pd.Series((means @ root.T).ravel()), variances**0.5, level)
            levels = [":".join(map(str, v)) if isinstance(v, tuple) else v for v in design.levels]
            labels = {
                "grouping": design.name,
                "group": pd.Series(levels).repeat(len(design.names)).to_numpy(),
                "term": design.names * len(levels),
            }
            tables.append(pd.DataFrame(labels).join(table.drop(columns=["z", "p"])))
        return pd.concat(tables, ignore_index=True)

    def smooth_effect(
        self,
        term: str,
        values: Any = None,
        level: float = 0.95,
        *,
        at: Any = None,
        simultaneous: bool = False,
    ) -> pd.DataFrame:
        """A smooth term's curve with its limits, in the units and sign of `coef_`.

        `term` is the term or its variable. The curve averages 0 over the training rows. `at` maps
        the variables that the term is multiplied by to their values.
        """
        return smooths.effect(self._fitted, term, values, at, level, simultaneous)
