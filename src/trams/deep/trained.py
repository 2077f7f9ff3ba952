"""A trained network as plain data, and a table as its inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from trams.core.arrays import Floats
from trams.data.table import Table
from trams.deep.branches import Branch
from trams.deep.network import Inputs
from trams.models.fitted import Fitted
from trams.models.model import Columns


@dataclass(frozen=True, eq=False)
class Trained:
    columns: Columns
    baseline: Fitted  # the maximum-likelihood model of the linear terms alone
    branches: tuple[Branch, ...]
    weights: bytes  # safetensors
    history: Floats
    epoch: int  # whose weights were kept
    effects: Floats | None = None  # the linear terms' coefficients, and their errors
    refitted: Fitted | None = None  # DeepSurv's baseline, given the network


def inputs_of(baseline: Fitted, branches: Sequence[Branch], table: Table) -> Inputs:
    """A row that lacks a linear term or an offset gets NaN there."""
    encoder, shift = baseline.encoder, baseline.predictor.shift
    linear = np.empty((len(table), 0))
    if encoder.variables:
        rows = np.flatnonzero(table.complete(encoder.variables))
        covariates = encoder.encode(table.take(encoder.variables, rows), as_strata=True)[0]
        columns = np.zeros((len(shift) + 1, len(rows)))
        shift.gather(covariates.shift, np.arange(len(rows)), columns[:-1])
        columns[-1] += 0 if covariates.offset is None else covariates.offset
        linear = np.full((len(table), len(columns)), np.nan)
        linear[rows] = columns.T
    return Inputs([branch.source(table) for branch in branches], torch.from_numpy(linear).float())
