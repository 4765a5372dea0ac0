import numpy as np
import pytest
import torch
from torch.testing import assert_close

import helm_rllib
from helm_rllib.agent.acting import BatchedAgent, TrainedRun
from helm_rllib.algorithms.q_learning import epsilon_ladder, priorities, q_values, squash, td_errors, unsquash
from helm_rllib.errors import UserError
from helm_rllib.rllib.replay_size import entry_bytes
from tests.helpers import VECTORS, WALK, tiny
from tests.toy_envs import Walk
from tests.training.test_batches import learner_of


@pytest.mark.oracle
@pytest.mark.parametrize(("dtype", "atol", "rtol"), [(torch.float64, 1e-8, 1e-12), (torch.float32, 1e-3, 1e-5)])
def test_errors_match_rlax_and_padding_changes_nothing(dtype, atol, rtol):
    data = {key: torch.from_numpy(value).to(dtype) for key, value in np.load(VECTORS / "r2d2.npz").items()}
    assert_close((squash(data["x"]), unsquash(data["x"])), (data["h_x"], data["h_inv_x"]), atol=atol, rtol=rtol)
    steps = (
        data["actions"].long(),
        data["rewards"],
        data["gamma"] * (1 - data["terminated"]),
        data["rewards"].isfinite(),
    )
    rows = [x.transpose(0, 1) for x in (data["q_online"], data["q_target"], *steps)]
    padded = [torch.cat([x, torch.full_like(x[:, :3], x.dtype != torch.bool)], dim=1) for x in rows]
    for n, expected in zip(data["n_values"], data["td_error"], strict=True):
        assert_close(td_errors(*rows, int(n)).T, expected, atol=atol, rtol=rtol)
        assert torch.equal(td_errors(*padded, int(n)), torch.nn.functional.pad(td_errors(*rows, int(n)), (0, 3)))


def test_duelling_priorities_and_the_ladder_by_hand():
    assert q_values(torch.tensor([1.0, 3.0]), torch.tensor([10.0])).tolist() == [9, 11]
    assert float(priorities(torch.tensor([[-3.0, 1, 0]]), torch.tensor([[True, True, False]]), 0.9)) == pytest.approx(
        2.9
    )
    assert epsilon_ladder(3, 0.4, 7).tolist() == pytest.approx([0.4, 0.4**4.5, 0.4**8])
    assert epsilon_ladder(1, 0.4, 7).tolist() == pytest.approx([0.4])


def test_each_env_explores_at_its_own_rate_and_evaluation_hardly_at_all(models, trainer_for, tmp_path):
    experiment = tiny(models, env=WALK, algorithm="r2d2", env__kwargs={"lengths": [99]})
    episodes = trainer_for(experiment).algorithm.env_runner.sample()
    least = [np.exp(episode.get_extra_model_outputs("action_dist_inputs")).min() for episode in episodes]
    assert least == pytest.approx([0.4 ** (1 + i) / 3 for i in range(8)], rel=1e-4)
    chances = (
        BatchedAgent(TrainedRun(helm_rllib.train(experiment, tmp_path / "run")), 1).logits([Walk.frames[0]], [0]).exp()
    )
    assert sorted(chances[0].tolist()) == pytest.approx([0.001 / 3, 0.001 / 3, 1 - 0.002 / 3])


def test_burn_in_rebuilds_the_state_from_the_stored_one_without_gradient(models, trainer_for):
    changes = {
        "algorithm__learning_starts": 250,
        "algorithm__burn_in": 4,
    }  # so no update yet, and burn-ins of 0, 3 and 4
    trainer = trainer_for(tiny(models, "lstm", env=WALK, algorithm="r2d2", **changes))
    assert trainer.iterate()["learner_updates"] == 0
    learner = learner_of(trainer)
    sample = learner.replay.sample(64, 0, 0, np.random.default_rng(0))
    assert set(sample.burn_ins) == {0, 3, 4}
    stored = torch.tensor(sample.inputs["state"][:, 0])
    sample.inputs["state"][sample.burn_ins > 0] = 77
    batch = learner.batch_of(sample, 0.0)
    assert_close(batch["obs"]["state"][:, 0], stored, atol=1e-5, rtol=0)
    assert not batch["obs"]["state"].requires_grad
    assert learner.replay.nbytes == entry_bytes(learner.agent.policy.spec) * learner.replay._capacity


def test_the_replay_ratio_the_target_period_and_the_value_of_a_time_limit(models, trainer_for):
    changes = {
        "env__kwargs": {"lengths": [6], "truncate": True},
        "algorithm__gamma": 0.9,
        "algorithm__learning_rate": 3e-3,
    }
    changes |= {"algorithm__target_update_period": 7, "algorithm__replay_ratio": 6, "env_steps": 9999}
    trainer = trainer_for(tiny(models, env=WALK, algorithm="r2d2", **changes))
    agent, copies = learner_of(trainer).agent, []
    count_update = agent.target.count_update

    def watched(online, period):
        count_update(online, period)
        copies.append(torch.equal(agent.target.policy.actor[0].weight, online.actor[0].weight))

    agent.target.count_update = watched
    for _ in range(25):
        row = trainer.iterate()
    assert row["learner_updates"] == pytest.approx(6 * row["env_steps"] / (32 * 6), abs=1)
    assert copies == [update % 7 == 0 for update in range(1, row["learner_updates"] + 1)]
    assert float(unsquash(torch.tensor(row["q_value"]))) == pytest.approx(10, rel=0.1)
    assert not hasattr(trainer.algorithm.env_runner.module, "target")


@pytest.mark.usefixtures("local_ray")
def test_a_replay_that_cannot_fit_is_refused_with_its_size(models, tmp_path, capsys):
    with pytest.raises(UserError, match=r"would grow to 1.24e\+03 GB.*lower algorithm.replay_steps"):
        helm_rllib.train(tiny(models, algorithm="r2d2", env_steps="9B", algorithm__replay_steps="1B"), tmp_path / "run")
    assert "replay: up to 1,000,000,000 observations" in capsys.readouterr().out
