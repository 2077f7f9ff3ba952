import pickle
import socket
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from support import simulated

import trams
from trams.deep import DCTM, DeepSurv

DATA, FORMULA = simulated(301), "Surv(time, event) ~ x + z + group"
MODELS = [
    DCTM(FORMULA, max_epochs=4, random_state=0, validation_fraction=0),
    DeepSurv(FORMULA, max_epochs=4, random_state=0),
    trams.Ensemble(DCTM(FORMULA, max_epochs=4), 3, random_state=0),
    DCTM(FORMULA, max_epochs=2),  # with no seed, the processes must still agree with each other
]
SCRIPT = """
import os, pickle
models, data = pickle.load(open("job", "rb"))
scores = [model.fit(data).score_samples(data) for model in models]
pickle.dump(scores, open(f"scores-{os.environ['RANK']}", "wb"))
"""


@pytest.mark.parametrize(
    "launcher",
    [
        "lightning_fabric.cli --accelerator=cpu --devices=2 --main-port={}",
        "torch.distributed.run --nproc-per-node=2 --master-addr=127.0.0.1 --master-port={}",
    ],
    ids=["fabric", "torchrun"],
)
def test_two_processes_match_one(launcher, tmp_path):
    (tmp_path / "job").write_bytes(pickle.dumps((MODELS, DATA)))
    (tmp_path / "train.py").write_text(SCRIPT)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    command = [sys.executable, "-m", *launcher.format(port).split(), "train.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=240)
    assert result.returncode == 0, result.stderr
    first, second = (pickle.loads((tmp_path / f"scores-{rank}").read_bytes()) for rank in (0, 1))
    assert_allclose(first, second, atol=1e-6)
    for model, found in zip(MODELS[:3], first, strict=False):
        assert_allclose(found, clone(model).fit(DATA).score_samples(DATA), atol=1e-4)


def test_mixed_precision_changes_the_fit_only_a_little():
    full, mixed = (
        clone(MODELS[0]).set_params(precision=own).fit(DATA).score_samples(DATA)
        for own in ("full", "mixed")
    )
    assert 0 < np.abs(full - mixed).mean() < 0.01
