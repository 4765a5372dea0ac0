"""`python -m benchmarks.worlds.coverage [SEED]`: the bins of fixed policies, on the 20 maps that `evaluate` plays."""

import sys
from collections.abc import Sequence

import numpy as np

from benchmarks.worlds.scripted import Policy, play, uniform
from benchmarks.worlds.travel import walker
from helm_rllib.envs.city.task import City, SmallCity
from helm_rllib.envs.scenes.models import Model
from helm_rllib.seeding import Stream, derive_seed

EPISODES = 20


class BlindCity(City):
    """It draws nothing, which saves most of the time. These policies look at no frame."""

    NAMED_FROM = (slice(None),)

    def models(self) -> list[Model]:
        return []

    def view(self, models: Sequence[Model]) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros((1, 1, 3), np.uint8), np.zeros(1, int)


class BlindSmallCity(BlindCity, SmallCity):
    pass


def bins(world: City, policy: Policy, seed: int, episodes: int = EPISODES) -> list[int]:
    maps = (derive_seed(seed, Stream.EVALUATION_ENV, number) for number in range(episodes))
    return [max(info["coverage"] for info in play(world, each, policy)) for each in maps]


def main(seed: int) -> None:
    for name, world in (("CitySmall", BlindSmallCity()), ("City", BlindCity())):
        for policy in (uniform, walker):
            print(f"{name}, {policy.__name__}: {np.mean(bins(world, policy, seed)):.1f} bins", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 0)
