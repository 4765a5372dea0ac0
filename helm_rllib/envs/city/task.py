"""City: no reward, and a count of the places that the agent has reached."""

import itertools
import math
from typing import Any

import numpy as np

from helm_rllib.envs.city.blocks import BLOCK, STREET, Builder
from helm_rllib.envs.scenes.ground import Ground, Rect
from helm_rllib.envs.scenes.models import Model
from helm_rllib.envs.scenes.renderer import HEIGHT, SAMPLES, WIDTH
from helm_rllib.envs.scenes.shapes import Vector, box
from helm_rllib.envs.scenes.world import WALKING, World

BINS = 32
GAZE_PIXELS, LEAST_SHARE = 12, 0.1  # the side of the square in the frame's centre, and how much of it a thing must fill
GAZE = tuple(
    slice(SAMPLES * (side - GAZE_PIXELS) // 2, SAMPLES * (side + GAZE_PIXELS) // 2) for side in (HEIGHT, WIDTH)
)
_RADIUS, _HEDGE_HEIGHT = 0.4, 3.0
_DETAIL_RANGE = 80.0  # beyond it a door is smaller than two pixels, and a block is drawn without its small things
# The share of the episode, the sky's colour, and the light's.
_DAY = np.array(
    [
        (0.0, 0.85, 0.8, 0.85, 0.95, 0.85, 0.75),
        (0.2, 0.5, 0.72, 0.98, 1.0, 1.0, 1.0),
        (0.65, 0.5, 0.72, 0.98, 1.0, 1.0, 1.0),
        (0.85, 1.0, 0.7, 0.55, 0.9, 0.7, 0.55),
        (1.0, 0.12, 0.14, 0.3, 0.33, 0.36, 0.5),
    ]
)


class City(World):
    ACTIONS = (*WALKING, "move_forward_and_look_left", "move_forward_and_look_right")
    STEPS, STRIDE, TURN = 11_250, 0.5, math.radians(15)
    EYE, CEILING = (1.6, 0.0, 0.1), 40.0
    BLOCKS = 6  # along each side
    NAMED_FROM: tuple[slice, ...] = GAZE
    NAMED_SHARE = LEAST_SHARE

    goal = "Explore the city"

    def build(self) -> None:
        builder, side = Builder(self.np_random), self.BLOCKS * (BLOCK + STREET) + STREET
        centres = STREET + BLOCK / 2 + (BLOCK + STREET) * np.arange(self.BLOCKS)
        self._blocks = [builder.block(x, z) for x, z in itertools.product(centres.tolist(), repeat=2)]
        builder.add(box((0, -0.1, 0), (side, 0, side), (0.36, 0.36, 0.38), 6), texture="asphalt_1:plain")
        for x0, z0, x1, z1 in (
            (-1, 0, 0, side),
            (side, 0, side + 1, side),
            (0, -1, side, 0),
            (0, side, side, side + 1),
        ):
            builder.add(box((x0, 0, z0), (x1, _HEDGE_HEIGHT, z1), (0.2, 0.5, 0.2), 2), "a hedge", "grass_2:plain")
        self._surroundings = builder.finish()
        self.descriptions, self.ground = (
            list(builder.labels),
            Ground(Rect(0, 0, side, side), builder.obstacles, _RADIUS),
        )
        self.visited = np.zeros((BINS, BINS), bool)  # by z, then x
        while True:  # in the middle of a street, from where all streets can be reached
            along, across = self.np_random.uniform(0, side), self.np_random.integers(self.BLOCKS + 1)
            self.x, self.z = self.np_random.permutation([along, STREET / 2 + (BLOCK + STREET) * across]).tolist()
            if self.ground.is_free(self.x, self.z):
                break

    def models(self) -> list[Model]:
        """The nearest first, so that what they hide is not coloured in."""
        by_distance = sorted((math.dist(each[0].centre, (self.x, self.z)), n) for n, each in enumerate(self._blocks))
        drawn = (self._blocks[n][: 1 + (distance < _DETAIL_RANGE)] for distance, n in by_distance)
        return [*itertools.chain(*drawn), self._surroundings]

    def describe(self) -> dict[str, Any]:
        per_metre = BINS / self.ground.bounds.x1
        self.visited[int(self.z * per_metre), int(self.x * per_metre)] = True
        labels = self.labels[self.NAMED_FROM]
        shares = np.bincount(labels.ravel()) / labels.size
        shares[0] = self.NAMED_SHARE
        return {
            "caption": f"You are looking at {self.descriptions[shares.argmax()]}.",
            "coverage": int(np.count_nonzero(self.visited)),
        }

    def success(self, verdict: bool | None) -> None:
        return None

    def lighting(self) -> tuple[Vector, Vector]:
        colours = [float(np.interp(self.steps / self.STEPS, _DAY[:, 0], column)) for column in _DAY.T[1:]]
        return colours[:3], colours[3:]


class SmallCity(City):
    STEPS, BLOCKS = 500, 2


class NearCity(City):
    """Its captions name only what is near. `City`'s name far things too, so turning on the spot finds many of them."""

    LABEL_RANGE = 8.0
    NAMED_FROM = (slice(None),)  # a walker passes most things at the frame's side
    NAMED_SHARE = 0.01


class SmallNearCity(NearCity, SmallCity):
    pass
