"""Joining the Ray cluster that the user named, or starting a private one on loopback."""

import atexit
import contextlib
import json
import logging
import math
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from unittest import mock

import psutil
import ray
import torch

from helm_rllib.config.modules import module_path
from helm_rllib.config.schema import Experiment, plug_ins_of
from helm_rllib.cores import torch_threads, usable_cpus
from helm_rllib.errors import UserError
from helm_rllib.launch import reaper
from helm_rllib.launch.demands import total, trial_demands
from helm_rllib.launch.process import children_deaf_to_sigterm, interrupt_once, noise_to
from helm_rllib.launch.ray_internals import init_quietly, loopback_only, node_cpus, shut_down_at_once

_LOCAL_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, on Linux too: the node's address is 127.0.0.1
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",  # the driver waits for its workers, so they should not yield to other programs
    "RAY_enable_worker_prestart": "0",  # the driver would wait for workers that most runs never use
    "RAY_prestart_worker_first_driver": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}
_END_SECONDS = 3.0
_MAX_TEMP_PATH = 20  # Ray adds about 85 characters, and a socket's path may have 107


@contextlib.contextmanager
def ray_session(logs: Path | None = None, modules: Sequence[Path] = (), cpus: int | None = None) -> Iterator[None]:
    """Use the Ray that is running in this process, or the one at RAY_ADDRESS, or else a new local one.

    A local Ray's logs are copied to `logs` at the end. `modules` are sent to the nodes of a cluster.
    """
    if ray.is_initialized():
        yield
    elif (address := os.environ.get("RAY_ADDRESS", "local")) not in ("", "local"):
        with _joined(address, modules):
            yield
    else:
        with local_ray(logs, cpus=cpus):
            yield


@contextlib.contextmanager
def training_session(logs: Path, experiments: Sequence[Experiment]) -> Iterator[None]:
    """A Ray session whose noise goes to the folder `logs`, and in which a stop signal interrupts once."""
    # The handlers are set twice, since ray.init takes SIGTERM for itself.
    with (
        torch_threads(min(torch.get_num_threads(), node_cpus())),  # torch counts the host's cores
        noise_to(logs / "driver.log"),
        interrupt_once(),
        ray_session(logs / "logs", _own_modules(experiments), local_cpus(experiments)),
        interrupt_once(),
    ):
        yield


def local_cpus(experiments: Sequence[Experiment]) -> int:
    """A container's quota bounds how many trials run at once. It only slows one that is larger, so it refuses none."""
    largest = max((total(trial_demands(each)).get("CPU", 0) for each in experiments), default=0)
    return min(usable_cpus(), max(node_cpus(), math.ceil(largest)))


def _own_modules(experiments: Iterable[Experiment]) -> list[Path]:
    names = (name for experiment in experiments for name in (*experiment.env.code, *plug_ins_of(experiment)))
    return sorted({path for name in names if (path := module_path(name))})


def keep_ray_session(experiment: Experiment) -> None:
    """`ray_session` until the process ends. The script may yet ask for anything, so no quota bounds its CPUs."""
    stack = contextlib.ExitStack()
    stack.enter_context(ray_session(modules=_own_modules([experiment]), cpus=usable_cpus()))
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
def local_ray(logs: Path | None, dashboard_port: int | None = None, cpus: int | None = None) -> Iterator[None]:
    """A Ray on loopback that contacts nothing, and leaves no process behind."""
    parent = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    temp = Path(tempfile.mkdtemp(prefix="ray", dir=parent if len(parent) <= _MAX_TEMP_PATH else "/tmp"))
    others = set(psutil.Process().children())
    daemons: set[psutil.Process] | None = None
    with mock.patch.dict(os.environ, _LOCAL_SETTINGS), loopback_only():
        try:
            # The jobs of a head with a dashboard are its children, and `ray job stop` must reach them.
            with contextlib.nullcontext() if dashboard_port else children_deaf_to_sigterm():
                init_quietly(
                    temp,
                    dashboard_port,
                    num_cpus=node_cpus() if cpus is None else cpus,
                    resources={"TPU": 0},  # looking for TPUs asks a metadata address too
                    log_to_driver=False,
                    logging_level=logging.WARNING,
                )
                daemons = set(psutil.Process().children()) - others
                daemons.add(_start_reaper(temp, daemons))
            yield
        finally:
            _shut_down(set(psutil.Process().children()) - others if daemons is None else daemons)
            if logs:
                with contextlib.suppress(OSError):  # a full disk has been reported by then
                    _copy_logs(temp / "session_latest" / "logs", logs)
            shutil.rmtree(temp, ignore_errors=True)


def _start_reaper(temp: Path, daemons: set[psutil.Process]) -> psutil.Process:
    command = [sys.executable, "-P", reaper.__file__, str(os.getpid()), str(temp), *(str(each.pid) for each in daemons)]
    nowhere = subprocess.DEVNULL
    return psutil.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True)


def _shut_down(daemons: set[psutil.Process]) -> None:
    """End Ray, and wait until all that it started is gone; its workers and agents would linger for seconds."""
    started = set(daemons)
    for daemon in daemons:
        with contextlib.suppress(psutil.NoSuchProcess):
            started.update(daemon.children(recursive=True))
    try:
        shut_down_at_once()
    finally:
        for process in started:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        deadline = time.monotonic() + _END_SECONDS
        psutil.wait_procs(daemons, timeout=_END_SECONDS)
        while any(map(_is_alive, started)) and time.monotonic() < deadline:
            time.sleep(0.02)


def _is_alive(process: psutil.Process) -> bool:
    """An orphan that has ended stays a zombie until the machine's first process looks, which can take seconds."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _copy_logs(source: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for log in source.iterdir():
        if log.is_file() and log.suffix in (".out", ".err") and log.stat().st_size:
            shutil.copyfile(log, target / log.name)
