"""A first-person env in a scene that is built anew for each episode."""

import abc
import math
import string
from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from helm_rllib.envs.scenes.ground import Ground
from helm_rllib.envs.scenes.models import Model, model_of
from helm_rllib.envs.scenes.renderer import HEIGHT, SAMPLES, WIDTH, Camera, renderer
from helm_rllib.envs.scenes.shapes import Vector, placed, rod
from helm_rllib.errors import UserError

WALKING = ("move_forward", "move_backward", "move_left", "move_right", "look_left", "look_right")
_LETTERS = string.ascii_letters + " "
# Steps ahead, steps to the left, and turns to the left.
_MOTIONS = {
    "move_forward": (1, 0, 0),
    "move_backward": (-1, 0, 0),
    "move_left": (0, 1, 0),
    "move_right": (0, -1, 0),
    "look_left": (0, 0, 1),
    "look_right": (0, 0, -1),
    "move_forward_and_look_left": (1, 0, 1),
    "move_forward_and_look_right": (1, 0, -1),
}


class World(gym.Env, abc.ABC):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012 - gymnasium declares it so

    ACTIONS: ClassVar[tuple[str, ...]]
    STEPS: ClassVar[int]
    STRIDE: ClassVar[float]
    TURN: ClassVar[float]
    EYE: ClassVar[tuple[float, float, float]]  # its height and pitch, and the nearest distance that it sees
    CEILING: ClassVar[float]  # a map shows what is below
    LABEL_RANGE: ClassVar[float | None] = None  # a caption names nothing beyond it

    goal: str
    ground: Ground
    x: float
    z: float
    labels: np.ndarray  # of the newest frame's samples

    def __init__(self, render_mode: str | None = None) -> None:
        if render_mode not in (None, "rgb_array"):
            raise UserError(f"render_mode is {render_mode!r}; use 'rgb_array' or None")
        renderer()  # so that a missing library shows now
        self.render_mode, self.steps, self._is_over = render_mode, 0, True
        self.action_space = gym.spaces.Discrete(len(self.ACTIONS))
        image = gym.spaces.Box(0, 255, (HEIGHT, WIDTH, 3), np.uint8)
        self.observation_space = gym.spaces.Dict(image=image, goal=gym.spaces.Text(64, charset=_LETTERS))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.steps, self._is_over, self.heading = 0, False, self.np_random.uniform(0, 2 * math.pi)
        self.build()
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise UserError(f"the action is {action!r}; it must be a whole number from 0 to {len(self.ACTIONS) - 1}")
        if self._is_over:
            raise gym.error.ResetNeeded("no episode is under way; call reset() first")
        self.steps += 1
        if (name := self.ACTIONS[action]) in _MOTIONS:
            self._move(*_MOTIONS[name])
        verdict = self.act(name)
        terminated = verdict is not None
        truncated = not terminated and self.steps >= self.STEPS
        observation, info = self._observe()
        if terminated or truncated:
            self._is_over, info["is_success"] = True, self.success(verdict)
        return observation, float(bool(verdict)), terminated, truncated, info

    def render(self) -> Any:
        return self.view(self.models())[0] if self.render_mode else None

    def view(self, models: Sequence[Model]) -> tuple[np.ndarray, np.ndarray]:
        """The frame and its samples' labels."""
        sky, light = self.lighting()
        camera = Camera(self.x, self.z, self.heading, *self.EYE)
        sums, labels = renderer().view(models, camera, sky, self.LABEL_RANGE)
        if light is None:
            return (sums // SAMPLES**2).astype(np.uint8), labels
        return (sums * np.array(light, np.float32) / SAMPLES**2).astype(np.uint8), labels

    def map_square(self) -> tuple[float, float, float]:
        """The position at the map's top left corner, and its side."""
        x0, z0, x1, z1 = self.ground.bounds
        return x0, z0, max(x1 - x0, z1 - z0)

    def top_view(self, side: int) -> np.ndarray:
        """The map, with an arrow for the agent. uint8 [side, side, 3]."""
        x0, z0, extent = self.map_square()
        arrow = placed(rod((-0.4, 0, 0), (0.8, 0, 0), 0.45, (1, 0.1, 0.1), tip=0), turn=self.heading, scale=extent / 24)
        arrow[:, :3] = arrow[:, :3] * (1, 0.01, 1) + (self.x, 0.95 * self.CEILING, self.z)
        return renderer().from_above(
            [*self.models(), model_of({None: [(arrow, 0)]})], (x0, z0), extent, self.CEILING, side
        )

    def ahead(self, distance: float) -> tuple[float, float]:
        return self.x + distance * math.cos(self.heading), self.z - distance * math.sin(self.heading)

    @abc.abstractmethod
    def build(self) -> None:
        """Make the episode's scene and goal, and place the agent."""

    @abc.abstractmethod
    def models(self) -> list[Model]: ...

    @abc.abstractmethod
    def describe(self) -> dict[str, Any]:
        """The caption and the counts for `info`, once for each frame."""

    def act(self, action: str) -> bool | None:
        """What an action does beside moving. A verdict ends the episode."""
        return None

    def success(self, verdict: bool | None) -> bool | None:
        return bool(verdict)

    def lighting(self) -> tuple[Vector, Vector | None]:
        """The sky's colour, and a factor on every pixel's."""
        return (0, 0, 0), None

    def _move(self, ahead: int, left: int, turns: int) -> None:
        self.heading += turns * self.TURN
        cos, sin = self.STRIDE * math.cos(self.heading), self.STRIDE * math.sin(self.heading)
        self.x, self.z = self.ground.moved(self.x, self.z, ahead * cos - left * sin, -ahead * sin - left * cos)

    def _observe(self) -> tuple[dict[str, Any], dict[str, Any]]:
        image, self.labels = self.view(self.models())
        return {"image": image, "goal": self.goal}, {
            "position": np.array([self.x, self.z], np.float32),
            **self.describe(),
        }
