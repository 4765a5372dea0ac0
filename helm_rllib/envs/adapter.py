"""One interface for every task: a Dict of images, a goal and vectors, and actions counted from 0."""

import copy
import math
from collections.abc import Iterator
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from helm_rllib.config.env import EnvSettings
from helm_rllib.envs.actions import counted_from_zero, own_action
from helm_rllib.envs.miniworld.scenes import OwnScene
from helm_rllib.envs.observations import Observations
from helm_rllib.errors import UserError


def layers(env: gym.Env) -> Iterator[gym.Env]:
    """The wrappers, the outermost first, and then the env."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env
    yield env


class Adapter(gym.Wrapper):
    def __init__(self, env: gym.Env, settings: EnvSettings) -> None:
        super().__init__(env)
        self._settings = settings
        is_stack = any(isinstance(layer, gym.wrappers.FrameStackObservation) for layer in layers(env))
        self.observations = Observations(settings.id, env.observation_space, settings.inputs, is_stack)
        self.observation_space = self.observations.space
        self._own_actions = env.action_space
        self.action_space = counted_from_zero(settings.id, env.action_space)
        self.own_rewards: list[float] = []  # of the env's steps within the last one of the agent's

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if self._settings.reset_options:
            options = copy.deepcopy(self._settings.reset_options) | (options or {})
        observation, info = self.env.reset(seed=seed, options=options)
        return self.observations(observation), info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        self.own_rewards = []
        for left in reversed(range(self._settings.action_repeat)):
            if isinstance(self.env, OwnScene):
                self.env.skip_frames(left > 0)
            observation, reward, terminated, truncated, info = self.env.step(own_action(self._own_actions, action))
            self.own_rewards.append(self._number(reward))
            if terminated or truncated:
                break
        return self.observations(observation), sum(self.own_rewards), bool(terminated), bool(truncated), info

    def leave_out_captions(self) -> None:
        """Where they take time, and no wrapper of the user's may read them."""
        if isinstance(self.env, OwnScene):
            self.env.leave_out_captions()

    def _number(self, reward: Any) -> float:
        try:
            number = float(reward.item() if isinstance(reward, np.ndarray) else reward)
        except (TypeError, ValueError):
            number = math.nan
        if not math.isfinite(number):
            raise UserError(f"{self._settings.id} gave the reward {reward!s:.60}; rewards must be finite numbers")
        return number
