"""All use of Ray's private names, outside RLlib's. tests/test_ray_internals.py checks that each still exists."""

import contextlib
import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import ray
from ray._common.utils import get_system_memory
from ray._private import ray_constants, utils, worker
from ray._private.node import Node

from helm_rllib.cores import usable_cpus


def node_memory() -> int:
    """In bytes, within any limit of the container."""
    return int(get_system_memory())


def node_cpus() -> int:
    """Those of this process's affinity, within any quota of the container."""
    return min(usable_cpus(), math.ceil(utils._get_docker_cpus() or usable_cpus()))


def loopback_only() -> contextlib.AbstractContextManager[object]:
    """Ray read its variable for this as it was imported."""
    return mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False)


def init_quietly(temp: Path, dashboard_port: int | None, **options: Any) -> None:
    """Start a local Ray whose files lie in `temp`. The dashboard's process starts only if it is given a port.

    In Ray 2.61 that process starts even with include_dashboard=False. Even with usage reporting off, it probes
    cloud metadata addresses unless its home has a ray_bootstrap_config.yaml. tests/training/test_privacy.py
    holds this.
    """
    start = Node.start_api_server

    def start_quietly(node: Node, **options: object) -> None:
        node._ray_params.dashboard_agent_listen_port = 0  # any free one; two Rays cannot share the usual port
        if dashboard_port:
            (temp / "ray_bootstrap_config.yaml").write_text("{}")
            with contextlib.suppress(FileExistsError):
                (temp / ".ray").symlink_to(Path.home() / ".ray")  # the token
            with mock.patch.dict(os.environ, HOME=str(temp)):
                start(node, **options)

    lean = contextlib.nullcontext() if dashboard_port else _without_monitors()
    with mock.patch.object(Node, "start_api_server", start_quietly), lean:
        ray.init(
            "local",
            include_dashboard=bool(dashboard_port),
            dashboard_host="127.0.0.1",
            dashboard_port=dashboard_port,
            _temp_dir=str(temp),
            **options,
        )


@contextlib.contextmanager
def _without_monitors() -> Iterator[None]:
    """Each process that serves only a dashboard or an autoscaler would take a second of a core to start."""
    with (
        mock.patch.object(Node, "start_monitor", lambda _: None),
        mock.patch.object(Node, "start_log_monitor", lambda _: None),
        mock.patch.object(utils, "get_dashboard_dependency_error", ImportError),  # the node's agent is then minimal
    ):
        yield


def shut_down_at_once() -> None:
    """Ray would wait a second for each daemon to heed a SIGTERM that it does not hear."""
    kill_all = Node.kill_all_processes

    def kill_at_once(node: Node, **options: object) -> None:
        kill_all(node, **options | {"allow_graceful": False})

    with mock.patch.object(Node, "kill_all_processes", kill_at_once):
        ray.shutdown()


def publish_address() -> None:
    """Let the jobs of a local head find it, as `ray start` does."""
    utils.write_ray_address(ray.get_runtime_context().gcs_address, worker.global_worker.node.temp_dir)


@contextlib.contextmanager
def raylet_messages_to(write: Callable[[object], None]) -> Iterator[None]:
    """Ray prints them even with log_to_driver=False."""
    with mock.patch.object(worker, "print_to_stdstream", lambda data, **_: write(data["lines"])):
        yield
