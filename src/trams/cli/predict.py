"""`trams predict` and `trams simulate`."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

from typer import Context, Option

from trams.cli import options
from trams.cli.cluster import partitions_in, working_on, write_partitions
from trams.cli.files import format_of, load_model, read_for, with_kept, write_table
from trams.cli.options import to_number
from trams.core.errors import InputError

_METHODS = ("quantile", "cdf", "sf", "pdf", "hazard", "cumhazard", "restricted_mean", "incidence")
_Values = list[str] | None


def _at(what: str, metavar: str = "Y,...") -> Any:
    return Option(metavar=metavar, help=what)


def predict(
    context: Context,
    model: options.ModelFile,
    file: options.TableFile,
    quantile: Annotated[_Values, _at("Quantiles.", metavar="P,...")] = None,
    cdf: Annotated[_Values, _at("P(Y <= y) at these values.")] = None,
    sf: Annotated[_Values, _at("P(Y > y), the survival probability.")] = None,
    pdf: Annotated[_Values, _at("The density; for levels and counts, P(Y = y).")] = None,
    hazard: Annotated[_Values, _at("The hazard.")] = None,
    cumhazard: Annotated[_Values, _at("The cumulative hazard.")] = None,
    restricted_mean: Annotated[_Values, _at("The mean of min(Y, y).")] = None,
    incidence: Annotated[_Values, _at("For competing risks: each cause's incidence.")] = None,
    mean: Annotated[bool, Option("--mean", help="The mean.")] = False,
    interval: Annotated[float | None, _at("For a conformal model: its interval.", "LEVEL")] = None,
    outcome: Annotated[options.Text, _at("Of several outcomes, only this one.", "NAME")] = None,
    paths: Annotated[
        options.Text, _at("Rows are episodes of this column's subjects: a line for each.", "COLUMN")
    ] = None,
    effects: options.Effects = None,
    keep: options.Keep = None,
    scheduler: options.Scheduler = None,
    output: options.Output = None,
    form: options.Format = None,
    table: options.TableName = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    labels: options.Labels = True,
) -> None:
    """Write each row's median, and whatever else is asked.

    The last column names the values that lie beyond the training data.

    \b
    Examples:
      trams predict cox.trams patients.csv --sf 365,1095 --keep id -o survival.csv
      trams predict bmi.trams pupils.csv --quantile 0.05,0.95 --mean --format json
      trams predict causes.trams patients.csv --incidence 60,120
    """
    import numpy as np

    from trams.models.partitioned.prediction import by_partition

    if file.is_dir() and (output is None or output.suffix or form or paths):
        raise InputError(
            "A folder's predictions go to a new folder of Parquet files: -o NAME, no ending."
        )
    if file.is_dir() and output and output.exists():
        raise InputError(f"{output} already exists. Remove it, or give -o another name.")
    form, estimator = format_of(form, output, "csv", file, model), load_model(model, effects)
    if interval is not None and (paths or not hasattr(estimator, "predict_interval")):
        raise InputError("--interval needs a model from `trams fit --conformal`. Use --quantile.")
    is_joint = hasattr(estimator, "margins_")
    if (outcome and not is_joint) or (paths and is_joint):
        raise InputError(
            "--outcome is for a model of several outcomes, and --paths for one of one."
        )
    keep = list(dict.fromkeys([*filter(None, [paths]), *(keep or ())]))
    asked = dict(context.params)
    with working_on(scheduler):
        if output and file.is_dir():
            of_part = partial(_of_partition, asked=asked, keep=keep)
            frame = partitions_in(file, [*estimator._columns.variables, *keep])
            write_partitions(by_partition(estimator, frame, of_part), output)
            return
        data = read_for(estimator, asked, keep=keep)
        results = _results(estimator, data, asked)
    rows = np.flatnonzero(~data[paths].duplicated()) if paths else np.arange(len(data))
    write_table(with_kept(results, rows, data, keep), form, output)


def _of_partition(estimator: Any, part: Any, asked: dict[str, Any], keep: list[str]) -> Any:
    import numpy as np

    results = _results(estimator, part, asked).astype({"extrapolated": "string"})
    return with_kept(results, np.arange(len(part)), part, keep).drop(columns="row")


def _results(estimator: Any, data: Any, asked: dict[str, Any]) -> Any:
    import numpy as np
    import pandas as pd

    paths, outcome, interval = asked["paths"], asked["outcome"], asked["interval"]
    found = estimator.predict_path(data, paths) if paths else estimator.predict_distribution(data)
    by_prefix = {"": found}
    if hasattr(found, "marginal"):
        by_prefix = {
            f"{name}: ": found.marginal(name) for name in ([outcome] if outcome else found.names)
        }
    columns, beyond = {}, np.full(len(found), "", dtype=object)
    for prefix, distribution in by_prefix.items():
        for name, values, flags in _predictions(distribution, asked):
            columns[prefix + name] = values
            beyond[flags & pd.notna(values)] += f"{prefix}{name} "
    if interval is not None:
        columns |= (
            estimator.predict_interval(data, interval).reset_index(drop=True).to_dict("series")
        )
    return pd.DataFrame(columns | {"extrapolated": [names.strip() for names in beyond]})


def _predictions(distribution: Any, asked: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Each with its name, and whether it is extrapolated."""
    requests = [("median", "quantile", 0.5)] + [
        (f"{method}({text})", method, _value(text, method, distribution))
        for method in _METHODS
        for text in _items(asked[method] or [], distribution)
    ]
    for name, method, at in requests:
        if method == "incidence":
            for cause in distribution.domain.causes or distribution.domain.cause_code(None):
                values = distribution.incidence(at, cause)
                yield f"{name[:-1]}, {cause})", values, distribution.extrapolated(at)
            continue
        values = getattr(distribution, method)(at)
        yield (
            name,
            values,
            distribution.extrapolated(values if method == "quantile" else at, paired=True),
        )
    if asked["mean"]:
        values = distribution.mean()
        yield "mean", values, distribution.extrapolated(values, paired=True)


