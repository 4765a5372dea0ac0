"""Which action spaces can be used. The agent counts every choice from 0."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from helm_rllib.errors import UserError


def counted_from_zero(env_id: str, space: gym.Space) -> gym.Space:
    if isinstance(space, spaces.Discrete):
        return spaces.Discrete(int(space.n))
    if isinstance(space, spaces.MultiDiscrete):
        return spaces.MultiDiscrete(space.nvec)
    if isinstance(space, spaces.MultiBinary | spaces.Box):
        return space
    raise UserError(
        f"{env_id} has the action space {space}; it must be Discrete, MultiDiscrete, MultiBinary or Box, so wrap "
        "the env and name the wrapper in env.wrappers"
    )


def own_action(space: Any, action: Any) -> Any:
    """An action of `counted_from_zero(space)`, as one of `space`."""
    if isinstance(space, spaces.Discrete):
        return int(space.start) + int(action)
    if isinstance(space, spaces.Box) and not np.issubdtype(space.dtype, np.floating):
        action = np.rint(action)
    return (np.reshape(action, space.shape) + getattr(space, "start", 0)).astype(space.dtype)
