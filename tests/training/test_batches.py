import numpy as np
import pytest
import torch
from ray.rllib.core import DEFAULT_MODULE_ID

from helm_rllib.algorithms.discounted_returns import DiscountedReturns
from helm_rllib.algorithms.gae import advantages_of
from helm_rllib.algorithms.rows import aligned_rows
from helm_rllib.config.algorithms import PPOSettings
from helm_rllib.networks.moments import RunningMoments, sums_of
from helm_rllib.rllib.ppo_batch import PPOBatch
from helm_rllib.rllib.rewards import Rewards
from helm_rllib.seeding import Stream, derive_seed
from tests.helpers import SMALL, WALK, tiny


def learner_of(trainer):
    return trainer.algorithm.learner_group._learner


def batch_of(trainer, episodes, length=1, **settings):
    np.random.seed(0)
    rewards = np.concatenate([episode.get_rewards() for episode in episodes])
    build = PPOBatch(PPOSettings(**{"gamma": 0.9, "gae_lambda": 0.8} | settings), length)
    return build(learner_of(trainer).agent, episodes, Rewards(rewards, 0 * rewards, 0.0, {}))


def test_advantages_by_hand():
    # The errors are 1 + 0.5 * 2 - 1 = 1 and 0 + 0.5 * 8 - 2 = 2.
    assert advantages_of(np.array([1.0, 0.0]), np.array([1.0, 2.0]), 8.0, 0.5, 0.5).tolist() == [1.5, 2]


def test_discounted_returns_cross_cuts_and_their_moments_pool():
    returns, moments = DiscountedReturns(0.5), RunningMoments()
    first = returns([("a", np.array([4.0, 0.0])), ("b", np.array([1.0]))])
    second = returns([("c", np.array([8.0])), ("a", np.array([2.0]))])
    assert (first.tolist(), second.tolist()) == ([4, 2, 1], [8, 3])
    moments.add(sums_of(torch.tensor(first)))
    moments.add(sums_of(torch.tensor(second)))
    assert float(moments.std) == pytest.approx(np.std([4, 2, 1, 8, 3]), rel=1e-3)


def test_rewards_are_normalised_then_clipped_and_a_time_limit_may_end_the_return(models, trainer_for):
    trainer = trainer_for(tiny(models, env=WALK, env__kwargs={"lengths": [2], "truncate": True, "reward": 10.0}))
    episodes = [each for each in trainer.algorithm.env_runner.sample() if len(each) == 2]

    def targets(**settings):
        batch = batch_of(trainer, episodes, gae_lambda=1, bootstrap_time_limits=False, **settings)
        return sorted(set(batch["value_targets"].double().round(decimals=2).flatten().tolist()))

    assert targets() == [10, 19]
    assert targets(normalise_rewards=True) == [2.22, 4.22]  # the returns 10 and 19 deviate by 4.5
    assert targets(normalise_rewards=True, reward_clip=1) == [1, 1.9]


def test_advantages_may_be_standardised_again_in_each_minibatch(models, trainer_for):
    def loss_changes_with_scale(scope):
        trainer = trainer_for(tiny(models, env=WALK, algorithm__standardise_advantages=scope))
        learner, batch = learner_of(trainer), batch_of(trainer, trainer.algorithm.env_runner.sample())
        wholes = [
            {DEFAULT_MODULE_ID: batch | {"advantages": x}} for x in (batch["advantages"], 3 * batch["advantages"] + 1)
        ]
        losses = [learner.compute_losses(fwd_out=learner.module.forward_train(w), batch=w) for w in wholes]
        return not torch.allclose(*(each[DEFAULT_MODULE_ID] for each in losses), atol=1e-4)

    assert (loss_changes_with_scale("batch"), loss_changes_with_scale("minibatch")) == (True, False)


def test_the_entropy_schedule_and_the_reward_scale_go_on_after_a_restore(models, trainer_for):
    settings = {"algorithm__final_entropy_coefficient": 0, "algorithm__normalise_rewards": True, "env_steps": 1000}
    experiment = tiny(models, env=WALK, **settings)
    first = trainer_for(experiment)
    rows = [first.iterate(), first.iterate()]
    second = trainer_for(experiment, first.checkpoint())
    assert float(learner_of(second).agent.returns.std) == pytest.approx(rows[-1]["return_std"])
    rows.append(second.iterate())
    for row in rows:
        assert row["entropy_coefficient"] == pytest.approx(0.01 * (1 - row["env_steps"] / 1000))
    in_use = learner_of(second).entropy_coeff_schedulers_per_module[DEFAULT_MODULE_ID].get_current_value()
    assert in_use == pytest.approx(rows[-1]["entropy_coefficient"])


@pytest.mark.parametrize("algorithm", SMALL)
def test_every_update_has_the_falling_learning_rate_even_after_a_restore(models, trainer_for, algorithm):
    experiment = tiny(models, env=WALK, algorithm=algorithm, algorithm__final_learning_rate=2e-4, env_steps=8000)
    first = trainer_for(experiment)
    first.iterate()
    second, used = trainer_for(experiment, first.checkpoint()), []
    learner = learner_of(second)
    learner.get_optimizer().register_step_pre_hook(
        lambda optimiser, *_: used.append((learner.env_steps, optimiser.param_groups[0]["lr"]))
    )
    rows = [second.iterate(), second.iterate()]
    steps, rates = np.transpose(used)
    assert steps.min() > 128
    assert rates == pytest.approx(1e-3 - 1e-7 * steps)
    assert rows[-1]["learning_rate"] == pytest.approx(rates[-1])


