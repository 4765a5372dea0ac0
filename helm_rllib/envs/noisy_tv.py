"""A television with no signal, which an agent that rewards itself for new pixels can watch for ever."""

from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np


class NoisyTV(gym.Wrapper):
    """After `action`, the top left quarter of the frame shows fresh static. The task and its captions do not change."""

    def __init__(self, env: gym.Env, action: int) -> None:
        super().__init__(env)
        self._action, self._static = action, np.random.default_rng()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._static = np.random.default_rng([seed, 1])  # the env's own generator would change its episodes
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if action == self._action:
            image = observation["image"]  # the adapter's own copy
            screen = image[: len(image) // 2, : image.shape[1] // 2]
            screen[:] = self._static.integers(256, size=screen.shape, dtype=np.uint8)
        return observation, reward, terminated, truncated, info
