import contextlib
import itertools

import gymnasium as gym
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import helm_rllib
from helm_rllib.agent.acting import TrainedRun
from helm_rllib.agent.evaluation import evaluate
from helm_rllib.errors import RunError
from helm_rllib.rllib.context import RunContext, new_run_name
from helm_rllib.storage.checkpoints import list_checkpoints, newest_checkpoint
from helm_rllib.storage.run_folder import RunFolder
from helm_rllib.training.api import agent_spec_of
from helm_rllib.training.run import training_rows
from tests.helpers import SMALL, WALK, record_of, rows_of, tiny
from tests.toy_envs import Fixed

pytestmark = pytest.mark.usefixtures("local_ray")


@pytest.mark.parametrize(
    ("algorithm", "memory"),
    [*itertools.product(SMALL, ["helm_v2", "lstm", "none"]), *(("ppo", m) for m in ("gru", "bag", "trail", "tape"))],
)
def test_the_cue_task_is_solved_with_memory_and_not_without(models, tmp_path, algorithm, memory):
    """Training ends once it is solved, which takes more steps on some processors. Without memory it cannot be."""
    changes = {"env_steps": 2000 if memory == "none" else 30_000, "resources__envs_per_runner": 16}
    changes |= {"checkpoints__every_seconds": 0}
    changes |= {"memory__hidden_size": 32, "memory__skip_connection": False} if memory in ("lstm", "gru") else {}
    experiment, run = tiny(models, memory, algorithm=algorithm, **changes), tmp_path
    RunFolder(run).create(experiment)
    context = RunContext(agent_spec_of(experiment), None, new_run_name())
    with contextlib.closing(training_rows(RunFolder(run), context, print)) as rows:
        for row in rows:
            if (
                row["success_rate"] > 0.95
                and evaluate(TrainedRun(run), episodes=100, seed=1).summary["success_rate"] == 1
            ):
                break
    low, high = (0.35, 0.65) if memory == "none" else (0.95, 1)
    assert low <= evaluate(TrainedRun(run), episodes=200, seed=0).summary["success_rate"] <= high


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


@pytest.mark.parametrize("algorithm", ["ppo", "impala"])
def test_a_diverging_run_stops_and_says_so(models, tmp_path, algorithm):
    with pytest.raises(RunError, match="diverged"):
        helm_rllib.train(tiny(models, env=WALK, algorithm=algorithm, env__kwargs={"reward": 1e38}), tmp_path / "run")
    assert record_of(tmp_path / "run")["status"] == "failed"


@pytest.mark.parametrize(
    ("env", "algorithm"),
    [("MiniGrid-Fetch-5x5-N2-v0", "ppo"), ("BabyAI-GoToLocal-v0", "impala"), ("BabyAI-GoToLocal-v0", "r2d2")],
)
def test_p2s_agent_trains_on_missions(models, tmp_path, env, algorithm):
    agent = {
        "policy__encoder": "resnet",
        "memory__skip_connection": False,
        "env__max_episode_steps": 12,
        "env_steps": 100,
    }
    run = helm_rllib.train(tiny(models, "lstm", env=env, algorithm=algorithm, **agent), tmp_path / "run")
    assert np.abs(newest_checkpoint(run / "checkpoints").group("optimiser")["goal.words.weight/exp_avg"]).max() > 0
    assert evaluate(TrainedRun(run), 2, 0).summary["episodes"] == 2


def test_an_env_registered_in_the_driver_alone_trains_on_a_remote_runner(models, tmp_path, monkeypatch):
    space = gym.spaces.Dict(obs=gym.spaces.Box(0, 255, (1, 12, 16), np.uint8), goal=gym.spaces.Discrete(2))
    spec = gym.envs.registration.EnvSpec("OnlyHere-v0", lambda: Fixed(space), max_episode_steps=4)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    run = helm_rllib.train(tiny(models, env=spec.id, env_steps=1000, resources__env_runners=1), tmp_path / "run")
    assert rows_of(run)[-1]["task_return"] > 3  # action 1 pays 1


def test_the_run_folder(trained, models):
    record, rows = record_of(trained), rows_of(trained)
    assert (record["format_version"], record["status"], record["models"]["language_model"]["name"]) == (
        2,
        "finished",
        models.gpt2,
    )
    assert helm_rllib.load_experiment(trained / "config.yaml") == tiny(models, "helm_v2", "lse_ngu", env_steps=3000)
    assert rows[-2]["env_steps"] < 3000 <= rows[-1]["env_steps"]
    assert sum(row["env_steps"] // 3 - 8 <= row["episodes"] <= row["env_steps"] // 3 for row in rows) == len(rows)
    checkpoint = newest_checkpoint(trained / "checkpoints")
    assert set(checkpoint.groups) == {"policy", "optimiser", "bonus", "normaliser", "returns", "statistics"}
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


@pytest.mark.parametrize("name", ["ppo", "impala", "r2d2"])
def test_algorithm_config_is_a_plain_rllib_config(models, tmp_path, name):
    from ray.rllib.algorithms import AlgorithmConfig

    def learned():
        return algorithm.learner_group.get_weights()["default_policy"]["policy.actor.0.weight"].copy()

    config = helm_rllib.algorithm_config(tiny(models, "helm_v2", "vis_ngu", algorithm=name))
    assert isinstance(config, AlgorithmConfig)
    algorithm = config.training(lr=1e-4).evaluation(evaluation_interval=1, evaluation_duration=4).build_algo()
    try:
        result, weights = algorithm.train(), learned()
        algorithm.save_to_path(tmp_path)
        algorithm.train()
        algorithm.restore_from_path(tmp_path)
        assert np.array_equal(learned(), weights)
    finally:
        algorithm.stop()
    assert result["env_runners"]["episode_len_mean"] == result["evaluation"]["env_runners"]["episode_len_mean"] == 3
