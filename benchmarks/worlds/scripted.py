"""Can each Playroom task be solved? A scripted policy reads the scene, but acts only through the env's actions.

python -m benchmarks.worlds.scripted [SEEDS]
"""

import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from scipy import ndimage, sparse

import helm_rllib.envs  # noqa: F401
from helm_rllib.envs.playroom.room import Playroom
from helm_rllib.envs.playroom.tasks import Find, Put
from helm_rllib.envs.scenes.ground import Rect
from helm_rllib.envs.scenes.world import World

TASKS = ("Lift", "Put", "Find")
_CELL = 0.1
Policy = Callable[[Any], Iterator[str]]


class Map:
    def __init__(self, world: Playroom) -> None:
        self._x0, self._z0, x1, z1 = world.ground.bounds
        self.x, self.z = np.meshgrid(np.arange(self._x0, x1, _CELL), np.arange(self._z0, z1, _CELL), indexing="ij")
        self.free = np.vectorize(world.ground.is_free)(self.x, self.z)
        self._nearest_free = tuple(ndimage.distance_transform_edt(~self.free, return_indices=True)[1])
        numbers, links = np.arange(self.free.size).reshape(self.free.shape), []
        for dx, dz in ((1, 0), (0, 1), (1, 1), (1, -1)):  # the edge is never free, so nothing wraps
            both = self.free & np.roll(self.free, (dx, dz), (0, 1))
            lengths = np.full(both.sum(), _CELL * math.hypot(dx, dz))
            ends = numbers[both], np.roll(numbers, (dx, dz), (0, 1))[both]
            links.append(sparse.csr_array((lengths, ends), shape=(self.free.size,) * 2))
        self._graph = sum(links)

    def distances(self, goals: np.ndarray) -> Callable[[float, float], float]:
        """From any point to the nearest of the cells `goals`, on foot."""
        found = sparse.csgraph.dijkstra(self._graph, False, np.flatnonzero(goals & self.free), min_only=True)
        field = found.reshape(self.free.shape)[self._nearest_free]
        return lambda x, z: float(field[round((x - self._x0) / _CELL), round((z - self._z0) / _CELL)])


def turn(world: World, heading: float) -> Iterator[str]:
    while abs(off := math.remainder(heading - world.heading, 2 * math.pi)) > world.TURN / 2 + 1e-6:
        yield "look_left" if off > 0 else "look_right"


def _walk(world: Playroom, distance: Callable[[float, float], float]) -> Iterator[str]:
    def after(heading: float) -> float:
        stride = world.STRIDE * math.cos(heading), -world.STRIDE * math.sin(heading)
        return distance(*world.ground.moved(world.x, world.z, *stride))

    nudges = np.random.default_rng(0)
    while (now := distance(world.x, world.z)) > 0:
        if after(world.heading) > now - 0.7 * world.STRIDE:
            best = min((world.heading + world.TURN * turns for turns in range(-8, 10)), key=after)
            if after(best) >= now:  # caught at a door's edge, or in a gap that is shorter than a step
                if now < world.STRIDE:
                    return
                best = world.heading + world.TURN * int(nudges.integers(-8, 10))
            yield from turn(world, best)
        yield "move_forward"


def _go_to(world: Playroom, plan: Map, rect: Rect, within: float, is_there: Callable[[], bool]) -> Iterator[str]:
    """Try one place near `rect` after another, facing it."""
    gaps = np.hypot(plan.x - plan.x.clip(rect.x0, rect.x1), plan.z - plan.z.clip(rect.z0, rect.z1))
    room = next(room for room in world.house.rooms if room.holds(*rect.centre))
    untried = (gaps < within) & np.vectorize(room.holds)(plan.x, plan.z) & plan.free
    while untried.any() and not is_there():
        yield from _walk(world, plan.distances(untried))
        x, z = np.clip(world.x, rect.x0, rect.x1), np.clip(world.z, rect.z0, rect.z1)
        yield from turn(world, math.atan2(world.z - z, x - world.x))
        if not (tried := untried & (np.hypot(plan.x - world.x, plan.z - world.z) < 0.3)).any():
            return
        untried &= ~tried


def scripted(world: Playroom) -> Iterator[str]:
    plan, target = Map(world), world.target
    spot = Rect(target.x, target.z, target.x, target.z)
    yield from _go_to(world, plan, spot, 1.0, lambda: world.within_reach()[:1] == [target])
    yield "pause" if isinstance(world, Find) else "grab"
    if isinstance(world, Put):
        surface = world.surface

        def is_above() -> bool:
            return (place := world.landing()) is not None and place[2] is surface

        yield from _go_to(world, plan, surface.rect.grown(-0.25), 0.7, is_above)
        yield "release"


def uniform(world: World) -> Iterator[str]:
    generator = np.random.default_rng(world.np_random_seed + 10**6)
    while True:
        yield world.ACTIONS[generator.integers(len(world.ACTIONS))]


def play(env: gym.Env, seed: int, policy: Policy) -> Iterator[dict[str, Any]]:
    """Each step's `info`, with its `reward`."""
    world: Any = env.unwrapped
    env.reset(seed=seed)
    for name in policy(world):
        _, reward, terminated, truncated, info = env.step(world.ACTIONS.index(name))
        yield {**info, "reward": reward}
        if terminated or truncated:
            return


def main(seeds: int) -> None:
    for task in TASKS:
        with gym.make(f"helm_rllib/Playroom{task}-v0") as env:
            for policy in (scripted, uniform):
                episodes = [[info["reward"] for info in play(env, seed, policy)] for seed in range(seeds)]
                solved, steps = sum(map(sum, episodes)), np.mean(list(map(len, episodes)))
                print(f"{task}, {policy.__name__}: {solved:.0f} of {seeds}, in {steps:.0f} steps", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
