"""How the weights move: the optimiser, its rates, and a running average of its path."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import nn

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
    slack: float  # the last epoch whose held-out loss is within this of the best is kept
    anneals: bool
    device: str

    @property
    def averages(self) -> bool:
        return self.optimizer == "adamw" and not self.anneals

    def share_of_rate(self, epoch: int) -> float:
        """With no rows held out to say when to stop, the rate falls to 0 along a cosine."""
        return (1 + math.cos(math.pi * (epoch - 1) / self.max_epochs)) / 2 if self.anneals else 1.0


def make_optimizer(network: Network, schedule: Schedule) -> torch.optim.Optimizer:
    """Only weight matrices decay, so the baseline and the linear terms are not shrunk."""
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    rates = {f"encoders.{i}.": rate for i, rate in enumerate(schedule.encoder_rates)}
    for name, parameter in network.named_parameters():
        if parameter.requires_grad and parameter.numel():
            rate = next(
                (r for start, r in rates.items() if name.startswith(start)), schedule.head_rate
            )
            decays = name.endswith("weight") and parameter.ndim > 1
            groups.setdefault((rate, schedule.weight_decay * decays), []).append(parameter)
    options = [
        {"params": own, "lr": rate, "peak": rate, "weight_decay": decay}
        for (rate, decay), own in groups.items()
    ]
    if schedule.optimizer == "sgd":
        return torch.optim.SGD(options)
    return torch.optim.AdamW(options, betas=(0.9, 0.99), fused=True)


class WeightAverage:
    """An exponential average of recent steps, which predicts better than the noisy last one."""

    def __init__(self, network: nn.Module, enabled: bool) -> None:
        named = {
            n: p.detach() for n, p in network.named_parameters() if enabled and p.requires_grad
        }
        self._live = list(named.values())
        self.state = {name: tensor.clone() for name, tensor in named.items()}
        self._mean = list(self.state.values())

    def update(self) -> None:
        if self._live:
            torch._foreach_lerp_(self._mean, self._live, 1 / _AVERAGED_STEPS)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        live = [tensor.clone() for tensor in self._live]
        self._load(self._mean)
        yield
        self._load(live)

    def _load(self, values: list[torch.Tensor]) -> None:
        if values:
            torch._foreach_copy_(self._live, values)
