"""Failures of a single run, on real Ray processes."""

import errno
import os
import shutil
import signal
import sys
from unittest import mock

import numpy as np
import psutil
import pytest
import ray
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import helm_rllib
from helm_rllib.errors import RunError, UserError
from helm_rllib.storage import checkpoints, files
from helm_rllib.storage.checkpoints import list_checkpoints, load_checkpoint, newest_checkpoint
from helm_rllib.storage.run_folder import RunFolder
from helm_rllib.training import standalone
from helm_rllib.training.trainer import Trainer
from tests.helpers import (
    COMMAND,
    WALK,
    assert_same_up_to_rounding,
    living,
    record_of,
    results_of,
    rows_of,
    tiny,
    wait_until,
    write_experiment,
)

pytestmark = pytest.mark.usefixtures("local_ray")


def after_iterations(monkeypatch, actions):
    """`actions` maps an iteration's number to a function of the trainer, which runs right after it."""
    iterate, done = Trainer.iterate, []

    def wrapped(trainer):
        done.append(iterate(trainer))
        actions.get(len(done), lambda _: None)(trainer)
        return done[-1]

    monkeypatch.setattr(Trainer, "iterate", wrapped)


def assert_one_unbroken_log(run):
    rows = rows_of(run)
    for counter in ("env_steps", "seconds", "learner_updates"):
        assert np.all(np.diff([row[counter] for row in rows]) > 0)
    assert np.diff([row["env_steps"] for row in rows]).max() < 2 * rows[0]["env_steps"]
    logged = EventAccumulator(str(run), purge_orphaned_data=False).Reload().Scalars("entropy")
    assert [event.step for event in logged] == [row["env_steps"] for row in rows]
    assert record_of(run)["status"] == "finished"


def test_killing_the_pool_mid_episode_changes_no_number(models, tmp_path, monkeypatch):
    def experiment(replicas):
        settings = {"env__kwargs": {"lengths": [70]}, "env_steps": 640, "resources__pool__replicas": replicas}
        return tiny(models, "helm_v2", "lse_ngu", WALK, **settings)

    def kill(_):
        actor = ray.get_actor("pool:run:0")
        os.kill(pid := ray.get(actor.__ray_call__.remote(lambda _: os.getpid())), signal.SIGKILL)
        killed.append(pid)

    undisturbed, killed = helm_rllib.train(experiment(0), tmp_path / "a"), []
    after_iterations(monkeypatch, {2: kill})
    disturbed = helm_rllib.train(experiment(1), tmp_path / "b")
    assert len(killed) == 1
    assert_same_up_to_rounding(results_of(disturbed), results_of(undisturbed))


@pytest.mark.long
def test_a_killed_runner_is_replaced_with_the_same_state_and_its_slots_are_freed(models, tmp_path, monkeypatch):
    def on_runners(trainer, work):
        return trainer.algorithm.env_runner_group.foreach_env_runner(work, local_env_runner=False)

    def kill(trainer):
        seen["before"] = on_runners(trainer, lambda _: os.getpid())
        os.kill(seen["before"][0], signal.SIGKILL)

    def wait(trainer):
        group = trainer.algorithm.env_runner_group
        wait_until(lambda: trainer.algorithm.restore_env_runners(group) or group.num_healthy_remote_workers() == 2)

    def look(trainer):
        seen["after"] = on_runners(trainer, lambda _: os.getpid())
        seen["normalisers"] = on_runners(trainer, lambda runner: runner.module.bonus.distance_scale())
        seen["learner's"] = trainer.algorithm.learner_group._learner.agent.bonus.distance_scale()
        seen["slots"] = trainer._context.counters()["slots"]

    seen, sizes = {}, {"resources__env_runners": 2, "resources__cpus_per_runner": 0.5, "resources__pool__replicas": 1}
    after_iterations(monkeypatch, {2: kill, 3: wait, 5: look})
    run = helm_rllib.train(tiny(models, "helm_v2", "lse_ngu", env_steps=1800, **sizes), tmp_path / "run")
    assert seen["after"][0] != seen["before"][0]
    assert seen["after"][1] == seen["before"][1]
    assert seen["normalisers"] == [seen["learner's"]] * 2
    assert seen["learner's"].count > 0
    assert seen["slots"] == 16
    assert rows_of(run)[-1]["runner_restarts"] == 1
    assert_one_unbroken_log(run)


