"""Training time beside pycox's DeepSurv, and concordance beside lifelines', in one run.

Usage: python benchmarks/deep_speed.py

Needs the `deep` and `bench` extras. Every network has two layers of 32, batch normalisation and
dropout of 0.1, and trains at a rate of 0.01 on batches of 256.
"""

import lifelines.utils
import numpy as np
import torchtuples
from peers import best_of
from pycox.models import CoxPH
from simulate import COVARIATES, simulate

import trams
from trams.deep import DCTM, MLP

EPOCHS = 20


def pycox_run(data, epochs: int, stops_early: bool, seed: int = 0) -> float:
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


def dctm(epochs: int, stops_early: bool, **options) -> DCTM:
    return DCTM(
        f"Surv(time, event) ~ {' + '.join(COVARIATES)}",
        encoder=MLP((32, 32), 0.1, batch_norm=True),
        batch_size=256,
        learning_rate=0.01,
        head_learning_rate=0.01,
        max_epochs=epochs,
        patience=10 if stops_early else epochs + 1,
        random_state=0,
        **options,
    )


def fit_seconds(model, data) -> float:
    return best_of(5, lambda: model.fit(data))[0]


def compare_training(n_rows: int) -> None:
    data = simulate(n_rows, seed=n_rows)
    theirs = best_of(5, lambda: pycox_run(data, EPOCHS, False))[0]
    epoch = (theirs - best_of(5, lambda: pycox_run(data, 1, False))[0]) / (EPOCHS - 1)
    print(f"\n{n_rows:,} rows. pycox: {1e3 * epoch:.1f} ms an epoch, with its validation pass")
    for head in ("bernstein_shift", "bernstein"):
        long, short = (fit_seconds(dctm(n, False, head=head), data) for n in (EPOCHS, 1))
        print(f"{head}: an epoch takes {(long - short) / (EPOCHS - 1) / epoch:.2f} of pycox's")
    ours = fit_seconds(trams.Ensemble(dctm(EPOCHS, False), random_state=0), data)
    print(f"ten members, {EPOCHS} epochs: {ours / theirs / 10:.2f} of ten pycox runs")
    theirs = best_of(2, lambda: sum(pycox_run(data, 300, True, seed) for seed in range(10)))[0]
    ours = fit_seconds(trams.Ensemble(dctm(300, True), random_state=0), data)
    print(f"ten members, stopping early: {ours / theirs:.2f} of ten pycox runs")


def compare_concordance(n_rows: int) -> None:
    data = simulate(n_rows)
    risk = data.x0.to_numpy()
    theirs, c = best_of(3, lambda: lifelines.utils.concordance_index(data.time, -risk, data.event))
    ours, own = best_of(
        5, lambda: trams.metrics.concordance(risk, trams.Surv(data.time, data.event))
    )
    print(f"\nconcordance of {n_rows:,} rows: {1e3 * ours:.0f} ms, {theirs / ours:.0f} x lifelines")
    print(f"{own:.8f} and {c:.8f}")


if __name__ == "__main__":
    for size in (1_500, 10_000, 50_000):
        compare_training(size)
    compare_concordance(100_000)
