"""One adapter for each peer. Each gives its best time and its log-likelihood."""

import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from simulate import COVARIATES

TERMS = " + ".join(COVARIATES)
Timing = tuple[float, float]


def best_of(repeats: int, fit: Callable[[], float]) -> Timing:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        loglik = fit()
        times.append(time.perf_counter() - start)
    return min(times), loglik


def time_in_r(data: pd.DataFrame, setup: str, job: str, repeats: int) -> Timing:
    """R times itself, so neither its start nor the table's transfer counts."""
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder) / "table.bin"
        data.to_numpy(float).T.copy().tofile(table)
        arguments = [table, len(data), ",".join(data.columns), setup or "NULL", job, repeats]
        command = ["Rscript", Path(__file__).with_suffix(".R"), *map(str, arguments)]
        seconds, loglik = subprocess.check_output(command, text=True).split()
    return float(seconds), float(loglik)
