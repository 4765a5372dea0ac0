"""Building a server of frozen models from an experiment's settings."""

import psutil

from helm_rllib.config.schema import PoolSettings
from helm_rllib.frozen.devices import choose_device, usable_memory
from helm_rllib.serving.server import FrozenServer, InProcess


def build_server(device_setting: str, pool: PoolSettings, host_bytes: int, gpu_share: float = 1.0) -> FrozenServer:
    device = choose_device(device_setting)
    limit = int(pool.memory_gb * 1e9) if pool.memory_gb else usable_memory(device, host_bytes, gpu_share)
    return FrozenServer(device, limit, int(pool.cache_mb * 1e6))


def in_process_backend(device_setting: str, pool: PoolSettings) -> InProcess:
    return InProcess(build_server(device_setting, pool, psutil.virtual_memory().available))
