"""The training loop, for one network or a stack of members."""

import hashlib
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from trams.core.arrays import Floats
from trams.core.errors import ConvergenceError, InputError
from trams.core.threads import progress_bar
from trams.data.atomic import write_atomically
from trams.deep.branches import Tensors
from trams.deep.network import Inputs, Network, to_safetensors, weights_of
from trams.deep.optimizers import Descent, Schedule
from trams.deep.processes import add_up, check_same, fabric_for, outputs_of

_THREADED_WORK = 5e7  # multiplications in a forward pass


@dataclass(frozen=True)
class Objective:
    """`losses` maps the network's output, the targets and the weights to each row's loss."""

    targets: Tensor
    losses: Callable[[Tensor, Tensor, Tensor], Tensor]
    penalty: Callable[[], Tensor] | None = None
    most_rows: int = 2**62  # that one call of `losses` may take


@dataclass(frozen=True)
class Share:
    """Each member's rows and their weights, padded to one length with rows of no weight."""

    rows: Tensor
    weights: Tensor

    @classmethod
    def of(cls, weights: Floats, stacked: bool) -> "Share":
        """From (members, all rows). The result's weights average 1 for each member."""
        used = [np.flatnonzero(own) for own in weights]
        length = max(map(len, used))
        rows = np.stack([np.resize(own, length) for own in used]).astype(np.int64)
        taken = np.take_along_axis(weights, rows, 1) * [np.arange(length) < len(u) for u in used]
        taken = taken * length / np.maximum(taken.sum(axis=1, keepdims=True), 1e-300)
        pair = torch.from_numpy(rows), torch.from_numpy(taken).float()
        return cls(*pair) if stacked else cls(pair[0][0], pair[1][0])

    def __len__(self) -> int:
        return self.rows.shape[-1]

    def batches(self, size: int, shuffled: bool) -> Iterator[tuple[Tensor, Tensor]]:
        """Of nearly equal size, so that none is too small for batch normalisation."""
        order = torch.randperm(len(self)) if shuffled else torch.arange(len(self))
        count = max(1, min(math.ceil(len(self) / size), len(self) // 2))
        rows, weights = (
            t.index_select(-1, order).tensor_split(count, -1) for t in (self.rows, self.weights)
        )
        return zip(rows, weights, strict=True)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Random numbers of our own, which leave the caller's stream as it was."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.default_generator.manual_seed(seed)  # torch.manual_seed takes a millisecond
        if torch.cuda.is_available() or torch.mps.is_available():
            torch.manual_seed(seed)
        yield


@contextmanager
def _threads_for(work: float) -> Iterator[None]:
    """A small step is faster on one thread than the threads are at sharing it."""
    allowed = torch.get_num_threads()
    torch.set_num_threads(1 if work < _THREADED_WORK else allowed)
    try:
        yield
    finally:
        torch.set_num_threads(allowed)


class Trainer:
    def __init__(
        self,
        network: Network,
        inputs: Inputs,
        objective: Objective,
        shares: tuple[Share, Share],
        schedule: Schedule,
        seed: int,
    ) -> None:
        self.inputs, self.objective, self.schedule, self.seed = inputs, objective, schedule, seed
        self.fitted_rows, self.held_out = shares
        self.targets = Tensors((objective.targets,))
        self.fabric = fabric_for(schedule.device)
        self.network = network.to(self.fabric.device)
        self.descent = Descent(network, schedule)
        has_bfloat16 = self.fabric.device.type == "cuda" and torch.cuda.is_bf16_supported(False)
        network.mixed_precision = {"mixed": True, "full": False}.get(
            schedule.precision, has_bfloat16
        )
        check_same(self.fabric, self.targets.identity)
        self.now = network.state_dict()
        self.best = {name: tensor.clone() for name, tensor in self.now.items()}
        self.history = torch.empty(
            0, 2, math.prod(self.fitted_rows.rows.shape[:-1]), dtype=torch.float64
        )
        self.kept = torch.zeros(self.history.shape[2], dtype=torch.int64)  # each member's epoch

    def run(self, progress: bool | None, checkpoints: Path | None) -> Floats:
        """Leave each member at its best epoch, and give the losses, (epochs, 2, members)."""
        path = checkpoints and checkpoints / f"{self._fingerprint()}.safetensors"
        if path and path.exists():
            try:
                self._resume(safetensors.torch.load(path.read_bytes()))
            except safetensors.SafetensorError:
                raise InputError(f"The checkpoint {path} is damaged. Delete it.") from None
        total, done = self.schedule.max_epochs + 1, len(self.history)
        work = math.inf
        if all(isinstance(source, Tensors) for source in self.inputs.sources):
            work = self.schedule.batch_size * sum(map(torch.numel, self.now.values()))
        is_first = self.fabric.is_global_zero
        bar = progress_bar(total - done, "epoch", progress if is_first else False)
        with bar, _threads_for(work):
            while len(self.history) < total and not self._has_stalled():
                losses = self._epoch(len(self.history))
                if path and is_first:
                    write_atomically(path, to_safetensors(self._state()))
                bar.set_postfix(
                    loss=f"{losses[int(len(self.held_out) > 0)].mean():.4f}", refresh=False
                )
                bar.update()
        self.network.load_state_dict(self.best)
        self.network.eval().cpu()
        return self.history.numpy()

    def _epoch(self, epoch: int) -> Tensor:
        """Epoch 0 only measures the start, so that a network that learns nothing keeps it."""
        losses = torch.full(self.history.shape[1:], math.nan, dtype=torch.float64)
        if epoch:
            with seeded(self.seed + epoch):  # so that a resumed run needs no generator's state
                losses[0] = self._train(epoch)
            if not losses[0].isfinite().all():
                raise ConvergenceError(
                    f"The loss is not finite in epoch {epoch}. Lower the learning rates."
                )
        with self.descent.averaged(), torch.no_grad():
            improved = torch.ones(losses.shape[1], dtype=torch.bool)
            if len(self.held_out):
                losses[1] = self._held_out_loss()
                improved = (losses[1] < self.history[:, 1] + self.schedule.slack).all(dim=0)
            self.kept[improved] = epoch
            if improved.any():
                self._keep(None if improved.all() else improved.to(self.fabric.device))
        self.history = torch.cat([self.history, losses[None]])
        return losses

    def _keep(self, members: Tensor | None) -> None:
        for best, now in zip(self.best.values(), self.now.values(), strict=True):
            if members is None:
                best.copy_(now)
            else:
                torch.where(members.view(-1, *[1] * (now.ndim - 1)), now, best, out=best)

    def _summed_losses(self, rows: Tensor, weights: Tensor) -> Tensor:
        device = self.fabric.device
        outputs = outputs_of(
            self.fabric, lambda own: self.network(*self.inputs.batch(own, device)), rows
        )
        targets, weights = self.targets.batch(rows)[0].to(device), weights.to(device)
        return (self.objective.losses(outputs, targets, weights) * weights).sum(-1)

    def _train(self, epoch: int) -> Tensor:
        self.network.train()
        self.descent.set_share_of_rate(self.schedule.share_of_rate(epoch))
        sums = []
        for rows, weights in self.fitted_rows.batches(self.schedule.batch_size, shuffled=True):
            summed = self._summed_losses(rows, weights)
            loss = summed.sum() / rows.shape[-1]
            if self.objective.penalty and self.schedule.anneals:  # else early stopping does its job
                loss = loss + self.objective.penalty() / self.fabric.world_size
            loss.backward()  # type: ignore[no-untyped-call]
            add_up(self.fabric, self.descent.gradients)
            self.descent.step()
            sums.append(summed.detach())
        add_up(self.fabric, self.network.buffers(), as_mean=True)
        return torch.stack(sums).sum(0).cpu() / len(self.fitted_rows)

    def _held_out_loss(self) -> Tensor:
        self.network.eval()
        size = self.schedule.batch_size * (4 if len(self.kept) == 1 else 1)  # to stay in the cache
        size = min(size, self.objective.most_rows)
        sums = [self._summed_losses(*batch) for batch in self.held_out.batches(size, False)]
        return torch.stack(sums).sum(0).cpu().nan_to_num(math.inf) / len(self.held_out)

    def _has_stalled(self) -> bool:
        if not len(self.held_out) or not len(self.history):
            return False
        return self.schedule.stops(self.history[:, 1].mean(dim=1))  # members stop together

    def _fingerprint(self) -> str:
        shares = (
            part for share in (self.fitted_rows, self.held_out) for part in vars(share).values()
        )
        tensors = Tensors((self.objective.targets, self.inputs.linear, *shares))
        digest = hashlib.sha256(f"{self.schedule} {self.seed} {self.network}".encode())
        for source in (tensors, *self.inputs.sources):
            digest.update(source.identity())
        digest.update(weights_of(self.network))
        with torch.no_grad():  # a user's module can change in its code alone
            self.network.eval()
            probe = self.inputs.batch(self.fitted_rows.rows[..., :4], self.fabric.device)
            digest.update(to_safetensors({"": self.network.features(*probe)}))
        return digest.hexdigest()[:24]

    def _state(self) -> dict[str, Tensor]:
        parts = {"now": self.now, "best": self.best, **self.descent.state()}
        flat = {f"{part}/{key}": t for part, own in parts.items() for key, t in own.items()}
        return flat | {"progress/history": self.history, "progress/kept": self.kept}

    def _resume(self, flat: dict[str, Tensor]) -> None:
        parts: dict[str, dict[str, Tensor]] = {}
        for name, tensor in flat.items():
            part, _, key = name.partition("/")
            parts.setdefault(part, {})[key] = tensor
        self.history, self.kept = parts["progress"]["history"], parts["progress"]["kept"]
        self.network.load_state_dict(parts["now"])
        for key, tensor in parts["best"].items():
            self.best[key].copy_(tensor)
        self.descent.resume(parts)
