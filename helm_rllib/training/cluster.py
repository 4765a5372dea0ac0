"""Joining the Ray cluster that the user named, or starting a private one on loopback."""

import atexit
import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest import mock

import psutil
import ray
from ray._private import ray_constants
from ray._private.node import Node

from helm_rllib.agent.blueprint import usable_cpus
from helm_rllib.errors import UserError

_LOCAL_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, on Linux too: the node's address is 127.0.0.1
    "RAY_USAGE_STATS_ENABLED": "0",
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
        with _local(logs):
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
        shipped = {"py_modules": [str(path) for path in modules]} if modules else None
        ray.init(address, log_to_driver=False, configure_logging=False, runtime_env=shipped)
    except ConnectionError as error:
        raise UserError(
            f"cannot reach Ray at RAY_ADDRESS={address}; start it, or unset the variable ({error})"
        ) from None
    try:
        yield
    finally:
        ray.shutdown()


@contextlib.contextmanager
def _local(logs: Path | None) -> Iterator[None]:
    parent = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    temp = Path(tempfile.mkdtemp(prefix="ray", dir=parent if len(parent) <= _MAX_TEMP_PATH else "/tmp"))
    others = set(psutil.Process().children())
    daemons: set[psutil.Process] | None = None
    with mock.patch.dict(os.environ, _LOCAL_SETTINGS), mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        try:
            # In Ray 2.61 the dashboard's process starts even with include_dashboard=False, and probes cloud
            # metadata addresses even with usage reporting off. tests/training/test_privacy.py holds this.
            with mock.patch.object(Node, "start_api_server"):
                ray.init(
                    "local",
                    num_cpus=usable_cpus(),
                    resources={"TPU": 0},  # looking for TPUs asks a metadata address too
                    include_dashboard=False,
                    log_to_driver=False,
                    configure_logging=False,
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
