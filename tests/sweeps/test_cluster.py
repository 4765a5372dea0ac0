"""Sweeps on clusters that other processes started."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import psutil
import pytest

from helm_rllib.storage.checkpoints import newest_checkpoint
from tests.helpers import COMMAND, ROOT, WALK, free_port, living, record_of, rows_of, tiny, wait_until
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


TWO_GPUS = """
import contextlib, ray
from helm_rllib.config.schema import ResourcesSettings
from helm_rllib.pool.launch import RunningPool
from helm_rllib.launch.cluster import ray_session
from tests.helpers import wait_until

with ray_session():
    for learner in (0, 1):
        wait_until(lambda: ray.available_resources().get("GPU") == 2)
        resources = ResourcesSettings(pool={"replicas": 2}, gpus_per_learner=learner)
        with contextlib.closing(RunningPool(resources, f"beside{learner}")) as pool:
            actors = map(ray.get_actor, pool.address.replicas)
            gpus = ray.get([actor.__ray_call__.remote(lambda _: ray.get_gpu_ids()[0]) for actor in actors])
            rest = ray.util.placement_group([{"GPU": 1}] if learner else [{"GPU": 0.5}] * 2)
            print("RESULT", len(set(gpus)), rest.wait(30))
            ray.util.remove_placement_group(rest)
"""


@pytest.mark.long
def test_two_replicas_take_a_gpu_each_unless_a_learner_needs_one(spawn):
    nodes = Nodes(spawn)
    nodes.add(cpus=0, gpus=2)
    driver = spawn([sys.executable, "-c", TWO_GPUS], env=nodes.environment)
    assert driver.wait(240) == 0
    assert re.findall("RESULT (.*)", driver.log.read_text()) == ["2 True", "1 True"]


OWN_ENV = "from tests.toy_envs import Walk\n\nclass Mine(Walk):\n    pass\n"
OWN_CORE = "from helm_rllib.memory.gru import Gru\n\nclass Mine(Gru):\n    pass\n"
AS_A_JOB = """
import os, sys, ray, helm_rllib
ray.init(runtime_env={"working_dir": "."})

@ray.remote(num_cpus=0, scheduling_strategy=ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(
    ray.get_runtime_context().get_node_id(), soft=False))
def upload():
    return os.getcwd()

os.chdir(folder := ray.get(upload.remote()))
sys.path[0] = folder
helm_rllib.sweep("grid.yaml", sys.argv[1])
"""


@pytest.mark.long
@pytest.mark.skipif(not CAN_HIDE_A_FOLDER, reason="needs a mount namespace")
def test_a_users_project_runs_on_a_node_that_sees_none_of_it_and_opens_afterwards(models, ld_run, tmp_path, spawn):
    disk, nodes = tmp_path / "disk", Nodes(spawn)
    project = disk / "project"
    shutil.copytree(models.encoder, project / "models/eyes")
    (project / "my_env.py").write_text(OWN_ENV)
    (project / "my_core.py").write_text(OWN_CORE)
    base = tiny(models, "gru", "s_ld", WALK, exploration__source_run=str(shutil.copytree(ld_run, disk / "ld")))
    own = {"env.id": "my_env:Mine", "memory.method": "my_core:Mine", "policy.image_encoder": "models/eyes"}
    write_sweep(project, base, set=own | {"exploration.source_steps": 64}, grid={"seed": [0]})
    nodes.environment["PYTHONPATH"] = str(ROOT)
    nodes.add(cpus=1, gpus=0, hiding=disk)
    driver = spawn([sys.executable, "-c", AS_A_JOB, disk / "out"], env=nodes.environment, cwd=project)
    assert driver.wait(300) == 0
    [run] = trial_folders(disk / "out")
    assert newest_checkpoint(run / "checkpoints").group("from_source_run")

    upload = Path(record_of(run)["models"]["policy_encoder"]["name"]).parents[1]
    assert "runtime_resources" in upload.parts
    shutil.rmtree(upload, ignore_errors=True)  # as Ray does, sooner or later
    evaluate = [*COMMAND, "evaluate", run, "--episodes", "2"]
    assert spawn(evaluate, env=os.environ | {"PYTHONPATH": str(ROOT)}, cwd=project).wait(120) == 0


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
