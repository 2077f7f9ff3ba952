"""The options of training, and the defaults that follow from the inputs."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import torch

from trams.core.errors import InputError, check_choice, check_count
from trams.deep.branches import Branch
from trams.deep.mlp import TableBranch
from trams.deep.optimizers import Schedule

_PAPER_RATES = 1e-3, 1e-2  # of the encoder and the head, under SGD
_HEAD_RATE = 3e-3
_LEAST_BATCHES = 4  # in an epoch, so that patience means something on small data
_MEMBERS_SLACK = 0.003  # an average gains from members that are trained a little past their best
_PATIENCE = 10
_STACK_PATIENCE = 5  # the mean loss of several members is smooth, so its turn shows sooner
_LINEAR_RATE = 3e-2
_LINEAR_STEPS = 1500


@dataclass(eq=False, repr=False, kw_only=True)
class TrainingOptions:
    """Options that are left out follow from the inputs.

    Parameters
    ----------
    optimizer
        "adamw", which also averages its recent steps, or plain "sgd" as in the paper.
    learning_rate, head_learning_rate
        Of the encoders, and of the head with the linear terms.
    weight_decay
        Of the weight matrices.
    validation_fraction, patience
        The share of rows that is held out, and the epochs to wait for a better loss on them. With
        a share of 0, training runs all of `max_epochs` while the rates fall to 0.
    device
        "auto", "cpu", "cuda" or "mps".
    precision
        "mixed" trains the encoders in bfloat16, and "full" does not. "auto" is mixed on a GPU that
        has it. The head and the likelihood keep their precision.
    checkpoint
        A folder to save to after each epoch. The same fit, started again, resumes from it.
    progress
        Whether to show a bar. Left out, it shows in a terminal or a notebook.
    """

    optimizer: str = "adamw"
    learning_rate: float | None = None
    head_learning_rate: float | None = None
    weight_decay: float = 0.0
    batch_size: int | None = None
    max_epochs: int | None = None
    validation_fraction: float | None = None
    patience: int | None = None
    device: str = "auto"
    precision: str = "auto"
    checkpoint: str | os.PathLike[str] | None = None
    progress: bool | None = None
    random_state: Any = None

    def _check_training_options(self) -> None:
        check_choice("optimizer", self.optimizer, ("adamw", "sgd"))
        check_choice("precision", self.precision, ("auto", "mixed", "full"))
        usable = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available()}
        devices = ["auto", "cpu", *(name for name, found in usable.items() if found)]
        if self.device not in devices:
            raise InputError(f"There is no device {self.device!r} here. Choose from {devices}.")
        for name, least in (("batch_size", 2), ("max_epochs", 0), ("patience", 1)):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), least)
        for name in ("learning_rate", "head_learning_rate", "weight_decay", "validation_fraction"):
            value, top = getattr(self, name), 1 if name == "validation_fraction" else math.inf
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) < top):
                raise InputError(f"{name} must be at least 0 and below {top}, not {value!r}.")

    def _held_out_share(self, branches: Sequence[Branch]) -> float:
        return _given(self.validation_fraction, 0.0 if _is_linear(branches) else 0.2)

    def _checkpoint_folder(self) -> Path | None:
        if self.checkpoint is None:
            return None
        folder = Path(self.checkpoint)
        if folder.is_file():
            raise InputError(f"checkpoint names a folder, but {folder} is a file.")
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def _schedule(
        self,
        branches: Sequence[Branch],
        n_rows: int,
        validated: bool,
        is_member: bool,
        is_stack: bool,
    ) -> Schedule:
        is_linear, sgd = _is_linear(branches), self.optimizer == "sgd"
        size = min((branch.batch_size for branch in branches), default=256)
        size = _given(self.batch_size, min(size, max(16, n_rows // _LEAST_BATCHES)))
        head_rate = _PAPER_RATES[1] if sgd else _LINEAR_RATE if is_linear else _HEAD_RATE
        steps = math.ceil(n_rows / size)
        epochs = 300 if validated else max(30, _LINEAR_STEPS // steps) if is_linear else 30
        return Schedule(
            optimizer=self.optimizer,
            encoder_rates=tuple(
                _given(self.learning_rate, _PAPER_RATES[0] if sgd else branch.learning_rate)
                for branch in branches
            ),
            head_rate=_given(self.head_learning_rate, head_rate),
            weight_decay=self.weight_decay,
            batch_size=size,
            max_epochs=_given(self.max_epochs, epochs),
            patience=_given(self.patience, _PATIENCE),
            least_patience=_given(self.patience, _STACK_PATIENCE if is_stack else _PATIENCE),
            slack=_MEMBERS_SLACK * is_member,
            anneals=not validated,
            device=self.device,
            precision=self.precision,
        )


def _given(value: Any, default: Any) -> Any:
    return default if value is None else value


def _is_linear(branches: Sequence[Branch]) -> bool:
    """Such a model is trained to its maximum likelihood, like its twin."""
    return all(isinstance(branch, TableBranch) and not branch.options.hidden for branch in branches)
