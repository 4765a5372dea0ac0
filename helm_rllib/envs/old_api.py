"""Envs of gym's interface before version 0.26: `reset()` takes no seed, and `step` gives four values."""

import inspect
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from helm_rllib.errors import UserError


def has_old_reset(env: Any) -> bool:
    """Of an env or of its class."""
    parameters = inspect.signature(env.reset).parameters.values()
    return not any(each.name == "seed" or each.kind is each.VAR_KEYWORD for each in parameters)


def _as_gymnasium(space: Any) -> gym.Space:
    """By its attributes, since gym need not be installed, and Crafter has stand-ins for its classes."""
    if isinstance(space, gym.Space):
        return space
    if isinstance(parts := getattr(space, "spaces", None), dict):
        return spaces.Dict({key: _as_gymnasium(part) for key, part in parts.items()})
    if parts is not None:
        return spaces.Tuple(map(_as_gymnasium, parts))
    if hasattr(space, "nvec"):
        return spaces.MultiDiscrete(space.nvec)
    if hasattr(space, "low"):
        return spaces.Box(space.low, space.high, space.shape, space.dtype)
    if hasattr(space, "n"):
        is_binary = type(space).__name__ == "MultiBinary"
        return spaces.MultiBinary(space.n) if is_binary else spaces.Discrete(space.n, start=getattr(space, "start", 0))
    raise UserError(f"the env has the space {space!r:.80}, which is none of gymnasium's; give it one")


class FromOldGym(gym.Env):
    """`remake` gives the env for a seed, where only its constructor takes one."""

    def __init__(self, env: Any, remake: Callable[[int], Any] | None = None) -> None:
        self.old = env
        self._remake = remake
        self.observation_space = _as_gymnasium(env.observation_space)
        self.action_space = _as_gymnasium(env.action_space)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None and self._remake:
            self.close()
            self.old = self._remake(seed)
        elif seed is not None and callable(getattr(self.old, "seed", None)):
            self.old.seed(seed)
        return self.old.reset(**options or {}), {}

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, done, info = self.old.step(action)
        is_time_out = bool(info.get("TimeLimit.truncated") or np.any(info.get("discount", 0)))
        return observation, reward, bool(done) and not is_time_out, bool(done) and is_time_out, info

    def close(self) -> None:
        if hasattr(self.old, "close"):
            self.old.close()
