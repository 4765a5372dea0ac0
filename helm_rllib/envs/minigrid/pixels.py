"""MiniGrid's own 56x56 first-person view, gathered from an atlas of tiles."""

import sys
from typing import Any, SupportsFloat, cast

import gymnasium as gym
import numpy as np
from minigrid.core.constants import IDX_TO_COLOR, OBJECT_TO_IDX
from minigrid.core.grid import Grid
from minigrid.core.mission import MissionSpace
from minigrid.core.world_object import WorldObj
from minigrid.minigrid_env import MiniGridEnv

from helm_rllib.envs.minigrid.captions import caption_of
from helm_rllib.envs.minigrid.views import RememberedViews
from helm_rllib.envs.observations import AnyText

TILE_SIZE = 8
_UNSEEN = OBJECT_TO_IDX["unseen"]
_CODES = (2, 16, 8, 4)  # whether the agent stands there, object, colour, state
_FACING_UP = 3


class TileAtlas:
    """Draws each kind of tile when it first appears."""

    def __init__(self) -> None:
        self._tiles = np.zeros((int(np.prod(_CODES)), TILE_SIZE, TILE_SIZE, 3), dtype=np.uint8)
        self._drawn = np.zeros(len(self._tiles), dtype=bool)
        self._strides = np.array([_CODES[2] * _CODES[3], _CODES[3], 1])

    def render(self, view: np.ndarray) -> np.ndarray:
        """A symbolic view [N, N, 3], indexed by column first, as uint8 [8N, 8N, 3]."""
        codes = (view @ self._strides).T
        side = len(codes)
        codes[side - 1, side // 2] += len(self._tiles) // 2
        if not self._drawn[codes].all():
            for code in np.unique(codes[~self._drawn[codes]]):
                self._draw(int(code))
        return self._tiles[codes].swapaxes(1, 2).reshape(side * TILE_SIZE, side * TILE_SIZE, 3)

    def _draw(self, code: int) -> None:
        agent, kind, colour, state = (int(part) for part in np.unravel_index(code, _CODES))
        thing = WorldObj.decode(kind, colour, state)
        if kind == OBJECT_TO_IDX["goal"] and thing is not None:
            thing.color = IDX_TO_COLOR[colour]  # decode makes every goal green
        self._tiles[code] = Grid.render_tile(thing, _FACING_UP if agent else None, kind != _UNSEEN, TILE_SIZE)
        self._drawn[code] = True


_ATLAS = TileAtlas()


def has_symbolic_view(env: gym.Env) -> bool:
    """True for a MiniGrid env whose observations no wrapper has turned into something else."""
    return isinstance(env.unwrapped, MiniGridEnv) and env.observation_space is env.unwrapped.observation_space


def declares_one_mission(env: gym.Env) -> bool:
    """True for a MiniGrid env whose mission space has no placeholders. BabyAI's space says nothing."""
    if not isinstance(env.unwrapped, MiniGridEnv):
        return False
    space = cast(gym.spaces.Dict, env.unwrapped.observation_space)["mission"]
    return type(space) is MissionSpace and space.ordered_placeholders is None


class MiniGridPixels(gym.Wrapper):
    """Gives the frames of minigrid's `RGBImgPartialObsWrapper`, the mission as the goal, and more `info`.

    The atlas knows stock objects only, so an env from outside minigrid is drawn by its own code.
    """

    def __init__(self, env: gym.Env, with_direction: bool = False) -> None:
        super().__init__(env)
        self._with_direction = with_direction
        self._world = cast(Any, env.unwrapped)
        side = self._world.agent_view_size * TILE_SIZE
        image, goal = gym.spaces.Box(0, 255, (side, side, 3), np.uint8), AnyText()
        direction: dict[str, gym.Space] = {"direction": gym.spaces.Discrete(4)} if with_direction else {}
        self.observation_space = gym.spaces.Dict({"image": image, "goal": goal, **direction})
        self._is_stock = type(self._world).__module__.startswith("minigrid.")
        if self._is_stock and type(self._world).gen_obs is MiniGridEnv.gen_obs:
            self._world.gen_obs = RememberedViews(self._world)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._observe(observation), self._describe(observation) | info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._observe(observation), reward, terminated, truncated, self._describe(observation) | info

    def _describe(self, observation: dict[str, Any]) -> dict[str, Any]:
        return {"caption": caption_of(observation["image"]), "position": np.array(self._world.agent_pos, np.float32)}

    def _observe(self, observation: dict[str, Any]) -> dict[str, Any]:
        image = _ATLAS.render(observation["image"]) if self._is_stock else self._world.get_pov_render(TILE_SIZE)
        direction = {"direction": observation["direction"]} if self._with_direction else {}
        return {"image": image, "goal": observation["mission"], **direction}


def silence_level_generator(world: gym.Env) -> None:
    """BabyAI prints a line for each level that it draws and rejects."""
    if (module := sys.modules.get("minigrid.envs.babyai.core.roomgrid_level")) and isinstance(
        world, module.RoomGridLevel
    ):
        vars(module)["print"] = lambda *_, **__: None
