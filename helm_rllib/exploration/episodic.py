"""Episodic novelty: the bonus of Never Give Up (Badia et al., 2020, algorithm 1), on given embeddings."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Kernel:
    epsilon: float = 1e-4
    cluster_distance: float = 0.008
    pseudo_count: float = 0.001
    max_similarity: float = 8.0


def episodic_bonus(distances: np.ndarray, mean_distance: float, kernel: Kernel) -> float:
    """1 / (sqrt(sum of similarities) + c), from squared distances [k]; 0 for an empty memory."""
    if len(distances) == 0:
        return 0.0
    relative = distances / mean_distance if mean_distance > 0 else np.zeros_like(distances)
    similarities = kernel.epsilon / (np.maximum(relative - kernel.cluster_distance, 0) + kernel.epsilon)
    similarity = float(similarities.sum()) ** 0.5 + kernel.pseudo_count
    return 0.0 if similarity > kernel.max_similarity else 1 / similarity


def decayed_scale(bonus_scale: float, decay_steps: int | None, env_steps: int) -> float:
    """The scale falls in a straight line to 0 at `decay_steps`."""
    return bonus_scale if decay_steps is None else bonus_scale * max(0.0, 1 - env_steps / decay_steps)


def bin_of(position: np.ndarray, bin_size: float) -> np.ndarray:
    return np.floor(position / bin_size).astype(np.int64)


class EpisodicMemory:
    """The newest `capacity` embeddings of one episode. Equal ones share a row, so a query costs per distinct one."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._order: deque[int] = deque()  # the row of each entry, oldest first
        self._row_of: dict[bytes, int] = {}
        self._free: list[int] = []
        self._used = 0
        self._rows = np.empty((0, 0))
        self._squared_norms = np.empty(0)
        self._counts = np.empty(0, dtype=np.int64)

    def __len__(self) -> int:
        return len(self._order)

    def add(self, embedding: np.ndarray) -> None:
        if len(self._order) == self._capacity:
            oldest = self._order.popleft()
            self._counts[oldest] -= 1
            if self._counts[oldest] == 0:
                del self._row_of[self._rows[oldest].tobytes()]
                self._squared_norms[oldest] = np.inf
                self._free.append(oldest)
        key = embedding.tobytes()
        if (row := self._row_of.get(key)) is None:
            row = self._row_of[key] = self._free.pop() if self._free else self._new_row(embedding)
            self._rows[row], self._squared_norms[row], self._counts[row] = embedding, embedding @ embedding, 0
        self._counts[row] += 1
        self._order.append(row)

    def _new_row(self, like: np.ndarray) -> int:
        if self._used == len(self._rows):
            size = min(self._capacity, max(16, 2 * self._used))
            self._rows = np.resize(self._rows, (size, len(like))).astype(like.dtype, copy=False)
            self._squared_norms, self._counts = np.resize(self._squared_norms, size), np.resize(self._counts, size)
        self._used += 1
        return self._used - 1

    def nearest(self, embedding: np.ndarray, neighbours: int) -> np.ndarray:
        """Squared distances to the nearest entries, ascending; fewer if the memory holds fewer."""
        if not self._order:
            return np.empty(0)
        rows = np.arange(self._used)
        if self._used > 2 * neighbours:
            # |r|^2 - 2 r.e is quick but cancels badly, so it only rules out rows beyond its rounding error.
            norms = self._squared_norms[: self._used]
            rough = norms - 2 * (self._rows[: self._used] @ embedding)
            kth = np.partition(rough, neighbours - 1)[neighbours - 1]
            error = 32 * np.finfo(embedding.dtype).eps * (norms + embedding @ embedding)
            rows = np.flatnonzero(rough <= kth + error)
        differences = self._rows[rows] - embedding
        distances = np.einsum("ne,ne->n", differences, differences).astype(np.float64)
        return np.sort(distances.repeat(np.minimum(self._counts[rows], neighbours)))[:neighbours]


class OneHotMemory:
    """As `EpisodicMemory` on a one-hot code of each distinct embedding, of which there may be any number."""

    def __init__(self, capacity: int) -> None:
        self._order: deque[bytes] = deque(maxlen=capacity)
        self._counts: Counter[bytes] = Counter()

    def add(self, embedding: np.ndarray) -> None:
        if len(self._order) == self._order.maxlen:
            self._counts[self._order[0]] -= 1
        self._order.append(key := embedding.tobytes())
        self._counts[key] += 1

    def nearest(self, embedding: np.ndarray, neighbours: int) -> np.ndarray:
        return 2.0 * (np.arange(min(neighbours, len(self._order))) >= self._counts[embedding.tobytes()])


@dataclass(frozen=True)
class RunningMean:
    mean: float = 0.0
    count: int = 0

    def plus(self, total: float, count: int) -> "RunningMean":
        if count == 0:
            return self
        return RunningMean(self.mean + (total - count * self.mean) / (self.count + count), self.count + count)


class EpisodicNovelty:
    """An episodic memory per env. The memories change in place; the mean distance is passed in and out."""

    def __init__(
        self, envs: int, neighbours: int, capacity: int, kernel: Kernel | None = None, one_hot: bool = False
    ) -> None:
        self._neighbours, self._capacity, self._kernel = neighbours, capacity, kernel or Kernel()
        self._kind: type[EpisodicMemory | OneHotMemory] = OneHotMemory if one_hot else EpisodicMemory
        self.memories = [self._kind(capacity) for _ in range(envs)]

    def step(
        self, scale: RunningMean, embeddings: Sequence[np.ndarray | None], first: Sequence[bool]
    ) -> tuple[RunningMean, np.ndarray, list[np.ndarray]]:
        """Score each env's embedding [E], then store it. An env whose embedding is None earns 0.

        All envs update the mean distance before any uses it, so their order does not matter.

        Returns:
            The new mean distance, the bonuses [B], and each env's squared distances to its neighbours.
        """
        distances = []
        for env, (embedding, is_first) in enumerate(zip(embeddings, first, strict=True)):
            if is_first:
                self.memories[env] = self._kind(self._capacity)
            if embedding is None:
                distances.append(np.empty(0))
            else:
                distances.append(self.memories[env].nearest(embedding, self._neighbours))
                self.memories[env].add(embedding)
        every = np.concatenate(distances)
        scale = scale.plus(float(every.sum()), len(every))
        return scale, np.array([episodic_bonus(each, scale.mean, self._kernel) for each in distances]), distances