@pytest.mark.parametrize("stride", [1, 3])
def test_cuts_do_not_change_the_bonuses_or_the_histories(models, trainer_for, stride):
    def sampled(fragment):
        experiment = tiny(models, "helm_v2", "lse_ngu", WALK, resources__envs_per_runner=1, exploration__stride=stride)
        runner = trainer_for(experiment).algorithm.env_runner
        pieces = [piece for _ in range(64 // fragment) for piece in runner.sample(num_timesteps=fragment)]
        return (
            np.concatenate([piece.get_extra_model_outputs("bonus")[:, 0] for piece in pieces]),
            np.concatenate([piece.get_observations()["history"][:-1] for piece in pieces]),
            np.concatenate([piece.t_started + 1 + np.arange(len(piece)) for piece in pieces]),
        )

    (bonuses, histories, arrivals), whole = sampled(8), sampled(64)
    assert np.array_equal(bonuses, whole[0])
    assert np.array_equal(histories, whole[1])
    assert np.array_equal(bonuses > 0, arrivals % stride == 0)


def test_packed_sequences_reproduce_sampling_and_ignore_their_padding(models, trainer_for):
    trainer = trainer_for(tiny(models, "lstm", env=WALK))
    episodes, learner = trainer.algorithm.env_runner.sample(), learner_of(trainer)
    steps = sum(map(len, episodes))
    batch = batch_of(trainer, episodes, length=next(length for length in (5, 7, 9) if steps % length))
    mask = batch["loss_mask"]
    assert mask.sum() == steps < mask.numel()
    outputs = learner.agent.forward_train(batch)
    torch.testing.assert_close(
        outputs["action_dist_inputs"][mask], batch["action_dist_inputs"][mask], atol=1e-5, rtol=0
    )

    def loss():
        whole = {DEFAULT_MODULE_ID: batch}
        return learner.compute_losses(fwd_out=learner.module.forward_train(whole), batch=whole)[DEFAULT_MODULE_ID]

    clean = loss()
    for junk in (batch["advantages"], batch["value_targets"], batch["obs"]["state"], batch["obs"]["restart"]):
        junk[~mask] = 77
    assert torch.equal(loss(), clean)


def test_rows_by_hand():
    rows = aligned_rows([3, 6, 1], 4)
    assert rows.places.tolist() == [[3, 4, 5, 6], [0, 1, 2, 9], [7, 8, 8, 8]]
    assert rows.restart.astype(int).tolist() == [[1, 0, 0, 0], [1, 0, 0, 1], [1, 0, 0, 0]]
    assert rows.is_step.sum(axis=1).tolist() == [4, 4, 2]
    rows = aligned_rows([1, 4], 3, bootstrap=True)
    assert rows.places.tolist() == [[2, 3, 4, 5], [0, 1, 5, 6]]
    assert rows.is_step.astype(int).tolist() == [[1, 1, 1, 0], [1, 0, 1, 0]]


@pytest.mark.parametrize("bootstrap", [False, True])
@pytest.mark.parametrize("length", [1, 2, 8, 32])
def test_rows_hold_each_step_once_and_cut_a_piece_only_every_so_many_steps(length, bootstrap):
    lengths = np.random.default_rng(length).integers(1, 35, size=60)
    rows, starts = aligned_rows(lengths, length, bootstrap), np.cumsum([0, *lengths + bootstrap])
    steps, cuts = (
        [s + t for s, n in zip(starts, lengths, strict=False) for t in range(0, n, by)] for by in (1, length)
    )
    assert (sorted(rows.places[rows.is_step]), sorted(rows.places[rows.restart])) == (steps, cuts)
    assert (np.diff(rows.places)[rows.is_step[:, 1:] & ~rows.restart[:, 1:]] == 1).all()
    assert rows.places.size < 1.2 * (lengths.sum() + bootstrap * len(cuts))


@pytest.mark.parametrize("algorithm", ["ppo", "impala"])
def test_a_rollouts_gradient_is_cut_only_where_the_rollout_or_the_episode_is(models, trainer_for, algorithm):
    changes = {"env__kwargs": {"lengths": [7, 11, 40]}, "memory__length": 20}
    changes |= {"algorithm__rollout_length": 20} if algorithm == "impala" else {}
    trainer = trainer_for(tiny(models, "gru", env=WALK, algorithm=algorithm, **changes))
    episodes, learner = trainer.algorithm.env_runner.sample(num_timesteps=8 * 16), learner_of(trainer)
    batches = learner.batches(episodes, learner.reward_source(episodes, 0))
    batches = list(batches) if algorithm == "impala" else [next(batches)]
    assert sum(int(batch["obs"]["restart"].sum()) for batch in batches) == len(episodes)
    assert all(batch["obs"]["restart"][:, 0].all() for batch in batches)


def test_no_two_envs_share_a_stream(models, trainer_for):
    places = [(seed, runner, slot) for seed in range(8) for runner in range(8) for slot in range(32)]
    seeds = {derive_seed(seed, stream, *place) for seed, *place in places for stream in Stream}
    assert len(seeds) == len(places) * len(Stream)

    def first_draws(seed):
        runner = trainer_for(tiny(models, seed=seed)).algorithm.env_runner
        runner.sample(num_timesteps=1)
        return {env.np_random.random() for env in runner.env.unwrapped.envs}

    assert len(first_draws(0) | first_draws(1)) == 16  # stock RLlib: 9
