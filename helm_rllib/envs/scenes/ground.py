"""Where an agent can walk: everywhere but in some rectangles on the ground."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Rect(NamedTuple):
    x0: float
    z0: float
    x1: float
    z1: float

    @property
    def centre(self) -> tuple[float, float]:
        return (self.x0 + self.x1) / 2, (self.z0 + self.z1) / 2

    def grown(self, by: float) -> "Rect":
        return Rect(self.x0 - by, self.z0 - by, self.x1 + by, self.z1 + by)

    def holds(self, x: float, z: float) -> bool:
        return self.x0 < x < self.x1 and self.z0 < z < self.z1

    def meets(self, other: "Rect") -> bool:
        return self.x0 < other.x1 and other.x0 < self.x1 and self.z0 < other.z1 and other.z0 < self.z1

    def sample(self, generator: np.random.Generator) -> tuple[float, float]:
        return generator.uniform(self.x0, self.x1), generator.uniform(self.z0, self.z1)


class Ground:
    """For an agent that is a square of half-side `radius`. A step must be shorter than the agent is wide."""

    def __init__(self, bounds: Rect, obstacles: Sequence[Rect], radius: float) -> None:
        self.bounds, self._inside = bounds, bounds.grown(-radius)
        self._blocked = np.array([obstacle.grown(radius) for obstacle in obstacles]).reshape(-1, 4).T.copy()

    def is_free(self, x: float, z: float) -> bool:
        x0, z0, x1, z1 = self._blocked
        return self._inside.holds(x, z) and not ((x0 < x) & (x < x1) & (z0 < z) & (z < z1)).any()

    def moved(self, x: float, z: float, dx: float, dz: float) -> tuple[float, float]:
        """It slides along what is in its way."""
        x = x + dx if self.is_free(x + dx, z) else x
        return x, z + dz if self.is_free(x, z + dz) else z
