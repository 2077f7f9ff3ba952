"""How the weights move: the optimiser, its rates, and a running average of its path."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from trams.deep.network import Network

_AVERAGED_STEPS = 20


@dataclass(frozen=True)
class Schedule:
    optimizer: str
    encoder_rates: tuple[float, ...]
    head_rate: float
    weight_decay: float
    batch_size: int
    max_epochs: int
    patience: int
    least_patience: int
    slack: float  # the last epoch whose held-out loss is within this of the best is kept
    anneals: bool
    device: str
    precision: str

    @property
    def averages(self) -> bool:
        return self.optimizer == "adamw" and not self.anneals

    def stops(self, losses: Tensor) -> bool:
        """Before `patience` is spent, only a clear rise counts: a plateau may be a slow start."""
        best = int(losses.argmin())
        waited = len(losses) - 1 - best
        has_risen = bool(losses[-1] > losses[best] + self.slack)
        return waited >= self.patience or (
            has_risen and waited >= max(best // 2, self.least_patience)
        )

    def share_of_rate(self, epoch: int) -> float:
        """With no rows held out to say when to stop, the rate falls to 0 along a cosine."""
        return (1 + math.cos(math.pi * (epoch - 1) / self.max_epochs)) / 2 if self.anneals else 1.0


class Descent:
    """The optimiser, and an average of its recent steps, which predicts better than the last one.

    Parameters that share a rate become views of one vector, and so do their gradients. For a small
    network, handling them one by one would take longer than the network itself.
    """

    def __init__(self, network: Network, schedule: Schedule) -> None:
        groups = [
            {"params": [_joined(own)], "lr": rate, "peak": rate, "weight_decay": decay}
            for (rate, decay), own in _by_rate(network, schedule).items()
        ]
        if schedule.optimizer == "sgd":
            self.optimizer: torch.optim.Optimizer = torch.optim.SGD(groups)
        else:
            self.optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
        self._vectors: list[Tensor] = [group["params"][0] for group in self.optimizer.param_groups]
        self._pairs = [(vector, vector.clone()) for vector in self._vectors if schedule.averages]

    def set_share_of_rate(self, share: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak"] * share

    @property
    def gradients(self) -> list[Tensor]:
        return [vector.grad for vector in self._vectors if vector.grad is not None]

    def step(self) -> None:
        self.optimizer.step()
        for vector in self._vectors:
            vector.grad.zero_()  # type: ignore[union-attr]
        for vector, average in self._pairs:
            average.lerp_(vector, 1 / _AVERAGED_STEPS)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        latest = [vector.clone() for vector, _ in self._pairs]
        for vector, average in self._pairs:
            vector.copy_(average)
        yield
        for (vector, _), values in zip(self._pairs, latest, strict=True):
            vector.copy_(values)

    def state(self) -> dict[str, dict[str, Tensor]]:
        moments = {f"moments {i}": own for i, own in self.optimizer.state_dict()["state"].items()}
        return moments | {f"average {i}": {"": pair[1]} for i, pair in enumerate(self._pairs)}

    def resume(self, parts: dict[str, dict[str, Tensor]]) -> None:
        for i, (_, average) in enumerate(self._pairs):
            average.copy_(parts[f"average {i}"][""])
        moments = {i: parts.get(f"moments {i}", {}) for i in range(len(self._vectors))}
        self.optimizer.load_state_dict(
            self.optimizer.state_dict() | {"state": {i: own for i, own in moments.items() if own}}
        )


def _by_rate(network: Network, schedule: Schedule) -> dict[tuple[float, float], list[nn.Parameter]]:
    """Only weight matrices decay, so the baseline and the linear terms are not shrunk."""
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in network.named_parameters():
        if parameter.requires_grad and parameter.numel():
            part, _, rest = name.partition(".")
            rate = schedule.head_rate
            if part == "encoders":
                rate = schedule.encoder_rates[int(rest.partition(".")[0])]
            decays = name.endswith("weight") and parameter.ndim > 1
            groups.setdefault((rate, schedule.weight_decay * decays), []).append(parameter)
    return groups


def _joined(parameters: list[nn.Parameter]) -> Tensor:
    vector = torch.cat([parameter.detach().flatten() for parameter in parameters])
    vector.grad, start = torch.zeros_like(vector), 0
    for parameter in parameters:
        own = slice(start, start := start + parameter.numel())
        parameter.data = vector[own].view(parameter.shape)
        parameter.grad = vector.grad[own].view(parameter.shape)
    return vector
