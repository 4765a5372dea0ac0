"""Does the novelty of City's captions pay for travel? Three policies that learn nothing play the same maps.

    python -m benchmarks.worlds.travel [EPISODES] [TEXT_ENCODER]

The bonus is `lang_ngu`'s, with its default settings, before any normalising or scale. All the episodes of a world share
one mean distance, as a run's do.
"""

import itertools
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import gymnasium as gym
import numpy as np
import torch

from benchmarks.worlds.scripted import Policy, play, turn, uniform
from helm_rllib.config.exploration import CaptionNGUSettings
from helm_rllib.envs.city.blocks import BLOCK, STREET
from helm_rllib.envs.city.task import City
from helm_rllib.exploration.ngu import EpisodicNovelty, RunningMean
from helm_rllib.frozen.loading import load_text_encoder
from helm_rllib.frozen.sources import locate
from helm_rllib.tables import table

_APART = BLOCK + STREET
_SLACK = 0.7  # of a turn; with half of one, the walker would turn to and fro at every other step


def spinner(_: City) -> Iterator[str]:
    return itertools.repeat("look_left")


def walker(world: City) -> Iterator[str]:
    """From crossing to crossing, along the middle of the street that it has walked least. It ignores the captions."""
    generator = np.random.default_rng(world.np_random_seed)
    walked: Counter[frozenset[tuple[int, ...]]] = Counter()
    crossings = list(itertools.product(range(world.BLOCKS + 1), repeat=2))
    target = min(crossings, key=lambda each: math.dist(_place(each), (world.x, world.z)))
    while True:
        x, z = _place(target)
        while math.dist((x, z), (world.x, world.z)) > world.STRIDE:
            heading = math.atan2(world.z - z, x - world.x)
            if abs(math.remainder(heading - world.heading, math.tau)) > _SLACK * world.TURN:
                yield from turn(world, heading)
            yield "move_forward"
        here = target
        neighbours = [each for each in crossings if math.dist(each, here) == 1]
        target = min(neighbours, key=lambda each: walked[frozenset((here, each))] + generator.random())
        walked[frozenset((here, target))] += 1


def _place(crossing: tuple[int, ...]) -> list[float]:
    return [STREET / 2 + _APART * number for number in crossing]


POLICIES: tuple[Policy, ...] = (spinner, uniform, walker)


def caption_bonuses(episodes: Sequence[Sequence[str]], embed: Callable[[list[str]], np.ndarray]) -> np.ndarray:
    """What each episode's captions earn. They are equally long, and run side by side."""
    settings = CaptionNGUSettings()
    captions = sorted({caption for episode in episodes for caption in episode})
    embeddings = dict(zip(captions, embed(captions), strict=True))
    novelty = EpisodicNovelty(len(episodes), settings.neighbours, settings.capacity)
    scale, earned = RunningMean(), np.zeros(len(episodes))
    for step in itertools.islice(zip(*episodes, strict=True), 0, None, settings.stride):
        scale, bonuses, _ = novelty.step(scale, [embeddings[each] for each in step], [False] * len(episodes))
        earned += bonuses
    return earned


def main(episodes: int, text_encoder: str) -> None:
    encoder = load_text_encoder(locate(text_encoder), torch.device("cpu"))
    lines: list[tuple[str, ...]] = [
        ("world", "policy", "bins", "captions", "bonus", "maps on which the walker earns more")
    ]
    for name in ("CitySmall-v0", "CitySmall-v1"):
        with gym.make(f"helm_rllib/{name}") as env:
            played = [list(play(env, seed, policy)) for policy in POLICIES for seed in range(episodes)]
        captions = [[info["caption"] for info in infos] for infos in played]
        bonuses = caption_bonuses(captions, lambda texts: encoder(texts).numpy()).reshape(-1, episodes)
        bins = np.reshape([infos[-1]["coverage"] for infos in played], (-1, episodes))
        distinct = np.reshape([len(set(each)) for each in captions], (-1, episodes))
        for row, policy in enumerate(POLICIES):
            means = (f"{figures[row].mean():.1f}" for figures in (bins, distinct, bonuses))
            beaten = "" if policy is walker else f"{(bonuses[-1] > bonuses[row]).sum()} of {episodes}"
            lines.append((name, policy.__name__, *means, beaten))
    print("\n".join(table(lines)))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20, sys.argv[2] if sys.argv[2:] else "clip-vit-b-32")
