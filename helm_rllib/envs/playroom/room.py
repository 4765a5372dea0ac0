"""What all Playroom tasks share: objects, a hand, and the captions."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from helm_rllib.envs.playroom.furniture import DESIGNS
from helm_rllib.envs.playroom.house import WALL_HEIGHT, Furniture, House, random_colour
from helm_rllib.envs.scenes.ground import Ground, Rect
from helm_rllib.envs.scenes.models import LABELS, Model, model_of
from helm_rllib.envs.scenes.objects import object_shape
from helm_rllib.envs.scenes.renderer import SAMPLES, WIDTH
from helm_rllib.envs.scenes.shapes import Shape, painted, placed
from helm_rllib.envs.scenes.world import WALKING, World
from helm_rllib.envs.sentences import holding_and_seeing, with_article

FIRST_FURNITURE_LABEL = 128
REACH, AIM, RELEASE_DISTANCE = 1.2, math.radians(20), 0.75
VISIBLE_PIXELS, LOOKED_AT_PIXELS = 4, 30
_RADIUS, _SPACING, _SIZES = 0.25, 0.45, (0.32, 0.46)
_CENTRE = slice(SAMPLES * WIDTH * 3 // 8, SAMPLES * WIDTH * 5 // 8)


@dataclass(eq=False)
class Thing:
    kind: str
    label: int
    shape: Shape
    x: float = 0.0
    z: float = 0.0
    support: Furniture | None = None
    model: Model | None = None  # None while it is held

    def rest(self, x: float, y: float, z: float, turn: float, support: Furniture | None) -> None:
        self.x, self.z, self.support = x, z, support
        self.model = model_of({None: [(placed(self.shape, (x, y, z), turn), self.label)]})


class Playroom(World):
    ACTIONS = (*WALKING, "grab", "release", "pause")
    STEPS, STRIDE, TURN = 600, 0.25, math.radians(20)
    EYE, CEILING = (1.1, math.radians(-22), 0.05), WALL_HEIGHT - 0.6

    target: Thing
    held: Thing | None

    def move_in(self, house: House) -> None:
        self.house, self.things, self.held = house, list[Thing](), None
        self._ever_held, self._looked_at = set[int](), set[int]()
        self.ground = Ground(house.bounds, [*house.walls, *(each.rect for each in house.furniture)], _RADIUS)

    def add(self, kind: str, room: Rect, support: Furniture | None = None) -> bool:
        """Put a new object on the floor or on `support`. False if it found no place."""
        generator, area = self.np_random, support.rect.grown(-0.2) if support else room.grown(-0.5)
        shape = placed(painted(object_shape(kind), random_colour(generator)), scale=generator.uniform(*_SIZES))
        for _ in range(100):
            x, z = area.sample(generator)
            if (support or self.ground.is_free(x, z)) and self._has_room(x, z):
                y = generator.choice(DESIGNS[support.kind].levels) if support else 0.0
                self.things.append(Thing(kind, len(self.things) + 1, shape))
                self.things[-1].rest(x, y, z, generator.uniform(0, 2 * math.pi), support)
                return True
        return False

    def enter(self, room: Rect) -> None:
        self.x, self.z = room.sample(self.np_random)
        while not self.ground.is_free(self.x, self.z):
            self.x, self.z = room.sample(self.np_random)

    def models(self) -> list[Model]:
        return [*self.named_models().values(), *self.house.models]

    def named_models(self) -> dict[int, Model]:
        """By label."""
        return {each.label: each.model or self._in_hand(each) for each in self.things} | {
            each.label: each.model for each in self.house.furniture
        }

    def describe(self) -> dict[str, Any]:
        self._pixels = np.bincount(self.labels.ravel(), minlength=LABELS) / SAMPLES**2
        central = np.bincount(self.labels[:, _CENTRE].ravel(), minlength=LABELS) / SAMPLES**2
        loose = [each for each in self.things if each is not self.held]
        self._looked_at |= {each.label for each in loose if central[each.label] >= LOOKED_AT_PIXELS}
        named: list[Thing | Furniture] = [*loose, *self.house.furniture]
        seen = (with_article(each.kind) for each in named if self._pixels[each.label] >= VISIBLE_PIXELS)
        return {
            "caption": holding_and_seeing(with_article(self.held.kind) if self.held else None, seen),
            "objects_held": len(self._ever_held),
            "objects_looked_at": len(self._looked_at),
        }

    def within_reach(self) -> list[Thing]:
        """The visible objects close in front of the agent, the one that it faces most directly first."""
        offsets = {}
        for thing in self.things:
            dx, dz = thing.x - self.x, thing.z - self.z
            off = abs(math.remainder(math.atan2(-dz, dx) - self.heading, 2 * math.pi))
            is_visible = thing is not self.held and self._pixels[thing.label] >= VISIBLE_PIXELS
            if is_visible and off <= AIM and math.hypot(dx, dz) <= REACH:
                offsets[thing] = off
        return sorted(offsets, key=offsets.__getitem__)

    def landing(self) -> tuple[float, float, Furniture | None] | None:
        """Where a released object would come to rest; None if a wall, an edge or another object is in the way."""
        x, z = self.ahead(RELEASE_DISTANCE)
        path = [self.ahead(distance) for distance in np.linspace(0, RELEASE_DISTANCE, 6)]
        is_walled = any(wall.grown(0.1).holds(*point) for wall in self.house.walls for point in path)
        if is_walled or not self._has_room(x, z):
            return None
        near = [each for each in self.house.furniture if each.rect.grown(0.1).holds(x, z)]
        under = next((each for each in near if each.rect.grown(-0.1).holds(x, z)), None)
        return (x, z, under) if under or not near else None

    def act(self, action: str) -> bool | None:
        if action == "grab" and not self.held and (near := self.within_reach()):
            self.held = near[0]
            self.held.model = self.held.support = None
            self._ever_held.add(self.held.label)
        elif action == "release" and self.held and (place := self.landing()):
            x, z, support = place
            self.held.rest(x, DESIGNS[support.kind].levels[-1] if support else 0.0, z, self.heading + 2.2, support)
            self.held = None
        return self.verdict(action)

    def verdict(self, action: str) -> bool | None:
        raise NotImplementedError

    def _has_room(self, x: float, z: float) -> bool:
        return all(math.hypot(each.x - x, each.z - z) >= _SPACING for each in self.things if each is not self.held)

    def _in_hand(self, thing: Thing) -> Model:
        """Small and close, which looks the same as at arm's length, and never reaches into a wall."""
        x, z = self.ahead(0.15)
        shape = placed(thing.shape, (x, self.EYE[0] - 0.19, z), self.heading + 2.2, scale=0.22)
        return model_of({None: [(shape, thing.label)]})
