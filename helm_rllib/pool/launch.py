"""Starting and ending the pool's actors."""

import itertools
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from helm_rllib.config.schema import ResourcesSettings
from helm_rllib.pool.actor import RemotePoolActor
from helm_rllib.pool.client import PoolAddress
from helm_rllib.pool.placement import gpu_share


class RunningPool:
    """The replicas live as long as this object, and never longer than its process."""

    def __init__(self, resources: ResourcesSettings, label: str, pools: int = 1) -> None:
        """`pools` is how many pools may meet on a node, and must share its memory and CPUs."""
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
            ).remote(name, settings, device, share, pools * settings.replicas)
            for name in self.address.replicas
        ]

    def close(self) -> None:
        while self._actors:
            ray.kill(self._actors.pop())
