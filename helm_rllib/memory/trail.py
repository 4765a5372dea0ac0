"""`memory.method: trail`: a bag, and where the present frame led when the episode was here before."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from helm_rllib.memory.bag import Bag, bounded

_LEADING = 32  # components in which a move is told
_MAX_PLACES = 10_000  # of one episode, at about 1 kB each


def trail_width(components: int) -> int:
    return components + 2 * min(components, _LEADING)


@dataclass
class _Place:
    """A frame. A move is the change of the embedding from it to the next frame."""

    embedding: np.ndarray
    moves: np.ndarray  # [2, C]: the latest, and the sum of the distinct ones
    led_to: set[bytes] = field(default_factory=set)


class Trail:
    """The trails of a group of envs. They change in place, and a very long one forgets what it saw longest ago."""

    def __init__(self, statistics: Mapping[str, np.ndarray], envs: int) -> None:
        self._bag = Bag(statistics, envs)
        self._mean = statistics["bag_mean"]
        self._whitening = np.ascontiguousarray(statistics["bag_whitening"][:, -_LEADING:])
        self._places: list[OrderedDict[bytes, _Place]] = [OrderedDict() for _ in range(envs)]  # the newest is last

    def step(self, keys: Sequence[bytes], embeddings: np.ndarray, ages: np.ndarray) -> np.ndarray:
        """Each env's frame, as its key and its embedding [B, E] -> the bag, then the two moves, [B, `trail_width`]."""
        leading = (embeddings - self._mean) @ self._whitening
        moves = np.stack([_arrive(*each).moves for each in zip(self._places, keys, leading, ages, strict=True)])
        return np.concatenate([self._bag.step(keys, embeddings, ages), moves[:, 0], bounded(moves[:, 1], 1.0)], axis=1)


def _arrive(places: OrderedDict[bytes, _Place], key: bytes, embedding: np.ndarray, age: int) -> _Place:
    if age == 0:
        places.clear()
    if places:
        left = next(reversed(places.values()))
        left.moves[0] = embedding - left.embedding
        if key not in left.led_to:
            left.led_to.add(key)
            left.moves[1] += left.moves[0]
    if key not in places:
        places[key] = _Place(embedding.copy(), np.zeros((2, len(embedding)), np.float32))
    places.move_to_end(key)
    if len(places) > _MAX_PLACES:
        places.popitem(last=False)
    return places[key]
