"""`trams fit`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from trams.cli import options
from trams.cli.cluster import partitions_in, working_on
from trams.cli.estimators import LEARNERS, MODELS, columns_of, estimator_of
from trams.cli.files import check_target, format_of, read_rows, write
from trams.cli.options import Text
from trams.core.errors import InputError, check_level

_Range = tuple[float, float] | None
_Texts = list[str] | None


def _help(text: str, metavar: str | None = None) -> Any:
    return Option(help=text, metavar=metavar)


def fit(
    context: Context,
    file: options.TableFile,
    formulas: Annotated[
        list[str],
        Argument(
            metavar="FORMULA...",
            help="response | interacting ~ shift | scale. Several are fitted jointly.",
        ),
    ],
    model: Annotated[str, Option("--model", "-m", metavar="NAME", help=", ".join(MODELS) + ".")],
    save: Annotated[
        Path | None, Option("--save", "--output", "-o", help="Write the model to this file.")
    ] = None,
    report: Annotated[
        Path | None, _help("Write a page with curves and checks to this HTML file.")
    ] = None,
    form: Annotated[str, Option("--format", metavar="NAME", help="text, csv or json.")] = "text",
    by: options.By = None,
    times: options.Times = None,
    level: options.Level = 0.95,
    weights: options.Weights = None,
    weight_type: Annotated[Text, _help("frequency or sampling.", "NAME")] = None,
    groups: options.Groups = None,
    link: Annotated[Text, _help("probit, logit, cloglog, loglog or cauchit.", "NAME")] = None,
    dist: Annotated[
        Text,
        _help(
            "For survreg: weibull (the default), exponential, rayleigh, lognormal, loglogistic, "
            "gaussian or logistic.",
            "NAME",
        ),
    ] = None,
    sign: Annotated[Text, _help("For general: the shift's sign.", "+|-")] = None,
    basis: Annotated[Text, _help("default, bernstein, linear, log or ordinal.", "NAME")] = None,
    order: Annotated[int | None, _help("The Bernstein basis's degree.")] = None,
    support: Annotated[_Range, _help("The Bernstein basis's span.", "A B")] = None,
    log_first: Annotated[bool, Option("--log-first", help="Build the basis in log y.")] = False,
    smoothing: Annotated[float | None, _help("The default basis's penalty.")] = None,
    bounds: Annotated[_Range, _help("The response's range; an end may be inf.", "A B")] = None,
    center: Annotated[bool, _help("With a scale part, centre the shift's columns.")] = True,
    fixed: Annotated[_Texts, _help("Hold a parameter; repeatable.", "NAME=VALUE")] = None,
    max_iter: Annotated[int | None, _help("The most Newton steps.")] = None,
    nodes: Annotated[int | None, _help("For random effects: quadrature nodes.")] = None,
    correlation: Annotated[Text, _help("For several outcomes: its terms.", "TERMS")] = None,
    censored: Annotated[
        Text, _help("Fit competing risks; this status is censored.", "VALUE")
    ] = None,
    learner: Annotated[Text, _help(", ".join(LEARNERS) + ".", "NAME")] = None,
    features: Annotated[Text, _help("The columns that the learner may use.", "A,B")] = None,
    base_learner: Annotated[Text, _help("For boosting: linear, spline or tree.", "NAME")] = None,
    trees: Annotated[int | None, _help("For a forest: how many trees.")] = None,
    steps: Annotated[int | None, _help("For boosting; left out, validation chooses them.")] = None,
    min_leaf: Annotated[int | None, _help("The fewest rows in a leaf.")] = None,
    max_depth: Annotated[int | None, _help("The most splits above a leaf.")] = None,
    alpha: Annotated[float | None, _help("A penalty's strength, or a tree's test level.")] = None,
    l1_ratio: Annotated[float | None, _help("For an elastic net: the lasso's share.")] = None,
    unpenalised: Annotated[Text, _help("Terms that the penalty leaves free.", "A,B")] = None,
    head: Annotated[Text, _help("For dctm: the head; bernstein if left out.", "NAME")] = None,
    linear: Annotated[Text, _help("Terms that stay linear beside a network.", "TERMS")] = None,
    epochs: Annotated[int | None, _help("For a network: the most epochs.")] = None,
    pretrained: Annotated[_Texts, _help("A text or image column's encoder.", "COLUMN=NAME")] = None,
    ensemble: Annotated[int | None, _help("Average this many fits to bootstrap samples.")] = None,
    conformal: Annotated[
        bool, Option("--conformal", help="Hold rows out to calibrate `predict --interval`.")
    ] = False,
    settings: Annotated[
        _Texts, Option("--set", metavar="NAME=VALUE", help="Any other option of the Python class.")
    ] = None,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    table: options.TableName = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    labels: options.Labels = True,
) -> None:
    """Fit a model to a table and print its summary.

    \b
    Examples:
      trams fit trial.csv "Surv(time, event) ~ arm + age" --model coxph --save cox.trams
      trams fit export.xlsx "Surv(days(start, end), died) ~ arm + (1 | centre)" -m coxph
      trams fit wine.csv "rating ~ temp + contact" -m polr --report wine.html
      trams fit trial.csv "Surv(time, event) ~ arm" -m coxph --learner tree --features age,stage
      trams fit genes.parquet "Surv(time, event) ~ . - id" -m coxph --learner lasso
      trams fit trial.csv "Surv(time, cause) ~ arm" -m coxph --censored 0
      trams fit trial.csv "Surv(time, event) ~ age + scan" -m dctm --ensemble 10
    """
    from trams.data.formula import parse_formula
    from trams.display.exports import summary_as
    from trams.models.estimator import LinearEstimator

    form = format_of(form, None, "text")
    check_level(level)
    check_target(save, file)
    check_target(report, file)
    if save and report and save.resolve() == report.resolve():
        raise InputError("--save and --report name the same file. Choose another name for one.")
    if (by or times) and not report:
        raise InputError("--by and --times belong to --report.")
    tabulated, estimator = options.to_numbers(times, "--times"), estimator_of(context.params)
    is_named = isinstance(estimator, LinearEstimator)
    if weights and not weight_type and "dctm" not in model.lower() and "deep" not in model.lower():
        raise InputError(
            "Say what the weights mean: --weight-type frequency if they count identical rows, or "
            "--weight-type sampling if they are survey or inverse-probability weights."
        )
    if groups and weight_type != "sampling" and is_named:
        raise InputError("--groups clusters sandwich errors, so it needs --weight-type sampling.")
    named, codes = columns_of(estimator)
    if file.is_dir() and is_named and not parse_formula(formulas[0]).random:
        if report:
            raise InputError(
                "A report needs the rows in memory. Run `trams report --validate` on a sample."
            )
        rows = partitions_in(file, [*named, weights, groups])
    else:
        rows = read_rows(context.params, [*named, weights, groups, by], as_codes=[*codes, groups])
    with working_on(scheduler):
        estimator.fit(rows, sample_weight=weights, groups=groups)
    summary = summary_as(form, estimator._summary_at(level))
    if save:
        estimator.save(save)
    write(summary, None)
    if report:
        data, confidence = (None, {"level": level}) if is_named else (rows, {})
        estimator.report(report, data, by=by, times=tabulated, **confidence)
