"""Which spaces can be used, and how their values become an RGB image and a goal."""

import functools
import logging
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from helm_rllib.errors import UserError

_GOAL_KEYS = ("goal", "mission", "instruction")
_ACCEPTED = (
    "a Box of shape [H, W], [H, W, C] or [C, H, W] with C = 1 or 3 and sides of at least 4, holding uint8 or "
    "numbers from 0 to 1 or 255"
)


def image_reader(space: gym.Space) -> Callable[[Any], np.ndarray] | None:
    """A function from the space's values to a new uint8 [H, W, 3] array, or None if the space is no image."""
    if not isinstance(space, gym.spaces.Box):
        return None
    shape = space.shape
    channels_first = len(shape) == 3 and shape[0] in (1, 3)
    sides = shape[1:] if channels_first else shape[:2]
    if (
        len(shape) not in (2, 3)
        or min(sides) < 4
        or (len(shape) == 3 and not channels_first and shape[2] not in (1, 3))
    ):
        return None
    top = float(space.high.max())
    if space.dtype != np.uint8 and (space.low.min() != 0 or top not in (1, 255)):
        return None
    gain = 255 if top == 1 else 1

    def read(value: Any) -> np.ndarray:
        image = np.asarray(value)
        if image.shape != shape:
            raise UserError(f"the env gave an image of shape {image.shape}, but its observation space is {space}")
        if image.dtype != np.uint8 or gain != 1:
            if not (image.min() >= 0 and image.max() <= 255 / gain):
                raise UserError(f"the env gave pixels from {image.min()} to {image.max()}, outside its space {space}")
            if space.dtype == np.uint8 and image.dtype.kind == "f" and (image != np.rint(image)).any():
                raise UserError(f"the env gave fractional pixels, but its observation space is {space}")
            image = np.rint(image * np.float32(gain))
        image = np.moveaxis(image, 0, 2) if channels_first else image.reshape(*sides, -1)
        rgb = np.empty((*sides, 3), dtype=np.uint8)  # a copy, since an env may draw into one buffer
        rgb[:] = image
        return rgb

    return read


def observation_keys(env_id: str, space: gym.Space) -> tuple[str | None, str | None]:
    """The keys of the image and the goal in a Dict space; (None, None) for a bare image."""
    if not isinstance(space, gym.spaces.Dict):
        if image_reader(space) is None:
            raise UserError(f"{env_id} has the observation space {space}; it must be {_ACCEPTED}, or a Dict with one")
        return None, None
    images = [key for key, part in space.items() if image_reader(part)]
    if not images:
        raise UserError(f"{env_id} has the observation space {space}; one of its entries must be {_ACCEPTED}")
    if len(images) > 1 and "image" not in images:
        raise UserError(f"{env_id} has several images in its observation space {space}; call the one to use `image`")
    image = "image" if "image" in images else images[0]
    goal = next((key for key in _GOAL_KEYS if key in space.spaces and _is_text_or_label(space[key])), None)
    if unused := [key for key in space if key not in (image, goal)]:
        _warn_once(f"{env_id}: the agent sees only the image and a text goal, not {', '.join(map(str, unused))}")
    return image, goal


def count_actions(env_id: str, space: gym.Space) -> int:
    if not isinstance(space, gym.spaces.Discrete):
        raise UserError(
            f"{env_id} has the action space {space}; it must be Discrete, so wrap the env to list its actions"
        )
    return int(space.n)


def _is_text_or_label(space: gym.Space) -> bool:
    return isinstance(space, gym.spaces.Text | gym.spaces.Discrete) or (
        space.dtype is not None and space.dtype.kind == "U"
    )


@functools.cache
def _warn_once(message: str) -> None:
    logging.getLogger("helm_rllib").warning(message)
