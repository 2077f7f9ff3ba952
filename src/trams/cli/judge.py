"""`trams evaluate`, `trams compare` and `trams report`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import trams
from trams.cli import options
from trams.cli.cluster import partitions_in, working_on
from trams.cli.estimators import MODELS, columns_of, estimator_of
from trams.cli.files import check_target, format_of, load_model, read_for, read_rows, write_table
from trams.core.errors import InputError

_OF_FIT_ALONE = (
    "save",
    "report",
    "by",
    "times",
    "weights",
    "groups",
    "table",
    "encoding",
    "decimal",
)


def evaluate(
    context: Context,
    model: options.ModelFile,
    file: options.TableFile,
    scores: options.Scores = None,
    times: Annotated[
        options.Text, Option(metavar="T,T", help="Add the Brier score at these.")
    ] = None,
    groups: options.Groups = None,
    effects: options.Effects = None,
    scheduler: options.Scheduler = None,
    output: options.Output = None,
    form: options.Format = None,
    table: options.TableName = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    labels: options.Labels = True,
) -> None:
    """Score a saved model on rows that it has not seen.

    \b
    Examples:
      trams evaluate cox.trams validation.csv --times 365,1825
      trams evaluate cox.trams validation.csv --scores integrated_brier_score --format json
    """
    form, estimator = format_of(form, output, "text", file, model), load_model(model, effects)
    names, at = options.listed(scores), options.to_numbers(times, "--times")
    if file.is_dir():
        data = partitions_in(file, [*estimator._columns.variables, *estimator._response_variables])
    else:
        data = read_for(estimator, context.params, groups)
    with working_on(scheduler):
        found = trams.evaluate(estimator, data, scores=names, times=at, groups=groups)
    write_table(found.reset_index(), form, output)


def compare(
    context: Context,
    file: options.TableFile,
    models: Annotated[
        list[str],
        Option(
            "--model",
            "-m",
            metavar="MODEL",
            help="A model's name with any options and formula of `trams fit`, or a saved model to "
            "fit again; repeatable.",
        ),
    ],
    formula: Annotated[
        options.Text, Argument(metavar="[FORMULA]", help="For the models that have none.")
    ] = None,
    folds: Annotated[int, Option(help="How many.")] = 5,
    groups: options.Groups = None,
    scores: options.Scores = None,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    output: options.Output = None,
    form: options.Format = None,
    table: options.TableName = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    labels: options.Labels = True,
) -> None:
    """Cross-validate several models on the same folds.

    Differences are from the first model.

    \b
    Examples:
      trams compare trial.csv "Surv(time, event) ~ arm + age" -m coxph -m "survreg --dist lognormal"
      trams compare trial.csv "y ~ age" -m colr -m "colr 'y ~ s(age)'" -m forest.trams
    """
    form = format_of(
        form, output, "text", file, *map(Path, (own for own in models if _is_file(own)))
    )
    estimators = {text: _estimator(context, text, formula) for text in models}
    named, codes = columns_of(*estimators.values())
    data = read_rows(context.params, [*named, groups], as_codes=[*codes, groups])
    with working_on(scheduler):
        found = trams.compare(
            estimators,
            data,
            cv=folds,
            groups=groups,
            scores=options.listed(scores),
            n_jobs=jobs,
            random_state=seed or 0,
        )
    write_table(found.reset_index(), form, output)


def _is_file(text: str) -> bool:
    return (text.lower().split() or [""])[0].split(",")[0] not in MODELS and "." in text


def _estimator(context: Any, text: str, formula: str | None) -> Any:
    if _is_file(text):
        return trams.load(text)
    try:
        words = shlex.split(text) or [""]
    except ValueError as error:
        raise InputError(f"Cannot read the model {text!r}: {error}.") from None
    has_formula = any("~" in word and word.strip()[0] != "~" for word in words)
    if not has_formula and formula is None:
        raise InputError(f"The model {text!r} has no formula. Give one after the file.")
    command = context.parent.command.get_command(context, "fit")
    arguments = ["--model", *words] if has_formula else [str(formula), "--model", *words]
    given = command.make_context("fit", ["-", *arguments], context.parent).params
    for name in (name for name in _OF_FIT_ALONE if given[name]):
        raise InputError(f"--{name} cannot be an option of one model in a comparison.")
    return estimator_of(given)


def report(
    context: Context,
    model: options.ModelFile,
    file: options.TableFile,
    output: Annotated[Path, Option("--output", "-o", help="The HTML file to write.")],
    validate: Annotated[
        bool, Option("--validate", help="The rows are not those that the model was fitted to.")
    ] = False,
    by: options.By = None,
    times: options.Times = None,
    title: Annotated[options.Text, Option(help="The page's heading.")] = None,
    level: options.Level = 0.95,
    weights: options.Weights = None,
    groups: options.Groups = None,
    table: options.TableName = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    labels: options.Labels = True,
) -> None:
    """Write one HTML page on a saved model and a table.

    A named model with its training rows, and their weights and groups, gets effects, curves and
    checks. Any other model, or --validate, gives scores and checks of its predictions.

    \b
    Examples:
      trams report cox.trams trial.csv --by arm --times 365,1825 -o trial.html
      trams report cox.trams other-hospital.csv --validate -o validation.html
    """
    from trams.models.estimator import LinearEstimator

    check_target(output, file, model)
    estimator, own = load_model(model), {}
    if isinstance(estimator, LinearEstimator) and not validate:
        own = {"level": level, "sample_weight": weights, "groups": groups}
    elif weights or groups:
        raise InputError("--weights and --groups are for a named model's training rows.")
    data = read_for(estimator, context.params, by, weights, groups)
    write = estimator.report if own else estimator.validation_report
    write(output, data, by=by, times=options.to_numbers(times, "--times"), title=title, **own)
