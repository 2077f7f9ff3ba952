"""From the options of `trams fit` to an estimator."""

import ast
from collections.abc import Iterator, Mapping
from typing import Any

import trams
from trams.cli.options import assignment, listed, to_number
from trams.core.errors import InputError, check_choice, suggestion

MODELS = {
    name.lower(): name for name in ("Lm", "BoxCox", "Colr", "Coxph", "Lehmann", "Polr", "Survreg")
} | {"general": "TransformationModel", "dctm": "DCTM", "deepsurv": "DeepSurv"}
LEARNERS = {
    "tree": "TransformationTree",
    "forest": "TransformationForest",
    "shift-boosting": "ShiftBoosting",
    "conditional-boosting": "ConditionalBoosting",
    "lasso": "Lasso",
    "ridge": "Ridge",
    "elastic-net": "ElasticNet",
}
_OF_MODEL = {
    name: name
    for name in (
        *("link", "dist", "sign", "basis", "order", "support", "log_first", "smoothing", "bounds"),
        *("center", "fixed", "weight_type", "max_iter", "head", "linear"),
    )
} | {"nodes": "n_nodes", "epochs": "max_epochs", "pretrained": "inputs"}
_OF_LEARNER = {
    "features": "features",
    "trees": "n_estimators",
    "steps": "n_steps",
    "base_learner": "learner",
    "min_leaf": "min_samples_leaf",
    "max_depth": "max_depth",
    "alpha": "alpha",
    "l1_ratio": "l1_ratio",
    "unpenalised": "unpenalised",
}


def estimator_of(options: Mapping[str, Any]) -> Any:
    given = _given(options)
    formulas, names = list(given["formulas"]), listed(given["model"].lower())
    if len(names) not in (1, len(formulas)):
        raise InputError("Give --model one name, or one for each formula, as in coxph,polr.")
    models = [
        _model(name, text) for name, text in zip(names * len(formulas), formulas, strict=False)
    ]
    _set_flags(models, given, _OF_MODEL, given["model"])
    layers = [*models]
    if len(models) > 1:
        layers.append(trams.Multivariate(models, given.get("correlation", "~ 1")))
    elif "correlation" in given:
        raise InputError("--correlation needs a formula for each of several outcomes.")
    if learner := given.get("learner"):
        check_choice("learner", learner, LEARNERS)
        layers.append(getattr(trams, LEARNERS[learner])(layers[-1]))
        if "features" not in given and "unpenalised" not in layers[-1].get_params(deep=False):
            raise InputError(
                "Name the columns that the learner may use, as in --features age,stage."
            )
        _set_flags(layers[-1:], given, _OF_LEARNER, learner)
    for flag in () if learner else given.keys() & _OF_LEARNER.keys():
        raise InputError(f"--{flag.replace('_', '-')} belongs to --learner.")
    if "ensemble" in given:
        layers.append(trams.Ensemble(layers[-1], given["ensemble"]))
    if "censored" in given:
        layers.append(trams.CompetingRisks(layers[-1], censored=_literal(given["censored"])))
    if "conformal" in given:
        layers.append(trams.Conformal(layers[-1]))
    for layer in layers:
        shared = {"random_state": given.get("seed", 0), "n_jobs": given.get("jobs")}
        layer.set_params(**{k: v for k, v in shared.items() if k in layer.get_params(deep=False)})
    for name, value in (assignment(text, "--set") for text in given.get("settings", ())):
        known = {own: layer for layer in layers for own in layer.get_params(deep=False)}
        if name not in known:
            raise InputError(f"--set: there is no option {name!r}. {suggestion(name, known)}")
        known[name].set_params(**{name: _literal(value)})
    return layers[-1]


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value not in (None, (), [])}
    for name, usual in (("log_first", False), ("conformal", False), ("center", True)):
        if given.get(name) is usual:
            del given[name]
    if "fixed" in given:
        pairs = (assignment(text, "--fixed", from_right=True) for text in given["fixed"])
        given["fixed"] = {name: to_number(value, "--fixed") for name, value in pairs}
    if "pretrained" in given:
        pairs = (assignment(text, "--pretrained") for text in given["pretrained"])
        given["pretrained"] = {column: trams.deep.Pretrained(name) for column, name in pairs}
    return given | {
        name: listed(given[name]) for name in given.keys() & {"features", "unpenalised"}
    }


def _model(name: str, formula: str) -> Any:
    check_choice("model", name, MODELS)
    return getattr(trams.deep if name in ("dctm", "deepsurv") else trams, MODELS[name])(formula)


def _set_flags(layers: list[Any], given: dict[str, Any], flags: dict[str, str], name: str) -> None:
    for flag in given.keys() & flags.keys():
        takers = [own for own in layers if flags[flag] in own.get_params(deep=False)]
        if not takers:
            raise InputError(f"--{flag.replace('_', '-')} does not apply to a {name}.")
        for own in takers:
            own.set_params(**{flags[flag]: given[flag]})


def _literal(text: str) -> Any:
    """A number, a list, None or the like; and else the text itself."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text


def layers_of(estimator: Any) -> Iterator[Any]:
    yield estimator
    for value in estimator.get_params(deep=False).values():
        inner = value.values() if isinstance(value, Mapping) else value
        for own in inner if isinstance(value, list | tuple | Mapping) else [value]:
            if hasattr(own, "get_params"):
                yield from layers_of(own)


def columns_of(*estimators: Any) -> tuple[list[str], list[str]]:
    """The columns that they name, and those among them whose values are codes."""
    from trams.data.expressions import parse
    from trams.data.formula import parse_formula, variables_of

    named, codes = [], []
    for layer in (own for estimator in estimators for own in layers_of(estimator)):
        features = getattr(layer, "features", None)
        named += features if isinstance(features, list) else []
        if getattr(layer, "formula", None):
            formula = parse_formula(layer.formula)
            named += [
                *parse(formula.response or "1").variables,
                *formula.covariates,
                *formula.removed,
            ]
            codes += variables_of(tuple(own for own in formula.factors if own.startswith("C(")))
            codes += [name for own in formula.random for name in variables_of(own.group)]
    return named, codes
