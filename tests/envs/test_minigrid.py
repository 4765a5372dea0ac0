import gymnasium as gym
import numpy as np
import pytest
from minigrid.core.world_object import Ball
from minigrid.envs import EmptyEnv
from minigrid.wrappers import RGBImgPartialObsWrapper

from helm_rllib.config.env import EnvSettings
from helm_rllib.envs.goals import goal_codes
from helm_rllib.envs.inspection import inspect_task
from helm_rllib.envs.making import build_env

TASKS = [
    ("MiniGrid-MemoryS11-v0", {}),
    ("MiniGrid-DoorKey-5x5-v0", {}),
    ("MiniGrid-DoorKey-5x5-v0", {"agent_view_size": 5}),
    ("MiniGrid-KeyCorridorS3R1-v0", {}),
    ("MiniGrid-Dynamic-Obstacles-Random-6x6-v0", {}),
    ("MiniGrid-RedBlueDoors-6x6-v0", {}),
    ("MiniGrid-LavaGapS5-v0", {}),
    ("MiniGrid-ObstructedMaze-1Dlhb-v0", {}),
    ("MiniGrid-Fetch-5x5-N2-v0", {}),
    ("BabyAI-PutNextLocalS5N3-v0", {}),
]


def assert_same_as_stock(env_id, kwargs, steps=400):
    ours, stock = build_env(EnvSettings(id=env_id, kwargs=kwargs)), RGBImgPartialObsWrapper(gym.make(env_id, **kwargs))
    actions, done = np.random.default_rng(0), True
    for step in range(steps):
        if done or step % 100 == 0:
            (seen, _), (expected, _), done = ours.reset(seed=step), stock.reset(seed=step), False
        else:
            action = actions.integers(stock.action_space.n)
            (seen, *result, _), (expected, *stock_result, _) = ours.step(action), stock.step(action)
            assert result == stock_result
            done = any(result[1:])
        assert np.array_equal(seen["image"], expected["image"])
        assert seen["goal"] == expected["mission"]
        assert seen in ours.observation_space
    assert ours.action_space == stock.action_space


@pytest.mark.parametrize(("env_id", "kwargs"), TASKS)
def test_atlas_and_remembered_views_match_stock_minigrid(env_id, kwargs):
    assert_same_as_stock(env_id, kwargs)


class Blot(Ball):
    def encode(self):
        return (6, 0, 3)

    def render(self, img):
        img[:] = 200


class BlottedEnv(EmptyEnv):
    def _gen_grid(self, width, height):
        super()._gen_grid(width, height)
        self.grid.set(2, 2, Blot())


def test_a_users_own_objects_are_drawn_by_their_own_code(monkeypatch):
    monkeypatch.setitem(gym.registry, "Blotted-v0", gym.envs.registration.EnvSpec("Blotted-v0", BlottedEnv))
    assert_same_as_stock("Blotted-v0", {"size": 5}, steps=30)


def test_a_time_out_is_a_failure():
    env = build_env(EnvSettings(id="MiniGrid-MemoryS11-v0", kwargs={"max_steps": 1}))
    env.reset(seed=0)
    *_, truncated, info = env.step(0)
    assert (truncated, info["is_success"]) == (True, False)


def test_only_missions_that_vary_reach_the_policy():
    memory, babyai = (inspect_task(EnvSettings(id=name)) for name in ("MiniGrid-MemoryS11-v0", "BabyAI-GoToLocal-v0"))
    assert (memory.height, memory.width, memory.actions, memory.reads_goal) == (56, 56, 7, False)
    assert babyai.reads_goal
    image = np.zeros((56, 56, 3), np.uint8)
    assert list(memory.policy_inputs(image)) == ["image"]
    with pytest.raises(ValueError, match="declares one mission"):
        memory.policy_inputs({"image": image, "goal": "something else"})
    with pytest.raises(ValueError, match="has a goal"):
        babyai.policy_inputs(image)


def test_different_goals_have_different_codes():
    goals = ["put the ball by the key", "put the key by the ball", "put the key by the box", "", "鍵", "-1", "1"]
    assert len({goal_codes(goal).tobytes() for goal in goals}) == len(goals)
    with pytest.raises(ValueError, match="limit is 96"):
        goal_codes("word " * 97)
