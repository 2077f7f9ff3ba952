"""Transformation models: regression for the whole distribution of an outcome."""

import importlib
from typing import TYPE_CHECKING, Any

from trams.core.errors import (
    ConvergenceError,
    FormulaError,
    InputError,
    MissingExtraError,
    ModelFileError,
    NoFiniteEstimateError,
    UnseenLevelError,
)

if TYPE_CHECKING:
    from trams import deep as deep
    from trams import metrics, plot
    from trams.core.distribution import Distribution
    from trams.data.outcome import Count, Interval, Surv
    from trams.data.reading.files import read_table
    from trams.evaluation.compare import compare
    from trams.evaluation.conformal import Conformal
    from trams.evaluation.ensemble import Ensemble
    from trams.evaluation.scoring import evaluate
    from trams.evaluation.synthetic import semi_synthetic
    from trams.inference.aalen_johansen import aalen_johansen
    from trams.inference.independence import independence_test
    from trams.inference.maxstat import maxstat_test
    from trams.inference.nonparametric import ecdf, kaplan_meier, turnbull
    from trams.learners.boosting import ConditionalBoosting, ShiftBoosting
    from trams.learners.forest import TransformationForest
    from trams.learners.penalised import ElasticNet, Lasso, Ridge
    from trams.learners.tree import TransformationTree
    from trams.models.competing import CompetingRisks
    from trams.models.likelihood_ratio import lr_test
    from trams.models.multivariate import Multivariate
    from trams.models.named import (
        BoxCox,
        Colr,
        Coxph,
        Lehmann,
        Lm,
        Polr,
        Survreg,
        TransformationModel,
    )
    from trams.storage.model_file import load

__version__ = "0.1.0"

__all__ = [
    "BoxCox",
    "Colr",
    "CompetingRisks",
    "ConditionalBoosting",
    "Conformal",
    "ConvergenceError",
    "Count",
    "Coxph",
    "Distribution",
    "ElasticNet",
    "Ensemble",
    "FormulaError",
    "InputError",
    "Interval",
    "Lasso",
    "Lehmann",
    "Lm",
    "MissingExtraError",
    "ModelFileError",
    "Multivariate",
    "NoFiniteEstimateError",
    "Polr",
    "Ridge",
    "ShiftBoosting",
    "Surv",
    "Survreg",
    "TransformationForest",
    "TransformationModel",
    "TransformationTree",
    "UnseenLevelError",
    "aalen_johansen",
    "compare",
    "ecdf",
    "evaluate",
    "independence_test",
    "kaplan_meier",
    "load",
    "lr_test",
    "maxstat_test",
    "metrics",
    "plot",
    "read_table",
    "semi_synthetic",
    "turnbull",
]

# Loaded on first use, so that `trams --help` does not wait for pandas and scikit-learn.
_HOMES = {
    "Distribution": "core.distribution",
    "Ensemble": "evaluation.ensemble",
    "compare": "evaluation.compare",
    "semi_synthetic": "evaluation.synthetic",
    "TransformationTree": "learners.tree",
    "TransformationForest": "learners.forest",
    **dict.fromkeys(("ShiftBoosting", "ConditionalBoosting"), "learners.boosting"),
    "Lasso": "learners.penalised",
    "Ridge": "learners.penalised",
    "ElasticNet": "learners.penalised",
    "Conformal": "evaluation.conformal",
    "CompetingRisks": "models.competing",
    "Multivariate": "models.multivariate",
    "aalen_johansen": "inference.aalen_johansen",
    "evaluate": "evaluation.scoring",
    "read_table": "data.reading.files",
    "load": "storage.model_file",
    "independence_test": "inference.independence",
    "maxstat_test": "inference.maxstat",
    "lr_test": "models.likelihood_ratio",
    **dict.fromkeys(("ecdf", "kaplan_meier", "turnbull"), "inference.nonparametric"),
    **dict.fromkeys(("Count", "Interval", "Surv"), "data.outcome"),
    **dict.fromkeys(
        ("BoxCox", "Colr", "Coxph", "Lehmann", "Lm", "Polr", "Survreg", "TransformationModel"),
        "models.named",
    ),
}


def __getattr__(name: str) -> Any:
    if name in ("deep", "metrics", "plot"):
        return importlib.import_module(f"trams.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'trams' has no attribute {name!r}")
    return getattr(importlib.import_module(f"trams.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
