"""What several learners do together. With one learner each function does nothing."""

import os
from collections.abc import Iterable
from typing import Any

import ray
import torch
import torch.distributed as dist
from torch import Tensor, nn


def count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def total(values: Tensor | Iterable[float]) -> Tensor:
    """The sum over learners, in float64."""
    return _reduced(values if isinstance(values, Tensor) else list(values), dist.ReduceOp.SUM)


def largest(values: Tensor) -> Tensor:
    return _reduced(values, dist.ReduceOp.MAX)


def _reduced(values: Tensor | list[float], operation: Any) -> Tensor:
    mine = torch.as_tensor(values, dtype=torch.float64)
    if count() == 1:
        return mine
    reduced = mine.to("cuda" if dist.get_backend() == "nccl" else "cpu", copy=True)
    dist.all_reduce(reduced, operation)
    return reduced.to(mine.device)


def on_this_node() -> int:
    nodes = [mine := ray.get_runtime_context().get_node_id()] * count()
    if count() > 1:
        dist.all_gather_object(nodes, mine)
    return nodes.count(mine)


def average_gradients(parameters: Iterable[nn.Parameter]) -> None:
    """In place. Torch's own wrapper expects one forward pass of the whole module per step, which no bonus gives."""
    if count() > 1:
        # A plug-in may use a parameter on one learner's batch and not on another's.
        trainable = [parameter for parameter in parameters if parameter.requires_grad]
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in trainable]
        flat = torch.cat([gradient.flatten() for gradient in gradients]) / count()
        dist.all_reduce(flat)
        parts = flat.split([each.numel() for each in gradients])
        for parameter, gradient, part in zip(trainable, gradients, parts, strict=True):
            parameter.grad = gradient.copy_(part.view(gradient.shape))


def copy_from_first(module: nn.Module) -> None:
    if count() > 1:
        for tensor in module.state_dict().values():
            dist.broadcast(tensor, src=0)


def join_on_loopback(backend: str, rank: int, count: int, file: str) -> None:
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    dist.init_process_group(backend, init_method=f"file://{file}", rank=rank, world_size=count)
