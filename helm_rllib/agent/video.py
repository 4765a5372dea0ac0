"""Videos of an agent, without a display."""

import contextlib
import logging
import math
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import gymnasium as gym
import imageio.v2 as imageio
import numpy as np
from minigrid.minigrid_env import MiniGridEnv

from helm_rllib.config.env import EnvSettings
from helm_rllib.envs.making import build_env
from helm_rllib.envs.miniworld.scenes import is_miniworld
from helm_rllib.envs.scenes.world import World
from helm_rllib.envs.task import Task
from helm_rllib.errors import RunError, UserError

_FRAMES_PER_SECOND = 5
_MIN_HEIGHT = 320
_BAR_HEIGHT, _MAX_BARS, _BLUE = 80, 320, (0, 114, 178)
_WRITER_SETTINGS: dict[str, dict[str, Any]] = {
    ".mp4": {"fps": _FRAMES_PER_SECOND, "macro_block_size": 1, "ffmpeg_log_level": "error"},
    ".gif": {"duration": 1000 / _FRAMES_PER_SECOND, "loop": 0},
}


def check_video_path(path: Path) -> None:
    if path.suffix.lower() not in _WRITER_SETTINGS or path.is_dir():
        raise UserError(f"--video {path} must be a file that ends in {' or '.join(_WRITER_SETTINGS)}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _partial(path).touch()
        _partial(path).unlink()
    except OSError as error:
        raise UserError(f"cannot write --video {path}: {error.strerror}; choose another folder") from None


def _partial(path: Path) -> Path:
    return path.absolute().with_name(f".partial{path.name.lower()}")


def for_watching(settings: EnvSettings, task: Task) -> EnvSettings:
    """An env with no image draws itself, if its class says that it can."""
    if task.has_image:
        return settings
    with build_env(settings) as env:
        can_draw = "rgb_array" in env.metadata.get("render_modes", ())
    if not can_draw:
        return settings
    drawing = settings.model_copy(update={"kwargs": settings.kwargs | {"render_mode": "rgb_array"}})
    try:
        with build_env(drawing) as env:
            env.reset(seed=0)
            env.render()
    except Exception as error:  # whatever the env's drawing raises must not cost the scores
        logging.getLogger("helm_rllib").warning("the env cannot draw itself, so its numbers are shown: %s", error)
        return settings
    return drawing


def view_of(task: Task, observation: dict[str, Any]) -> np.ndarray:
    """The newest frame, or without an image a bar for each number, up to 3 deviations. uint8 [H, W, 3]."""
    seen = task.frozen_input(task.policy_inputs(observation | {"goal": task.fixed_goal or observation.get("goal")}))
    if task.has_image:
        return seen
    levels = np.linspace(3, -3, _BAR_HEIGHT)[:, None]
    is_bar = (np.minimum(seen[:_MAX_BARS], 0) - 0.05 <= levels) & (levels <= np.maximum(seen[:_MAX_BARS], 0) + 0.05)
    bars = np.where(is_bar[..., None], np.array(_BLUE, np.uint8), np.uint8(240))
    return bars.repeat(max(1, 2 * _BAR_HEIGHT // bars.shape[1]), axis=1)


def picture(env: gym.Env, view: np.ndarray) -> np.ndarray:
    """The agent's view, enlarged, with any map of the whole task to its right. Its sides are even, as H.264 needs."""
    world = env.unwrapped
    panels = [view, world.get_frame(tile_size=32)] if isinstance(world, MiniGridEnv) else [view]
    if is_miniworld(env) or isinstance(world, World):
        panels.append(env.get_wrapper_attr("top_view")(len(view) * math.ceil(_MIN_HEIGHT / len(view))))
    zooms = [math.ceil(_MIN_HEIGHT / len(panel)) for panel in panels]
    panels = [panel.repeat(zoom, axis=0).repeat(zoom, axis=1) for panel, zoom in zip(panels, zooms, strict=True)]
    height = max(len(panel) + len(panel) % 2 for panel in panels)
    padded = [np.pad(panel, ((0, height - len(panel)), (0, panel.shape[1] % 2), (0, 0))) for panel in panels]
    return np.concatenate(padded, axis=1)


class VideoWriter:
    """A frame per observation. An existing file is replaced only by a whole video."""

    def __init__(self, path: Path, task: Task) -> None:
        check_video_path(path)
        self._task = task
        self._path, self.frames = path, 0
        self._writer = imageio.get_writer(_partial(path), **_WRITER_SETTINGS[path.suffix.lower()])

    def add(self, env: gym.Env, observation: dict[str, Any]) -> None:
        is_drawn = not self._task.has_image and env.render_mode == "rgb_array"
        view: Any = env.render() if is_drawn else view_of(self._task, observation)
        self._writer.append_data(picture(env, view))
        self.frames += 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        partial = _partial(self._path)
        with contextlib.ExitStack() as stack:
            stack.callback(partial.unlink, missing_ok=True)
            self._writer.close()
            if error is None:
                if not partial.exists() or partial.stat().st_size == 0:
                    raise RunError(f"the encoder wrote nothing for {self._path}; check `helm-rllib doctor`")
                partial.replace(self._path)
