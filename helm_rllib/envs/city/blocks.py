"""City blocks: four buildings, some with a shop, or a park. A label stands for a description, and not for a place."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from helm_rllib.envs.city.props import prop
from helm_rllib.envs.scenes.ground import Rect
from helm_rllib.envs.scenes.models import Model, Part, model_of
from helm_rllib.envs.scenes.shapes import BLACK, POINT, WHITE, Shape, Vector, box, joined, painted, placed
from helm_rllib.envs.sentences import with_article

BLOCK, STREET = 24.0, 10.0
_PAVEMENT, _STOREY, _PARK_SHARE, _SHOP_SHARE = 1.5, 3.0, 0.25, 0.45
_WALLS = {
    "red": (0.8, 0.33, 0.25),
    "yellow": (1.0, 0.88, 0.5),
    "white": (1.1, 1.1, 1.08),
    "grey": (0.6, 0.6, 0.62),
    "blue": (0.5, 0.68, 0.92),
}
_MATERIALS = {"brick": "brick_wall_1", "stucco": "stucco_1"}
_USES = {"apartment building": ("homes", 2, 5), "office building": ("offices", 4, 8)}  # windows, and storeys
_DOORS = {"green": (0.1, 0.5, 0.2), "brown": (0.4, 0.24, 0.1), "black": (0.1, 0.1, 0.1)}
_SHOPS = {  # the awning's colour, and what stands outside
    "post office": ((0.95, 0.75, 0.05), "post box"),
    "grocery": ((0.1, 0.6, 0.2), "crates"),
    "cafe": ((0.75, 0.1, 0.1), "cafe table"),
    "flower shop": ((0.95, 0.4, 0.7), "flowers"),
    "toy shop": ((0.15, 0.35, 0.9), "toy"),
}
_VEHICLES = {"red": (0.85, 0.1, 0.1), "blue": (0.15, 0.3, 0.85), "yellow": (1.0, 0.8, 0.1), "white": WHITE}
_Item = TypeVar("_Item")


class Builder:
    """Collects a city's obstacles and descriptions, and gives its models a block at a time."""

    def __init__(self, generator: np.random.Generator) -> None:
        self._generator, self._parts = generator, defaultdict[str | None, list[Part]](list)
        self.obstacles: list[Rect] = []
        self.labels = {"the street": 0}

    def add(
        self, shape: Shape, description: str = "the street", texture: str | None = None, solid: bool = False
    ) -> None:
        self._parts[texture].append((shape, self.labels.setdefault(description, len(self.labels))))
        if solid:
            feet = shape[shape[:, 1] < 1.25, POINT][:, ::2]
            self.obstacles.append(Rect(*feet.min(axis=0).tolist(), *feet.max(axis=0).tolist()))

    def finish(self) -> Model:
        model = model_of(self._parts)
        self._parts.clear()
        return model

    def block(self, x: float, z: float) -> tuple[Model, Model]:
        """About the centre (x, z): its outline, and the small things along its streets."""
        edge = BLOCK / 2 + _PAVEMENT
        self.add(
            box((x - edge, 0, z - edge), (x + edge, 0.06, z + edge), (0.8, 0.8, 0.78), 4),
            texture="concrete_tiles_1:plain",
        )
        frames = [((x, 0, z), side * math.pi / 2) for side in range(4)]
        if self._generator.random() < _PARK_SHARE:
            self._park(x, z)
            outline = self.finish()
        else:
            looks = [self._building(*frame) for frame in frames]
            outline = self.finish()
            for frame, look in zip(frames, looks, strict=True):
                self._entrances(*frame, *look)
        for frame in frames:
            self._kerb(*frame)
        return outline, self.finish()

    def _pick(self, items: Sequence[_Item]) -> _Item:
        return items[int(self._generator.integers(len(items)))]

    def _building(self, centre: Vector, turn: float) -> tuple[str, str]:
        """On the quarter of the block with x, z > 0, before the turn. Gives its facade and its description."""
        colour, material, use = (self._pick(list(table)) for table in (_WALLS, _MATERIALS, _USES))
        (windows, fewest, most), side = _USES[use], BLOCK / 2
        height, facade = _STOREY * int(self._generator.integers(fewest, most)), f"{colour} {material}"
        walls, name = box((0, 0, 0), (side, height, side), _WALLS[colour], _STOREY), with_article(f"{facade} {use}")
        self.add(placed(walls, centre, turn), name, f"{_MATERIALS[material]}:{windows}", solid=True)
        self.add(
            placed(box((0, height, 0), (side + 0.3, height + 0.4, side + 0.3), (0.4, 0.38, 0.38)), centre, turn), name
        )
        return facade, name

    def _entrances(self, centre: Vector, turn: float, facade: str, name: str) -> None:
        side = BLOCK / 2
        for at, facing in (((side, 0, side / 2), 0.0), ((side / 2, 0, side), -math.pi / 2)):
            if self._generator.random() < _SHOP_SHARE:
                shop = self._pick(list(_SHOPS))
                front, outside = _shop_front(shop)
                entrance = f"{with_article(shop)} in {with_article(facade)} building"
                self.add(placed(placed(outside, at, facing), centre, turn), entrance, solid=True)
            else:
                door = self._pick(list(_DOORS))
                front = joined(
                    box((0, 0, -1.5), (0.08, 2.9, 1.5), (0.8, 0.8, 0.76)),
                    box((0, 0, -0.9), (0.16, 2.5, 0.9), _DOORS[door]),
                )
                entrance = f"{with_article(door)} door in {name}"
            self.add(placed(placed(front, at, facing), centre, turn), entrance)

    def _park(self, x: float, z: float) -> None:
        half = BLOCK / 2
        self.add(
            box((x - half, 0, z - half), (x + half, 0.12, z + half), (0.45, 0.8, 0.3), 4),
            "a lawn in a park",
            "grass_1:plain",
        )
        spots = [(dx, dz) for dx in (-8.5, -3, 3, 8.5) for dz in (-8.5, -3, 3, 8.5)]
        kinds = ["fountain", "bench", "bench", "fire hydrant", *(self._pick(["tree", "pine tree"]) for _ in range(6))]
        for kind, spot in zip(kinds, self._generator.permutation(spots), strict=False):
            dx, dz = spot + self._generator.uniform(-0.7, 0.7, 2)
            shape = placed(prop(kind), (x + dx, 0.1, z + dz), self._generator.integers(4) * math.pi / 2)
            self.add(shape, f"{with_article(kind)} in a park", solid=True)

    def _kerb(self, centre: Vector, turn: float) -> None:
        edge, along = BLOCK / 2 + _PAVEMENT, self._generator.uniform(-8, 8)
        kind = self._pick(["street lamp", "street lamp", "fire hydrant"])
        self.add(placed(placed(prop(kind), (edge - 0.2, 0, 0)), centre, turn), with_article(kind), solid=True)
        for z in np.arange(-BLOCK / 2, BLOCK / 2, 6) + 1.5:
            dash = box((BLOCK / 2 + STREET / 2 - 0.25, 0, z), (BLOCK / 2 + STREET / 2, 0.03, z + 3), WHITE)
            self.add(placed(dash[18:24], centre, turn))  # its top alone
        if self._generator.random() < 0.3:
            colour, kind = self._pick(list(_VEHICLES)), self._pick(["car", "car", "bus"])
            parked = placed(painted(prop(kind), _VEHICLES[colour]), (edge + 1.2, 0, along), math.pi / 2)
            self.add(placed(parked, centre, turn), with_article(f"{colour} {kind}"), solid=True)


def _shop_front(shop: str) -> tuple[Shape, Shape]:
    """The front on a wall at x = 0, and what stands before it."""
    colour, outside = _SHOPS[shop]
    stripes = (box((0, 2.6, z), (1.3, 3.1, z + 1), WHITE if z % 2 else colour) for z in range(-5, 5))
    glass, frame = box((0, 0.6, -4.5), (0.16, 2.5, 2.2), (0.5, 0.72, 0.85)), box((0, 0, -5), (0.08, 2.7, 5), colour)
    door = box((0, 0, 2.8), (0.16, 2.4, 4.3), BLACK)
    return joined(frame, glass, door, *stripes), placed(painted(prop(outside), colour), (0.7, 0, -1.5))
