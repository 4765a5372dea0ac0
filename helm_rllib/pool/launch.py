"""Starting and ending the pool's actors."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from helm_rllib.config.schema import ResourcesSettings
from helm_rllib.pool.actor import RemotePoolActor
from helm_rllib.pool.client import PoolAddress
from helm_rllib.pool.placement import gpu_share

_JUST_UNDER_HALF = 0.4999  # Ray counts in ten-thousandths
_FENCE_SECONDS = 5.0
_START_SECONDS = 60.0


@contextlib.contextmanager
def _one_replica_to_a_gpu(share: float) -> Iterator[None]:
    """Ray fills one GPU before it begins the next. So for a moment, hold all but one replica's share of each."""
    fence = ray.util.placement_group([{"GPU": 1 - share}] * int(ray.cluster_resources()["GPU"]))
    try:
        fence.wait(_FENCE_SECONDS)
        yield
    finally:
        ray.util.remove_placement_group(fence)


def _has_a_gpu_for_each(replicas: int, share: float) -> bool:
    """Of replicas that are small enough to land on the same one."""
    gpus = ray.cluster_resources().get("GPU", 0)
    return 0 < share <= 0.5 and 1 < replicas <= gpus == ray.available_resources().get("GPU")


class RunningPool:
    """The replicas live as long as this object, and never longer than its process."""

    def __init__(
        self, resources: ResourcesSettings, label: str, pools: int = 1, has_gpu_learners: bool = False
    ) -> None:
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
        # A learner or another pool may need a GPU to itself.
        is_alone = pools == 1 and not has_gpu_learners and not resources.gpus_per_learner
        is_fenced = is_alone and _has_a_gpu_for_each(settings.replicas, share)
        asked = min(share, _JUST_UNDER_HALF) if is_fenced else share  # so that no two fences fit on one GPU
        with _one_replica_to_a_gpu(asked) if is_fenced else contextlib.nullcontext():
            self._actors: list[Any] = [
                RemotePoolActor.options(
                    name=name, num_gpus=asked, resources=dict(settings.node_resources), scheduling_strategy=strategy
                ).remote(name, settings, device, share, pools * settings.replicas)
                for name in self.address.replicas
            ]
            if is_fenced:
                ready = [actor.__ray_ready__.remote() for actor in self._actors]
                ray.wait(ready, num_returns=len(ready), timeout=_START_SECONDS)

    def close(self) -> None:
        while self._actors:
            ray.kill(self._actors.pop())
