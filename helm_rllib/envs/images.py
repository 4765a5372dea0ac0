"""Which spaces are images, and how their values become arrays [H, W, C]."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

from helm_rllib.errors import UserError

_MIN_SIDE = 4
_MIN_TABLE_SIDE = 16  # a smaller table of arbitrary numbers is a stack of vectors, or the like


def _pixel_range(space: gym.spaces.Box) -> tuple[float, float] | None:
    """The values of black and of white, if the bounds are those of pixels."""
    low, high = float(space.low.min()), float(space.high.max())
    if space.dtype == np.uint8:
        return (0, 1) if high == 1 else (0, 255)
    is_signed = (low, high) == (-1, 1) and np.issubdtype(space.dtype, np.floating)
    return (low, high) if is_signed or (low, high) in ((0, 1), (0, 255)) else None


def _axes(shape: tuple[int, ...], is_stack: bool) -> tuple[int, ...]:
    """The height's, the width's, and then those that become channels: a stack's before a frame's own."""
    if len(shape) == 4:
        return (2, 3, 0, 1) if shape[1] in (1, 3) or shape[1] < shape[3] else (1, 2, 0, 3)
    if len(shape) == 2:
        return 0, 1
    if shape[0] in (1, 3) or (is_stack and shape[2] not in (1, 3)):
        return 1, 2, 0
    if shape[2] in (1, 3) or shape[0] == shape[1]:
        return 0, 1, 2
    return (1, 2, 0) if shape[1] == shape[2] or shape[0] < shape[2] else (0, 1, 2)


class ImageReader:
    """It gives a new array: uint8 where the bounds are those of pixels, and otherwise float32. Grey becomes RGB."""

    def __init__(self, space: gym.spaces.Box, is_stack: bool) -> None:
        self._given = space
        self._range = _pixel_range(space)
        self._has_been_bright = False
        self._axes = _axes(space.shape, is_stack)
        height, width, *rest = (space.shape[axis] for axis in self._axes)
        self._shape = (height, width, math.prod(rest))
        shape = (height, width, 3) if self._shape[2] == 1 else self._shape
        self.space = gym.spaces.Box(0, 255, shape, np.uint8)
        if self._range is None:
            with np.errstate(over="ignore"):
                low, high = (
                    np.broadcast_to(self._arranged(x), shape).astype(np.float32) for x in (space.low, space.high)
                )
            self.space = gym.spaces.Box(low, high)
        self.is_picture = len(rest) < 2 and self._shape[2] in (1, 3) and self._range in ((0, 1), (0, 255))
        self.newest = self._newest(rest, is_stack)

    @staticmethod
    def of(space: gym.Space, is_stack: bool) -> "ImageReader | None":
        """None if the space is no image. `is_stack` says that its first axis is known to count frames."""
        if not isinstance(space, gym.spaces.Box) or len(space.shape) not in (2, 3, 4):
            return None
        side = min(space.shape[axis] for axis in _axes(space.shape, is_stack)[:2])
        is_table = len(space.shape) == 2 and _pixel_range(space) not in ((0, 1), (0, 255))
        return ImageReader(space, is_stack) if side >= (_MIN_TABLE_SIDE if is_table else _MIN_SIDE) else None

    def _newest(self, channel_axes: list[int], is_stack: bool) -> list[int]:
        """The channels that are the red, green and blue of the newest frame."""
        count = self.space.shape[2]
        if len(channel_axes) == 2:
            frame = channel_axes[1]
        elif self._axes[0] == 0:
            frame = 4 if count == 4 else 1 if count % 3 else 3
        else:
            frame = 1 if is_stack or count % 3 else 3
        first = count - frame
        return [first, first + 1, first + 2] if frame >= 3 else [first] * 3

    def __call__(self, value: Any) -> np.ndarray:
        image = np.asarray(value)
        if image.shape != self._given.shape:
            raise UserError(f"the env gave an image of shape {image.shape}, but its observation space is {self._given}")
        if self._range is None:
            if not np.isfinite(image).all():
                raise UserError("the env gave an image with NaN or infinity; observations must be finite")
        elif image.dtype != np.uint8 or self._range != (0, 255):
            image = self._as_pixels(image, *self._range)
        copy = np.empty(self.space.shape, self.space.dtype)  # an env may draw into one buffer
        copy[:] = self._arranged(image)
        return copy

    def _arranged(self, image: np.ndarray) -> np.ndarray:
        return image.transpose(self._axes).reshape(self._shape)

    def _as_pixels(self, image: np.ndarray, black: float, white: float) -> np.ndarray:
        least, most = image.min(), image.max()
        if not (least >= black and most <= white):
            raise UserError(f"the env gave pixels from {least} to {most}, outside its space {self._given}")
        self._has_been_bright |= bool(most > 1)
        if white == 255 and image.dtype.kind == "f" and (self._given.dtype == np.uint8 or not self._has_been_bright):
            self._require_whole(image)
        return np.asarray(np.rint((image - np.float32(black)) * np.float32(255 / (white - black))))

    def _require_whole(self, image: np.ndarray) -> None:
        if (image != np.rint(image)).any():
            raise UserError(
                f"the env gave fractional pixels up to {image.max():.3g}, but its observation space is {self._given}, "
                "so they would be rounded away; declare Box(0, 1, shape, np.float32), or multiply by 255"
            )
