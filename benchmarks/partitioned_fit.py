"""A Cox model of many rows from Parquet, on a cluster of two worker processes.

Usage: python benchmarks/partitioned_fit.py FOLDER [MILLIONS]

The folder is filled if it is new, with 96 MB for each million rows. Memory is the peak of the sum
over this process and all that it started.
"""

import sys
import threading
import time
from pathlib import Path

import dask.dataframe as dd
import psutil
from distributed import Client, LocalCluster
from simulate import COVARIATES, simulate

import trams

_FILE_ROWS = 500_000


def watch(peak: list[int], done: threading.Event) -> None:
    while not done.wait(0.05):
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        peak[0] = max(peak[0], sum(own.memory_info().rss for own in processes))


def main(folder: Path, millions: int) -> None:
    if not folder.exists():
        folder.mkdir()
        for k in range(millions * 1_000_000 // _FILE_ROWS):
            rows = simulate(_FILE_ROWS, seed=k, effects_seed=0)[[*COVARIATES, "time", "event"]]
            rows.to_parquet(folder / f"{k:04}.parquet", use_dictionary=False)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
        peak, done, start = [0], threading.Event(), time.perf_counter()
        threading.Thread(target=watch, args=(peak, done), daemon=True).start()
        model = trams.Coxph("Surv(time, event) ~ .").fit(dd.read_parquet(folder))
        done.set()
        seconds = time.perf_counter() - start
    print(model.summary())
    print(f"{model.convergence_.evaluations} evaluations, {seconds:.0f} s, {peak[0] / 1e9:.2f} GB")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 50)
