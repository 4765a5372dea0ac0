"""Remote runners, several learners, and going on in a new process."""

import json
import subprocess
import sys

import numpy as np
import psutil
import pytest
import torch

import helm_rllib
from helm_rllib.storage.checkpoints import newest_checkpoint
from tests.helpers import ROOT, WALK, record_of, rows_of, tiny
from tests.training.combinations import experiment_for
from tests.training.test_bonuses import same
from tests.training.test_privacy import addresses_in_use

pytestmark = pytest.mark.usefixtures("local_ray")
SHARED = {"resources__cpus_per_runner": 0.25, "resources__cpus_per_learner": 0.25, "resources__envs_per_runner": 4}


@pytest.mark.parametrize(
    ("algorithm", "exploration", "runners", "learners"),
    [
        ("impala", "vis_rnd", 2, 0),
        ("ppo", "novelty", 2, 2),
        pytest.param("r2d2", "vis_ngu", 1, 2, marks=pytest.mark.long),
        pytest.param("impala", "ld", 0, 2, marks=pytest.mark.long),
        pytest.param("ppo", "vis_ngu", 0, 2, marks=pytest.mark.long),
        pytest.param("ppo", "lang_rnd", 1, 1, marks=pytest.mark.long),
    ],
)
def test_learners_and_runners_share_one_state_from_a_restore_on(
    models, trainer_for, algorithm, exploration, runners, learners
):
    changes = {"exploration__lifelong_factor": True} if exploration == "vis_ngu" else {}
    changes |= {"algorithm__normalise_rewards": True} if algorithm == "ppo" else {}
    alone = trainer_for(experiment_for(models, None, algorithm, "lstm", exploration, **changes))
    before, start = alone.iterate(), alone.checkpoint()
    changes |= {"resources__env_runners": runners, "resources__learners": learners, **SHARED}
    trainer = trainer_for(experiment_for(models, None, algorithm, "lstm", exploration, **changes), start)

    def on_runners():
        group = trainer.algorithm.env_runner_group
        states = group.foreach_env_runner(lambda runner: runner.module.bonus.state_dict(), local_env_runner=not runners)
        assert len(states) == max(1, runners)
        return states

    def as_sent(arrays):
        """RLlib sends float64 as float32."""
        return {name: x.astype(np.float32) if x.dtype == np.float64 else x for name, x in arrays.items()}

    assert all(same(state, as_sent(start.group("bonus"))) for state in on_runners())
    history = []
    for _ in range(6):
        row = trainer.iterate()
        history.append(trainer.checkpoint().group("bonus"))
    assert row["learner_updates"] > before["learner_updates"]
    assert not same(history[-1], start.group("bonus"))
    assert all(any(same(state, as_sent(recent)) for recent in history) for state in on_runners())  # off policy they lag

    exported = trainer.on_learners(lambda learner: learner.export_arrays())
    assert len(exported) == max(1, learners)
    assert all(same(each[group], exported[0][group]) for each in exported for group in each)
    assert exported[0]["optimiser"]["actor.0.weight/step"] == row["learner_updates"]
    if algorithm == "impala" and runners:
        assert row["policy_lag"] > 1e-4  # the runners sampled during the update
    assert all(address.is_loopback for address in addresses_in_use(psutil.Process().children(recursive=True)))
    if learners > 1:  # the other learner is left waiting for this one
        trainer.on_learners(lambda learner: setattr(learner, "batches", lambda *_: 1 / 0), only=[1])
        with pytest.raises(ZeroDivisionError):
            trainer.iterate()


def test_each_algorithm_trains_on_in_a_new_process(models, ld_run, tmp_path):
    choices = [("ppo", "none", "lang_rnd"), ("impala", "lstm", "s_ld"), ("r2d2", "helm_v2", "vis_ngu")]
    runs = [helm_rllib.train(experiment_for(models, ld_run, *c, env_steps=60), tmp_path / c[0]) for c in choices]
    starts, rows = [newest_checkpoint(run / "checkpoints") for run in runs], [rows_of(run) for run in runs]
    for run in runs:
        (run / "config.yaml").write_text((run / "config.yaml").read_text().replace("env_steps: 60", "env_steps: 150"))
    script = """
import sys, helm_rllib
from helm_rllib.launch.cluster import ray_session
with ray_session():
    for run in sys.argv[1:]:
        helm_rllib.resume(run)
"""
    result = subprocess.run([sys.executable, "-c", script, *runs], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("the replay is not saved") == 1
    for run, start, earlier in zip(runs, starts, rows, strict=True):
        end = newest_checkpoint(run / "checkpoints")
        assert (record_of(run)["status"], rows_of(run)[: len(earlier)]) == ("finished", earlier)
        assert (
            end.group("optimiser")["actor.0.weight/step"]
            == end.progress["learner_updates"]
            > start.progress["learner_updates"]
        )
        [bonus_optimiser] = [group for name, group in end.groups.items() if name.endswith("_optimiser")]
        assert {int(value) for name, value in bonus_optimiser.items() if name.endswith("/step")} == {len(rows_of(run))}
        assert all(same(end.group(name), start.group(name)) for name in ("from_source_run", "statistics"))
        json.dumps(rows_of(run), allow_nan=False)
    assert end.group("target")["updates"] == end.progress["learner_updates"]


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize(
    "choice", [("ppo", "lstm", "vis_ngu"), ("impala", "helm_v2", "ld"), ("r2d2", "lstm", "vis_rnd")]
)
def test_a_learner_on_a_gpu(models, trainer_for, choice):
    trainer = trainer_for(tiny(models, *choice[1:], WALK, choice[0], resources__gpus_per_learner=1))
    assert np.isfinite(trainer.iterate()["value_loss"])
    assert trainer.on_learners(lambda learner: next(learner.agent.parameters()).is_cuda) == [True]
