"""Joining the Ray cluster that the user named, or starting a private one on loopback."""

import atexit
import contextlib
import json
import logging
import os
import shutil
import socket
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from unittest import mock

import psutil
import ray
from ray._private import ray_constants
from ray._private.node import Node

from helm_rllib.cores import usable_cpus
from helm_rllib.envs.lookup import module_path
from helm_rllib.errors import UserError
from helm_rllib.launch.process import interrupt_once, noise_to

_LOCAL_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, on Linux too: the node's address is 127.0.0.1
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",  # the driver waits for its workers, so they should not yield to other programs
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
_MAX_TEMP_PATH = 20  # Ray adds about 85 characters, and a socket's path may have 107


@contextlib.contextmanager
def ray_session(logs: Path | None = None, modules: Sequence[Path] = ()) -> Iterator[None]:
    """Use the Ray that is running in this process, or the one at RAY_ADDRESS, or else a new local one.

    A local Ray's logs are copied to `logs` at the end. `modules` are sent to the nodes of a cluster.
    """
    if ray.is_initialized():
        yield
    elif (address := os.environ.get("RAY_ADDRESS", "local")) not in ("", "local"):
        with _joined(address, modules):
            yield
    else:
        with local_ray(logs):
            yield


@contextlib.contextmanager
def training_session(logs: Path, env_ids: Iterable[str]) -> Iterator[None]:
    """A Ray session whose noise goes to the folder `logs`, and in which a stop signal interrupts once."""
    modules = list(set(filter(None, map(module_path, env_ids))))
    # The handlers are set twice, since ray.init takes SIGTERM for itself.
    with noise_to(logs / "driver.log"), interrupt_once(), ray_session(logs / "logs", modules), interrupt_once():
        yield


def keep_ray_session() -> None:
    """`ray_session` until the process ends."""
    stack = contextlib.ExitStack()
    stack.enter_context(ray_session())
    atexit.register(stack.close)


@contextlib.contextmanager
def _joined(address: str, modules: Sequence[Path]) -> Iterator[None]:
    if "://" in address:
        raise UserError(f"RAY_ADDRESS is {address}, but training must run on a node; submit it with `ray job submit`")
    try:
        host, _, port = address.rpartition(":")
        if port.isdigit():  # Ray itself would retry for a quarter of an hour
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address, log_to_driver=False, logging_level=logging.WARNING, runtime_env=_shipping(modules))
    except (OSError, OverflowError) as error:
        raise UserError(
            f"cannot reach Ray at RAY_ADDRESS={address}; start it, or unset the variable ({error})"
        ) from None
    try:
        yield
    finally:
        ray.shutdown()


def _shipping(modules: Sequence[Path]) -> dict[str, list[str]] | None:
    """Send the code that other nodes may lack: what is neither installed nor uploaded with the job already."""
    kept_elsewhere = {"site-packages", "dist-packages", "runtime_resources"}
    paths = [str(path) for path in (Path(__file__).parents[1], *modules) if not kept_elsewhere & set(path.parts)]
    job = json.loads(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}"))
    return {"py_modules": paths} if paths and "py_modules" not in job.get("runtime_env", {}) else None


@contextlib.contextmanager
def local_ray(logs: Path | None, dashboard_port: int | None = None) -> Iterator[None]:
    """A Ray on loopback that contacts nothing, and leaves no process behind."""
    parent = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    temp = Path(tempfile.mkdtemp(prefix="ray", dir=parent if len(parent) <= _MAX_TEMP_PATH else "/tmp"))
    others = set(psutil.Process().children())
    daemons: set[psutil.Process] | None = None
    with mock.patch.dict(os.environ, _LOCAL_SETTINGS), mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        try:
            with _quiet_dashboard(temp if dashboard_port else None):
                ray.init(
                    "local",
                    num_cpus=usable_cpus(),
                    resources={"TPU": 0},  # looking for TPUs asks a metadata address too
                    include_dashboard=bool(dashboard_port),
                    dashboard_host="127.0.0.1",
                    dashboard_port=dashboard_port,
                    log_to_driver=False,
                    logging_level=logging.WARNING,
                    _temp_dir=str(temp),
                )
            daemons = set(psutil.Process().children()) - others
            yield
        finally:
            _shut_down(set(psutil.Process().children()) - others if daemons is None else daemons)
            if logs:
                with contextlib.suppress(OSError):  # a full disk has been reported by then
                    _copy_logs(temp / "session_latest" / "logs", logs)
            shutil.rmtree(temp, ignore_errors=True)


def _quiet_dashboard(home: Path | None) -> contextlib.AbstractContextManager[object]:
    """Start the dashboard's process with `home` as its home, or with None not at all.

    In Ray 2.61 that process starts even with include_dashboard=False. Even with usage reporting off, it probes
    cloud metadata addresses unless its home has a ray_bootstrap_config.yaml. tests/training/test_privacy.py
    holds this.
    """
    start = Node.start_api_server

    def start_quietly(node: Node, **options: object) -> None:
        node._ray_params.dashboard_agent_listen_port = 0  # any free one; two Rays cannot share the usual port
        if home:
            (home / "ray_bootstrap_config.yaml").write_text("{}")
            with contextlib.suppress(FileExistsError):
                (home / ".ray").symlink_to(Path.home() / ".ray")  # the token
            with mock.patch.dict(os.environ, HOME=str(home)):
                start(node, **options)

    return mock.patch.object(Node, "start_api_server", start_quietly)


def _shut_down(daemons: set[psutil.Process]) -> None:
    """End Ray, and wait until all that it started is gone; its workers and agents would linger for seconds."""
    started = set(daemons)
    for daemon in daemons:
        with contextlib.suppress(psutil.NoSuchProcess):
            started.update(daemon.children(recursive=True))
    try:
        ray.shutdown()
    finally:
        for process in started:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(started, timeout=3)


def _copy_logs(source: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for log in source.iterdir():
        if log.is_file() and log.suffix in (".out", ".err") and log.stat().st_size:
            shutil.copyfile(log, target / log.name)
