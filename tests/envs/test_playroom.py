import itertools
import math

import gymnasium as gym
import numpy as np
import pytest
from scipy import ndimage

from benchmarks.worlds.scripted import TASKS, Map, play, scripted
from helm_rllib.envs.playroom.tasks import Find, Lift, Put
from helm_rllib.envs.scenes.objects import KINDS


def act(world, name):
    """The reward, whether it ended, and `info`."""
    _, reward, terminated, _, info = world.step(world.ACTIONS.index(name))
    return reward, terminated, info


def fetch(world, thing):
    """Walk up to `thing`, whatever the goal."""
    asked, world.target = world.target, thing
    for name in itertools.takewhile(lambda name: name not in ("grab", "pause"), scripted(world)):
        assert act(world, name)[:2] == (0, False)
    world.target = asked


@pytest.mark.parametrize("task", TASKS)
def test_the_scripted_policy_earns_one_reward_at_the_end(task):
    env = gym.make(f"helm_rllib/Playroom{task}-v0")
    for seed in range(5):
        *earlier, last = play(env, seed, scripted)
        assert (last["reward"], last["is_success"], last["objects_held"]) == (1, True, task != "Find")
        assert last["objects_looked_at"] >= 1 or task == "Find"
        assert not any(info["reward"] or "is_success" in info for info in earlier)


def test_lifting_another_object_ends_the_episode_with_nothing():
    world = Lift()
    world.reset(seed=0)
    fetch(world, other := next(thing for thing in world.things if thing is not world.target))
    reward, terminated, info = act(world, "grab")
    assert (reward, terminated, info["is_success"]) == (0, True, False)
    assert other.kind in info["caption"].partition(".")[0] and info["caption"].startswith("You are holding")


@pytest.mark.parametrize("mistake", ["surface", "object"])
def test_putting_the_wrong_object_or_on_the_wrong_surface_pays_nothing(mistake):
    world = Put()
    world.reset(seed=1)
    asked = world.target, world.surface
    thing = next(each for each in world.things if (each is world.target) != (mistake == "object"))
    surface = next(each for each in world.house.furniture if (each is world.surface) != (mistake == "surface"))
    world.target, world.surface = thing, surface
    policy = scripted(world)
    for name in itertools.takewhile(lambda name: name != "release", policy):
        act(world, name)
    world.target, world.surface = asked
    assert act(world, "release")[:2] == (0, False)
    assert thing.support is surface and world.held is None


def test_pausing_counts_only_in_front_of_the_one_asked_for():
    world = Find()
    world.reset(seed=0)
    fetch(world, next(thing for thing in world.things[:2] if thing is not world.target))
    assert act(world, "pause")[:2] == (0, False)
    fetch(world, world.target)
    world.heading += math.pi
    assert act(world, "pause")[:2] == (0, False)
    world.heading += math.pi
    act(world, "release")
    assert act(world, "pause")[:2] == (1, True)


def test_an_episode_has_600_steps():
    world = Lift()
    world.reset(seed=0)
    ends = [world.step(4)[2:] for _ in range(600)]
    assert [end[:2] for end in ends] == [(False, False)] * 599 + [(False, True)]
    assert ends[-1][2]["is_success"] is False


@pytest.mark.parametrize(("kind", "seeds"), [(Lift, 150), (Find, 12)])
def test_furniture_shuts_in_no_part_of_the_floor(kind, seeds):
    world = kind()
    for seed in range(seeds):
        world.reset(seed=seed)
        plan = Map(world)
        indoors = sum(np.vectorize(room.grown(0.07).holds)(plan.x, plan.z) for room in world.house.rooms) > 0
        assert ndimage.label(plan.free & indoors)[1] == 1, seed


def test_scenes_vary_as_the_paper_says():
    room, house, counts, kinds, rooms, places, goals = Put(), Find(), set(), set(), set(), set(), set()
    for seed in range(30):
        goal = room.reset(seed=seed)[0]["goal"]
        assert len({thing.kind for thing in room.things}) == len(room.things)
        assert f" {room.target.kind} on a {room.surface.kind}" in goal
        counts, kinds = counts | {len(room.things)}, kinds | {thing.kind for thing in room.things}
        goals.add(house.reset(seed=seed)[0]["goal"])
        assert [thing.kind for thing in house.things].count(house.target.kind) == 1
        rooms.add(len(house.house.rooms))
        places.add(house.target.support and house.target.support.kind)
    assert counts == rooms == {3, 4, 5}
    assert kinds == set(KINDS) and len(KINDS) >= 12
    assert places == {None, "table", "shelf"}
    assert goals == {"Find a teddy bear", "Find a rubber duck"}
