import numpy as np
import pytest

from helm_rllib.config.algorithms import PPOSettings
from helm_rllib.exploration.pipeline import Learners
from helm_rllib.exploration.step_reward import StepReward


def shifted(step_reward, *pieces, terminated=False):
    arrays = [np.array(piece, float) for piece in pieces]
    return [each.tolist() for each in step_reward(arrays, [terminated] * len(pieces), Learners())]


def test_a_step_penalty_becomes_a_prize_for_ending_by_hand():
    step_reward = StepReward(PPOSettings(gamma=0.75))
    assert shifted(step_reward, [-1, -1], [-1]) == [[0, 0], [0]]
    assert shifted(step_reward, [-1, 2, -1], terminated=True) == [[0, 3, 3]]


def test_every_return_falls_by_the_same_amount():
    step_reward, random = StepReward(PPOSettings(gamma=0.9)), np.random.default_rng(0)
    shifted(step_reward, [2, 2])
    for length in range(1, 20):
        rewards = random.normal(size=length)
        (after,) = shifted(step_reward, rewards, terminated=True)
        assert (rewards - after) @ 0.9 ** np.arange(length) == pytest.approx(20)


@pytest.mark.parametrize(
    ("settings", "first", "terminated"),
    [
        ({}, [-1, -2], False),
        ({}, [1, 1], True),
        ({"gamma": 1}, [-1, -1], False),
        ({"bootstrap_time_limits": False}, [-1, -1], False),
    ],
)
def test_other_rewards_are_left_alone_for_good(settings, first, terminated):
    step_reward = StepReward(PPOSettings(**settings))
    assert shifted(step_reward, first, terminated=terminated) == [first]
    assert shifted(step_reward, [-1, -1]) == [[-1, -1]]


def test_a_restored_run_keeps_its_constant():
    before, after = StepReward(PPOSettings()), StepReward(PPOSettings())
    shifted(before, [-1])
    after.load_state_dict(before.state_dict())
    assert shifted(after, [5, 5]) == [[6, 6]]
