"""What the env itself can add to the page: a map."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from minigrid.minigrid_env import MiniGridEnv

from helm_rllib.envs.infos import position_in
from helm_rllib.envs.miniworld.scenes import is_miniworld
from helm_rllib.envs.scenes.world import World
from helm_rllib.errors import UserError

_MAP_SIDE = 360


class Maps:
    """A picture for each step in MiniGrid. A 3D world's is too large for that, so it shows the episode's start."""

    def __init__(self) -> None:
        self.pictures: list[np.ndarray] = []
        self._corner_and_size: Any = None

    def add(self, env: gym.Env, _observation: object) -> None:
        if isinstance(world := env.unwrapped, MiniGridEnv):
            self.pictures.append(world.get_frame(tile_size=max(8, _MAP_SIDE // max(world.width, world.height))))
            self._corner_and_size = -0.5, (world.width, world.height)
        elif not self.pictures and (is_miniworld(env) or isinstance(world, World)):
            self.pictures.append(env.get_wrapper_attr("top_view")(_MAP_SIDE))
            *corner, side = env.get_wrapper_attr("map_square")()
            self._corner_and_size = corner, side

    def path(self, infos: Sequence[Mapping[str, Any]]) -> np.ndarray | None:
        """[T + 1, 2], as shares of the map's width and height. None unless every position has two numbers."""
        try:
            positions = [position_in(info) for info in infos]
        except UserError:
            return None
        if any(len(position) != 2 for position in positions):
            return None
        points = np.stack(positions)
        if self._corner_and_size is None:
            return 0.5 + 0.9 * (points - (points.min(0) + points.max(0)) / 2) / (np.ptp(points, axis=0).max() or 1)
        corner, size = self._corner_and_size
        return np.asarray((points - corner) / size)
