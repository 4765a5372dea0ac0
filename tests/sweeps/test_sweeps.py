import json
import signal
import sys

import gymnasium as gym
import pytest

import helm_rllib
from helm_rllib.storage.checkpoints import newest_checkpoint
from tests.helpers import (
    COMMAND,
    CUE,
    WALK,
    assert_same_up_to_rounding,
    record_of,
    results_of,
    rows_of,
    tiny,
    wait_until,
)
from tests.odd_envs import Side
from tests.sweeps.files import trial_folders, write_sweep

pytestmark = pytest.mark.usefixtures("local_ray")
HALF_A_CPU = {"resources__cpus_per_trial": 0.5}


def test_trials_share_a_pool_and_a_failed_one_stops_no_other(models, tmp_path, cli):
    base = tiny(models, "helm_v2", "lse_ngu", env_steps=2500, resources__pool__replicas=1, **HALF_A_CPU)
    grid = {"env.kwargs": [{"delay": 1}, {"delay": 2}, {"raise_after": 30}]}
    out = tmp_path / "my sweep"
    result = cli("sweep", write_sweep(tmp_path, base, grid=grid), "--out", out)
    first, second, failed = trial_folders(out)
    assert result.code == 1
    assert (
        f"1 of 3 trials failed; `helm-rllib resume` tries them again\n{failed.name}: {CUE} failed in step: OSError"
        in result.err
    )
    assert [record_of(run)["status"] for run in (first, second, failed)] == ["finished", "finished", "failed"]
    assert [line.split()[0] for line in result.out.partition("\nrank")[2].splitlines()[1:4]] == ["1", "1", "-"]
    assert json.loads(cli("evaluate", first, "--json").out)["success_rate"] > 0.9
    assert "is a sweep" in cli("evaluate", out).err
    assert cli("sweep", tmp_path / "grid.yaml", "--out", out).code == 2

    alone = helm_rllib.train(
        helm_rllib.load_experiment(first / "config.yaml", {"resources.pool.replicas": 0}), tmp_path / "a"
    )
    assert_same_up_to_rounding(results_of(first)[:3], results_of(alone)[:3])


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"env.id": [WALK, "CartPole-v1"], "policy.image_encoder": ["clip-rn50"]}, "needs an image"),
        ({"memory.length": [4, 100]}, "allows at most 12"),
        (
            {"resources.env_runners": [0, 999]},
            "1 x learner (1 CPU) + 999 x env runner (1 CPU) = 1000 CPU, but the cluster has",
        ),
        ({"resources.pool": [{"replicas": 1, "node_resources": {"tape": 2}}]}, "= 1 CPU, 2 tape"),
    ],
)
def test_one_bad_trial_is_refused_before_any_starts(models, tmp_path, cli, grid, message):
    result = cli("sweep", write_sweep(tmp_path, tiny(models, "helm_v2"), grid=grid), "--out", tmp_path / "out")
    assert result.code == 2
    assert message in result.err
    assert not list(tmp_path.glob("out/[!.]*"))


def test_a_cluster_that_can_autoscale_is_warned_and_not_refused(monkeypatch):
    import ray

    from helm_rllib.launch import capacity

    warnings, nodes = [], [node | {"Labels": {"ray.io/node-group": "head"}} for node in ray.nodes()]
    monkeypatch.setattr(ray, "nodes", lambda: nodes)
    monkeypatch.setattr("logging.Logger.warning", lambda _, text, *parts: warnings.append(text % parts))
    capacity.require_capacity([capacity.Demand("runner", 999, {"CPU": 1})], "it")
    assert "= 999 CPU" in warnings[0]


@pytest.mark.long
def test_a_trial_with_a_remote_runner_gets_its_cpus(models, tmp_path):
    base = tiny(models, resources__env_runners=1, resources__cpus_per_runner=0.5, **HALF_A_CPU)
    helm_rllib.sweep(write_sweep(tmp_path, base, grid={"seed": [0]}), tmp_path / "out")
    assert rows_of(tmp_path / "out/0_seed=0")[-1]["env_steps"] >= 256


@pytest.mark.long
def test_asha_stops_the_worse_trial_and_resume_leaves_it_stopped(models, tmp_path, cli, monkeypatch):
    stopping = {"method": "asha", "grace_steps": 200}
    monkeypatch.setitem(gym.registry, "OnlyHere-v0", gym.envs.registration.EnvSpec("OnlyHere-v0", Side))
    base, grid = tiny(models, env="OnlyHere-v0", env_steps=800), {"algorithm.learning_rate": [1e-3, 1e-9]}
    file = write_sweep(tmp_path, base, grid=grid, early_stopping=stopping, max_concurrent_trials=1)
    helm_rllib.sweep(file, tmp_path / "out")
    good, bad = trial_folders(tmp_path / "out")
    assert (record_of(good)["status"], record_of(bad)["status"]) == ("finished", "stopped")
    assert 200 <= newest_checkpoint(bad / "checkpoints").progress["env_steps"] == rows_of(bad)[-1]["env_steps"] < 600
    before, result = rows_of(bad), cli("resume", tmp_path / "out")
    assert (result.code, "1 stopped" in result.out, rows_of(bad)) == (0, True, before)


@pytest.mark.skipif(sys.platform == "win32", reason="uses signals")
@pytest.mark.long
def test_a_sweep_survives_sigterm_and_sigkill_and_runs_no_finished_trial_again(models, tmp_path, spawn, cli):
    base, out = tiny(models, checkpoints__every_seconds=0.3), tmp_path / "out"
    file = write_sweep(tmp_path, base, grid={"env_steps": [128, 8000]})
    short, long = out / "0_env_steps=128", out / "1_env_steps=8000"

    process = spawn([*COMMAND, "sweep", file, "--out", out])
    wait_until(lambda: "0_env_steps=128: finished" in process.log.read_text() and len(rows_of(long)) > 2, process)
    refused = cli("resume", out)
    assert (refused.code, "another process is writing" in refused.err) == (2, True)
    process.send_signal(signal.SIGTERM)
    assert process.wait(90) == 130
    assert record_of(long)["status"] == "interrupted"
    saved, finished = rows_of(long), (short / "metrics.jsonl").stat().st_mtime_ns
    assert newest_checkpoint(long / "checkpoints").progress["env_steps"] == saved[-1]["env_steps"]

    file.unlink()
    process = spawn([*COMMAND, "resume", out])
    wait_until(lambda: len(rows_of(long)) > len(saved) + 10, process)
    process.kill()
    process.wait()
    assert record_of(long)["status"] == "running"

    assert cli("resume", out).code == 0
    steps = [row["env_steps"] for row in rows_of(long)]
    assert steps == sorted(set(steps))
    assert steps[-1] >= 8000
    assert rows_of(long)[: len(saved)] == saved
    assert (short / "metrics.jsonl").stat().st_mtime_ns == finished
