"""What DCTM and DeepSurv share: their options, and the way from a table to a trained network."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
import safetensors.torch
import torch
from joblib import Parallel, delayed
from sklearn.base import clone
from torch import Tensor, nn

from trams.core.arrays import Bools, Floats
from trams.core.errors import InputError, ModelFileError
from trams.core.seeds import seed_of
from trams.data.columns import Column, Labels, holds_text
from trams.data.encoder import factor_columns
from trams.data.formula import Formula, formula_for
from trams.data.outcome import Outcome
from trams.data.resampling import hold_out
from trams.data.response import is_categorical
from trams.data.rows import Rows, select_rows, units_of
from trams.data.table import Table
from trams.deep.branches import Branch
from trams.deep.layers import Members
from trams.deep.layout import Layout
from trams.deep.linear_terms import adjustment
from trams.deep.network import Inputs, Network, to_safetensors
from trams.deep.options import TrainingOptions
from trams.deep.own_modules import OwnModule
from trams.deep.problem import Problem
from trams.deep.processes import fabric_for, shared
from trams.deep.trained import Trained, inputs_of
from trams.deep.training import Objective, Share, Trainer, seeded
from trams.models.base import Estimator
from trams.models.fitted import Fitted
from trams.models.fitting import fit_model
from trams.models.model import Columns
from trams.models.results import evidence_of
from trams.models.spec import Spec

if TYPE_CHECKING:
    from trams.display.network_summary import NetworkSummary


@dataclass(eq=False, repr=False)
class DeepEstimator(TrainingOptions, Estimator):
    """Options of every network; see `TrainingOptions` for the others.

    Parameters
    ----------
    formula
        `response ~ terms`. Without one, `fit(X, y)` takes every column, or one image for each row.
    encoder
        For the table's terms: "mlp", "linear", an `MLP`, or your own module.
    inputs
        The encoder of each column of images or text: a `CNN`, a `Pretrained`, or your own module.
        Arrays and paths of images get a `CNN` without being named.
    linear
        Terms, as in "arm + age", that shift h linearly beside the network and have a `coef_`.
    """

    formula: str | None = None
    _: KW_ONLY
    encoder: Any = "mlp"
    inputs: Mapping[str, Any] | None = None
    linear: str | Sequence[str] | None = None

    @abstractmethod
    def _spec(self, rows: Rows) -> Spec:
        """The maximum-likelihood model that training starts from."""

    @abstractmethod
    def _head(self, width: int, baseline: Fitted, members: Members) -> nn.Module: ...

    @abstractmethod
    def _objective(self, problem: Problem, network: Network) -> Objective: ...

    @abstractmethod
    def _finished(self, problem: Problem, weights: Floats) -> Trained:
        """`trained_` after whatever follows training, on the rows with these weights."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Train, stopping early on held-out rows. With `groups`, whole groups are held out."""
        self._forget()
        problem = self._problem(Table.of(X), y, sample_weight, groups)
        seed = seed_of(0 if self.checkpoint and self.random_state is None else self.random_state)
        seed, subjects = shared(fabric_for(self.device), seed), problem.rows.subjects
        units, share = units_of(problem.table, subjects), self._held_out_share(problem.branches)
        shares = hold_out(units, problem.weights, share, seed, subjects is not None)
        self._train(problem, [self], shares[0][None], shares[1][None], seed)
        self.trained_: Trained = self._finished(problem, problem.weights)
        return self

    def _fit_members(
        self,
        table: Table,
        y: Any,
        weights: Any,
        groups: Any,
        drawn: Floats,
        missed: Floats,
        seeds: list[int],
        n_jobs: int | None,
    ) -> list[tuple[Self, float]]:
        """For `Ensemble`. Each member stops early on the rows outside its bootstrap sample."""
        problem = self._problem(table, y, weights, groups)
        drawn, missed, seeds = shared(fabric_for(self.device), (drawn, missed, seeds))
        if problem.rows.positions is not None:
            drawn, missed = drawn[:, problem.rows.positions], missed[:, problem.rows.positions]
        if all(branch.stacks for branch in problem.branches):
            return self._fit_together(problem, drawn, missed, seeds[0])
        fits = Parallel(n_jobs)(
            delayed(self._fit_together)(problem, drawn[[i]], missed[[i]], seed)
            for i, seed in enumerate(seeds)
        )
        return [fit for (fit,) in fits]

    def _fit_together(
        self, problem: Problem, drawn: Floats, missed: Floats, seed: int
    ) -> list[tuple[Self, float]]:
        members = [clone(self) for _ in drawn]
        self._train(problem, members, drawn, missed * (self.validation_fraction != 0), seed)
        for member, own in zip(members, drawn, strict=True):
            member.trained_ = member._finished(problem, own)
        return [(member, member.trained_.history[member.trained_.epoch, 1]) for member in members]

    def _problem(self, whole: Table, y: Any, weights: Any, groups: Any) -> Problem:
        self._check_training_options()
        formula = self._formula(whole, weights, groups)
        layout = Layout.of(formula, whole, self.linear, self.encoder, self.inputs)
        linear = layout.linear
        rows = select_rows(
            whole,
            linear.covariates,
            linear.response,
            y,
            weights=weights,
            groups=groups,
            training=True,
        )
        table = whole if rows.positions is None else whole.only(rows.positions)
        baseline = fit_model(self._spec(rows), linear, rows)[0]
        with seeded(0):
            branches = self._branches(layout, table)
        variables = dict.fromkeys([*formula.covariates, *linear.covariates])
        text = [*layout.inputs, *(n for n in layout.table_variables if holds_text(table[n]))]
        columns = Columns(linear.response, tuple(variables), tuple(text), self.formula is None)
        inputs = inputs_of(baseline, branches, table)
        return Problem(layout, table, rows, columns, baseline, branches, inputs)

    def _branches(self, layout: Layout, table: Table) -> list[Branch]:
        return layout.branches(table)

    def _train(
        self, problem: Problem, members: list[Self], fitted: Floats, held_out: Floats, seed: int
    ) -> None:
        if not fitted.any(axis=1).all() or held_out.any() != held_out.any(axis=1).all():
            raise InputError("There are too few rows or groups to hold some out.")
        stacked = len(members) > 1
        shares = Share.of(fitted, stacked), Share.of(held_out, stacked)
        with seeded(seed):
            network = self._build(problem.baseline, problem.branches, (len(members),) * stacked)
            with torch.no_grad():  # gives any lazy module its size
                network.eval()(*problem.inputs.batch(shares[0].rows[..., :2], torch.device("cpu")))
        schedule = self._schedule(
            problem.branches, len(shares[0]), len(shares[1]) > 0, members[0] is not self, stacked
        )
        trainer = Trainer(
            network, problem.inputs, self._objective(problem, network), shares, schedule, seed
        )
        history = trainer.run(self.progress, self._checkpoint_folder())
        for index, member in enumerate(members):
            state = {k: v[index] if stacked else v for k, v in network.state_dict().items()}
            common = problem.columns, problem.baseline, tuple(problem.branches)
            member.trained_ = Trained(
                *common,
                to_safetensors(state),
                history[:, :, index].copy(),
                int(trainer.kept[index]),
            )

    def _build(self, baseline: Fitted, branches: Sequence[Branch], members: Members) -> Network:
        encoders = [branch.module(members, self._own_modules()) for branch in branches]
        width, beta = sum(b.width for b in branches), baseline.predictor.split(baseline.params)[1]
        return Network(encoders, width, self._head(width, baseline, members), beta, members)

    def _adjust(self, problem: Problem, distribution: Any, weights: Floats) -> Floats:
        """Refit the linear terms in `network_`, and give their columns' expected values."""
        features = self._outputs(problem.inputs, features=True).double().numpy()
        found = adjustment(
            distribution, problem.response, problem.linear_columns, features, weights
        )
        self.network_.adjust(found)
        return found.expected

    @property
    def _trained(self) -> Trained:
        return self._fitted_attribute("trained_")

    @property
    def network_(self) -> Network:
        """The trained PyTorch module."""
        trained = self._trained
        if "built_" not in vars(self):
            with seeded(0):
                network = self._build(trained.baseline, trained.branches, ())
            network.load_state_dict(safetensors.torch.load(trained.weights))
            self.built_ = network.eval()
        return self.built_

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "built_"}

    @torch.no_grad()
    def _outputs(self, inputs: Inputs, features: bool = False) -> Tensor:
        device = fabric_for(self.device).device
        network, branches = self.network_.to(device), self._trained.branches
        size = 4096 if all(branch.batch_size >= 256 for branch in branches) else 32
        function = network.features if features else network
        parts = torch.split(torch.arange(len(inputs)), size)
        return torch.cat([function(*inputs.batch(rows, device)).cpu() for rows in parts])

    @property
    def history_(self) -> pd.DataFrame:
        """The mean loss of each epoch. Epoch 0 is the maximum-likelihood start."""
        columns = ["training_loss", "validation_loss"]
        return pd.DataFrame(self._trained.history, columns=columns).rename_axis("epoch")

    def _effect(self, line: int) -> "pd.Series[float]":
        names, effects = self._trained.baseline.encoder.shift.names, self._trained.effects
        return pd.Series([] if effects is None else effects[line], names, float, copy=True)

    @property
    def coef_(self) -> "pd.Series[float]":
        """The coefficients of the `linear` terms."""
        return self._effect(0)

    @property
    def se_(self) -> "pd.Series[float]":
        """Their approximate standard errors; NaN for a weighted fit."""
        return self._effect(1)

    def summary(self, level: float = 0.95) -> "NetworkSummary":
        """The model, its training, and the linear terms as hazard or odds ratios. Print it."""
        from trams.display.network_summary import NetworkSummary

        return NetworkSummary.of(
            self._trained.baseline, self.coef_, self.se_, self.history_, self._trained.epoch, level
        )

    @property
    def _columns(self) -> Columns:
        return self._trained.columns

    @property
    def row_counts_(self) -> dict[str, int]:
        return dict(evidence_of(self._trained.baseline).row_counts)

    def _formula(self, table: Table, *beside: Any) -> Formula:
        return formula_for(self.formula, table.names, beside)

    def _factors(self, table: Table, outcome: Outcome, groups: Any) -> tuple[list[Column], Bools]:
        layout = Layout.of(
            self._formula(table, groups), table, self.linear, self.encoder, self.inputs
        )
        in_network = factor_columns(replace(layout.linear, shift=layout.tabular), table)
        factors = factor_columns(layout.linear, table)
        factors += [column for column in in_network if isinstance(column, Labels)]
        if getattr(self, "basis", None) == "ordinal" or is_categorical(outcome):
            factors += outcome.columns.values()
        return factors, table.complete(layout.linear.covariates)

    def _own_modules(self) -> dict[str, Any]:
        named = {"encoder": self.encoder, **(self.inputs or {})}
        return {k: v for k, v in named.items() if isinstance(v, nn.Module | OwnModule)}

    def _with_modules(self, modules: Mapping[str, Any]) -> dict[str, Any]:
        inputs = self.inputs and {name: modules.get(name, own) for name, own in self.inputs.items()}
        return {"encoder": modules.get("encoder", self.encoder), "inputs": inputs}

    def _options(self) -> dict[str, Any]:
        own = {name: OwnModule(type(m).__name__) for name, m in self._own_modules().items()}
        # Where training ran and wrote is no part of the model.
        return super()._options() | self._with_modules(own) | {"checkpoint": None, "device": "auto"}

    def _state(self) -> dict[str, Any]:
        return {"trained_": self._trained}

    def _attach(self, modules: Mapping[str, Any]) -> None:
        for name, own in self._own_modules().items():
            if not isinstance(modules.get(name), nn.Module):
                raise ModelFileError(
                    f"This model has your own {own.description} as the encoder {name!r}. A file "
                    f"holds no code, so pass one: trams.load(path, modules={{{name!r}: ...}})."
                )
        self.set_params(**self._with_modules({name: modules[name] for name in self._own_modules()}))
        if "trained_" in vars(self):
            self.trained_.baseline.check()
            self.network_  # noqa: B018 - fails now if the weights do not fit