@pytest.mark.parametrize(
    ("algorithm", "runners", "fault", "cause"),
    [
        ("ppo", 0, {"raise_after": 40}, "the simulator fell over"),
        ("ppo", 1, {"raise_after": 40}, "the simulator fell over"),
        ("impala", 1, {"raise_after": 40}, "the simulator fell over"),
        ("impala", 1, {"die_after": 3}, "died 2 times within"),
        *(
            pytest.param(*case, marks=pytest.mark.long)  # each waits for Ray to notice, and for new processes
            for case in [
                ("r2d2", 1, {"hang_after": 3}, "does its env hang"),
                ("ppo", 1, {"hang_after": 3}, "does its env hang"),
                ("ppo", 1, {"die_after": 3}, "died 2 times within"),
            ]
        ),
    ],
)
def test_a_failing_runner_ends_the_run_with_its_cause(models, tmp_path, monkeypatch, algorithm, runners, fault, cause):
    monkeypatch.setattr("helm_rllib.training.trainer.MAX_DEATHS", 2)
    if "hang_after" in fault:
        monkeypatch.setattr("helm_rllib.rllib.config.MAX_SAMPLE_SECONDS", 1.0)
    experiment = tiny(models, algorithm=algorithm, env_steps=10**6, env__kwargs=fault, resources__env_runners=runners)
    with pytest.raises((RunError, OSError), match=cause):
        helm_rllib.train(experiment, tmp_path / "run")
    assert record_of(tmp_path / "run")["status"] == "failed"
    assert cause in record_of(tmp_path / "run")["error"]


