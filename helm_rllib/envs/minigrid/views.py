"""MiniGrid's symbolic view, remembered by the cells that it shows.

Slicing, rotating and shading the grid is over 80% of a stock step, and most views repeat.
"""

import functools
from typing import Any

import numpy as np
from minigrid.core.constants import DIR_TO_VEC
from minigrid.minigrid_env import MiniGridEnv

_MAX_VIEWS = 5_000
_VIEWS: dict[tuple[Any, ...], np.ndarray] = {}


@functools.lru_cache(maxsize=8192)
def _cells_in_view(width: int, height: int, size: int, x: int, y: int, direction: int) -> tuple[int, ...]:
    """The grid index of each cell in view, in the agent's frame; -1 beyond the grid."""
    dx, dy = (int(part) for part in DIR_TO_VEC[direction])
    sideways = range(-(size // 2), size // 2 + 1)
    places = ((x + ahead * dx - side * dy, y + ahead * dy + side * dx) for ahead in range(size) for side in sideways)
    return tuple(j * width + i if 0 <= i < width and 0 <= j < height else -1 for i, j in places)


class RememberedViews:
    """Stands in for a stock env's `gen_obs`. A view that is new comes from MiniGrid's own code."""

    def __init__(self, world: MiniGridEnv) -> None:
        self._world: Any = world

    def __call__(self) -> dict[str, Any]:
        world = self._world
        grid, (x, y) = world.grid, world.agent_pos
        cells = grid.grid
        indices = _cells_in_view(grid.width, grid.height, world.agent_view_size, int(x), int(y), int(world.agent_dir))
        key = (
            world.see_through_walls,
            world.carrying and world.carrying.encode(),
            *[-1 if index < 0 else cells[index] and cells[index].encode() for index in indices],
        )
        if (view := _VIEWS.get(key)) is None:
            if len(_VIEWS) >= _MAX_VIEWS:
                _VIEWS.clear()
            view = _VIEWS[key] = type(world).gen_obs(world)["image"]
        return {"image": view.copy(), "direction": world.agent_dir, "mission": world.mission}
