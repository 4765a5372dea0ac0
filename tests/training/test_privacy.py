"""The real command in a process of its own, with none of the settings that keep Ray quiet."""

import contextlib
import ipaddress
import json
import os
import signal
import subprocess
import sys

import psutil
import pytest
import ray

from helm_rllib.cores import usable_cpus
from helm_rllib.launch.cluster import local_cpus
from helm_rllib.launch.ray_internals import node_cpus
from helm_rllib.storage.checkpoints import newest_checkpoint
from tests.helpers import COMMAND, ROOT, living, record_of, rows_of, tiny, wait_until, write_experiment


def audited_environment(tmp_path):
    (tmp_path / "home").mkdir()
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "HF_", "AWS_", "XDG_"))}
    paths = {"PYTHONPATH": ROOT / "tests/audit", "AUDIT_LOG": tmp_path / "audit.jsonl", "HOME": tmp_path / "home"}
    return kept | {name: str(path) for name, path in paths.items()}


def audit_entries(tmp_path):
    return [json.loads(line) for line in (tmp_path / "audit.jsonl").read_text().splitlines()]


def addresses_in_use(processes):
    """What the hook cannot see: the sockets of Ray's C++ parts."""
    found = set()
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            found |= {end.ip for each in process.net_connections("inet") for end in (each.laddr, each.raddr) if end}
    return {getattr(address, "ipv4_mapped", None) or address for address in map(ipaddress.ip_address, found)}


def test_ray_gets_the_cpus_of_the_affinity(local_ray, monkeypatch):
    assert ray.cluster_resources()["CPU"] == node_cpus()
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {3, 5, 9}, raising=False)
    assert usable_cpus() == 3


@pytest.mark.parametrize(
    ("quota", "runners", "cpus", "for_ray"), [(None, 0, 8, 8), (1.5, 0, 2, 2), (2, 4, 2, 5), (2, 20, 2, 8)]
)
def test_a_containers_quota_bounds_the_cpus_but_refuses_no_trial(models, monkeypatch, quota, runners, cpus, for_ray):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)), raising=False)
    monkeypatch.setattr("ray._private.utils._get_docker_cpus", lambda: quota)
    assert (node_cpus(), local_cpus([tiny(models, resources__env_runners=runners)])) == (cpus, for_ray)


def test_the_hook_records_and_refuses(tmp_path):
    # The event is raised by hand, so no socket exists even if the hook is broken.
    script = "import sys; sys.audit('socket.connect', None, ('192.0.2.1', 80))"
    result = subprocess.run([sys.executable, "-c", script], env=audited_environment(tmp_path), capture_output=True)
    assert b"the audit hook refuses" in result.stderr
    assert [entry["host"] for entry in audit_entries(tmp_path) if not entry["allowed"]] == ["192.0.2.1"]


def test_a_run_stays_on_loopback_and_ctrl_c_saves_and_leaves_nothing(models, tmp_path, spawn):
    changes = {"resources__pool__replicas": 1, "resources__env_runners": 1, "checkpoints__every_seconds": 1e6}
    file = write_experiment(tmp_path / "e.yaml", tiny(models, "helm_v2", "lse_ngu", env_steps=10**9, **changes))
    run = tmp_path / "my run"
    process = spawn([*COMMAND, "train", file, "--out", run], env=audited_environment(tmp_path))
    wait_until(lambda: len(rows_of(run)) >= 5, process)
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    addresses = addresses_in_use(family)
    workers = {each.pid for each in family if each.name().startswith(("ray::Pool", "ray::Runner"))}

    os.killpg(process.pid, signal.SIGINT)  # a terminal sends it to the whole group
    assert process.wait(60) == 130
    assert living(family) == []
    assert record_of(run)["status"] == "interrupted"
    assert newest_checkpoint(run / "checkpoints").progress["env_steps"] >= rows_of(run)[-2]["env_steps"]

    assert addresses
    assert [address for address in addresses if not address.is_loopback] == []
    entries = audit_entries(tmp_path)
    assert [entry for entry in entries if not entry["allowed"]] == []
    assert len(workers) == 2
    assert workers | {process.pid} <= {entry["pid"] for entry in entries}
    assert any("agent.py" in " ".join(entry["command"]) for entry in entries)

    lines = [line for line in process.log.read_text().splitlines() if "new authentication token" not in line]
    assert lines[-1] == f"interrupted; go on with: helm-rllib resume '{run}'"
    assert [line for line in lines[4:-1] if " steps " not in line] == []  # no noise, and no escape codes
    assert "new API stack" in (run / "ray" / "driver.log").read_text()
    assert not (tmp_path / "home" / "ray_results").exists()