# The driver stops for good inside its fourth checkpoint's write, with the bytes written and not yet renamed.
STALLS_WHILE_WRITING = """
import os, sys, time
from helm_rllib.cli.app import main
fsync, writes = os.fsync, []
def stall(descriptor):
    if "safetensors" in os.readlink(f"/proc/self/fd/{descriptor}"):
        writes.append(descriptor)
        if len(writes) == 4:
            os.ftruncate(descriptor, 1000)
            print("stalled", flush=True)
            time.sleep(600)
    fsync(descriptor)
os.fsync = stall
main(sys.argv[1:])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_sigkill_while_writing_a_checkpoint_and_then_resume(models, tmp_path, spawn, cli):
    settings = {
        "env_steps": 1200,
        "checkpoints__every_seconds": 0,
        "checkpoints__keep": 99,
        "exploration__decay_steps": 2000,
    }
    file, run = write_experiment(tmp_path / "e.yaml", tiny(models, "helm_v2", "lse_ngu", **settings)), tmp_path / "run"
    process = spawn([sys.executable, "-c", STALLS_WHILE_WRITING, "train", file, "--out", run])
    wait_until(lambda: "stalled" in process.log.read_text(), process)
    refused = cli("resume", run)
    assert (refused.code, "another process is writing" in refused.err) == (2, True)
    family = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.wait()
    wait_until(lambda: not living(family), seconds=30)
    before, rows_before = newest_checkpoint(run / "checkpoints"), rows_of(run)
    assert before.progress["env_steps"] == rows_before[1]["env_steps"] < rows_before[2]["env_steps"]

    assert cli("resume", run).code == 0
    assert_one_unbroken_log(run)
    rows, after = rows_of(run), newest_checkpoint(run / "checkpoints")
    assert rows[:2] == rows_before[:2]
    assert [row["bonus_scale"] for row in rows] == pytest.approx([6e-4 * (1 - row["env_steps"] / 2000) for row in rows])
    assert after.group("optimiser")["actor.0.weight/step"] == rows[-1]["learner_updates"]
    assert after.group("bonus")["distances_seen"] == pytest.approx(
        2 * rows[-1]["env_steps"], abs=50
    )  # 1, 2, 3 per episode
    np.testing.assert_equal(after.group("statistics"), before.group("statistics"))
    assert not list(run.rglob("*.partial"))

    assert cli("resume", run).code == 0
    assert rows_of(run) == rows


def test_sigterm_to_every_process_saves_and_exits_130(models, tmp_path, spawn):
    experiment = tiny(models, env_steps=10**7, checkpoints__every_seconds=0, resources__env_runners=1)
    run = tmp_path / "run"
    process = spawn([*COMMAND, "train", write_experiment(tmp_path / "e.yaml", experiment), "--out", run])
    wait_until(lambda: len(rows_of(run)) > 2, process)
    family = psutil.Process(process.pid).children(recursive=True)
    for each in living(family):
        each.terminate()
    process.terminate()
    assert (process.wait(), record_of(run)["status"], living(family)) == (130, "interrupted", [])
    assert newest_checkpoint(run / "checkpoints").progress["env_steps"] >= rows_of(run)[-2]["env_steps"]


def test_an_env_that_exits_ends_the_run_with_the_cause(models, tmp_path, cli):
    experiment = write_experiment(tmp_path / "e.yaml", tiny(models, env__kwargs={"exit_after": 20}))
    result = cli("train", experiment, "--out", tmp_path / "run")
    assert (result.code, record_of(tmp_path / "run")["status"]) == (1, "failed")
    assert "failed in step: SystemExit (at toy_envs.py" in result.err


def test_an_iteration_with_one_episode_counts_it(models, trainer_for):
    trainer = trainer_for(tiny(models, env=WALK, env__kwargs={"lengths": [16]}, resources__envs_per_runner=1))
    assert [(row["episodes"], row["task_return"]) for row in (trainer.iterate(), trainer.iterate())] == [
        (1, 16),
        (2, 16),
    ]


def test_a_restore_gives_the_learner_and_every_runner_the_saved_state(models, trained, trainer_for):
    saved = newest_checkpoint(trained / "checkpoints")
    trainer = trainer_for(tiny(models, "helm_v2", "lse_ngu", resources__env_runners=1), saved)
    np.testing.assert_equal(trainer.checkpoint().groups, {**saved.groups, "from_source_run": {}, "students": {}})
    expected = {
        f"{group}.{name}": array
        for group in ("policy", "bonus", "normaliser", "returns")
        for name, array in saved.group(group).items()
    }
    states = trainer.algorithm.env_runner_group.foreach_env_runner(lambda runner: runner.module.get_state())
    np.testing.assert_equal(states, [expected] * 2)
    assert trainer.iterate()["success_rate"] > 0.9


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data[:-1] + b"\x55", lambda _: b""]
)
def test_a_damaged_checkpoint_is_named_and_the_one_before_is_used(run_copy, cli, damage):
    *_, earlier, newest = list_checkpoints(run_copy / "checkpoints")
    newest.write_bytes(damage(newest.read_bytes()))
    with pytest.raises(UserError, match=f"truncated or damaged.*delete it to use {earlier.name}"):
        helm_rllib.load_agent(run_copy)
    config = run_copy / "config.yaml"
    config.write_text(config.read_text().replace("env_steps: 3000", "env_steps: 300"))
    result = cli("resume", run_copy)
    assert (result.code, "going on from 0 env steps" in result.out) == (0, True)
    assert newest.with_suffix(".damaged").exists()
    assert_one_unbroken_log(run_copy)


def test_resume_reads_its_checkpoint_once(run_copy, monkeypatch):
    list_checkpoints(run_copy / "checkpoints")[-1].unlink()
    config = run_copy / "config.yaml"
    config.write_text(config.read_text().replace("env_steps: 3000", "env_steps: 300"))
    load = mock.Mock(wraps=checkpoints.load_checkpoint)
    monkeypatch.setattr(checkpoints, "load_checkpoint", load)
    helm_rllib.resume(run_copy)
    assert (load.call_count, rows_of(run_copy)[-1]["env_steps"] >= 300) == (1, True)


def test_resume_does_not_erase_the_log_of_a_run_without_checkpoints(run_copy):
    rows = rows_of(run_copy)
    shutil.rmtree(run_copy / "checkpoints")
    with pytest.raises(UserError, match="no checkpoint"):
        helm_rllib.resume(run_copy)
    assert rows_of(run_copy) == rows


def test_a_full_disk_is_a_plain_error_and_the_run_goes_on_afterwards(models, tmp_path, monkeypatch, cli):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    file, run = (
        write_experiment(tmp_path / "e.yaml", tiny(models, env_steps=800, checkpoints__every_seconds=0)),
        tmp_path / "run",
    )
    with monkeypatch.context() as patch:
        after_iterations(patch, {3: lambda _: patch.setattr(files.os, "fsync", full)})
        result = cli("train", file, "--out", run)
    assert (result.code, result.err.count("\n")) == (1, 1)
    assert "No space left on device" in result.err
    assert (
        load_checkpoint(list_checkpoints(run / "checkpoints")[-1]).progress["env_steps"] == rows_of(run)[1]["env_steps"]
    )
    with (run / "metrics.jsonl").open("a") as log:
        log.write('{"env_steps": 5')
    helm_rllib.resume(run)
    assert_one_unbroken_log(run)


def test_a_run_that_ended_before_its_first_checkpoint_starts_again(models, tmp_path, monkeypatch):
    def fail(*_):
        raise RunError("no luck")

    with monkeypatch.context() as patch, pytest.raises(RunError):
        patch.setattr(standalone, "require_capacity", fail)
        helm_rllib.train(tiny(models, "helm_v2"), tmp_path / "run")
    assert RunFolder(tmp_path / "run").record()["error"] == "no luck"
    helm_rllib.resume(tmp_path / "run")
    assert results_of(tmp_path / "run") == results_of(helm_rllib.train(tiny(models, "helm_v2"), tmp_path / "plain"))


def test_wandb_gets_every_row_offline(models, tmp_path, monkeypatch):
    import wandb

    settings = {"MODE": "offline", "ERROR_REPORTING": "false", "CONFIG_DIR": tmp_path, "CACHE_DIR": tmp_path}
    for name, value in settings.items():
        monkeypatch.setenv(f"WANDB_{name}", str(value))
    steps, log = [], wandb.Run.log
    monkeypatch.setattr(wandb.Run, "log", lambda run, row, **how: (steps.append(how["step"]), log(run, row, **how)))
    try:
        run = helm_rllib.train(tiny(models, logging__wandb_project="mine"), tmp_path / "run")
    finally:
        wandb.teardown()
    [record] = run.glob("wandb/offline-run-*/*.wandb")
    assert record.read_bytes().count(b"learner_updates") >= len(steps)
    assert steps == [row["env_steps"] for row in rows_of(run)]


@pytest.mark.long
def test_memory_levels_off_over_thousands_of_short_episodes(models, trainer_for):
    import gc

    trainer = trainer_for(tiny(models, "helm_v2", "lse_ngu", algorithm__rollout_length=64, algorithm__epochs=1))
    counts = []
    for _ in range(3):
        rows = [trainer.iterate() for _ in range(8)]
        gc.collect()
        counts.append(len(gc.get_objects()))
    assert rows[-1]["episodes"] > 4000
    assert counts[2] - counts[1] < 700  # about 1,400 episodes lie between them
    assert trainer._context.counters()["slots"] == 8
