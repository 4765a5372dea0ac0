"""What a replica asks of Ray's scheduler."""

import math
from collections.abc import Mapping

from helm_rllib.config.schema import ResourcesSettings
from helm_rllib.errors import UserError

_AUTO_GPU_SHARE = 0.5  # leaves room for a second run's pool


def gpu_share(resources: ResourcesSettings, cluster_gpus: float) -> float:
    """The GPUs that Ray sets aside for each replica."""
    if resources.pool.gpus != "auto":
        if resources.pool.gpus == 0 and resources.device == "cuda":
            raise UserError("resources.device is cuda, but resources.pool.gpus is 0; raise it, or set it to auto")
        return resources.pool.gpus
    if resources.device == "cpu" or (resources.device == "auto" and cluster_gpus < 1):
        return 0.0
    replicas_per_gpu = math.ceil(resources.pool.replicas / max(1, int(cluster_gpus)))
    return min(_AUTO_GPU_SHARE, math.floor(1000 / replicas_per_gpu) / 1000)


def replica_demand(resources: ResourcesSettings, cluster_gpus: float) -> Mapping[str, float]:
    share = gpu_share(resources, cluster_gpus)
    return {**({"GPU": share} if share else {}), **resources.pool.node_resources}
