"""`trams fit`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import trams
from trams.cli import learners
from trams.cli.options import Decimal, Encoding, TableFile, check_target, to_number
from trams.core.errors import InputError, check_choice

_MODELS = {
    name.lower(): name for name in ("Lm", "BoxCox", "Colr", "Coxph", "Lehmann", "Polr", "Survreg")
} | {"general": "TransformationModel"}

_Text = str | None
_Range = tuple[float, float] | None


def fit(
    file: TableFile,
    formula: Annotated[
        str, Argument(metavar="FORMULA", help="response | interacting ~ shift | scale")
    ],
    model: Annotated[str, Option("--model", "-m", metavar="NAME", help=", ".join(_MODELS) + ".")],
    save: Annotated[
        Path | None, Option("--save", "--output", "-o", help="Write the model to this file.")
    ] = None,
    report: Annotated[
        Path | None, Option(help="Write a page with effects, curves and checks to this HTML file.")
    ] = None,
    by: Annotated[
        _Text,
        Option(metavar="COLUMN", help="The variable whose values the report's curves compare."),
    ] = None,
    times: Annotated[
        _Text, Option(metavar="T,T", help="The response's values for the report's table.")
    ] = None,
    link: Annotated[
        _Text, Option(help="For polr and general: probit, logit, cloglog, loglog or cauchit.")
    ] = None,
    dist: Annotated[
        _Text,
        Option(
            help="For survreg: weibull (the default), exponential, rayleigh, lognormal, "
            "loglogistic, gaussian or logistic."
        ),
    ] = None,
    sign: Annotated[_Text, Option(help="For general: the shift's sign, + or -.")] = None,
    basis: Annotated[_Text, Option(help="default, bernstein, linear, log or ordinal.")] = None,
    order: Annotated[int | None, Option(help="The Bernstein basis's degree.")] = None,
    support: Annotated[_Range, Option(metavar="A B", help="The Bernstein basis's span.")] = None,
    log_first: Annotated[bool, Option("--log-first", help="Build the basis in log y.")] = False,
    smoothing: Annotated[float | None, Option(help="The default basis's penalty.")] = None,
    bounds: Annotated[
        _Range, Option(metavar="A B", help="The response's range; an end may be inf.")
    ] = None,
    center: Annotated[bool, Option(help="With a scale part, centre the shift's columns.")] = True,
    fixed: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Hold a parameter; repeatable.")
    ] = None,
    weights: Annotated[_Text, Option(metavar="COLUMN", help="The rows' weights.")] = None,
    weight_type: Annotated[_Text, Option(help="frequency or sampling.")] = None,
    groups: Annotated[
        _Text, Option(metavar="COLUMN", help="Clusters, for errors under sampling weights.")
    ] = None,
    level: Annotated[float, Option(help="The confidence level.")] = 0.95,
    max_iter: Annotated[int | None, Option(help="The most Newton steps.")] = None,
    learner: learners.Learner = None,
    features: learners.Features = None,
    base_learner: learners.BaseLearner = None,
    trees: learners.Trees = None,
    steps: learners.Steps = None,
    min_leaf: learners.MinLeaf = None,
    max_depth: learners.MaxDepth = None,
    seed: learners.Seed = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
) -> None:
    """Fit a model to a table and print its summary.

    \b
    Examples:
      trams fit trial.csv "Surv(time, event) ~ arm + age" --model coxph --save cox.trams
      trams fit wine.csv "rating ~ temp + contact" --model polr --report wine.html
      trams fit trial.csv "Surv(time, event) ~ arm" -m coxph --learner tree --features age,stage
    """
    from trams.data.expressions import parse
    from trams.data.files import read_text_table
    from trams.data.formula import parse_formula

    check_choice("model", model.lower(), _MODELS)
    check_target(save, file)
    check_target(report, file)
    if save and report and save.resolve() == report.resolve():
        raise InputError("--save and --report name the same file. Choose another name for one.")
    if (by or times) and not report:
        raise InputError("--by and --times belong to --report.")
    tabulated = times and [to_number(text, "--times") for text in times.split(",")]
    if weights and not weight_type:
        raise InputError(
            "Say what the weights mean: --weight-type frequency if they count identical rows, or "
            "--weight-type sampling if they are survey or inverse-probability weights."
        )
    if learner and report:
        raise InputError("--report is for a model without --learner.")
    if groups and weight_type != "sampling" and not learner:
        raise InputError("--groups clusters sandwich errors, so it needs --weight-type sampling.")
    options: dict[str, Any] = {
        "link": link,
        "dist": dist,
        "sign": sign,
        "basis": basis,
        "order": order,
        "support": support,
        "log_first": log_first or None,
        "smoothing": smoothing,
        "bounds": bounds,
        "center": center,
        "fixed": fixed and dict(map(_assignment, fixed)),
        "weight_type": weight_type,
        "max_iter": max_iter,
    }
    given = {name: value for name, value in options.items() if value is not None}
    estimator = getattr(trams, _MODELS[model.lower()])(formula, **given)

    names = [name.strip() for name in (features or "").split(",") if name.strip()]
    sizes = {"trees": trees, "steps": steps, "min_leaf": min_leaf, "max_depth": max_depth}
    estimator = learners.around(
        estimator, learner, names, base_learner=base_learner, seed=seed, **sizes
    )

    parsed = parse_formula(formula)
    response = parse(parsed.response).variables if parsed.response else ()
    wanted = [
        *response,
        *parsed.covariates,
        *parsed.removed,
        *names,
        *filter(None, (weights, groups)),
    ]
    table = read_text_table(file, wanted=wanted, encoding=encoding, decimal=decimal)
    estimator.fit(table, sample_weight=weights, groups=groups)
    summary = estimator.summary() if learner else estimator.summary(level)
    if save:
        estimator.save(save)
    print(summary, flush=True)
    if report:
        estimator.report(report, by=by, times=tabulated, level=level)


def _assignment(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    if not name:
        raise InputError(f"Write --fixed as NAME=VALUE, such as age=0.5, not {text!r}.")
    return name.strip(), to_number(value, "--fixed")
