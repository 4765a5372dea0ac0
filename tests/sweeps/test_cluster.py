"""Sweeps on clusters that other processes started."""

import contextlib
import json
import os
import re
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import psutil
import pytest

from tests.helpers import COMMAND, ROOT, free_port, living, record_of, rows_of, tiny, wait_until
from tests.sweeps.files import trial_folders, write_sweep
from tests.sweeps.nodes import Nodes
from tests.training.test_privacy import addresses_in_use, audit_entries, audited_environment

CAN_HIDE_A_FOLDER = sys.platform == "linux" and subprocess.run(["unshare", "--mount", "true"]).returncode == 0


@pytest.mark.long
def test_a_sweep_outlives_a_node_and_its_results_come_from_nodes_without_the_disk(models, tmp_path, spawn):
    out, nodes = tmp_path / "disk" / "out", Nodes(spawn)
    out.parent.mkdir()
    hiding = out.parent if CAN_HIDE_A_FOLDER else None
    doomed = nodes.add(cpus=1, gpus=1, hiding=hiding)
    pool = {"resources__pool__replicas": 1, "resources__pool__gpus": 0.5}  # the GPU is a logical one
    base = tiny(models, "helm_v2", "lse_ngu", env_steps=3000, checkpoints__every_seconds=0, **pool)
    driver = spawn(
        [*COMMAND, "sweep", write_sweep(tmp_path, base, grid={"seed": [0]}), "--out", out], env=nodes.environment
    )
    run = out / "0_seed=0"
    before = wait_until(lambda: rows_of(run)[2:] and rows_of(run), driver)

    family = [doomed, *doomed.children(recursive=True)]
    titles = [" ".join(process.cmdline()) for process in family]
    for process in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    assert sum("PoolActor" in title or ".train" in title or "TrialActor" in title for title in titles) == 2, titles
    nodes.add(cpus=1, gpus=1)  # this one sees the disk, and must get the lock that the lost trial held

    assert driver.wait(240) == 0
    assert "started again, since its process was lost" in driver.log.read_text()
    steps = [row["env_steps"] for row in rows_of(run)]
    assert steps == sorted(set(steps))
    assert rows_of(run)[:2] == before[:2]
    assert (record_of(run)["status"], steps[-1] >= 3000) == ("finished", True)


PLACEMENT = """
import json, ray
from helm_rllib.config.schema import ResourcesSettings
from helm_rllib.serving.protocol import Models
from helm_rllib.pool.launch import RunningPool
from helm_rllib.launch.cluster import ray_session

def nodes_of(pool):
    node_id = lambda _: ray.get_runtime_context().get_node_id()
    return ray.get([ray.get_actor(name).__ray_call__.remote(node_id) for name in pool.address.replicas])

with ray_session():
    spread = RunningPool(ResourcesSettings(pool={"replicas": 2, "gpus": 0.75}), "spread")
    here = RunningPool(ResourcesSettings(device="cpu", pool={"placement": "driver"}), "here")
    print("RESULT", len(set(nodes_of(spread))), nodes_of(here) == [ray.get_runtime_context().get_node_id()])
    print("RESULT", [spread.address.connect(client)._name for client in range(3)])
    try:
        spread.address.connect(0).describe(Models(), 1)
    except ValueError as error:
        print("RESULT", error)
"""


@pytest.mark.long
def test_replicas_take_their_share_of_logical_gpus_and_never_fall_back_to_the_cpu(spawn):
    nodes = Nodes(spawn)
    for _ in range(2):
        nodes.add(cpus=0, gpus=1)
    driver = spawn([sys.executable, "-c", PLACEMENT], env=nodes.environment)
    assert driver.wait(180) == 0
    placed, dealt, *refusal = (line[7:] for line in driver.log.read_text().splitlines() if line.startswith("RESULT"))
    assert placed == "2 True"
    assert dealt == "['pool:spread:0', 'pool:spread:1', 'pool:spread:0']"
    assert os.path.exists("/dev/nvidia0") or "torch finds no CUDA device" in refusal[0]


def fetch(url, token=None):
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"} if token else {})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as response:
        return response.read().decode()


def test_a_job_on_the_local_head(models, tmp_path, spawn):
    """The head, the dashboard, the job and the client all run under the audit hook, with no settings of ours."""
    environment, port = audited_environment(tmp_path), free_port()
    script, url = (
        [sys.executable, ROOT / "cluster/local_head.py", "--state", tmp_path / "head"],
        f"http://127.0.0.1:{port}",
    )
    changes = {
        "resources__pool__replicas": 1,
        "resources__cpus_per_trial": 0.5,
        "policy__encoder": "examples.patches:Patches",
    }
    base = tiny(models, "helm_v2", "examples.curiosity:Curiosity", env_steps=3000, **changes)
    file = write_sweep(tmp_path, base, grid={"seed": [0, 1]})
    subprocess.run([*script, "start", "--port", str(port)], env=environment, check=True)
    try:
        head = psutil.Process(json.loads((tmp_path / "head/head.json").read_text())["pid"])
        with pytest.raises(urllib.error.HTTPError, match="401"):
            fetch(f"{url}/api/jobs/")
        token = (tmp_path / "home/.ray/auth_token").read_text().strip()
        submit = [Path(sys.executable).with_name("ray"), "job", "submit", "--address", url, "--working-dir", "."]
        job = spawn([*submit, "--", "python", "tune/sweep.py", file, "--out", "results"], env=environment)
        out = tmp_path / "home/results"  # not in the job's working directory, which is temporary
        wait_until(lambda: len(runs := trial_folders(out)) == 2 and all(map(rows_of, runs)), job)

        actors = json.loads(fetch(f"{url}/api/v0/actors?detail=1", token))["data"]["result"]["result"]
        assert sorted(actor["repr_name"] for actor in actors if actor["repr_name"].startswith(("pool", "trial"))) == [
            "pool:sweep:0",
            "trial:0_seed=0",
            "trial:1_seed=1",
        ]
        family = [head, *head.children(recursive=True)]
        assert [address for address in addresses_in_use(family) if not address.is_loopback] == []
        [exporter] = json.loads(fetch(f"{url}/api/prometheus/sd", token))[0]["targets"][:1]
        queried = set(re.findall(r"ray_helm_pool_\w+", (ROOT / "cluster/grafana-pool.json").read_text()))
        assert queried

        def exported():
            text = fetch(f"http://{exporter}/metrics", token)
            return set(re.findall(r'^(\w+){.*replica="pool:sweep:0"', text, re.MULTILINE))

        wait_until(lambda: queried <= exported(), seconds=40)
        assert job.wait(240) == 0
    finally:
        subprocess.run([*script, "stop"], env=environment, check=True)
    assert [record_of(run)["status"] for run in trial_folders(out)] == ["finished"] * 2
    assert living(family) == []
    assert [entry for entry in audit_entries(tmp_path) if not entry["allowed"]] == []
    assert any("dashboard.py" in " ".join(entry["command"]) for entry in audit_entries(tmp_path))
