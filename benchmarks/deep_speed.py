"""Training time beside pycox's DeepSurv, in one run.

Usage: python benchmarks/deep_speed.py

Needs the `deep` and `bench` extras. Every network takes the ten covariates into two layers of 32,
with batch normalisation and dropout of 0.1, and trains at a rate of 0.01 on batches of 256.
"""

from functools import partial
from itertools import product

import numpy as np
import torch
import torchtuples
from peers import best_of
from pycox.models import CoxPH
from simulate import COVARIATES, simulate

import trams
from trams.deep import DCTM, MLP, DeepSurv

EPOCHS = 20
HEADS = ("bernstein_shift", "bernstein", "DeepSurv")


def pycox_run(data, epochs: int, stops_early: bool, seed: int = 0) -> float:
    torch.manual_seed(seed)  # so that every round of timing runs the same epochs
    x = data[COVARIATES].to_numpy(np.float32)
    time, event = data[["time", "event"]].to_numpy(np.float32).T
    held = np.random.default_rng(seed).permutation(len(data)) < len(data) / 5
    network = torchtuples.practical.MLPVanilla(
        x.shape[1], [32, 32], 1, True, 0.1, output_bias=False
    )
    log = CoxPH(network, torchtuples.optim.Adam(0.01)).fit(
        x[~held],
        (time[~held], event[~held]),
        256,
        epochs,
        [torchtuples.callbacks.EarlyStopping(checkpoint_model=False, load_best=False)]
        * stops_early,
        verbose=False,
        val_data=(x[held], (time[held], event[held])),
    )
    return len(log.to_pandas())


def network(epochs: int, stops_early: bool, kind=DCTM, **options):
    return kind(
        f"Surv(time, event) ~ {' + '.join(COVARIATES)}",
        encoder=MLP((32, 32), 0.1, batch_norm=True, ramps=False),
        batch_size=256,
        learning_rate=0.01,
        head_learning_rate=0.01,
        max_epochs=epochs,
        patience=None if stops_early else epochs + 1,
        random_state=0,
        **options,
    )


def compare_training(n_rows: int) -> None:
    data = simulate(n_rows, seed=n_rows)
    runs = {
        ("pycox", EPOCHS): partial(pycox_run, data, EPOCHS, False),
        ("pycox", 1): partial(pycox_run, data, 1, False),
        ("pycox", "early"): lambda: sum(pycox_run(data, 300, True, seed) for seed in range(3)),
        ("ten", EPOCHS): partial(trams.Ensemble(network(EPOCHS, False), random_state=0).fit, data),
        ("ten", "early"): partial(trams.Ensemble(network(300, True), random_state=0).fit, data),
    }
    for head, epochs in product(HEADS, (EPOCHS, 1)):
        options = {"kind": DeepSurv} if head == "DeepSurv" else {"head": head}
        runs[head, epochs] = partial(network(epochs, False, **options).fit, data)
    # In turns, so that a slow spell of the machine meets all of them.
    rounds = [{name: best_of(1, run)[0] for name, run in runs.items()} for _ in range(5)]
    best = {name: min(times[name] for times in rounds) for name in runs}

    epoch = {
        name: (best[name, EPOCHS] - best[name, 1]) / (EPOCHS - 1) for name in ("pycox", *HEADS)
    }
    print(f"\n{n_rows:,} rows. pycox: {1e3 * epoch['pycox']:.1f} ms an epoch, with its validation")
    for head in HEADS:
        print(f"{head}: an epoch takes {epoch[head] / epoch['pycox']:.2f} of pycox's")
    for length, n_runs in ((EPOCHS, 1), ("early", 3)):
        ten_runs = 10 * best["pycox", length] / n_runs
        print(
            f"ten members, stopping at {length}: {best['ten', length] / ten_runs:.2f} of ten runs"
        )


if __name__ == "__main__":
    for size in (1_500, 10_000, 50_000):
        compare_training(size)
