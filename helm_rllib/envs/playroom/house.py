"""Rooms on a grid, joined by doorways, with furniture along their walls."""

import colorsys
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from helm_rllib.envs.playroom.furniture import DESIGNS
from helm_rllib.envs.scenes.ground import Rect
from helm_rllib.envs.scenes.models import Model, Part, model_of
from helm_rllib.envs.scenes.shapes import WHITE, Shape, Vector, box, painted, placed

WALL_HEIGHT = 2.5
_SKIN, _DOOR_WIDTH, _DOOR_HEIGHT = 0.06, 1.2, 2.0  # each room has its own skin of a shared wall
_APRON = 0.8  # stays free before each piece of furniture, so that all of it can be reached
_PASSAGE = 0.65  # between pieces at two walls, which could otherwise shut in their corner
_FLOORS = ("wood_planks_1", "wood_1", "marble_1:plain", "concrete_tiles_1:plain")
_SIDES = ((-1, 0), (0, 1), (1, 0), (0, -1))  # where each wall is; what stands at the nth faces n quarter turns

Cell = tuple[int, int]


def random_colour(generator: np.random.Generator, saturation: tuple[float, float] = (0.6, 1.0)) -> Vector:
    return colorsys.hsv_to_rgb(generator.random(), generator.uniform(*saturation), generator.uniform(0.8, 1.0))


@dataclass(frozen=True)
class Furniture:
    kind: str
    label: int
    rect: Rect
    side: int
    model: Model


def _along_wall(room: Rect, side: int, start: float, end: float, depth: float) -> Rect:
    """From `start` to `end` along a wall, in the house's coordinates, and `depth` into the room."""
    x0, z0, x1, z1 = room
    return (
        Rect(x0, start, x0 + depth, end),
        Rect(start, z1 - depth, end, z1),
        Rect(x1 - depth, start, x1, end),
        Rect(start, z0, end, z0 + depth),
    )[side]


def _span(room: Rect, side: int) -> tuple[float, float]:
    return (room.x0, room.x1) if side % 2 else (room.z0, room.z1)


def _upright(rect: Rect, low: float, high: float, colour: Vector, tile: float | None = None) -> Shape:
    return box((rect.x0, low, rect.z0), (rect.x1, high, rect.z1), colour, tile)


class House:
    def __init__(self, generator: np.random.Generator, rooms: int) -> None:
        self._generator = generator
        cells, links = self._grow(rooms)
        edges = [np.cumsum([0, *generator.uniform(4.4, 5.4, 2 * rooms)]).tolist() for _ in "xz"]
        rects = {(i, j): Rect(edges[0][i], edges[1][j], edges[0][i + 1], edges[1][j + 1]) for i, j in cells}
        self.rooms = [rect.grown(-_SKIN) for rect in rects.values()]
        corners = np.array(list(rects.values()))
        self.bounds = Rect(*corners[:, :2].min(axis=0).tolist(), *corners[:, 2:].max(axis=0).tolist())
        self.walls: list[Rect] = []
        self.furniture: list[Furniture] = []
        self._kept_free: list[Rect] = []
        doors: dict[tuple[Cell, int], float] = {}
        for cell, side in links:
            start, end = _span(rects[cell], side)
            beyond = cell[0] + _SIDES[side][0], cell[1] + _SIDES[side][1]
            doors[cell, side] = doors[beyond, (side + 2) % 4] = generator.uniform(start + 1.2, end - 1.2)
        self.models = [self._room(rect, [doors.get((cell, side)) for side in range(4)]) for cell, rect in rects.items()]

    def furnish(self, room: Rect, kinds: Sequence[str], first_label: int) -> bool:
        """False if a piece found no place."""
        found = [self._place(room, kind, label) for label, kind in enumerate(kinds, first_label)]
        return all(found)

    def _grow(self, rooms: int) -> tuple[list[Cell], list[tuple[Cell, int]]]:
        cells: list[Cell] = [(rooms - 1, rooms - 1)]
        links: list[tuple[Cell, int]] = []
        while len(cells) < rooms:
            (i, j), side = cells[self._generator.integers(len(cells))], int(self._generator.integers(4))
            if (new := (i + _SIDES[side][0], j + _SIDES[side][1])) not in cells:
                cells.append(new)
                links.append(((i, j), side))
        return cells, links

    def _room(self, rect: Rect, doors: Sequence[float | None]) -> Model:
        paint, floor = random_colour(self._generator, (0.05, 0.3)), _FLOORS[self._generator.integers(len(_FLOORS))]
        shapes = [_upright(rect, WALL_HEIGHT, WALL_HEIGHT + 0.1, (1.5, 1.5, 1.5))]
        for side, door in enumerate(doors):
            start, end = _span(rect, side)
            cuts = [start, end] if door is None else [start, door - _DOOR_WIDTH / 2, door + _DOOR_WIDTH / 2, end]
            for number, (a, b) in enumerate(itertools.pairwise(cuts)):
                wall, is_door = _along_wall(rect, side, a, b, _SKIN), number == 1
                shapes.append(_upright(wall, _DOOR_HEIGHT * is_door, WALL_HEIGHT, paint))
                if is_door:
                    self._kept_free.append(_along_wall(rect, side, a - 0.1, b + 0.1, 2.0))
                else:
                    self.walls.append(wall)
                    shapes.append(_upright(_along_wall(rect, side, a, b, _SKIN + 0.015), 0, 0.12, WHITE))
        parts: list[Part] = [(shape, 0) for shape in shapes]
        return model_of({None: parts, floor: [(_upright(rect, -0.1, 0, (0.9, 0.88, 0.85), tile=1.5), 0)]})

    def _place(self, room: Rect, kind: str, label: int) -> bool:
        design = DESIGNS[kind]
        for _ in range(40):
            side = int(self._generator.integers(4))
            start, end = _span(room, side)
            start = self._generator.uniform(start, end - design.width)
            rect, apron, back = (
                _along_wall(room, side, start, start + design.width, depth)
                for depth in (design.depth, design.depth + _APRON, 0)
            )
            others = [each for each in self.furniture if room.holds(*each.rect.centre)]
            is_crowded = any(apron.meets(each.rect) for each in others) or any(map(rect.meets, self._kept_free))
            if not is_crowded and not any(
                rect.grown(_PASSAGE).meets(each.rect) for each in others if each.side != side
            ):
                x, z = back.centre
                shape = placed(painted(design.build(), random_colour(self._generator)), (x, 0, z), side * math.pi / 2)
                self.furniture.append(Furniture(kind, label, rect, side, model_of({None: [(shape, label)]})))
                self._kept_free.append(apron)
                return True
        return False
