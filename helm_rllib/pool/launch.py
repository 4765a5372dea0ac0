"""Starting and ending the pool's actors."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from helm_rllib.config.schema import Resources
from helm_rllib.errors import UserError
from helm_rllib.pool.actor import RemotePoolActor
from helm_rllib.pool.client import PoolAddress

_AUTO_GPU_SHARE = 0.5  # leaves room for a second run's pool


def gpu_share(resources: Resources, cluster_gpus: float) -> float:
    """The GPUs that Ray sets aside for each replica."""
    if resources.pool.gpus != "auto":
        if resources.pool.gpus == 0 and resources.device == "cuda":
            raise UserError("resources.device is cuda, but resources.pool.gpus is 0; raise it, or set it to auto")
        return resources.pool.gpus
    if resources.device == "cpu" or (resources.device == "auto" and cluster_gpus < 1):
        return 0.0
    replicas_per_gpu = math.ceil(resources.pool.replicas / max(1, int(cluster_gpus)))
    return min(_AUTO_GPU_SHARE, math.floor(1000 / replicas_per_gpu) / 1000)


def replica_demand(resources: Resources, cluster_gpus: float) -> Mapping[str, float]:
    share = gpu_share(resources, cluster_gpus)
    return {**({"GPU": share} if share else {}), **resources.pool.node_resources}


class RunningPool:
    """The replicas live as long as this object, and never longer than its process."""

    def __init__(self, resources: Resources, label: str) -> None:
        settings, context = resources.pool, ray.get_runtime_context()
        share = gpu_share(resources, ray.cluster_resources().get("GPU", 0))
        device = "cuda" if share and resources.device != "cpu" else "cpu"
        # Either strategy keeps a replica out of its creator's placement group, with which it would die.
        is_spread = settings.placement == "spread"
        strategy = "SPREAD" if is_spread else NodeAffinitySchedulingStrategy(context.get_node_id(), soft=False)
        taken = set(ray.util.list_named_actors())
        free = (name for number in itertools.count() if (name := f"pool:{label}:{number}") not in taken)
        self.address = PoolAddress(context.namespace, tuple(itertools.islice(free, settings.replicas)))
        self._actors: list[Any] = [
            RemotePoolActor.options(
                name=name, num_gpus=share, resources=dict(settings.node_resources), scheduling_strategy=strategy
            ).remote(name, settings, device, share)
            for name in self.address.replicas
        ]

    def close(self) -> None:
        while self._actors:
            ray.kill(self._actors.pop())
