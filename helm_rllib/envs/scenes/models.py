"""Shapes made ready to draw: lit once, packed as OpenGL reads them, and marked with a label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from helm_rllib.envs.scenes.shapes import COLOUR, NORMAL, POINT, TEXEL, Shape

LABELS = 256  # a label travels in the alpha channel; 0 is for what has no name
_VERTEX = np.dtype([("texel", "f4", 2), ("colour", "u1", 4), ("point", "f4", 3)])
_TO_SUN = np.array([0.45, 0.8, 0.3], np.float32)

Part = tuple[Shape, int]  # with its label


@dataclass(frozen=True)
class Model:
    """Parts that are drawn or left out together, within a circle on the ground."""

    vertices: dict[str | None, np.ndarray]  # by texture
    centre: tuple[float, float]
    radius: float


def model_of(parts: Mapping[str | None, Sequence[Part]]) -> Model:
    vertices = {}
    for texture, labelled in parts.items():
        shape = np.concatenate([each for each, _ in labelled])
        packed = vertices[texture] = np.empty(len(shape), _VERTEX)
        light = 0.76 + 0.27 * (shape[:, NORMAL] * _TO_SUN).sum(axis=1)
        packed["texel"], packed["point"] = shape[:, TEXEL], shape[:, POINT]
        packed["colour"][:, :3] = (255 * shape[:, COLOUR] * light[:, None]).clip(0, 255)
        packed["colour"][:, 3] = np.repeat([label for _, label in labelled], [len(each) for each, _ in labelled])
    ground = np.concatenate([each["point"][:, ::2] for each in vertices.values()])
    low, high = ground.min(axis=0), ground.max(axis=0)
    x, z = (low + high) / 2
    return Model(vertices, (float(x), float(z)), float(np.linalg.norm(high - low)) / 2)
