import numpy as np
import pytest

from helm_rllib.config.env import EnvSettings
from helm_rllib.envs.endings import OUTCOME
from helm_rllib.envs.inspection import inspect_task
from helm_rllib.envs.making import build_env
from helm_rllib.envs.outcomes import summarise
from helm_rllib.errors import UserError
from tests.helpers import CUE, WALK

BONUS = "minigrid.wrappers:ActionBonus"
SIDE = "tests.odd_envs:Side"


def summary(pays=None, right=(1, 1, 0, 1), **settings):
    """Four episodes, whose actions are right or wrong in turn."""
    settings = EnvSettings(**{"id": SIDE, "kwargs": {"pays": pays}} | settings)
    env, outcomes, turns = build_env(settings), [], np.tile(right, 99).tolist()
    for seed in range(4):
        info = env.reset(seed=seed)[1]
        while OUTCOME not in info:
            info = env.step(int(getattr(env.unwrapped, "side", 0) == turns.pop(0)))[4]
        outcomes.append(info[OUTCOME])
    return summarise(outcomes, settings)


@pytest.mark.parametrize(
    ("pays", "settings", "rate", "has_success", "is_guessed"),
    [
        ("once", {}, 0.75, True, True),
        ("once", {"has_success": False}, None, False, False),
        ("once", {"right": [0]}, None, None, False),
        ("once", {"right": [0], "has_success": True}, 0, True, True),
        ("survival", {}, None, False, False),
        ("survival", {"action_repeat": 2, "right": [1], "max_episode_steps": 1}, None, False, False),
        ("survival", {"has_success": True}, 1, True, True),
        ("shortest path", {}, None, None, False),
        ("verdict", {}, 0.75, True, False),
        ("verdict", {"success_key": "solved"}, 0.25, True, False),
        ("text verdict", {"has_success": False}, None, False, False),
        (None, {"id": "CartPole-v1", "kwargs": {}}, None, False, False),
        (None, {"id": WALK, "kwargs": {"truncate": True, "lengths": [3]}, "has_success": True}, 0, True, True),
        (None, {"id": CUE, "kwargs": {}, "max_episode_steps": 1}, None, None, False),
        (None, {"id": "MiniGrid-Empty-5x5-v0", "kwargs": {}, "max_episode_steps": 2}, 0, True, True),
        (
            None,
            {"id": "MiniGrid-Empty-5x5-v0", "kwargs": {}, "max_episode_steps": 2, "wrappers": [BONUS]},
            None,
            False,
            False,
        ),
    ],
)
def test_success_is_the_envs_verdict_or_a_labelled_guess_or_nothing(pays, settings, rate, has_success, is_guessed):
    means = summary(pays, **settings)
    assert (means["success_rate"], means["has_success"], means["success_is_guessed"]) == (rate, has_success, is_guessed)


@pytest.mark.parametrize("pays", ["text verdict", "nan verdict"])
def test_a_verdict_that_is_no_truth_value_is_refused(pays):
    with pytest.raises(UserError, match="a verdict must be true or false"):
        summary(pays)


def test_the_envs_own_metrics_have_their_true_counts_and_take_no_name_of_ours():
    means = summary("metrics", metrics=["patchy", "got", "entropy"])
    assert (means["patchy"], means["patchy_episodes"], means["got.=wood"], means["info.entropy"]) == (10, 3, 2, 7)
    assert "got.=wood_episodes" not in means
    assert "got.=wood" not in summary("metrics", metrics=["got.side"])


@pytest.mark.parametrize("settings", [{"metrics": ["solvd"]}, {"success_key": "solvd"}])
def test_a_misspelt_entry_shows_before_training(settings):
    with pytest.raises(UserError, match=r"did you mean solved\?"):
        inspect_task(EnvSettings(id=SIDE, kwargs={"pays": "verdict"}, **settings))
