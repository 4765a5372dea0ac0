"""An env that costs almost nothing and repeats no frame, so that only the framework and the network are timed."""

from typing import Any

import gymnasium as gym
import numpy as np

_SIDE = 56


class Noise(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 255, (_SIDE, _SIDE, 3), np.uint8), gym.spaces.Discrete(7)

    def __init__(self, episode_steps: int = 200) -> None:
        self._steps = episode_steps

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._strip = self.np_random.integers(256, size=(self._steps + _SIDE, _SIDE, 3), dtype=np.uint8)
        self._t = 0
        return self._strip[:_SIDE], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._t += 1
        return self._strip[self._t : self._t + _SIDE], float(action == 0), self._t == self._steps, False, {}


gym.register("Noise-v0", f"{__name__}:Noise")
