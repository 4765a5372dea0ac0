import numpy as np
import pytest
import torch
from torch.testing import assert_close

import helm_rllib
from helm_rllib.algorithms.rows import consecutive_rows
from helm_rllib.algorithms.vtrace import vtrace
from helm_rllib.rllib.impala import ImpalaLearner
from tests.helpers import VECTORS, WALK, record_of, tiny
from tests.training.test_batches import learner_of


@pytest.mark.oracle
@pytest.mark.parametrize("case", [0, 1])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-8), (torch.float32, 1e-4)])
def test_targets_match_rlax(case, dtype, tolerance):
    data = {key: torch.from_numpy(value).to(dtype) for key, value in np.load(VECTORS / "vtrace.npz").items()}
    steps = data["values"], data["rewards"], data["gamma"] * (1 - data["terminated"]), data["log_rhos"].exp()
    actual = vtrace(*steps, float(data["clip_rho"][case]), float(data["clip_pg_rho"][case]))
    assert_close(actual, (data["vs"][case], data["pg_advantage"][case]), atol=tolerance, rtol=0)


def test_rows_hold_each_place_once_and_the_next_as_a_bootstrap():
    assert consecutive_rows([3, 3], 3).places.tolist() == [[0, 1, 2, 3], [3, 4, 5, 6], [6, 7, 7, 7]]
    assert consecutive_rows([6], 3).places.tolist() == [[0, 1, 2, 3], [3, 4, 5, 6]]


@pytest.mark.parametrize(
    ("task", "value"),
    [({"lengths": [10**9]}, 10), ({"lengths": [5], "truncate": True}, 10), ({"lengths": [1]}, 1)],
    ids=["endless", "time limit", "terminal"],
)
def test_cuts_and_time_limits_are_bootstrapped(models, trainer_for, task, value):
    settings = {"algorithm__gamma": 0.9, "algorithm__rollout_length": 8, "algorithm__batch_size": 2}
    trainer = trainer_for(
        tiny(models, env=WALK, algorithm="impala", env__kwargs=task, algorithm__learning_rate=3e-3, **settings)
    )
    for _ in range(25):
        trainer.iterate()
    values = np.concatenate(
        [each.get_extra_model_outputs("vf_preds") for each in trainer.algorithm.env_runner.sample()]
    )
    assert values.mean() == pytest.approx(value, rel=0.05)  # stock RLlib learns 4.6 for the first


def test_each_value_head_learns_its_own_reward(models, trainer_for):
    # Nothing but the first frame of an episode is in the memory, and it is at the same place: the bonus is 1 / 1.001.
    changes = {"env__kwargs": {"lengths": [1]}, "exploration__bin_size": 99, "exploration__representation": "discrete"}
    experiment = tiny(models, "none", "ground_truth_ngu", WALK, "impala", exploration__bonus_scale=3, **changes)
    trainer = trainer_for(experiment)
    for _ in range(30):
        trainer.iterate()
    frames = torch.from_numpy(trainer.algorithm.env_runner.sample()[0].get_observations()["image"])
    assert learner_of(trainer).agent.policy.step({"image": frames})[1][0].tolist() == pytest.approx([1, 3], abs=0.2)


def test_rows_reproduce_sampling_and_ignore_their_padding(models, trainer_for):
    trainer = trainer_for(tiny(models, "lstm", env=WALK, algorithm="impala", algorithm__batch_size=8))
    episodes, learner = trainer.algorithm.env_runner.sample(), learner_of(trainer)
    [batch] = learner.batches(episodes, learner.reward_source(episodes, 0))
    real, outputs = batch["loss_mask"], learner.agent.forward_train(batch)
    taken = outputs["action_dist_inputs"][:, :-1].log_softmax(-1).gather(2, batch["actions"][..., None])[..., 0]
    assert real.sum() == sum(map(len, episodes)) < real.numel()
    assert_close(taken[real], batch["action_logp"][real], atol=1e-5, rtol=0)
    clean = learner.compute_loss_for_module(batch=batch, fwd_out=outputs)
    for junk in (batch["rewards"], batch["discounts"], batch["action_logp"]):
        junk[~real] = 77
    assert torch.equal(learner.compute_loss_for_module(batch=batch, fwd_out=outputs), clean)


@pytest.mark.usefixtures("local_ray")
def test_an_error_in_the_learner_ends_the_run_with_its_cause(models, tmp_path, monkeypatch):
    monkeypatch.setattr(ImpalaLearner, "compute_loss_for_module", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        helm_rllib.train(tiny(models, algorithm="impala"), tmp_path / "run")
    assert record_of(tmp_path / "run")["error"].startswith("ZeroDivisionError")
