import itertools
import math

import gymnasium as gym
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import helm_rllib
from helm_rllib.agent.agent import TrainedRun
from helm_rllib.agent.checkpoints import list_checkpoints, newest_checkpoint
from helm_rllib.agent.evaluation import evaluate
from helm_rllib.config.schema import VARIANTS
from helm_rllib.errors import RunError
from tests.helpers import WALK, record_of, results_of, rows_of, tiny
from tests.toy_envs import Fixed

pytestmark = pytest.mark.usefixtures("local_ray")


@pytest.mark.parametrize(("memory", "low", "high"), [("helm_v2", 0.95, 1), ("lstm", 0.95, 1), ("none", 0.35, 0.65)])
def test_the_cue_task_is_solved_with_memory_and_not_without(models, tmp_path, memory, low, high):
    run = helm_rllib.train(tiny(models, memory, env_steps=8000, resources__envs_per_runner=16), tmp_path / "run")
    assert low <= evaluate(TrainedRun(run), episodes=200, seed=0)["success_rate"] <= high


@pytest.mark.parametrize(
    ("memory", "exploration"), list(itertools.product(["none", "lstm", "helm_v2"], VARIANTS["exploration"][1]))
)
def test_each_kind_of_memory_learns_at_odd_sizes_and_repeats_exactly(models, tmp_path, memory, exploration):
    sizes = {"resources__envs_per_runner": 3, "algorithm__rollout_length": 7, "env_steps": 80}
    experiment = tiny(models, memory, exploration, WALK, **sizes)  # episodes of 1, L and L + 1 steps, L = 4
    first, second = (helm_rllib.train(experiment, tmp_path / name) for name in "ab")
    rows = results_of(first)
    assert rows == results_of(second)
    assert rows[-1]["learner_updates"] >= 6 * len(rows)
    assert all(math.isfinite(row["policy_loss"] + row["value_loss"]) for row in rows)
    assert rows[-1]["task_return"] == rows[-1]["episode_length"]  # 1 per step, and never the bonus
    assert ("bonus_per_step" in rows[-1]) == (exploration != "none")


def test_a_time_limit_is_bootstrapped_and_a_cut_too(models, trainer_for):
    settings = {
        "env__kwargs": {"lengths": [5], "truncate": True},
        "algorithm__gamma": 0.9,
        "algorithm__learning_rate": 3e-3,
    }
    trainer = trainer_for(tiny(models, env=WALK, **settings))
    for _ in range(40):
        row = trainer.iterate()
    values = np.concatenate(
        [each.get_extra_model_outputs("vf_preds") for each in trainer.algorithm.env_runner.sample()]
    )
    assert values.mean() == pytest.approx(10, abs=0.5)  # without the bootstrap it would be below 4.1
    assert row["success_rate"] is None


def test_a_diverging_run_stops_and_says_so(models, tmp_path):
    with pytest.raises(RunError, match="diverged"):
        helm_rllib.train(tiny(models, env=WALK, env__kwargs={"reward": 1e38}), tmp_path / "run")
    assert record_of(tmp_path / "run")["status"] == "failed"


@pytest.mark.parametrize("env", ["MiniGrid-Fetch-5x5-N2-v0", "BabyAI-GoToLocal-v0"])
def test_missions_train(models, tmp_path, env):
    run = helm_rllib.train(tiny(models, "lstm", env=env), tmp_path / "run")
    assert np.abs(newest_checkpoint(run / "checkpoints").group("optimiser")["goal.words.weight/exp_avg"]).max() > 0
    assert evaluate(TrainedRun(run), 2, 0)["episodes"] == 2


def test_an_env_registered_in_the_driver_alone_trains_on_a_remote_runner(models, tmp_path, monkeypatch):
    space = gym.spaces.Dict(obs=gym.spaces.Box(0, 255, (1, 12, 16), np.uint8), goal=gym.spaces.Discrete(2))
    spec = gym.envs.registration.EnvSpec("OnlyHere-v0", lambda: Fixed(space), max_episode_steps=4)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    run = helm_rllib.train(tiny(models, env=spec.id, env_steps=1000, resources__env_runners=1), tmp_path / "run")
    assert rows_of(run)[-1]["task_return"] > 3  # action 1 pays 1


def test_the_run_folder(trained, models):
    record, rows = record_of(trained), rows_of(trained)
    assert (record["format_version"], record["status"], record["models"]["language_model"]["name"]) == (
        1,
        "finished",
        models.gpt2,
    )
    assert helm_rllib.load_experiment(trained / "config.yaml") == tiny(models, "helm_v2", "lse_ngu", env_steps=3000)
    assert rows[-2]["env_steps"] < 3000 <= rows[-1]["env_steps"]
    assert sum(row["env_steps"] // 3 - 8 <= row["episodes"] <= row["env_steps"] // 3 for row in rows) == len(rows)
    checkpoint = newest_checkpoint(trained / "checkpoints")
    assert set(checkpoint.groups) == {"policy", "optimiser", "bonus", "returns", "statistics"}
    assert checkpoint.progress["env_steps"] == rows[-1]["env_steps"]
    events = EventAccumulator(str(trained)).Reload()
    assert [event.step for event in events.Scalars("task_return")] == [row["env_steps"] for row in rows]
    assert {"pool/batch_size", "pool/queue_wait_ms", "pool/cache_hit_rate", "pool/busy_share"} < set(
        events.Tags()["scalars"]
    )


def test_only_the_last_checkpoints_are_kept(models, tmp_path):
    run = helm_rllib.train(tiny(models, env_steps=800, checkpoints__every_seconds=0), tmp_path / "run")
    kept = [int(path.stem.removeprefix("step_")) for path in list_checkpoints(run / "checkpoints")]
    assert kept == [row["env_steps"] for row in rows_of(run)[-3:]]


def test_algorithm_config_is_a_plain_rllib_config(models, monkeypatch, tmp_path):
    from ray.rllib.algorithms.ppo import PPO

    monkeypatch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path))
    config = helm_rllib.algorithm_config(tiny(models, "helm_v2", "lse_ngu"))
    algorithm = config.training(lr=1e-4).evaluation(evaluation_interval=1, evaluation_duration=4).build_algo()
    try:
        result = algorithm.train()
    finally:
        algorithm.stop()
    assert type(algorithm) is PPO
    assert result["env_runners"]["episode_len_mean"] == result["evaluation"]["env_runners"]["episode_len_mean"] == 3
