"""Every memory method through a real pool, and every task of P1."""

import contextlib
import math

import numpy as np
import pytest
import torch

import helm_rllib
from helm_rllib.agent.acting import BatchedAgent, TrainedRun
from helm_rllib.config.memory_paper import memory_paper_summaries
from helm_rllib.config.variants import VARIANTS
from helm_rllib.errors import UserError
from helm_rllib.pool.launch import RunningPool
from helm_rllib.rllib.context import RunContext, new_run_name
from helm_rllib.storage.checkpoints import newest_checkpoint
from helm_rllib.storage.run_folder import RunFolder
from helm_rllib.training.api import agent_spec_of
from helm_rllib.training.run import _prepare, training_rows
from helm_rllib.training.trainer import Trainer
from tests.helpers import WALK, tiny
from tests.toy_envs import Walk
from tests.training.combinations import parts_without_gradient

pytestmark = pytest.mark.usefixtures("local_ray")


@pytest.fixture(scope="module")
def pool(models, local_ray):
    with contextlib.closing(RunningPool(tiny(models, resources__pool__replicas=1).resources, "memories")) as running:
        yield running.address


@pytest.mark.parametrize(
    ("memory", "language_model", "changes"),
    [
        *((method, "trxl", {}) for method in VARIANTS["memory"][1]),
        ("helm_v2", "llama", {"memory__standardise_history": False}),
        ("helm_v2", "gpt2", {"memory__history_components": 5}),
        ("shelm", "gpt2", {"memory__inverse_temperature": 30, "memory__mapping": "ridge"}),
    ],
)
def test_every_method_trains_through_the_pool_and_acts_the_same_without_it(
    models, pool, tmp_path, memory, language_model, changes
):
    if memory not in ("none", "lstm", "gru", "bag", "trail", "tape"):
        changes = changes | {"memory__language_model": getattr(models, language_model)}
    experiment = tiny(models, memory, "lse_ngu", WALK, env__kwargs={"lengths": [30]}, **changes)
    folder, context = RunFolder(tmp_path), RunContext(agent_spec_of(experiment), pool, new_run_name())
    folder.create(experiment)
    rows = list(training_rows(folder, context, print))
    assert all(math.isfinite(row["policy_loss"] + row["value_loss"]) for row in rows)
    assert rows[0]["pool_batch_size"] == 8

    run = TrainedRun(tmp_path)
    assert ("inverse_temperature" in run.spec.statistics) == bool(getattr(experiment.memory, "inverse_temperature", 0))
    assert ("history_mean" in run.spec.statistics) == getattr(experiment.memory, "standardise_history", False)
    start = newest_checkpoint(folder.checkpoints)
    restored = _prepare(folder, context, start, print)
    with contextlib.closing(Trainer(restored, start)) as trainer:
        pieces = [trainer.algorithm.env_runner.sample(num_timesteps=8 * 10)[0] for _ in range(3)]  # cut twice
    images = np.concatenate([piece.get_observations()["image"][:-1] for piece in pieces])
    sampled = np.concatenate([piece.get_extra_model_outputs("action_dist_inputs") for piece in pieces])
    actor = BatchedAgent(run, envs=1)
    np.testing.assert_allclose(torch.cat([actor.logits([x], [t]) for t, x in enumerate(images)]), sampled, atol=2e-4)
    assert sampled.shape == (30, 3)


@pytest.mark.parametrize(
    ("algorithm", "memory", "encoder"),
    [("ppo", "helm_v2", "small_cnn"), ("impala", "bag", "none"), ("r2d2", "gru", "none")],
)
def test_frozen_features_reach_the_policy_on_the_one_encoder_pass(
    models, trainer_for, tmp_path, algorithm, memory, encoder
):
    changes = {"policy__image_encoder": models.encoder, "policy__encoder": encoder, "env__kwargs": {"lengths": [30]}}
    experiment = tiny(models, memory, "lse_ngu", WALK, algorithm, **changes)
    run = TrainedRun(helm_rllib.train(experiment, tmp_path / "run"))
    assert parts_without_gradient(run.checkpoint) == []
    assert ("image.linear.weight" in run.checkpoint.group("policy")) == (encoder != "none")

    trainer = trainer_for(experiment, run.checkpoint)
    episodes = trainer.algorithm.env_runner.sample()
    counters = trainer._context.counters()
    assert (counters["encoded"], counters["models"]) == (len(Walk.frames), 1 + (memory == "helm_v2"))
    features = np.concatenate([episode.get_observations()["features"] for episode in episodes])
    assert (abs(features.mean()) < 0.2, 0.6 < features.std() < 1.3) == (True, True)
    agent, images = BatchedAgent(run, envs=1), episodes[0].get_observations()["image"][:-1]
    values = torch.cat([agent.step([image], [t])[1] for t, image in enumerate(images)])
    if algorithm != "r2d2":  # whose agent gives the best Q
        np.testing.assert_allclose(values[:, 0], episodes[0].get_extra_model_outputs("vf_preds"), atol=2e-4)


def test_shelm_needs_two_towers_of_one_space(models, tmp_path):
    for changes, message in [({}, "has none"), ({"memory__text_encoder": models.clip}, "share no space")]:
        with pytest.raises(UserError, match=message):
            helm_rllib.train(tiny(models, "shelm", memory__image_encoder=models.encoder, **changes), tmp_path / "run")


@pytest.mark.parametrize("name", memory_paper_summaries())
def test_each_task_of_p1_takes_a_gradient_step(models, trainer_for, name):
    small = {
        "memory.image_encoder": models.encoder,
        "memory.language_model": models.trxl,
        "memory.calibration_steps": 16,
        "algorithm.rollout_length": 8,
        "algorithm.epochs": 1,
        "algorithm.minibatches": 2,
        "resources.envs_per_runner": 2,
    }
    trainer = trainer_for(helm_rllib.load_experiment(name, small))
    row = trainer.iterate()
    assert math.isfinite(row["policy_loss"] + row["value_loss"])
    assert parts_without_gradient(trainer.checkpoint()) == []
    assert "normalised_return" in row
