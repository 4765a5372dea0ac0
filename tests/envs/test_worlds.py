"""What Playroom and City share."""

import copy
import subprocess
import sys
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from benchmarks.worlds.agreement import checks
from helm_rllib.agent.video import picture
from helm_rllib.config.env import EnvSettings
from helm_rllib.envs.inspection import inspect_task
from helm_rllib.envs.making import build_env
from helm_rllib.envs.scenes.renderer import Camera

NAMES = ["PlayroomLift", "PlayroomPut", "PlayroomFind", "CitySmall", "City"]
IDS = [f"helm_rllib/{name}-v0" for name in NAMES] + ["helm_rllib/CitySmall-v1", "helm_rllib/City-v1"]


def history(env, seed, steps=12):
    observation, info = env.reset(seed=seed)
    for action in np.random.default_rng(seed).integers(6, size=steps):
        yield observation["image"].tobytes(), observation["goal"], info["caption"], info["position"].tobytes()
        observation, _, _, _, info = env.step(action)


@pytest.mark.parametrize("env_id", IDS)
def test_gymnasiums_checker_passes_without_a_warning(env_id):
    env = gym.make(env_id, render_mode="rgb_array").unwrapped
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(env)
    assert env.reset(seed=0)[0]["image"].shape == (72, 96, 3)


def test_a_seed_gives_one_episode_whatever_else_draws_and_in_whichever_thread():
    ids = [*IDS[:4], IDS[0]]
    alone = [list(history(gym.make(env_id), seed)) for seed, env_id in enumerate(ids)]
    used = [gym.make(env_id) for env_id in ids]
    stock = build_env(EnvSettings(id="MiniWorld-FourRooms-v0"))
    for env in used:
        list(history(env, 99))
    players, moments = [history(env, seed) for seed, env in enumerate(used)], []
    with ThreadPoolExecutor(3) as threads:
        for _ in range(12):
            stock.reset()
            moments.append(list(threads.map(next, players)))
    assert [list(each) for each in zip(*moments, strict=True)] == alone
    assert alone[0] != alone[4]


def test_another_process_without_ray_or_torch_gets_the_same_frames():
    script = f"""
import sys, zlib, gymnasium, helm_rllib.envs
print([zlib.crc32(gymnasium.make(name).reset(seed=3)[0]["image"]) for name in {IDS[:4]}])
assert not {{"ray", "torch"}} & sys.modules.keys()
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.strip() == str([zlib.crc32(gym.make(name).reset(seed=3)[0]["image"]) for name in IDS[:4]])


@pytest.mark.parametrize("env_id", [IDS[1], IDS[3]])
def test_a_copy_goes_on_as_the_original_does(env_id):
    env = gym.make(env_id)
    env.reset(seed=0)
    twin = copy.deepcopy(env)
    for action in (0, 4, 0):
        assert np.array_equal(env.step(action)[0]["image"], twin.step(action)[0]["image"])


@pytest.mark.parametrize("env_id", IDS[1:4])
def test_captions_agree_with_the_pixels(env_id):
    agreed, hidden = zip(*checks(env_id, [1, 2] if "Playroom" in env_id else [1]), strict=True)
    assert len(agreed) >= 10 and all(agreed)
    assert sum(hidden) > 10 or "Find" not in env_id


def test_leaving_out_what_is_to_one_side_changes_no_pixel(monkeypatch):
    culled = [list(history(gym.make(env_id), 5)) for env_id in IDS[2:4]]
    monkeypatch.setattr(Camera, "may_see", lambda *_: True)
    assert [list(history(gym.make(env_id), 5)) for env_id in IDS[2:4]] == culled


def test_misuse_is_named():
    env = gym.make(IDS[0]).unwrapped
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    env.reset(seed=0)
    for action in (9, -1, 1.5, "grab"):
        with pytest.raises(ValueError, match="from 0 to 8"):
            env.step(action)
    with pytest.raises(ValueError, match="rgb_array"):
        type(env)(render_mode="human")


def test_the_policy_reads_playrooms_goal_and_a_video_has_the_map():
    assert [inspect_task(EnvSettings(id=env_id)).reads_goal for env_id in (IDS[0], IDS[3])] == [True, False]
    env = build_env(EnvSettings(id=IDS[2]))
    shown = picture(env, env.reset(seed=0)[0]["image"])
    assert shown.shape == (360, 480 + 360, 3)
    assert shown[:, 480:].std() > 20
