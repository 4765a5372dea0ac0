"""Telling repeated inputs from new ones. A network that runs once per distinct input keeps its outputs and gradient."""

from collections import OrderedDict
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from helm_rllib.frozen.embedding_cache import frame_key

_MAX_REMEMBERED = 50_000  # frames of one episode, at about 150 bytes each


def unique_ids(rows: np.ndarray) -> np.ndarray:
    """[N, ...] -> [N]. Equal rows get equal numbers, counted from 0 in the order that they first appear."""
    numbers: dict[bytes, int] = {}
    return np.array([numbers.setdefault(row.tobytes(), len(numbers)) for row in rows])


def distinct_frames(frames: np.ndarray) -> tuple[Tensor, Tensor]:
    """[N, H, W, 3] -> the distinct ones, and each frame's place among them."""
    places = unique_ids(frames)
    return torch.from_numpy(frames[np.unique(places, return_index=True)[1]]), torch.from_numpy(places)


def on_rows(network: Callable[[Tensor], Tensor], table: Tensor, rows: Tensor) -> Tensor:
    """`network(table[rows])`."""
    distinct, place = rows.unique(return_inverse=True)
    return network(table.index_select(0, distinct)).index_select(0, place)


def on_distinct(network: Callable[[Tensor], Tensor], inputs: Tensor, ids: Tensor | None) -> Tensor:
    """`network(inputs)`, where rows that share an id are equal. [N, ...] -> [N, D]."""
    if ids is None:
        return network(inputs)
    distinct, place = ids.unique(return_inverse=True)
    examples = place.new_empty(len(distinct)).scatter_(0, place, torch.arange(len(ids), device=ids.device))
    return network(inputs.index_select(0, examples)).index_select(0, place)


class FirstVisits:
    """Which frames are new in their episode. A very long one forgets its earliest."""

    def __init__(self, envs: int) -> None:
        self._seen: list[OrderedDict[bytes, int]] = [OrderedDict() for _ in range(envs)]

    def step(self, keys: Sequence[bytes | None], ages: np.ndarray) -> np.ndarray:
        """bool [B]. An age of 0 begins an episode, and a key of None is passed over."""
        return np.equal(self.counts(keys, ages), 1)

    def counts(self, keys: Sequence[bytes | None], ages: np.ndarray) -> np.ndarray:
        """In place of `step`: how often each key has now come in its episode, or 0 for None."""
        counts = np.zeros(len(keys), int)
        for row, (seen, key, age) in enumerate(zip(self._seen, keys, ages.tolist(), strict=True)):
            if age == 0:
                seen.clear()
            if key is not None:
                counts[row] = seen[key] = seen.get(key, 0) + 1
                if len(seen) > _MAX_REMEMBERED:
                    seen.popitem(last=False)
        return counts

    def of_frames(self, frames: Tensor, ages: np.ndarray, due: Sequence[int] | None = None) -> np.ndarray:
        """With `due`, only those rows are looked at."""
        keys = [frame_key(x) if due is None or row in due else None for row, x in enumerate(frames.cpu().numpy())]
        return self.step(keys, ages)
