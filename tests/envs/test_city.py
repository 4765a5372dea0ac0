import math
import re

import gymnasium as gym
import numpy as np
import pytest

from benchmarks.worlds.coverage import BlindSmallCity, bins
from benchmarks.worlds.scripted import play
from benchmarks.worlds.travel import POLICIES, caption_bonuses
from helm_rllib.envs.city.task import City, SmallCity, SmallNearCity


def test_coverage_counts_the_bins_of_the_positions_and_no_step_pays():
    world = SmallCity()
    infos, side = [world.reset(seed=0)[1]], world.ground.bounds.x1
    for t, action in enumerate(np.random.default_rng(0).choice([0, 0, 0, 6, 7], 500), start=1):
        _, reward, terminated, truncated, info = world.step(action)
        infos.append(info)
        assert (reward, terminated, truncated) == (0, False, t == 500)
        assert world.ground.is_free(world.x, world.z)
        assert info["coverage"] == len({tuple(each["position"] * 32 // side) for each in infos})
    assert info["coverage"] > 20 and info["is_success"] is None
    assert not any(re.search(r"\d|north|south|east|west|left|right", each["caption"]) for each in infos)
    assert world.reset(seed=1)[1]["coverage"] == 1


@pytest.mark.parametrize(
    ("action", "ahead", "left", "turns"),
    [
        (0, 1, 0, 0),
        (1, -1, 0, 0),
        (2, 0, 1, 0),
        (3, 0, -1, 0),
        (4, 0, 0, 1),
        (5, 0, 0, -1),
        (6, 1, 0, 1),
        (7, 1, 0, -1),
    ],
)
def test_the_eight_actions(action, ahead, left, turns):
    world = SmallCity()
    world.reset(seed=0)
    world.x, world.z, world.heading = 5.0, 5.0, -turns * math.radians(15)  # so that it ends up facing +x
    position = world.step(action)[4]["position"]
    assert (*position, world.heading) == pytest.approx((5 + ahead / 2, 5 - left / 2, 0))


def test_looking_left_moves_the_scene_to_the_right():
    world = SmallCity()
    before = world.reset(seed=2)[0]["image"].astype(float)
    after = world.step(world.ACTIONS.index("look_left"))[0]["image"]
    errors = {shift: np.abs(np.roll(before, shift, axis=1) - after)[:, 30:66].mean() for shift in (-15, 0, 15)}
    assert min(errors, key=errors.get) == 15


def test_the_day_goes_from_morning_to_night_and_each_episode_has_a_new_map():
    world, brightness = City(), []
    world.reset(seed=0)
    for world.steps in (0, 5000, 11_250):
        brightness.append(world.view(world.models())[0].mean())
    assert brightness[1] > brightness[0] > 2 * brightness[2]
    first = world.top_view(64)
    world.reset()
    assert (first != world.top_view(64)).any(axis=2).mean() > 0.1
    assert world.STEPS == 11_250


@pytest.mark.parametrize(("gap", "named"), [(7.5, "a hedge"), (8.1, "the street")])
def test_v1_names_only_what_is_within_8_metres(gap, named):
    captions, frames = [], []
    for world in (SmallNearCity(), SmallCity()):
        world.reset(seed=0)
        world._blocks = []
        world.x, world.z, world.heading = gap + 0.5, 39.0, math.pi
        observation, *_, info = world.step(world.ACTIONS.index("move_forward"))
        captions.append(info["caption"])
        frames.append(observation["image"])
    assert captions == [f"You are looking at {named}.", "You are looking at a hedge."]
    assert np.array_equal(*frames)


@pytest.mark.parametrize("seed", [0, 1])
def test_in_v1_a_walker_earns_more_caption_novelty_than_a_spinner_or_random_play(seed):
    env = gym.make("helm_rllib/CitySmall-v1")
    played = [list(play(env, seed, policy)) for policy in POLICIES]
    captions = [[info["caption"] for info in infos] for infos in played]
    spinner, uniform, walker = caption_bonuses(captions, lambda texts: np.eye(len(texts)))
    assert walker > 2 * spinner and walker > uniform
    assert played[0][-1]["coverage"] == 1 and played[2][-1]["coverage"] > 60


@pytest.mark.parametrize("policy", POLICIES[1:])
def test_a_city_that_is_not_drawn_is_covered_alike(policy):
    with gym.make("helm_rllib/CitySmall-v1") as env:
        assert bins(BlindSmallCity(), policy, 0, episodes=1) == bins(env, policy, 0, episodes=1)
