"""The two observations of a probe, and the frames whose statistics standardise them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from helm_rllib.agent.calibration import CALIBRATION_ENVS, random_play
from helm_rllib.analysis.pictures import read_image
from helm_rllib.config.env import EnvSettings
from helm_rllib.config.schema import Experiment
from helm_rllib.envs.inspection import inspect_task
from helm_rllib.envs.making import build_env
from helm_rllib.errors import UserError

MEMORY_TASK = EnvSettings(id="MiniGrid-MemoryS11-v0")
_REFERENCE_FRAMES = 128
_MAX_SIDE = 256  # the pixel methods' random map has a row per pixel


@dataclass(frozen=True)
class ProbeFrames:
    pair: np.ndarray  # uint8 [2, H, W, 3]
    names: tuple[str, str]
    reference: np.ndarray  # uint8 [N, H, W, 3]
    reference_name: str


def key_and_ball() -> np.ndarray:
    """The Memory task from the one start cell that shows the cue, with nothing changed but the cue."""
    from minigrid.core.world_object import Ball, Key

    with build_env(MEMORY_TASK) as env:
        env.reset(seed=0)
        world: Any = env.unwrapped
        world.agent_pos, world.agent_dir, frames = np.array([1, world.height // 2]), 0, []
        for cue in (Key, Ball):
            world.grid.set(1, world.height // 2 - 1, cue("green"))
            frames.append(env.step(world.actions.done)[0]["image"])
    return np.stack(frames)


def probe_frames(experiment: Experiment, images: tuple[Path, Path] | None) -> ProbeFrames:
    if images is None:
        return _with_random_play(key_and_ball(), ("key", "ball"), MEMORY_TASK, experiment.seed)
    first, second = map(read_image, images)
    if first.shape != second.shape:
        sizes = " and ".join(f"{image.shape[1]}x{image.shape[0]}" for image in (first, second))
        raise UserError(f"the two images are {sizes} pixels; give two of one size, as an env would")
    if np.array_equal(first, second):
        raise UserError("the two images have the same pixels; give two that differ")
    pair, names, task = np.stack([first, second]), (images[0].name, images[1].name), inspect_task(experiment.env)
    if first.shape[:2] == (task.height, task.width):
        return _with_random_play(pair, names, experiment.env, experiment.seed)
    note = f"shifted copies of the two images, since their size is not that of {experiment.env.id}'s frames"
    if max(first.shape) > _MAX_SIDE:
        pair, note = _shrunk(pair), f"{note}. They were shrunk to {_MAX_SIDE} pixels"
    return ProbeFrames(pair, names, _shifted_copies(pair, experiment.seed), note)


def _with_random_play(pair: np.ndarray, names: tuple[str, str], env: EnvSettings, seed: int) -> ProbeFrames:
    task, count = inspect_task(env), _REFERENCE_FRAMES // CALIBRATION_ENVS
    frames = [frame for played in random_play(env, task, seed, count) for frame, _ in played]
    return ProbeFrames(pair, names, np.stack(frames), f"{len(frames)} frames of a random policy in {env.id}")


def _shrunk(pair: np.ndarray) -> np.ndarray:
    from PIL import Image

    images = [Image.fromarray(frame) for frame in pair]
    for image in images:
        image.thumbnail((_MAX_SIDE, _MAX_SIDE))
    return np.array(images)


def _shifted_copies(pair: np.ndarray, seed: int) -> np.ndarray:
    shifts = np.random.default_rng(seed).integers(pair.shape[1:3], size=(32, 2))
    return np.stack([np.roll(pair[n % 2], shift, axis=(0, 1)) for n, shift in enumerate(shifts)])
