"""Do the captions agree with the pixels? It counts pixels in other ways than the oracles do.

    python -m benchmarks.worlds.agreement [EPISODES]

In Playroom and City each thing is drawn white in a black scene, and the frame's brightness is summed. In Playroom,
taking a named thing away must also change the real frame. In stock MiniWorld each entity is taken away: one that is
named must change the frame, and one that is not must change fewer pixels than a shape of 4 pixels' area can touch.
"""

import dataclasses
import itertools
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.worlds.scripted import TASKS, play, scripted, uniform
from helm_rllib.config.env import EnvSettings
from helm_rllib.envs.city.task import GAZE_PIXELS, LEAST_SHARE, City
from helm_rllib.envs.making import build_env
from helm_rllib.envs.miniworld.captions import name_of
from helm_rllib.envs.miniworld.opengl import borrowed_context
from helm_rllib.envs.playroom.room import VISIBLE_PIXELS, Playroom
from helm_rllib.envs.scenes.models import Model
from helm_rllib.envs.scenes.renderer import HEIGHT, SAMPLES, WIDTH, Camera, renderer
from helm_rllib.envs.scenes.world import World

STOCK = ("PickupObjects", "PutNext", "CollectHealth", "FourRooms", "Sign")
_MOST_TOUCHED = 16


def whiteness(world: World, models: Sequence[Model], label: int) -> np.ndarray:
    """The share of each pixel that the parts with this label fill. No label reaches the renderer."""

    def marked(model: Model) -> Model:
        vertices = np.concatenate(list(model.vertices.values()))
        vertices["colour"] = np.where(vertices["colour"][:, 3:] == label, (255, 255, 255, 0), 0)
        return dataclasses.replace(model, vertices={None: vertices}, radius=np.inf)

    camera = Camera(world.x, world.z, world.heading, *world.EYE)
    return np.asarray(renderer().view(map(marked, models), camera, (0, 0, 0))[0][..., 0] / (255 * SAMPLES**2))


def named_in(caption: str) -> tuple[str | None, set[str]]:
    """What is held, and what is seen."""
    parts = re.fullmatch(r"(?:You are holding an? (.+)\. )?You can see (.+)\.", caption)
    assert parts, caption
    return parts[1], {name.partition(" ")[2] for name in re.split(", | and ", parts[2]) if name != "nothing"}


def check_playroom(world: Playroom, caption: str) -> tuple[bool, int]:
    """Whether it agrees, and how many things are ahead but hidden."""
    models, frame = world.models(), world.view(world.models())[0]
    kinds = {each.label: each.kind for each in world.things} | {each.label: each.kind for each in world.house.furniture}
    held, seen, hidden = None, set(), 0
    for label, model in world.named_models().items():
        if whiteness(world, [model], label).sum() < VISIBLE_PIXELS:
            continue
        if whiteness(world, models, label).sum() < VISIBLE_PIXELS:
            hidden += 1
        elif world.held and label == world.held.label:
            held = kinds[label]
        elif not np.array_equal(frame, world.view([each for each in models if each is not model])[0]):
            seen.add(kinds[label])
    return named_in(caption) == (held, seen), hidden


def check_city(world: City, caption: str) -> tuple[bool, int]:
    """The named thing must fill enough of the frame's centre, and no other thing more."""
    centre = tuple(slice((side - GAZE_PIXELS) // 2, (side + GAZE_PIXELS) // 2) for side in (HEIGHT, WIDTH))
    shares = [whiteness(world, world.models(), label)[centre].mean() for label in range(1, len(world.descriptions))]
    named = world.descriptions.index(caption.removeprefix("You are looking at ").removesuffix("."))
    return bool([LEAST_SHARE, *shares][named] >= max(LEAST_SHARE, *shares) - 1e-9), 0


def check_stock(world: Any, caption: str) -> tuple[bool, int]:
    def frame() -> np.ndarray:
        world._render_static()
        return np.array(type(world).render_obs(world))

    everything, changed = world.entities, Counter[str]()
    with borrowed_context(world.shadow_window):
        whole = frame()
        for entity in (each for each in everything if each not in (world.agent, world.agent.carrying)):
            world.entities = [each for each in everything if each is not entity]
            changed |= {name_of(entity).partition(" ")[2]: int((frame() != whole).any(axis=2).sum())}
        world.entities = everything
        frame()
    seen = named_in(caption)[1]
    return all(changed[name] for name in seen) and all(n < _MOST_TOUCHED or k in seen for k, n in changed.items()), 0


def wandering(env: gym.Env, seed: int, steps: int) -> Iterator[dict[str, Any]]:
    """In stock MiniWorld, without the actions that take an entity away after its frame is drawn."""
    env.reset(seed=seed)
    generator, is_ours = np.random.default_rng(seed), isinstance(env.unwrapped, World)
    for action in generator.choice([0, 0, 0, 4, 5, 6, 7] if is_ours else [0, 1, 2, 2], steps):
        *_, terminated, truncated, info = env.step(action)
        if terminated or truncated:
            return
        yield info


def checks(env_id: str, seeds: Sequence[int]) -> list[tuple[bool, int]]:
    results = []
    with build_env(EnvSettings(id=env_id)) as env:
        world: Any = env.unwrapped
        for seed in seeds:
            if isinstance(world, Playroom):
                infos = itertools.chain(play(env, seed, scripted), itertools.islice(play(env, seed, uniform), 40))
                results += [check_playroom(world, info["caption"]) for info in itertools.islice(infos, 0, None, 6)]
            else:
                check = check_city if isinstance(world, City) else check_stock
                sampled = itertools.islice(wandering(env, seed, 150), 0, None, 15)
                results += [check(world, info["caption"]) for info in sampled]
    return results


def main(episodes: int) -> None:
    ours = [f"helm_rllib/{name}-v0" for name in (*(f"Playroom{task}" for task in TASKS), "CitySmall")]
    for env_id in (*ours, *(f"MiniWorld-{name}-v0" for name in STOCK)):
        agreed, hidden = zip(*checks(env_id, range(episodes)), strict=True)
        behind = f"; {sum(hidden)} things were ahead but hidden" * any(hidden)
        print(f"{env_id}: {sum(agreed)} of {len(agreed)} frames agree{behind}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 30)
