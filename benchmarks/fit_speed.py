"""Time and memory of every named model, beside R, lifelines and statsmodels in one run.

Usage: python benchmarks/fit_speed.py [ROWS ...]

Needs the `bench` extra, and R with the packages survival and ordinal.
"""

import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
import peers
from simulate import COVARIATES, simulate

import trams

_SLOW_PEERS_UP_TO = 100_000  # rows


@dataclass(frozen=True)
class Job:
    response: str
    columns: list[str]
    r_call: tuple[str, str]
    models: dict[str, Callable[..., Any]]
    python_peers: list[Callable[[pd.DataFrame], float]]


def _both_bases(*models: type, **bernstein: Any) -> dict[str, Callable[..., Any]]:
    given = {f"{m.__name__}, order 6": partial(m, order=6, **bernstein) for m in models}
    return given | {f"{m.__name__}, default": m for m in models}


JOBS = [
    Job(
        "y",
        ["y"],
        ("Surv(y)", "gaussian"),
        {"Lm": trams.Lm} | _both_bases(trams.BoxCox, trams.Colr, trams.Lehmann),
        [peers.statsmodels_ols],
    ),
    Job(
        "Surv(time, event)",
        ["time", "event"],
        ("Surv(time, event)", "weibull"),
        {"Survreg": trams.Survreg} | _both_bases(trams.Coxph, log_first=True),
        [peers.lifelines_weibull, peers.lifelines_spline_cox],
    ),
    Job(
        "grade",
        ["grade"],
        ("grade", "clm"),
        {"Polr": trams.Polr},
        [peers.statsmodels_ordered_logit],
    ),
]


def _fit(model: Any, *arguments: Any) -> float:
    fitted = model.fit(*arguments)
    assert fitted.se_.notna().all()  # the peers compute errors too
    return fitted.loglik_


def _peak_bytes(fit: Callable[[], float]) -> int:
    tracemalloc.start()
    fit()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _lines(job: Job, data: pd.DataFrame) -> Iterator[dict[str, Any]]:
    repeats = 20 if len(data) <= 10_000 else 5 if len(data) <= 100_000 else 2
    baseline, loglik = peers.in_r(data, *job.r_call, repeats)

    def line(name: str, seconds: float, loglik: float) -> dict[str, Any]:
        return {"fit": name, "ms": 1e3 * seconds, "x R": baseline / seconds, "loglik": loglik}

    yield line("R clm" if "clm" in job.r_call else f"R survreg, {job.r_call[1]}", baseline, loglik)
    X, y = data[COVARIATES].to_numpy().copy(), [data[name].to_numpy() for name in job.columns]
    for name, model in job.models.items():
        fit = partial(_fit, model(f"{job.response} ~ {peers.TERMS}"), data)
        on_arrays = partial(_fit, model(), X, trams.Surv(*y) if len(y) == 2 else y[0])
        yield line(name, *peers.best_of(repeats, fit)) | {
            "x R, arrays": baseline / peers.best_of(repeats, on_arrays)[0],
            "memory / table": _peak_bytes(fit) / data.memory_usage().sum(),
        }
    for peer in job.python_peers:
        if len(data) <= _SLOW_PEERS_UP_TO or peer is peers.statsmodels_ols:
            yield line(peer.__name__, *peers.best_of(2, partial(peer, data)))


def _command_line_seconds(data: pd.DataFrame) -> float:
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(f"{folder}/table.csv", index=False)
        arguments = [f"{folder}/table.csv", f"Surv(time, event) ~ {peers.TERMS}", "--model=coxph"]
        command = [sys.executable, "-m", "trams", "fit", *arguments]
        return peers.best_of(2, lambda: len(subprocess.check_output(command)))[0]


def main() -> None:
    for n_rows in map(int, sys.argv[1:] or (1_000, 10_000, 100_000, 1_000_000)):
        data = simulate(n_rows, seed=n_rows)
        lines = [line for job in JOBS for line in _lines(job, data[COVARIATES + job.columns])]
        print(f"\n{n_rows:,} rows")
        print(pd.DataFrame(lines).to_string(index=False, na_rep="", float_format="{:.2f}".format))
        print(f"trams fit --model coxph, from start to exit: {_command_line_seconds(data):.2f} s")


if __name__ == "__main__":
    main()
