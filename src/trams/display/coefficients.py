"""Tables of coefficients, with their intervals and ratios."""

import numpy as np
import pandas as pd

from trams.display.text import number, p_value


@np.errstate(over="ignore")
def ratios_of(values: pd.DataFrame, sign: float) -> pd.DataFrame:
    columns = ["estimate", "lower", "upper"] if sign > 0 else ["estimate", "upper", "lower"]
    return pd.DataFrame(
        np.exp(sign * values[columns].to_numpy()), values.index, ["estimate", "lower", "upper"]
    )


def coefficient_lines(
    title: str,
    values: pd.DataFrame,
    level: float,
    ratio_name: str | None = None,
    ratios: pd.DataFrame | None = None,
    no_error: str = "fixed",
) -> list[list[str]]:
    interval = f"{100 * level:g}% CI"
    header = [title, "estimate", "SE", interval, "z", "p"]
    header += [] if ratios is None else [str(ratio_name).split(" of ")[0], interval]
    lines = [header]
    for name, row in values.iterrows():
        fixed = np.isnan(row["se"])
        line = [str(name), number(row["estimate"])]
        line += (
            [no_error, "", "", ""] if fixed else [number(row["se"]), _interval(row), *_test(row)]
        )
        if ratios is not None:
            own = ratios.loc[str(name)] if name in ratios.index else None
            line += (
                ["", ""]
                if own is None
                else [number(own["estimate"], near=1), "" if fixed else _interval(own, 1)]
            )
        lines.append(line)
    return lines


def _interval(row: "pd.Series[float]", near: float = 0) -> str:
    return f"{number(row['lower'], near)} to {number(row['upper'], near)}"


def _test(row: "pd.Series[float]") -> list[str]:
    return ["", ""] if np.isnan(row["z"]) else [f"{row['z']:.2f}", p_value(row["p"])]
