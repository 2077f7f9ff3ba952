"""A table made ready for training."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trams.core.arrays import Floats
from trams.core.response import Response
from trams.data.rows import Rows
from trams.data.table import Table
from trams.deep.branches import Branch
from trams.deep.layout import Layout
from trams.deep.network import Inputs
from trams.models.fitted import Fitted
from trams.models.model import Columns


@dataclass(frozen=True)
class Problem:
    """All that the members of an ensemble share."""

    layout: Layout
    table: Table  # the usable rows, with all columns
    rows: Rows
    columns: Columns
    baseline: Fitted
    branches: list[Branch]
    inputs: Inputs

    @property
    def weights(self) -> Floats:
        return np.ones(len(self.table)) if self.rows.weights is None else self.rows.weights

    @cached_property
    def response(self) -> Response:
        return self.baseline.sample(self.rows).response

    @property
    def linear_columns(self) -> Floats:
        """Standardised, as the baseline has them."""
        return self.inputs.linear[:, :-1].double().numpy()
