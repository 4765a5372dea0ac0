"""P2's three Playroom tasks. A layout in which something finds no place is drawn again."""

from helm_rllib.envs.playroom.furniture import DESIGNS
from helm_rllib.envs.playroom.house import House
from helm_rllib.envs.playroom.room import FIRST_FURNITURE_LABEL, Playroom
from helm_rllib.envs.scenes.objects import KINDS
from helm_rllib.envs.sentences import with_article

SURFACES, SOUGHT = ("bed", "tray"), ("teddy bear", "rubber duck")
_DISTRACTORS = tuple(kind for kind in KINDS if kind not in SOUGHT)


class _OneRoom(Playroom):
    def build(self) -> None:
        kinds = self.np_random.choice(KINDS, self.np_random.integers(3, 6), replace=False).tolist()
        while not self._lay_out(kinds):
            pass
        self.enter(self.house.rooms[0])
        self.target = self.things[self.np_random.integers(len(self.things))]

    def _lay_out(self, kinds: list[str]) -> bool:
        house = House(self.np_random, rooms=1)
        if not house.furnish(house.rooms[0], SURFACES, FIRST_FURNITURE_LABEL):
            return False
        self.move_in(house)
        return all(self.add(kind, house.rooms[0]) for kind in kinds)


class Lift(_OneRoom):
    def build(self) -> None:
        super().build()
        self.goal = f"Lift {with_article(self.target.kind)}"

    def verdict(self, action: str) -> bool | None:
        return self.held is self.target if self.held else None


class Put(_OneRoom):
    def build(self) -> None:
        super().build()
        self.surface = self.house.furniture[self.np_random.integers(len(SURFACES))]
        self.goal = f"Put {with_article(self.target.kind)} on {with_article(self.surface.kind)}"

    def verdict(self, action: str) -> bool | None:
        return self.target.support is self.surface or None


class Find(Playroom):
    def build(self) -> None:
        rooms = int(self.np_random.integers(3, 6))
        while not self._lay_out(rooms):
            pass
        self.enter(self.house.rooms[self.np_random.integers(rooms)])
        self.target = self.things[self.np_random.integers(len(SOUGHT))]
        self.goal = f"Find {with_article(self.target.kind)}"

    def verdict(self, action: str) -> bool | None:
        return (action == "pause" and self.target in self.within_reach()) or None

    def _lay_out(self, rooms: int) -> bool:
        generator, house = self.np_random, House(self.np_random, rooms)
        for number, room in enumerate(house.rooms):
            kinds = [generator.choice(["table", "shelf"]), *generator.choice(list(DESIGNS), 3, replace=False)]
            house.furnish(room, list(map(str, kinds)), FIRST_FURNITURE_LABEL + len(kinds) * number)
        self.move_in(house)
        sought = [(kind, house.rooms[generator.integers(rooms)]) for kind in SOUGHT]
        others = [(str(kind), room) for room in house.rooms for kind in generator.choice(_DISTRACTORS, 4)]
        for kind, room in (*sought, *others):
            holders = [
                each for each in house.furniture if each.kind in ("table", "shelf") and room.holds(*each.rect.centre)
            ]
            support = holders[generator.integers(len(holders))] if holders and generator.random() < 0.5 else None
            if not self.add(kind, room, support) and not self.add(kind, room):
                return False
        return True
