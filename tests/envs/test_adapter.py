import re

import numpy as np
import pytest
from gymnasium import spaces

from helm_rllib.config.schema import EnvSettings
from helm_rllib.envs.adapter import Adapter
from helm_rllib.envs.outcomes import Outcome, summarise
from helm_rllib.envs.task import build_env
from helm_rllib.errors import UserError
from tests.helpers import WALK
from tests.toy_envs import Fixed

RGB = np.random.default_rng(0).integers(0, 256, (6, 9, 3), dtype=np.uint8)
GREY = RGB[..., :1].repeat(3, axis=2)


def box(array, high=255):
    return spaces.Box(0, high, array.shape, array.dtype)


def observe(space, observation):
    env = Adapter(Fixed(space, observation), "Mine-v0", 1)
    seen, _ = env.reset()
    assert seen in env.observation_space
    return seen


@pytest.mark.parametrize(
    ("given", "high", "expected"),
    [
        (RGB, 255, RGB),
        (RGB.transpose(2, 0, 1), 255, RGB),
        (RGB[..., 0], 255, GREY),
        (RGB[..., :1], 255, GREY),
        (RGB[None, ..., 0], 255, GREY),
        (RGB.astype(np.float32) / 255, 1, RGB),
        (RGB.astype(np.float64), 255, RGB),
        (RGB // 128, 1, RGB // 128 * 255),
    ],
)
def test_every_layout_becomes_rgb(given, high, expected):
    image = observe(box(given, high), given)["image"]
    assert np.array_equal(image, expected)
    assert not np.shares_memory(image, given)


def test_a_dict_gives_its_image_and_goal_and_names_what_is_left_out(monkeypatch):
    warnings = []
    monkeypatch.setattr("helm_rllib.envs.spaces._warn_once", warnings.append)
    space = spaces.Dict(obs=box(RGB), goal=spaces.Discrete(3), speed=spaces.Box(0, 1, (2,)))
    seen = observe(space, {"obs": RGB, "goal": 2, "speed": np.zeros(2)})
    assert np.array_equal(seen["image"], RGB)
    assert seen["goal"] == "2"
    assert warnings[0].endswith("not speed")


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-1, 1, (4,)),
        spaces.Box(-1, 1, (8, 8, 3)),
        spaces.Box(0, 255, (4, 84, 84), np.uint8),
        spaces.Box(0, 255, (8, 8, 4), np.uint8),
        spaces.Box(0, 255, (2, 8, 8, 3), np.uint8),
        spaces.Discrete(4),
        spaces.Tuple([box(RGB)]),
        spaces.Dict(speed=spaces.Box(0, 1, (2,))),
        spaces.Dict(left=box(RGB), right=box(RGB)),
    ],
    ids=str,
)
def test_other_observation_spaces_are_refused_by_name(space):
    with pytest.raises(UserError, match=re.escape(str(space))):
        Adapter(Fixed(space), "Mine-v0", 1)


@pytest.mark.parametrize("actions", [spaces.Box(-1, 1, (2,)), spaces.MultiDiscrete([2, 2])], ids=str)
def test_other_action_spaces_are_refused_by_name(actions):
    with pytest.raises(UserError, match=re.escape(str(actions))):
        Adapter(Fixed(box(RGB), actions=actions), "Mine-v0", 1)


@pytest.mark.parametrize(
    ("space", "given"),
    [(box(RGB), RGB[:5]), (box(RGB), RGB / 255), (box(RGB / 255, 1), RGB), (box(RGB / 255, 1), RGB * np.nan)],
)
def test_an_image_outside_its_space_is_refused(space, given):
    with pytest.raises(UserError, match="the env gave"):
        observe(space, given)


def test_actions_count_from_zero_and_repeat():
    env = Adapter(Fixed(box(RGB), actions=spaces.Discrete(3, start=5)), "Mine-v0", action_repeat=4)
    assert env.action_space == spaces.Discrete(3)
    assert env.step(1)[1] == 4 * 6


@pytest.mark.parametrize(
    ("kwargs", "info"),
    [({}, {"is_success": True}), ({"reward": 0}, {"is_success": False}), ({"truncate": True}, {})],
)
def test_success_is_termination_on_a_positive_reward(kwargs, info):
    env = build_env(EnvSettings(id=WALK, kwargs={"lengths": [2], **kwargs}, action_repeat=5))
    env.reset(seed=0)
    assert {key: value for key, value in env.step(0)[4].items() if key == "is_success"} == info


def test_time_outs_count_as_failures_once_success_means_something():
    timed_out, won = Outcome(1.0, 10, None), Outcome(3.0, 2, True)
    assert summarise([timed_out, won], None) == {"task_return": 2, "success_rate": 0.5, "episode_length": 6}
    assert [summarise([timed_out], known)["success_rate"] for known in (None, True)] == [None, 0]
    assert summarise([won], False)["success_rate"] is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"id": "MiniGrid-MemoryS11"}, "write MiniGrid-MemoryS11-v0"),
        ({"id": "minigrid-memorys11-v0"}, "did you mean MiniGrid-MemoryS11-v0"),
        ({"id": "MiniWorld-Halway-v0"}, "did you mean MiniWorld-Hallway-v0"),
        ({"id": "no such id"}, "not a gymnasium id"),
        ({"id": "absent_module:Mine-v0"}, "put absent_module.py in the current folder"),
        ({"id": WALK, "kwargs": {"lenghts": 1}}, "unexpected keyword argument 'lenghts'"),
    ],
)
def test_wrong_ids_and_arguments(settings, message):
    with pytest.raises(UserError, match=message):
        build_env(EnvSettings(**settings))