def _items(lists: list[str], distribution: Any) -> list[str]:
    """Split at commas, unless the whole is a level that has one."""
    levels = distribution.domain.levels
    items = (item for text in lists for item in ([text] if text in levels else text.split(",")))
    return list(dict.fromkeys(item.strip() for item in items))


def _value(text: str, method: str, distribution: Any) -> Any:
    domain = distribution.domain
    if method in ("quantile", "restricted_mean"):
        return to_number(text, f"--{method.replace('_', '-')}")
    levels = {str(level): level for level in domain.levels}
    if text in levels or domain.level_values is None:
        return levels.get(text, text)
    return to_number(text, f"--{method}")


def simulate(
    context: Context,
    model: options.ModelFile,
    file: options.TableFile,
    draws: Annotated[int, Option(help="How many for each row.")] = 1,
    follow_up: Annotated[
        float | None, Option(metavar="TIME", help="Censor later draws here, and mark the events.")
    ] = None,
    seed: options.Seed = None,
    effects: options.Effects = None,
    keep: options.Keep = None,
    output: options.Output = None,
    form: options.Format = None,
    table: options.TableName = None,
    encoding: options.Encoding = None,
    decimal: options.Decimal = None,
    labels: options.Labels = True,
) -> None:
    """Draw new responses for the rows of a table.

    \b
    Examples:
      trams simulate cox.trams patients.csv --draws 100 --follow-up 1825 --keep arm -o trials.csv
    """
    form, estimator = format_of(form, output, "csv", file, model), load_model(model, effects)
    keep = list(dict.fromkeys(keep or ()))
    data = read_for(estimator, context.params, keep=keep)
    drawn = estimator.simulate(data, draws, seed or 0, follow_up=follow_up)
    rows, numbers = (drawn.index.get_level_values(level).to_numpy() for level in (0, 1))
    drawn.insert(0, "draw", numbers + 1, allow_duplicates=True)
    write_table(with_kept(drawn, rows, data, keep), form, output)
