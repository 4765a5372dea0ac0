"""P2's experiments, in its worlds, for a few updates with tiny frozen models."""

import json

import pytest

import helm_rllib
from tests.helpers import rows_of

pytestmark = pytest.mark.usefixtures("local_ray")
FEW = {
    "env.max_episode_steps": 12,
    "env_steps": 64,
    "algorithm.rollout_length": 8,
    "algorithm.batch_size": 2,
    "resources.env_runners": 0,
    "resources.envs_per_runner": 2,
    "resources.pool.replicas": 0,
}


def test_impala_in_playroom_logs_the_objects_held_and_looked_at(models, tmp_path):
    method = {"exploration.method": "lang_ngu", "exploration.text_encoder": models.clip}
    last = rows_of(helm_rllib.train(helm_rllib.load_experiment("p2-playroom-put", FEW | method), tmp_path / "run"))[-1]
    assert last["learner_updates"] >= 3 and last["bonus_size"] > 0
    assert (last["success_rate"], "coverage" in last) == (None, False)
    assert 0 <= last["objects_held"] <= 5 and 0 <= last["objects_looked_at"] <= 5


def test_r2d2_in_city_logs_coverage_and_evaluates(models, tmp_path, cli):
    sizes = {"sequence_length": 6, "burn_in": 2, "learning_starts": 32, "replay_steps": 500, "replay_ratio": 1}
    settings = {f"algorithm.{key}": value for key, value in sizes.items()}
    settings |= {"env.id": "helm_rllib/CitySmall-v0", "exploration.image_encoder": models.encoder}
    run = helm_rllib.train(helm_rllib.load_experiment("p2-city", FEW | settings), tmp_path / "run")
    last = rows_of(run)[-1]
    assert last["learner_updates"] >= 2 and last["bonus_size"] > 0 and 1 <= last["coverage"] <= 6
    result = json.loads(cli("evaluate", run, "--episodes", 2, "--json", "--video", tmp_path / "city.gif").out)
    assert 1 <= result["coverage"] <= 6 and result["success_rate"] is None and result["video_frames"] == 26
    assert "coverage " in cli("evaluate", run, "--episodes", 1).out
