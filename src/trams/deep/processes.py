"""Training in several processes, as `fabric run` or `torchrun` starts them.

All processes hold the same rows and draw the same batches. Each sends its share of a batch through
the network, and all see every row's output, so a loss may relate rows, as Cox's does.
"""

import os
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

import torch
from lightning_fabric import Fabric
from torch import Tensor

from trams.core.errors import InputError
from trams.deep.layers import part_of_batch


@cache
def fabric_for(accelerator: str = "auto") -> Fabric:
    if os.environ.get("LT_CLI_USED"):  # the launcher's options decide
        return Fabric()
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return Fabric(accelerator=accelerator, devices=1)
    own, every = (int(os.environ[name]) for name in ("LOCAL_WORLD_SIZE", "WORLD_SIZE"))
    fabric = Fabric(accelerator=accelerator, devices=own, num_nodes=every // own, strategy="ddp")
    fabric.launch()
    return fabric


def shared(fabric: Fabric, value: Any) -> Any:
    """The first process's."""
    return fabric.broadcast(value) if fabric.world_size > 1 else value


def check_same(fabric: Fabric, digest: Callable[[], Any]) -> None:
    if fabric.world_size > 1:
        own = digest()
        differs = torch.tensor(float(fabric.broadcast(own) != own), device=fabric.device)
        torch.distributed.all_reduce(differs)
        if differs:
            raise InputError("Every process must fit the same rows, in the same order.")


def outputs_of(fabric: Fabric, forward: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """Of all the rows, with a gradient for those of this process."""
    n_rows, n_processes, rank = rows.shape[-1], fabric.world_size, fabric.global_rank
    if n_processes == 1:
        return forward(rows)
    if n_rows < 2 * n_processes:  # too few to share out, so each does all and counts in part
        whole = forward(rows)
        return whole.detach() + (whole - whole.detach()) / n_processes
    start, stop = (n_rows * own // n_processes for own in (rank, rank + 1))
    with part_of_batch(start, n_rows):
        padded = torch.nn.functional.pad(
            forward(rows[..., start:stop]), (0, 0, start, n_rows - stop)
        )
    every = padded.detach().clone()
    torch.distributed.all_reduce(every)
    return every + (padded - padded.detach())


def add_up(fabric: Fabric, tensors: Iterable[Tensor], as_mean: bool = False) -> None:
    for tensor in tensors if fabric.world_size > 1 else ():
        if tensor.is_floating_point():
            torch.distributed.all_reduce(tensor)
            if as_mean:
                tensor /= fabric.world_size
