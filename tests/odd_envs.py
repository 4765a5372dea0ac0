"""Envs in the forms that users bring. None is registered: their ids are `tests.odd_envs:NAME`."""

import copy
import random
import sys
from collections import namedtuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

SPACES = {
    "rgb": spaces.Box(0, 255, (20, 20, 3), np.uint8),
    "stack": spaces.Box(0, 255, (4, 20, 20), np.uint8),
    "signed": spaces.Box(-1, 1, (20, 20, 3)),
    "depth": spaces.Box(0, 10, (20, 20, 1)),
    "huge": spaces.Box(1e9, 1e9 + 100, (3,), np.float64),
    "label": spaces.Discrete(4, start=-1),
    "tuple": spaces.Tuple([spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2), spaces.Box(-1e-6, 1e-6, (2, 2))]),
    "nested": spaces.Dict(
        eyes=spaces.Dict(left=spaces.Box(0, 255, (20, 20, 4), np.uint8), depth=spaces.Box(0, 10, (20, 20))),
        speed=spaces.Box(-5, 5, (2,)),
        mission=spaces.Text(5),
    ),
}
ACTIONS = {
    "discrete": spaces.Discrete(2),
    "multi_discrete": spaces.MultiDiscrete([[2, 3]], start=[[5, -1]]),
    "multi_binary": spaces.MultiBinary(3),
    "box": spaces.Box(np.float32([-100, 0]), np.float32([300, 0.01])),
}


class Spaces(gym.Env):
    """Random observations for three steps. It pays for the share of an action's parts that are near their top."""

    def __init__(self, seen="rgb", acts="discrete"):
        self.observation_space, self.action_space = copy.deepcopy(SPACES[seen]), ACTIONS[acts]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        space = self.action_space
        assert action in space, action
        if isinstance(space, spaces.Box):
            is_top = action > 0.25 * space.low + 0.75 * space.high
        else:
            is_top = action == (space.start + space.nvec - 1 if isinstance(space, spaces.MultiDiscrete) else 1)
        self.t += 1
        return self.observation_space.sample(), float(np.mean(is_top)), self.t == 3, False, {}


class Side(gym.Env):
    """One half of the picture is bright; name it. `pays` picks what a step gives."""

    observation_space, action_space = SPACES["rgb"], spaces.Discrete(2)

    def __init__(self, config):
        self.pays, self.draws_from = config.get("pays", "once"), config.get("draws_from")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        draws = {None: self.np_random.random, "random": random.random, "numpy": np.random.random}
        self.side, self.options = int(draws[self.draws_from]() < 0.5), options
        return self.picture(), {}

    def picture(self):
        image = np.full((20, 20, 3), 40, np.uint8)
        image[:, 10 * self.side : 10 * self.side + 10] = 120
        return image

    def step(self, action):
        right = bool(action == self.side)
        if self.pays == "exits":
            sys.exit()
        assert self.pays != "asserts"
        reward, done, info = {
            "once": (float(right), True, {}),
            "survival": (1.0, not right, {}),
            "shortest path": (-1.0, right, {}),
            "verdict": (0.1 + right, True, {"success": right, "solved": not right}),
            "text verdict": (0.0, True, {"is_success": "False"}),
            "nan verdict": (0.0, True, {"is_success": float("nan")}),
            "tiny": (5e-4 * right, True, {}),
            "nothing": (None, True, {}),
            "endless": (0.0, False, {}),
            "option": ((self.options or {}).get("prize", 0.0), True, {}),
            "metrics": (
                float(right),
                True,
                {"patchy": 10.0 if right else np.nan, "got": {"=wood": np.int64(2), "side": self.side}, "entropy": 7},
            ),
        }[self.pays]
        return self.picture(), reward, done, False, info


class Scaled(gym.RewardWrapper):
    def __init__(self, env, by=2):
        super().__init__(env)
        self.by = by

    def reward(self, reward):
        return self.by * reward


def keeper(**kwargs):
    env = Side({})
    env.kwargs = kwargs
    return env


def unit_in_255():
    space = spaces.Box(0, 255, (20, 20, 3), np.float32)
    return gym.wrappers.TransformObservation(Side({}), lambda image: np.float32(image / 255), space)


class Old:
    """Gym's interface of before 0.26, with spaces that are not even gym's. Its constructor alone takes a seed."""

    observation_space = namedtuple("Box", "low high shape dtype")(0, 9, (1,), np.float32)
    action_space = namedtuple("Discrete", "n")(2)

    def __init__(self, seed=None):
        self.generator = np.random.default_rng(seed)

    def reset(self):
        return self.generator.random(1)

    def step(self, action):
        return self.reset(), 1.0, True, {"discount": float(action)}


class HalfOld(Side):
    def step(self, action):
        return self.picture(), 0.0, True, {}
