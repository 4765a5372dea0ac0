import re

import numpy as np
import pytest
from gymnasium import spaces

from helm_rllib.config.env import EnvSettings
from helm_rllib.envs.adapter import Adapter
from helm_rllib.envs.making import build_env
from helm_rllib.errors import UserError
from tests.helpers import WALK
from tests.toy_envs import Fixed

RGB = np.random.default_rng(0).integers(0, 256, (6, 9, 3), dtype=np.uint8)
GREY = RGB[..., :1].repeat(3, axis=2)


def box(array, high=255):
    return spaces.Box(0, high, array.shape, array.dtype)


def adapted(env, **settings):
    return Adapter(env, EnvSettings(id="Mine-v0", **settings))


def observe(space, observation, **settings):
    env = adapted(Fixed(space, observation), **settings)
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
        (np.dstack([RGB, RGB[..., :1]]), 255, np.dstack([RGB, RGB[..., :1]])),
        (np.stack([GREY, RGB]), 255, np.dstack([GREY, RGB])),
        (np.stack([GREY, RGB]).transpose(0, 3, 1, 2), 255, np.dstack([GREY, RGB])),
        (RGB.transpose(2, 0, 1)[:2], 255, RGB[..., :2]),
    ],
)
def test_every_layout_becomes_height_width_and_channels(given, high, expected):
    image = observe(box(given, high), given)["image"]
    assert np.array_equal(image, expected)
    assert not np.shares_memory(image, given)


def test_signed_pixels_come_back_exactly():
    assert np.array_equal(observe(spaces.Box(-1, 1, RGB.shape), np.float32(RGB / 127.5 - 1))["image"], RGB)


DICT = spaces.Dict(
    obs=box(RGB),
    goal=spaces.Discrete(3),
    depth=spaces.Box(0, 10, (6, 9, 1)),
    body=spaces.Tuple([spaces.Box(0, 1, (2,)), spaces.Discrete(3, start=5)]),
)
VALUE = {"obs": RGB, "goal": 2, "depth": np.ones((6, 9, 1)), "body": ([0.25, 1], 6)}


@pytest.mark.parametrize(
    ("inputs", "seen", "left_out"),
    [
        (None, {"image", "goal"}, {"depth", "body.0", "body.1"}),
        ("all", {"image", "goal", "depth", "body.0", "body.1"}, set()),
        (["image", "body"], {"image", "body.0", "body.1"}, {"goal", "depth"}),
        (["depth", "body.1"], {"image", "body.1"}, {"obs", "goal", "body.0"}),
    ],
)
def test_inputs_choose_among_the_entries(inputs, seen, left_out):
    assert observe(DICT, VALUE, inputs=inputs).keys() == seen
    assert set(adapted(Fixed(DICT), inputs=inputs).observations.left_out) == left_out


def test_entries_become_pixels_text_and_flat_numbers():
    seen = observe(DICT, VALUE, inputs="all")
    assert np.array_equal(seen["image"], RGB)
    assert (seen["goal"], list(seen["body.0"]), list(seen["body.1"])) == ("2", [0.25, 1], [0, 1, 0])


@pytest.mark.parametrize(
    ("space", "settings", "message"),
    [
        (spaces.Text(4), {}, "no image and no numbers"),
        (spaces.Sequence(spaces.Discrete(2)), {}, "no image and no numbers"),
        (spaces.Discrete(10**6), {}, "at most 65,536 numbers"),
        (DICT, {"inputs": ["dept"]}, "did you mean depth?"),
    ],
)
def test_what_cannot_be_an_input_is_refused_by_name(space, settings, message):
    with pytest.raises(UserError, match=re.escape(message)):
        adapted(Fixed(space), **settings)


def test_other_action_spaces_are_refused_by_name():
    actions = spaces.Tuple([spaces.Discrete(2)])
    with pytest.raises(UserError, match=re.escape(str(actions))):
        adapted(Fixed(box(RGB), actions=actions))


@pytest.mark.parametrize(
    ("space", "given"),
    [
        (box(RGB), RGB[:5]),
        (box(RGB), RGB / 255),
        (box(RGB / 255, 1), RGB),
        (box(RGB / 255, 1), RGB * np.nan),
        (box(RGB / 1), RGB / 255),
        (spaces.Box(0, 1, (2,)), [0, np.nan]),
        (spaces.Box(0, 1, (2,)), [0]),
        (spaces.Discrete(2), -1),
    ],
)
def test_an_observation_outside_its_space_is_refused(space, given):
    with pytest.raises(UserError, match="the env gave"):
        observe(space, given)


def test_actions_count_from_zero_and_repeat():
    env = adapted(Fixed(box(RGB), actions=spaces.Discrete(3, start=5)), action_repeat=4)
    assert env.action_space == spaces.Discrete(3)
    assert env.step(1)[1] == 4 * 6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"id": "MiniGrid-MemoryS11"}, "write MiniGrid-MemoryS11-v0"),
        ({"id": "minigrid-memorys11-v0"}, "did you mean MiniGrid-MemoryS11-v0"),
        ({"id": "MiniWorld-Halway-v0"}, "did you mean MiniWorld-Hallway-v0"),
        ({"id": "no such id"}, "not a gymnasium id"),
        ({"id": "absent_module:Mine-v0"}, "put absent_module.py in the current folder"),
        ({"id": WALK, "kwargs": {"lenghts": 1}}, "unexpected keyword argument 'lenghts'"),
        ({"id": "tests.odd_envs:Sied"}, "did you mean Side"),
        ({"id": "builtins:dict"}, "gave a dict, which is no env"),
        ({"id": WALK, "wrappers": ["tests.odd_envs:Scale"]}, "did you mean Scaled"),
        ({"id": WALK, "wrappers": [{"id": "tests.odd_envs:Scaled", "kwargs": {"b": 1}}]}, "cannot apply"),
    ],
)
def test_wrong_ids_and_arguments(settings, message):
    with pytest.raises(UserError, match=message):
        build_env(EnvSettings(**settings))
